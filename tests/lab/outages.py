#!/usr/bin/env python3
"""Write labelled outages, as seen while they happen: outages.py OUT_DIR [FIRST_SEED] [ROUNDS] [whole|thin].

Each scenario has calls.csv (two weeks of hourly counts), events.json.gz (the last one to two hours,
call by call) and truth.json. The trouble began 10 to 40 minutes before the data ends.

ec2.DescribeInstances goes through a token bucket, and throttled calls are retried, so a victim's served
calls fall as its attempts rise. Healthy callers do their hour's work in bursts that hourly counts hide.

A thin scenario is quicker to score. It has eight days of counts. The bucket, what drains it and the two busiest
bystanders are a fifth of the size, and the crowds that no flood comes from take turns, by seed. `quiet` and
`quiet_lone_half_hour` are about the background, and stay whole.
"""

from __future__ import annotations

import gzip
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from pathlib import Path

from scenarios import THIN, THIN_FROM, Truth, alive, between, blame, last_part, loop, thin_out, write
from world import BOTO, GO_V2, HOURS, START, TERRAFORM, Actor, Call, World, poisson

SHARED: Call = ("ec2", "DescribeInstances", "")
BURST, REFILL, TRIES = 100, 20, 3
Attempt = tuple[int, Actor, Call]  # the second, from START


