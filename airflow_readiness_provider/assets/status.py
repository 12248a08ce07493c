"""A partition's status, which says what is served and how far to trust it, and the rows that are served."""

from __future__ import annotations

import logging
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness, would_undo_rollback
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.notifications import ACTIONS, Action, Cause
from airflow_readiness_provider.errors import AccessError, LostRowsError, ReadinessError, StoreError, UnavailableError
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.ledger.asset_state import AssetState, Hold, Waiver
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition

if TYPE_CHECKING:
    import pyarrow

log = logging.getLogger(__name__)
_FAILURES: dict[str, tuple[Cause, str]] = {
    "rejected": ("blocked", "failed its quality checks"),
    "not_ready": ("late", "is waiting for its inputs"),
    "failed": ("failed", "could not be built"),
    "repaired": ("lost", "was lost with part of its ledger"),
}
_COMMANDS: dict[Cause, str] = {
    "late": "check",
    "broken": "check",
    "missed_sla": "check",
    "degraded": "recompute",
    "stale": "recompute",
    "lost": "publish",
}
_NOT_FORMAL = "Do not use it for formal reports."


class State(StrEnum):
    """How far readers can trust a partition."""

    NORMAL = "normal"
    WARNING = "warning"
    DEGRADED = "degraded"
    PENDING = "pending"
    UNAVAILABLE = "unavailable"


class Serving(Record):
    """The version that readers get, which belongs to an earlier partition after a fallback."""

    partition: str
    version: str
    rows: int
    published_at: datetime


class Sla(Record):
    """When a partition is due. `met` is null until it is published or due."""

    due: datetime
    met: bool | None


class Status(Record):
    """What is served for a partition, and how far to trust it.

    `stale` is null when an input could not be inspected. `waivers` are those in force for the partition.
    """

    asset_id: str
    partition: str
    state: State
    serving: Serving | None = None
    stale: bool | None = False
    sla: Sla | None = None
    shadow: str | None = None
    backfill_in_progress: bool = False
    waivers: tuple[Waiver, ...] = ()
    hold: Hold | None = None
    owner: str
    message: str
    action: Action | None = None
    next_command: str | None = None

    @property
    def usable(self) -> bool:
        return self.serving is not None


@dataclass(frozen=True)
class Served:
    """The rows that are served for a partition, with their status. Take either `table` or the stream `batches`."""

    status: Status
    batches: pyarrow.RecordBatchReader

    @cached_property
    def table(self) -> pyarrow.Table:
        return self.batches.read_all()


@dataclass(frozen=True)
class Resolved:
    """A status, and the entry that describes the version that it names as served."""

    status: Status
    entry: Entry | None


def status(context: AssetContext, partition: Partition) -> Status:
    return resolve(context, partition, Staleness()).status


def read(context: AssetContext, partition: Partition, *, allow_degraded: bool = True) -> Served:
    """The rows that are served for a partition. Raises UnavailableError if there are none."""
    resolved = resolve(context, partition, Staleness(), count_rows=False)
    if resolved.entry is None or (resolved.status.state == "degraded" and not allow_degraded):
        raise UnavailableError(resolved.status.message)
    return Served(resolved.status, context.store.read(resolved.entry))


def stored_version(context: AssetContext, partition: Partition, version: str | None) -> Entry:
    """The entry that describes a live, replaced, rejected or shadow version. None stands for the live one."""
    log = context.log(partition)
    entry = log.describing(version) if version else log.live()
    if entry is None or entry.content is None:
        raise UnavailableError(
            f"{context.asset.id} {partition} holds no {f'version {version}' if version else 'live version'}. "
            "`readiness history` lists its versions."
        )
    return entry


def resolve(
    context: AssetContext,
    partition: Partition,
    staleness: Staleness | None = None,
    state: AssetState | None = None,
    *,
    count_rows: bool = True,
) -> Resolved:
    """A partition's status, and the version that is served for it.

    :param staleness: without it only the ledger is read, and `stale` is null
    :param state: lets a range share one reading of the asset's log
    :param count_rows: false for a caller that reads the rows, and so finds out itself whether they are whole
    """
    asset, partition_log, now = context.asset, context.log(partition), context.now()
    state, head = state or context.asset_log.state(), partition_log.head()
    withdrawal = state.withdrawal(partition.key)
    live = None if withdrawal else partition_log.live(head)
    due = partition.end if asset.sla is None else asset.sla.after(partition.end, asset.partitioning.zone)
    pending = not (live or withdrawal or (head and head.last_failure)) and now < due
    served = live or (None if pending else _fallback(context, partition, state))
    lost = served is not None and staleness is not None and count_rows and _is_lost(context, served)
    stale, why_stale = _staleness(context, None if lost else served, staleness)
    cause: Cause | None = None
    if served and lost:
        standing, cause = State.UNAVAILABLE, "lost"
        message = (
            f"The stored rows of {served.partition} are lost or damaged, so nothing can be served for {partition}."
        )
        served = None
    elif live and head:
        standing, cause, message = _describe_live(head, live, why_stale, state.freeze)
        if live.kind == "rolled_back":
            message += f" {live.author.actor} rolled it back to this version: {live.reason or 'no reason was given'}."
        if cause == "stale" and would_undo_rollback(context, partition, live):
            cause = "blocked"
            message += " Its inputs are still those of the version that was rolled back."
    elif pending:
        standing, message = State.PENDING, f"The data for {partition} is not published yet."
        if asset.partitioning.partitioned:
            message += f" It is due at {due.astimezone(asset.partitioning.zone):%Y-%m-%d %H:%M %Z}."
    else:
        standing, cause, message = _describe_absent(partition_log, head, served, withdrawal)
    shadow = head.latest_kept("shadow", since_live=True) if head else None
    status = Status(
        asset_id=asset.id,
        partition=partition.key,
        state=standing,
        serving=served and _serving(served),
        stale=stale,
        sla=Sla(due=due, met=_met(now, head, due)) if asset.sla and asset.partitioning.partitioned else None,
        shadow=shadow,
        backfill_in_progress=shadow is not None,
        waivers=state.waivers_for(partition.key, now),
        hold=state.hold_on(partition.key),
        owner=asset.owner,
        message=message + (" A backfill is in progress, and these figures may change." if shadow else ""),
        action=cause and ACTIONS.get(cause),
        next_command=command_for(context.contract, partition.key, cause) if cause or shadow else None,
    )
    return Resolved(status, served)


