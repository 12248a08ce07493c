"""Rows on their way into a database, checked against its limits, and out of it as texts that DuckDB types again."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.formats.conversions import each_leaf, exactly, refused_if
from airflow_readiness_provider.formats.intervals import interval_columns, read_with_durations
from airflow_readiness_provider.formats.libraries import KEEPS_JSON_DIGITS
from airflow_readiness_provider.schema.trees import TypeTree, type_tree
from airflow_readiness_provider.schema.types import Columns, family
from airflow_readiness_provider.sql.names import TableName

_TEXT = TypeTree("VARCHAR")
_STRING_OR_NUMBER = r'("(?:[^"\\]|\\.)*")|(-?\d[\d.eE+-]*)'
# More than 15 digits, or an exponent of three.
_LONG_NUMBER = r"(\d\.?){16}|[eE][+-]?\d{3}"
_JSON_INSIDE = (
    "has JSON inside a list, a map or a struct, and a number of more than 15 digits that DuckDB may change. "
    "Cast the JSON to text."
)

Limit = Callable[[str, TypeTree], tuple[str, str] | None]
"""For an expression of a plain type: the condition under which a database cannot hold it, and what to say then."""


def text_schema(columns: Columns) -> pa.Schema:
    return pa.schema([(f"c{index}", pa.string()) for index in range(len(columns))])


def typed(batches: Iterator[pa.RecordBatch], columns: Columns) -> pa.RecordBatchReader:
    """The query has started when this returns, so it reads one whole version whatever is deleted later."""
    tables = _tables(chain([next(batches, None) or text_schema(columns).empty_table()], batches), columns)
    first = next(tables)
    return pa.RecordBatchReader.from_batches(
        first.schema, (batch for table in chain([first], tables) for batch in table.to_batches())
    )


def _tables(texts: Iterator[pa.RecordBatch], columns: Columns) -> Iterator[pa.Table]:
    """At least one table, which may be empty."""
    query = f"select {typed_items(columns)} from texts"
    with Session("UTC") as session, reading("the stored rows"):
        connection = session.connection
        for batch in texts:
            connection.register("texts", pa.table(batch))
            if not interval_columns(columns):
                yield connection.sql(query).to_arrow_table()
                continue
            # Only all of a column's intervals can tell whether they are durations.
            connection.execute(f"create table if not exists gathered as {query} limit 0; insert into gathered {query}")
        if interval_columns(columns):
            rows = read_with_durations(connection, "gathered", session.describe("from gathered"))
            yield rows.schema.empty_table()
            yield from map(pa.table, rows)


def typed_items(columns: Columns) -> str:
    """A select list that gives the texts c0, c1 and so on their names and types."""
    pairs = enumerate(columns.items())
    return ", ".join(f"{typed_value(f'c{index}', kind)} as {quoting.name(name)}" for index, (name, kind) in pairs)


def typed_value(text: str, kind: str) -> str:
    """A DuckDB expression for the value that a database has unloaded as `text`."""
    tree = type_tree(kind)
    if kind == "BLOB":
        return f"unhex({text})"
    if not tree.parts:
        return _parsed(text, tree)
    if not KEEPS_JSON_DIGITS and tree.has("JSON"):
        text = refused_if(_has_long_number(text), f"A column of the type {kind} {_JSON_INSIDE}", text)
    elif not KEEPS_JSON_DIGITS and tree.has("DECIMAL"):
        text = f"replace({_marked_numbers(text)}, chr(1), '\"')"
    nested = f"cast(cast({text} as json) as {tree.with_leaves(_in_json)})"
    return each_leaf(nested, tree, _parsed)


def _marked_numbers(json: str) -> str:
    """The JSON with chr(1), which it cannot itself contain, on both sides of each number."""
    marked = rf"regexp_replace({json}, '{_STRING_OR_NUMBER}', '\1' || chr(1) || '\2' || chr(1), 'g')"
    return f"replace({marked}, chr(1) || chr(1), '')"


def _has_long_number(json: str, only_inexact: bool = False) -> str:
    """:param only_inexact: whether to pass over those that 64 bits or a float hold as they are written"""
    numbers = rf"regexp_extract_all({json}, '{_STRING_OR_NUMBER}', 2)"
    test = f"regexp_matches(_number, '{_LONG_NUMBER}')"
    if only_inexact:
        for kind in ("bigint", "ubigint", "double"):
            test += f" and try_cast(_number as {kind})::varchar is distinct from _number"
    return f"len(list_filter({numbers}, lambda _number: {test})) > 0"


def _in_json(leaf: TypeTree) -> TypeTree:
    """Those types that `_parsed` takes as text."""
    return _TEXT if _has_era(leaf) or leaf.name in ("TIME WITH TIME ZONE", "INTERVAL", "BLOB") else leaf


def _parsed(text: str, kind: TypeTree) -> str:
    if kind.name == "TIME WITH TIME ZONE":
        # Arrow has no such type, and would drop the offset.
        return text
    if kind.name == "INTERVAL":
        # PostgreSQL puts a plus before a positive part that follows a negative one.
        text = f"replace({text}, '+', '')"
    if _has_era(kind):
        # DuckDB would pass over the era where PostgreSQL puts it.
        moved = f"regexp_replace({text}, '^([0-9-]+)(?:[ T](.*))? BC$', '\\1 (BC) \\2')"
        # Trino puts a sign before a year of five digits.
        text = f"case when suffix({text}, ' BC') then trim({moved}) else ltrim({text}, '+') end"
    return f"cast({text} as {kind})"


def _has_era(kind: TypeTree) -> bool:
    return family(kind.name) in ("date", "timestamp", "timestamptz")


def loadable(session: Session, query: str, table: TableName, columns: Columns, limit: Limit) -> str:
    """For a FROM clause: the rows of `query` as c0, c1 and so on, in the types of `columns`.

    Reading them stops with a refusal at a value that would change, or that is past the database's `limit`.
    """
    owner, items = table.plain.partition("__versions")[0], []
    for index, ((name, found), kind) in enumerate(zip(session.describe(query).items(), columns.values(), strict=True)):
        place = f"Column '{name}' of the rows for {owner}"
        items.append(f"{_value(quoting.name(name), type_tree(found), type_tree(kind), place, limit)} as c{index}")
    return f"(select {', '.join(items)} from ({query}))"


def _value(value: str, found: TypeTree, target: TypeTree, place: str, limit: Limit) -> str:
    def within_limit(leaf: str, kind: TypeTree) -> str:
        beyond = limit(leaf, kind)
        if target.parts and kind.name == "JSON":
            leaf = refused_if(_has_long_number(leaf, KEEPS_JSON_DIGITS), f"{place} {_JSON_INSIDE}", leaf)
        if beyond is None:
            return leaf
        return refused_if(beyond[0], f"{place} {beyond[1]}", leaf)

    message = (
        f"{place} is {found}, with a value that would change as {target}: a table keeps times to the microsecond, "
        "and whole numbers to 64 bits. Cast it in the contract's sql: to that type to round it, or to text."
    )
    return each_leaf(exactly(value, found, target, message), target, within_limit)


def in_statements(rows: Iterable[str], limit: int) -> Iterator[str]:
    """The rows joined by commas, in pieces of at most `limit` bytes where no single row is larger."""
    held: list[str] = []
    size = 0
    for row in rows:
        if held and size + len(row.encode()) >= limit:
            yield ",".join(held)
            held, size = [], 0
        held.append(row)
        size += len(row.encode()) + 1
    if held:
        yield ",".join(held)
