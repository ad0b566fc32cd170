#!/usr/bin/env python3
"""Score the detector on labelled scenarios: score.py APIHOG SCENARIO_DIR [LEAST_F1].

A culprit is found by a warning or critical finding that names one of its operations
and whose `culprit` holds one of its `names` and nothing from its `not` list. Every other such
finding is a false alarm, a second finding about the same culprit included. Any false alarm
on a scenario named quiet* fails the run.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def analyze(apihog: str, folder: Path, truth: Json) -> list[Json]:
    command = [
        apihog,
        "analyze",
        str(folder / "calls.csv"),
        "--since",
        truth["since"],
        "--until",
        truth["until"],
        "--format",
        "json",
    ]
    findings: list[Json] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["findings"]
    return findings


def matches(finding: Json, culprit: Json) -> bool:
    who = " ".join(str(value) for value in finding["culprit"].values() if value)
    return (
        finding["operation"] in culprit["operations"]
        and any(name in who for name in culprit["names"])
        and not any(name in who for name in culprit.get("not", []))
    )


def score(scenarios: Path, findings_of: Callable[[Path, Json], list[Json]], least: float = 0.97) -> bool:
    tally: Counter[str] = Counter()
    for folder in sorted(path.parent for path in scenarios.glob("*/truth.json")):
        truth = json.loads((folder / "truth.json").read_text())
        missed = list(truth["culprits"])
        for finding in findings_of(folder, truth):
            if finding["severity"] == "info":
                continue
            if hit := next((culprit for culprit in missed if matches(finding, culprit)), None):
                missed.remove(hit)
                tally["found"] += 1
            else:
                tally["false"] += 1
                tally["noisy"] += folder.name.startswith("quiet")
                print(f"{folder.name}: false alarm: {finding['operation']} {finding['culprit']}")
        for culprit in missed:
            tally["missed"] += 1
            print(f"{folder.name}: missed: {culprit['operations'][0]} {culprit['names'][0]}")
    f1 = 2 * tally["found"] / (2 * tally["found"] + tally["false"] + tally["missed"])
    print(f"found {tally['found']}, missed {tally['missed']}, false alarms {tally['false']}, F1 {f1:.3f}")
    return f1 >= least and not tally["noisy"]


def main(apihog: str, scenarios: str, least: str = "0.97") -> None:
    sys.exit(not score(Path(scenarios), lambda folder, truth: analyze(apihog, folder, truth), float(least)))


if __name__ == "__main__":
    main(*sys.argv[1:])
