"""One publish from start to end: pin the inputs, build a version, and commit it or keep the previous one."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from pydantic import Field, computed_field

from airflow_readiness_provider.alerts import raise_alert
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.contract.notifications import ACTIONS, Action, Cause, Severity
from airflow_readiness_provider.errors import (
    AccessError,
    ConflictError,
    InputChangedError,
    SourceError,
    StoreError,
    UsageError,
)
from airflow_readiness_provider.gates.outside import OutsideResults
from airflow_readiness_provider.gates.results import GateResult, describe_all, score
from airflow_readiness_provider.gates.run import GateReport
from airflow_readiness_provider.ledger.details import without_values
from airflow_readiness_provider.ledger.entries import MAKES_LIVE, Change, Entry
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing import commit
from airflow_readiness_provider.publishing.build import BuildResult, build, remember_types, rows_of
from airflow_readiness_provider.publishing.stage import (
    Staged,
    check_unchanged,
    find_version,
    open_place,
    places_of,
    reopen,
)
from airflow_readiness_provider.readiness.check import InputRequirements, NotReady, apply_on_late, check
from airflow_readiness_provider.readiness.pinned import check_covered, verify_pins
from airflow_readiness_provider.readiness.pins import Pin, Pins
from airflow_readiness_provider.schema.rows import Rows, SealedRows

LateRows = Callable[[], Rows]
"""Makes the rows once the pins and the live version are recorded."""

log = logging.getLogger(__name__)


class Lineage(Record):
    """What a published asset is built from, and who reads it. Native SQL reads `unpinned_tables` as they are."""

    upstream_assets: tuple[str, ...]
    unpinned_tables: tuple[str, ...] = ()
    downstream_consumers: tuple[str, ...]


class Outcome(Record):
    """The result of one publish. `unknown` tells a failed look-up of the inputs from late ones."""

    asset_id: str
    run_id: str
    partition: str
    status: Literal["published", "blocked", "shadow", "not_ready"]
    message: str
    version: str | None = None
    rows: int | None = None
    quarantined: int = 0
    degraded: bool = False
    unknown: bool = False
    severity: Severity
    owner: str
    score: float | None = None
    seconds: dict[str, float] = Field(default_factory=lambda: {"stage": 0.0, "gates": 0.0, "total": 0.0})
    checks: tuple[GateResult, ...] = ()
    notes: tuple[str, ...] = ()
    lineage: Lineage
    pins: tuple[Pin, ...] = Field((), exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def action(self) -> Action | None:
        """What the outcome calls for."""
        held: dict[str, Cause] = {"blocked": "blocked", "not_ready": "late"}
        return ACTIONS[held.get(self.status, "degraded")] if self.status in held or self.degraded else None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


@dataclass(frozen=True)
class Request:
    """How to publish one partition.

    :param rows: default: the contract's `sql`
    :param pins: a sensor's; default: the inputs are checked now
    :param past_deadline: when checking now, apply each late input's `on_late`
    :param shadow: `if_live` writes a shadow only where a live version would be replaced
    :param force: let a degraded version replace a sound one
    :param results: what other engines found, for the gates that name a `source`
    :param staged: the version whose place a job has filled, instead of `rows`
    """

    rows: Rows | LateRows | None = None
    pins: Pins | None = None
    past_deadline: bool = False
    shadow: Literal["never", "if_live", "always"] = "never"
    force: bool = False
    reason: str | None = None
    results: OutsideResults = field(default_factory=OutsideResults)
    staged: str | None = None


@dataclass(frozen=True)
class _Attempt:
    """A version on its way to the gates. `staged` is the entry that announced it."""

    staged: Entry
    needs: InputRequirements
    rows: Rows | LateRows
    started: float


def stage(context: AssetContext, partition: Partition, request: Request) -> Staged | Outcome:
    """Pin the inputs and make an empty place for a job. Gives an outcome instead if the inputs are not ready."""
    places_of(context)
    needs = _requirements(context, partition, replace(request, rows=SealedRows()))
    pins = _pin(context, needs, partition, request)
    if isinstance(pins, NotReady):
        return keep_previous(context, partition, pins)
    try:
        check_covered(needs, pins)
        return open_place(context, partition, pins)
    except UsageError as error:
        _alert_on_error(context, partition, error)
        raise


def publish(context: AssetContext, partition: Partition, request: Request) -> Outcome:
    """Stage, gate and commit one partition.

    A blocked or late partition is an outcome. Bad input, a conflict and a failing store are errors.
    """
    if request.staged is not None:
        return _publish_staged(context, partition, request, request.staged)
    started = time.perf_counter()
    rows = request.rows or rows_of(context, partition)
    needs = _requirements(context, partition, request)
    pins = _pin(context, needs, partition, request)
    if isinstance(pins, NotReady):
        return keep_previous(context, partition, pins)
    if refusal := _refuse_degraded(context, partition, pins, request):
        return refusal
    try:
        _, staged = commit.begin(context, partition, pins)
    except UsageError as error:
        _alert_on_error(context, partition, error)
        raise
    return _gate_and_commit(context, partition, request, _Attempt(staged, needs, rows, started))


def _pin(context: AssetContext, needs: InputRequirements, partition: Partition, request: Request) -> Pins | NotReady:
    # Whatever comes of this run, it syncs the readers that an earlier one left behind.
    commit.catch_up_readers(context, partition)
    if request.pins is not None:
        return request.pins
    report = check(needs, partition, context.adapters, context.now())
    return apply_on_late(needs, report, context.adapters, context.now(), fall_back=request.past_deadline)


def _publish_staged(context: AssetContext, partition: Partition, request: Request, version: str) -> Outcome:
    """Publish what a job wrote. This is safe to repeat, also while another try is under way."""
    started = time.perf_counter()
    entry = find_version(context, partition, version)
    if request.pins is not None and request.pins != entry.inputs:
        raise UsageError(
            f"Version {version} of {partition} was staged with other pins than inputs= has. Give inputs= to the stage "
            "task alone, and clear that task if the sensor has run again."
        )
    if entry.kind not in ("staged", "rejected"):
        return _repeat(context, partition, entry)
    commit.catch_up_readers(context, partition)
    if entry.kind == "rejected":
        entry = reopen(context, partition, entry)
    pinned = {pin.input for pin in entry.pins}
    needs = _without_own_past(context) if not pinned & _own_past(context) else InputRequirements.of(context.contract)
    try:
        return _gate_and_commit(context, partition, request, _Attempt(entry, needs, SealedRows(), started))
    except ConflictError:
        live = context.log(partition).live()
        if live is None or live.version != version:
            raise
        return _repeat(context, partition, live)


def _gate_and_commit(context: AssetContext, partition: Partition, request: Request, attempt: _Attempt) -> Outcome:
    staged, needs = attempt.staged, attempt.needs
    version, pins, base = staged.version or "", staged.inputs, staged.started_from
    shadow = request.shadow == "always" or (request.shadow == "if_live" and base is not None)
    check_pins = partial(verify_pins, needs, pins, context.adapters)
    give_up = commit.record_failure if staged.by_job else commit.abandon_version
    try:
        if base and (refusal := _refuse_degraded(context, partition, pins, request, staged)):
            if not staged.by_job:
                commit.abandon_version(context, partition, version, UsageError(refusal.message))
            return refusal
        if staged.by_job:
            places_of(context).seal(partition, version)
        rows = attempt.rows() if callable(attempt.rows) else attempt.rows
        with check_unchanged(staged):
            built = build(context, needs, partition, pins, version, rows, request.results)
        blocking = built.report.blocking

        def guard() -> None:
            check_pins()
            if staged.by_job and built.report.content.files:
                # A job that still runs can write over its files, which nothing locks.
                with check_unchanged(staged):
                    context.store.check_whole(staged.model_copy(update={"content": built.report.content}))

        if blocking or shadow:
            guard()
    except Exception as error:
        give_up(context, partition, version, error)
        _alert_on_error(context, partition, error)
        raise
    change = Change(
        kind="rejected" if blocking else "shadow" if shadow else "published",
        version=version,
        base=base,
        reason=describe_all(map(without_values, blocking)) or request.reason,
        content=built.report.content,
        pins=pins.inputs,
        rule_version=context.contract.rule_version,
        results=built.report.results,
        metrics=built.report.metrics,
        seconds=built.seconds | {"total": time.perf_counter() - attempt.started},
        by_job=staged.by_job,
    )
    try:
        entry = commit.commit(context, partition, change, built.details(describe_all(blocking)), guard)
    except (UsageError, AccessError, InputChangedError, SourceError) as error:
        # An input has changed, or a table store refuses a version whose columns do not fit what its readers query.
        _alert_on_error(context, partition, error)
        raise
    return _conclude(context, partition, entry, built, attempt.started, own_pins=request.pins is None)


def _repeat(context: AssetContext, partition: Partition, entry: Entry) -> Outcome:
    """The outcome of a job's version that is already live or a shadow, with the steps that a dead try left undone."""
    whole = with_details(context, entry)
    assert whole.content is not None
    context.store.check_whole(entry)
    report = GateReport(whole.results, {}, {}, whole.content)
    state = "a shadow, which `readiness promote` makes live" if entry.kind == "shadow" else "live"
    built = BuildResult(report, {"stage": 0.0, "gates": 0.0}, {}, (f"This version was already {state}.",))
    return _conclude(context, partition, entry, built, time.perf_counter(), own_pins=False)


