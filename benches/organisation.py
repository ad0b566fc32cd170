"""Synthetic hourly counts for a large organisation: 200 accounts, 16 days, over a million distinct sessions.

It is wide in names, to expose work that grows faster than they do: besides the sessions there are over
100,000 generated principals, a third of them in one account. One of those runs away.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

ACCOUNTS = 200
HOURS = 16 * 24
WINDOW = 48
START = datetime(2026, 3, 3, tzinfo=UTC)
TASKS_AN_HOUR = 14
USERS_AN_HOUR_IN_CI = 100
HEADER = "hour recipientaccountid awsregion arn sourceipaddress useragent eventsource eventname errorcode count"
AGENT = "aws-sdk-go-v2/1.30.1 os/linux lang/go#1.22.4"
RUNAWAY = "ci-op-7xk2m9qd-build-agent-5f3c1"
TASKS = {
    "checkout-task": {"kms.Decrypt": 40, "secretsmanager.GetSecretValue": 3},
    "indexer-task": {"ssm.GetParameter": 25, "sts.GetCallerIdentity": 2},
    "mailer-task": {"kms.Decrypt": 15, "logs.CreateLogStream": 2},
}
CONTROLLERS = {
    "cluster-autoscaler": {"autoscaling.DescribeAutoScalingGroups": 360, "ec2.DescribeInstances": 120},
    "external-dns": {"route53.ListHostedZones": 60, "route53.ListResourceRecordSets": 240},
    "volume-controller": {"ec2.DescribeVolumes": 180, "ec2.AttachVolume": 6},
    "metrics-collector": {"tagging.GetResources": 700, "ec2.DescribeInstances": 60},
}
BUILD = {"iam.GetUser": 24, "ec2.DescribeSubnets": 10}


def active(rng: random.Random, account: int, is_ci: bool, hour: int) -> Iterator[tuple[str, str, dict[str, int]]]:
    """The ARN, address and hourly rates of everything that runs in an account during an hour."""
    roles, users = f"arn:aws:sts::{account}:assumed-role", f"arn:aws:iam::{account}:user"

    def address() -> str:
        return f"10.{account % 256}.{rng.getrandbits(6)}.{rng.getrandbits(8)}"

    for number, (role, rates) in enumerate(CONTROLLERS.items()):
        yield f"{roles}/{role}/botocore-session-{1772496000 + hour // 12 * 43200 + number}", "10.0.0.9", rates
    for role in rng.choices(list(TASKS), k=TASKS_AN_HOUR):
        yield f"{roles}/{role}/{rng.getrandbits(128):032x}", address(), TASKS[role]
    for _ in range(USERS_AN_HOUR_IN_CI if is_ci else 1):
        yield f"{users}/ci-op-{rng.getrandbits(32):08x}-build-agent-{rng.getrandbits(20):05x}", address(), BUILD
    if is_ci and hour >= HOURS - 30:
        yield f"{users}/{RUNAWAY}", "10.9.9.9", {**BUILD, "iam.GetUser": 18000}


def write(out: Path) -> dict[str, Any]:
    """Write out/calls.csv, and return the totals of its last 48 hours and of its last one."""
    rng = random.Random(1)
    accounts = rng.sample(range(10**11, 10**12), ACCOUNTS)
    operations: Counter[str] = Counter()
    with open(out / "calls.csv", "w") as file:
        file.write(",".join(f'"{name}"' for name in HEADER.split()) + "\n")
        for hour in range(HOURS):
            if hour == HOURS - WINDOW:
                operations.clear()
            before_this_hour = operations.total()
            stamp = f"{START + timedelta(hours=hour):%Y-%m-%d %H:%M:%S}.000 UTC"
            for account in accounts:
                for arn, address, rates in active(rng, account, account == accounts[0], hour):
                    who = f'"{stamp}","{account}","us-east-1","{arn}","{address}","{AGENT}"'
                    for operation, rate in rates.items():
                        service, name = operation.split(".")
                        calls = 1 + int(rate * (0.6 + 0.8 * rng.random()))
                        operations[operation] += calls
                        file.write(f'{who},"{service}.amazonaws.com","{name}","","{calls}"\n')
    culprits = [{"operations": ["iam.GetUser"], "names": [RUNAWAY]}]
    total = operations.total()
    return {"total_calls": total, "last_hour": total - before_this_hour, "operations": operations, "culprits": culprits}
