"""Builds one version in the table of versions, and runs queries over it and the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any, cast

from sqlglot import exp, parse_one

from airflow_readiness_provider import quoting
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.clipping import clip_condition
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.engine.staging import split_queries, staging_query
from airflow_readiness_provider.errors import InputError, QueryError
from airflow_readiness_provider.expressions.syntax import parse_sql
from airflow_readiness_provider.expressions.terms import STAGED, Measured, Term
from airflow_readiness_provider.expressions.tokens import Engine, names_in, scan
from airflow_readiness_provider.expressions.values import to_single
from airflow_readiness_provider.gates.built_in import added_key_type, added_partition_value
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import without_columns
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import (
    FAILED_GATES,
    PASSED,
    QUARANTINE,
    ROWS,
    Clip,
    Content,
    Input,
    QueryRows,
    Rows,
    SealedRows,
    TableRows,
)
from airflow_readiness_provider.schema.types import Columns, family, find, storable
from airflow_readiness_provider.sql.dialect.binder import Binder
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.places import SealsTables, gone
from airflow_readiness_provider.sql.store.versions import Versions, label, stored
from airflow_readiness_provider.sql.store.warehouse import (
    CopiesRows,
    HasShortcuts,
    NoTableError,
    Relation,
    VersionRows,
    Warehouse,
    reraise_as,
)


class Tables:
    """The tables that SQL can name. A query runs in the database if any of its tables is there, and else in DuckDB.

    DuckDB also binds each query against empty tables first. So the names and types of a result, and what counts as
    a mistake, are the same on every store.
    """

    def __init__(
        self, asset: AssetRef, name: TableName, warehouse: Warehouse, session: Session, inputs: Sequence[Input]
    ) -> None:
        self._asset, self._name, self._warehouse, self._session = asset, name, warehouse, session
        self._inputs = {each.name.lower(): each for each in inputs}
        self._there: dict[str, Relation] = {}
        self._copies: dict[str, Relation] = {}
        self._binder = Binder(asset.partitioning.timezone)

    def close(self) -> None:
        self._binder.close()

    def define(self, table: str, rows: Relation) -> None:
        self._there[table.lower()] = rows

    def holds(self, rows: Rows) -> bool:
        if not isinstance(rows, TableRows) or rows.conn_id != self._asset.store.conn_id:
            return False
        return not rows.changing or isinstance(self._warehouse, CopiesRows)

    def in_place(self, rows: Rows) -> Relation:
        assert isinstance(rows, TableRows)
        return rows.relation if isinstance(rows, VersionRows) else self._warehouse.pinned(rows.query)

    def _held_still(self, table: str) -> Rows:
        """An input in the database. One that may change is copied first, so that the sql and the gates read alike."""
        pinned = self._inputs[table]
        if isinstance(pinned.rows, TableRows) and pinned.rows.changing:
            assert isinstance(self._warehouse, CopiesRows)
            rows = replace(pinned.rows, query=self._warehouse.copied(pinned.rows.query), changing=False)
            self._inputs[table] = replace(pinned, rows=rows)
        return self._inputs[table].rows

    def columns(self, table: str) -> Columns:
        return self._relation(table.lower()).columns if self._is_there(table.lower()) else self._session.columns(table)

    def runs_there(self, query: exp.Expr) -> bool:
        return any(map(self._is_there, self._named(query)))

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        if not self.runs_there(query):
            return self._session.fetch(query)
        found = self.translated(query.sql("duckdb"))
        rows = self._warehouse.execute(found.sql).rows
        return [
            {
                name: _as_duckdb_gives(value, kind, self._asset.partitioning.zone)
                for (name, kind), value in zip(found.columns.items(), row, strict=True)
            }
            for row in rows
        ]

    def translated(self, sql: str) -> Relation:
        """`sql`, which has DuckDB's dialect and meaning, for the database."""
        query = parse_one(sql, "duckdb")
        names = self._named(query)
        columns = self._describe(sql, names)
        tables = {name: self._relation(name) if self._is_there(name) else self._copy(name, query) for name in names}
        sources = {name: (each.named(), each.columns) for name, each in tables.items()}
        return Relation(self._warehouse.translator.translate(query, sources, columns, self._binder), columns)

    def for_native(self, sql: str, *, gate: bool) -> dict[str, str]:
        """By name, a query in the database for each table that native SQL could mean."""
        visible = [name for name, each in self._inputs.items() if gate or not each.reference]
        engine = cast(Engine, self._warehouse.translator.dialect)
        named, spelled = names_in(sql, engine), {each.value for each in scan(sql, engine) if each.is_name}
        tables = {name: self._as_written(name) for name in (*visible, *[STAGED] * gate) if name in named}
        # On PostgreSQL a quoted name keeps its capitals.
        return tables | {
            each.name: tables[name] for name, each in self._inputs.items() if name in tables and each.name in spelled
        }

    def _as_written(self, table: str) -> str:
        if table == STAGED:
            return self._there[STAGED].as_written()
        pinned = self._inputs[table]
        if not self.holds(pinned.rows):
            if not self.columns(table):
                raise QueryError(without_columns(table))
            return self._copy(table, exp.select("*").from_(exp.table_(table))).as_written()
        with reraise_as(InputError, f"Cannot read input '{pinned.name}'"):
            still = self._held_still(table)
            assert isinstance(still, TableRows)
            rows = still.relation if isinstance(still, VersionRows) else self._warehouse.unchanged(still.query)
            return (self._clipped(pinned.name, rows, pinned.clip) if pinned.clip else rows).as_written()

    def _describe(self, sql: str, tables: Sequence[str]) -> dict[str, str]:
        shapes = {table: self.columns(table) for table in tables}
        for table, columns in shapes.items():
            if not columns:
                raise QueryError(without_columns(table))
        return self._binder.describe(sql, shapes)

    def _named(self, query: exp.Expr) -> list[str]:
        return sorted({table.name.lower() for table in query.find_all(exp.Table)} & {STAGED, *self._inputs})

    def _is_there(self, table: str) -> bool:
        return table in self._there or (table in self._inputs and self.holds(self._inputs[table].rows))

    def _relation(self, table: str) -> Relation:
        if table not in self._there:
            pinned = self._inputs[table]
            with reraise_as(InputError, f"Cannot read input '{pinned.name}'"):
                rows = self.in_place(self._held_still(table))
                self._there[table] = self._clipped(pinned.name, rows, pinned.clip) if pinned.clip else rows
        return self._there[table]

    def _clipped(self, table: str, rows: Relation, clip: Clip) -> Relation:
        within = clip_condition(
            table,
            rows.columns,
            clip,
            format_name=lambda name: f"c{list(rows.columns).index(name)}",
            cast=self._warehouse.translator.cast,
            measure=lambda items: self._warehouse.execute(f"select {items} from {rows.named()}").rows[0],
        )
        return replace(rows, sql=f"select * from {rows.named()} where {within}")

    def _copy(self, table: str, query: exp.Expr) -> Relation:
        """An input from elsewhere in a scratch table, with only the columns that the query could mean."""
        columns = {name: storable(kind) for name, kind in self._session.columns(table).items()}
        if not _takes_all_columns(query, table):
            words = {each.name.lower() for each in query.find_all(exp.Identifier)}
            columns = {name: kind for name, kind in columns.items() if name.lower() in words} or columns
        copy = self._copies.get(table)
        if copy is None or not columns.keys() <= copy.columns.keys():
            numbered = {f"c{index}": kind for index, kind in enumerate(columns.values())}
            scratch = self._warehouse.scratch(self._name, numbered)
            rows = f"select {', '.join(map(quoting.name, columns))} from {quoting.name(table)}"
            self._warehouse.load(scratch, {}, numbered, self._session, rows)
            copy = self._copies[table] = Relation(f"select * from {scratch}", columns)
        return copy


