"""From a contract or a folder, and some keys, to the assets and partitions that recovery starts from."""

from __future__ import annotations

import os
from collections.abc import Sequence

from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.model.contract import Contract
from airflow_readiness_provider.model.partitions import ALL, Partition, Partitioning
from airflow_readiness_provider.workflows.catalog import Catalog
from airflow_readiness_provider.workflows.impact import Opener, Scope

Target = Contract | str | os.PathLike[str]


def contracts_of(targets: Target | Sequence[Target]) -> list[Contract]:
    """A folder stands for all contracts in it."""
    found: list[Contract] = []
    for each in [targets] if isinstance(targets, Contract | str | os.PathLike) else targets:
        is_folder = not isinstance(each, Contract) and os.path.isdir(each)
        found += Catalog.load(each).whole().contracts.values() if is_folder else [Contract.of(each)]  # type: ignore[arg-type]
    return found


def scope_of(contracts: Sequence[Contract], open_asset: Opener, keys: Sequence[str]) -> Scope:
    """Without keys, every partition that has a log. Days select the partitions of any grain that overlap them."""
    return {
        each.asset.id: _selected(each.asset.partitioning, keys) if keys else open_asset(each).recorded_partitions()
        for each in contracts
    }


def _selected(partitioning: Partitioning, keys: Sequence[str]) -> list[Partition]:
    found: set[Partition] = set()
    for key in keys if partitioning.partitioned else ():
        try:
            found.update(partitioning.parse_range(key))
        except PartitionError:
            days = Partitioning(grain="day", timezone=partitioning.timezone).parse_range(key)
            found.update(partitioning.overlapping(days[0].start, days[-1].end))
    return sorted(found) if partitioning.partitioned else [ALL]
