"""Creates the tables of queries/ on Trino, over local folders.

Athena's DDL is Hive's, which Trino does not accept, so it is translated. Columns, partitions, projection and
the location template are taken from the files. The SerDe and the input format are not, and go untested.
"""

import re
import uuid
from pathlib import Path

from . import queries
from .trino import Trino

EXAMPLE_BUCKET = "s3://example-bucket"
NEWER_COLUMNS = re.compile(r"(onbehalfof:struct<[^>]*>|eventcategory string|addendum struct<[^>]*>),")


class Database:
    """A schema of its own for one test. Each method returns its table's name as `database.table`.

    `bucket` is the folder that stands for s3://example-bucket. Files added to it later are seen.
    """

    def __init__(self, trino: Trino) -> None:
        self.trino = trino
        self.name = f"test_{uuid.uuid4().hex[:12]}"
        trino.query(f"CREATE SCHEMA {self.name}")

    def cloudtrail_table(self, bucket: Path, *, older: bool = False) -> str:
        """The trail of account 111122223333. `older` leaves out the columns that older tables lack."""
        ddl = queries.read("cloudtrail-table.sql")
        return self._trail_table(NEWER_COLUMNS.sub("", ddl) if older else ddl, bucket)

    def organisation_table(self, bucket: Path, *, injected: bool = False) -> str:
        """The trail of o-exampleorgid: accounts 111122223333 and 444455556666, or, if `injected`, those asked for."""
        ddl = queries.read("organisation-table.sql")
        if injected:
            ddl = ddl.replace("'projection.account.type' = 'enum'", "'projection.account.type' = 'injected'")
            ddl = re.sub(r"'projection\.account\.values' = .*", "", ddl)
        return self._trail_table(ddl, bucket)

    def store_table(self, bucket: Path) -> str:
        """The store at `bucket`/apihog."""
        ddl = AthenaDdl(queries.read("store-table.sql"), bucket)
        table = f"{self.name}.{ddl.table}"
        self.trino.query(ddl.for_trino(table, ddl.columns, "PARQUET"))
        return table

    def _trail_table(self, text: str, bucket: Path) -> str:
        # Trino has no CloudTrailInputFormat. Instead each file is one row, and a view unnests its records.
        # Of Trino's two JSON readers, only OpenX reads an object into a string column, as Athena does.
        ddl = AthenaDdl(text, bucket)
        table = f"{self.name}.{ddl.table}"
        self.trino.query(ddl.for_trino(f"{table}_files", f"records array(row({ddl.columns}))", "OPENX_JSON"))
        partitions = ", ".join(f'file."{name}"' for name in ddl.partitions)
        self.trino.query(
            f"CREATE VIEW {table} AS SELECT record.*, {partitions}"
            f" FROM {table}_files AS file CROSS JOIN UNNEST(file.records) AS record"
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


def _trino_types(columns: str) -> str:
    for hive, trino in {"struct<": "row(", "<": "(", ">": ")", ":": " ", "`": '"'}.items():
        columns = columns.replace(hive, trino)
    return re.sub(r"\bbinary\b", "varbinary", re.sub(r"\bstring\b", "varchar", columns))
