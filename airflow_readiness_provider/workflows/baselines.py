"""The metrics of earlier partitions, read from the ledger as the gates ask for them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import islice

from airflow_readiness_provider.gates.baselines import SEARCHED, History, Metrics, comparable
from airflow_readiness_provider.gates.terms import Season
from airflow_readiness_provider.model.ledger import Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.workflows.context import AssetContext


def history_of(context: AssetContext, partition: Partition) -> History:
    """An asset without a grain has no earlier partitions, so its earlier published versions stand in."""

    @cache
    def live(earlier: Partition) -> Entry | None:
        return context.log(earlier).live()

    def entries(season: Season) -> Iterator[Entry | None]:
        if context.asset.partitioning.partitioned:
            return map(live, comparable(context.asset, partition, season))
        return (each for each in islice(context.log(partition).backwards(), SEARCHED) if each.kind == "published")

    return lambda season: _sound(entries(season))


def _sound(entries: Iterator[Entry | None]) -> Iterator[Metrics]:
    return (entry.metrics for entry in entries if entry and not entry.degraded)
