"""Builds synthetic CloudTrail records, and delivers them as a trail does.

trail.deliver(calls(500, "2026-03-18T04:00:00Z", "iam.GetUser", user("poller"), every=2))
trail.deliver([call("2026-03-18T23:59:00Z", errorCode="Throttling")], at="2026-03-21T09:00:00Z")
"""

import gzip
import itertools
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

# These match the examples in queries/.
ACCOUNT = "111122223333"
OTHER_ACCOUNT = "444455556666"
ORGANISATION = "o-exampleorgid"

Record = dict[str, Any]
_serials = itertools.count(1)


def new_id() -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(_serials))))


def later(time: str, seconds: float) -> str:
    return f"{datetime.fromisoformat(time) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def user(name: str, account: str = ACCOUNT) -> Record:
    return {
        "type": "IAMUser",
        "principalId": f"EXAMPLEUSER{name.upper()}",
        "arn": f"arn:aws:iam::{account}:user/{name}",
        "accountId": account,
        "userName": name,
    }


def role(name: str, session: str, account: str = ACCOUNT) -> Record:
    role_id = f"EXAMPLEROLE{name.upper()}"
    issuer = {
        "type": "Role",
        "principalId": role_id,
        "arn": f"arn:aws:iam::{account}:role/{name}",
        "accountId": account,
        "userName": name,
    }
    return {
        "type": "AssumedRole",
        "principalId": f"{role_id}:{session}",
        "arn": f"arn:aws:sts::{account}:assumed-role/{name}/{session}",
        "accountId": account,
        "sessionContext": {"sessionIssuer": issuer},
    }


def service(name: str) -> Record:
    return {"type": "AWSService", "invokedBy": f"{name}.amazonaws.com"}


def call(time: str, operation: str = "iam.GetUser", identity: Record | None = None, **fields: object) -> Record:
    """One call with a new id. `fields` are CloudTrail's own, such as errorCode. None leaves a field out."""
    identity = identity or user("deployer")
    source, _, name = operation.rpartition(".")
    record = {
        "eventVersion": "1.11",
        "userIdentity": identity,
        "eventTime": time,
        "eventSource": f"{source}.amazonaws.com",
        "eventName": name,
        "awsRegion": "us-east-1",
        "sourceIPAddress": "192.0.2.1",
        "userAgent": "aws-sdk-go/1.44.302 (go1.21.3; linux; amd64)",
        "requestID": new_id(),
        "eventID": new_id(),
        "eventType": "AwsApiCall",
        "eventCategory": "Management",
        "recipientAccountId": identity.get("accountId", ACCOUNT),
    }
    return changed(record, **fields)


def calls(
    count: int,
    start: str,
    operation: str = "iam.GetUser",
    identity: Record | None = None,
    *,
    every: float = 1,
    **fields: object,
) -> list[Record]:
    """`count` calls, `every` seconds apart."""
    return [call(later(start, index * every), operation, identity, **fields) for index in range(count)]


def changed(record: Record, **fields: object) -> Record:
    return {name: value for name, value in (record | fields).items() if value is not None}


def cross_account(record: Record, owner: str) -> tuple[Record, Record]:
    """The caller's copy of a call to a resource of account `owner`, and the owner's copy."""
    own = changed(record, sharedEventID=new_id())
    caller = own["userIdentity"]
    identity = {"type": "AWSAccount", "principalId": caller["principalId"], "accountId": caller["accountId"]}
    return own, changed(own, eventID=new_id(), recipientAccountId=owner, userIdentity=identity)


def correction(record: Record, **fields: object) -> Record:
    addendum = {
        "reason": "UPDATED_DATA",
        "updatedFields": ",".join(fields),
        "originalRequestID": record["requestID"],
        "originalEventID": record["eventID"],
    }
    return changed(record | {"eventID": new_id(), "addendum": addendum}, **fields)


def log_file(records: Sequence[Record]) -> bytes:
    return gzip.compress(json.dumps({"Records": records}).encode(), mtime=0)


@dataclass(frozen=True)
class Trail:
    """A folder laid out like a trail's bucket. `Bucket.upload(trail.root)` puts it on S3."""

    root: Path
    organisation: str | None = None

    def deliver(self, records: Sequence[Record], at: str | None = None) -> Path:
        """Writes one file, for the first record's account and region, by default 5 minutes after the last call."""
        account, region = records[0].get("recipientAccountId", ACCOUNT), records[0]["awsRegion"]
        time = datetime.fromisoformat(at or later(max(record.get("eventTime", "") for record in records), 300))
        folder = self.root.joinpath("AWSLogs", self.organisation or "", account, "CloudTrail", region)
        name = f"{account}_CloudTrail_{region}_{time:%Y%m%dT%H%M}Z_{uuid.UUID(new_id()).hex[:16]}.json.gz"
        path = folder / f"{time:%Y/%m/%d}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(log_file(records))
        return path
