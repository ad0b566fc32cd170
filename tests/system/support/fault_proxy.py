"""A proxy in front of MinIO that records requests and misbehaves as S3 and networks do.

s3_proxy.inject(Fault.SLOW_DOWN, method="GET", key=".json.gz", times=2)
s3_proxy.inject(Fault.ARCHIVED, method="GET", key=old_key, times=None)
s3_proxy.inject(Fault.SLOW_DOWN, times=None, seconds=5)
s3_proxy.inject(Fault.ACCESS_DENIED, listing="/eu-west-1/", times=None)
s3_proxy.bucket_regions[bucket.name] = "eu-west-1"
s3_proxy.requester_pays.add(bucket.name)
"""

import http.client
import re
import time
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import format_datetime
from enum import Enum, auto
from urllib.parse import parse_qsl, unquote

from .loopback import Exchange, LoopbackServer


class Fault(Enum):
    INTERNAL_ERROR = auto()
    SLOW_DOWN = auto()
    ARCHIVED = auto()
    ACCESS_DENIED = auto()
    STORAGE_FULL = auto()
    CONFLICT = auto()
    WRONG_REGION = auto()  # Set up through `bucket_regions`.
    RESET_MID_BODY = auto()  # Half the body, then a TCP reset.
    STALL_MID_BODY = auto()  # Half the body, then silence until the test ends.
    STALL = auto()  # Silence until the test ends. MinIO never sees the request.
    LOST_REPLY = auto()  # MinIO carries the request out, and the client gets a TCP reset.


ERRORS = {
    Fault.INTERNAL_ERROR: (500, "InternalError", "We encountered an internal error. Please try again."),
    Fault.SLOW_DOWN: (503, "SlowDown", "Please reduce your request rate."),
    Fault.ARCHIVED: (403, "InvalidObjectState", "The operation is not valid for the object's storage class"),
    Fault.ACCESS_DENIED: (403, "AccessDenied", "Access Denied"),
    Fault.STORAGE_FULL: (507, "XMinioStorageFull", "Storage backend has reached its minimum free drive threshold."),
    Fault.CONFLICT: (409, "OperationAborted", "A conflicting operation is in progress against this resource."),
    Fault.WRONG_REGION: (301, "PermanentRedirect", "The bucket must be addressed using the specified endpoint."),
}
HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


@dataclass
class Request:
    method: str
    bucket: str
    key: str  # Empty for a listing.
    query: dict[str, str]
    headers: dict[str, str]  # Names in lower case.
    fault: Fault | None = None
    status: int | None = None  # From MinIO or of the injected error. None if there was neither.
    listed: int = 0  # How many objects MinIO's listing gave.
    arrived: float = field(default_factory=time.monotonic)

    @property
    def signed_region(self) -> str | None:
        scope = re.search(r"/([^/]+)/s3/aws4_request", self.headers.get("authorization", ""))
        return scope[1] if scope else None

    @property
    def access_key(self) -> str | None:
        credential = re.search(r"Credential=([^/]+)/", self.headers.get("authorization", ""))
        return credential[1] if credential else None


@dataclass
class Rule:
    fault: Fault
    method: str | None
    key: str
    times: int | None
    listing: str = ""
    seconds: float | None = None
    retry_after: str | None = None
    ends: float | None = None

    def applies_to(self, request: Request) -> bool:
        is_over = self.times == 0 or (self.ends is not None and request.arrived >= self.ends)
        is_named = self.key in request.key and self.listing in request.query.get("prefix", "")
        return not is_over and is_named and self.method in (None, request.method)

    def strike(self, request: Request) -> None:
        if self.times is not None:
            self.times -= 1
        if self.seconds is not None and self.ends is None:
            self.ends = request.arrived + self.seconds


