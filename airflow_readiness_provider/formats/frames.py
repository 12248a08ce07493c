"""Makes an Arrow, pandas or Polars frame a query, with every value as the frame has it."""

import sys
from collections.abc import Iterator, Mapping
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

import duckdb
import numpy
import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats import arrow_types
from airflow_readiness_provider.formats.conversions import each_leaf, interval_of, marked
from airflow_readiness_provider.formats.libraries import LOST_IN_ARROW, arrow_reader, describe, guarded
from airflow_readiness_provider.schema.trees import TypeTree, type_tree


def frame_query(connection: duckdb.DuckDBPyConnection, frame: Any, origin: str) -> str:
    """A query for the rows of `frame`, which errors call `origin`. For a stream, it is good for one reading."""
    if isinstance(frame, duckdb.DuckDBPyRelation):
        try:
            return f"from {_register(connection, frame)}"
        except duckdb.InvalidInputException:
            frame = _from_other_connection(frame, origin)
    if _is(frame, "pandas", "DataFrame"):
        return _pandas_query(connection, frame, origin)
    if _is(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    if _is(frame, "polars", "DataFrame"):
        frame = _from_polars(frame, origin)
    if _is(frame, "pyarrow.dataset", "Dataset"):
        frame = frame.scanner()
    if _is(frame, "pyarrow.dataset", "Scanner"):
        frame = frame.to_reader()
    if isinstance(frame, pa.Table | pa.RecordBatchReader):
        return _arrow_query(connection, frame, origin)
    try:
        if not hasattr(frame, "__arrow_c_stream__"):
            return f"from {_register(connection, frame)}"
        batches = pa.RecordBatchReader.from_stream(frame)
    except (duckdb.InvalidInputException, pa.ArrowInvalid):
        raise InputError(
            f"Cannot publish a {type(frame).__name__}. Return an Arrow table, a pandas or Polars frame, or a "
            "DuckDB relation."
        ) from None
    return _arrow_query(connection, batches, origin)


def _from_other_connection(relation: duckdb.DuckDBPyRelation, origin: str) -> pa.RecordBatchReader:
    for name, kind in zip(relation.columns, map(str, relation.types), strict=True):
        # On its way through Arrow, a time of day would lose its offset.
        if type_tree(kind).has("TIME WITH TIME ZONE"):
            raise InputError(f"Column '{name}' of {origin} is {kind}. Cast it to TIME or to text.")
        # Bits would arrive as the bytes in which DuckDB holds them.
        if type_tree(kind).has("BIT"):
            raise _no_such_type(name, kind, origin)
        if type_tree(kind).has(*LOST_IN_ARROW):
            raise InputError(
                f"Column '{name}' of {origin} is {kind}, which DuckDB hands to another connection only since release "
                "2.0. Cast it to another type."
            )
    return arrow_reader(relation)


def _is(frame: object, module: str, name: str) -> bool:
    """A library that nobody has imported made no frame, and need not be installed."""
    return module in sys.modules and isinstance(frame, getattr(sys.modules[module], name))


def _register(connection: duckdb.DuckDBPyConnection, frame: object) -> str:
    name = quoting.new_name()
    connection.register(name, frame)
    return name


def _arrow_query(connection: duckdb.DuckDBPyConnection, frame: Any, origin: str) -> str:
    arrow_types.check_names(frame.schema, origin)
    leaves = {field.name: arrow_types.leaf_types(field.type) for field in frame.schema}
    for name, kinds in leaves.items():
        if any(map(pa.types.is_union, kinds)):
            raise InputError(f"Column '{name}' of {origin} is a union, which no store has. Give it one type.")
    readable = partial(arrow_types.with_leaves, change=arrow_types.readable_leaf)
    schema = pa.schema(field.with_type(readable(field.type)) for field in frame.schema)
    if schema != frame.schema or any(map(pa.types.is_interval, chain(*leaves.values()))):
        frame = _converted(frame.to_reader() if isinstance(frame, pa.Table) else frame, schema, origin)
    if any(map(arrow_types.is_misread_in_slices, schema.types)):
        frame = arrow_types.unsliced(frame.to_reader() if isinstance(frame, pa.Table) else frame)
    table = _register(connection, frame)
    items = []
    for name, kind in describe(connection, f"from {table}").items():
        value = guarded(quoting.name(name), type_tree(kind))
        if any(map(pa.types.is_duration, leaves[name])):
            value = each_leaf(value, type_tree(kind), _in_days)
        items.append(f"{value} as {quoting.name(name)}")
    return f"select {', '.join(items)} from {table}"


def _in_days(value: str, kind: TypeTree) -> str:
    if kind.name != "INTERVAL":
        return value
    has_months = f"year({value}) <> 0 or month({value}) <> 0"
    return f"case when {has_months} then {value} else {interval_of(f'epoch_us({value})')} end"


def _converted(batches: pa.RecordBatchReader, schema: pa.Schema, origin: str) -> pa.RecordBatchReader:
    def convert() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            columns = [_column(array, field, origin) for array, field in zip(batch.columns, schema, strict=True)]
            yield pa.record_batch(columns, schema=schema)

    return pa.RecordBatchReader.from_batches(schema, convert())


def _column(array: pa.Array, field: pa.Field, origin: str) -> pa.Array:
    place = f"Column '{field.name}' of {origin}"
    has_intervals = any(map(pa.types.is_interval, arrow_types.leaf_types(field.type)))
    if has_intervals and any(map(_has_nanoseconds, arrow_types.leaf_arrays(array))):
        raise InputError(marked(f"{place} holds an interval with nanoseconds. Round it to microseconds."))
    try:
        return arrow_types.cast_array(array, field.type)
    except pa.ArrowException:
        message = (
            f"{place} is {array.type}, with a value that {field.type} cannot hold."
            f"{arrow_types.why_narrowed(array.type)} Round it, or cast it to text."
        )
        raise InputError(marked(message)) from None


def _has_nanoseconds(array: pa.Array) -> bool:
    return pa.types.is_interval(array.type) and any(each.nanoseconds % 1000 for each in array.drop_null().to_pylist())


def _from_polars(frame: Any, origin: str) -> pa.Table:
    columns = []
    for series in frame:
        # As Arrow, objects would be their addresses in memory.
        if series.dtype.is_object():
            raise _no_such_type(series.name, series.dtype, origin)
        try:
            columns.append(series.to_arrow())
        except pa.ArrowException:
            raise _no_such_type(series.name, series.dtype, origin) from None
    return pa.table(columns, names=frame.columns)


def _no_such_type(name: str, kind: object, origin: str) -> InputError:
    return InputError(f"Column '{name}' of {origin} is {kind}, which no store has. Cast it to another type.")


def _pandas_query(connection: duckdb.DuckDBPyConnection, frame: Any, origin: str) -> str:
    """Arrow takes the columns that have a type, and DuckDB those that hold Python's objects."""
    infer_dtype = sys.modules["pandas"].api.types.infer_dtype
    if any(frame.index.names):
        # A named index, as after groupby(), is data.
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    arrow_types.check_distinct(names, origin, "column")
    frame = frame.set_axis(names, axis="columns")
    objects = [name for name in names if frame[name].dtype == object and infer_dtype(frame[name]) != "string"]
    typed = {name: _from_series(frame[name], origin) for name in names if name not in objects}
    queries = []
    if typed or not objects:
        queries.append(_arrow_query(connection, pa.table(typed), origin))
    if objects:
        queries.append(_objects_query(connection, frame[objects], origin))
    tables = " positional join ".join(f"({query})" for query in queries)
    return f"select {', '.join(map(quoting.name, names))} from {tables}"


def _from_series(series: Any, origin: str) -> pa.Array:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError):
        raise _no_such_type(series.name, series.dtype, origin) from None
    # A period would arrive as a bare number, and an interval of cut() without its closed side.
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if getattr(kind, "extension_name", "").startswith("pandas."):
        raise _no_such_type(series.name, series.dtype, origin)
    return array


