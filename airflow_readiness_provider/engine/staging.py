"""The rows to publish as every store is to take them: as a query, and as a Parquet file that reads back exactly."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyarrow.parquet import read_schema
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session, origin_of, reading
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.formats import libraries
from airflow_readiness_provider.formats.conversions import each_leaf, exactly, refused_if
from airflow_readiness_provider.formats.intervals import Durations, interval_columns
from airflow_readiness_provider.formats.parquet_layouts import untyped_mark
from airflow_readiness_provider.gates.built_in import added_partition_value
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import FAILED_GATES, FileRows, Rows
from airflow_readiness_provider.schema.trees import NO_TYPE, TypeTree, type_tree
from airflow_readiness_provider.schema.types import portable

_MILLISECONDS = 2**32


def staging_query(session: Session, asset: AssetRef, partition: Partition, rows: Rows) -> str:
    """A query for `rows` as they are to be stored: with the partition column, and in types that every store has."""
    query = session.query(rows)
    with reading("the rows to publish"):
        columns = session.describe(query) if query else {}
    declared = asset.declared_types
    items = [_stored(name, kind, declared.get(name.lower()), origin_of(rows)) for name, kind in columns.items()]
    lacks_key = asset.partition_column.lower() not in map(str.lower, columns)
    if lacks_key and isinstance(rows, FileRows) and not rows.tied:
        raise InputError(
            f"Nothing ties the source to {partition}: its name has no placeholder, and its rows have no column "
            f"'{asset.partition_column}'. Put {{partition}} in the name or add the column. To take it as it is, pass "
            "source={'path': …, 'whole': True}, or --whole."
        )
    if not columns or (lacks_key and asset.partitioning.partitioned):
        key = added_partition_value(asset, partition).sql("duckdb")
        items.append(f"{key} as {quoting.name(asset.partition_column)}")
    return f"select {', '.join(items)} " + (f"from ({query})" if query else "where false")


def _stored(name: str, kind: str, declared: str | None, origin: str) -> str:
    column, found = quoting.name(name), type_tree(kind)
    if kind == NO_TYPE and declared:
        found = type_tree(declared)
        column = f"cast(null as {found})"
    place = f"Column '{name}' of {origin}"
    if found.has("UNION"):
        raise InputError(f"{place} is {kind}, and no store has unions. Give it one type.")
    if found.has("TUPLE") and not libraries.STORES_TUPLES:
        raise InputError(f"{place} is a struct whose fields have no names. Give them names, as in {{'a': 1, 'b': 2}}.")
    column = each_leaf(column, found, partial(_within_calendar, place))
    message = f"{place} is {kind}, with a whole number that is too large for a BIGINT. Cast it to DECIMAL(38,0)."
    return f"{exactly(column, found, portable(found), message)} as {quoting.name(name)}"


def _within_calendar(place: str, value: str, kind: TypeTree) -> str:
    """Times are read back in microseconds, which reach less far than seconds do."""
    if kind.name not in ("TIMESTAMP_S", "TIMESTAMP_MS"):
        return value
    message = f"{place} holds a time more than 290,000 years away. Check its unit, or cast it to a number."
    # Before DuckDB 2.0, even try_cast fails for such a time.
    first, last = f"'290309-12-22 (BC)'::{kind}", f"'294247-01-10'::{kind}"
    is_finite = f"{value} <> 'infinity'::{kind} and {value} <> '-infinity'::{kind}"
    return refused_if(f"({value} < {first} or {value} > {last}) and {is_finite}", message, value)


def split_queries(conditions: Mapping[str, exp.Expr]) -> tuple[exp.Select, exp.Select]:
    """Queries for the staged rows that meet no condition, and for the rest with the names of those that they meet."""
    met = [exp.case().when(condition, exp.Literal.string(name)) for name, condition in conditions.items()]
    bad = exp.or_(*(exp.func("coalesce", condition, exp.false()) for condition in conditions.values()))
    staged = exp.select("*").from_(exp.table_(STAGED, quoted=True))
    names = exp.ConcatWs(expressions=[exp.Literal.string(", "), *met], coalesce=True)
    return staged.where(exp.not_(bad)), staged.select(exp.alias_(names, FAILED_GATES, quoted=True)).where(bad)


def write_parquet(session: Session, query: str, target: Path, origin: str) -> int:
    """Write the rows of `query` to a Parquet file, and return their number. Errors call them `origin`."""
    connection = session.connection
    with reading("the rows to publish"):
        columns = session.describe(query)
        durations, rows, options = Durations({}), f"({query})", "format parquet, use_tmp_file false"
        footer = {} if libraries.KEEPS_NO_TYPE else untyped_mark(columns)
        if intervals := interval_columns(columns):
            # How to write them depends on their values, and a stream can be read only once.
            rows = quoting.new_name()
            connection.execute(f"create table {rows} as {query}")
            durations = Durations.among(connection, rows, intervals)
        select = f"select {_items(columns, durations, origin)} from {rows}"
        if durations.columns:
            footer["ARROW:schema"] = _arrow_schema(session, select, durations)
        if footer:
            pairs = (f"{quoting.literal(key)}: {quoting.literal(text)}" for key, text in footer.items())
            options += f", kv_metadata {{{', '.join(pairs)}}}"
        written = connection.execute(f"copy ({select}) to {quoting.literal(str(target))} ({options})")
        return int(written.fetchall()[0][0])


def _items(columns: Mapping[str, str], durations: Durations, origin: str) -> str:
    items = []
    for name, kind in columns.items():
        tree = type_tree(kind)
        if name in durations.columns:
            tree = tree.with_leaves(lambda leaf: TypeTree("BIGINT") if leaf.name == "INTERVAL" else leaf)
        value = each_leaf(durations.value(name), tree, partial(_writable, f"Column '{name}' of {origin}"))
        if _for_parquet(tree) != tree:
            value = f"cast({value} as {_for_parquet(tree)})"
        items.append(f"{value} as {quoting.name(name)}")
    return ", ".join(items)


def _for_parquet(kind: TypeTree) -> TypeTree:
    """DuckDB writes a NULL list of fixed length in a way that Arrow cannot read.

    Parquet has no seconds, and release 1.3 would write those in a long list as microseconds.
    """
    if not kind.parts:
        return TypeTree("TIMESTAMP") if kind.name == "TIMESTAMP_S" else kind
    return replace(kind, parts=tuple(map(_for_parquet, kind.parts)), sizes=())


def _writable(place: str, value: str, kind: TypeTree) -> str:
    """Refuses what DuckDB's writer would change."""
    if kind.name == "INTERVAL":
        time = f"epoch_us({value} - to_months(year({value}) * 12 + month({value})) - to_days(day({value})))"
        negative = f"least(year({value}), month({value}), day({value}), {time}) < 0"
        message = (
            f"{place} has intervals with months, and one that is negative or finer than a millisecond. Parquet has "
            "no type for that. Keep the months in a column of their own, or cast it to text."
        )
        return refused_if(f"{negative} or {time} % 1000 <> 0 or {time} // 1000 >= {_MILLISECONDS}", message, value)
    if kind.name == "TIME WITH TIME ZONE":
        message = f"{place} holds a time of day with an offset, which Parquet cannot keep. Cast it to TIME or to text."
        return refused_if(f"date_part('timezone', {value}) <> 0", message, value)
    if kind.name == "TIME_NS" and not libraries.KEEPS_NANOSECONDS:
        raise InputError(f"{place} is TIME_NS. {libraries.FOR_NANOSECONDS}. Cast it to TIME or to text.")
    return value


def _arrow_schema(session: Session, select: str, durations: Durations) -> str:
    """Arrow's schema as its own writer puts it in a footer, by which readers know the durations."""
    sample = session.scratch / f"{quoting.new_name()}.parquet"
    session.connection.execute(f"copy ({select} limit 0) to {quoting.literal(str(sample))} (format parquet)")
    return base64.b64encode(durations.schema(read_schema(sample)).serialize()).decode()