class FaultProxy(LoopbackServer):
    def __init__(self, minio_port: int) -> None:
        super().__init__()
        self.requests: list[Request] = []
        # A request signed for another region gets a 301. An unsigned one names no region, and passes.
        self.bucket_regions: dict[str, str] = {}
        # A request to these buckets that does not agree to pay gets a 403.
        self.requester_pays: set[str] = set()
        # MinIO dates objects by the real clock. HEAD and GET of these keys give this time instead.
        self.modified: dict[str, str] = {}
        self._rules: list[Rule] = []
        self._minio_port = minio_port

    def inject(
        self,
        fault: Fault,
        *,
        method: str | None = None,
        key: str = "",
        times: int | None = 1,
        listing: str = "",
        seconds: float | None = None,
        retry_after: str | None = None,
    ) -> None:
        """Spoils the next `times` requests (all, if None) whose key contains `key`. The oldest rule goes first.

        With `listing`, only listings whose prefix contains it. With `seconds`, only for so long after the first.
        """
        with self.lock:
            self._rules.append(Rule(fault, method, key, times, listing, seconds, retry_after))

    def heal(self) -> None:
        """Forgets everything given to `inject`."""
        with self.lock:
            self._rules.clear()

    def keys(self, method: str) -> list[str]:
        """The objects requested with `method`, in order, repeats included."""
        return [request.key for request in self.requests if request.method == method and request.key]

    def log_files_fetched(self) -> list[str]:
        return [key for key in self.keys("GET") if key.endswith(".json.gz")]

    def faults(self) -> list[Fault]:
        """The faults that struck. Assert on these, or a test can pass without having met its fault."""
        return [request.fault for request in self.requests if request.fault]

    def answer(self, exchange: Exchange) -> None:
        request = _describe(exchange)
        with self.lock:
            request.fault, retry_after = self._choose_fault(request)
            self.requests.append(request)
        region = self.bucket_regions.get(request.bucket)
        region_header = {"x-amz-bucket-region": region} if region else {}

        if request.fault in ERRORS:
            request.status, code, message = ERRORS[request.fault]
            error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
            wait = {"retry-after": retry_after} if retry_after else {}
            exchange.reply(request.status, error.encode(), {"content-type": "application/xml", **region_header, **wait})
            return

        if request.fault is not Fault.STALL:
            request.status, headers, body = self._forward(exchange, request)
            request.listed = 0 if request.key else body.count(b"<Contents>")
            if request.fault is None:
                exchange.reply(request.status, body, headers | region_header)
                return
            if request.fault is not Fault.LOST_REPLY:
                exchange.reply(request.status, body[: len(body) // 2], headers | region_header)
        if request.fault in (Fault.STALL, Fault.STALL_MID_BODY):
            self.closing.wait()
        exchange.reset()

    def _choose_fault(self, request: Request) -> tuple[Fault | None, str | None]:
        """The fault, and its Retry-After."""
        region = self.bucket_regions.get(request.bucket)
        if region and request.signed_region not in (region, None):
            return Fault.WRONG_REGION, None
        if request.bucket in self.requester_pays and request.headers.get("x-amz-request-payer") != "requester":
            return Fault.ACCESS_DENIED, None
        for rule in self._rules:
            if rule.applies_to(request):
                rule.strike(request)
                return rule.fault, rule.retry_after
        return None, None

    def _forward(self, exchange: Exchange, request: Request) -> tuple[int, dict[str, str], bytes]:
        # Host is passed on unchanged, as the signature covers it.
        headers = {name: value for name, value in request.headers.items() if name not in HOP_BY_HOP}
        with closing(http.client.HTTPConnection("127.0.0.1", self._minio_port, timeout=60)) as minio:
            minio.request(request.method, exchange.path, exchange.body or None, headers)
            response = minio.getresponse()
            body = response.read()
        returned = {name.lower(): value for name, value in response.getheaders() if name.lower() not in HOP_BY_HOP}
        if "last-modified" in returned and request.key in self.modified:
            modified = datetime.fromisoformat(self.modified[request.key])
            returned["last-modified"] = format_datetime(modified, usegmt=True)
        return response.status, {"content-length": str(len(body)), **returned}, body


def _describe(exchange: Exchange) -> Request:
    path, _, query = exchange.path.partition("?")
    bucket, _, key = path.removeprefix("/").partition("/")
    headers = {name.lower(): value for name, value in exchange.headers.items()}
    return Request(exchange.command, bucket, unquote(key), dict(parse_qsl(query, keep_blank_values=True)), headers)