def keep_previous(context: AssetContext, partition: Partition, why: NotReady, *, alert: bool = True) -> Outcome:
    """Record that the inputs were not ready, so that status falls back and history says why."""
    head, reason = context.log(partition).head(), without_quotes(why.reason)
    if not (head and head.kind == "not_ready" and head.reason == reason):
        context.record(partition, Change(kind="not_ready", reason=reason))
    cause: Cause = "broken" if why.broken else "late"
    if alert:
        raise_alert(context, partition, cause, why.reason)
    return _outcome(context, partition, cause, status="not_ready", message=reason, unknown=why.broken)


def keep_after_skip(context: AssetContext, partition: Partition) -> Outcome:
    """Keep the previous version, after a sensor that gave up and left no pins. That sensor has raised the alert."""
    report = context.check_inputs(partition)
    reason = "the sensor gave up before its inputs were ready" if report.ready else report.describe()
    return keep_previous(context, partition, NotReady(reason, broken=False), alert=False)


def _requirements(context: AssetContext, partition: Partition, request: Request) -> InputRequirements:
    """An asset that reads its own past needs a first partition, which is given as rows and has no such input."""
    needs = InputRequirements.of(context.contract)
    if request.rows is None or request.pins or not _own_past(context):
        return needs
    if any(context.log(each).live() for each in context.recorded_partitions() if each < partition):
        return needs
    return _without_own_past(context)


