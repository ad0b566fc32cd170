#!/usr/bin/env python3
"""Write labelled detection scenarios: scenarios.py OUT_DIR [FIRST_SEED] [ROUNDS] [whole|thin].

Each scenario is a folder with calls.csv (16 days of hourly counts, as an Athena GROUP BY
exports them) and truth.json (the culprits planted in its last 48 hours, often none).

A thin scenario is quicker to score. It has 9 days, the callers that its kind changes, the crowds they are compared
with, and the lone programs, which make most calls in few rows. The other crowds take turns, by seed. `quiet` is about
the background, and stays whole.
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from counts import Counts, write_counts
from world import BOTO, END, GO_V1, HOURS, START, WINDOW, Actor, Call, Shape, World

Truth = list[dict[str, object]]
THIN = {"whole": False, "thin": True}
TURNS = 6
# Leaves a week of baseline, with the weekly job's last run before the window.
THIN_FROM = HOURS - WINDOW - 7 * 24


def onset(world: World) -> int:
    return HOURS - world.rng.randrange(4, WINDOW - 4)


def between(world: World, low: float, high: float) -> float:
    return low * math.pow(high / low, world.rng.random())


def alive(world: World, group: str, hour: int) -> Actor:
    return world.rng.choice([a for a in world.groups[group] if a.born <= hour and a.died >= HOURS])


def loop(world: World, actor: Actor, call: Call, rate: float, hour: int, **rest: Any) -> Actor:
    """Make `actor` also send `call` at `rate` an hour from `hour` on."""
    extra = replace(actor, **{"rates": {call: rate}, "born": hour, "died": HOURS, "shape": lambda _: 1.0, **rest})
    world.actors.append(extra)
    return extra


def blame(call: Call, *names: str) -> Truth:
    return [{"operations": [f"{call[0]}.{call[1]}"], "names": list(names)}]


def last_part(actor: Actor) -> str:
    return actor.arn.rsplit("/", 1)[1]


def orphan(world: World, hour: int) -> Truth:
    world.add_cluster(hour, hour + 2)
    actor, call = world.groups["cloud-credential-operator-iam-ro"][-1], ("iam", "GetUser", "")
    loop(world, actor, call, between(world, 1500, 18000) * world.scale, hour)
    return blame(call, last_part(actor))


def one_cluster(world: World) -> Truth:
    return orphan(world, onset(world))


def older_than_history(world: World) -> Truth:
    return orphan(world, 0)


def one_session(world: World) -> Truth:
    hour, call = onset(world), ("ec2", "DescribeInstances", "")
    actor = alive(world, "nodes", hour)
    loop(world, actor, call, between(world, 1200, 12000) * world.scale, hour)
    return blame(call, last_part(actor), actor.ip)


def shared_credential(world: World) -> Truth:
    hour, call = onset(world), ("iam", "GetUser", "NoSuchEntityException")
    actor = loop(
        world,
        world.groups["robot"][0],
        call,
        between(world, 2000, 20000),
        hour,
        ip=world.ip(),
        agent=f"{GO_V1} openshift.io cloud-credential-operator/v4.15.0",
    )
    return [{**blame(call, actor.ip, "cloud-credential-operator")[0], "not": ["iam-ro"]}]


def bad_release(world: World) -> Truth:
    hour, call, factor = onset(world), ("ec2", "DescribeVolumes", ""), between(world, 8, 40)
    for old in world.groups["csi"]:
        old.died = min(hour + world.rng.randrange(3), HOURS - 1)
        world.actors.append(
            replace(
                old,
                born=old.died,
                died=HOURS,
                agent=old.agent.replace("1.31.0", "1.32.0"),
                rates={**old.rates, call: old.rates[call] * factor},
            )
        )
    return [{**blame(call, "1.32.0", "ebs-csi")[0], "not": [last_part(a) for a in world.groups["csi"]]}]


def error_loop(world: World) -> Truth:
    hour, call = HOURS - world.rng.randrange(8, WINDOW), ("ec2", "AttachVolume", "Client.InvalidVolume.NotFound")
    actor = alive(world, "csi", hour)
    loop(world, actor, call, between(world, 200, 1200), hour)
    return blame(call, last_part(actor), actor.ip)


def newcomer(world: World) -> Truth:
    call = ("secretsmanager", "GetSecretValue", "")
    world.add(
        "new",
        world.role("order-sync", "order-sync"),
        f"{BOTO} exec-env/AWS_Lambda_python3.12",
        {call: between(world, 10000, 80000)},
        born=onset(world),
    )
    return blame(call, "order-sync")


def leak(world: World) -> Truth:
    call, actor = ("autoscaling", "DescribeAutoScalingGroups", ""), world.groups["autoscaler"][0]
    hour = HOURS - world.rng.randrange(72, 144)
    loop(
        world,
        actor,
        call,
        actor.rates[call] * between(world, 15, 50),
        hour,
        shape=lambda h: ((h - hour) / (HOURS - hour)) ** 2,
    )
    return blame(call, "cluster-autoscaler")


def starvation(world: World) -> Truth:
    """One caller floods EC2 with reads; its victims retry and collect most of the throttles."""
    hour, call, throttled = onset(world), ("ec2", "DescribeSubnets", ""), "Client.RequestLimitExceeded"
    world.add_cluster(hour, hour + 2)
    actor, rate = world.groups["openshift-machine-api"][-1], between(world, 50000, 70000)
    loop(world, actor, call, rate, hour)
    loop(world, actor, (*call[:2], throttled), rate / 100, hour)
    for victim in world.groups["robot"] + world.groups["csi"]:
        for (service, name, error), usual in victim.rates.items():
            if name.startswith("Describe") and not error:
                loop(world, victim, (service, name, throttled), usual * between(world, 1, 4), hour)
    return blame(call, last_part(actor))


def two_at_once(world: World) -> Truth:
    return one_cluster(world) + bad_release(world)


def credentials_revoked(world: World) -> Truth:
    hour, actor = onset(world), world.groups["dns"][0]
    world.actors.append(
        replace(actor, born=hour, rates={(s, n, "AccessDenied"): r for (s, n, _), r in actor.rates.items()})
    )
    actor.died = hour
    return [{"operations": [f"{s}.{n}" for s, n, _ in actor.rates], "names": ["external-dns"]}]


def stall(world: World) -> Truth:
    actor = world.groups["autoscaler"][0]
    actor.died = HOURS - world.rng.randrange(8, 30)
    return blame(next(iter(actor.rates)), "cluster-autoscaler")


def quiet(_: World) -> Truth:
    return []


def quiet_scale_out(world: World) -> Truth:
    """Three times the clusters and nodes, each behaving as before."""
    hour = onset(world)
    for born in range(hour, HOURS):
        for _ in range(5):
            world.add_cluster(born, born + 3)
    for _ in range(30):
        world.add_node(hour)
    return []


def quiet_upgrade(world: World) -> Truth:
    """A new version and new pod sessions, at the old rate."""
    hour = onset(world)
    for old in world.groups["csi"]:
        old.died = hour
        arn = world.role("ebs-csi-controller", str(world.rng.randrange(18 * 10**17, 19 * 10**17)))
        world.actors.append(
            replace(old, arn=arn, ip=world.ip(), born=hour, died=HOURS, agent=old.agent.replace("1.31.0", "1.32.0"))
        )
    return []


def busier(usual: Shape) -> Shape:
    return lambda hour: usual(hour) * (1.7 if hour >= HOURS - 30 else 1)


def quiet_busy_day(world: World) -> Truth:
    """Everything that follows demand is 70% busier."""
    for actor in world.groups["robot"] + world.groups["payments"]:
        actor.shape = busier(actor.shape)
    return []


KINDS: list[Callable[[World], Truth]] = [
    one_cluster,
    older_than_history,
    one_session,
    shared_credential,
    bad_release,
    error_loop,
    newcomer,
    leak,
    starvation,
    two_at_once,
    credentials_revoked,
    stall,
    quiet,
    quiet_scale_out,
    quiet_upgrade,
    quiet_busy_day,
]


def operations_of(actor: Actor) -> set[str]:
    return {f"{service}.{name}" for service, name, _ in actor.rates}


def off_turn(groups: Iterable[str], seed: int) -> set[str]:
    return {group for turn, group in enumerate(groups, seed) if turn % TURNS}


def thin_out(world: World, involved: list[Actor], operations: set[str]) -> None:
    """Drop the crowds whose turn it is not, unless a member shares an ARN with `involved` or calls `operations`."""
    kept, arns = set(map(id, involved)), {actor.arn for actor in involved}
    dropped: set[int] = set()
    for group in off_turn((group for group, actors in world.groups.items() if len(actors) > 4), world.seed):
        others = [actor for actor in world.groups[group] if id(actor) not in kept]
        if not any(it.arn in arns or operations_of(it) & operations for it in others):
            dropped.update(map(id, others))
    world.actors = [actor for actor in world.actors if id(actor) not in dropped]


def write(folder: Path, world: World, culprits: Truth, calls: Iterable[tuple[int, Actor, Call, int]]) -> None:
    counts: Counts = {}
    for hour, actor, call, count in calls:
        key = (hour, actor.arn, actor.ip, actor.agent, *call)
        counts[key] = counts.get(key, 0) + count
    folder.mkdir(parents=True, exist_ok=True)
    write_counts(folder / "calls.csv", world.account, START, counts)
    truth = {"since": f"{WINDOW}h", "until": f"{END:%Y-%m-%dT%H:%M:%SZ}", "culprits": culprits}
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


def main(out: str, first_seed: str = "1", rounds: str = "2", size: str = "whole") -> None:
    for seed, kind in enumerate(KINDS * int(rounds), int(first_seed)):
        world = World(seed)
        before = {id(actor): replace(actor, rates=dict(actor.rates)) for actor in world.actors}
        culprits, thin = kind(world), THIN[size] and kind is not quiet
        if thin:
            changed = [actor for actor in world.actors if actor != before.get(id(actor))]
            blamed = {name for culprit in culprits for name in cast(list[str], culprit["operations"])}
            thin_out(world, changed, blamed or {name for actor in changed for name in operations_of(actor)})
        write(Path(out) / f"{kind.__name__}-{seed}", world, culprits, world.rows(THIN_FROM if thin else 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
