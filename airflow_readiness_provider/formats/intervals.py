"""INTERVAL columns on their way out of DuckDB, to Parquet or to Arrow.

An interval without months is a duration, and leaves as a number of microseconds that Arrow's schema calls one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.formats.arrow_types import cast_array, with_leaves
from airflow_readiness_provider.formats.conversions import each_leaf, is_refused, refused_if
from airflow_readiness_provider.formats.libraries import arrow_reader
from airflow_readiness_provider.schema.trees import TypeTree, type_tree


def interval_columns(columns: Mapping[str, str]) -> dict[str, TypeTree]:
    return {name: type_tree(kind) for name, kind in columns.items() if type_tree(kind).has("INTERVAL")}


@dataclass(frozen=True)
class Durations:
    """The columns of a table whose intervals are all durations."""

    columns: Mapping[str, TypeTree]

    @classmethod
    def among(cls, connection: duckdb.DuckDBPyConnection, table: str, intervals: Mapping[str, TypeTree]) -> Durations:
        every = cls(intervals)
        with_months = {name for name in intervals if is_refused(connection, every.value(name), table)}
        return cls({name: kind for name, kind in intervals.items() if name not in with_months})

    def value(self, name: str) -> str:
        """An expression for any column of the table, with durations as microseconds."""
        if name not in self.columns:
            return quoting.name(name)
        return each_leaf(quoting.name(name), self.columns[name], _microseconds)

    def schema(self, numbers: pa.Schema) -> pa.Schema:
        """The schema of those values, with the durations called what they are."""
        return pa.schema(self._field(each) if each.name in self.columns else each for each in numbers)

    def _field(self, field: pa.Field) -> pa.Field:
        leaves = self.columns[field.name].leaves()

        def restore(leaf: pa.DataType) -> pa.DataType:
            return pa.duration("us") if next(leaves).name == "INTERVAL" else leaf

        return field.with_type(with_leaves(field.type, restore))


def _microseconds(value: str, kind: TypeTree) -> str:
    if kind.name != "INTERVAL":
        return value
    return refused_if(f"year({value}) <> 0 or month({value}) <> 0", "A month has no length.", f"epoch_us({value})")


def read_with_durations(
    connection: duckdb.DuckDBPyConnection, table: str, columns: Mapping[str, str]
) -> pa.RecordBatchReader:
    """The rows of a table. A column with months in it stays Arrow's interval of months, days and nanoseconds."""
    durations = Durations.among(connection, table, interval_columns(columns))
    items = ", ".join(f"{durations.value(name)} as {quoting.name(name)}" for name in columns)
    numbers = arrow_reader(connection.sql(f"select {items} from {table}"))
    schema = durations.schema(numbers.schema)
    batches = (pa.record_batch(list(map(cast_array, each.columns, schema.types)), schema=schema) for each in numbers)
    return pa.RecordBatchReader.from_batches(schema, batches)