def _own_past(context: AssetContext) -> set[str]:
    return {each.name for each in context.contract.dependencies if context.contract.is_own(each)}


def _without_own_past(context: AssetContext) -> InputRequirements:
    needs, own = InputRequirements.of(context.contract), _own_past(context)
    others = tuple(each for each in needs.dependencies if each.name not in own)
    return needs.model_copy(update={"dependencies": others})


def _refuse_degraded(
    context: AssetContext, partition: Partition, pins: Pins, request: Request, head: Entry | None = None
) -> Outcome | None:
    if not pins.degraded or request.force or request.shadow != "never":
        return None
    live = context.log(partition).live(head)
    if live is None or live.degraded:
        return None
    why = f"{pins.describe_loss()}. A degraded version does not replace the sound {live.version}, unless forced"
    outcome = keep_previous(context, partition, NotReady(why, broken=False), alert=False)
    return outcome.model_copy(update={"degraded": True})


def _alert_on_error(context: AssetContext, partition: Partition, error: Exception) -> None:
    cause: Cause = "broken" if commit.is_retryable(error) else "failed"
    raise_alert(context, partition, cause, commit.reason_of(error), commit.message_of(error))


def _conclude(
    context: AssetContext, partition: Partition, entry: Entry, built: BuildResult, started: float, *, own_pins: bool
) -> Outcome:
    rejected = entry.kind == "rejected"

    def words(results: Sequence[GateResult]) -> str:
        if rejected:
            return describe_all(each for each in results if each.blocks) or ""
        warnings = describe_all(each for each in results if each.warns)
        return "; ".join(filter(None, [entry.inputs.describe_loss(), warnings]))

    message, warned = words(built.report.results), any(each.warns for each in entry.results)
    cause: Cause | None = "degraded" if entry.degraded else "warning" if warned else None
    if rejected:
        cause = "blocked"
        raise_alert(context, partition, cause, words(entry.results), message)
    elif entry.kind in MAKES_LIVE:
        commit.finish_swap(context, partition, entry)
        # A sensor has already raised the alert for its own fallback.
        if cause and (warned or own_pins):
            raise_alert(context, partition, cause, words(entry.results), message)
        try:
            remember_types(context, partition, built.types)
        except (StoreError, AccessError) as error:
            log.warning("The inputs' column types are not recorded: %s", error)
    if entry.by_job and not rejected:
        try:
            places_of(context).release(partition, entry.version or "")
        except (StoreError, AccessError) as error:
            log.warning("What the job wrote stays until gc collects version %s: %s", entry.version, error)
    seconds = built.seconds | {"total": time.perf_counter() - started}
    return _outcome(
        context,
        partition,
        cause,
        status={"rejected": "blocked", "shadow": "shadow"}.get(entry.kind, "published"),
        message=message or "no gate failed",
        version=entry.version,
        rows=built.report.content.rows,
        quarantined=built.report.content.quarantined,
        degraded=entry.degraded,
        score=score(built.report.results),
        seconds={name: round(each, 4) for name, each in seconds.items()},
        checks=built.report.results,
        notes=(*built.notes, *_notes_on_files(entry)),
        pins=entry.pins,
    )


def _notes_on_files(entry: Entry) -> list[str]:
    content = entry.content
    if not (entry.by_job and content and content.rows and content.files) or content.quarantined or content.files[0].tag:
        return []
    return [
        "The job's files were converted into one. They are served where they lie if all are Parquet with the same "
        "columns and types, and no name=value folder but the partition's own stands for a column."
    ]


def _outcome(context: AssetContext, partition: Partition, cause: Cause | None, **facts: Any) -> Outcome:
    asset, contract = context.asset, context.contract
    upstream = tuple(each.published_asset.id if each.published_asset else each.name for each in contract.dependencies)
    return Outcome(
        asset_id=asset.id,
        run_id=context.author.run_id,
        partition=partition.key,
        severity=contract.notifications.severity_of(cause) if cause else "info",
        owner=asset.owner,
        lineage=Lineage(
            upstream_assets=upstream, unpinned_tables=contract.unpinned_tables, downstream_consumers=asset.consumers
        ),
        **facts,
    )
