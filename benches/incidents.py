"""Synthetic hourly counts of 14 days in which hundreds of callers go wrong, to expose work that grows with findings."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from pathlib import Path

from derive import Json
from organisation import AGENT, HEADER, START, WINDOW

HOURS = 14 * 24
FIRST_ACCOUNT = 222_200_000_000
RUNAWAY_RATE = 9000
STEADY = {
    "cluster-autoscaler": ("autoscaling.DescribeAutoScalingGroups", 360),
    "external-dns": ("route53.ListHostedZones", 240),
    "volume-controller": ("ec2.DescribeVolumes", 180),
}
# Words, because names that differ only in digits are one fleet.
TOPICS = (
    "billing catalog checkout coupon delivery fraud invoice ledger loyalty media "
    "order payment pricing profile refund review search shipping stock ticket"
)
TRADES = (
    "auditor builder cleaner collector exporter gateway importer indexer loader mailer "
    "monitor planner poller reader renderer router scanner tracker watcher writer"
)


@dataclass(frozen=True)
class Caller:
    account: int
    name: str
    operation: str
    rate: int
    onset: int = HOURS
    error: str = ""  # From its onset it fails with this, or else runs away.


def steady(account: int) -> list[Caller]:
    return [Caller(account, name, operation, rate) for name, (operation, rate) in STEADY.items()]


def write(out: Path, callers: Sequence[Caller]) -> Json:
    """Write out/calls.csv, and return the totals of its last 48 hours and who goes wrong."""
    rng = random.Random(1)
    operations: Counter[str] = Counter()
    with open(out / "calls.csv", "w") as file:
        file.write(",".join(HEADER.split()) + "\n")
        for hour in range(HOURS):
            stamp = f"{START + timedelta(hours=hour):%Y-%m-%d %H:%M:%S}.000 UTC"
            for caller in callers:
                error = caller.error if hour >= caller.onset else ""
                rate = RUNAWAY_RATE if hour >= caller.onset and not error else caller.rate
                calls = round(rate * rng.uniform(0.85, 1.15))
                if hour >= HOURS - WINDOW:
                    operations[caller.operation] += calls
                arn = f"arn:aws:sts::{caller.account}:assumed-role/{caller.name}/worker"
                who = f"{caller.account},us-east-1,{arn},10.0.0.9,{AGENT} {caller.name}/1.4.0"
                service, name = caller.operation.split(".")
                file.write(f"{stamp},{who},{service}.amazonaws.com,{name},{error},{calls}\n")
    involved = [[str(caller.account), caller.name] for caller in callers if caller.onset < HOURS]
    return {"total_calls": operations.total(), "operations": operations, "culprits": [], "involved": involved}


def in_every_account(out: Path, accounts: int, error: str = "") -> Json:
    """The same program in every account runs away for the last 20 hours, or fails with `error`."""
    callers = []
    for account in range(FIRST_ACCOUNT, FIRST_ACCOUNT + accounts):
        callers += [*steady(account), Caller(account, "secret-reader", "ssm.GetParameter", 600, HOURS - 20, error)]
    return write(out, callers)


def in_one_account(out: Path, runaways: int) -> Json:
    """Distinct programs run away, each from an hour drawn at random. Every other one calls the same operation."""
    rng = random.Random(2)
    callers = steady(FIRST_ACCOUNT)
    for number, (topic, trade) in enumerate(rng.sample(list(product(TOPICS.split(), TRADES.split())), runaways)):
        operation = "ec2.DescribeInstances" if number % 2 else f"ec2.Describe{topic.title()}{trade.title()}s"
        callers.append(Caller(FIRST_ACCOUNT, f"{topic}-{trade}", operation, 120, HOURS - rng.randint(8, WINDOW - 4)))
    return write(out, callers)
