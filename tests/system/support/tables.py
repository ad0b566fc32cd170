"""Creates the tables of queries/, and others that people have over their trails, on Trino, over local folders.

Athena's DDL is Hive's, which Trino does not accept, so it is translated. Columns, partitions, projection and
the location template are taken from the files. The SerDe and the input format are not, and go untested.
"""

import re
import uuid
from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path

from . import queries
from .trino import Trino

EXAMPLE_BUCKET = "s3://example-bucket"
# A trail's table is a view, over a table whose name ends in this.
FILES = "_files"
# The columns of the table that the CloudTrail console makes, in its oldest and smallest form.
CONSOLE_COLUMNS = """
    eventVersion string,
    userIdentity struct<
        type:string, principalId:string, arn:string, accountId:string, invokedBy:string, accessKeyId:string,
        userName:string,
        sessionContext:struct<
            attributes:struct<mfaAuthenticated:string, creationDate:string>,
            sessionIssuer:struct<type:string, principalId:string, arn:string, accountId:string, userName:string>>>,
    eventTime string, eventSource string, eventName string, awsRegion string, sourceIpAddress string,
    userAgent string, errorCode string, errorMessage string, requestParameters string, responseElements string,
    additionalEventData string, requestId string, eventId string,
    resources array<struct<arn:string, accountId:string, type:string>>,
    eventType string, apiVersion string, readOnly string, recipientAccountId string, serviceEventDetails string,
    sharedEventID string, vpcEndpointId string"""


class Database:
    """A schema of its own for one test. Each method returns its table's name as `database.table`.

    `bucket` is the folder that stands for s3://example-bucket. Files added to it later are seen.
    """

    def __init__(self, trino: Trino) -> None:
        self.trino = trino
        self.name = f"test_{uuid.uuid4().hex[:12]}"
        trino.query(f"CREATE SCHEMA {self.name}")

    def cloudtrail_table(self, bucket: Path, *, without: Collection[str] = ()) -> str:
        """The trail of account 111122223333. `without` names optional columns to leave out."""
        ddl = queries.read("cloudtrail-table.sql")
        for column in without:
            ddl = re.sub(rf"{column}[ :](string|struct<[^>]*>),", "", ddl)
        return self.trail_table(ddl, bucket)

    def console_table(self, bucket: Path) -> str:
        """Every trail in the bucket, with no partitions and none of the optional columns."""
        (bucket / "AWSLogs").mkdir(parents=True, exist_ok=True)
        settings = f"format = 'OPENX_JSON', external_location = '{(bucket / 'AWSLogs').as_uri()}'"
        table = f"{self.name}.cloudtrail_logs"
        self.trino.query(f"CREATE TABLE {table}{FILES} ({_records(_trino_types(CONSOLE_COLUMNS))}) WITH ({settings})")
        return self._unnest(table, [])

    def partitioned_table(self, bucket: Path, name: str, keys: Mapping[str, tuple[str, str]]) -> str:
        """A table with a partition added by hand for each folder of files that the bucket has now.

        Each key has a type, and a format for its value such as `{account}`, `{region}` or `{day:%Y}`.
        Days that get the same values share a partition, over their month's folder.
        """
        columns = _records(AthenaDdl(queries.read("cloudtrail-table.sql"), bucket).columns)
        partitions = ", ".join(f'"{key}" {kind}' for key, (kind, _) in keys.items())
        self.trino.query(
            f"CREATE TABLE {self.name}.{name}{FILES} ({columns}, {partitions}) WITH (format = 'OPENX_JSON',"
            f" external_location = '{(bucket / 'AWSLogs').as_uri()}', partitioned_by = ARRAY{list(keys)})"
        )
        folders: dict[tuple[str, ...], Path] = {}
        for folder in {path.parent for path in bucket.rglob("*.json.gz")}:
            *_, account, _, region, _, _, _ = folder.parts
            parts = {"account": account, "region": region, "day": delivery_day(folder)}
            values = tuple(value.format(**parts) for _, value in keys.values())
            folders[values] = folder.parent if values in folders else folder
        for values, folder in folders.items():
            self.trino.query(
                f"CALL system.register_partition('{self.name}', '{name}{FILES}',"
                f" ARRAY{list(keys)}, ARRAY{list(values)}, '{folder.as_uri()}')"
            )
        return self._unnest(f"{self.name}.{name}", keys)

    def organisation_table(self, bucket: Path, *, injected: bool = False) -> str:
        """The trail of o-exampleorgid: accounts 111122223333 and 444455556666, or, if `injected`, those asked for."""
        ddl = queries.read("organisation-table.sql")
        if injected:
            ddl = ddl.replace("'projection.account.type' = 'enum'", "'projection.account.type' = 'injected'")
            ddl = re.sub(r"'projection\.account\.values' = .*", "", ddl)
        return self.trail_table(ddl, bucket)

    def store_table(self, bucket: Path) -> str:
        """The store at `bucket`/apihog."""
        ddl = AthenaDdl(queries.read("store-table.sql"), bucket)
        table = f"{self.name}.{ddl.table}"
        self.trino.query(ddl.for_trino(table, ddl.columns, "PARQUET"))
        return table

    def trail_table(self, text: str, bucket: Path) -> str:
        """A projected table, from DDL like that in queries/."""
        ddl = AthenaDdl(text, bucket)
        table = f"{self.name}.{ddl.table}"
        self.trino.query(ddl.for_trino(table + FILES, _records(ddl.columns), "OPENX_JSON"))
        return self._unnest(table, ddl.partitions)

    def _unnest(self, table: str, keys: Collection[str]) -> str:
        # Trino has no CloudTrailInputFormat. Instead each file is one row, and a view unnests its records.
        # Of Trino's two JSON readers, only OpenX reads an object into a string column, as Athena does.
        partitions = "".join(f', file."{name}"' for name in keys)
        self.trino.query(
            f"CREATE VIEW {table} AS SELECT record.*{partitions}"
            f" FROM {table}{FILES} AS file CROSS JOIN UNNEST(file.records) AS record"
        )
        return table


