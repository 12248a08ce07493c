"""What every use case on an asset needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from airflow_readiness_provider.model.alerts import Alert
from airflow_readiness_provider.model.asset import Asset
from airflow_readiness_provider.model.asset_log import ASSET_LOG
from airflow_readiness_provider.model.contract import Contract
from airflow_readiness_provider.model.ledger import Author, Change, Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.ports import Adapters, Store
from airflow_readiness_provider.workflows.logs import AssetLog, PartitionLog


def utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class AssetContext:
    """A contract, its adapters, and who is acting. `notify` delivers an alert and never raises."""

    contract: Contract
    adapters: Adapters
    author: Author
    now: Callable[[], datetime] = utc_now
    notify: Callable[[Alert], None] = lambda alert: None

    @property
    def asset(self) -> Asset:
        return self.contract.asset

    @cached_property
    def store(self) -> Store:
        return self.adapters.store(self.asset)

    @property
    def asset_log(self) -> AssetLog:
        return AssetLog(self.store.ledger, self.asset.id)

    def log(self, partition: Partition) -> PartitionLog:
        return PartitionLog(self.store.ledger, self.asset.id, partition.key)

    def record(self, partition: Partition, change: Change) -> Entry:
        return self.log(partition).append(change, self.author, self.now())

    def recorded_partitions(self) -> list[Partition]:
        """Every partition that has a log, oldest first. The cost grows with their number."""
        return sorted(self.asset.partitioning.parse(name) for name in self.store.ledger.logs() if name != ASSET_LOG)
