"""What readers query by default: a view that joins the versions to the pointers.

It shows each column in a type in which every live value reads as it was published.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres import carried
from airflow_readiness_provider.backends.postgres.changes import columns_in, columns_read, exists, oid
from airflow_readiness_provider.backends.postgres.database import Database, DependedOnError
from airflow_readiness_provider.backends.postgres.ledger import Logs
from airflow_readiness_provider.backends.postgres.types import to_duckdb
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.backends.postgres.view_columns import Column, ColumnResolver, recorded_type, view_type
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, DamagedLedgerError, InputError
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import QUARANTINE
from airflow_readiness_provider.schema.types import find, widened_type
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.targets import shown_columns
from airflow_readiness_provider.sql.store.versions import Versions, columns_of

ViewColumns = dict[str, Column]
"""In order, by name in lower case."""


@dataclass(frozen=True)
class View:
    """The store's view. `NAME__columns` lists what has been live, so a rejected version never changes the view."""

    copies_rows: ClassVar[bool] = False
    asset: AssetRef
    name: TableName
    versions: Versions

    def check_publish(self, database: Database, partition: Partition) -> None:
        self._exists(database)

    def is_ready(self, database: Database, entry: Entry) -> bool:
        """Raises InputError if no change of the view could make it so."""
        if not self._exists(database):
            return False
        if not database.execute(f"select from {self.name.beside('current')} limit 1").count:
            return False
        columns = self._columns(database)
        return self._with_version(self._resolver(database, entry), columns, entry) == columns

    def is_intact(self, database: Database, entry: Entry) -> bool:
        if not self._exists(database):
            return False
        columns, resolver = self._columns(database), self._resolver(database, entry)
        for name in shown_columns(self.asset, entry):
            kind, column = columns_of(entry)[name], columns.get(name.lower())
            if column is None or (kind not in column.stored and resolver.has_own_values(name)):
                return False
        return True

    def filtered_columns(self, entry: Entry) -> list[str]:
        name = find(self.asset.partition_column, columns_of(entry))
        if name is None or not self.asset.partitioning.partitioned:
            return []
        kind = columns_of(entry)[name]
        return [] if Column(name, view_type(kind), (kind,)).is_key(self.asset) else [stored_name(name, kind)]

    def make_ready(self, database: Database, entry: Entry) -> None:
        """Whatever the pointers or `NAME__columns` have lost is first taken from the ledger."""
        is_there = self._exists(database)
        self._restore_pointers(database, entry, strict=not is_there)
        before, resolver = self._columns(database), self._resolver(database, entry)
        after = dict(before)
        for name, kind in Logs(self.name, database).live_columns(excluding=entry.partition):
            after[name.lower()] = resolver.with_others(after.get(name.lower()), name, kind, widened_type(kind))
        after = self._with_version(resolver, after, entry)
        if not is_there or after != before:
            self._define(database, before if is_there else {}, after)
            self._record(database, after)

    def swap(self, database: Database, entry: Entry) -> list[str]:
        """Moving the pointer is all that it takes."""
        return []

    def _exists(self, database: Database) -> bool:
        ours = (
            "select from pg_rewrite r join pg_depend d on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid "
            f"where r.ev_class = {oid(self.name)} and d.refobjid = {oid(self.name.beside('current'))}"
        )
        ((taken, is_ours),) = database.execute(f"select {oid(self.name)} is not null, exists ({ours})").rows
        if taken and not is_ours:
            raise ContractError(
                f"{self.name.plain} exists and is not this store's view. To replace partitions in a real table, set "
                "'mode: table'. Otherwise rename it, and take its rows in with `readiness adopt`."
            )
        return bool(taken)

    def _resolver(self, database: Database, entry: Entry) -> ColumnResolver:
        versions = PostgresVersions.on(self.versions.table, database)
        return ColumnResolver(self.asset, self.name, versions, entry, self._live_rows)

    def _with_version(self, resolver: ColumnResolver, columns: ViewColumns, entry: Entry) -> ViewColumns:
        found = dict(columns)
        for name, shown in shown_columns(self.asset, entry).items():
            found[name.lower()] = resolver.with_own(found.get(name.lower()), name, shown)
        return found

    def _columns(self, database: Database) -> ViewColumns:
        """The view's columns. Those of a view that is gone are as `NAME__columns` recorded them."""
        record = self.name.beside("columns")
        listed: dict[str, list[Sequence[str]]] = {}
        if exists(database, record):
            for row in database.execute(f"select name, stored, shown from {record} order by position").rows:
                listed.setdefault(row[0].lower(), []).append(row)
        types = columns_in(database, self.name)
        if not types:
            return {
                name: Column(rows[0][0], recorded_type([row[2] for row in rows]), tuple(row[1] for row in rows))
                for name, rows in listed.items()
            }
        sources, columns = columns_read(database, self.name, self.versions.table), {}
        for name, kind in types.items():
            column = Column(name, kind, tuple(row[1] for row in listed.get(name.lower(), ())))
            if not column.is_key(self.asset):
                # The record counts only as far as the view bears it out.
                column = Column(name, kind, tuple(each for each in column.stored if stored_name(name, each) in sources))
            columns[name.lower()] = column
        return columns

    def _record(self, database: Database, columns: ViewColumns) -> None:
        record, steps = self.name.beside("columns"), []
        if not exists(database, record):
            steps.append(
                f"create table {record} (position integer generated always as identity primary key, "
                "name text not null, stored text not null, shown text not null)"
            )
            steps += carried.owner(database, self.name.beside("ledger"), record)
        rows = ((each.name, kind, to_duckdb(each.type)) for each in columns.values() for kind in each.stored)
        values = ", ".join(f"({', '.join(map(quoting.literal, row))})" for row in rows)
        steps += [f"delete from {record}", f"insert into {record} (name, stored, shown) values {values}"]
        database.execute("; ".join(steps))

    def _restore_pointers(self, database: Database, entry: Entry, strict: bool) -> None:
        """A new view must show every partition, so for it a log that cannot tell what is live is an error."""
        logs = Logs(self.name, database)
        for key in logs.without_pointer():
            if key in (ASSET_LOG, entry.partition):
                continue
            try:
                live = logs.live(key)
            except DamagedLedgerError:
                if strict:
                    raise
                continue
            if live and live.content:
                database.execute(logs.pointing(live))

    def _live_rows(self, key_type: str) -> str:
        """FROM and WHERE for the rows that readers see, as `v`, with their pointers as `c`."""
        return (
            f"from {self.versions.table} as v join {self.name.beside('current')} as c "
            f"on v._partition = cast(c.partition as {key_type}) and v._version = c.version "
            f"where v._part <> '{QUARANTINE}'"
        )

    def _define(self, database: Database, before: ViewColumns, after: ViewColumns) -> None:
        held = columns_in(database, self.versions.table)
        items = ", ".join(f"{self._value(each, held)} as {quoting.name(each.name)}" for each in after.values())
        query = f"select {items} {self._live_rows(held['_partition'])}"
        create = f"create or replace view {self.name}{carried.options(database, self.name)} as {query}"
        retyped = next((name for name, column in before.items() if after[name].type != column.type), None)
        if not before:
            database.execute("; ".join([create, *carried.owner(database, self.name.beside("ledger"), self.name)]))
            return
        if retyped is None:
            database.execute(create)
            return
        names = [each.name for each in after.values()]
        kept = [
            *carried.access(database, self.name, self.name, names),
            *carried.comments(database, "view", self.name, names),
            *carried.rules(database, self.name),
        ]
        try:
            database.execute("; ".join([f"drop view {self.name}", create, *kept]))
        except DependedOnError as error:
            old, new = before[retyped], after[retyped]
            raise InputError(
                f"Column '{old.name}' is {old.type} in the view {self.name.plain}, and this version needs "
                f"{new.type}. PostgreSQL cannot change that while {error}. Cast the column in the contract's "
                "sql, or drop what depends on the view, publish, and create it again."
            ) from None

    def _value(self, column: Column, held: dict[str, str]) -> str:
        if column.is_key(self.asset):
            # A built-in gate proved the two equal, and a filter on this one reads a single partition.
            return "v._partition" if column.type == held["_partition"] else f"cast(c.partition as {column.type})"
        sources = {stored_name(column.name, kind): kind for kind in column.stored}
        values = [column.converted(f"v.{quoting.name(each)}", kind) for each, kind in sources.items() if each in held]
        if len(values) > 1:
            return f"coalesce({', '.join(values)})"
        return values[0] if values else f"cast(null as {column.type})"
