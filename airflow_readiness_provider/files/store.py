"""A store of Parquet files: `data/KEY/VERSION/`, `ledger/KEY/` and the pointer `current/KEY.json`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.files.jobs import FilePlaces, stored_rows
from airflow_readiness_provider.files.ledger import FileDetails, FileLedger, pointer_to
from airflow_readiness_provider.files.ports import Blobs, Catalog
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard, Workspace
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import FileRows, Input

if TYPE_CHECKING:
    import pyarrow

    from airflow_readiness_provider.engine.session import Session


@dataclass(frozen=True)
class FileStore:
    """A store of Parquet files. It loads DuckDB and pyarrow only for rows, so that reading the ledger stays quick."""

    asset: AssetRef
    blobs: Blobs
    catalog: Catalog | None = None

    @property
    def ledger(self) -> FileLedger:
        return FileLedger(self.blobs)

    @property
    def details(self) -> FileDetails:
        return FileDetails(self.blobs)

    @property
    def places(self) -> FilePlaces:
        return FilePlaces(self.asset.id, self.blobs)

    @property
    def _lists_files(self) -> bool:
        return self.catalog is None or self.catalog.lists_files

    def table_setting(self) -> str | None:
        return None

    def check_table_gone(self, setting: str) -> None:
        """Its metadata tells, since this writer may have neither the table's library nor its catalog."""
        folder, removal = "_delta_log", "delete"
        if setting.startswith("iceberg"):
            folder, removal = "iceberg/metadata", "drop it from its catalog without a purge, and delete"
        if self.blobs.files(folder):
            raise ContractError(
                f"The store of {self.asset.id} keeps a table that this contract does not name, and would leave on old "
                f"rows. Give asset.store `{setting}`, or bring this worker's contract up to date. To give that table "
                f"up, {removal} {self.blobs.location(folder)}."
            )

    def shown(self, key: str) -> int:
        return self.ledger.pointed(key)

    @contextmanager
    def workspace(
        self, partition: Partition, inputs: Sequence[Input], known_types: dict[str, dict[str, str]]
    ) -> Iterator[Workspace]:
        from airflow_readiness_provider.engine.session import Session

        with Session(self.asset.partitioning.timezone, inputs, known_types, self.asset.hidden_columns) as session:
            yield self._workspace(partition, session)

    def _workspace(self, partition: Partition, session: Session) -> Workspace:
        from airflow_readiness_provider.files.workspace import FileWorkspace

        return FileWorkspace(self.asset, partition, self.blobs, session, in_place=self._lists_files)

    def commit(self, entry: Entry, guard: Guard) -> bool:
        return self.ledger.commit(entry, guard)

    def check_whole(self, entry: Entry) -> None:
        self.blobs.parquet(entry.content.files if entry.content else ())

    def sync_readers(self, key: str) -> None:
        log = PartitionLog(self.ledger, self.asset.id, key)
        self.blobs.point(key, lambda: pointer_to(log.live()))
        if self.catalog:
            self.catalog.follow(log.live)

    def rows(self, entries: Sequence[Entry]) -> FileRows:
        contents = [(entry.partition, entry.content) for entry in entries if entry.content]
        # An empty version may lack the columns that its neighbours have.
        return stored_rows(self.blobs, [each for each in contents if each[1].rows] or contents[-1:])

    def read(self, entry: Entry, *, quarantined: bool = False) -> pyarrow.RecordBatchReader:
        from airflow_readiness_provider.files.workspace import read_files

        content = entry.stored_content(quarantined)
        return read_files(self.blobs.parquet(content.quarantine_files) if quarantined else self.rows([entry]))

    def versions(self, key: str) -> list[str]:
        return self.blobs.folders(f"data/{key}")

    def delete(self, key: str, version: str) -> None:
        self.blobs.delete_folder(f"data/{key}/{version}")
