"""A stand-in for CloudTrail's LookupEvents. It checks requests against botocore's model, pages, and throttles."""

import json
import re
import time
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import botocore.session
from botocore.validate import ParamValidator

from .cloudtrail import Record
from .loopback import Exchange, LoopbackServer

MODEL = botocore.session.get_session().get_service_model("cloudtrail")
REQUESTS_A_SECOND = 2
LARGEST_PAGE = 50


@dataclass(frozen=True)
class Lookup:
    region: str
    parameters: dict[str, Any]
    user_agent: str
    arrived: float
    is_throttled: bool


def seconds_of(record: Record) -> float:
    return datetime.fromisoformat(record["eventTime"]).timestamp()


def attributes(record: Record) -> dict[str, str]:
    name = record["userIdentity"]["arn"].rpartition("/")[2]
    return {"EventName": record["eventName"], "EventSource": record["eventSource"], "Username": name}


class EventHistory(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[Record] = []
        self.lookups: list[Lookup] = []
        # The requests with these numbers, from 0, get this error code.
        self.refusals: dict[int, str] = {}
        # Each token's parameters, and the records that are left.
        self._tokens: dict[str, tuple[dict[str, Any], list[Record]]] = {}

    def answer(self, exchange: Exchange) -> None:
        parameters = json.loads(exchange.body)
        scope = re.search(r"/([^/]+)/cloudtrail/aws4_request", exchange.headers["authorization"])
        assert scope
        with self.lock:
            now = time.monotonic()
            recent = [it for it in self.lookups if it.region == scope[1] and it.arrived > now - 1]
            is_throttled = sum(not it.is_throttled for it in recent) >= REQUESTS_A_SECOND
            refusal = self.refusals.get(len(self.lookups)) or ("ThrottlingException" if is_throttled else None)
            user_agent = f"{exchange.headers['user-agent']}"
            self.lookups.append(Lookup(scope[1], dict(parameters), user_agent, now, is_throttled))
            reply = refusal or self._page(exchange.headers["x-amz-target"], scope[1], parameters)
        status, body = (400, {"__type": reply, "message": "refused"}) if isinstance(reply, str) else (200, reply)
        exchange.reply(status, json.dumps(body).encode(), {"content-type": "application/x-amz-json-1.1"})

    def _page(self, target: str, region: str, parameters: dict[str, Any]) -> dict[str, Any] | str:
        """Or an error's code."""
        shape = MODEL.operation_model(target.rpartition(".")[2]).input_shape
        assert shape
        if ParamValidator().validate(parameters, shape).has_errors() or len(parameters.get("LookupAttributes", [])) > 1:
            return "InvalidLookupAttributesException"
        if (size := parameters.get("MaxResults", LARGEST_PAGE)) > LARGEST_PAGE:
            return "InvalidMaxResultsException"
        if token := parameters.pop("NextToken", None):
            first, left = self._tokens[token]
            if first != parameters:
                return "InvalidNextTokenException"
        else:
            wanted = [(it["AttributeKey"], it["AttributeValue"]) for it in parameters.get("LookupAttributes", [])]
            left = [
                record
                for record in sorted(self.records, key=seconds_of, reverse=True)
                if record["awsRegion"] == region
                and parameters["StartTime"] <= seconds_of(record) <= parameters["EndTime"]
                and all(attributes(record)[key] == value for key, value in wanted)
            ]
        events = [
            {"EventId": it["eventID"], "EventTime": seconds_of(it), "CloudTrailEvent": json.dumps(it)}
            for it in left[:size]
        ]
        if len(left) <= size:
            return {"Events": events}
        self._tokens[token := uuid.uuid4().hex] = parameters, left[size:]
        return {"Events": events, "NextToken": token}
