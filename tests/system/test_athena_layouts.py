"""`apihog athena` on the kinds of table that people have over their trails, on Trino. Nothing here has run on AWS.

All data is synthetic. The trails and tables are made once, and no test changes them.
"""

import functools
import shutil
from collections import Counter
from dataclasses import dataclass
from datetime import date

import pytest
from support import queries
from support.cloudtrail import ACCOUNT, ORGANISATION, OTHER_ACCOUNT, Trail, call, calls, correction, later, user
from support.tables import Database, delivery_day
from support.totals import of_records

WHOLE_TABLE = "scans the whole table"
NO_METADATA = "athena:GetTableMetadata"
DAY = 24 * 3600


@dataclass(frozen=True)
class Range:
    since: str
    until: str
    last_delivery: str

    @property
    def flags(self):
        return "--since", self.since, "--until", self.until

    def reads(self, day, monthly):
        length = len("2025-03" if monthly else "2025-03-08")
        return self.since[:length] <= day.isoformat()[:length] <= self.last_delivery[:length]


# Its days go from one digit to two.
MARCH = Range("2025-03-08T00:00:00Z", "2025-03-09T00:00:00Z", "2025-03-11T23:55:00Z")
NEW_YEAR = Range("2024-12-30T22:00:00Z", "2025-01-01T05:00:00Z", "2025-01-04T04:00:00Z")
# The days on each side of the ranges, and those that mix up the years, months and days of NEW_YEAR.
OTHER_DAYS = ["2025-03-07", "2025-03-12", "2024-12-29", "2025-01-05"]
OTHER_DAYS += ["2024-12-01", "2025-01-30", "2024-01-01", "2025-12-30"]

REGION = {"region": ("varchar", "{region}")}
YEAR_MONTH = {"year": ("varchar", "{day:%Y}"), "month": ("varchar", "{day:%m}")}
YEAR_MONTH_DAY = YEAR_MONTH | {"day": ("varchar", "{day:%d}")}
# Partitions added by hand, over one account's trail or, with a key for the account, over the organisation's.
ADDED = {
    "region_year_month_day": REGION | YEAR_MONTH_DAY,
    "account_region_year_month_day": {"account": ("varchar", "{account}")} | REGION | YEAR_MONTH_DAY,
    "year_month": REGION | YEAR_MONTH,
    "unpadded": REGION | {part: ("varchar", f"{{day.{part}}}") for part in YEAR_MONTH_DAY},
    "integers": REGION | {part: ("integer", f"{{day.{part}}}") for part in YEAR_MONTH_DAY},
    "iso_key": {"account_id": ("varchar", "{account}")} | REGION | {"dt": ("varchar", "{day}")},
    "slashed_key": REGION | {"date": ("varchar", "{day:%Y/%m/%d}")},
    "date_type": REGION | {"day": ("date", "{day}")},
}
# cloudtrail-table.sql, with another name and format for its key.
REFORMATTED = {"projected_iso": ("yyyy-MM-dd", "%Y-%m-%d"), "projected_compact": ("yyyyMMdd", "%Y%m%d")}
PARTITIONED = ["projected", "projected_organisation", *REFORMATTED, *ADDED]


class Estate:
    """One account's trail, an organisation's trail of that account and another, and tables over them."""

    def __init__(self, trino, folder):
        self.trino, self.folder = trino, folder
        self.own, self.organisation = Trail(folder / "own"), Trail(folder / "organisation", ORGANISATION)
        self.records = {ACCOUNT: [], OTHER_ACCOUNT: []}
        for span in (MARCH, NEW_YEAR):
            first = calls(12, later(span.since, -3600), every=1800)
            self.deliver(first[:2], at=span.since)
            self.deliver(first[2:])
            self.deliver(first[5:])
            self.deliver(calls(5, later(span.until, -3), "ec2.RunInstances", errorCode="Throttling"))
            self.deliver(calls(4, span.since, "s3.ListBuckets", awsRegion="eu-west-1"), at=later(span.since, DAY))
            self.deliver(calls(3, span.since, identity=user("late")), at=span.last_delivery)
            self.deliver(calls(7, span.since, identity=user("neighbour", OTHER_ACCOUNT)))
        for day in OTHER_DAYS:
            self.deliver([call(f"{day}T12:00:00Z")])
        self.table = functools.cache(self._create)

    def deliver(self, records, at=None):
        account = records[0]["recipientAccountId"]
        self.records[account] += records
        self.organisation.deliver(records, at)
        if account == ACCOUNT:
            self.own.deliver(records, at)

    def trail(self, layout):
        shared = layout in ("console", "projected_organisation") or {"account", "account_id"} & {*ADDED.get(layout, ())}
        return self.organisation if shared else self.own

    def _create(self, layout):
        database, root = Database(self.trino), self.trail(layout).root
        if layout in ADDED:
            return database.partitioned_table(root, layout, ADDED[layout])
        if layout in REFORMATTED:
            declared, spelling = REFORMATTED[layout]
            for folder in {path.parent for path in root.rglob("*.json.gz")}:
                region = folder.parents[2].relative_to(root)
                shutil.copytree(folder, self.folder / layout / region / delivery_day(folder).strftime(spelling))
            ddl = queries.read("cloudtrail-table.sql").replace("timestamp", "delivered").replace("yyyy/MM/dd", declared)
            ddl = ddl.replace("2020/01/01", date(2020, 1, 1).strftime(spelling))
            return database.trail_table(ddl, self.folder / layout)
        return {
            "console": database.console_table,
            "projected": database.cloudtrail_table,
            "projected_organisation": database.organisation_table,
        }[layout](root)

    def totals(self, span, account=ACCOUNT):
        return of_records(record for record in self.records[account] if span.since <= record["eventTime"] < span.until)

    def bytes_of(self, layout, span, account=""):
        """The size of the files in the partitions that the range needs."""
        files = self.trail(layout).root.rglob(f"{account}*.json.gz")
        return sum(
            path.stat().st_size for path in files if span.reads(delivery_day(path.parent), layout == "year_month")
        )


