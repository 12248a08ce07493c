"""What every use case on an asset needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from airflow_readiness_provider.errors import FrozenError
from airflow_readiness_provider.model.alerts import Alert
from airflow_readiness_provider.model.asset import Asset
from airflow_readiness_provider.model.asset_log import ASSET_LOG, AssetEntry, AssetState, OwedCallback
from airflow_readiness_provider.model.contract import Contract
from airflow_readiness_provider.model.ledger import MAKES_LIVE, Author, Change, Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.ports import Adapters, Store
from airflow_readiness_provider.workflows.logs import AssetLog, PartitionLog


def utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class AssetContext:
    """A contract, its adapters, and who is acting. `notify` says whether an alert was delivered, and never raises."""

    contract: Contract
    adapters: Adapters
    author: Author
    now: Callable[[], datetime] = utc_now
    notify: Callable[[Alert], bool] | None = None

    @property
    def asset(self) -> Asset:
        return self.contract.asset

    @cached_property
    def store(self) -> Store:
        return self.adapters.store(self.asset)

    @property
    def asset_log(self) -> AssetLog:
        return AssetLog(self.store.ledger, self.asset.id)

    def partition(self, key: str) -> Partition:
        return self.asset.partitioning.parse(key)

    def log(self, partition: Partition) -> PartitionLog:
        return PartitionLog(self.store.ledger, self.asset.id, partition.key)

    def record(self, partition: Partition, change: Change) -> Entry:
        """Every change to a partition passes here. A rollback is the one swap that a freeze allows."""
        if change.kind in MAKES_LIVE:
            if change.kind != "rolled_back" and (freeze := self.asset_log.state().freeze):
                raise FrozenError(
                    f"{self.asset.id} is {freeze.describe()}. Write a shadow for now, or run `readiness release`."
                )
            self._owe_callbacks(partition)
        return self.log(partition).append(change, self.author, self.now())

    def _owe_callbacks(self, partition: Partition) -> None:
        """The debt is recorded before the commit, so that a crash right after it loses no callback."""
        owed = [OwedCallback(partition=partition.key, name=name, since=self.now()) for name in self.asset.callbacks]

        def update(state: AssetState) -> AssetState:
            return state.but(callbacks=(*(each for each in state.callbacks if each.partition != partition.key), *owed))

        if owed:
            self.note("callbacks_owed", update, partition=partition.key)

    def note(
        self,
        kind: str,
        update: Callable[[AssetState], AssetState | None],
        *,
        partition: str | None = None,
        reason: str | None = None,
        **details: Any,
    ) -> AssetEntry | None:
        """Append to the asset's log, unless `update` gives None."""
        return self.asset_log.append(
            kind, update, self.author, self.now(), partition=partition, reason=reason, details=details
        )

    def recorded_partitions(self) -> list[Partition]:
        """Every partition that has a log, oldest first. The cost grows with their number."""
        return sorted(self.partition(name) for name in self.store.ledger.logs() if name != ASSET_LOG)

    def recorded_ends(self) -> list[Partition]:
        """The first and the last partition that have a log, or neither. Keys sort as their partitions do."""
        keys = [name for name in self.store.ledger.logs() if name != ASSET_LOG]
        return [self.partition(min(keys)), self.partition(max(keys))] if keys else []
