"""A store in PostgreSQL: `NAME` for readers, and `NAME__versions`, `NAME__ledger` and `NAME__current` behind it."""

from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.ledger import PostgresLedger
from airflow_readiness_provider.backends.postgres.logs import PostgresDetails
from airflow_readiness_provider.backends.postgres.table import RealTable
from airflow_readiness_provider.backends.postgres.upgrade import Upgrade
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.backends.postgres.view import View
from airflow_readiness_provider.backends.postgres.warehouse import PostgresWarehouse
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.store import VersionStore
from airflow_readiness_provider.sql.store.warehouse import reraise_as


class PostgresStore(VersionStore):
    def __init__(self, asset: AssetRef, table: str, database: Database, *, as_table: bool) -> None:
        name = TableName.parse(table)
        super().__init__(asset, name, PostgresWarehouse(database), lambda: PostgresWarehouse(database.another()))
        self._database = database
        self._versions = versions = PostgresVersions(self._versions.table, self._versions.warehouse, database)
        readers = RealTable if as_table else View
        self.ledger = PostgresLedger(asset, name, versions, readers(asset, name, versions))
        self.details = PostgresDetails(name.beside("details"), database)

    def _another(self) -> PostgresVersions:
        return PostgresVersions.on(self._versions.table, self._database.another())

    def check_publish(self, partition: Partition) -> None:
        """Refuse a publish that what readers query could not take, before anything is written."""
        self.ledger.readers.check_publish(self._database, partition)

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
