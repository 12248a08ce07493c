"""A table's declared column types as Arrow's, so that no batch and no partition gets types of its own."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.sql.database import Database

# A domain is written by the function of the type beneath it, and an enum may have any name, such as date_kind.
_POSTGRES = """select attname, case cast(typoutput as text)
        when 'interval_out' then 'interval' when 'json_out' then 'json' when 'jsonb_out' then 'jsonb'
        when 'enum_out' then 'text' else format_type(atttypid, atttypmod) end
    from pg_attribute join pg_type on pg_type.oid = atttypid
    where attrelid = cast(:name as regclass) and attnum > 0 and not attisdropped order by attnum"""
_INTERVAL_PARTS = """case when {value} is not null then cast(array[
    extract(year from {value}) * 12 + extract(month from {value}),
    extract(day from {value}),
    (extract(hour from {value}) * 60 + extract(minute from {value})) * 60000000000
    + extract(microseconds from {value}) * 1000
] as bigint[]) end"""
# An array of arrays comes as texts, which fit no list of intervals.
_INTERVAL_LIST = """case when array_ndims({items}) > 1 then to_json({items}) when {items} is not null then (
    select coalesce(json_agg({parts} order by listed.place), '[]')
    from unnest({items}) with ordinality as listed(item, place)
) end"""
_FINER_THAN_MICROSECONDS = re.compile(r"\b(time|timestamp)\((?:[7-9]|1[0-2])\)")
_TYPES = (
    (r"bigint.*unsigned", pa.uint64()),
    (r"(tiny|small|medium|big)?int(eger|\d)?\b|year", pa.int64()),
    (r"bool", pa.bool_()),
    (r"real|float|double", pa.float64()),
    (r"timestamp.* with time zone", pa.timestamp("us", "UTC")),
    (r"timestamp|datetime", pa.timestamp("us")),
    (r"date\b", pa.date32()),
    (r"time.* without time zone", pa.time64("us")),
    (r"interval", pa.month_day_nano_interval()),
    (r"bytea|\w*blob|(var)?binary", pa.binary()),
)


def declared_types(database: Database, table: exp.Table, seconds: float) -> dict[str, str]:
    """Each column's name, and its type in the database's words: empty where that is not known."""
    name = table.sql(database.dialect)
    # This also fails in the database's own words if the table is absent or closed to us.
    names = database.query(f"select * from {name} where 1 = 0", {}, seconds).names
    # DESCRIBE refuses a table that is named with a version.
    plain = exp.table_(table.this, table.args.get("db"), table.args.get("catalog"))
    lookups: dict[str, tuple[str, dict[str, str]]] = {
        "postgres": (_POSTGRES, {"name": name}),
        "mysql": (f"show columns from {name}", {}),
        "trino": (f"describe {plain.sql('trino')}", {}),
        "sqlite": ("select name, type from pragma_table_info(:name)", {"name": table.name}),
    }
    rows = database.query(*lookups[database.dialect], seconds).rows if database.dialect in lookups else []
    found = {_text(row[0]): _text(row[1]).lower() for row in rows}
    return {each: found.get(each, "") for each in names}


def fetched(name: str, declared: str, table: str, dialect: str) -> exp.Expr:
    """What to select for a column, so that the driver changes none of its values."""
    value = exp.column(name, quoted=True).sql(dialect)
    if dialect == "trino":
        value = in_microseconds(value, declared, f"Column '{name}' of {table}")
    elif dialect == "mysql":
        value = _for_mysql_drivers(value, declared)
    else:
        value = _for_postgres_drivers(value, declared)
    return exp.alias_(exp.Var(this=value), name, quoted=True)


def in_microseconds(value: str, declared: str, place: str) -> str:
    """A value of Trino's type `declared`, with six fractional digits in its times. It fails if one has more."""
    narrowed = _FINER_THAN_MICROSECONDS.sub(r"\1(6)", declared)
    if narrowed == declared:
        return value
    message = f"{place} holds a time that is finer than a microsecond. Read it through a view that casts it"
    cut = f"cast({value} as {narrowed})"
    return f"if(cast({cut} as {declared}) is distinct from {value}, fail({quoting.literal(message)}), {cut})"


