"""Check whether a partition's inputs are complete, and apply `on_late` to those that are not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.windows import Window, oldest_allowed, window_for
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.runs import Span, run_at, span_before
from airflow_readiness_provider.readiness.evidence import Condition, Evidence
from airflow_readiness_provider.readiness.pins import Pin, Pins
from airflow_readiness_provider.readiness.ports import Scheduled, SeenByTask, Sources
from airflow_readiness_provider.readiness.reports import InputReport, Report
from airflow_readiness_provider.readiness.verdicts import judge

if TYPE_CHECKING:
    from airflow_readiness_provider.contract.contract import Contract


class InputRequirements(Record):
    """The inputs that each partition of `partitioning` needs.

    :param span: for another DAG's runs, it stands in for the partition's span
    :param logical_dates: names those runs outright
    :param seen: for a trigger, by input, how those that only a task can inspect stood when it last did
    :param sensitive: columns whose values no report may show
    """

    partitioning: Partitioning
    dependencies: tuple[SerializeAsAny[Dependency], ...]
    span: tuple[datetime, datetime] | None = None
    logical_dates: tuple[datetime, ...] = ()
    sensitive: tuple[str, ...] = ()
    seen: dict[str, str] = Field(default_factory=dict)

    @field_validator("dependencies")
    @classmethod
    def _settle_on_change(cls, given: tuple[Dependency, ...], info: ValidationInfo) -> tuple[Dependency, ...]:
        """A dimension's default depends on the output, which its source does not know."""
        settled = []
        for each in given:
            if (output := info.data.get("partitioning")) and not each.restates(output):
                each = each.model_copy(update={"on_change": "keep"})
            settled.append(each)
        return tuple(settled)

    @classmethod
    def of(cls, contract: Contract) -> Self:
        asset = contract.asset
        sensitive = tuple(sorted(asset.hidden_columns))
        return cls(partitioning=asset.partitioning, dependencies=contract.dependencies, sensitive=sensitive)

    def windows(self, partition: Partition) -> list[Window]:
        if self.logical_dates:
            runs = [run_at(each) for each in self.logical_dates]
            return [Window.of_runs(each, self.partitioning, runs) for each in self.dependencies]
        if self.span:
            partition = Partition(utc(self.span[0]), utc(self.span[1]), partition.key)
        return [window_for(dependency, partition, self.partitioning) for dependency in self.dependencies]

    def report(self, partition: Partition, window: Window, evidence: Sequence[Evidence], now: datetime) -> InputReport:
        """Judge the evidence on each of the window's locations."""
        name, not_before = window.dependency.name, oldest_allowed(window.dependency, partition, self.partitioning, now)
        if window.dependency.measures_any(self.sensitive):
            evidence = [_without_measured(each) for each in evidence]
        pairs = zip(window.wanted, evidence, strict=True)
        return InputReport(window, tuple(judge(name, wanted, seen, not_before) for wanted, seen in pairs))


def _without_measured(evidence: Evidence) -> Evidence:
    if not isinstance(evidence.signal, Condition):
        return evidence
    return replace(evidence, signal=replace(evidence.signal, measured=""))


def windows_of(needs: InputRequirements, partition: Partition, sources: Sources) -> list[Window]:
    """Each input's window, with another DAG's runs filled in."""
    found = []
    for window in needs.windows(partition):
        if seen := needs.seen.get(window.dependency.name):
            found.append(window.as_seen(seen))
        elif not window.partitions and isinstance(source := sources.source(window.dependency), Scheduled):
            found.append(window.over(source.ticks()))
        else:
            found.append(window)
    return found


def for_trigger(needs: InputRequirements, reports: Sequence[Report], sources: Sources) -> InputRequirements:
    """What a trigger is to watch after the task's look. Of the inputs that it cannot inspect, those that are late."""
    if needs.logical_dates:
        return needs
    late = {each.name for report in reports for each in report.inputs if each.pending}
    watched, seen = [], {}
    for dependency in needs.dependencies:
        if not (dependency.is_runs and isinstance(source := sources.source(dependency), SeenByTask)):
            watched.append(dependency)
        elif dependency.name in late:
            watched.append(dependency)
            seen[dependency.name] = source.take_seen()
    return needs.model_copy(update={"dependencies": tuple(watched), "seen": seen})


def check(needs: InputRequirements, partition: Partition, sources: Sources, now: datetime) -> Report:
    """Inspect every input that the partition needs, and judge what was seen."""
    windows = windows_of(needs, partition, sources)
    return Report(partition.key, tuple(check_window(needs, partition, each, sources, now) for each in windows))


