"""One publish from start to end: pin the inputs, build a version, and commit it or keep the previous one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from airflow_readiness_provider.alerts import raise_alert
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.notifications import Cause
from airflow_readiness_provider.errors import (
    AccessError,
    ConflictError,
    InputChangedError,
    SourceError,
    UsageError,
)
from airflow_readiness_provider.gates.outside import OutsideResults
from airflow_readiness_provider.gates.results import describe_all
from airflow_readiness_provider.ledger.details import without_values
from airflow_readiness_provider.ledger.entries import Change, Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing import commit
from airflow_readiness_provider.publishing.build import build, rows_of
from airflow_readiness_provider.publishing.outcome import Outcome, conclude, keep_previous, repeat_outcome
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
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.schema.rows import Rows, SealedRows

Shadow = Literal["never", "if_live", "always"]
LateRows = Callable[[], Rows]
"""Makes the rows once the pins and the live version are recorded."""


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
    shadow: Shadow = "never"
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
        return repeat_outcome(context, partition, entry)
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
        return repeat_outcome(context, partition, live)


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
    return conclude(context, partition, entry, built, attempt.started, own_pins=request.pins is None)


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
