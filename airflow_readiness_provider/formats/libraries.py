"""What differs between the releases of DuckDB that Airflow's pins bring. No other module knows its version."""

from typing import Literal

import duckdb
import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.formats.conversions import each_leaf
from airflow_readiness_provider.schema.trees import NO_TYPE, TIMESTAMPTZ, TypeTree, type_tree

DUCKDB = tuple(int(part) for part in duckdb.__version__.split(".")[:2])
KEEPS_NANOSECONDS = DUCKDB >= (2, 0)
"""Whether times with a zone, and times of day, can have nanoseconds. An older release cuts them off without a word."""
KEEPS_NO_TYPE = DUCKDB >= (2, 0)
"""Whether a table or a file can have a column without a type. An older release makes it INTEGER."""
STORES_TUPLES = DUCKDB >= (2, 0)
"""Whether the fields of a value such as `(1, 2)` get names in a file."""
READS_ALL_BINARIES = DUCKDB >= (1, 4)
"""Release 1.3 does not know Arrow's binary_view, and keeps bytes in a NULL struct, which then go to other rows."""
READS_ALL_SLICES = DUCKDB >= (2, 0)
"""An older release gives a struct in a struct the values of other rows, if its Arrow array is a slice."""
KEEPS_JSON_DIGITS = DUCKDB >= (2, 0)
"""Whether numbers keep their digits when JSON is taken apart or put together. An older release makes them floats."""
ROUNDS_EXACTLY = DUCKDB >= (2, 0)
"""An older release's round() trusts a float's product with a power of ten, and its epoch_ms() cuts the rest off."""
TRIES_IN_LAMBDAS = DUCKDB != (1, 5)
"""Release 1.5.0 does not find a lambda's parameter inside try()."""
LOST_IN_ARROW = () if DUCKDB >= (2, 0) else ("UHUGEINT", "TIME_NS")
"""The types that this release cannot hand from one connection to another."""
FOR_NANOSECONDS = "DuckDB 2.0 keeps nanoseconds in such a column, and this is an older release"
_IN_MICROSECONDS = {"TIMESTAMPTZ_NS": TypeTree(TIMESTAMPTZ), "TIME_NS": TypeTree("TIME")}


def arrow_reader(relation: duckdb.DuckDBPyRelation, batch_rows: int = 100_000) -> pa.RecordBatchReader:
    if DUCKDB < (1, 5):
        return relation.fetch_arrow_reader(batch_rows)
    return relation.to_arrow_reader(batch_rows)


def is_own_writer(created_by: str) -> bool:
    """Whether this very release wrote a Parquet file."""
    return created_by.startswith(f"DuckDB version v{duckdb.__version__} ")


def distrust_statistics(connection: duckdb.DuckDBPyConnection) -> None:
    """Keep DuckDB from taking answers out of footers. It may still skip the row groups that a filter rules out.

    Release 2.0 gives NaN as the `max` of any float column whose footer does not count its NaNs.
    """
    shortcuts = "'statistics_propagation', 'row_group_pruner'"
    query = f"select string_agg(name) from duckdb_optimizers() where name in ({shortcuts})"
    ((names,),) = connection.execute(query).fetchall()
    connection.execute(f"set disabled_optimizers = {quoting.literal(names)}")


def interpolation(precision: int) -> Literal["weights", "step", "sum"]:
    """How a quantile between two decimals is found, as floats that are then cut to the scale.

    `weights` is `low * (1 - part) + high * part`, and `sum` is `low + (high - low) * part`. With `step`, `low` is
    added after the cut.
    """
    if precision > 18:
        return "step" if DUCKDB >= (2, 0) else "weights"
    return "step" if (1, 4) <= DUCKDB < (2, 0) else "sum"


def available(kind: str) -> str:
    """The type, with microseconds wherever this release has no nanoseconds."""
    if KEEPS_NANOSECONDS or not type_tree(kind).has(*_IN_MICROSECONDS):
        return kind
    return str(type_tree(kind).with_leaves(lambda leaf: _IN_MICROSECONDS.get(leaf.name, leaf)))


def guarded(value: str, kind: TypeTree) -> str:
    """A column that comes from Arrow, in an expression that changes no value and keeps an older release right."""
    # Bytes are cast so that the structs around them are put together anew.
    has_stray_bytes = not READS_ALL_BINARIES and kind.has("STRUCT")
    # A filter on a bare float would be left to Arrow, for which NaN is not larger than every number.
    may_lose_nan = DUCKDB < (2, 0) and kind.name not in ("LIST", "MAP")

    def guard(leaf: str, own: TypeTree) -> str:
        if own.name == "BLOB" and has_stray_bytes:
            return f"cast({leaf} as blob)"
        if own.name in ("FLOAT", "DOUBLE") and may_lose_nan:
            return f"(-(-{leaf}))"
        return leaf

    return each_leaf(value, kind, guard)


def describe(connection: duckdb.DuckDBPyConnection, query: str) -> dict[str, str]:
    """The names and types of a query's columns. It reads no row."""
    columns = {row[0]: row[1] for row in connection.execute(f"describe {query}").fetchall()}
    if KEEPS_NO_TYPE or not any("INTEGER" in kind for kind in columns.values()):
        return columns
    one_row = f"(select 1) left join (from ({query}\n) limit 0) as described on true"
    kinds = connection.execute(f"select typeof(columns(described.*)) from {one_row}").fetchall()[0]
    return dict(zip(columns, kinds, strict=True))


def first_type(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """The type of a query's first column. It is quicker than `describe`."""
    kind = str(connection.sql(query).types[0])
    if KEEPS_NO_TYPE or "INTEGER" not in kind:
        return kind
    return next(iter(describe(connection, query).values()))


def copy_rows(connection: duckdb.DuckDBPyConnection, query: str) -> tuple[str, int]:
    """Put a query's rows in a new table. Gives a query for them, in the same types, and their number."""
    columns = {} if KEEPS_NO_TYPE else describe(connection, query)
    table = quoting.new_name()
    (count,) = connection.execute(f"create table {table} as {query}").fetchall()[0]
    untyped = {quoting.name(name): kind for name, kind in columns.items() if type_tree(kind).has(NO_TYPE)}
    if not untyped:
        return f"from {table}", count
    items = ", ".join(f"cast({name} as {kind}) as {name}" for name, kind in untyped.items())
    return f"select * replace ({items}) from {table}", count