def _objects_query(connection: duckdb.DuckDBPyConnection, frame: Any, origin: str) -> str:
    """DuckDB finds one type for each column and bends every object to it, so each is read back and compared."""
    connection.execute(f"set pandas_analyze_sample = {len(frame) + 1}")
    for name in frame.columns:
        try:
            back = connection.execute(f"from {_register(connection, frame[[name]])}").fetchall()
            exact = all(_same(given, found) for given, (found,) in zip(frame[name], back, strict=True))
        except (duckdb.DataError, duckdb.InvalidInputException, duckdb.NotImplementedException):
            exact = False
        if not exact:
            raise InputError(
                f"Column '{name}' of {origin} holds Python objects that no one type can keep unchanged. Give the "
                "column a type, as with astype(), or make it text."
            )
    return f"from {_register(connection, frame)}"


def _same(given: Any, found: Any) -> bool:
    """Whether `found` is the value `given`. In pandas, NaN stands for a missing value."""
    if isinstance(given, Mapping):
        if not isinstance(found, dict) or given.keys() != found.keys():
            return False
        return all(_same(value, found[key]) for key, value in given.items())
    if isinstance(given, list | tuple | numpy.ndarray):
        return isinstance(found, list | tuple) and len(given) == len(found) and all(map(_same, given, found))
    if sys.modules["pandas"].isna(given):
        return found is None or (isinstance(found, float) and found != found)
    if isinstance(given, numpy.number | numpy.bool_) and not isinstance(given, numpy.timedelta64):
        given = given.item()
    if isinstance(given, Decimal) and isinstance(found, float):
        return given == Decimal(repr(found))
    if isinstance(given, datetime) and isinstance(found, datetime) and given.tzinfo and found.tzinfo:
        # In the hour that comes twice, Python calls no two times of different zones equal.
        return given.astimezone(found.tzinfo) - found == timedelta(0)
    if isinstance(given, time) and isinstance(found, time) and given.utcoffset() != found.utcoffset():
        return False
    return isinstance(given, bool) == isinstance(found, bool) and bool(given == found)
