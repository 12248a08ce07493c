"""Asks DuckDB what a query means, without any rows."""

from collections.abc import Mapping, Sequence

import duckdb

from airflow_readiness_provider import quoting
from airflow_readiness_provider.engine.session import summary
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.formats.libraries import describe, first_type
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import NO_TYPE, Columns


class Binder:
    """A DuckDB connection with empty tables, which tells types and computes constants."""

    def __init__(self, timezone: str) -> None:
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "python_enable_replacements": False, "threads": 1}
        )
        self._connection.execute(f"set timezone = {quoting.literal(timezone)}; set enable_progress_bar = false")
        self._kinds: dict[str, str | None] = {}

    def close(self) -> None:
        self._connection.close()

    def describe(self, sql: str, tables: Mapping[str, Columns]) -> dict[str, str]:
        """The names and types of a query's result. Raises QueryError for what DuckDB calls a mistake."""
        try:
            for table, columns in tables.items():
                items = ", ".join(f"{quoting.name(name)} {kind}" for name, kind in columns.items())
                self._connection.execute(f"create or replace table {quoting.name(table)} ({items})")
            return describe(self._connection, f"from ({sql}\n)")
        except duckdb.Error as error:
            raise QueryError(summary(error)) from None

    def kind(self, value: str, operands: Sequence[str], beside: str = "") -> str | None:
        """The type of an expression over the columns _0, _1 and so on, or None if DuckDB cannot bind it.

        :param operands: the types of those columns
        :param beside: a further FROM item, which may use them too
        """
        items = [f"{_null_of(kind)} as _{index}" for index, kind in enumerate(operands)]
        sql = f"select {value} from (select {', '.join(items) or 1})"
        if beside:
            sql += f", {beside}"
        if sql not in self._kinds:
            try:
                self._kinds[sql] = first_type(self._connection, sql)
            except duckdb.Error:
                self._kinds[sql] = None
        return self._kinds[sql]

    def constant(self, value: str) -> str | None:
        """The value of an expression without columns, as text. Raises QueryError if DuckDB cannot compute it."""
        try:
            text: str | None = self._connection.execute(f"select cast({value} as varchar)").fetchall()[0][0]
        except duckdb.Error as error:
            raise QueryError(summary(error)) from None
        return text


def _null_of(kind: str) -> str:
    if kind == NO_TYPE:
        return "null"
    if kind.startswith("STRUCT") and type_tree(kind).name == "TUPLE":
        return f"row({', '.join(_null_of(str(part)) for part in type_tree(kind).parts)})"
    return f"cast(null as {kind})"
