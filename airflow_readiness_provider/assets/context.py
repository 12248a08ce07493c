"""`AssetContext`: an open asset, through which every use case reads and writes its ledger."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from threading import Event
from typing import Any

from airflow_readiness_provider.assets.tables import unclaimed_table
from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.notifications import Alert
from airflow_readiness_provider.errors import FrozenError
from airflow_readiness_provider.ledger.asset_log import AssetLog, identity_of, outermost, partition_named, recorded_keys
from airflow_readiness_provider.ledger.asset_state import AssetEntry, AssetState, EventKind, Identity, OwedCallback
from airflow_readiness_provider.ledger.entries import MAKES_LIVE, Author, Change, Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Adapters, Guard, Store, unguarded
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.check import InputRequirements, check
from airflow_readiness_provider.readiness.pinned import PinnedInput, pinned_inputs
from airflow_readiness_provider.readiness.reports import Report


@dataclass(frozen=True)
class AssetContext:
    """A contract, its adapters, and who is acting.

    :param notify: says whether an alert was delivered, and never raises
    :param emits_events: the acting task emits the asset events of its swaps, so the sweep need not
    :param runs_callbacks: false in a process that may not run users' code, which leaves them to the next sweep
    :param precondition: raises if the asset's state is no longer that on which a person's decision was made
    """

    contract: Contract
    adapters: Adapters
    author: Author
    now: Callable[[], datetime] = utc_now
    notify: Callable[[Alert], bool] | None = None
    emits_events: bool = False
    runs_callbacks: bool = True
    precondition: Callable[[AssetState], None] = lambda state: None
    _state_at_opening: list[AssetState] = field(default_factory=list, init=False, repr=False, compare=False)
    _table_claimed: Event = field(default_factory=Event, init=False, repr=False, compare=False)

    @property
    def asset(self) -> Asset:
        return self.contract.asset

    @cached_property
    def store(self) -> Store:
        return self.adapters.store(self.asset)

    @cached_property
    def asset_log(self) -> AssetLog:
        return AssetLog(self.store.ledger, self.asset)

    def check_store(self) -> Identity | None:
        """Raise ContractError unless the store is this asset's, with this grain and zone. Gives what it records."""
        return self.opening_state().identity

    def opening_state(self) -> AssetState:
        """The asset's state as this context first read it."""
        # In Python 3.11, a cached_property has one lock for all instances, so a hanging store would hold up the rest.
        if not self._state_at_opening:
            self._state_at_opening.append(self.asset_log.state())
        return self._state_at_opening[0]

    def partition(self, key: str) -> Partition:
        return self.asset.partitioning.parse(key)

    def log(self, partition: Partition) -> PartitionLog:
        self.check_store()
        return PartitionLog(self.store.ledger, self.asset.id, partition.key)

    def check_inputs(self, partition: Partition) -> Report:
        """The verdict on each input of the partition, as they are now."""
        return check(InputRequirements.of(self.contract), partition, self.adapters, self.now())

    def pinned_inputs(self, entry: Entry) -> list[PinnedInput]:
        return pinned_inputs(InputRequirements.of(self.contract), entry.inputs)

    def claim_store(self) -> None:
        """Record the asset, its grain, its zone and its table in the store, before anything else is written."""
        own = identity_of(self.asset)
        if self.check_store() != own:
            self.record_event("identity", lambda state: None if state.identity == own else state)
        if not self._table_claimed.is_set():
            self._claim_table(self.opening_state())
            self._table_claimed.set()

    def check_table(self) -> None:
        """Raise ContractError if the store keeps a Delta or an Iceberg table that this contract does not name."""
        unclaimed_table(self.store, self.opening_state())

    def _claim_table(self, known: AssetState) -> None:
        if own := unclaimed_table(self.store, known):
            self.record_event(
                "table", lambda state: state.replace(table=own) if unclaimed_table(self.store, state) else None
            )

    def record(self, partition: Partition, change: Change, guard: Guard = unguarded) -> Entry:
        """Append any new version or swap. `guard` is a swap's last check, after any wait for a lock."""
        self.claim_store()
        if change.kind not in MAKES_LIVE:
            return self.log(partition).append(change, self.author, self.now())

        def check_swap() -> None:
            guard()
            self._check_may_swap(change)

        if self.asset.callbacks or not self.emits_events:
            self._check_may_swap(change)
            self.queue_callbacks(partition)
            # The event is queued before the commit, so that a crash right after it loses none.
            self.queue_asset_event(partition.key, change.version)
        return self.log(partition).append(change, self.author, self.now(), partial(self.store.commit, guard=check_swap))

    def _check_may_swap(self, change: Change) -> None:
        """A freeze or a table may have come during the build. A rollback builds none, and no freeze stops it."""
        if change.kind == "rolled_back":
            return
        state = self.asset_log.state()
        self._claim_table(state)
        if freeze := state.freeze:
            raise FrozenError(
                f"{self.asset.id} is {freeze.describe()}. Write a shadow for now, or run `readiness release`."
            )

    def queue_asset_event(self, key: str, version: str | None) -> None:
        """Leave a swap's asset event to the sweep, unless this task emits it itself."""
        if not self.emits_events:
            self.record_event("swap", lambda state: state, partition=key, version=version)

    def queue_callbacks(self, partition: Partition, error: str | None = None) -> None:
        """Record the callbacks as owed, so that a crash loses none. With `error`, the next sweep runs them."""
        names, now = self.asset.callbacks, self.now()
        queued = [OwedCallback(partition=partition.key, name=name, since=now, error=error) for name in names]

        def update(state: AssetState) -> AssetState:
            others = [each for each in state.callbacks if each.partition != partition.key]
            return state.replace(callbacks=(*others, *queued))

        if queued:
            self.record_event("callbacks_owed", update, partition=partition.key)

    def record_event(
        self,
        kind: EventKind,
        update: Callable[[AssetState], AssetState | None],
        *,
        partition: str | None = None,
        reason: str | None = None,
        **details: Any,
    ) -> AssetEntry | None:
        """Append to the asset's log, unless `update` gives None."""
        reason = reason and without_quotes(reason)
        return self.asset_log.append(
            update, kind=kind, author=self.author, at=self.now(), partition=partition, reason=reason, details=details
        )

    def record_decision(
        self, kind: EventKind, update: Callable[[AssetState], AssetState], **event: Any
    ) -> AssetEntry | None:
        """Record what a person decided. The precondition is checked against the very state that is then changed."""

        def checked(state: AssetState) -> AssetState:
            self.precondition(state)
            return update(state)

        return self.record_event(kind, checked, **event)

    def recorded_partitions(self, *, any_day: bool = False) -> list[Partition]:
        """Every partition that has a log, oldest first. The cost grows with their number.

        :param any_day: also those on days that `days` has since ruled out
        """
        named = (partition_named(self.asset, key) for key in self._keys())
        return sorted(each for each in named if each and (any_day or self.asset.partitioning.exists(each)))

    def recorded_ends(self) -> list[Partition]:
        """The first and the last partition that have a log, or neither."""
        keys = self._keys()
        return [each for each in (outermost(self.asset, keys), outermost(self.asset, keys, latest=True)) if each]

    def _keys(self) -> list[str]:
        self.check_store()
        return recorded_keys(self.store.ledger)
