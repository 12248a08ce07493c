"""What every table store does alike: staging, reading and deleting versions. The ledger and the swap are its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from weakref import WeakSet

import pyarrow
from sqlglot import exp

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.ports import Workspace
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import Input
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.places import SealsTables
from airflow_readiness_provider.sql.store.texts import typed
from airflow_readiness_provider.sql.store.versions import Part, Versions
from airflow_readiness_provider.sql.store.warehouse import Relation, VersionRows, Warehouse, reraise_as
from airflow_readiness_provider.sql.store.workspace import Tables, TableWorkspace


class VersionStore:
    """The base of a store whose database runs the gates. `connect` gives further sessions like `own`."""

    places: SealsTables

    def __init__(self, asset: AssetRef, name: TableName, own: Warehouse, connect: Callable[[], Warehouse]) -> None:
        self._asset, self._name, self._connect = asset, name, connect
        self._sessions: WeakSet[Warehouse] = WeakSet([own])
        self._versions = Versions(name.beside("versions"), own)

    def _open(self) -> Versions:
        """The versions in a new session, which the caller closes."""
        versions = self._another()
        self._sessions.add(versions.warehouse)
        return versions

    def _another(self) -> Versions:
        return Versions(self._versions.table, self._connect())

    @contextmanager
    def workspace(
        self, partition: Partition, inputs: Sequence[Input], known_types: dict[str, dict[str, str]]
    ) -> Iterator[Workspace]:

        asset, versions = self._asset, self._open()
        with (
            closing(versions.warehouse),
            Session(asset.partitioning.timezone, inputs, known_types, asset.hidden_columns) as session,
            closing(Tables(asset, self._name, versions.warehouse, session, inputs)) as tables,
        ):
            yield TableWorkspace(asset, partition, versions, session, tables, self.places)

    def check_whole(self, entry: Entry) -> None:
        self._versions.check_whole([entry])

    def rows(self, entries: Sequence[Entry]) -> VersionRows:
        self._versions.check_whole(entries)
        relation = self._versions.union(entries)
        own_types = [each.content.own_types for each in entries if each.content and each.rows]
        if own_types and all(each == own_types[0] for each in own_types):
            relation = replace(relation, own_types=own_types[0])

        def recount(count: int) -> None:
            if count != sum(each.rows for each in entries):
                raise StoreError(f"A version in {self._versions.table.plain} was removed as it was read. Run again.")

        query = exp.select("*").from_(exp.Var(this=relation.named()))
        return VersionRows(self._asset.store.conn_id or "", query, lambda: self._stream(relation, recount), relation)

    def read(self, entry: Entry, *, quarantined: bool = False) -> pyarrow.RecordBatchReader:
        entry.stored_content(quarantined)
        versions = self._versions
        versions.check_whole([entry], quarantined)
        recount = partial(Part.of(entry, quarantined).check_count, table=versions.table)
        return self._stream(versions.of(entry, quarantined), recount)

    def _stream(self, rows: Relation, recount: Callable[[int], None]) -> pyarrow.RecordBatchReader:

        def batches() -> Iterator[pyarrow.RecordBatch]:
            count = 0
            with (
                closing(self._open().warehouse) as warehouse,
                reraise_as(StoreError, f"Cannot read {self._name.plain}"),
            ):
                for batch in warehouse.unload(rows):
                    count += batch.num_rows
                    yield batch
            recount(count)

        return typed(batches(), rows.columns)

    def versions(self, key: str) -> list[str]:
        return self.places.all_versions(key)

    def delete(self, key: str, version: str) -> None:
        self.places.delete_version(key, version)

    def cancel(self) -> None:
        for each in list(self._sessions):
            each.cancel()
