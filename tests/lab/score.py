#!/usr/bin/env python3
"""Score the detector on labelled scenarios: score.py APIHOG SCENARIO_DIR [LEAST_F1].

A culprit is found by a warning or critical finding that names one of its operations
and whose `culprit` holds one of its `names` and nothing from its `not` list. Where the truth gives
`ongoing`, `onset` or `victims`, the finding must have those right too. Every other such finding is a false
alarm, a second finding about the same culprit included, but for its `earlier` episodes and for what the truth lists as
`tolerated`. Any false alarm on a scenario named quiet* fails the run, and so does a finding
whose own figures do not support it.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def analyze(apihog: str, folder: Path, truth: Json) -> list[Json]:
    inputs = [str(folder / name) for name in truth.get("inputs", ["calls.csv"])]
    command = [
        apihog,
        "analyze",
        *inputs,
        "--since",
        truth["since"],
        "--until",
        truth["until"],
        "--format",
        "json",
        "-q",
    ]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    findings: list[Json] = report["findings"]
    for finding in findings:
        if fault := contradiction(finding, report):
            sys.exit(f"{folder.name}: {finding['summary']} {fault}")
    return findings


def contradiction(finding: Json, report: Json) -> str | None:
    usual = finding["expected_per_hour"]
    if finding["kind"] in ("runaway", "fleet") and usual is not None and finding["per_hour"] <= usual:
        return f"A rise to {finding['per_hour']} is not above its usual {usual}."
    if len(finding["victims"]) == 1 and is_main_user(finding["victims"][0], finding["operation"], report):
        return "Its only victim makes most of the calls."
    return None


def is_main_user(victim: Json, operation: str, report: Json) -> bool:
    (account,) = (it for it in report["accounts"] if it["account"] == victim["account"])
    own = (row for caller in account["callers"] if caller["caller"] == victim["caller"] for row in caller["operations"])
    its_calls: int = sum(row["calls"] for row in own if row["operation"] == operation)
    all_calls: int = sum(row["calls"] for row in account["operations"] if row["operation"] == operation)
    return 0 < all_calls < 2 * its_calls


def who(finding: Json) -> str:
    return " ".join(str(value) for value in finding["culprit"].values() if value)


def matches(finding: Json, culprit: Json) -> bool:
    return (
        finding["operation"] in culprit["operations"]
        and any(name in who(finding) for name in culprit["names"])
        and not any(name in who(finding) for name in culprit.get("not", []))
    )


def flaw(finding: Json, culprit: Json) -> str | None:
    """What a finding about the right culprit has wrong."""
    if "ongoing" in culprit and finding["ongoing"] != culprit["ongoing"]:
        return f"ongoing is {finding['ongoing']}"
    if "onset" in culprit:
        off = finding["onset"] and datetime.fromisoformat(finding["onset"]) - datetime.fromisoformat(culprit["onset"])
        if off is None or abs(off.total_seconds()) > culprit.get("onset_within_s", 7200):
            return f"onset is {finding['onset']}, should be near {culprit['onset']}"
    victims = " ".join(victim["caller"] for victim in finding["victims"])
    return next((f"{name} is no victim" for name in culprit.get("victims", []) if name not in victims), None)


def judge(name: str, findings: list[Json], truth: Json) -> Counter[str]:
    tally: Counter[str] = Counter()
    left = [it for it in findings if it["severity"] != "info"]
    for culprit in truth["culprits"]:
        about = sorted((it for it in left if matches(it, culprit)), key=lambda it: flaw(it, culprit) is not None)
        fault = flaw(about[0], culprit) if about else "no finding"
        tally["missed" if fault else "found"] += 1
        if fault:
            print(f"{name}: missed: {culprit['operations'][0]} {culprit['names'][0]}: {fault}")
        left = [it for it in left if it not in about[: 1 + culprit.get("earlier", 0)]]
    for finding in left:
        if not any(matches(finding, event) for event in truth.get("tolerated", [])):
            tally["false"] += 1
            tally["noisy"] += name.startswith("quiet")
            print(f"{name}: false alarm: {finding['operation']} {finding['culprit']}")
    return tally


def score(scenarios: Path, findings_of: Callable[[Path, Json], list[Json]], least: float = 0.97) -> bool:
    tally: Counter[str] = Counter()
    for folder in sorted(path.parent for path in scenarios.glob("*/truth.json")):
        truth = json.loads((folder / "truth.json").read_text())
        tally += judge(folder.name, findings_of(folder, truth), truth)
    mistakes = tally["false"] + tally["missed"]
    f1 = 2 * tally["found"] / (2 * tally["found"] + mistakes) if mistakes else 1.0
    print(
        f"found {tally['found']}, missed {tally['missed']}, false alarms {tally['false']}"
        f" ({tally['noisy']} on quiet scenarios), F1 {f1:.3f}"
    )
    return f1 >= least and not tally["noisy"]


def main(apihog: str, scenarios: str, least: str = "0.97") -> None:
    sys.exit(not score(Path(scenarios), lambda folder, truth: analyze(apihog, folder, truth), float(least)))


if __name__ == "__main__":
    main(*sys.argv[1:])
