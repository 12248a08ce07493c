"""Reads a table in any SQL database: spells a query in its dialect, and streams the rows as Arrow."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider.errors import AccessError, InputError
from airflow_readiness_provider.formats.conversions import marked
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.schema.rows import TableRows
from airflow_readiness_provider.sql.column_types import arrow_type, declared_types, fetched, guessed_type, to_array
from airflow_readiness_provider.sql.database import Database

BATCH_ROWS = 20_000
# A server may be set to cut every result short, without a word.
MYSQL_ALL_ROWS = "sql_select_limit = 18446744073709551615"
_CATALOG_SECONDS = 60

NAIVE_DIALECTS = ("mysql", "sqlite")
"""Their timestamps have no zone, and are read in the input's."""


def column_in(columns: Mapping[str, str], name: str, table: str) -> exp.Column:
    """The column as the table spells it. SQLite would take an unknown quoted name for a text."""
    found = name if name in columns else next((each for each in columns if each.lower() == name.lower()), None)
    if found is None:
        raise AccessError(f"The table {table} has no column '{name}'. {suggest(name, columns)}")
    return exp.column(found, quoted=True)


def rows_in(database: Database, query: exp.Query) -> TableRows:
    """`query` selects all columns of one table."""

    def fetch() -> pa.RecordBatchReader:
        with reading_table():
            return _reader(database, query)

    return TableRows(database.conn_id, query, fetch)


@contextmanager
def reading_table() -> Iterator[None]:
    """Once its rows are wanted, a table that cannot be read is bad input."""
    try:
        yield
    except AccessError as error:
        raise InputError(f"Cannot read the source table. {error}") from None


def _reader(database: Database, query: exp.Query) -> pa.RecordBatchReader:
    table = next(query.find_all(exp.Table))
    declared = declared_types(database, table, _CATALOG_SECONDS)
    resolved = query.copy()
    for column in list(resolved.find_all(exp.Column)):
        column.replace(column_in(declared, column.name, table.name))
    if database.dialect in ("postgres", "trino", "mysql"):
        items = (fetched(name, kind, table.name, database.dialect) for name, kind in declared.items())
        resolved = resolved.select(*items, append=False)
    chunks = _chunks(database, to_dialect(resolved, database.dialect))
    first = next(chunks, [])
    schema = pa.schema(
        (name, arrow_type(kind) or guessed_type([row[index] for row in first]))
        for index, (name, kind) in enumerate(declared.items())
    )
    batches = (_batch(rows, schema, declared, table.name) for rows in chain([first], chunks) if rows)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _chunks(database: Database, sql: str) -> Iterator[list[Any]]:
    """An engine reads a stream from any of its threads, and some drivers refuse all but the one that connected."""
    with database.errors(), ThreadPoolExecutor(1, "readiness-rows") as thread:
        rows = _fetched(database, sql)
        try:
            while chunk := thread.submit(next, rows, []).result():
                yield chunk
        finally:
            thread.submit(rows.close)


def _fetched(database: Database, sql: str) -> Generator[list[Any]]:
    with closing(database.connect()) as connection:
        cursor = streaming_cursor(connection, database.dialect)
        if database.dialect == "mysql":
            cursor.execute(f"set {MYSQL_ALL_ROWS}")
        cursor.execute(sql)
        while rows := cursor.fetchmany(BATCH_ROWS):
            yield [tuple(row.values()) for row in rows] if isinstance(rows[0], Mapping) else rows


def _batch(rows: Sequence[Any], schema: pa.Schema, declared: Mapping[str, str], table: str) -> pa.RecordBatch:
    arrays = []
    for field, values in zip(schema, zip(*rows, strict=True), strict=True):
        try:
            arrays.append(to_array(values, field.type, declared[field.name]))
        except (ValueError, TypeError, ArithmeticError, pa.ArrowException):
            message = (
                f"In the table {table}, column '{field.name}' holds a value that does not fit {field.type}. Declare "
                "its exact type in the table, or read it through a view that casts it."
            )
            raise InputError(marked(message)) from None
    return pa.record_batch(arrays, schema=schema)


def to_dialect(query: exp.Expr, dialect: str) -> str:
    tree = query.copy()
    for node in reversed(list(tree.walk())):
        if (other := _portable(node, dialect)) is not None:
            node.replace(other)
    return tree.sql(dialect, comments=False)


def _portable(node: exp.Expr, dialect: str) -> exp.Expr | None:
    if isinstance(node, exp.Filter):
        # Few databases have FILTER, and every aggregate passes over NULL.
        call = node.this.copy()
        holder = call.this if isinstance(call.this, exp.Distinct) else None
        value = holder.expressions[0] if holder else call.this
        kept = exp.Literal.number(1) if isinstance(value, exp.Star) else value.copy()
        value.replace(exp.case().when(node.expression.this, kept))
        return exp.paren(call)
    if isinstance(node, exp.IsNan) and dialect in ("postgres", *NAIVE_DIALECTS):
        return exp.paren(node.this.eq(exp.Literal.string("NaN")) if dialect == "postgres" else exp.condition("1 = 0"))
    if isinstance(node, exp.Cast) and node.this.is_string and node.to.is_type("timestamptz"):
        return exp.Literal.string(node.this.name[:19]) if dialect in NAIVE_DIALECTS else None
    if dialect in ("trino", "presto") and isinstance(node, exp.Column) and _meets_key(node):
        # Trino compares no date with a text.
        return exp.cast(node.copy(), "varchar")
    return None


def _meets_key(column: exp.Column) -> bool:
    parent = column.parent
    if not isinstance(parent, exp.EQ | exp.In) or parent.this is not column:
        return False
    others = parent.expressions or [parent.expression]
    return all(each is not None and each.is_string for each in others)


def streaming_cursor(connection: Any, dialect: str) -> Any:
    """A cursor that fetches as it goes. The usual cursors of these drivers load the whole result."""
    driver = type(connection).__module__.partition(".")[0]
    if dialect == "postgres":
        return connection.cursor("readiness_rows")
    if driver in ("MySQLdb", "pymysql"):
        return connection.cursor(import_module(f"{driver}.cursors").SSCursor)
    return connection.cursor()
