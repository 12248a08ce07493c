"""Table names as users write them, and the names of a table store's objects, which are part of the stored format."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.models import digest

MAX_BYTES = 63
"""PostgreSQL cuts a longer name without a word."""
MAX_TABLE_BYTES = MAX_BYTES - len("__versions")


@dataclass(frozen=True)
class TableName:
    """A table's name, with its catalog and schema in `place` as far as they are given. As text, it is quoted SQL."""

    place: tuple[str, ...]
    name: str

    @classmethod
    def parse(cls, text: str) -> TableName:
        parts = table_named(text).parts
        *place, name = (each.name if each.args.get("quoted") else each.name.lower() for each in parts)
        if len(name.encode()) > MAX_TABLE_BYTES:
            raise ContractError(f"The table name '{name}' is longer than {MAX_TABLE_BYTES} bytes. Shorten it.")
        return cls(tuple(place), name)

    def beside(self, role: str) -> TableName:
        """`NAME__ROLE`, in the same schema."""
        return replace(self, name=_within(f"{self.name}__{role}", MAX_BYTES))

    def apart(self, key: str, version: str) -> TableName:
        """The table of a version that is staged apart from the others."""
        return replace(self, name=self.apart_prefix(key) + digest(version)[:12])

    def apart_prefix(self, key: str) -> str:
        """How the names of a partition's `apart` tables begin."""
        return f"{_within(self.name, 36)}__{digest(key)[:12]}_"

    @property
    def plain(self) -> str:
        return ".".join((*self.place, self.name))

    def __str__(self) -> str:
        return ".".join(map(quoting.name, (*self.place, self.name)))


def stored_name(column: str, kind: str) -> str:
    """`NAME__TYPE`: each type of a column is kept apart, so that no version is bent to fit another."""
    slug = re.sub(r"\W+", "_", kind.lower().replace(" with time zone", "tz").replace("[]", "_list")).strip("_")
    if not re.fullmatch(r"[a-z]+(_\d+)*(_list)?", slug) or len(slug) > 20:
        slug = "t" + digest(kind)[:8]
    return f"{_within(column.lower(), 40)}__{slug}"


def _within(name: str, size: int) -> str:
    if len(name.encode()) <= size:
        return name
    return f"{name.encode()[: size - 11].decode(errors='ignore')}_{digest(name)[:10]}"


def table_named(name: str) -> exp.Table:
    try:
        table = exp.to_table(name, dialect="duckdb")
    except (SqlglotError, ValueError):
        table = None
    if (
        table is None
        or ";" in name
        or not all(isinstance(part, exp.Identifier) for part in table.parts)
        or not table.name
    ):
        raise ContractError(f"'{name}' is no table name. Write schema.table, with double quotes around odd parts.")
    return exp.Table(**{part: table.args.get(part) for part in ("this", "db", "catalog")})
