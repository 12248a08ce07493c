"""What is served for a partition, and how far to trust it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.model.ledger import Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.status import Serving, Sla, State, Status
from airflow_readiness_provider.workflows.context import AssetContext
from airflow_readiness_provider.workflows.staleness import Staleness

log = logging.getLogger(__name__)
_SETBACKS = {
    "rejected": "failed its quality checks",
    "not_ready": "is waiting for its inputs",
    "failed": "could not be built",
}
_NOT_FORMAL = "Do not use it for formal reports."


@dataclass(frozen=True)
class Resolved:
    """`entry` describes the version that the status names as served."""

    status: Status
    entry: Entry | None


def resolve(context: AssetContext, partition: Partition, staleness: Staleness | None = None) -> Resolved:
    """Without `staleness`, no input is looked at and `stale` is null."""
    asset, partition_log = context.asset, context.log(partition)
    head = partition_log.head()
    live = partition_log.live(head)
    due = partition.end if asset.sla is None else asset.sla.after(partition.end, asset.partitioning.zone)
    pending = live is None and not (head and head.setback) and context.now() < due
    served = live or (None if pending else _fallback(context, partition))
    stale, why_stale = _staleness(context, served, staleness)
    if live and head:
        state, message = _of_live(head, live, why_stale)
    elif pending:
        when = (
            f" It is due at {due.astimezone(asset.partitioning.zone):%Y-%m-%d %H:%M %Z}."
            * asset.partitioning.partitioned
        )
        state, message = State.PENDING, f"The data for {partition} is not published yet.{when}"
    else:
        state, message = _of_absent(partition, head, served)
    shadows = [each.version for each in head.kept if each.role == "shadow"] if head else []
    status = Status(
        asset_id=asset.id,
        partition=partition.key,
        state=state,
        serving=served and _serving(served),
        stale=stale,
        sla=Sla(due=due, met=_met(context, head, due)) if asset.sla and asset.partitioning.partitioned else None,
        shadow=shadows[-1] if shadows else None,
        owner=asset.owner,
        message=message,
    )
    return Resolved(status, served)


def status(context: AssetContext, partition: Partition) -> Status:
    return resolve(context, partition, Staleness()).status


def _serving(entry: Entry) -> Serving:
    rows = entry.content.rows if entry.content else 0
    return Serving(partition=entry.partition, version=entry.version or "", rows=rows, published_at=entry.at)


def _met(context: AssetContext, head: Entry | None, due: datetime) -> bool | None:
    if head and head.first_live_at:
        return head.first_live_at <= due
    return False if context.now() >= due else None


def _staleness(
    context: AssetContext, entry: Entry | None, staleness: Staleness | None
) -> tuple[bool | None, str | None]:
    if entry is None:
        return False, None
    if staleness is None:
        return None, None
    try:
        reason = staleness.reason(context, entry)
    except ReadinessError as error:
        # A reader needs no access to the inputs to learn what is served.
        log.warning("Cannot tell whether %s %s is stale: %s", entry.asset, entry.partition, error)
        return None, None
    return reason is not None, reason


def _fallback(context: AssetContext, partition: Partition) -> Entry | None:
    return next(filter(None, (context.log(each).live() for each in _stand_ins(context, partition))), None)


def _stand_ins(context: AssetContext, partition: Partition) -> Iterator[Partition]:
    fallback, partitioning = context.contract.fallback, context.asset.partitioning
    if fallback.strategy == "none" or not partitioning.partitioned:
        return
    earlier = partitioning.shift(partition, -1)
    limit = fallback.max_age.before(partition.start, partitioning.zone) if fallback.max_age else earlier.start
    while earlier.start >= limit:
        yield earlier
        earlier = partitioning.shift(earlier, -1)


def _of_live(head: Entry, live: Entry, why_stale: str | None) -> tuple[State, str]:
    doubts = [
        f"The check {each.name} found {each.actual}; expected: {each.expected}. {each.impact or ''}".strip()
        for each in live.results
        if each.warns
    ]
    if head.setback and head.setback.kind == "rejected":
        doubts.append("A later attempt failed its quality checks, so this earlier version stays.")
    if why_stale:
        doubts.append(f"It may be out of date: {why_stale}.")
    if live.degraded:
        opening = f"The data for {live.partition} is incomplete: {live.inputs.describe_loss()}. {_NOT_FORMAL}"
        return State.DEGRADED, " ".join([opening, *doubts])
    if doubts:
        return State.WARNING, " ".join([f"The data for {live.partition} is published, with a warning.", *doubts])
    return State.NORMAL, f"The data for {live.partition} is published and passed its checks."


def _of_absent(partition: Partition, head: Entry | None, served: Entry | None) -> tuple[State, str]:
    setback = head.setback if head else None
    why = f"The data for {partition} {_SETBACKS[setback.kind] if setback else 'is late'}"
    if setback and setback.kind == "rejected" and setback.reason:
        why += f" ({setback.reason})"
    if served is None:
        return State.UNAVAILABLE, f"{why}, and nothing can be served in its place."
    return State.DEGRADED, f"{why}, so {served.partition} is served in its place. {_NOT_FORMAL}"
