"""A real Trino, the engine behind Athena, with the hive connector on local files."""

import json
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .programs import direct, free_port, installed, running

# Athena's name for its catalog, so that fully qualified table names work.
CATALOG = "awsdatacatalog"


class QueryFailed(Exception):
    """Worded as Athena words it: `COLUMN_NOT_FOUND: line 1:8: ...`."""


@dataclass(frozen=True)
class Result:
    columns: list[str]
    types: list[str]
    rows: list[list[Any]]
    bytes_scanned: int

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Trino:
    url: str

    def query(self, sql: str, database: str = "default", time_zone: str = "UTC") -> Result:
        headers = {
            "X-Trino-User": "test",
            "X-Trino-Catalog": CATALOG,
            "X-Trino-Schema": database,
            "X-Trino-Time-Zone": time_zone,
        }
        page = _fetch(urllib.request.Request(f"{self.url}/v1/statement", sql.encode(), headers))
        rows = page.get("data", [])
        while "nextUri" in page:
            page = _fetch(urllib.request.Request(page["nextUri"], headers=headers))
            rows += page.get("data", [])
        if error := page.get("error"):
            raise QueryFailed(f"{error['errorName']}: {error['message']}")
        columns = page.get("columns", [])
        names, types = [column["name"] for column in columns], [column["type"] for column in columns]
        return Result(names, types, rows, page["stats"]["physicalInputBytes"])


def _fetch(request: urllib.request.Request | str) -> Any:
    with direct.open(request, timeout=120) as response:
        return json.load(response)


def _configure(folder: Path, server: Path, port: int) -> None:
    # Loading one plugin instead of fifty is most of what makes the start quick.
    (folder / "plugin").mkdir()
    (folder / "plugin/hive").symlink_to(server / "plugin/hive")
    (folder / "etc/catalog").mkdir(parents=True)
    settings = [
        "node.environment=test",
        "node.bind-ip=127.0.0.1",
        "node.internal-address=127.0.0.1",
        f"http-server.http.port={port}",
        "http-server.log.enabled=false",
        f"discovery.uri=http://127.0.0.1:{port}",
        "web-ui.enabled=false",
    ]
    (folder / "etc/config.properties").write_text("\n".join(settings))
    catalog = [
        "connector.name=hive",
        "hive.metastore=file",
        f"hive.metastore.catalog.dir={(folder / 'metastore').as_uri()}",
        "hive.security=allow-all",
        "hive.partition-projection-enabled=true",
        # Athena, too, takes a projected partition with no folder to be empty.
        "hive.ignore-absent-partitions=true",
        # Athena reads every folder under a location.
        "hive.recursive-directories=true",
        # In place of ALTER TABLE ADD PARTITION.
        "hive.allow-register-partition-procedure=true",
    ]
    (folder / f"etc/catalog/{CATALOG}.properties").write_text("\n".join(catalog))


def _can_read_tables(trino: Trino) -> bool:
    if _fetch(f"{trino.url}/v1/info")["starting"]:
        return False
    # Trino says that it has started some seconds before it has found itself as a worker.
    try:
        trino.query("CREATE SCHEMA IF NOT EXISTS default")
        trino.query("CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS one")
        return trino.query("SELECT one FROM ready").rows == [[1]]
    except QueryFailed as error:
        if not str(error).startswith("NO_NODES_AVAILABLE"):
            raise
        return False


@contextmanager
def start_trino(folder: Path) -> Iterator[Trino]:
    server = installed("trino/opt/trino-server")
    port = free_port()
    _configure(folder, server, port)
    command = [
        str(installed("trino/bin/java")),
        "-Xmx2G",
        # The queries are tiny, so optimising the JVM's code costs more than it saves.
        "-XX:TieredStopAtLevel=1",
        "-XX:ReservedCodeCacheSize=256M",
        "-Duser.timezone=UTC",
        "-Djdk.attach.allowAttachSelf=true",
        "-Dconfig=etc/config.properties",
        f"--class-path={server}/lib/*",
        "io.trino.server.TrinoServer",
    ]
    trino = Trino(f"http://127.0.0.1:{port}")
    with running(command, folder, {"LANG": "C.UTF-8"}, lambda: _can_read_tables(trino)):
        yield trino
