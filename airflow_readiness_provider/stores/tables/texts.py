"""Rows leave a database as text, and DuckDB gives them their recorded types again."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from airflow_readiness_provider.engine import quoting
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.stores.tables.types import Columns, is_nested


def text_schema(columns: Columns) -> pa.Schema:
    return pa.schema([(f"c{index}", pa.string()) for index in range(len(columns))])


def typed(batches: Iterator[pa.RecordBatch], columns: Columns) -> pa.RecordBatchReader:
    """The query has started when this returns, so it reads one whole version whatever is deleted later."""
    items = (f"{_value(f'c{i}', kind)} as {quoting.name(name)}" for i, (name, kind) in enumerate(columns.items()))
    query = f"select {', '.join(items)} from texts"

    def tables() -> Iterator[pa.Table]:
        with Session("UTC") as session:
            for batch in chain([next(batches, None) or text_schema(columns).empty_table()], batches):
                with reading("the stored rows"):
                    session.connection.register("texts", pa.table(batch))
                    table = session.connection.sql(query).to_arrow_table()
                yield table

    first = next(rest := tables())
    return pa.RecordBatchReader.from_batches(
        first.schema, (batch for table in chain([first], rest) for batch in table.to_batches())
    )


def _value(text: str, kind: str) -> str:
    if kind == "BLOB":
        return f"unhex({text})"
    return f"cast(cast({text} as json) as {kind})" if is_nested(kind) else f"cast({text} as {kind})"
