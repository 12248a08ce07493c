"""DuckDB's types in Trino, as far as Iceberg can store them, and back."""

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, TypeTree, type_tree
from airflow_readiness_provider.schema.types import family

_BY_FAMILY = {"text": "varchar", "timestamp": "timestamp(6)", "timestamptz": "timestamp(6) with time zone"}
_BY_NAME = dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT", "INTEGER"), "integer")
_BY_NAME |= {"UINTEGER": "bigint", "BIGINT": "bigint", "UBIGINT": "decimal(20,0)", "HUGEINT": "decimal(38,0)"}
_BY_NAME |= {"BOOLEAN": "boolean", "FLOAT": "real", "DOUBLE": "double", "DATE": "date", "TIME": "time(6)"}
_BY_NAME |= {"UUID": "uuid", "BLOB": "varbinary", "JSON": "varchar"}


def to_trino(kind: str) -> str:
    return format_type(type_tree(kind))


def format_type(kind: TypeTree) -> str:
    if kind.parts and any(part.name == "BLOB" for part in kind.parts):
        raise QueryError("Bytes inside a list, map or struct cannot be sent to Trino. Make them text, with hex().")
    parts = [format_type(part) for part in kind.parts]
    if kind.name in ("LIST", "MAP"):
        return f"{'array' if kind.name == 'LIST' else 'map'}({', '.join(parts)})"
    if kind.name == "STRUCT":
        fields = (f"{quoting.name(name)} {part}" for name, part in zip(kind.field_names, parts, strict=True))
        return f"row({', '.join(fields)})"
    if kind.name == "DECIMAL":
        return "decimal({},{})".format(*kind.sizes)
    if found := _BY_FAMILY.get(family(str(kind))) or _BY_NAME.get(kind.name):
        return found
    raise QueryError(f"Iceberg has no type for {kind}. Cast the column to another type.")


def to_duckdb(name: str) -> str:
    """For a type as Trino writes it. One that DuckDB lacks is read as text."""
    try:
        parsed = exp.DataType.build(name, dialect="trino")
    except (SqlglotError, ValueError):
        return "VARCHAR"
    if parsed.is_type("decimal"):
        return parsed.sql("duckdb").replace(" ", "")
    for node in list(parsed.find_all(exp.DataType)):
        if not node.is_type("decimal", "array", "map", "struct"):
            node.set("expressions", None)
    own = parsed.sql("duckdb", identify=True)
    names = {"TEXT": "VARCHAR", "INT": "INTEGER", "REAL": "FLOAT", "TIMESTAMPTZ": TIMESTAMPTZ, "UNKNOWN": "INTEGER"}
    return names.get(own, own)
