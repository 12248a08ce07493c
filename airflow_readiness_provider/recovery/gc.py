"""Delete the versions whose retention is over. The ledger gives them up first, so a racing writer is told."""

from datetime import datetime, timedelta

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.ledger.entries import Change, Entry, Kept, Live
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Compacts
from airflow_readiness_provider.models import Record, Spec
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import Partition


class Retention(Spec):
    """How long versions are kept, from when each took its role: for a replaced one, from when it was last served."""

    retention: Duration = Duration(days=7)
    abandoned_after: Duration = Duration(days=1)
    shadows: bool = False

    def expired(self, head: Entry | None, now: datetime) -> list[Kept]:
        if head is None:
            return []
        return [each for each in head.kept if self._is_over(each, head.live, now)]

    def _is_over(self, kept: Kept, live: Live | None, now: datetime) -> bool:
        if kept.role == "orphaned":
            # A lost entry may have made it live, so outside readers may be on it until another version is.
            return live is not None and self.retention.after(max(kept.since, live.since)) <= now
        if kept.role == "failed":
            return True
        if kept.role == "shadow" and not self.shadows:
            return False
        return (self.abandoned_after if kept.role == "staged" else self.retention).after(kept.since) <= now


class Garbage(Record):
    """A version to delete. `role` is its role in the ledger, or `leftover` for rows that outlasted an earlier gc."""

    version: str
    role: str
    since: datetime


class Collected(Record):
    """What `gc` did. `unknown` versions are stored but not in the ledger, as after its restore, and are left alone."""

    partition: str
    dry_run: bool
    collected: tuple[Garbage, ...]
    kept: tuple[str, ...]
    unknown: tuple[str, ...]


def gc(context: AssetContext, partition: Partition, retention: Retention, *, dry_run: bool = False) -> Collected:
    """Delete a partition's expired versions, and rows that an earlier gc left."""
    store, log, now = context.store, context.log(partition), context.now()
    # Rows are written after their `staged` entry, so a head that is read after this listing accounts for all of it.
    stored = {*store.versions(partition.key), *store.details.versions(partition.key)}
    # This raises if entries are lost. After a crash, outside readers may also still be on a replaced version.
    log.live()
    if not dry_run:
        context.claim_store()
        store.sync_readers(partition.key)
    expired: list[Kept] = []
    kept: list[str] = []

    def decide(head: Entry | None) -> Change | None:
        """Asked again after a lost race, since a version may have been served in the meantime."""
        expired[:] = retention.expired(head, now)
        if any(each.role == "replaced" for each in expired) and (live := log.live(head)):
            # While the live rows are lost, the version before them is the best that is left.
            store.check_whole(live)
        kept[:] = [each.version for each in (head.live, *head.kept) if each and each not in expired] if head else []
        versions = tuple(each.version for each in expired)
        return Change(kind="collected", collected=versions) if versions and not dry_run else None

    log.append_decided(decide, context.author, now)
    garbage = [Garbage(version=each.version, role=each.role, since=each.since) for each in expired]
    garbage += _leftovers(log, stored - {*kept, *(each.version for each in expired)})
    if not dry_run:
        if garbage:
            # Another writer may have replaced a version since, and died before it moved the readers.
            store.sync_readers(partition.key)
        for each in garbage:
            store.details.delete(partition.key, each.version)
            store.delete(partition.key, each.version)
        if isinstance(store, Compacts):
            store.compact(partition.key)
    unknown = stored - {*kept, *(each.version for each in garbage)}
    return Collected(
        partition=partition.key,
        dry_run=dry_run,
        collected=tuple(garbage),
        kept=tuple(kept),
        unknown=tuple(sorted(unknown)),
    )


def expire_old_snapshots(context: AssetContext, retention: Retention) -> None:
    """Give up the snapshots that still hold deleted rows, in a store that keeps any. It follows a `gc` of the asset."""
    if isinstance(context.store, Compacts):
        context.store.expire_snapshots(timedelta(retention.retention.days, retention.retention.seconds))


def _leftovers(log: PartitionLog, versions: set[str]) -> list[Garbage]:
    """Those of `versions` that an entry has collected."""
    if not versions:
        return []
    found: list[Garbage] = []
    for entry in log.backwards():
        left = [each for each in entry.collected if each in versions]
        found += [Garbage(version=each, role="leftover", since=entry.at) for each in left]
        if len(found) == len(versions):
            break
    return found
