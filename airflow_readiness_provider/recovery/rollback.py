"""Make a version live again that was live before."""

from functools import partial
from typing import Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import UnavailableError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.commit import make_live


class RolledBack(Record):
    """What `rollback` did: `version` is live now, in place of `replaced`."""

    partition: str
    status: Literal["rolled_back", "unchanged"]
    version: str
    replaced: str | None = None
    rows: int


def rollback(
    context: AssetContext,
    partition: Partition,
    version: str | None = None,
    reason: str | None = None,
    *,
    replacing: str | None = None,
) -> RolledBack:
    """Restore a replaced version. Without `version`, each call goes one further back; with it, a repeat is a no-op.

    :param replacing: raises ConflictError unless this version is the live one
    """
    context.check_table()
    log = context.log(partition)
    head = log.head()
    live = log.live(head)
    if head is None or live is None:
        raise UnavailableError(f"{context.asset.id} {partition} has no live version to roll back. Publish one first.")
    result = partial(RolledBack, partition=partition.key)
    if version == live.version:
        context.store.sync_readers(partition.key)
        return result(status="unchanged", version=live.version, rows=live.rows)
    wanted = version or log.before(live)
    kept = head.find_kept(wanted)
    if kept is None or kept.role != "replaced":
        raise UnavailableError(_why_not(head, wanted))
    base = replacing or live.version
    entry = make_live(context, partition, log.at(head, kept.entry), "rolled_back", base=base, reason=reason)
    return result(status="rolled_back", version=kept.version, replaced=live.version, rows=entry.rows)


def _why_not(head: Entry, wanted: str | None) -> str:
    if wanted is None:
        problem = f"The live version of {head.partition} is its first."
    elif kept := head.find_kept(wanted):
        problem = f"Version {wanted} of {head.partition} was never live: its state is '{kept.role}'."
    else:
        problem = f"Version {wanted} of {head.partition} is gone: gc collected it, or it never existed."
    choices = ", ".join([each.version for each in head.kept if each.role == "replaced"][-5:])
    return f"{problem} " + (f"Name one of these with --to: {choices}." if choices else "Publish the partition again.")
