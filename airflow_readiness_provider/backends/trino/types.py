"""DuckDB's types in Trino, as far as Iceberg can store them, and back."""

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.formats.conversions import each_leaf
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, TypeTree, type_tree
from airflow_readiness_provider.schema.types import family, is_nested

_BY_FAMILY = {"text": "varchar", "timestamp": "timestamp(6)", "timestamptz": "timestamp(6) with time zone"}
_BY_NAME = dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT", "INTEGER"), "integer")
_BY_NAME |= {"UINTEGER": "bigint", "BIGINT": "bigint", "UBIGINT": "decimal(20,0)", "HUGEINT": "decimal(38,0)"}
_BY_NAME |= {"BOOLEAN": "boolean", "FLOAT": "real", "DOUBLE": "double", "DATE": "date", "TIME": "time(6)"}
_BY_NAME |= {"UUID": "uuid", "BLOB": "varbinary", "JSON": "varchar"}


def to_trino(kind: str) -> str:
    return _spelled(type_tree(kind))


def _spelled(kind: TypeTree) -> str:
    if kind.parts and any(part.name == "BLOB" for part in kind.parts):
        raise QueryError("Bytes inside a list, map or struct cannot be sent to Trino. Make them text, with hex().")
    parts = [_spelled(part) for part in kind.parts]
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
    """For a type as Trino spells it. One that DuckDB lacks is read as text."""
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
    spelled = {"TEXT": "VARCHAR", "INT": "INTEGER", "REAL": "FLOAT", "TIMESTAMPTZ": TIMESTAMPTZ, "UNKNOWN": "INTEGER"}
    return spelled.get(own, own)


def beyond_iceberg(value: str, kind: TypeTree) -> tuple[str, str] | None:
    """The condition under which a value of a plain type cannot be sent to Trino, and what to say then."""
    if family(kind.name) in ("date", "timestamp", "timestamptz"):
        far = "holds infinity or a date before the year 1, which cannot be sent to Trino. Make it NULL, or text."
        first = "'0001-01-01 00:00:00+00'" if kind.name == TIMESTAMPTZ else "'0001-01-01'"
        return f"isinf({value}) or {value} < {first}", far
    if kind.name == "TIME":
        return f"{value} = time '24:00:00'", "holds the time 24:00:00, which Iceberg lacks. Cast it to text."
    return None


def as_text(value: str, kind: str) -> str:
    """A DuckDB expression whose text `from_text` reads as the value."""
    tree = type_tree(kind)
    texts = each_leaf(value, _without_names(tree), _leaf_as_text)
    return f"to_json({texts})::varchar" if tree.parts else texts


def _without_names(kind: TypeTree) -> TypeTree:
    """Fields travel by their places. By name, Trino would leave one NULL if its name has a capital letter."""
    name = "TUPLE" if kind.name == "STRUCT" else kind.name
    return TypeTree(name, tuple(map(_without_names, kind.parts)), sizes=kind.sizes)


def _leaf_as_text(value: str, kind: TypeTree) -> str:
    if family(kind.name) == "float":
        return f"replace(regexp_replace({value}::varchar, '-?nan', 'NaN'), 'inf', 'Infinity')"
    if kind.name == TIMESTAMPTZ:
        return f"make_timestamp(epoch_us({value}))::varchar || ' UTC'"
    return f"hex({value})" if kind.name == "BLOB" else f"{value}::varchar"


def from_text(text: str, kind: str) -> str:
    if is_nested(kind):
        texts = type_tree(kind).with_leaves(lambda leaf: TypeTree("VARCHAR"))
        text = f"cast(json_parse({text}) as {_spelled(texts)})"
    return f"from_hex({text})" if kind == "BLOB" else f"cast({text} as {to_trino(kind)})"


def for_duckdb(value: str, kind: str) -> str:
    """A Trino expression whose text DuckDB reads as the value."""
    tree = type_tree(kind)
    return f"json_format({_as_json(value, tree)})" if tree.parts else _leaf_for_duckdb(value, tree)


def _leaf_for_duckdb(value: str, kind: TypeTree) -> str:
    if kind.name == TIMESTAMPTZ:
        value = f"at_timezone({value}, 'UTC')"
    if kind.name == "FLOAT":
        # As text, a REAL has too few digits to be read back.
        value = f"cast({value} as double)"
    return f"to_hex({value})" if kind.name == "BLOB" else f"cast({value} as varchar)"


def _as_json(value: str, kind: TypeTree, depth: int = 0) -> str:
    """Trino's own cast would put the names of fields in lower case, where DuckDB would not find them."""
    key, item = f"key{depth}", f"item{depth}"
    if kind.name == "JSON":
        return f"json_parse({value})"
    if kind.name == "LIST":
        plain = f"transform({value}, {item} -> {_as_json(item, kind.parts[0], depth + 1)})"
    elif kind.name == "MAP":
        keyed = f"transform_keys({value}, ({key}, {item}) -> {_leaf_for_duckdb(key, kind.parts[0])})"
        plain = f"transform_values({keyed}, ({key}, {item}) -> {_as_json(item, kind.parts[1], depth + 1)})"
    elif kind.name == "STRUCT":
        fields = (_as_json(f"{value}[{place}]", part, depth) for place, part in enumerate(kind.parts, 1))
        plain = f"if({value} is not null, map(array{quoting.literals(kind.field_names)}, array[{', '.join(fields)}]))"
    else:
        plain = _leaf_for_duckdb(value, kind)
    return f"cast({plain} as json)"
