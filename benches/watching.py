"""Run `apihog watch` on the 20M-event trail, and give each pass one file of the next five minutes. Needs Linux."""

from __future__ import annotations

import json
import os
import re
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path

import derive
from bench import Bench
from measure import InvalidRun, Usage

PASSES = 500
COPIES = 10
TRAIL_DAYS = timedelta(days=2)
DAY_OF_EVENT = re.compile(rb'(?<="eventTime":")\d{4}-\d\d-\d\d')
SOURCE = "[[source]]\nname = '{}'\nurl = '{}'\nstale_after = '36500d'\n"


def next_files(trail: Path) -> Iterator[bytes]:
    """The trail over again, two days later, as JSON lines: all that was delivered in each five minutes."""

    def moved(day: re.Match[bytes]) -> bytes:
        return str(date.fromisoformat(day[0].decode()) + TRAIL_DAYS).encode()

    slots: dict[int, list[bytes]] = defaultdict(list)
    for name, body in derive.distinct_files(trail):
        delivered = datetime.strptime(name.name.split("_")[3], "%Y%m%dT%H%M%z")
        slots[int(delivered.timestamp()) // 300].append(DAY_OF_EVENT.sub(moved, b"\n".join(derive.events_of(body))))
    for _, bodies in sorted(slots.items()):
        yield b"\n".join(bodies) + b"\n"


def usage_so_far(pid: int) -> tuple[float, float]:
    """CPU-seconds, and the megabytes that are resident now."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return cpu, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def next_pass(work: Path, watch: subprocess.Popen[bytes], calls_before: list[str]) -> tuple[float, list[str]]:
    """Waits for the pass that changes the counts. It runs from the time in state/job.json until it writes metrics."""
    metrics, deadline = work / "reports/metrics.prom", time.monotonic() + 600
    while watch.poll() is None and time.monotonic() < deadline:
        calls = re.findall(r"^apihog_calls.*", metrics.read_text(), re.MULTILINE) if metrics.exists() else []
        if calls != calls_before:
            ended = metrics.stat().st_mtime
            began = json.loads((work / ".apihog/state/job.json").read_text())["last_good_pass"]
            return ended - datetime.fromisoformat(began).timestamp(), calls
        time.sleep(0.02)
    raise InvalidRun("no pass of the watch took the new file")


def passes(bench: Bench) -> list[Usage]:
    """The first ingests the trail."""
    (trail, expected), (tenth, _) = bench.input("trail-20m", "AWSLogs"), bench.input("trail-2m", "AWSLogs")
    work, files = bench.fresh("watch"), list(next_files(tenth))
    (work / "new").mkdir(parents=True)
    (work / "new/0.json").write_text('{"Records": []}')

    (work / "apihog.toml").write_text(SOURCE.format("trail", trail) + SOURCE.format("new", "new"))
    usages: list[Usage] = []
    with subprocess.Popen([bench.apihog, "watch", "--every", "1s", "-q"], cwd=work, stdout=subprocess.DEVNULL) as watch:
        try:
            calls: list[str] = []
            for number, lines in enumerate(files[:PASSES], 1):
                wall, calls = next_pass(work, watch, calls)
                cpu, megabytes = usage_so_far(watch.pid)
                usages.append(Usage(wall, cpu - sum(it.cpu for it in usages), megabytes))
                (work / f"new/{number - 1}.json").unlink()
                with open(work / "part", "wb") as file:
                    file.writelines(derive.with_new_ids(derive.EVENT_ID.split(lines), COPIES))
                (work / "part").rename(work / f"new/{number}.json")
            next_pass(work, watch, calls)
        finally:
            watch.terminate()
    operations: Counter[str] = Counter(expected["operations"])
    for lines in files[:PASSES]:
        for line in lines.splitlines():
            operations[derive.operation_of(json.loads(line))] += COPIES
    bench.check_store(work / ".apihog", operations, "5d")
    return usages
