"""Reads the SQL in queries/ and fills it in as the binary does."""

import re
from collections.abc import Collection
from pathlib import Path

QUERIES = Path(__file__).parents[3] / "queries"
OPTIONAL_COLUMNS = ("addendum", "onbehalfof", "eventcategory")


def read(name: str) -> str:
    return (QUERIES / name).read_text()


def without_comments(sql: str) -> str:
    return re.sub(r"(?m)^\s*--.*\n", "", sql)


def statements(name: str) -> list[str]:
    return [statement for statement in without_comments(read(name)).split(";") if statement.strip()]


def render(name: str, *, without: Collection[str] = (), **values: str) -> str:
    """`values` are SQL, already quoted. The lines that need a column in `without` are deleted."""
    marks = tuple(f"-- needs {column}" for column in without)
    lines = [line for line in read(name).splitlines() if not line.endswith(marks)]
    return re.sub(r"\{\{(\w+)\}\}", lambda placeholder: values[placeholder[1]], "\n".join(lines))