@pytest.fixture(scope="module")
def estate(trino, tmp_path_factory):
    return Estate(trino, tmp_path_factory.mktemp("estate"))


@pytest.fixture(autouse=True)
def endpoints(apihog, athena, minio):
    apihog.use(s3=minio.url, athena=athena.url)


@pytest.fixture
def count(apihog, estate):
    """Gives what was said on stderr."""
    return lambda layout, span, *args: apihog.run("athena", "--table", estate.table(layout), *span.flags, *args).stderr


def stored(apihog, *args):
    by = ["hour", "principal", "operation", "error"]
    # Unless told otherwise, everything: counts from outside the range must not be hidden.
    window = () if "--since" in args else ("--since", "2024-01-01T00:00:00Z")
    rows = apihog.json("top", "--by", ",".join(by), "--limit", "0", *window, *args)
    return Counter({tuple(row[name] for name in by): row["calls"] for row in rows})


def ingested(apihog, trail, span):
    apihog.run("ingest", trail.root, "--store", "ingested")
    totals = stored(apihog, *span.flags, "--store", "ingested")
    assert any(principal == "late" for _, principal, _, _ in totals)
    return totals


@pytest.mark.parametrize("span", [MARCH, NEW_YEAR], ids=["march", "new-year"])
class TestEachLayoutCountsAsALocalIngestDoes:
    @pytest.mark.parametrize("layout", PARTITIONED)
    def test_with_partitions_it_reads_only_the_days_it_needs(self, apihog, athena, estate, count, layout, span):
        stderr = count(layout, span)

        (execution,) = athena.executions
        assert stored(apihog) == ingested(apihog, estate.trail(layout), span)
        assert execution.result.bytes_scanned == estate.bytes_of(layout, span)
        assert WHOLE_TABLE not in stderr
        assert NO_METADATA not in stderr

    def test_the_console_s_table_warns(self, apihog, athena, estate, count, span):
        assert WHOLE_TABLE in count("console", span)
        assert len(athena.executions) == 1
        assert stored(apihog) == ingested(apihog, estate.organisation, span)


@pytest.mark.parametrize("layout", ["console", "region_year_month_day"])
def test_the_drill_down_follows_the_layout_too(apihog, estate, layout):
    rows = apihog.json("athena", "--table", estate.table(layout), *NEW_YEAR.flags, "--drill-down", "user/late")
    assert [(row["principal"], row["calls"]) for row in rows] == [("late", 3)]


class TestAccounts:
    @pytest.mark.parametrize("layout", ["account_region_year_month_day", "iso_key"])
    def test_a_key_prunes(self, apihog, athena, estate, count, layout):
        count(layout, NEW_YEAR, "--accounts", OTHER_ACCOUNT)
        assert stored(apihog) == estate.totals(NEW_YEAR, OTHER_ACCOUNT)
        assert athena.executions[0].result.bytes_scanned == estate.bytes_of(layout, NEW_YEAR, OTHER_ACCOUNT)

    def test_with_no_key_the_recipient_is_matched(self, apihog, estate, count):
        assert WHOLE_TABLE in count("console", MARCH, "--accounts", OTHER_ACCOUNT)
        assert stored(apihog) == estate.totals(MARCH, OTHER_ACCOUNT)


