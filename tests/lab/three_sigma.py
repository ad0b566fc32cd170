#!/usr/bin/env python3
"""Score the usual alerting rule on the same scenarios, for comparison: three_sigma.py SCENARIO_DIR [HOURS].

It flags a session whose calls of one operation are, for HOURS running within the window (3 by default), more than
three standard deviations above their mean in the week before the window. It reads hourly counts only.
"""

from __future__ import annotations

import csv
import sys
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import mean, pstdev

from score import Json, score

WEEK = 168


def findings_of(hours_running: int, folder: Path, truth: Json) -> list[Json]:
    series: dict[tuple[str, str], Counter[datetime]] = defaultdict(Counter)
    with open(folder / "calls.csv", newline="") as calls:
        for row in csv.DictReader(calls):
            operation = f"{row['eventsource'].split('.')[0]}.{row['eventname']}"
            series[row["arn"], operation][datetime.fromisoformat(row["hour"][:19])] += int(row["count"])
    opens = datetime.fromisoformat(truth["until"][:19]) - timedelta(hours=int(truth["since"].removesuffix("h")))
    logged = sorted({hour for counts in series.values() for hour in counts})
    past, window = [hour for hour in logged if hour < opens][-WEEK:], [hour for hour in logged if hour >= opens]
    findings = []
    for (arn, operation), counts in series.items():
        line = mean(counts[hour] for hour in past) + 3 * pstdev(counts[hour] for hour in past)
        if "x" * hours_running in "".join("x" if counts[hour] > line else " " for hour in window):
            findings.append({"severity": "warning", "operation": operation, "culprit": {"arn": arn}, "victims": []})
    return findings


def main(scenarios: str, hours: str = "3") -> None:
    score(Path(scenarios), partial(findings_of, int(hours)))


if __name__ == "__main__":
    main(*sys.argv[1:])
