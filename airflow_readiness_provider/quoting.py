"""Users' text as DuckDB identifiers and literals."""

import glob
import uuid
from collections.abc import Iterable


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return "[" + ", ".join(map(literal, texts)) + "]"


def paths(files: Iterable[str]) -> str:
    """DuckDB reads every path as a pattern, so a `*` or `[` in a name has to be escaped."""
    return literals(map(glob.escape, files))


def new_name() -> str:
    """A name that needs no quotes, and that no user's table has."""
    return f"_readiness_{uuid.uuid4().hex[:12]}"
