"""Runs `dialect: native` queries: on a table store's own engine, or else in DuckDB."""

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions.parse import Scope
from airflow_readiness_provider.expressions.tokens import names_in
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.messages import without_columns

ELSEWHERE = (
    "native SQL runs only in its store's database, and this run has none. Try it on a test database with "
    "`readiness publish --shadow`"
)


@runtime_checkable
class RunsNative(Protocol):
    """An engine whose own dialect is not DuckDB's."""

    def fetch_native(self, sql: str) -> list[dict[str, Any]]:
        """Run a query as it is written, over `staged` and the inputs, and let it write nothing."""


def fetch_native(engine: Engine, scope: Scope, sql: str) -> list[dict[str, Any]]:
    if scope.native == "duckdb":
        return engine.fetch(exp.select("*").from_(exp.Var(this=for_duckdb(engine, sql, scope.inputs))))
    if not isinstance(engine, RunsNative):
        raise QueryError(ELSEWHERE)
    return engine.fetch_native(sql)


def for_duckdb(engine: Engine, sql: str, inputs: Iterable[str]) -> str:
    """A FROM item for the query's result, with the inputs that it names opened. `query` takes nothing but a SELECT."""
    named = names_in(sql, "duckdb")
    for name in inputs:
        if name.lower() in named and not engine.columns(name):
            raise QueryError(without_columns(name))
    return f"query({quoting.literal(sql)})"
