"""Are an output partition's inputs proven complete?"""

from __future__ import annotations

from datetime import datetime
from typing import Protocol, runtime_checkable

from airflow_readiness_provider.model.needs import Needs
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.reports import InputReport, Report
from airflow_readiness_provider.model.upstream import Ticks
from airflow_readiness_provider.model.windows import Window
from airflow_readiness_provider.ports import Adapters


@runtime_checkable
class Scheduled(Protocol):
    """A source whose partitions are the runs of a schedule."""

    def ticks(self) -> Ticks: ...


def windows_of(needs: Needs, partition: Partition, adapters: Adapters) -> list[Window]:
    """Each input's window, with another DAG's runs filled in."""
    found = []
    for window in needs.windows(partition):
        source = None if window.partitions else adapters.source(window.dependency)
        found.append(window.over(source.ticks()) if isinstance(source, Scheduled) else window)
    return found


def check(needs: Needs, partition: Partition, adapters: Adapters, now: datetime) -> Report:
    windows = windows_of(needs, partition, adapters)
    return Report(partition.key, tuple(check_window(needs, partition, each, adapters, now) for each in windows))


def check_window(needs: Needs, partition: Partition, window: Window, adapters: Adapters, now: datetime) -> InputReport:
    return needs.report(partition, window, adapters.source(window.dependency).look(window.wanted), now)
