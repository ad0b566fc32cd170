"""A synthetic account, in which one member of a healthy fleet can run away, in each form that a source can take."""

import csv
import hashlib
import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .cloudtrail import ACCOUNT, Record, calls, later, user

FLEET = "volume-poller"
MEMBERS = [f"ci-op-{hashlib.sha256(bytes([number])).hexdigest()[:8]}-{FLEET}" for number in range(12)]
CULPRIT = MEMBERS[3]
OPERATION = "ec2.DescribeVolumes"
FIRST_DAY = "2026-03-10T00:00:00Z"


@dataclass(frozen=True)
class Row:
    hour: str
    principal: str
    agent: str
    operation: str
    count: int


def midnight(day: int, hours: float = 0) -> str:
    """The start of the given day, the first being 0, and `hours` more."""
    return later(FIRST_DAY, (day * 24 + hours) * 3600)


def day_of_traffic(day: int, runaway: int = 0, hours: Iterable[int] = range(24)) -> list[Row]:
    """`runaway` is the culprit's extra calls an hour. No two days are the same."""
    rows = []
    for hour in hours:
        start = midnight(day, hour)
        rows.append(Row(start, "terraform", "terraform/1.7.0", "ec2.CreateVpc", 20 + (day + hour) % 5))
        rows.append(Row(start, "backup", "backup/2.1.0", "s3.ListBuckets", 10 + day % 11))
        for number, member in enumerate(MEMBERS):
            count = 3 + (number + hour + day) % 3 + (runaway if member == CULPRIT else 0)
            rows.append(Row(start, member, f"{FLEET}/1.0.0", OPERATION, count))
    return rows


def as_records(rows: Iterable[Row]) -> list[Record]:
    return [
        record
        for row in rows
        for record in calls(
            row.count, row.hour, row.operation, user(row.principal), every=3600 / row.count, userAgent=row.agent
        )
    ]


def as_hourly_counts(rows: Iterable[Row]) -> bytes:
    header = ["hour", "recipientaccountid", "useragent", "username", "eventsource", "eventname", "count"]
    return _csv([header, *([row.hour, ACCOUNT, *_who_and_what(row), row.count] for row in rows)])


def as_snapshot(rows: Iterable[Row]) -> bytes:
    """An export with no time and no account."""
    counts: Counter[tuple[str, ...]] = Counter()
    for row in rows:
        counts[_who_and_what(row)] += row.count
    header = ["useragent", "username", "eventsource", "eventname", "count"]
    return _csv([header, *([*key, count] for key, count in counts.items())])


def _who_and_what(row: Row) -> tuple[str, ...]:
    service, name = row.operation.split(".")
    return row.agent, row.principal, f"{service}.amazonaws.com", name


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
