"""Reads the SQL in queries/ and fills it in as the binary does."""

import re
from pathlib import Path

QUERIES = Path(__file__).parents[3] / "queries"
NEWER_ONLY = "-- newer tables only"


def read(name: str) -> str:
    return (QUERIES / name).read_text()


def without_comments(sql: str) -> str:
    return re.sub(r"(?m)^\s*--.*\n", "", sql)


def statements(name: str) -> list[str]:
    return [statement for statement in without_comments(read(name)).split(";") if statement.strip()]


def render(name: str, *, older: bool = False, **values: str) -> str:
    """`values` are SQL, already quoted. `older` deletes the lines that need newer columns."""
    lines = [line for line in read(name).splitlines() if not (older and line.endswith(NEWER_ONLY))]
    return re.sub(r"\{\{(\w+)\}\}", lambda placeholder: values[placeholder[1]], "\n".join(lines))
