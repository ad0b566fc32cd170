"""The frame of the second synthetic world: an organisation's clock, accounts, names and running programs.

It is built to differ from world.py: several accounts and regions, any length of history and window, names as
infrastructure tools generate them, sessions that rotate or never repeat, and addresses that many share.
second_workloads.py fills it with healthy traffic.
"""

from __future__ import annotations

import math
import random
import string
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from world import Shape, flat, poisson

Label = Callable[[int], str]  # a session or an address, by hour
Rates = dict[str, float]  # calls an hour, by "service.Name" or "service.Name:ErrorCode"
Row = tuple[int, str, str, str, str, str, str]  # hour, account, region, ARN, address, agent, call

HEX = "0123456789abcdef"
REGIONS = ["eu-west-1", "eu-central-1", "ap-southeast-2", "us-west-2", "ca-central-1"]
GLOBAL_SERVICES = ("iam.", "route53.")
LONGEST_ROLE_NAME = 64


def fixed(text: str) -> Label:
    return lambda _: text


def never_repeating(make: Callable[[], str]) -> Label:
    return cache(lambda _: make())


def operation_of(call: str) -> str:
    return call.partition(":")[0]


@dataclass(frozen=True)
class Site:
    """One region of one account. What runs in its private subnets leaves through these few addresses."""

    account: str
    region: str
    gateways: tuple[str, ...]


@dataclass
class Actor:
    """One running copy of a program. With no session, `principal` is an IAM user and not a role."""

    group: str
    site: Site
    principal: str
    session: Label | None
    address: Label
    agent: str
    rates: Rates
    born: int
    died: int
    shape: Shape = flat
    noise: float = 0.05

    def arn(self, hour: int) -> str:
        if self.session is None:
            return f"arn:aws:iam::{self.site.account}:user/{self.principal}"
        return f"arn:aws:sts::{self.site.account}:assumed-role/{self.principal}/{self.session(hour)}"

    def sessions(self) -> set[str]:
        return {self.session(hour) for hour in range(self.born, self.died)} if self.session else set()


class Organisation:
    def __init__(self, seed: int, history_days: tuple[int, ...]) -> None:
        rng = self.rng = random.Random(f"second world {seed}")
        self.window = rng.choice([24, 48, 48, 72])
        self.opens = rng.choice(history_days) * 24
        self.hours = self.opens + self.window
        self.start = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=rng.randrange(300 * 24))
        self.scale = self.between(0.3, 6)
        # Fleets are wider where history is short, which keeps the rows of all scenarios alike in number.
        self.width = min(4, 560 / self.hours) * rng.uniform(0.7, 1)
        prod, staging, data = (f"{rng.randrange(10**10, 10**12):012}" for _ in range(3))
        home, away = rng.sample(REGIONS, 2)
        self.prod, self.standby = self.site(prod, home), self.site(prod, away)
        self.staging, self.data = self.site(staging, home), self.site(data, rng.choice([home, "us-east-1"]))
        self.demand = self.draw_demand()
        self.actors: list[Actor] = []
        self.unlogged: set[tuple[str, int]] = set()

    def time(self, hour: int) -> datetime:
        return self.start + timedelta(hours=hour)

    def draw_demand(self) -> list[float]:
        """Load by hour: a peak at any time of day, weekends up or down, and a level that wanders."""
        peak, weekend, drift = self.rng.randrange(24), self.rng.choice([0.55, 0.8, 1.3]), 0.0
        demand = []
        for at in map(self.time, range(self.hours)):
            drift = 0.97 * drift + self.rng.gauss(0, 0.03)
            daily = 0.55 + 1.2 * math.cos((at.hour - peak) / 24 * math.pi) ** 4
            demand.append(daily * (weekend if at.weekday() > 4 else 1) * math.exp(drift))
        return demand

    def between(self, low: float, high: float) -> float:
        return low * math.pow(high / low, self.rng.random())

    def token(self, length: int, alphabet: str = HEX) -> str:
        return "".join(self.rng.choices(alphabet, k=length))

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def public_address(self) -> str:
        return f"198.{self.rng.randrange(18, 20)}.{self.rng.randrange(256)}.{self.rng.randrange(1, 255)}"

    def site(self, account: str, region: str) -> Site:
        return Site(account, region, tuple(self.public_address() for _ in range(self.rng.randrange(1, 4))))

    def cloudformation_role(self, stack: str, logical_id: str) -> str:
        """CloudFormation, which eksctl drives too, cuts both parts to fit and adds a random suffix."""
        suffix = self.token(12, string.ascii_letters + string.digits)
        room = LONGEST_ROLE_NAME - len(suffix) - 2
        logical_id = logical_id[: max(room // 2, room - len(stack))]
        return f"{stack[: room - len(logical_id)]}-{logical_id}-{suffix}"

    def cdk_role(self, stack: str, construct: str) -> str:
        return self.cloudformation_role(stack, construct + self.token(8).upper())

    def terraform_role(self, prefix: str) -> str:
        created = self.start - timedelta(seconds=self.rng.randrange(10**6, 10**8))
        return f"{prefix}-{created:%Y%m%d%H%M%S}{self.token(4, string.digits)}{self.rng.randrange(1, 16):08x}"

    def rotating(self, prefix: str, digits: int) -> Label:
        """Named for the time of each hourly refresh, to `digits` decimals of a second, as SDKs do."""
        first = int(self.start.timestamp()) + self.rng.randrange(3600)
        return cache(lambda hour: f"{prefix}{first + hour * 3600}{self.token(digits, string.digits)}")

    def add(
        self, group: str, site: Site, principal: str, session: Label | None, agent: str, rates: Rates, **rest: Any
    ) -> Actor:
        size = self.rng.lognormvariate(0, 0.15)
        defaults: dict[str, Any] = {"address": fixed(self.rng.choice(site.gateways)), "born": 0, "died": self.hours}
        sized = {call: rate * size for call, rate in rates.items()}
        self.actors.append(Actor(group, site, principal, session, agent=agent, rates=sized, **defaults | rest))
        return self.actors[-1]

    def clone(self, actor: Actor, **changes: Any) -> Actor:
        self.actors.append(replace(actor, **changes))
        return self.actors[-1]

    def change(self, actors: Iterable[Actor], hour: int, **changes: Any) -> list[Actor]:
        """From `hour` on, the actors run with `changes`. Return them as they are from then."""
        changed = []
        for actor in [actor for actor in actors if actor.died > hour]:
            changed.append(self.clone(actor, **{"born": max(hour, actor.born), **changes}))
            actor.died = hour
        return changed

    def members(self, group: str, site: Site | None = None) -> list[Actor]:
        return [actor for actor in self.actors if actor.group == group and site in (None, actor.site)]

    def counts(self) -> Iterator[tuple[Row, int]]:
        for actor in self.actors:
            site = actor.site
            for hour in range(max(actor.born, 0), min(actor.died, self.hours)):
                if (site.account, hour) in self.unlogged or not (level := actor.shape(hour)):
                    continue
                level *= self.rng.lognormvariate(0, actor.noise)
                # Programs seldom start or stop on the hour.
                if 0 < hour == actor.born or hour == actor.died - 1 < self.hours - 1:
                    level *= self.rng.uniform(0.3, 1)
                who = actor.arn(hour), actor.address(hour), actor.agent
                for call, rate in actor.rates.items():
                    if count := poisson(self.rng, rate * level):
                        region = "us-east-1" if call.startswith(GLOBAL_SERVICES) else site.region
                        yield (hour, site.account, region, *who, call), count
