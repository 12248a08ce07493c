"""DuckDB's types in PostgreSQL, and back."""

import re

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.formats.conversions import each_leaf
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, TypeTree, type_tree
from airflow_readiness_provider.schema.types import family, is_nested, narrowed_decimal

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
    if tree.name == "DECIMAL":
        return "numeric({},{})".format(*tree.sizes)
    if found := _BY_FAMILY.get(family(kind)) or _BY_NAME.get(tree.name):
        return found
    raise QueryError(f"PostgreSQL has no type for {kind}. Cast the column to another type.")


def to_duckdb(name: str) -> str:
    """For a type as `format_type` spells it. One that DuckDB lacks is read as text."""
    if name.endswith("[]"):
        return f"{to_duckdb(name[:-2])}[]"
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", name):
        return "DECIMAL({},{})".format(*narrowed_decimal(*map(int, found.groups())))
    return "DECIMAL(38,20)" if name == "numeric" else _BACK.get(re.sub(r"\(\d+\)", "", name), "VARCHAR")


def for_copy(value: str, kind: str) -> str:
    """A DuckDB expression whose text PostgreSQL reads as the value."""
    if is_array(kind):
        escaped = """'"' || replace(replace(item::varchar, '\\', '\\\\'), '"', '\\"') || '"'"""
        items = f"list_transform({value}, lambda item: coalesce({escaped}, 'NULL'))"
        return f"case when {value} is not null then '{{' || coalesce(array_to_string({items}, ','), '') || '}}' end"
    if is_nested(kind):
        return f"to_json({each_leaf(value, type_tree(kind), _for_json)})"
    return f"{quoting.literal(chr(92) + 'x')} || hex({value})" if kind == "BLOB" else f"cast({value} as {kind})"


def _for_json(value: str, kind: TypeTree) -> str:
    """JSON has no number for NaN or infinity, and jsonb drops the sign of zero."""
    if family(kind.name) != "float":
        return value
    is_number = f"isfinite({value}) and not ({value} = 0 and signbit({value}))"
    return f"case when {is_number} then to_json({value}) else to_json({value}::varchar) end"


def beyond_postgres(value: str, kind: TypeTree) -> tuple[str, str] | None:
    """The condition under which PostgreSQL cannot hold a value of a plain type, and what to say then."""
    nul = "holds a NUL character, which PostgreSQL's text cannot. Remove it with replace(), or cast it to BLOB."
    if kind.name == "VARCHAR":
        return f"contains({value}, chr(0))", nul
    if kind.name == "JSON":
        return rf"regexp_matches({value}, '(^|[^\\])(\\\\)*\\u0000')", nul
    if family(kind.name) in ("date", "timestamp", "timestamptz"):
        far = "holds a date outside PostgreSQL's years, 4713 BC to 5874897. Correct it, or cast it to text."
        after = f" or {value} > date '5874897-12-31'" if kind.name == "DATE" else ""
        return f"isfinite({value}) and ({value} < '4713-01-01 (BC)'{after})", far
    return None


def for_duckdb(value: str, kind: str) -> str:
    """A PostgreSQL expression whose text DuckDB reads as the value."""
    if kind == "BLOB":
        return f"encode({value}, 'hex')"
    if kind in ("FLOAT[]", "DOUBLE[]"):
        # As a number of JSON, -0 would be read as a whole one, which has no sign.
        return f"to_json({value}::text[])"
    return f"to_json({value})" if is_nested(kind) else value
