#!/usr/bin/env python3
"""Check that a verdict survives what should not matter: invariants.py APIHOG SCENARIO_DIR.

Each hourly scenario whose culprits are all found is changed in the ways below, and must be judged as well as before.
"""

from __future__ import annotations

import csv
import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path

from score import Json, analyze, judge, matches

Rows = list[dict[str, str]]
Change = Callable[[Rows, Json, list[Json]], tuple[Rows, Json]]
OTHER_ACCOUNT = "999988887777"


def time_of(text: str) -> datetime:
    return datetime.fromisoformat(text[:19])


def text_of(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def stranger(
    hour: datetime, account: str, role: str, operation: str, count: float, like: dict[str, str]
) -> dict[str, str]:
    service, name = operation.split(".")
    return {
        **like,
        "hour": text_of(hour),
        "recipientaccountid": account,
        "arn": f"arn:aws:sts::{account}:assumed-role/{role}/main",
        "sourceipaddress": "10.9.9.9",
        "useragent": f"{role}/1.0",
        "eventsource": f"{service}.amazonaws.com",
        "eventname": name,
        "errorcode": "",
        "count": str(max(1, round(count))),
    }


def hours_of(rows: Rows) -> list[datetime]:
    return sorted({time_of(hour) for hour in {row["hour"] for row in rows}})


def a_week_wide(rows: Rows, truth: Json, _: list[Json]) -> tuple[Rows, Json]:
    return rows, {**truth, "since": "7d"}


def one_hour_wide(rows: Rows, truth: Json, findings: list[Json]) -> tuple[Rows, Json]:
    """What is still going is there in its last hour. Only a silence has no calls to show for it."""
    going = all(it["ongoing"] and it["kind"] != "silence" for it in findings)
    return rows, {**truth, "since": "1h"} if going else truth


def some_days_later(rows: Rows, truth: Json, _: list[Json]) -> tuple[Rows, Json]:
    def later(text: str) -> str:
        return text_of(time_of(text) + timedelta(days=3, hours=5))

    culprits = [{**it, "onset": later(it["onset"])} if "onset" in it else it for it in truth["culprits"]]
    return [{**row, "hour": later(row["hour"])} for row in rows], {
        **truth,
        "until": later(truth["until"]),
        "culprits": culprits,
    }


def a_stray_old_row(rows: Rows, truth: Json, _: list[Json]) -> tuple[Rows, Json]:
    return [{**rows[0], "hour": text_of(hours_of(rows)[0] - timedelta(days=12)), "count": "1"}, *rows], truth


def a_steady_giant(rows: Rows, truth: Json, findings: list[Json]) -> tuple[Rows, Json]:
    """The account has always had a huge caller of another service."""
    accounts = {it["account"] for it in findings}
    giant = [
        stranger(hour, account, "signer", "signer.SignPayload", 2e6, rows[0])
        for account in accounts
        for hour in hours_of(rows)
    ]
    return rows + giant, truth


def another_account_retires_a_job(rows: Rows, truth: Json, findings: list[Json]) -> tuple[Rows, Json]:
    """An unrelated job, half as busy on the same operation, stops at the onset."""
    other = [stranger(hour, OTHER_ACCOUNT, "keeper", "kms.Sign", 900, rows[0]) for hour in hours_of(rows)]
    for it in findings:
        other += [
            stranger(hour, OTHER_ACCOUNT, "retired", it["operation"], it["per_hour"] / 2, rows[0])
            for hour in hours_of(rows)
            if it["onset"] and hour < time_of(it["onset"])
        ]
    retired = {"operations": [it["operation"] for it in findings], "names": ["retired"]}
    return rows + other, {**truth, "tolerated": [*truth.get("tolerated", []), retired]}


CHANGES: list[Change] = [
    a_week_wide,
    one_hour_wide,
    some_days_later,
    a_stray_old_row,
    a_steady_giant,
    another_account_retires_a_job,
]


def faults(apihog: str, name: str, rows: Rows, truth: Json) -> int:
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder) / "calls.csv", "w", newline="") as out:
            table = csv.DictWriter(out, rows[0])
            table.writeheader()
            table.writerows(rows)
        tally = judge(name, analyze(apihog, Path(folder), truth), truth)
    return tally["missed"] + tally["false"]


def main(apihog: str, scenarios: str) -> None:
    passed = failed = 0
    for folder in sorted(path.parent for path in Path(scenarios).glob("*/truth.json")):
        truth = json.loads((folder / "truth.json").read_text())
        if "inputs" in truth or not truth["culprits"]:
            continue
        findings = analyze(apihog, folder, truth)
        with redirect_stdout(StringIO()):
            tally = judge(folder.name, findings, truth)
        if tally["missed"] or tally["false"]:
            continue
        right = [
            it for it in findings if it["severity"] != "info" and any(matches(it, who) for who in truth["culprits"])
        ]
        with open(folder / "calls.csv", newline="") as calls:
            rows = list(csv.DictReader(calls))
        for change in CHANGES:
            changed = change(rows, truth, right)
            if changed == (rows, truth):
                continue
            broken = faults(apihog, f"{folder.name}, {change.__name__}", *changed)
            passed, failed = passed + (not broken), failed + bool(broken)
    print(f"{passed} passed, {failed} failed")
    sys.exit(bool(failed) or not passed)


if __name__ == "__main__":
    main(*sys.argv[1:])
