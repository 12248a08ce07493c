"""Are an output partition's inputs proven complete?"""

from __future__ import annotations

from datetime import datetime

from airflow_readiness_provider.model.needs import Needs
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.reports import InputReport, Report
from airflow_readiness_provider.model.windows import Window
from airflow_readiness_provider.ports import Adapters


def check(needs: Needs, partition: Partition, adapters: Adapters, now: datetime) -> Report:
    windows = needs.windows(partition)
    return Report(partition.key, tuple(check_window(needs, partition, each, adapters, now) for each in windows))


def check_window(needs: Needs, partition: Partition, window: Window, adapters: Adapters, now: datetime) -> InputReport:
    return needs.report(partition, window, adapters.source(window.dependency).look(window.wanted), now)
