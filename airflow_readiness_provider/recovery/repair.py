"""Let a ledger that has lost entries be used again, without guessing what they said."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import ConflictError, DamagedLedgerError, UsageError
from airflow_readiness_provider.ledger.asset_log import check_identity, identity_of, recorded_keys
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG, AssetEntry, AssetState
from airflow_readiness_provider.ledger.entries import E, Entry, FailedAttempt, Kept
from airflow_readiness_provider.ledger.logs import Log, PartitionLog
from airflow_readiness_provider.models import Record

MAX_LOST = 100_000


class Repaired(Record):
    """One damaged log: the numbers of its `lost` entries, the version that stays `live`, and what is left to do."""

    log: str
    lost: tuple[int, ...]
    live: str | None = None
    message: str
    dry_run: bool


@dataclass(frozen=True)
class _Remains(Generic[E]):
    """What can still be read of a log. `damaged` is false if all that is lost was named by an earlier repair."""

    entries: dict[int, E]
    lost: tuple[int, ...]
    highest: int
    damaged: bool


def repair(context: AssetContext, *, reason: str | None = None, dry_run: bool = False) -> Iterator[Repaired]:
    """Read every entry, and append a `repaired` one to each log that has lost some. Nothing is deleted."""
    store, planned = context.store, []
    # All logs are read first, so that nothing is written to another asset's store.
    for key in recorded_keys(store.ledger):
        log = PartitionLog(store.ledger, context.asset.id, key)
        remains = _remains(log, store.shown(key))
        if remains.damaged:
            planned.append((log, _partition_entry(context, key, remains, reason)))
    if done := _repair_asset_log(context, reason, dry_run):
        yield done
    for log, entry in planned:
        _write(log, entry, dry_run)
        live = entry.live.version if entry.live else None
        message = "Its live version stays." if live else "Nothing is served until it is published again."
        yield Repaired(log=log.name, lost=entry.lost, live=live, message=message, dry_run=dry_run)


def _remains(log: Log[E], shown: int = 0) -> _Remains[E]:
    highest = max(log.ledger.highest_known(log.name), shown)
    entries = {}
    for number in log.ledger.numbers(log.name):
        with suppress(DamagedLedgerError):
            entries[number] = log.entry(number)
    if highest - len(entries) > MAX_LOST:
        raise UsageError(f"The hint or pointer of {log.name} names entry {highest:,}, which cannot be. Delete it.")
    lost = tuple(number for number in range(1, highest + 1) if number not in entries)
    named = {number for each in entries.values() for number in each.lost}
    try:
        log.head()
    except DamagedLedgerError:
        return _Remains(entries, lost, highest, damaged=True)
    return _Remains(entries, lost, highest, damaged=not named.issuperset(lost))


def _write(log: Log[E], entry: E, dry_run: bool) -> None:
    if not dry_run and not log.write(entry):
        raise ConflictError(f"Another writer added to {log.name} during its repair. Pause the writers, and run again.")


def _repair_asset_log(context: AssetContext, reason: str | None, dry_run: bool) -> Repaired | None:
    log = context.asset_log
    remains = _remains(log)
    if not remains.damaged:
        with suppress(DamagedLedgerError):
            log.state()
            return None
    state, known = AssetState(), 0
    for number in sorted(remains.entries, reverse=True):
        with suppress(DamagedLedgerError):
            state, known = log.state_after(remains.entries[number]), number
            break
    if state.identity:
        check_identity(log.ledger, context.asset, state.identity)
    entry = AssetEntry(
        asset=context.asset.id,
        number=remains.highest + 1,
        at=context.now(),
        author=context.author,
        lost=remains.lost,
        kind="repaired",
        reason=reason,
        state=state.replace(identity=identity_of(context.asset)),
    )
    _write(log, entry, dry_run)
    message = "Its holds, waivers and alerts stay."
    if not known or known < remains.highest:
        since = f"after {remains.entries[known].at:%Y-%m-%d %H:%M:%S %Z}" if known else "so far"
        message = f"The holds, releases and waivers that were made {since} are lost. Make them again."
    return Repaired(log=ASSET_LOG, lost=remains.lost, message=message, dry_run=dry_run)


def _partition_entry(context: AssetContext, key: str, remains: _Remains[Entry], reason: str | None) -> Entry:
    """A version stays live only if its own entry is left, and no lost entry can have replaced it."""
    number, now = remains.highest + 1, context.now()
    last = remains.entries[max(remains.entries)] if remains.entries else None
    live = last.live if last else None
    kept = {each.version: each for each in last.kept} if last else {}
    end_is_lost = last is None or last.number < remains.highest
    if live and (live.entry in remains.lost or (end_is_lost and context.store.shown(key) != live.entry)):
        kept[live.version] = Kept(version=live.version, role="orphaned", entry=live.entry, since=now)
        live = None
    stored = {*context.store.versions(key), *context.store.details.versions(key)}
    for version in sorted({*stored, *kept} - {live.version if live else None}):
        before = kept.get(version)
        if before is None or before.entry in remains.lost:
            kept[version] = Kept(version=version, role="orphaned", entry=number, since=now)
        elif live is None or (end_is_lost and before.role == "staged"):
            kept[version] = Kept(version=version, role="orphaned", entry=before.entry, since=now)
    last_failure = last.last_failure if last else None
    if last_failure and last_failure.entry in remains.lost:
        last_failure = None
    if live is None:
        last_failure = FailedAttempt(kind="repaired", entry=number, reason=reason)
    return Entry(
        asset=context.asset.id,
        partition=key,
        number=number,
        at=now,
        author=context.author,
        lost=remains.lost,
        kind="repaired",
        reason=reason,
        live=live,
        kept=tuple(kept.values()),
        last_failure=last_failure,
        first_live_at=last.first_live_at if last else None,
    )
