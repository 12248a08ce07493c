"""What `on_late` makes of inputs that are not ready when the wait ends."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_readiness_provider.model.needs import Needs
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.pins import Pin, Pins
from airflow_readiness_provider.model.reports import InputReport, Report
from airflow_readiness_provider.ports import Adapters
from airflow_readiness_provider.workflows.check import check_window


@dataclass(frozen=True)
class NotReady:
    """`broken` tells a failed look-up from late data. It allows no skip and no fallback."""

    reason: str
    broken: bool


def settle(needs: Needs, report: Report, adapters: Adapters, now: datetime, *, fall_back: bool) -> Pins | NotReady:
    """The pins to build on: sound ones or, with `fall_back`, degraded ones where each late input allows that."""
    if report.ready:
        return report.pins
    if report.broken or not fall_back:
        return NotReady(report.describe(), report.broken)
    partition, pins = needs.partitioning.parse(report.partition), []
    for each in report.inputs:
        if not each.pending:
            found: Pin | str = Pin(input=each.name, snapshots=each.snapshots)
        elif each.window.dependency.on_late == "previous":
            found = _previous(needs, partition, each, adapters, now)
        else:
            found = _partial(each) if each.window.dependency.on_late == "partial" else ""
        if isinstance(found, str):
            return NotReady("; ".join(filter(None, [report.describe(), found])), broken=False)
        pins.append(found)
    return Pins(partition=report.partition, inputs=tuple(pins))


def _missing(report: InputReport) -> tuple[str, ...]:
    return tuple(finding.key for finding in report.pending)


def _previous(needs: Needs, partition: Partition, late: InputReport, adapters: Adapters, now: datetime) -> Pin | str:
    failed = set(_missing(late))
    for steps, window in late.window.earlier():
        if any(wanted.key in failed for wanted in window.wanted):
            continue
        report = check_window(needs, partition, window, adapters, now)
        if not report.pending:
            return Pin(
                input=late.name, snapshots=report.snapshots, fallback="previous", shift=steps, missing=_missing(late)
            )
        failed.update(_missing(report))
    return f"no earlier window of {late.name} within max_age {late.window.dependency.max_age} is ready"


def _partial(late: InputReport) -> Pin | str:
    share, needed = len(late.snapshots) / len(late.findings), late.window.dependency.min_share or 1
    if share < needed:
        return f"{share:.0%} of {late.name} is ready, and min_share is {needed:.0%}"
    return Pin(input=late.name, snapshots=late.snapshots, fallback="partial", missing=_missing(late))
