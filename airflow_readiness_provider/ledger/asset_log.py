"""Reads and appends the asset's own log, and checks that a store is this asset's, with this grain and zone."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, DamagedLedgerError, PartitionError
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG, AssetEntry, AssetState, Identity, StateChange
from airflow_readiness_provider.ledger.logs import Log, PartitionLog
from airflow_readiness_provider.ledger.ports import Ledger
from airflow_readiness_provider.partitioning.partitions import Partition

SMALL_STATE = 2000
"""A state of fewer bytes is written whole."""

_WAY_OUT = (
    "Put the partitioning back, or give the asset a new store and fill it by a backfill or with `readiness adopt`."
)
# So many keys, at each end, show whether a store of format 1 was written with another grain.
_KEYS_TRIED = 20


class AssetLog(Log[AssetEntry]):
    """The log `_asset`. Every use of the state first checks that the store is this asset's.

    A large state is written as its change against an earlier entry. That base is found by clearing the lowest bit of
    the distance to the last whole state, so a reader needs a logarithmic number of entries, and most changes are tiny.
    """

    model = AssetEntry

    def __init__(self, ledger: Ledger, asset: AssetRef) -> None:
        super().__init__(ledger, asset.id, ASSET_LOG)
        self._ref = asset
        self._chain: dict[int, AssetState] = {}
        self._checked = False

    def state(self) -> AssetState:
        head = self.head()
        return self._checked_state(head, self._chain_to(head))

    def append(self, update: Callable[[AssetState], AssetState | None], **event: Any) -> AssetEntry | None:
        """Record an event, with the state that `update` makes of the latest one. If it gives None, record nothing."""

        def following(head: AssetEntry | None) -> AssetEntry | None:
            chain = self._chain_to(head)
            state = update(self._checked_state(head, chain))
            if state is None:
                return None
            state = state.replace(identity=identity_of(self._ref))
            number = head.number + 1 if head else 1
            change = _change(chain, number, state)
            return AssetEntry(**event, asset=self.asset, number=number, state=None if change else state, change=change)

        return self._append(following)

    def state_after(self, entry: AssetEntry) -> AssetState:
        return self._chain_to(entry)[entry.number]

    def _chain_to(self, entry: AssetEntry | None) -> dict[int, AssetState]:
        """The states of the entry and of its bases, by number. The last chain is kept, as the next one repeats it."""
        if entry is None:
            return {}
        if entry.change is None:
            return {entry.number: entry.state or AssetState()}
        base, known = entry.change.base, self._chain
        if base in known:
            chain = {number: state for number, state in known.items() if number <= base}
        else:
            chain = self._chain_to(self.entry(base))
        self._chain = chain = chain | {entry.number: entry.change.applied_to(chain[base])}
        return chain

    def _checked_state(self, head: AssetEntry | None, chain: dict[int, AssetState]) -> AssetState:
        state = chain[head.number] if head else AssetState()
        if state.identity:
            check_identity(self.ledger, self._ref, state.identity)
        elif not self._checked:
            check_unclaimed(self.ledger, self._ref)
            self._checked = True
        return state


def _change(chain: dict[int, AssetState], number: int, state: AssetState) -> StateChange | None:
    """None if the whole state is about as cheap to write."""
    size = len(state.model_dump_json())
    if not chain or size < SMALL_STATE:
        return None
    root = min(chain)
    distance = number - root
    base = root + (distance & (distance - 1))
    change = StateChange.between(chain[base], state, base)
    return change if 2 * len(change.model_dump_json()) < size else None


def identity_of(asset: AssetRef) -> Identity:
    return Identity(grain=asset.partitioning.grain, timezone=asset.partitioning.timezone)


def recorded_keys(ledger: Ledger) -> list[str]:
    return [name for name in ledger.logs() if name != ASSET_LOG]


def partition_named(asset: AssetRef, key: str) -> Partition | None:
    """The partition of a recorded key, even on a day that `days` now rules out. None if it is of another grain."""
    try:
        return asset.partitioning.every_day.parse(key)
    except PartitionError:
        return None


def outermost(asset: AssetRef, keys: Iterable[str], *, latest: bool = False) -> Partition | None:
    """The first partition that exists among these keys, or the latest.

    Keys sort as their dates do, but not always within one: `T02+0200` comes before `T02+0100`.
    """
    for _, of_one_date in groupby(sorted(keys, reverse=latest), lambda key: key[:10]):
        named = (partition_named(asset, key) for key in of_one_date)
        if found := [each for each in named if each and asset.partitioning.exists(each)]:
            return max(found) if latest else min(found)
    return None


def check_identity(ledger: Ledger, asset: AssetRef, stored: Identity) -> None:
    """Raise ContractError if the grain or the zone has changed since the store took its first rows."""
    own = identity_of(asset)
    if own.grain == stored.grain and (own.grain == "none" or _same_clock(own.timezone, stored.timezone)):
        return
    if any(_holds_rows(ledger, asset, key) for key in recorded_keys(ledger)):
        raise ContractError(
            f"The store of {asset.id} holds partitions of grain '{stored.grain}' in {stored.timezone}, and the "
            f"contract now says '{own.grain}' in {own.timezone}, under which their keys mean other rows. {_WAY_OUT}"
        )


def check_unclaimed(ledger: Ledger, asset: AssetRef) -> None:
    """Check a store whose asset log does not say what it is: a new one, one of format 1, or one that lost that log."""
    keys = recorded_keys(ledger)
    for key in dict.fromkeys(keys[:_KEYS_TRIED] + keys[-_KEYS_TRIED:]):
        if partition_named(asset, key) is None and _holds_rows(ledger, asset, key):
            raise ContractError(
                f"The store of {asset.id} holds the partition {key}, which is none of grain "
                f"'{asset.partitioning.grain}' in {asset.partitioning.timezone}. {_WAY_OUT}"
            )
    if not keys or ledger.head(ASSET_LOG) is not None:
        return
    for key in keys[-_KEYS_TRIED:]:
        head = PartitionLog(ledger, asset.id, key).head()
        # Format 1 began the asset's log with the first build, and later formats begin it before any other.
        if head and (head.format > 1 or head.live):
            raise DamagedLedgerError.of(f"{asset.id} {ASSET_LOG}", 1, f"{key} has a log")


def _holds_rows(ledger: Ledger, asset: AssetRef, key: str) -> bool:
    head = PartitionLog(ledger, asset.id, key).head()
    return head is not None and (head.live is not None or any(each.role != "failed" for each in head.kept))


@cache
def _same_clock(one: str, other: str) -> bool:
    """A zone can have several names, such as US/Eastern and America/New_York."""
    if one == other:
        return True
    days = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=count) for count in range(0, 70 * 365, 3))
    return all(day.astimezone(ZoneInfo(one)).utcoffset() == day.astimezone(ZoneInfo(other)).utcoffset() for day in days)