@dataclass
class Outage(World):
    """A world that ends at the second `end`, with single calls from the hour `cut` on."""

    shrink: int = 1  # divides the bucket and the busiest traffic

    def populate(self) -> None:
        self.scale = 0.5
        super().populate()
        for actor in self.groups["metrics"] + self.groups["payments"]:
            actor.rates = {call: rate / self.shrink for call, rate in actor.rates.items()}
        self.stop_in(HOURS - self.rng.randrange(2, 24))
        self.floods: list[tuple[Actor, Call, float, range]] = []
        self.since, self.lone_log = "48h", False
        for name in ("karpenter", "service-discovery", "inventory", "cost-exporter"):
            rate = between(self, 6000, 16000) / self.shrink
            self.add("pollers", self.role(f"{name}-prod", name), f"{GO_V2} {name}/1.4.2", {SHARED: rate})
        self.add("tagger", self.role("auto-tagger", "auto-tagger"), BOTO, {SHARED: 120})

    def stop_in(self, hour: int) -> None:
        self.cut, self.end = hour - 1, hour * 3600 + 60 * self.rng.randrange(10, 60)
        self.onset = self.end - self.rng.randrange(12 * 60, 40 * 60)

    def flood(self, actor: Actor, call: Call, per_second: float, seconds: int = 3600) -> None:
        per_second /= self.shrink if call == SHARED else 1
        self.floods.append((actor, call, per_second, range(self.onset, min(self.onset + seconds, self.end))))

    def wishes(self, rows: list[tuple[int, Actor, Call, int]]) -> Iterator[Attempt]:
        for hour, actor, call, count in rows:
            period = 1 if call == SHARED else (60, 300, 900, 3600)[sum(actor.arn.encode()) % 4]
            for _ in range(count):
                burst = self.rng.randrange(3600 // period) * period
                yield hour * 3600 + burst + self.rng.randrange(max(1, period // 5)), actor, call
        for actor, call, rate, seconds in self.floods:
            yield from ((second, actor, call) for second in seconds for _ in range(poisson(self.rng, rate)))

    def attempts(self, wishes: Iterator[Attempt]) -> Iterator[Attempt]:
        due: dict[int, list[tuple[Actor, Call, int]]] = defaultdict(list)
        for second, actor, call in wishes:
            due[second].append((actor, call, 1))
        tokens = burst = BURST // self.shrink
        for second in range(self.cut * 3600, self.end):
            tokens = min(burst, tokens + REFILL // self.shrink)
            self.rng.shuffle(due[second])
            for actor, call, tries in due.pop(second):
                if call == SHARED and not tokens:
                    if tries < TRIES:
                        due[second + self.rng.randint(1, 2**tries)].append((actor, call, tries + 1))
                    call = (*call[:2], "Client.RequestLimitExceeded")
                tokens -= call == SHARED
                yield second, actor, call


@cache
def stamp(second: int) -> str:
    return f"{START + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}"


def now(world: Outage, truth: Truth, **more: object) -> Truth:
    return [{**truth[0], "onset": stamp(world.onset), "onset_within_s": 180, "ongoing": True, **more}]


def starve_by(world: Outage, actor: Actor, *names: str) -> Truth:
    world.flood(actor, SHARED, between(world, 20, 35))
    return now(world, blame(SHARED, *names), victims=["karpenter"])


def starve(world: Outage) -> Truth:
    return starve_by(world, world.groups["tagger"][0], "auto-tagger")


def starve_by_newcomer(world: Outage) -> Truth:
    return starve_by(world, Actor(world.role("drift-check", "drift-check"), world.ip(), BOTO, {}), "drift-check")


def starve_by_one_node(world: Outage) -> Truth:
    node = alive(world, "nodes", world.cut)
    return starve_by(world, node, last_part(node), node.ip)


def starve_by_release(world: Outage) -> Truth:
    pods = world.groups["csi"]
    for pod in pods:
        world.flood(replace(pod, agent=pod.agent.replace("1.31.0", "1.32.0")), SHARED, 28 / len(pods))
    return now(
        world, blame(SHARED, "1.32.0", "ebs-csi"), victims=["karpenter"], **{"not": [last_part(p) for p in pods]}
    )


def relapse(world: Outage) -> Truth:
    """The same caller ran away for ten hours yesterday."""
    loop(world, world.groups["tagger"][0], SHARED, 30000 / world.shrink, world.cut - 30, died=world.cut - 20)
    return [{**starve(world)[0], "earlier": 1}]


def hot_loop(world: Outage) -> Truth:
    """Nobody is throttled yet."""
    world.add_cluster(world.cut, HOURS)
    actor, call = world.groups["cloud-credential-operator-iam-ro"][-1], ("iam", "GetUser", "")
    world.flood(actor, call, between(world, 4, 12))
    return now(world, blame(call, last_part(actor)))


def denied_loop(world: Outage) -> Truth:
    call = ("route53", "ListHostedZones", "AccessDenied")
    world.flood(world.groups["dns"][0], call, between(world, 2, 5))
    return now(world, blame(call, "external-dns"))


def ten_minutes_in(world: Outage) -> Truth:
    world.onset, world.since = world.end - 600, "30m"
    return starve(world)


def seen_over_a_month(world: Outage) -> Truth:
    world.since = "30d"
    return starve_by_one_node(world)


def lone_half_hour(world: Outage) -> Truth:
    """Nothing is known but the last thirty minutes."""
    world.onset, world.lone_log = world.end - world.rng.randrange(600, 1200), True
    kinds: list[Callable[[Outage], Truth]] = [starve, starve_by_newcomer, starve_by_one_node, denied_loop]
    return world.rng.choice(kinds)(world)


def starve_by_big_poller(world: Outage) -> Truth:
    """The culprit was one of the largest callers already."""
    return starve_by(world, world.groups["pollers"][2], "inventory")


def starve_and_latecomer(world: Outage) -> Truth:
    """Someone's script joins in five minutes after the throttling began, and did not cause it."""
    script = replace(world.groups["people"][0], agent="aws-cli/2.15.0")
    world.floods.append((script, SHARED, 40 / world.shrink, range(world.onset + 300, world.end)))
    return starve(world)


def starve_and_stop(world: Outage) -> Truth:
    """It lasted a quarter of an hour, and has been over for ten minutes or more."""
    world.onset = world.end - world.rng.randrange(25 * 60, 40 * 60)
    world.flood(world.groups["tagger"][0], SHARED, between(world, 20, 35), seconds=900)
    return now(world, blame(SHARED, "auto-tagger"), victims=["karpenter"], ongoing=False)


def quiet_lone_half_hour(world: Outage) -> Truth:
    world.lone_log = True
    return []


def quiet(_: Outage) -> Truth:
    return []


def quiet_backup_starts(world: Outage) -> Truth:
    world.stop_in(HOURS - 22)
    return []


def quiet_big_plan(world: Outage) -> Truth:
    """A job that makes a few thousand calls in some minutes, at any hour, is running."""
    call, busy = ("ec2", "DescribeSecurityGroupRules", ""), {h for h in range(world.cut) if world.rng.random() < 0.06}
    actor = world.add(
        "plan", world.role("atlantis", "atlantis"), TERRAFORM, {call: 9000}, shape=lambda h: float(h in busy)
    )
    world.flood(actor, call, actor.rates[call] / 900, seconds=900)
    return []


def quiet_nodes_boot(world: Outage) -> Truth:
    """Forty nodes join, and each is busy for its first minute."""
    for _ in range(40):
        world.flood(world.add_node(world.cut + 2), ("ecr", "BatchGetImage", ""), 0.5, seconds=60)
    return []


KINDS: list[Callable[[Outage], Truth]] = [
    starve,
    starve_by_newcomer,
    starve_by_one_node,
    starve_by_release,
    relapse,
    hot_loop,
    denied_loop,
    ten_minutes_in,
    seen_over_a_month,
    lone_half_hour,
    starve_by_big_poller,
    starve_and_latecomer,
    starve_and_stop,
    quiet_lone_half_hour,
    quiet,
    quiet_backup_starts,
    quiet_big_plan,
    quiet_nodes_boot,
]


@cache
def template(account: str, arn: str, ip: str, agent: str, call: Call) -> str:
    """A record's JSON, with %s for its time and its id."""
    kind = "AssumedRole" if ":assumed-role/" in arn else "IAMUser"
    fields = {
        "eventVersion": "1.09",
        "userIdentity": {"type": kind, "arn": arn, "accountId": account},
        "eventTime": "%s",
        "eventSource": f"{call[0]}.amazonaws.com",
        "eventName": call[1],
        "awsRegion": "us-east-1",
        "sourceIPAddress": ip,
        "userAgent": agent,
        "eventID": "%s",
        "eventType": "AwsApiCall",
        "recipientAccountId": account,
        **({"errorCode": call[2]} if call[2] else {}),
    }
    return json.dumps(fields)


def record(world: Outage, second: int, actor: Actor, call: Call) -> str:
    # A version 4 UUID, at a fraction of the cost of uuid.UUID.
    bits = f"{world.rng.getrandbits(128) & ~(1 << 62) | 1 << 63:032x}"
    event = f"{bits[:8]}-{bits[8:12]}-4{bits[13:16]}-{bits[16:20]}-{bits[20:]}"
    return template(world.account, actor.arn, actor.ip, actor.agent, call) % (stamp(second), event)


def main(out: str, first_seed: str = "1", rounds: str = "1", size: str = "whole") -> None:
    for seed, kind in enumerate(KINDS * int(rounds), int(first_seed)):
        thin = THIN[size] and kind not in (quiet, quiet_lone_half_hour)
        world, folder = Outage(seed, shrink=5 if thin else 1), Path(out) / f"{kind.__name__}-{seed}"
        culprits = kind(world)
        if thin:
            # Copies, so that each flood's source keeps its crowd.
            thin_out(world, [replace(actor) for actor, *_ in world.floods], set())
        first_hour = world.cut if THIN[size] and world.lone_log else THIN_FROM if thin else 0
        rows = list(world.rows(first_hour))
        write(folder, world, culprits, [row for row in rows if row[0] < world.cut])
        wishes = world.wishes([row for row in rows if world.cut <= row[0] <= world.cut + 1])
        first = world.end - 1800 if world.lone_log else 0
        records = [record(world, *attempt) for attempt in world.attempts(wishes) if attempt[0] >= first]
        with gzip.open(folder / "events.json.gz", "wt", compresslevel=1) as events:
            events.write(f'{{"Records": [{", ".join(records)}]}}')
        inputs = ["events.json.gz"] if world.lone_log else ["calls.csv", "events.json.gz"]
        truth = {"since": world.since, "until": stamp(world.end), "inputs": inputs, "culprits": culprits}
        (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