def _takes_all_columns(query: exp.Expr, table: str) -> bool:
    selects = (each.parent_select for each in query.find_all(exp.Table) if each.name.lower() == table)
    by_place = any(alias.columns for alias in query.find_all(exp.TableAlias))
    natural = any(join.method for join in query.find_all(exp.Join))
    return by_place or natural or any(select is None or select.is_star for select in selects)


def _as_duckdb_gives(value: Any, kind: str, zone: tzinfo) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(zone)
    if not isinstance(value, int | float | Decimal):
        return value
    if kind == "FLOAT":
        # It arrives as its shortest text, and the double nearest to that is another number.
        return to_single(float(value))
    if kind == "DOUBLE":
        return float(value)
    return int(value) if family(kind) == "integer" else value


class TableWorkspace:
    """Builds one version in the table of versions, and lets the gates read exactly those rows."""

    def __init__(
        self,
        asset: AssetRef,
        partition: Partition,
        versions: Versions,
        session: Session,
        tables: Tables,
        places: SealsTables,
    ) -> None:
        self._asset, self._partition, self._places = asset, partition, places
        self._all = self._versions = versions
        self._session, self._tables, self._warehouse = session, tables, versions.warehouse
        self._label, self._attempt = "", 1
        self._own_types: dict[str, str] | None = None
        self._replaces: str | None = None
        self._counted: tuple[Relation, int] | None = None

    def columns(self, table: str) -> Mapping[str, str]:
        return self._tables.columns(table)

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        return self._tables.fetch(query)

    def shortcuts(self, table: str, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        if table != STAGED or self._counted is None or not isinstance(self._warehouse, HasShortcuts):
            return {}
        return self._warehouse.shortcuts(self, *self._counted, terms)

    def fetch_native(self, sql: str) -> list[dict[str, Any]]:
        found = self._warehouse.read(sql, self._tables.for_native(sql, gate=True))
        return [dict(zip(found.names, row, strict=True)) for row in found.rows]

    def stage(self, version: str, rows: Rows) -> Content:
        self._label = version
        try:
            if isinstance(rows, SealedRows):
                return self._copy_sealed(version)
            if isinstance(rows, QueryRows) and rows.native:
                inputs = self._tables.for_native(rows.sql, gate=False)
                return self._insert_written(self._places.built(self._warehouse, self._partition, rows.sql, inputs))
            if self._tables.holds(rows):
                return self._insert(self._tables.in_place(rows))
            if isinstance(rows, QueryRows) and self._tables.runs_there(parse_sql(rows.sql)):
                return self._insert(self._tables.translated(rows.sql))
            return self._load(staging_query(self._session, self._asset, self._partition, rows))
        except QueryError as error:
            raise InputError(f"Cannot stage the rows to publish: {error}") from None

    def attach(self, entry: Entry) -> None:
        self._all.check_whole([entry])
        self._counted = None
        self._tables.define(STAGED, replace(self._all.of(entry), own_types=entry.stored_content(False).own_types))

    def quarantine(self, conditions: Mapping[str, exp.Expr]) -> Content:
        key, columns = self._partition.key, self.columns(STAGED)
        with reraise_as(InputError, "Cannot set the bad rows aside"):
            good, bad = (self._tables.translated(each.sql("duckdb")) for each in split_queries(conditions))
            named = {**columns, FAILED_GATES: "VARCHAR"}
            aside = self._versions.insert(key, self._label, QUARANTINE, Relation(bad.sql, named))
            count = self._versions.insert(key, self._label, PASSED, Relation(good.sql, columns))
            self._versions.delete_label(key, self._label, ROWS)
            return self._staged(PASSED, count, columns).model_copy(update={"quarantined": aside})

    def _copy_sealed(self, version: str) -> Content:
        key = self._partition.key
        self._attempt = self._places.next_attempt(key, version)
        self._label = label(version, self._attempt)
        try:
            return self._insert_written(self._places.written(self._warehouse, self._places.tables(key, version).sealed))
        except NoTableError:
            raise gone(key, version) from None

    def _insert_written(self, rows: Relation) -> Content:
        self._own_types, self._replaces = dict(rows.own_types or {}) or None, rows.replaces
        return self._store(Relation(rows.sql, {name: self._as_declared(rows, name) for name in rows.columns}))

    def _as_declared(self, rows: Relation, name: str) -> str:
        """A column has its declared type if the database, lacking that type, keeps it as this column is kept."""
        kind, translator = rows.columns[name], self._warehouse.translator
        declared = storable(self._asset.declared_types.get(name.lower(), kind))
        if declared == kind or (family(declared) != "integer" and declared != "JSON"):
            return kind
        if translator.type(declared) != translator.type(kind):
            return kind
        if declared == "JSON":
            return declared
        value = f"c{list(rows.columns).index(name)}"
        ends = self._warehouse.execute(f"select min({value}), max({value}) from {rows.named()}").rows[0]
        tests = " and ".join(f"try_cast({each or 0} as {declared}) is not null" for each in ends)
        return declared if self._session.connection.execute(f"select {tests}").fetchone() == (True,) else kind

    def _insert(self, rows: Relation) -> Content:
        return self._store(Relation(rows.sql, {name: storable(kind) for name, kind in rows.columns.items()}))

    def _store(self, rows: Relation) -> Content:
        asset, sql, columns = self._asset, rows.sql, dict(rows.columns)
        if asset.partitioning.partitioned and not find(asset.partition_column, columns):
            key = added_partition_value(asset, self._partition)
            columns[asset.partition_column] = added_key_type(asset)
            sql = f"select q.*, {key.sql(self._warehouse.translator.dialect)} from {rows.named()}"
        self._prepare(columns)
        count = self._versions.insert(self._partition.key, self._label, ROWS, Relation(sql, columns))
        return self._staged(ROWS, count, columns)

    def _load(self, query: str) -> Content:
        with reading("the rows to publish"):
            columns = {name: storable(kind) for name, kind in self._session.describe(query).items()}
        self._prepare(columns)
        fixed = {"_partition": self._partition.key, "_version": self._label, "_part": ROWS}
        count = self._warehouse.load(self._versions.table, fixed, stored(columns), self._session, query)
        return self._staged(ROWS, count, columns)

    def _prepare(self, columns: Columns) -> None:
        if len({name.lower() for name in columns}) < len(columns):
            raise InputError("Two columns of the rows to publish differ only in letter case. Rename one of them.")
        for name, own in columns.items():
            with reraise_as(InputError, f"Column '{name}' cannot be stored in {self._asset.store.address.table}"):
                self._warehouse.translator.type(own)
        kind = columns.get(find(self._asset.partition_column, columns) or "")
        dated = kind == "DATE" and self._asset.partitioning.grain == "day"
        self._versions = self._all.prepare(self._partition.key, self._label, columns, dated)

    def _staged(self, part: str, count: int, columns: Columns) -> Content:
        self._versions.refresh_statistics(self._partition.key, self._label, count)
        rows = self._versions.part(self._partition.key, self._label, part, columns)
        self._tables.define(STAGED, replace(rows, own_types=self._own_types))
        self._counted = rows, count
        return Content(
            rows=count, columns=dict(columns), attempt=self._attempt, own_types=self._own_types, replaces=self._replaces
        )
