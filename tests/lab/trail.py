#!/usr/bin/env python3
"""Write a synthetic CloudTrail bucket for benchmarks: trail.py OUT_DIR EVENTS [SEED].

Two days of one account with one runaway cluster, as gzipped {"Records":[...]} files in the
layout S3 delivery uses, about 1.3 kB of JSON an event. One file in fifty is delivered twice.
OUT_DIR/expected.json holds the right totals.
"""

from __future__ import annotations

import gzip
import json
import random
import sys
import uuid
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

from scenarios import orphan
from world import HOURS, START, WINDOW, Actor, Call, World

EVENTS_PER_FILE = 2500


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def template(world: World, actor: Actor, call: Call) -> str:
    """One event as JSON, with %s for its time, a resource id, its request id and its event id."""
    service, name, error = call
    key = "EXAMPLE" + world.token(9).upper()
    identity: dict[str, object] = {
        "type": "IAMUser",
        "principalId": "AIDA" + key,
        "arn": actor.arn,
        "accountId": world.account,
        "accessKeyId": "KEY" + key,
    }
    if ":assumed-role/" in actor.arn:
        _, role, session = actor.arn.split("/")
        issuer = {
            "type": "Role",
            "principalId": "AROA" + key,
            "arn": f"arn:aws:iam::{world.account}:role/{role}",
            "accountId": world.account,
            "userName": role,
        }
        identity |= {
            "type": "AssumedRole",
            "principalId": f"AROA{key}:{session}",
            "sessionContext": {
                "sessionIssuer": issuer,
                "attributes": {"creationDate": "2026-03-16T21:04:11Z", "mfaAuthenticated": "false"},
            },
        }
    else:
        identity["userName"] = actor.arn.rsplit("/", 1)[1]
    failure = {"errorCode": error, "errorMessage": f"The request to {name} could not be completed."} if error else {}
    filters = [
        {"name": "tag:kubernetes.io/cluster", "valueSet": {"items": [{"value": "owned"}]}},
        {"name": "resource-id", "valueSet": {"items": [{"value": "r-%s"}]}},
    ]
    return compact(
        {
            "eventVersion": "1.09",
            "userIdentity": identity,
            "eventTime": "%s",
            "eventSource": f"{service}.amazonaws.com",
            "eventName": name,
            "awsRegion": "us-east-1",
            "sourceIPAddress": actor.ip,
            "userAgent": actor.agent,
            **failure,
            "requestParameters": {"maxResults": 1000, "filterSet": {"items": filters}},
            "responseElements": None,
            "requestID": "%s",
            "eventID": "%s",
            "readOnly": name.startswith(("Get", "List", "Describe")),
            "eventType": "AwsApiCall",
            "managementEvent": True,
            "recipientAccountId": world.account,
            "eventCategory": "Management",
            "tlsDetails": {
                "tlsVersion": "TLSv1.3",
                "cipherSuite": "TLS_AES_128_GCM_SHA256",
                "clientProvidedHostHeader": f"{service}.us-east-1.amazonaws.com",
            },
        }
    )


def main(out: str, events: str, seed: str = "1") -> None:
    world, rng = World(int(seed)), random.Random(seed)
    culprits = orphan(world, HOURS - 40)
    by_hour: dict[int, list[tuple[str, str, int]]] = defaultdict(list)
    for hour, actor, call, count in world.rows(HOURS - WINDOW):
        by_hour[hour].append((template(world, actor, call), f"{call[0]}.{call[1]}", count))
    keep = int(events) / sum(count for rows in by_hour.values() for *_, count in rows)
    operations: Counter[str] = Counter()
    json_bytes = files = 0

    def new_id() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))

    for hour, rows in sorted(by_hour.items()):
        at, timed = START + timedelta(hours=hour), []
        for text, operation, count in rows:
            scaled = int(count * keep + rng.random())
            operations[operation] += scaled
            timed += [(rng.randrange(3600), text) for _ in range(scaled)]
        timed.sort()
        folder = Path(out, f"AWSLogs/{world.account}/CloudTrail/us-east-1/{at:%Y/%m/%d}")
        folder.mkdir(parents=True, exist_ok=True)
        prefix, size = f"{at:%Y-%m-%dT%H}", max(1, min(EVENTS_PER_FILE, len(timed) // 36))
        for first in range(0, len(timed), size):
            batch = timed[first : first + size]
            records = (
                text % (f"{prefix}:{s // 60:02}:{s % 60:02}Z", f"{rng.randrange(5000):017x}", new_id(), new_id())
                for s, text in batch
            )
            body = ('{"Records":[' + ",".join(records) + "]}").encode()
            packed = gzip.compress(body, 6, mtime=0)
            for _ in range(2 if rng.random() < 0.02 else 1):
                stamp = f"{at:%Y%m%dT%H}{batch[-1][0] // 300 * 5:02}Z"
                (folder / f"{world.account}_CloudTrail_us-east-1_{stamp}_{world.token(16)}.json.gz").write_bytes(packed)
                json_bytes, files = json_bytes + len(body), files + 1
    expected = {
        "total_calls": operations.total(),
        "files": files,
        "json_bytes": json_bytes,
        "culprits": culprits,
        "operations": dict((+operations).most_common()),
    }
    Path(out, "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
