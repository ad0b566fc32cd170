"""An organisation trail that is never written down: each folder and file is worked out when it is asked for."""

from __future__ import annotations

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

START = datetime(2026, 3, 1, tzinfo=UTC)
ORGANISATION = "o-a1b2c3d4e5"
REGIONS = ("ap-south-1", "eu-central-1", "eu-west-1", "us-east-1", "us-west-2")
FIRST_ACCOUNT = 333_300_000_000
# For each region, however many files hold them, so that a day with more files is not a surge.
CALLS_A_DAY = 576
# The callers take turns. Their shares differ, because totals are compared without their names.
TURNS = (
    *[("cluster-autoscaler", "autoscaling", "DescribeAutoScalingGroups")] * 3,
    *[("volume-controller", "ec2", "DescribeVolumes")] * 2,
    ("secret-reader", "ssm", "GetParameter"),
)
RECORD = (
    '{"eventVersion":"1.09","userIdentity":{"type":"AssumedRole","accountId":"<account>",'
    '"arn":"arn:aws:sts::<account>:assumed-role/%(role)s/worker"},"eventTime":"<day>T%(time)sZ",'
    '"eventSource":"%(service)s.amazonaws.com","eventName":"%(name)s","awsRegion":"<region>",'
    '"sourceIPAddress":"10.0.0.9","userAgent":"aws-sdk-go-v2/1.30.1 %(role)s/1.4.0",'
    '"eventID":"<id>-4000-8%(call)03x-<account>","eventType":"AwsApiCall","recipientAccountId":"<account>"}'
)
RECORD_BYTES = 520


@dataclass(frozen=True)
class File:
    size: int
    modified: datetime


@cache
def template(files: int, slot: int) -> str:
    """A file's JSON, less what differs between accounts, regions and days."""
    records = []
    for call in range(CALLS_A_DAY * slot // files, CALLS_A_DAY * (slot + 1) // files):
        role, service, name = TURNS[call % len(TURNS)]
        time = f"{START + timedelta(days=1) * (call + 0.5) / CALLS_A_DAY:%H:%M:%S}"
        records.append(RECORD % {"role": role, "service": service, "name": name, "time": time, "call": call})
    return '{"Records":[' + ",".join(records) + "]}"


def packed(text: str, files: int) -> bytes:
    # Padded and not compressed, so that a listing knows a file's size without making it.
    return gzip.compress(text.ljust(RECORD_BYTES * (CALLS_A_DAY // files + 1)).encode(), compresslevel=0, mtime=0)


@cache
def size(files: int) -> int:
    return len(packed("", files))


@cache
def slots(files: int) -> dict[str, int]:
    """The files of a day, by the minute that each is delivered in: the last one that it covers."""
    return {
        f"{START + timedelta(days=1) * (slot + 1) / files - timedelta(minutes=1):%H%M}": slot for slot in range(files)
    }


class Trail:
    def __init__(self, accounts: int, files_a_day: Sequence[int]) -> None:
        self.accounts = [str(FIRST_ACCOUNT + account) for account in range(accounts)]
        self.days = {f"{START + timedelta(days=day):%Y/%m/%d}/": files for day, files in enumerate(files_a_day)}
        self.end = START + timedelta(days=len(files_a_day))

    def operations(self, days: int) -> dict[str, int]:
        a_turn = days * len(self.accounts) * len(REGIONS) * CALLS_A_DAY // len(TURNS)
        return {f"{turn[1]}.{turn[2]}": a_turn * TURNS.count(turn) for turn in TURNS}

    def children(self, folder: str) -> list[str]:
        """The keys in a folder, and the folders, which end in a slash, in order."""
        match folder.split("/")[:-1]:
            case []:
                names = ["AWSLogs/"]
            case [_]:
                names = [f"{ORGANISATION}/"]
            case [_, _]:
                names = [f"{account}/" for account in self.accounts]
            case [_, _, _]:
                names = ["CloudTrail/"]
            case [_, _, _, _]:
                names = [f"{region}/" for region in REGIONS]
            case [_, _, account, _, region, year, month, day]:
                stem = f"{account}_CloudTrail_{region}_{year}{month}{day}T"
                names = [f"{stem}{minute}Z_a1B2c3D4e5F6g7H8.json.gz" for minute in slots(self.days[folder[-11:]])]
            case parts:
                above = "".join(f"{part}/" for part in parts[5:])
                names = sorted({day[: day.index("/", len(above)) + 1] for day in self.days if day.startswith(above)})
                names = [name.removeprefix(above) for name in names]
        return [folder + name for name in names]

    def file(self, key: str) -> File:
        """Raises KeyError if there is none."""
        _, _, day, minute = self.place(key)
        return File(size(self.days[day]), datetime.fromisoformat(f"{day.replace('/', '')}T{minute}59Z"))

    def body(self, key: str) -> bytes:
        account, region, day, minute = self.place(key)
        files = self.days[day]
        text = template(files, slots(files)[minute]).replace("<account>", account).replace("<region>", region)
        text = text.replace("<day>", day[:-1].replace("/", "-"))
        return packed(text.replace("<id>", f"{day.replace('/', '')}-{REGIONS.index(region):04}"), files)

    def place(self, key: str) -> tuple[str, str, str, str]:
        match key.split("/"):
            case ["AWSLogs", _, account, "CloudTrail", region, year, month, day, name] if region in REGIONS:
                folder, minute = f"{year}/{month}/{day}/", name.partition("Z_")[0][-4:]
                if account in self.accounts and minute in slots(self.days[folder]):
                    return account, region, folder, minute
        raise KeyError(key)
