#!/usr/bin/env python3
"""Write labelled scenarios of the second world: second_scenarios.py OUT_DIR [FIRST_SEED] [ROUNDS] [whole|thin].

The folders are those of scenarios.py, so score.py scores them. Each has three synthetic accounts, up to 27 days of
history and a window of one to three days.

A thin scenario is quicker to score. It has one of its kind's two shortest histories, and narrow fleets. Where the kind
changes callers, the groups that have nothing to do with them take turns, by seed. `quiet` stays whole.
"""

from __future__ import annotations

import csv
import json
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import second_incidents as incidents
import second_quiet as quiet
from scenarios import THIN, Truth, off_turn
from second_workloads import populate
from second_world import Actor, Organisation, Row, operation_of

Kind = Callable[[Organisation], Truth | None]

KINDS: list[Kind] = [*incidents.INCIDENTS, *quiet.QUIET]
HEADER = "hour,recipientaccountid,awsregion,arn,sourceipaddress,useragent,eventsource,eventname,errorcode,count"

USUAL_HISTORY_DAYS = (4, 7, 11, 15, 21, 27)
# Kinds whose label is fair only with this much history, or with none.
HISTORY_DAYS: dict[Kind, tuple[int, ...]] = {
    incidents.slow_growth: (11, 15, 21, 27),
    incidents.began_days_before: (11, 15, 21, 27),
    incidents.dominant_on_the_first_day: (0,),
    quiet.quiet_first_day: (0,),
    quiet.quiet_sole_owner_on_the_first_day: (0,),
    quiet.quiet_busy_tool_on_the_first_day: (0,),
    quiet.quiet_thin_history: (2,),
    quiet.quiet_heavy_tail: (11, 15, 21, 27),
    quiet.quiet_weekly_job: (15, 21, 27),
}


def thin_out(org: Organisation, seed: int, changed: list[Actor]) -> None:
    """Drop the groups whose turn it is not, unless a member shares a principal or an operation with `changed`."""

    def marks(actor: Actor) -> set[tuple[str, str]]:
        return {(actor.site.account, mark) for mark in (actor.principal, *map(operation_of, actor.rates))}

    wanted = {mark for actor in changed for mark in marks(actor)}
    needed = {actor.group for actor in org.actors if marks(actor) & wanted}
    dropped = off_turn(dict.fromkeys(actor.group for actor in org.actors), seed) - needed
    org.actors = [actor for actor in org.actors if actor.group not in dropped]


def write(folder: Path, org: Organisation, culprits: Truth) -> None:
    counts: Counter[Row] = Counter()
    for row, count in org.counts():
        counts[row] += count
    stamps = [f"{org.time(hour):%Y-%m-%d %H:%M:%S}.000 UTC" for hour in range(org.hours)]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "calls.csv", "w", newline="") as out:
        rows = csv.writer(out, quoting=csv.QUOTE_ALL)
        rows.writerow(HEADER.split(","))
        for (hour, *who, call), count in sorted(counts.items()):
            operation, _, error = call.partition(":")
            service, name = operation.split(".")
            rows.writerow([stamps[hour], *who, f"{service}.amazonaws.com", name, error, count])
    truth = {"since": f"{org.window}h", "until": f"{org.time(org.hours):%Y-%m-%dT%H:%M:%SZ}", "culprits": culprits}
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


def main(out: str, first_seed: str = "1", rounds: str = "2", size: str = "whole") -> None:
    for seed, kind in enumerate(KINDS * int(rounds), int(first_seed)):
        thin, days = THIN[size] and kind is not quiet.quiet, HISTORY_DAYS.get(kind, USUAL_HISTORY_DAYS)
        org = Organisation(seed, days[:2] if thin else days)
        if thin:
            org.width = min(org.width, 1)
        populate(org)
        before = {id(actor): replace(actor, rates=dict(actor.rates)) for actor in org.actors}
        culprits = kind(org) or []
        changed = [actor for actor in org.actors if actor != before.get(id(actor))]
        if thin and changed:
            thin_out(org, seed, changed)
        write(Path(out) / f"{kind.__name__}-{seed}", org, culprits)


if __name__ == "__main__":
    main(*sys.argv[1:])
