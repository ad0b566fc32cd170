"""Turn a synthetic trail into bigger inputs and other formats, mostly by moving bytes.

Each function writes into `out` and returns the totals that a reader must find there.
"""

from __future__ import annotations

import gzip
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

EVENT_ID = re.compile(rb'(ID":"[0-9a-f-]{36})')
EVENT_START = b'{"eventVersion"'
ATHENA_COLUMNS = [
    "eventversion",
    "useridentity",
    "eventtime",
    "eventsource",
    "eventname",
    "awsregion",
    "sourceipaddress",
    "useragent",
    "errorcode",
    "errormessage",
    "requestparameters",
    "responseelements",
    "requestid",
    "eventid",
    "eventtype",
    "readonly",
    "recipientaccountid",
    "eventcategory",
    "tlsdetails",
]


def expected_of(folder: Path, copies: int = 1) -> Json:
    """The right answers for `copies` copies of the input in `folder`."""
    expected = json.loads((folder / "expected.json").read_text())
    return {
        "total_calls": expected["total_calls"] * copies,
        "operations": {operation: calls * copies for operation, calls in expected["operations"].items()},
        "culprits": expected["culprits"],
    }


def digit_swap(copy: int) -> tuple[str, str]:
    """A permutation of hex digits, distinct for up to 11 copies, that keeps a version 4 UUID valid.

    Most digits change, so the copies of an id share no prefix that a store could compress away.
    """
    free, variant = "0123567cdef", "89ab"
    return free + variant, free[copy:] + free[:copy] + variant[copy % 4 :] + variant[: copy % 4]


def with_new_ids(pieces: list[bytes], copies: int) -> Iterator[bytes]:
    """Join `pieces` once per copy. Every second piece is an id, and differs between copies."""
    ids = b"\n".join(pieces[1::2])
    for copy in range(copies):
        old, new = digit_swap(copy)
        pieces[1::2] = ids.translate(bytes.maketrans(old.encode(), new.encode())).split(b"\n")
        yield b"".join(pieces)


def distinct_files(trail: Path) -> Iterator[tuple[Path, bytes]]:
    """The name and JSON of each file, in time order, without second deliveries."""
    seen = set()
    for path in sorted(trail.rglob("*.json.gz")):
        packed = path.read_bytes()
        if (checksum_and_size := packed[-8:]) not in seen:
            seen.add(checksum_and_size)
            yield path.relative_to(trail), gzip.decompress(packed)


def events_of(body: bytes) -> list[bytes]:
    inner = body.removeprefix(b'{"Records":[' + EVENT_START).removesuffix(b"]}")
    return [EVENT_START + rest for rest in inner.split(b"," + EVENT_START)]


def write_numbered(path: Path, number: int, body: bytes) -> None:
    """Write a log file named as `path`, but with `number` at the end of its random part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = f"{path.name.removesuffix('.json.gz')[:-3]}{number:03}.json.gz"
    path.with_name(name).write_bytes(gzip.compress(body, 1, mtime=0))


def busier_trail(trail: Path, out: Path, copies: int) -> Json:
    """The same hours with `copies` times the calls. What was delivered twice still is."""
    for path in sorted(trail.rglob("*.json.gz")):
        pieces = EVENT_ID.split(gzip.decompress(path.read_bytes()))
        for copy, body in enumerate(with_new_ids(pieces, copies)):
            write_numbered(out / path.relative_to(trail), copy, body)
    return expected_of(trail, copies)


def small_files(trail: Path, out: Path, files: int) -> Json:
    """The same calls in `files` files under AWSLogs/, and one more, from the middle, under late/."""
    expected = expected_of(trail)
    total, done, written = expected["total_calls"], 0, 0
    late: Counter[str] = Counter()
    for name, body in distinct_files(trail):
        events = events_of(body)
        done += len(events)
        parts = done * (files + 1) // total - written
        for part in range(parts):
            batch = events[part * len(events) // parts : (part + 1) * len(events) // parts]
            is_late = written + part == files // 2
            if is_late:
                late.update(operation_of(json.loads(event)) for event in batch)
            write_numbered(out / ("late" if is_late else "") / name, part, b'{"Records":[' + b",".join(batch) + b"]}")
        # A file too short for a part of its own would lose its calls.
        if not parts:
            write_numbered(out / name, 0, body)
        written += parts or 1
    return {**expected, "late": late}


def operation_of(event: Json) -> str:
    return f"{event['eventSource'].removesuffix('.amazonaws.com')}.{event['eventName']}"


def json_lines(trail: Path, out: Path, copies: int) -> Json:
    with open(out / "events.jsonl", "wb") as file:
        for _, body in distinct_files(trail):
            file.writelines(with_new_ids(EVENT_ID.split(b"\n".join(events_of(body)) + b"\n"), copies))
    return expected_of(trail, copies)


def athena_struct(value: Json) -> str:
    fields = (f"{key.lower()}={athena_struct(part) if isinstance(part, dict) else part}" for key, part in value.items())
    return "{" + ", ".join(fields) + "}"


def quoted(values: Iterable[str | None]) -> bytes:
    return ",".join("" if value is None else '"' + value.replace('"', '""') + '"' for value in values).encode()


def athena_row(event: Json) -> tuple[bytes, bytes, bytes]:
    """A row of `SELECT *`: what precedes its two ids, the ids, and what follows them."""
    plain = [
        "eventTime",
        "eventSource",
        "eventName",
        "awsRegion",
        "sourceIPAddress",
        "userAgent",
        "errorCode",
        "errorMessage",
    ]
    parameters = json.dumps(event["requestParameters"], separators=(",", ":"))
    before = [event["eventVersion"], athena_struct(event["userIdentity"]), *map(event.get, plain), parameters, "null"]
    after = [event["eventType"], str(event["readOnly"]).lower(), event["recipientAccountId"], event["eventCategory"]]
    return (
        quoted(before) + b",",
        quoted([event["requestID"], event["eventID"]]),
        b"," + quoted([*after, athena_struct(event["tlsDetails"])]) + b"\n",
    )


def athena_csv(trail: Path, out: Path, copies: int) -> Json:
    with open(out / "events.csv", "wb") as file:
        file.write(quoted(ATHENA_COLUMNS) + b"\n")
        for _, body in distinct_files(trail):
            pieces = [b""]
            for before, ids, after in map(athena_row, json.loads(body)["Records"]):
                pieces[-1] += before
                pieces += [ids, after]
            file.writelines(with_new_ids(pieces, copies))
    return expected_of(trail, copies)