def check_window(
    needs: InputRequirements, partition: Partition, window: Window, sources: Sources, now: datetime
) -> InputReport:
    return needs.report(partition, window, sources.source(window.dependency).inspect(window.wanted), now)


@dataclass(frozen=True)
class NotReady:
    """Why inputs are not ready. `broken` tells a failed look-up from late data, and allows no skip or fallback."""

    reason: str
    broken: bool


def apply_on_late(
    needs: InputRequirements, report: Report, sources: Sources, now: datetime, *, fall_back: bool
) -> Pins | NotReady:
    """The pins to build on: sound ones or, with `fall_back`, degraded ones where each late input allows that."""
    if report.ready:
        return report.pins
    awaited = report.describe(remarks=False)
    if report.broken or not fall_back:
        return NotReady(awaited, report.broken)
    partition, pins = needs.partitioning.parse(report.partition), []
    together = _previous_partition(needs, partition, report, sources, now)
    if isinstance(together, str):
        return NotReady(f"{awaited}; {together}", broken=False)
    for each in report.inputs:
        if each.name in together:
            found: Pin | str = together[each.name]
        elif not each.pending:
            found = Pin(input=each.name, snapshots=each.snapshots)
        elif each.window.dependency.on_late == "previous":
            found = _previous(needs, partition, each, sources, now)
        else:
            found = _partial(each) if each.window.dependency.on_late == "partial" else ""
        if isinstance(found, str):
            return NotReady("; ".join(filter(None, [awaited, found])), broken=False)
        pins.append(found)
    return Pins(partition=report.partition, inputs=tuple(pins))


def _previous(
    needs: InputRequirements, partition: Partition, late: InputReport, sources: Sources, now: datetime
) -> Pin | str:
    failed = set(late.missing)
    for steps, window in late.window.earlier():
        if any(wanted.key in failed for wanted in window.wanted):
            continue
        report = check_window(needs, partition, window, sources, now)
        if not report.pending:
            return Pin(
                input=late.name, snapshots=report.snapshots, fallback="previous", shift=steps, missing=late.missing
            )
        failed.update(report.missing)
    return f"no earlier window of {late.name} within max_age {late.window.dependency.max_age} is ready"


def _previous_partition(
    needs: InputRequirements, partition: Partition, report: Report, sources: Sources, now: datetime
) -> dict[str, Pin] | str:
    """The pins of the inputs with `on_late: previous_partition`, if one is late. All move, so that they still join."""
    moving = [each for each in report.inputs if each.window.dependency.on_late == "previous_partition"]
    if not any(each.pending for each in moving):
        return {}
    dependencies = tuple(each.window.dependency for each in moving)
    theirs, zone = needs.model_copy(update={"dependencies": dependencies}), needs.partitioning.zone
    ages = [each.max_age for each in dependencies if each.max_age is not None]
    max_age = max(ages, key=lambda age: age.before(partition.start, zone))
    oldest = max_age.before(needs.span[0] if needs.span else partition.start, zone)
    for steps, earlier, span in _earlier_outputs(needs, partition, oldest):
        if (found := check(theirs.model_copy(update={"span": span}), earlier, sources, now)).ready:
            return {
                late.name: Pin(
                    input=late.name,
                    snapshots=used.snapshots,
                    fallback="previous_partition",
                    shift=steps,
                    missing=late.missing,
                )
                for late, used in zip(moving, found.inputs, strict=True)
            }
    return f"no earlier partition within max_age {max_age} has all of {' and '.join(each.name for each in moving)}"


def _earlier_outputs(
    needs: InputRequirements, partition: Partition, oldest: datetime
) -> Iterator[tuple[int, Partition, Span | None]]:
    """Each output partition before this one, back to `oldest`. A span that stands in for it moves back instead."""
    span = needs.span
    for steps in count(-1, -1):
        if span:
            span = span_before(span, needs.partitioning.zone)
        else:
            partition = needs.partitioning.shift(partition, -1)
        if (span[0] if span else partition.start) < oldest:
            return
        yield steps, partition, span


def _partial(late: InputReport) -> Pin | str:
    share, needed = len(late.snapshots) / len(late.findings), late.window.dependency.min_share or 1
    if share < needed:
        return f"{share:.0%} of {late.name} is ready, and min_share is {needed:.0%}"
    return Pin(input=late.name, snapshots=late.snapshots, fallback="partial", missing=late.missing)
