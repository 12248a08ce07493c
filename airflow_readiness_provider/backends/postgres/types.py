"""DuckDB's types in PostgreSQL, and back."""

import re

from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, type_tree
from airflow_readiness_provider.schema.types import family, is_nested, narrowed_decimal
from airflow_readiness_provider.sql.store.versions import is_unbounded

_SAME = {
    "BOOLEAN": "boolean",
    "SMALLINT": "smallint",
    "INTEGER": "integer",
    "BIGINT": "bigint",
    "FLOAT": "real",
    "DOUBLE": "double precision",
    "VARCHAR": "text",
    "BLOB": "bytea",
    "DATE": "date",
    "TIME": "time without time zone",
    "TIME WITH TIME ZONE": "time with time zone",
    "TIMESTAMP": "timestamp without time zone",
    TIMESTAMPTZ: "timestamp with time zone",
    "INTERVAL": "interval",
    "UUID": "uuid",
    "JSON": "jsonb",
}
_BY_NAME = _SAME | {"TINYINT": "smallint", "UTINYINT": "smallint", "USMALLINT": "integer", "UINTEGER": "bigint"}
_BY_NAME |= {"UBIGINT": "numeric(20,0)", "HUGEINT": "numeric(39,0)", "UHUGEINT": "numeric(39,0)"}
_BY_FAMILY = {"text": "text", "timestamp": _SAME["TIMESTAMP"], "timestamptz": _SAME[TIMESTAMPTZ]}
_BACK = {name: kind for kind, name in _SAME.items()} | {"json": "JSON"}


def is_array(kind: str) -> bool:
    """Whether the type is a list of plain values. Anything else that nests is stored as JSON."""
    return kind.endswith("[]") and not is_nested(kind[:-2]) and kind != "BLOB[]"


def to_postgres(kind: str) -> str:
    tree = type_tree(kind)
    if tree.parts:
        return f"{to_postgres(kind[:-2])}[]" if is_array(kind) else "jsonb"
    if is_unbounded(kind):
        return "numeric"
    if tree.name == "DECIMAL":
        return "numeric({},{})".format(*tree.sizes)
    if found := _BY_FAMILY.get(family(kind)) or _BY_NAME.get(tree.name):
        return found
    raise QueryError(f"PostgreSQL has no type for {kind}. Cast the column to another type.")


def to_duckdb(name: str) -> str:
    """For a type as `format_type` writes it. One that DuckDB lacks is read as text."""
    if name.endswith("[]"):
        return f"{to_duckdb(name[:-2])}[]"
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", name):
        return "DECIMAL({},{})".format(*narrowed_decimal(*map(int, found.groups())))
    return "DECIMAL(38,20)" if name == "numeric" else _BACK.get(re.sub(r"\(\d+\)", "", name), "VARCHAR")