class TestMetadata:
    def test_it_is_asked_of_the_table_s_catalog_and_workgroup(self, apihog, athena, estate):
        table = estate.table("projected")
        apihog.run("athena", "--table", table, *MARCH.flags)
        apihog.run("athena", "--table", f"awsdatacatalog.{table}", *MARCH.flags, "--workgroup", "primary")
        names = dict(zip(["DatabaseName", "TableName"], table.split("."), strict=True))
        assert athena.lookups == [
            names | {"CatalogName": "AwsDataCatalog"},
            names | {"CatalogName": "awsdatacatalog", "WorkGroup": "primary"},
        ]

    @pytest.mark.parametrize("missing", queries.OPTIONAL_COLUMNS)
    def test_only_the_column_that_is_missing_is_done_without(self, apihog, athena, database, trail, missing):
        original = call(MARCH.since)
        trail.deliver([original, correction(original)])

        apihog.run("athena", "--table", database.cloudtrail_table(trail.root, without=[missing]), *MARCH.flags)

        (execution,) = athena.executions
        used = {column for column in queries.OPTIONAL_COLUMNS if f"-- needs {column}" in execution.sql}
        assert used == set(queries.OPTIONAL_COLUMNS) - {missing}
        assert stored(apihog).total() == (2 if missing == "addendum" else 1)


class TestWithoutMetadata:
    @pytest.fixture(autouse=True)
    def denied(self, athena):
        athena.denied.add("GetTableMetadata")

    def test_it_says_so_and_assumes_the_tables_of_queries(self, apihog, athena, estate, count):
        assert NO_METADATA in count("projected_organisation", MARCH, "--accounts", ACCOUNT)
        (execution,) = athena.executions
        assert stored(apihog) == estate.totals(MARCH)
        assert execution.result.bytes_scanned == estate.bytes_of("projected_organisation", MARCH, ACCOUNT)

    def test_a_missing_column_costs_one_more_query(self, apihog, athena, estate, database):
        table = database.cloudtrail_table(estate.own.root, without=["onbehalfof"])
        apihog.run("athena", "--table", table, *MARCH.flags)
        assert [execution.state for execution in athena.executions] == ["FAILED", "SUCCEEDED"]
        assert "-- needs" not in athena.executions[1].sql
        assert stored(apihog) == estate.totals(MARCH)

    def test_another_layout_fails_rather_than_scan_everything(self, apihog, athena, estate):
        stderr = apihog.run("athena", "--table", estate.table("integers"), *MARCH.flags, expect=2).stderr
        assert NO_METADATA in stderr
        assert "COLUMN_NOT_FOUND" in stderr
        assert [execution.state for execution in athena.executions] == ["FAILED"]

    @pytest.mark.parametrize(("layout", "keys"), [("region_year_month_day", "year,month,day"), ("iso_key", "dt")])
    def test_the_flag_names_the_keys(self, apihog, athena, estate, count, layout, keys):
        assert WHOLE_TABLE not in count(layout, NEW_YEAR, "--partitions", keys)
        assert stored(apihog) == ingested(apihog, estate.trail(layout), NEW_YEAR)
        assert athena.executions[-1].result.bytes_scanned == estate.bytes_of(layout, NEW_YEAR)

    @pytest.mark.parametrize(("layout", "keys"), [("unpadded", ["year", "month", "day"]), ("console", [])])
    def test_so_does_the_config(self, apihog, estate, layout, keys):
        apihog.configure(
            f"[[source]]\nname = 'trail'\nathena.table = '{estate.table(layout)}'", f"athena.partitions = {keys}"
        )
        assert (WHOLE_TABLE in apihog.run("athena", *MARCH.flags).stderr) == (not keys)
        assert stored(apihog) == ingested(apihog, estate.trail(layout), MARCH)


class TestThePartitionsFlag:
    def test_it_replaces_the_keys_that_were_found(self, apihog, athena, estate, count):
        assert WHOLE_TABLE in count("region_year_month_day", MARCH, "--partitions", "none")
        assert stored(apihog) == estate.totals(MARCH)
        assert athena.executions[0].result.bytes_scanned > estate.bytes_of("region_year_month_day", MARCH)

    def test_keys_that_it_names_keep_their_types(self, apihog, estate, count):
        count("integers", MARCH, "--partitions", "year,month,day")
        assert stored(apihog) == estate.totals(MARCH)

    def test_with_print_it_contacts_nothing_and_gives_sql_that_runs(self, apihog, athena, trino, estate):
        layout = "region_year_month_day"
        flags = ("--table", estate.table(layout), *NEW_YEAR.flags, "--partitions", "year,month,day", "--print")

        result = trino.query(apihog.run("athena", *flags).stdout)

        assert athena.actions == []
        assert sum(row["count"] for row in result.dicts()) == estate.totals(NEW_YEAR).total()
        assert result.bytes_scanned == estate.bytes_of(layout, NEW_YEAR)
