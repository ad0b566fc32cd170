"""Calls by hour, principal, operation and error: as a test made them, as apihog says, and as DuckDB finds them."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import duckdb

from .cloudtrail import Record
from .places import LocalPlace, Place
from .runner import Apihog

Totals = Counter[tuple[str, str, str, str | None]]
ALL_TIME = ("--since", "2026-01-01T00:00:00Z")


def hour_of(time: str) -> str:
    return f"{time[:13]}:00:00Z"


def of_records(records: Iterable[Record]) -> Totals:
    """CloudTrail records of IAM users, each id counted once."""
    return Counter(
        (
            hour_of(record["eventTime"]),
            record["userIdentity"]["userName"],
            f"{record['eventSource'].removesuffix('.amazonaws.com')}.{record['eventName']}",
            record.get("errorCode"),
        )
        for record in {record["eventID"]: record for record in records}.values()
    )


def from_apihog(apihog: Apihog, *args: str | Path) -> Totals:
    rows = apihog.json("top", "--by", "hour,principal,operation,error", "--limit", "0", *ALL_TIME, *args)
    totals: Totals = Counter()
    for row in rows:
        totals[row["hour"], row["principal"], row["operation"], row["error"]] += row["calls"]
    return totals


def from_duckdb(place: Place, store: str = "store") -> Totals:
    if isinstance(place, LocalPlace):
        return _query(place.root / store)
    # DuckDB would have to download an extension to read S3 itself.
    with tempfile.TemporaryDirectory() as folder:
        copy = LocalPlace(Path(folder))
        for key, body in place.contents(f"{store}/calls/").items():
            copy.put(f"calls/{key}", body)
        return _query(copy.root)


def _query(store: Path) -> Totals:
    if not any(store.glob("calls/**/*.parquet")):
        return Counter()
    sql = """
        SELECT strftime(make_timestamp(epoch_us(time)), '%Y-%m-%dT%H:00:00Z'), principal, operation, error, count(*)
        FROM read_parquet(?) GROUP BY ALL"""
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        rows = database.execute(sql, [f"{store}/calls/**/*.parquet"]).fetchall()
    return Counter({(hour, principal, operation, error): calls for hour, principal, operation, error, calls in rows})


def assert_stored(apihog: Apihog, place: Place, expected: Totals, store: str = "store") -> None:
    """The store holds exactly `expected`, to apihog and to DuckDB, and passes `store verify`."""
    assert expected, "a test that expects nothing proves nothing"
    assert from_apihog(apihog, "--store", place.url(store)) == expected
    assert from_duckdb(place, store) == expected
    assert apihog.json("store", "verify", "--store", place.url(store))["calls"] == expected.total()
