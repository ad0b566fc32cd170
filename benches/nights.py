"""Two nights of `apihog run` on an organisation trail, with a day delivered between them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import Bench, check_report
from measure import Command, Usage, timed
from s3_stand_in import Server, serving
from virtual_trail import Trail

ACCOUNTS = 100
DAYS = 16
# Files for each region and day. A real trail has 288, which is too many to fetch for every day.
FILES_ON_OLD_DAYS = 2
FILES_ON_LAST_TWO_DAYS = 288
# Dense last days would skew a comparison of what the nights list.
FILES_ON_EVEN_DAYS = 3
# Each ends with the day that only the second night sees.
DENSE = [FILES_ON_OLD_DAYS] * (DAYS - 1) + [FILES_ON_LAST_TWO_DAYS] * 2
EVEN = [FILES_ON_EVEN_DAYS] * (DAYS + 1)
CONFIG = """\
store = "store"

[aws]
endpoint_url = "{url}"
region = "us-east-1"

[[source]]
name = "trail"
url = "s3://example-trail/AWSLogs/"
"""


@dataclass(frozen=True)
class Night:
    usage: Usage
    served: Counter[str]


def night(bench: Bench, folder: Path, server: Server) -> Night:
    trail = server.trail
    # An empty environment, so that no real profile, key or proxy is used.
    keys = ["AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy", "AWS_EC2_METADATA_DISABLED=true"]
    run: Command = [bench.apihog, "run", "--now", f"{trail.end:%Y-%m-%dT%H:%M:%SZ}"]
    usage, _ = timed(["env", "-i", f"HOME={folder}", *keys, *run], folder)
    bench.check_store(folder / "store", trail.operations(len(trail.days)), f"{DAYS + 1}d")
    window = trail.operations(2)
    report = json.loads((folder / "reports/latest/report.json").read_text())
    check_report(report, {"total_calls": sum(window.values()), "operations": window, "culprits": []})
    return Night(usage, server.served)


def two_nights(bench: Bench, files_a_day: Sequence[int]) -> tuple[Night, Night]:
    folder = bench.fresh("nights")
    folder.mkdir()
    with serving(Trail(ACCOUNTS, files_a_day[:-1])) as server:
        (folder / "apihog.toml").write_text(CONFIG.format(url=server.url))
        first = night(bench, folder, server)
        server.deliver(Trail(ACCOUNTS, files_a_day))
        return first, night(bench, folder, server)
