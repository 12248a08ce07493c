"""Places on a database whose changes of tables are not transactions. Notes beside the ledger keep track of them."""

from abc import abstractmethod
from dataclasses import replace
from itertools import count

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import QueryError, ReadinessError, StoreError
from airflow_readiness_provider.files.ledger import FileLedger
from airflow_readiness_provider.files.ports import Texts
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Place
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.places import Labelled, TablePlaces, already_sealed, gone, not_written
from airflow_readiness_provider.sql.store.warehouse import reraise_as

_FOLDER = "data/_places"


class NotedPlaces(TablePlaces):
    """A place's first note is written before its table is made, and removed after it, so `gc` misses none."""

    def __init__(self, asset: AssetRef, name: TableName, notes: Texts, versions: Labelled) -> None:
        super().__init__(asset, name, FileLedger(notes), versions)
        self._notes = notes

    @abstractmethod
    def create(self, table: TableName, partition: Partition) -> None:
        """Create a table with the target's columns and the declared ones, unless there are none."""

    @abstractmethod
    def rows_in(self, table: TableName) -> int: ...

    @abstractmethod
    def rename(self, table: TableName, to: TableName) -> None: ...

    @abstractmethod
    def remove(self, table: TableName, kind: str) -> None: ...

    @abstractmethod
    def named_like(self, table: TableName) -> dict[str, str]:
        """The relations whose names begin as this one's does, each with its kind: `table` or `view`."""

    @abstractmethod
    def spelled(self, table: TableName) -> str:
        """The table's whole name, with quotes only where the database needs them."""

    def open(self, partition: Partition, version: str) -> Place:
        tables = self.tables(partition.key, version)
        with reraise_as(StoreError, f"Cannot make {tables.open.plain}"):
            found = self.named_like(tables.open)
            if tables.sealed.name in found:
                raise already_sealed(partition, version)
            self._notes.create(f"{_FOLDER}/{partition.key}/{version}/0", "")
            for name, kind in found.items():
                self.remove(replace(tables.open, name=name), kind)
            self.create(tables.open, partition)
            return Place(table=self.spelled(tables.open))

    def empty(self, partition: Partition, version: str) -> None:
        self.open(partition, version)

    def count(self, partition: Partition, version: str) -> int:
        table = self.tables(partition.key, version).open
        with reraise_as(StoreError, f"Cannot read {table.plain}"):
            return self.rows_in(table) if table.name in self.named_like(table) else 0

    def seal(self, partition: Partition, version: str) -> None:
        tables = self.tables(partition.key, version)
        with reraise_as(StoreError, f"Cannot seal {tables.open.plain}"):
            found = self.named_like(tables.open)
            if tables.sealed.name in found:
                return
            if found.get(tables.open.name) != "table":
                raise self._missing(partition, version) or not_written(tables.open)
            try:
                self.rename(tables.open, tables.sealed)
            except (QueryError, StoreError) as error:
                # Another try may have come first, or the reply was lost.
                if not self.is_sealed(partition, version):
                    raise self._missing(partition, version) or error from None

    def is_sealed(self, partition: Partition, version: str) -> bool:
        sealed = self.tables(partition.key, version).sealed
        with reraise_as(StoreError, f"Cannot use {self.name.plain}"):
            return sealed.name in self.named_like(sealed)

    def next_attempt(self, key: str, version: str) -> int:
        folder = f"{_FOLDER}/{key}/{version}"
        # The notes go after the sealed table. So a number that is given twice finds no table to copy.
        return next(each for each in count(1) if self._notes.create(f"{folder}/{each}", ""))

    def versions(self, key: str) -> list[str]:
        return self._notes.folders(f"{_FOLDER}/{key}")

    def drop(self, key: str, version: str) -> None:
        tables = self.tables(key, version)
        with reraise_as(StoreError, f"Cannot drop {tables.open.plain}"):
            for name, kind in self.named_like(tables.open).items():
                self.remove(replace(tables.open, name=name), kind)
        self._notes.delete_folder(f"{_FOLDER}/{key}/{version}")

    def _missing(self, partition: Partition, version: str) -> ReadinessError | None:
        """The error for a place that is gone because its version is no longer staged."""
        entry = PartitionLog(self._ledger, self.asset.id, partition.key).describing(version)
        if entry and entry.kind == "staged":
            return None
        return gone(partition.key, version)
