"""The rows of the benchmark: what each one times, and the targets it is held to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from bench import Bench
from measure import InvalidRun, Usage, interleaved, size_of, typical

NIGHTLY = Path(__file__).resolve().parent.parent / "tests/cases/nightly/agents-and-events-2019-03-21.csv"
NIGHTLY_EXPECTED = {
    "total_calls": 3_218_311,
    "culprits": [{"names": ["49671d7b-6bd0-4728-cloud-credential-operator-iam-ro-82djx"]}],
}
# Ten times the input may take this many times as long and still count as linear.
LINEAR = 12
BUSY_CORES = 0.8 * min(2, os.cpu_count() or 1)


@dataclass(frozen=True)
class Target:
    wanted: str
    measured: str
    met: bool | None  # None when the peer it is compared with was left out


Result = tuple[dict[str, Usage], list[Target]]


def under_seconds(usage: Usage, limit: float, what: str = "") -> Target:
    return Target(f"under {limit:g} s {what}".strip(), f"{usage.wall:.2f} s", usage.wall < limit)


def under_megabytes(usage: Usage, limit: int) -> Target:
    return Target(f"under {limit:,} MB", f"{usage.megabytes:,.0f} MB", usage.megabytes < limit)


@cache
def ingest_beside_peers(bench: Bench) -> tuple[dict[str, Usage], dict[str, float]]:
    """Each tool's usage on the 2M-event trail, and the bytes it then stores for a call."""
    trail, expected = bench.input("trail-2m", "AWSLogs")
    operations = expected["operations"]
    parquets = {peer: bench.scratch / f"{peer}.parquet" for peer in bench.peers}
    jobs = {peer: partial(bench.peer_ingest, peer, trail, parquet, operations) for peer, parquet in parquets.items()}
    usages = interleaved({"apihog": lambda: bench.ingest(bench.fresh("store"), operations, trail), **jobs}, bench.runs)
    stored = {"apihog": bench.scratch / "store", **parquets}
    return usages, {tool: size_of(path) / expected["total_calls"] for tool, path in stored.items()}


def ingest_2m(bench: Bench) -> Result:
    usages, _ = ingest_beside_peers(bench)
    speed = Target("2 times as fast as the fastest peer (goal: 3.5)", "no peer", None)
    if bench.peers:
        fastest = min(bench.peers, key=lambda peer: usages[peer].wall)
        times = usages[fastest].wall / usages["apihog"].wall
        speed = Target(speed.wanted, f"{times:.2f} times {fastest}", times >= 2)
    return usages, [speed, under_megabytes(usages["apihog"], 300)]


def store_size(bench: Bench) -> Result:
    _, sizes = ingest_beside_peers(bench)
    measured = ", ".join(f"{tool} {size:.1f}" for tool, size in sizes.items())
    return {}, [Target("at most 22 bytes a call", measured, sizes["apihog"] <= 22)]


def ingest_large(large: str, tenth: str, part: str, bench: Bench) -> Result:
    def ingest(name: str) -> Usage:
        source, expected = bench.input(name, part)
        return bench.ingest(bench.fresh("store"), expected["operations"], source)

    usages = interleaved({f"apihog, {name}": partial(ingest, name) for name in (large, tenth)}, bench.runs)
    whole, small = usages.values()
    growth, cores = whole.wall / small.wall, whole.cpu / whole.wall
    return usages, [
        Target(f"linear: at most {LINEAR} times as long as a tenth of it", f"{growth:.1f} times", growth <= LINEAR),
        Target(f"at least {BUSY_CORES:g} cores busy", f"{cores:.2f}", cores >= BUSY_CORES),
        under_megabytes(whole, 500),
    ]


