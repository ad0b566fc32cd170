"""A stand-in for the Athena API that runs the SQL on Trino and puts the CSV in MinIO.

It is written from Athena's documentation, and has not been compared with Athena itself. It speaks AWS JSON 1.1,
as aws-sdk-athena does. Recent versions of boto3 use another protocol, and cannot talk to it.

    athena.workgroups["locked"] = Workgroup(bucket.url("elsewhere/"), enforced=True)
    athena.workgroups["managed"] = Workgroup(managed=True)
    athena.workgroups["secret"] = Workgroup(bucket.url("secret/"), encryption="CSE_KMS")
    athena.denied.add("GetTableMetadata")
    athena.hold()  # Queries stay RUNNING until athena.release(), or until they are stopped.
"""

import json
import random
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .loopback import Exchange, LoopbackServer
from .minio import Bucket
from .tables import glue_description
from .trino import CATALOG, QueryFailed, Result, Trino

Json = dict[str, Any]
UNFINISHED = ("QUEUED", "RUNNING")
INTERNAL_ERROR = "Amazon Athena experienced an internal error while executing this query."


@dataclass(frozen=True)
class Workgroup:
    output_location: str | None = None
    enforced: bool = False  # Its location overrides the client's.
    managed: bool = False  # Results have no location, and only GetQueryResults returns them.
    encryption: str | None = None  # With CSE_KMS, the bytes in S3 are of no use without the key.


@dataclass
class Execution:
    id: str
    request: Json  # The body of StartQueryExecution.
    output_location: str | None
    encryption: str | None
    retryable: bool  # It fails, through no fault of the query.
    state: str = "QUEUED"
    failure: str | None = None
    result: Result | None = None

    @property
    def sql(self) -> str:
        return str(self.request["QueryString"])


