#!/usr/bin/env python3
"""Replay outages to `apihog watch` in five-minute files: replay.py APIHOG SCENARIO_DIR [even|uneven].

Each pass gets one file. Every outage must be told once, within three passes of its onset, and nothing else may be told.
With `uneven`, each principal's calls are delivered up to two files late, and those two passes more are allowed.
So is telling that it is worse, when its culprit's or its victims' logs catch up.
"""

from __future__ import annotations

import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

from score import matches

Json = dict[str, Any]
FILE_SECONDS = 300
PASSES_ALLOWED = 3
LAGS = {"even": 1, "uneven": 3}
CONFIG = "[[source]]\nname = 'trail'\nurl = 'trail'\nstale_after = '36500d'\n"


def file_of(stamp: str) -> int:
    return int(datetime.fromisoformat(stamp).timestamp()) // FILE_SECONDS


def deliveries(events: Path, lags: int) -> dict[int, list[Json]]:
    files: dict[int, list[Json]] = defaultdict(list)
    for record in json.loads(gzip.decompress(events.read_bytes()))["Records"]:
        files[file_of(record["eventTime"]) + zlib.crc32(record["userIdentity"]["arn"].encode()) % lags].append(record)
    return dict(sorted(files.items()))


def wait_for_pass(metrics: Path, watch: subprocess.Popen[bytes], calls: int | None) -> int:
    """Waits until the metrics count other than `calls`, and gives what they count."""
    deadline = time.monotonic() + 120
    while watch.poll() is None and time.monotonic() < deadline:
        text = metrics.read_text() if metrics.exists() else ""
        counted = sum(map(int, re.findall(r"^apihog_calls\{.*\} (\d+)$", text, re.MULTILINE)))
        if text and counted != calls:
            return counted
        time.sleep(0.05)
    raise RuntimeError(f"no pass took the file in {metrics.parent.parent}")


def replay(apihog: str, folder: Path, lags: int) -> list[tuple[int, str, Json]]:
    """Each notice: the file after which it came, its line, and the finding as the report had it then."""
    told: list[tuple[int, str, Json]] = []
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "trail").mkdir()
        (work / "apihog.toml").write_text(CONFIG)
        if "calls.csv" in json.loads((folder / "truth.json").read_text())["inputs"]:
            subprocess.run([apihog, "ingest", folder / "calls.csv", "-q"], cwd=work, check=True)
        watch, calls = None, None
        with (work / "told").open("wb") as output:
            try:
                for number, records in deliveries(folder / "events.json.gz", lags).items():
                    (work / "part").write_text(json.dumps({"Records": records}))
                    (work / "part").rename(work / f"trail/{number}.json")
                    watch = watch or subprocess.Popen([apihog, "watch", "--every", "1s", "-q"], cwd=work, stdout=output)
                    calls = wait_for_pass(work / "reports/metrics.prom", watch, calls)
                    for line in (work / "told").read_text().splitlines()[len(told) :]:
                        findings = json.loads((work / "reports/latest/report.json").read_text())["findings"]
                        told.append((number, line, next((it for it in findings if f" {it['id']} " in line), {})))
            finally:
                if watch:
                    watch.kill()
                    watch.wait()
    return told


def faults(apihog: str, folder: Path, lags: int) -> list[str]:
    truth, found = json.loads((folder / "truth.json").read_text()), []
    left = replay(apihog, folder, lags)
    for culprit in truth["culprits"]:
        onset = file_of(culprit["onset"])
        about = [it for it in left if it[2] and matches(it[2], culprit)]
        earlier, since = [it for it in about if it[0] < onset], [it for it in about if it[0] >= onset]
        passes = since[0][0] - onset + 1 if since else None
        print(f"{folder.name}: told in pass {passes}")
        if passes is None or passes > PASSES_ALLOWED + lags - 1:
            found.append(f"{folder.name}: {culprit['names'][0]} was told in pass {passes}")
        told = since[:1]
        if lags > 1 and since:
            own = [it for it in left if it[0] >= onset and it[2].get("id") == since[0][2]["id"]]
            told = own[:1] + [it for it in own if it[1].startswith("worse")]
        found += [f"{folder.name}: no rate: {line}" for _, line, finding in told if not finding["latest_per_hour"]]
        left = [it for it in left if it not in earlier[: culprit.get("earlier", 0)] + told]
    tolerated = truth.get("tolerated", [])
    unwanted = [line for _, line, finding in left if not (finding and any(matches(finding, it) for it in tolerated))]
    return found + [f"{folder.name}: also told: {line}" for line in unwanted]


def main(apihog: str, scenarios: str, delivery: str = "even") -> None:
    folders = sorted(path.parent.absolute() for path in Path(scenarios).glob("*/truth.json"))
    with ThreadPoolExecutor(4) as pool:
        by_folder = pool.map(lambda folder: faults(str(Path(apihog).absolute()), folder, LAGS[delivery]), folders)
        found = [fault for some in by_folder for fault in some]
    print(*found, f"{len(folders)} scenarios, {len(found)} faults", sep="\n")
    sys.exit(bool(found) or not folders)


if __name__ == "__main__":
    main(*sys.argv[1:])