def rerun(bench: Bench) -> Result:
    trail, expected = bench.input("trail-50k-files", "AWSLogs")
    late, _ = bench.input("trail-50k-files", "late")
    on_time: Counter[str] = Counter(expected["operations"]) - Counter(expected["late"])
    store = bench.scratch / "store"
    jobs = {
        "apihog, first run": lambda: bench.ingest(bench.fresh("store"), on_time, trail),
        "apihog, nothing new": lambda: bench.ingest(store, on_time, trail),
        "apihog, one late file": lambda: bench.ingest(store, expected["operations"], trail, late),
    }
    usages = interleaved(jobs, bench.runs)
    first, *again = usages.values()
    return usages, [
        Target(f"{what}: under 5% of the first run", f"{usage.wall / first.wall:.1%}", usage.wall < 0.05 * first.wall)
        for what, usage in zip(("nothing new", "one late file"), again, strict=True)
    ]


def analyze_20m(bench: Bench) -> Result:
    trail, expected = bench.input("trail-20m", "AWSLogs")
    store = bench.fresh("store")
    bench.ingest(store, expected["operations"], trail)
    jobs: dict[str, Callable[[], Usage]] = {
        "apihog": partial(bench.analyze, expected, "--store", store, "--since", "48h")
    }
    for peer in sorted({"clickhouse", "duckdb"}.intersection(bench.peers)):
        parquet, answers = bench.input("parquet-20m", "events.parquet")
        jobs[f"{peer}, GROUP BY"] = partial(bench.peer_top, peer, parquet, answers["top"])
    if "duckdb" in bench.peers:
        jobs["duckdb, start-up alone"] = lambda: bench.peer("duckdb-start")[0]
    usages = interleaved(jobs, bench.runs)
    speed = Target("faster than DuckDB's GROUP BY less its start-up", "no DuckDB", None)
    if "duckdb" in bench.peers:
        ours, bare = usages["apihog"].wall, usages["duckdb, GROUP BY"].wall - usages["duckdb, start-up alone"].wall
        speed = Target(speed.wanted, f"{ours:.2f} s against {bare:.2f} s", ours < bare)
    return usages, [speed]


def analyze_organisation(bench: Bench) -> Result:
    counts, expected = bench.input("organisation", "calls.csv")
    store = bench.fresh("store")
    bench.ingest(store, expected["operations"], counts)
    usage = typical([bench.analyze(expected, "--store", store, "--since", "48h") for _ in range(bench.runs)])
    return {"apihog": usage}, [under_seconds(usage, 10), under_megabytes(usage, 1000)]


def nightly(bench: Bench) -> Result:
    def with_charts() -> Usage:
        out = bench.fresh("report")
        usage = bench.analyze(NIGHTLY_EXPECTED, NIGHTLY, "--out", out)
        if not any(out.rglob("*.png")):
            raise InvalidRun("analyze --out wrote no PNG")
        return usage

    jobs = {"apihog": lambda: bench.analyze(NIGHTLY_EXPECTED, NIGHTLY), "apihog, with PNGs": with_charts}
    usages = interleaved(jobs, bench.runs)
    return usages, [under_seconds(usages["apihog"], 0.2), under_seconds(usages["apihog, with PNGs"], 1, "with PNGs")]


ROWS: dict[str, tuple[str, Callable[[Bench], Result]]] = {
    "ingest-2m": ("Ingest of 2M events", ingest_2m),
    "ingest-20m": ("Ingest of 20M events", partial(ingest_large, "trail-20m", "trail-2m", "AWSLogs")),
    "ingest-jsonl": (
        "Ingest of one 5 GB JSON-lines file",
        partial(ingest_large, "jsonl-5gb", "jsonl-500mb", "events.jsonl"),
    ),
    "ingest-csv": ("Ingest of one 6 GB CSV file", partial(ingest_large, "csv-6gb", "csv-600mb", "events.csv")),
    "store-size": ("Store of 2M calls", store_size),
    "rerun": ("Rerun over 50,000 files", rerun),
    "analyze-20m": ("Analysis of 20M stored calls", analyze_20m),
    "analyze-organisation": ("Analysis of 200 accounts, 16 days, a million sessions", analyze_organisation),
    "nightly": ("Analysis of a nightly export", nightly),
}
