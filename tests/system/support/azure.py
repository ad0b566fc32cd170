"""Builds synthetic Azure Activity log records, in which one call is a start and an outcome."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .cloudtrail import Record, later, new_id
from .totals import Totals, hour_of

SUBSCRIPTION = "00000000-0000-4000-8000-000000000001"
OPERATION = "microsoft.compute/virtualmachines/write"
CALLER = "deployer@example.com"


@dataclass(frozen=True)
class Activity:
    start: Record
    outcome: Record
    error: str | None


def activity(time: str, seconds: float, error: str | None = None) -> Activity:
    """A call that starts at `time` and ends `seconds` later."""
    shared = {
        "correlationId": new_id(),
        "operationName": {"value": OPERATION},
        "category": {"value": "Administrative"},
        "caller": CALLER,
        "subscriptionId": SUBSCRIPTION,
        "resourceId": f"/subscriptions/{SUBSCRIPTION}/resourceGroups/ci/providers/Microsoft.Compute/virtualMachines/a",
    }
    start = shared | {"eventDataId": new_id(), "eventTimestamp": time, "status": {"value": "Started"}}
    outcome = shared | {
        "eventDataId": new_id(),
        "eventTimestamp": later(time, seconds),
        "status": {"value": "Failed" if error else "Succeeded"},
        "subStatus": {"value": error or "OK"},
    }
    return Activity(start, outcome, error)


def activity_file(records: Iterable[Record]) -> bytes:
    return json.dumps({"value": list(records)}).encode()


def of_activities(activities: Iterable[Activity]) -> Totals:
    return Counter((hour_of(it.start["eventTimestamp"]), CALLER, OPERATION, it.error) for it in activities)
