"""Hourly counts, as the CSV that Athena exports."""

from __future__ import annotations

import csv
from datetime import datetime, timedelta
from pathlib import Path

# Calls by hour, ARN, address, user agent, service, operation and error.
Counts = dict[tuple[int, str, str, str, str, str, str], int]
HEADER = "hour,recipientaccountid,awsregion,arn,sourceipaddress,useragent,eventsource,eventname,errorcode,count"


def write_counts(path: Path, account: str, start: datetime, counts: Counts) -> None:
    stamps = {hour: f"{start + timedelta(hours=hour):%Y-%m-%d %H:%M:%S}.000 UTC" for hour in {key[0] for key in counts}}
    with open(path, "w", newline="") as out:
        rows = csv.writer(out, quoting=csv.QUOTE_ALL)
        rows.writerow(HEADER.split(","))
        for (hour, arn, ip, agent, service, name, error), count in sorted(counts.items()):
            source = f"{service}.amazonaws.com"
            rows.writerow([stamps[hour], account, "us-east-1", arn, ip, agent, source, name, error, count])
