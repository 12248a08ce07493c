"""A store in PostgreSQL: `NAME` for readers, and `NAME__versions`, `NAME__ledger` and `NAME__current` behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from airflow_readiness_provider.backends.postgres import carried
from airflow_readiness_provider.backends.postgres.changes import change
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.ledger import PostgresLedger
from airflow_readiness_provider.backends.postgres.places import PostgresPlaces
from airflow_readiness_provider.backends.postgres.table import RealTable
from airflow_readiness_provider.backends.postgres.upgrade import Upgrade
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.backends.postgres.view import View
from airflow_readiness_provider.backends.postgres.warehouse import PostgresWarehouse
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.store import VersionStore
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as


class PostgresStore(VersionStore):
    """One asset's store in PostgreSQL. Readers query a view, or with `as_table` a real table."""

    def __init__(self, asset: AssetRef, table: str, database: Database, *, as_table: bool) -> None:
        name = TableName.parse(table)
        super().__init__(asset, name, PostgresWarehouse(database), lambda: PostgresWarehouse(database.another()))
        self._database = database
        self._versions = versions = PostgresVersions(self._versions.table, self._versions.warehouse, database)
        readers = RealTable if as_table else View
        self.ledger = PostgresLedger(name, versions, readers(asset, name, versions))
        self.places = PostgresPlaces(asset, name, self.ledger, versions)
        self.details = PostgresDetails(name.beside("details"), database)

    def _another(self) -> PostgresVersions:
        return PostgresVersions.on(self._versions.table, self._database.another())

    def check_publish(self, partition: Partition) -> None:
        """Refuse a publish that what readers query could not take, before anything is written."""
        self.ledger.readers.check_publish(self._database, partition)

    def check_version(self, entry: Entry) -> None:
        with reraise_as(InputError, f"{self._name.plain} does not take version {entry.version}"):
            if self.ledger.readers.is_ready(self._database, entry):
                # This only makes the statements.
                self.ledger.readers.swap(self._database, entry)

    def shown(self, key: str) -> int:
        return self.ledger.shown(key)

    def upgrade(self) -> int:
        """Bring a store that release 0.1 began to today's layout. Returns the number of tables that were merged."""
        with reraise_as(StoreError, f"Cannot upgrade {self._name.plain}"):
            return Upgrade(self._name, self._database, self._asset.partition_column).run()

    def commit(self, entry: Entry, guard: Guard) -> bool:
        return self.ledger.commit(entry, guard)

    def sync_readers(self, key: str) -> None:
        if (live := PartitionLog(self.ledger, self._asset.id, key).live()) and live.content:
            self.ledger.sync_readers(live)


@dataclass(frozen=True)
class PostgresDetails:
    """The versions' details, in a table that is made when the first text is written to it."""

    table: TableName
    database: Database

    def write(self, key: str, version: str, name: str, text: str) -> None:
        values = ", ".join(map(literal, (key, version, name, text)))
        insert = f"insert into {self.table} values ({values}) on conflict do nothing"
        with reraise_as(StoreError, f"Cannot write to {self.table.plain}"):
            try:
                self.database.execute(insert)
            except NoTableError:
                change(self.database, self.table, self._create)
                self.database.execute(insert)

    def read(self, key: str, version: str, name: str) -> str | None:
        found = self._if_made(f"select details from {self.table} where {_of(key, version)} and name = {literal(name)}")
        return str(found[0][0]) if found else None

    def versions(self, key: str) -> list[str]:
        found = self._if_made(f"select distinct version from {self.table} where partition = {literal(key)}")
        return [str(version) for (version,) in found]

    def delete(self, key: str, version: str) -> None:
        self._if_made(f"delete from {self.table} where {_of(key, version)}")

    def _create(self, database: Database) -> None:
        database.execute(
            f"create table if not exists {self.table} (partition text, version text, name text, details text not null, "
            "primary key (partition, version, name))"
        )
        ledger = replace(self.table, name=self.table.name.removesuffix("details") + "ledger")
        for statement in carried.owner(database, ledger, self.table):
            database.execute(statement)

    def _if_made(self, sql: str) -> Sequence[Sequence[Any]]:
        with reraise_as(StoreError, f"Cannot use {self.table.plain}"):
            try:
                return self.database.execute(sql).rows
            except NoTableError:
                return ()


def _of(key: str, version: str) -> str:
    return f"partition = {literal(key)} and version = {literal(version)}"