class Refused(Exception):
    def __init__(self, message: str, code: str = "InvalidRequestException", status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


THROTTLED = Refused("Rate exceeded", "ThrottlingException")
UNAVAILABLE = Refused("Internal server error", "InternalServerException", 500)


class Athena(LoopbackServer):
    def __init__(self, trino: Trino, results: Bucket) -> None:
        super().__init__()
        self.results = results
        self.workgroups = {"primary": Workgroup(results.url("results/"))}
        self.page_size = 1000
        # Refuses this many of the next requests with ThrottlingException.
        self.throttle = 0
        # The next polls get these, one each.
        self.poll_refusals: list[Refused] = []
        # Actions that the caller has no permission for.
        self.denied: set[str] = set()
        # This many of the next queries fail with an error that is marked as retryable.
        self.retryable_failures = 0
        # While set, queries fail with this reason instead of running.
        self.failing_with: str | None = None
        self.actions: list[str] = []
        # The bodies of GetTableMetadata.
        self.lookups: list[Json] = []
        self.executions: list[Execution] = []
        self._trino = trino
        self._released = threading.Event()
        self._released.set()

    def hold(self) -> None:
        self._released.clear()

    def release(self) -> None:
        self._released.set()

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self.release()

    def answer(self, exchange: Exchange) -> None:
        action = exchange.headers.get("X-Amz-Target", "").removeprefix("AmazonAthena.")
        try:
            with self.lock:
                status, reply = 200, self._perform(action, json.loads(exchange.body or "{}"))
        except Refused as refusal:
            status, reply = refusal.status, {"__type": refusal.code, "Message": str(refusal)}
        exchange.reply(status, json.dumps(reply).encode(), {"Content-Type": "application/x-amz-json-1.1"})

    def _perform(self, action: str, request: Json) -> Json:
        handlers: dict[str, Callable[[Json], Json]] = {
            "GetTableMetadata": self._table,
            "StartQueryExecution": self._start,
            "GetQueryExecution": self._describe,
            "StopQueryExecution": self._stop,
            "GetQueryResults": self._page,
        }
        self.actions.append(action)
        if self.throttle:
            self.throttle -= 1
            raise THROTTLED
        if action in self.denied:
            raise Refused("You are not authorized to perform this action on the resource.", "AccessDeniedException")
        if action == "GetQueryExecution" and self.poll_refusals:
            raise self.poll_refusals.pop(0)
        if action not in handlers:
            raise Refused(f"the stand-in has no {action}", "UnknownOperationException")
        return handlers[action](request)

    def _table(self, request: Json) -> Json:
        self.lookups.append(request)
        if request["CatalogName"].lower() != CATALOG:
            raise Refused(f"Catalog {request['CatalogName']} was not found")
        try:
            return {"TableMetadata": glue_description(self._trino, request["DatabaseName"], request["TableName"])}
        except QueryFailed as error:
            raise Refused("Entity Not Found", "MetadataException") from error

    def _start(self, request: Json) -> Json:
        token = request.get("ClientRequestToken", "")
        if not 32 <= len(token) <= 128:
            raise Refused("ClientRequestToken must have 32 to 128 characters")
        for earlier in self.executions:
            if earlier.request["ClientRequestToken"] == token:
                if earlier.request != request:
                    raise Refused("Idempotent parameters do not match")
                return {"QueryExecutionId": earlier.id}
        name = request.get("WorkGroup", "primary")
        if name not in self.workgroups:
            raise Refused(f"WorkGroup {name} is not found.")
        workgroup = self.workgroups[name]
        query_id, folder = str(uuid.uuid4()), self._output_folder(workgroup, request)
        location = folder and f"{folder.rstrip('/')}/{query_id}.csv"
        execution = Execution(query_id, request, location, workgroup.encryption, self.retryable_failures > 0)
        self.retryable_failures -= execution.retryable
        self.executions.append(execution)
        threading.Thread(target=self._run, args=(execution,), daemon=True).start()
        return {"QueryExecutionId": query_id}

    def _output_folder(self, workgroup: Workgroup, request: Json) -> str | None:
        if workgroup.managed:
            return None
        asked = request.get("ResultConfiguration", {}).get("OutputLocation")
        folder = workgroup.output_location if workgroup.enforced else asked or workgroup.output_location
        if not folder:
            raise Refused("No output location provided.")
        return folder

    def _run(self, execution: Execution) -> None:
        with self.lock:
            if execution.state == "QUEUED":
                execution.state = "RUNNING"
        self._released.wait()
        if execution.state != "RUNNING" or self.closing.is_set():
            return
        result, failure = None, None
        try:
            result = self._query(execution)
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the client must not be left polling.
            failure = str(error)
        with self.lock:
            if execution.state == "RUNNING":
                execution.result, execution.failure = result, failure
                execution.state = "SUCCEEDED" if result else "FAILED"

    def _query(self, execution: Execution) -> Result:
        if execution.retryable:
            raise QueryFailed(INTERNAL_ERROR)
        if self.failing_with:
            raise QueryFailed(self.failing_with)
        database = execution.request.get("QueryExecutionContext", {}).get("Database", "default")
        result = self._trino.query(execution.sql, database)
        if execution.output_location:
            name, _, key = execution.output_location.removeprefix("s3://").partition("/")
            bucket = Bucket(self.results.client, name)
            csv = athena_csv(result)
            bucket.put(key, random.Random(0).randbytes(len(csv)) if execution.encryption == "CSE_KMS" else csv)
            # Athena leaves a binary file beside each result, which a reader of the prefix must pass over.
            bucket.put(f"{key}.metadata", b"\n\x1b\x00synthetic result metadata")
        return result

    def _find(self, request: Json) -> Execution:
        for execution in self.executions:
            if execution.id == request.get("QueryExecutionId"):
                return execution
        raise Refused(f"QueryExecution {request.get('QueryExecutionId')} was not found")

    def _describe(self, request: Json) -> Json:
        execution = self._find(request)
        status: Json = {"State": execution.state}
        if execution.failure:
            status["StateChangeReason"] = execution.failure
            status["AthenaError"] = {
                "ErrorCategory": 1 if execution.retryable else 2,
                "Retryable": execution.retryable,
                "ErrorMessage": execution.failure,
            }
        results: Json = {"OutputLocation": execution.output_location} if execution.output_location else {}
        if execution.encryption:
            results["EncryptionConfiguration"] = {"EncryptionOption": execution.encryption, "KmsKey": "example-key"}
        description = {
            "QueryExecutionId": execution.id,
            "Query": execution.sql,
            "WorkGroup": execution.request.get("WorkGroup", "primary"),
            "Status": status,
            "Statistics": {"DataScannedInBytes": execution.result.bytes_scanned if execution.result else 0},
            "ResultConfiguration": results,
            "ManagedQueryResultsConfiguration": {"Enabled": execution.output_location is None},
        }
        return {"QueryExecution": description}

    def _stop(self, request: Json) -> Json:
        execution = self._find(request)
        if execution.state in UNFINISHED:
            execution.state = "CANCELLED"
        return {}

    def _page(self, request: Json) -> Json:
        execution = self._find(request)
        result = execution.result
        if result is None:
            raise Refused(f"Query has no results. Current state: {execution.state}")
        size = request.get("MaxResults", 1000)
        if not 1 <= size <= 1000:
            raise Refused("MaxResults must be from 1 to 1000")
        # The header is the first row of the first page only.
        rows = [result.columns, *result.rows]
        start = int(request.get("NextToken", 0))
        end = start + min(size, self.page_size)
        data = [[{} if value is None else {"VarCharValue": _text(value)} for value in row] for row in rows[start:end]]
        columns = [{"Name": name, "Type": kind} for name, kind in zip(result.columns, result.types, strict=True)]
        page = {"Rows": [{"Data": row} for row in data], "ResultSetMetadata": {"ColumnInfo": columns}}
        return {"ResultSet": page} | ({"NextToken": str(end)} if end < len(rows) else {})


def athena_csv(result: Result) -> bytes:
    """Every value is quoted, and NULL is an empty field without quotes."""

    def field(value: object) -> str:
        return "" if value is None else '"' + _text(value).replace('"', '""') + '"'

    return "".join(",".join(map(field, row)) + "\n" for row in [result.columns, *result.rows]).encode()


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        raise TypeError("the stand-in prints flat columns only")
    return str(value).lower() if isinstance(value, bool) else str(value)
