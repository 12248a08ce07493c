"""A partition's status, which says what is served and how far to trust it, and the rows that are served."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.inspection import Inspection, inspect_version
from airflow_readiness_provider.assets.staleness import Staleness, would_undo_rollback
from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.notifications import ACTIONS, Action, Cause
from airflow_readiness_provider.errors import UnavailableError
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.ledger.asset_state import AssetState, Hold, Mark, Waiver
from airflow_readiness_provider.ledger.details import from_format_1, without_values
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import ALL, Partition

if TYPE_CHECKING:
    import pyarrow

_FAILURES: dict[str, tuple[Cause, str]] = {
    "rejected": ("blocked", "failed its quality checks"),
    "not_ready": ("late", "is waiting for its inputs"),
    "failed": ("failed", "could not be built"),
    "repaired": ("lost", "was lost with part of its ledger"),
}
_COMMANDS: dict[str, str] = {
    "shadow": "promote",
    "late": "check",
    "broken": "check",
    "missed_sla": "check",
    "degraded": "recompute",
    "stale": "recompute",
    "lost": "publish",
}
Trouble = Cause | Literal["held", "shadow"]
"""Why a partition needs attention: an alert's cause, a hold, or a shadow that awaits its promotion."""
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

    `stale` is null when an input could not be inspected, and `unchecked` says what could not be, rows included.
    `cause` is why the partition needs attention. `waivers` are those in force for it, and `mark` says whether it is
    an incident or the new normal to the gates that use history.
    """

    asset_id: str
    partition: str
    state: State
    cause: Trouble | None = None
    serving: Serving | None = None
    stale: bool | None = False
    unchecked: str | None = None
    sla: Sla | None = None
    shadow: str | None = None
    backfill_in_progress: bool = False
    waivers: tuple[Waiver, ...] = ()
    hold: Hold | None = None
    mark: Mark | None = None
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
    """A status, and the entry that describes the version that it names as served.

    :param head: the latest entry of the partition's own log
    """

    status: Status
    entry: Entry | None
    head: Entry | None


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
    due = due_at(asset, partition)
    pending = not (live or withdrawal or (head and head.last_failure)) and now < due
    served = live or (None if pending else _fallback(context, partition, state))
    seen = inspect_version(context, served, staleness, count_rows) if served else Inspection(stale=False)
    cause: Cause | None = None
    if served and seen.lost:
        standing, cause = State.UNAVAILABLE, "lost"
        message = (
            f"The stored rows of {served.partition} are lost or damaged, so nothing can be served for {partition}."
        )
        served = None
    elif live and head:
        standing, cause, message = _describe_live(head, live, seen.why_stale, state.freeze)
        if live.kind == "rolled_back":
            message += f" {live.author.actor} rolled it back to this version: {live.reason or 'no reason was given'}."
        if cause == "stale" and would_undo_rollback(context, partition, live):
            cause = "blocked"
            message += " Its inputs are still those of the version that was rolled back."
    elif pending:
        standing, message = State.PENDING, f"{_the_data(partition.key)} is not published yet."
        if asset.partitioning.partitioned:
            message += f" It is due at {due.astimezone(asset.partitioning.zone):%Y-%m-%d %H:%M %Z}."
    else:
        standing, cause, message = _describe_absent(partition_log, head, served, withdrawal)
    shadow = head.latest_kept("shadow", since_live=True) if head else None
    trouble: Trouble | None = cause
    if withdrawal:
        trouble = "held"
    elif head and shadow and shadow == head.latest_kept("shadow", "rejected"):
        trouble = "shadow"
    status = Status(
        asset_id=asset.id,
        partition=partition.key,
        state=standing,
        cause=trouble,
        serving=served and _serving(served),
        stale=seen.stale,
        unchecked=seen.unchecked,
        sla=Sla(due=due, met=_met(now, head, due)) if asset.sla and asset.partitioning.partitioned else None,
        shadow=shadow,
        backfill_in_progress=shadow is not None,
        waivers=state.waivers_for(partition.key, now),
        hold=state.hold_on(partition.key),
        mark=mark_on(state, partition.key),
        owner=asset.owner,
        message=message + (" A backfill is in progress, and these figures may change." if shadow else ""),
        action=cause and ACTIONS.get(cause),
        next_command=_next_command(context.contract, partition.key, trouble, state),
    )
    return Resolved(status, served, head)


def mark_on(state: AssetState, key: str) -> Mark | None:
    return next((each for each in reversed(state.marks) if each.partition == key), None)


def due_at(asset: Asset, partition: Partition) -> datetime:
    return partition.end if asset.sla is None else asset.sla.after(partition.end, asset.partitioning.zone)


def command_for(contract: Contract, key: str, cause: Trouble) -> str:
    """What to run next for a cause."""
    return shlex.join(["readiness", _COMMANDS.get(cause, "incident"), contract.file or "CONTRACT", "-p", key])


def _next_command(contract: Contract, key: str, trouble: Trouble | None, state: AssetState) -> str | None:
    """Nothing goes live in a frozen asset, so its release comes before a command that would be refused."""
    release = ["readiness", "release", contract.file or "CONTRACT", "--reason", "REASON"]
    if trouble == "held":
        return shlex.join([*release, "-p", key])
    if state.freeze and trouble in ("shadow", "stale", "degraded", "lost"):
        return shlex.join(release)
    return command_for(contract, key, trouble) if trouble else None


def _the_data(key: str) -> str:
    return "The data" if key == ALL.key else f"The data for {key}"


def _serving(entry: Entry) -> Serving:
    return Serving(partition=entry.partition, version=entry.version or "", rows=entry.rows, published_at=entry.at)


def _met(now: datetime, head: Entry | None, due: datetime) -> bool | None:
    if head and head.first_live_at:
        return head.first_live_at <= due
    return False if now >= due else None


def _fallback(context: AssetContext, partition: Partition, state: AssetState) -> Entry | None:
    allowed = (each for each in _fallback_candidates(context, partition) if not state.withdrawal(each.key))
    return next(filter(None, (context.log(each).live() for each in allowed)), None)


def _fallback_candidates(context: AssetContext, partition: Partition) -> Iterator[Partition]:
    limit, partitioning = fallback_limit(context.contract, partition), context.asset.partitioning
    if limit is None:
        return
    earlier = partitioning.shift(partition, -1)
    while earlier.start >= limit:
        yield earlier
        earlier = partitioning.shift(earlier, -1)


def fallback_limit(contract: Contract, partition: Partition) -> datetime | None:
    """The earliest start of a partition that may be served in this one's place. None if none may."""
    fallback, partitioning = contract.fallback, contract.asset.partitioning
    if fallback.strategy == "none" or not partitioning.partitioned:
        return None
    if fallback.max_age:
        return fallback.max_age.before(partition.start, partitioning.zone)
    return partitioning.shift(partition, -1).start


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
    # Format 1 recorded values of rows, which not every reader of a status may see.
    results = map(without_values, from_format_1(live)[0].results) if live.format == 1 else live.results
    doubts = [_describe_warning(each) for each in results if each.warns]
    cause: Cause | None = "degraded" if live.degraded else "warning" if doubts else None
    if why_stale:
        cause = "stale"
        doubts.append(f"It may be out of date: {why_stale}.")
    if head.last_failure and head.last_failure.kind == "rejected":
        cause = "blocked"
        doubts.append("A later attempt failed its quality checks, so this earlier version stays.")
    if freeze:
        doubts.append(f"All of this asset is {freeze.describe()}.")
    opening = f"{_the_data(live.partition)} is"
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
    why = f"{_the_data(partition_log.name)} {what}"
    if served is None:
        return State.UNAVAILABLE, cause, f"{why}, and nothing can be served in its place.{impacts}"
    return State.DEGRADED, cause, f"{why}, so {served.partition} is served in its place.{impacts} {_NOT_FORMAL}"
