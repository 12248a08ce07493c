"""DuckDB's types in MySQL, and their values on the way there and back."""

import re

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, TypeTree
from airflow_readiness_provider.schema.types import MAX_DIGITS, digits, family, holds, is_numeric, storable

_TYPES = dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"), "bigint")
_TYPES |= {"UBIGINT": "decimal(20,0)", "BOOLEAN": "tinyint(1)", "FLOAT": "double", "DOUBLE": "double"}
_TYPES |= {"VARCHAR": "longtext", "JSON": "longtext", "BLOB": "longblob", "UUID": "char(36)", "DATE": "date"}
_TYPES |= {"TIME": "time(6)", "TIMESTAMP": "datetime(6)", TIMESTAMPTZ: "datetime(6) comment 'UTC'"}
# The first pattern that matches the start of MySQL's type counts.
_BACK = {
    r"tinyint\(1\)": "BOOLEAN",
    "bigint unsigned": "UBIGINT",
    r"bigint|int\b.*unsigned": "BIGINT",
    r"(tiny|small|medium)?int\b|year": "INTEGER",
    "float": "FLOAT",
    "double": "DOUBLE",
    r"uuid": "UUID",
    r"(var)?char|\w*text|enum|set|inet": "VARCHAR",
    "json": "JSON",
    r"(var)?binary|\w*blob": "BLOB",
    "timestamp|datetime.* comment 'UTC'": TIMESTAMPTZ,
    "datetime": "TIMESTAMP",
    "date": "DATE",
    "time": "TIME",
}


def to_mysql(name: str, kind: str) -> str:
    if name.lower().startswith("_readiness_"):
        raise InputError(f"The store keeps names like '{name}' for itself. Rename the column.")
    if family(kind) == "decimal" and digits(kind)[1] <= 30:
        return kind.lower()
    if kind not in _TYPES:
        raise InputError(f"Column '{name}' is {kind}, which MySQL lacks. Cast it to text, or use to_json().")
    return _TYPES[kind]


def from_mysql(name: str, own: str, declared: str | None) -> str:
    """DuckDB's type for a column of MySQL's type `own`. It is the declared one if that is stored in just this type."""
    own = re.sub(r"^bigint\(\d+\)", "bigint", own)
    if declared and storable(declared) != "FLOAT" and _TYPES.get(storable(declared)) == own:
        return storable(declared)
    decimal = re.match(r"decimal\((\d+),(\d+)\)", own)
    if decimal and int(decimal[1]) <= MAX_DIGITS:
        return f"DECIMAL({decimal[1]},{decimal[2]})"
    for pattern, kind in _BACK.items():
        if re.match(pattern, own):
            return kind
    raise InputError(f"Column '{name}' is {own}, which the store cannot keep exactly. Give it another type, or text.")


def takes(own: str, name: str, kind: str) -> bool:
    """Whether a column of MySQL's type `own` holds every value of `kind` unchanged."""
    own = re.sub(r"^bigint\(\d+\)$", "bigint", own)
    is_number = re.fullmatch(r"bigint|double|decimal\(([12]?\d|3[0-8]),\d+\)", own) and is_numeric(kind)
    return own == to_mysql(name, kind) or bool(is_number and holds(own.upper(), kind))


def beyond_mysql(value: str, kind: TypeTree) -> tuple[str, str] | None:
    """The condition under which MySQL cannot hold a value, and what to say then."""
    if family(kind.name) == "float":
        odd = "holds NaN, infinity or -0, which MySQL lacks. Make it NULL or 0, or cast it to text."
        return f"not isfinite({value}) or ({value} = 0 and signbit({value}))", odd
    if family(kind.name) in ("date", "timestamp", "timestamptz"):
        far = "holds a date outside MySQL's years, 1 to 9999. Correct it, or cast it to text."
        return f"isinf({value}) or year({_in_utc(value, kind.name)}) not between 1 and 9999", far
    return None


def as_literal(value: str, kind: str) -> str:
    """A DuckDB expression for the value as a literal of MySQL's."""
    if kind in ("VARCHAR", "JSON", "BLOB"):
        return f"coalesce('x''' || hex({value if kind == 'BLOB' else f'encode({value}::varchar)'}) || '''', 'null')"
    value = {"BOOLEAN": f"{value}::integer", "FLOAT": f"{value}::double"}.get(kind, _in_utc(value, kind))
    return f"coalesce('''' || {value}::varchar || '''', 'null')"


def for_duckdb(value: str, kind: str) -> str:
    """What to select for a column. MySQL's text for a float can lack digits, and a function of a long text is NULL."""
    if family(kind) == "float" or _TYPES.get(kind, "").startswith("long"):
        return value
    return f"concat({value}, '+00')" if kind == TIMESTAMPTZ else f"concat({value})"


def _in_utc(value: str, kind: str) -> str:
    return f"timezone('UTC', {value})" if kind == TIMESTAMPTZ else value
