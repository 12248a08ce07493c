"""A folder or S3 store whose live files are also a Delta or an Iceberg table."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from airflow_readiness_provider.errors import ContractError, StoreError
from airflow_readiness_provider.files.store import FileStore
from airflow_readiness_provider.files.tables.errors import needing_extra
from airflow_readiness_provider.files.tables.ports import TableFormat
from airflow_readiness_provider.ledger.asset_log import AssetLog, recorded_keys
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard, Workspace
from airflow_readiness_provider.partitioning.partitions import Partition

if TYPE_CHECKING:
    from airflow_readiness_provider.engine.session import Session
    from airflow_readiness_provider.files.tables.follower import Follower

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableStore(FileStore):
    """A store with a table. Only writers open the table, so that readers need neither its library nor its catalog."""

    open_table: Callable[[], TableFormat] = field(kw_only=True)
    setting: str = field(kw_only=True)

    @cached_property
    def _follower(self) -> Follower:
        from airflow_readiness_provider.files.tables.follower import Follower

        with needing_extra("store.{extra}", ContractError):
            return Follower(self.asset, self.blobs, self.open_table())

    def table_setting(self) -> str:
        return self.setting

    def _workspace(self, partition: Partition, session: Session) -> Workspace:
        from airflow_readiness_provider.files.tables.workspace import LakeWorkspace

        return LakeWorkspace(self.asset, partition, self.blobs, session, lambda: self._follower)

    def shown(self, key: str) -> int:
        snapshot = self._follower.load()
        return max(super().shown(key), snapshot.shown(key) if snapshot else 0)

    def check_publish(self, partition: Partition) -> None:
        self._follower.load()

    def check_version(self, entry: Entry) -> None:
        self._follower.check_version(entry)

    def commit(self, entry: Entry, guard: Guard) -> bool:
        self.check_version(entry)
        return super().commit(entry, guard)

    def sync_readers(self, key: str) -> None:
        """The writer that makes the table also brings in the partitions that the store already has."""
        super().sync_readers(key)
        if not self._follow(key):
            return
        for other in recorded_keys(self.ledger):
            try:
                self._follow(other)
            except StoreError as error:
                log.error("%s is missing from the new table. %s Then run `readiness gc`.", other, error)

    def _follow(self, key: str) -> bool:
        return self._follower.follow(PartitionLog(self.ledger, self.asset.id, key).live, self._is_remembered)

    def _is_remembered(self) -> bool:
        """No table is made before the asset's log stops the writers that do not know of it."""
        return AssetLog(self.ledger, self.asset).state().table == self.setting

    def compact(self, key: str) -> None:
        """The table's files are the versions' own, which are never rewritten."""

    def expire_snapshots(self, older_than: timedelta) -> None:
        self._follower.table.expire_snapshots(older_than)
