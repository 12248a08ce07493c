"""What a table store needs from its database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import pyarrow
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import QueryError, ReadinessError
from airflow_readiness_provider.expressions.terms import Measured, Term
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.schema.rows import TableRows
from airflow_readiness_provider.schema.types import Columns, find
from airflow_readiness_provider.sql.dialect.translate import Translator
from airflow_readiness_provider.sql.names import TableName


class NoTableError(QueryError):
    """A statement names a table that does not exist."""


@dataclass(frozen=True)
class Result:
    """A statement's result. `count` is the number of rows written, and `types` are the engine's own."""

    rows: Sequence[Sequence[Any]] = ()
    count: int = 0
    names: Sequence[str] = ()
    types: Sequence[str] = ()


@dataclass(frozen=True)
class Relation:
    """A query in the engine's own dialect, whose columns are `columns` in this order.

    `own_types` are those that a job or native SQL gave the columns, in the engine's spelling, where they are known.
    `replaces` is the fingerprint of the live rows from which a script started.
    """

    sql: str
    columns: Columns
    own_types: Mapping[str, str] | None = None
    replaces: str | None = None

    def as_written(self) -> str:
        """A query for native SQL, which has the columns under their names and in their own types."""
        items = []
        for index, name in enumerate(self.columns):
            own = (self.own_types or {}).get(name)
            items.append(f"{f'cast(c{index} as {own})' if own else f'c{index}'} as {quoting.name(name)}")
        return f"select {', '.join(items)} from {self.named()}"

    def named(self, alias: str = "q") -> str:
        """For a FROM clause, with the columns as c0, c1 and so on."""
        return f"({self.sql}) as {alias}({', '.join(f'c{index}' for index in range(len(self.columns)))})"


class Warehouse(Protocol):
    """A database session. Methods raise QueryError if the statement is at fault, else AccessError or StoreError."""

    @property
    def translator(self) -> Translator: ...

    def execute(self, sql: str) -> Result: ...

    def pinned(self, query: exp.Query) -> Relation:
        """The rows of a source's query, which selects all columns of one of this database's tables."""

    def unchanged(self, query: exp.Query) -> Relation:
        """The same for native SQL. The values keep the database's own types, whatever `columns` calls them."""

    def read(self, sql: str, tables: Mapping[str, str]) -> Result:
        """Run a user's query `with_tables`, and let it write nothing."""

    def prepare(self, versions: TableName, key: str, columns: Columns, dated: bool) -> TableName:
        """Make `versions` ready for these stored columns in this partition, and give the table to stage in.

        :param dated: whether the partition column holds the key as a DATE
        """

    def refresh_statistics(self, table: TableName) -> None:
        """Rows were written to the table, and are about to be queried."""

    def scratch(self, beside: TableName, columns: Columns) -> TableName:
        """A new table that lasts until `close`."""

    def load(self, table: TableName, fixed: Mapping[str, str], columns: Columns, session: Session, query: str) -> int:
        """Write the rows of DuckDB's `query` to `columns`, and the texts of `fixed` beside each."""

    def unload(self, rows: Relation) -> Iterator[pyarrow.RecordBatch]:
        """The rows as texts that DuckDB can cast: bytes in hex, and nested values as JSON."""

    def cancel(self) -> None: ...

    def close(self) -> None: ...


@runtime_checkable
class HasShortcuts(Protocol):
    """A warehouse that can answer some terms faster than by the plain scan."""

    def shortcuts(self, engine: Engine, rows: Relation, count: int, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        """Exactly what the scan would give, for any of the bound `terms` over the `count` staged `rows`."""


@runtime_checkable
class CopiesRows(Protocol):
    """A warehouse that can copy a table of its own exactly, whatever its types."""

    def copied(self, query: exp.Query) -> exp.Query:
        """A query for the rows that a source's query has now. They last until `close`."""


def with_tables(tables: Mapping[str, str], sql: str, hint: str = "") -> str:
    """The query `sql`, in which each of these names means its own query. No name hides a table from those.

    :param hint: what the engine needs in a WITH clause to plan each query where it is used
    """
    if not tables:
        return sql
    hidden = {name: f"_readiness_table_{index}" for index, name in enumerate(tables)}
    clauses = [f"{hidden[name]} as {hint}({query})" for name, query in tables.items()]
    clauses += [f"{quoting.name(name)} as {hint}(select * from {hidden[name]})" for name in tables]
    return f"with {', '.join(clauses)} select * from ({sql}) as _readiness_query"


def table_of(query: exp.Query) -> exp.Table:
    return next(query.find_all(exp.Table))


def resolved(query: exp.Query, names: Sequence[str]) -> exp.Expr:
    """The query with its columns spelled as its table spells them."""

    def spelled(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        return exp.column(node.name if node.name in names else find(node.name, names) or node.name, quoted=True)

    return query.transform(spelled)


@contextmanager
def reraise_as(error: type[ReadinessError], what: str, caught: type[Exception] = QueryError) -> Iterator[None]:
    """Only a gate has a use for a QueryError. Elsewhere the rows are at fault, or the store is."""
    try:
        yield
    except caught as cause:
        raise error(f"{what}: {cause}") from None


@dataclass(frozen=True)
class VersionRows(TableRows):
    """Rows that bring their recorded names and types, of which the database knows less."""

    relation: Relation
