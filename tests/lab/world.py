"""A synthetic AWS account: who calls what, hour by hour, with nothing wrong in it.

The traffic has what makes real detection hard: daily and weekly cycles, bursty counts,
short-lived clusters, scheduled batches, busy sole owners of an operation, routine errors.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

HOURS = 16 * 24
WINDOW = 48
END = datetime(2026, 3, 19, tzinfo=UTC)
START = END - timedelta(hours=HOURS)
ALPHABET = "bcdfghjklmnpqrstvwxz2456789"

Shape = Callable[[int], float]
Call = tuple[str, str, str]  # service, event name, error code


def flat(_: int) -> float:
    return 1.0


def office(hour: int) -> float:
    at = START + timedelta(hours=hour)
    return (1 + 0.6 * math.sin((at.hour - 9) / 24 * 2 * math.pi)) * (0.4 if at.weekday() > 4 else 1)


@dataclass
class Actor:
    """One running copy of a program, with its calls per hour."""

    arn: str
    ip: str
    agent: str
    rates: dict[Call, float]
    born: int = 0
    died: int = HOURS
    shape: Shape = flat


@dataclass
class World:
    seed: int
    actors: list[Actor] = field(default_factory=list)
    groups: dict[str, list[Actor]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.rng = random.Random(self.seed)
        self.account = str(self.rng.randrange(10**11, 10**12))
        self.scale = self.rng.choice([0.5, 1, 1, 2, 4])
        self.populate()

    def token(self, length: int, alphabet: str = ALPHABET) -> str:
        return "".join(self.rng.choices(alphabet, k=length))

    def ip(self) -> str:
        return f"10.{self.rng.randrange(256)}.{self.rng.randrange(256)}.{self.rng.randrange(1, 255)}"

    def user(self, name: str) -> str:
        return f"arn:aws:iam::{self.account}:user/{name}"

    def role(self, name: str, session: str) -> str:
        return f"arn:aws:sts::{self.account}:assumed-role/{name}/{session}"

    def add(self, group: str, arn: str, agent: str, rates: Mapping[Call, float], **rest: Any) -> Actor:
        size = self.scale * self.rng.lognormvariate(0, 0.25)
        scaled = {call: rate * size for call, rate in rates.items()}
        actor = Actor(arn, rest.pop("ip", None) or self.ip(), agent, scaled, **rest)
        self.actors.append(actor)
        self.groups.setdefault(group, []).append(actor)
        return actor

    def add_cluster(self, born: int, died: int) -> None:
        cluster = f"ci-op-{self.token(8)}-{self.token(5, '0123456789abcdef')}"
        for component, rates in CLUSTER_COMPONENTS.items():
            arn = self.user(f"{cluster}-{component}-{self.token(5)}")
            self.add(component, arn, GO_V1, rates, born=born, died=died)

    def add_node(self, born: int = 0, died: int = HOURS) -> Actor:
        arn = self.role("prod-worker-role", "i-0" + self.token(16, "0123456789abcdef"))
        return self.add("nodes", arn, f"kubernetes/v1.30.4 {GO_V1}", NODE, born=born, died=died)

    def populate(self) -> None:
        rng = self.rng
        for hour in range(HOURS):
            for _ in range(poisson(rng, 2.5 * office(hour))):
                self.add_cluster(hour, hour + rng.choice([2, 2, 3, 3, 4, 6]))
        for _ in range(rng.randrange(8, 20)):
            cut = rng.randrange(HOURS * 3)
            self.add_node(0, min(cut, HOURS))
            if cut < HOURS:
                self.add_node(cut)
        for _ in range(rng.randrange(5, 9)):
            self.add("robot", self.user("ci-robot-provision"), TERRAFORM, ROBOT, shape=office)
        for _ in range(rng.randrange(6, 10)):
            arn = self.role("ebs-csi-controller", str(rng.randrange(17 * 10**17, 18 * 10**17)))
            self.add("csi", arn, f"{GO_V2} exec-env/aws-ebs-csi-driver-v1.31.0", CSI)
        for group, role, agent, rates, shape in SINGLETONS:
            self.add(group, self.role(role, role), agent, rates, shape=shape)
        for name in ("ana", "bo", "chidi"):
            busy = {h for h in range(HOURS) if rng.random() < 0.08 * office(h)}
            arn = self.role("AWSReservedSSO_Admin_5f1c0a9d3b7e2c44", f"{name}@example.com")
            self.add("people", arn, "console.amazonaws.com", CONSOLE, shape=lambda h, b=busy: float(h in b))

    def rows(self, first_hour: int = 0) -> Iterator[tuple[int, Actor, Call, int]]:
        """Yield (hour, actor, call, count) for every hour in which the count is not zero."""
        for actor in self.actors:
            for hour in range(max(actor.born, first_hour), min(actor.died, HOURS)):
                level = actor.shape(hour) * self.rng.gammavariate(12, 1 / 12)
                for call, rate in actor.rates.items():
                    if count := poisson(self.rng, rate * level):
                        yield hour, actor, call, count


def poisson(rng: random.Random, mean: float) -> int:
    if mean > 30:
        return max(0, round(rng.gauss(mean, math.sqrt(mean))))
    count, left = 0, rng.expovariate(1)
    while left < mean:
        count, left = count + 1, left + rng.expovariate(1)
    return count


GO_V1 = "aws-sdk-go/1.44.302 (go1.21.9; linux; amd64)"
GO_V2 = "aws-sdk-go-v2/1.30.1 os/linux lang/go#1.22.4 md/GOOS#linux md/GOARCH#amd64"
BOTO = "Boto3/1.34.84 md/Botocore#1.34.84 ua/2.0 os/linux#5.10 lang/python#3.12.3 Botocore/1.34.84"
JAVA = "aws-sdk-java/2.25.40 Linux/5.10 OpenJDK_64-Bit_Server_VM/17.0.11 Java/17.0.11"
TERRAFORM = f"APN/1.0 HashiCorp/1.0 Terraform/1.7.5 terraform-provider-aws/5.44.0 {GO_V2}"

CLUSTER_COMPONENTS: dict[str, dict[Call, float]] = {
    "cloud-credential-operator-iam-ro": {
        ("iam", "GetUser", ""): 24,
        ("iam", "ListAccessKeys", ""): 12,
        ("iam", "GetUserPolicy", ""): 12,
    },
    "openshift-machine-api": {
        ("ec2", "DescribeInstances", ""): 70,
        ("ec2", "DescribeSubnets", ""): 6,
        ("ec2", "RunInstances", ""): 1,
    },
    "openshift-ingress": {
        ("route53", "ChangeResourceRecordSets", ""): 2,
        ("elasticloadbalancing", "DescribeLoadBalancers", ""): 5,
    },
}
NODE = {
    ("ec2", "DescribeInstances", ""): 30,
    ("ecr", "GetAuthorizationToken", ""): 4,
    ("ssm", "UpdateInstanceInformation", ""): 12,
}
ROBOT = {
    ("ec2", "DescribeRouteTables", ""): 400,
    ("ec2", "DescribeSecurityGroups", ""): 250,
    ("ec2", "CreateVpc", ""): 0.5,
    ("iam", "GetRole", ""): 40,
    ("iam", "GetRole", "NoSuchEntityException"): 9,
    ("ec2", "DescribeRouteTables", "Client.RequestLimitExceeded"): 0.2,
}
CSI = {("ec2", "DescribeVolumes", ""): 90, ("ec2", "AttachVolume", ""): 3}
CONSOLE = {("ec2", "DescribeInstances", ""): 60, ("iam", "ListRoles", ""): 15, ("s3", "ListBuckets", ""): 8}
SINGLETONS: list[tuple[str, str, str, dict[Call, float], Shape]] = [
    (
        "metrics",
        "metrics-collector",
        BOTO,
        {("monitoring", "ListMetrics", ""): 5000, ("tagging", "GetResources", ""): 700},
        flat,
    ),
    (
        "payments",
        "payments-api",
        JAVA,
        {("kms", "Decrypt", ""): 9000, ("secretsmanager", "GetSecretValue", ""): 60},
        office,
    ),
    (
        "scanner",
        "posture-scanner",
        BOTO,
        {
            ("s3", "GetBucketPolicy", ""): 200,
            ("s3", "GetBucketPolicy", "NoSuchBucketPolicy"): 700,
            ("s3", "GetBucketReplication", "ReplicationConfigurationNotFoundError"): 900,
        },
        lambda h: float(h % 6 == 0),
    ),
    (
        "backup",
        "nightly-backup",
        BOTO,
        {("ec2", "DescribeSnapshots", ""): 20000, ("ec2", "CreateSnapshot", ""): 900},
        lambda h: float(h % 24 in (2, 3)),
    ),
    (
        "audit",
        "weekly-access-review",
        BOTO,
        {("iam", "GetPolicyVersion", ""): 15000, ("iam", "ListRoles", ""): 800},
        lambda h: float(h % 168 in (20, 21, 22)),
    ),
    (
        "dns",
        "external-dns",
        GO_V1,
        {("route53", "ListResourceRecordSets", ""): 240, ("route53", "ListHostedZones", ""): 60},
        flat,
    ),
    ("autoscaler", "cluster-autoscaler", GO_V1, {("autoscaling", "DescribeAutoScalingGroups", ""): 360}, flat),
]