class AthenaDdl:
    def __init__(self, text: str, bucket: Path) -> None:
        text = queries.without_comments(text).replace(EXAMPLE_BUCKET, bucket.as_uri())
        parts = re.fullmatch(
            r"CREATE EXTERNAL TABLE (\w+) \((.*?)\)\s+PARTITIONED BY \((.*?)\).*LOCATION '(.*?)'\s+TBLPROPERTIES (.*)",
            text,
            re.DOTALL,
        )
        if not parts:
            raise ValueError(f"cannot translate this DDL:\n{text}")
        self.table: str = parts[1]
        self.columns = _trino_types(parts[2])
        self.partitions: list[str] = re.findall(r"`(\w+)` string", parts[3])
        self.location: str = parts[4]
        self.properties: dict[str, str] = dict(re.findall(r"'(.*?)' = '(.*?)'", parts[5]))
        # Trino refuses a location that does not exist.
        (bucket / self.location.removeprefix(f"{bucket.as_uri()}/")).mkdir(parents=True, exist_ok=True)

    def for_trino(self, table: str, columns: str, file_format: str) -> str:
        partitions = ", ".join(f'"{name}" varchar WITH ({self._projection(name)})' for name in self.partitions)
        return f"""
            CREATE TABLE {table} ({columns}, {partitions}) WITH (
                format = '{file_format}',
                external_location = '{self.location}',
                partitioned_by = ARRAY{self.partitions},
                partition_projection_enabled = {self.properties["projection.enabled"]},
                partition_projection_location_template = '{self.properties["storage.location.template"]}'
            )"""

    def _projection(self, column: str) -> str:
        prefix, settings = f"projection.{column}.", []
        for name, value in self.properties.items():
            if not name.startswith(prefix):
                continue
            setting = name.removeprefix(prefix).replace(".", "_")
            if setting in ("values", "range"):
                value = f"ARRAY{value.split(',')}"
            elif setting not in ("interval", "digits"):
                value = f"'{value}'"
            settings.append(f"partition_projection_{setting} = {value}")
        return ", ".join(settings)


def delivery_day(folder: Path) -> date:
    return date(*map(int, folder.parts[-3:]))


def glue_description(trino: Trino, database: str, table: str) -> dict[str, object]:
    """A trail's table as GetTableMetadata gives it, from what Trino knows of it."""

    def quoted(name: str) -> str:
        return ".".join('"' + part.replace('"', '""') + '"' for part in (database, name))

    columns = [
        {"Name": name, "Type": _hive_type(kind)} for name, kind, *_ in trino.query(f"DESCRIBE {quoted(table)}").rows
    ]
    keys = {name for name, _, extra, _ in trino.query(f"DESCRIBE {quoted(table + FILES)}").rows if extra}
    # Trino keeps the projection under Athena's names.
    (properties,) = trino.query(f"SELECT * FROM {quoted(f'{table}{FILES}$properties')}").dicts()
    return {
        "Name": table,
        "TableType": "EXTERNAL_TABLE",
        "Columns": [column for column in columns if column["Name"] not in keys],
        "PartitionKeys": [column for column in columns if column["Name"] in keys],
        "Parameters": {name: value for name, value in properties.items() if name.startswith(("projection", "storage"))},
    }


def _hive_type(kind: str) -> str:
    for trino, hive in {"row(": "struct<", "(": "<", ")": ">", ", ": ",", " ": ":", '"': ""}.items():
        kind = kind.replace(trino, hive)
    return re.sub(r"\binteger\b", "int", re.sub(r"\bvarchar\b", "string", kind))


def _records(columns: str) -> str:
    return f"records array(row({columns}))"


def _trino_types(columns: str) -> str:
    for hive, trino in {"struct<": "row(", "<": "(", ">": ")", ":": " ", "`": '"'}.items():
        columns = columns.replace(hive, trino)
    return re.sub(r"\bbinary\b", "varbinary", re.sub(r"\bstring\b", "varchar", columns))