def _for_postgres_drivers(value: str, declared: str) -> str:
    """They round JSON's numbers, take a month for 30 days, and give an array of a type they lack as one text.

    psycopg2 also takes infinity for the year 9999. JSON's text of a time is ISO, whatever the session's DateStyle.
    """
    if arrow_type(declared) == pa.timestamp("us", "UTC"):
        return f"(to_json({value} at time zone 'UTC') #>> '{{}}') || 'Z'"
    if arrow_type(declared) in (pa.timestamp("us"), pa.date32()):
        return f"to_json({value}) #>> '{{}}'"
    if declared in ("json", "jsonb"):
        return f"cast({value} as text)"
    if declared == "interval":
        return _INTERVAL_PARTS.format(value=value)
    if arrow_type(declared) == pa.list_(pa.month_day_nano_interval()):
        return _INTERVAL_LIST.format(items=value, parts=_INTERVAL_PARTS.format(value="listed.item"))
    # The cast would add a mask to each address.
    if arrow_type(declared) == pa.list_(pa.string()) and declared != "inet[]":
        return f"cast({value} as text[])"
    return value


def _for_mysql_drivers(value: str, declared: str) -> str:
    """They get six digits of a FLOAT, make NULL of a date such as 2020-05-00, and take a TIME for a duration."""
    if declared.startswith("float"):
        return f"({value} + 0e0)"
    return f"cast({value} as char)" if declared.startswith(("date", "time")) else value


def arrow_type(declared: str) -> pa.DataType | None:
    """Text, for a type that Arrow lacks, such as uuid or json. None if nothing is declared."""
    if declared.endswith("[]"):
        return pa.list_(arrow_type(declared[:-2]))
    if number := re.match(r"(?:numeric|decimal)(?:\((\d+)(?:, ?(\d+))?\))?", declared):
        scale = int(number[2] or 0) if number[1] else 9
        return pa.decimal128(min(int(number[1] or 38), 38), min(scale, 38))
    return next((kind for words, kind in _TYPES if re.match(words, declared)), pa.string() if declared else None)


def guessed_type(values: Sequence[Any]) -> pa.DataType:
    """For a column with no declared type, with room for later batches."""
    try:
        kind = pa.array(values).type
    except (pa.ArrowException, OverflowError):
        return pa.string()
    if pa.types.is_decimal(kind):
        return pa.decimal128(38, max(kind.scale, 9))
    return pa.string() if pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType) else kind


def to_array(values: Sequence[Any], kind: pa.DataType, declared: str) -> pa.Array:
    """Raises ValueError, TypeError or ArithmeticError where a value would change."""
    if declared in ("json", "jsonb") and not all(isinstance(each, str | bytes | None) for each in values):
        values = [None if each is None else json.dumps(each) for each in values]
    if pa.types.is_list(kind):
        if pa.types.is_string(kind.value_type):
            values = [each and [None if item is None else _text(item) for item in each] for each in values]
        if pa.types.is_interval(kind.value_type):
            values = [each and [item and tuple(item) for item in each] for each in values]
        return pa.array(values, kind)
    if pa.types.is_string(kind):
        try:
            return pa.array(values, kind)
        except pa.ArrowException:
            return pa.array([None if each is None else _text(each) for each in values], kind)
    if pa.types.is_interval(kind):
        return pa.array([tuple(each) if isinstance(each, list) else each for each in values], kind)
    if pa.types.is_decimal(kind):
        return pa.array([Decimal(str(each)) if isinstance(each, float | str) else each for each in values], kind)
    # Arrow's conversion from Python drops a fraction silently, and its cast does not.
    return pa.array(values, kind if kind == pa.uint64() else None).cast(kind)


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=_json_text)
    if isinstance(value, set):
        return ",".join(sorted(value))
    return value.decode() if isinstance(value, bytes | bytearray) else str(value)


def _json_text(value: Any) -> str:
    if isinstance(value, bytes):
        raise TypeError("JSON has no bytes")
    return str(value)