def command_for(contract: Contract, key: str, cause: Cause | None) -> str:
    """What to run next for a cause or, with none, to review a shadow."""
    name = _COMMANDS.get(cause, "incident") if cause else "diff"
    return shlex.join(["readiness", name, contract.file or "CONTRACT", "-p", key])


def _serving(entry: Entry) -> Serving:
    return Serving(partition=entry.partition, version=entry.version or "", rows=entry.rows, published_at=entry.at)


def _met(now: datetime, head: Entry | None, due: datetime) -> bool | None:
    if head and head.first_live_at:
        return head.first_live_at <= due
    return False if now >= due else None


def _is_lost(context: AssetContext, entry: Entry) -> bool:
    try:
        context.store.check_whole(entry)
    except LostRowsError as error:
        log.warning("%s", error)
        return True
    except (StoreError, AccessError) as error:
        # A reader of the ledger needs no access to the rows to learn what is served.
        log.warning("Cannot tell whether the rows of %s %s are whole: %s", entry.asset, entry.partition, error)
    return False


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


def _fallback(context: AssetContext, partition: Partition, state: AssetState) -> Entry | None:
    allowed = (each for each in _fallback_candidates(context, partition) if not state.withdrawal(each.key))
    return next(filter(None, (context.log(each).live() for each in allowed)), None)


def _fallback_candidates(context: AssetContext, partition: Partition) -> Iterator[Partition]:
    fallback, partitioning = context.contract.fallback, context.asset.partitioning
    if fallback.strategy == "none" or not partitioning.partitioned:
        return
    earlier = partitioning.shift(partition, -1)
    limit = fallback.max_age.before(partition.start, partitioning.zone) if fallback.max_age else earlier.start
    while earlier.start >= limit:
        yield earlier
        earlier = partitioning.shift(earlier, -1)


def _describe_warning(result: GateResult) -> str:
    if result.action == "quarantine":
        found = f"The check {result.name} set {result.value} rows aside."
    else:
        waived = f" It was {result.waiver}." if result.waiver else ""
        found = f"The check {result.describe()}.{waived}"
    return f"{found} {result.impact}" if result.impact else found


def _describe_live(
    head: Entry, live: Entry, why_stale: str | None, freeze: Hold | None
) -> tuple[State, Cause | None, str]:
    doubts = [_describe_warning(each) for each in live.results if each.warns]
    cause: Cause | None = "degraded" if live.degraded else "warning" if doubts else None
    if why_stale:
        cause = "stale"
        doubts.append(f"It may be out of date: {why_stale}.")
    if head.last_failure and head.last_failure.kind == "rejected":
        cause = "blocked"
        doubts.append("A later attempt failed its quality checks, so this earlier version stays.")
    if freeze:
        doubts.append(f"All of this asset is {freeze.describe()}.")
    opening = f"The data for {live.partition} is"
    if live.degraded:
        loss = f"{opening} incomplete: {live.inputs.describe_loss()}. {_NOT_FORMAL}"
        return State.DEGRADED, cause, " ".join([loss, *doubts])
    if doubts:
        return State.WARNING, cause, " ".join([f"{opening} published, with a warning.", *doubts])
    return State.NORMAL, None, f"{opening} published and passed its checks."


def _describe_absent(
    partition_log: PartitionLog, head: Entry | None, served: Entry | None, withdrawal: Hold | None
) -> tuple[State, Cause | None, str]:
    last_failure = head.last_failure if head else None
    cause: Cause | None
    cause, what = _FAILURES[last_failure.kind] if last_failure else ("missed_sla", "is late")
    impacts = ""
    if withdrawal:
        cause, what = None, f"is {withdrawal.describe()}"
    elif last_failure and last_failure.retryable:
        cause = "broken"
    elif head and last_failure and last_failure.kind == "rejected":
        failed = [each for each in partition_log.at(head, last_failure.entry).results if each.blocks]
        what += f" ({format_keys([each.name for each in failed])})"
        impacts = "".join(f" {each.impact}" for each in failed if each.impact)
    why = f"The data for {partition_log.name} {what}"
    if served is None:
        return State.UNAVAILABLE, cause, f"{why}, and nothing can be served in its place.{impacts}"
    return State.DEGRADED, cause, f"{why}, so {served.partition} is served in its place.{impacts} {_NOT_FORMAL}"
