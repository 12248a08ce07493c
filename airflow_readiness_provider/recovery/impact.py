"""Which partitions are stale, over all assets of a catalog, and who reads them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import DamagedLedgerError, PartitionError, ReadinessError
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import ALL, Partition, Partitioning
from airflow_readiness_provider.readiness.check import InputRequirements

Opener = Callable[[Contract], AssetContext]
"""Gives each caller adapters of its own, so that threads share no connection."""
Scope = Mapping[str, Sequence[Partition]]
"""The partitions to start from, by asset id."""


class Affected(Record):
    """A stale partition. `stale` is null if an input could not be inspected. `built_by`, if set, must rebuild it."""

    asset_id: str
    partition: str
    stale: bool | None = True
    reason: str
    owner: str
    consumers: tuple[str, ...]
    built_by: Author | None = None


def impact(catalog: Catalog, open_asset: Opener, scope: Scope) -> list[Affected]:
    """The stale partitions in `scope`, upstream of those, and downstream of the scope. Upstream ones come first."""
    order = catalog.upstream_first()
    search = _Search({each.asset.id: open_asset(each) for each in order}, Staleness(whole_past=True), {})
    reached: dict[str, set[str]] = {}
    for contract in order:
        asset_id, context = contract.asset.id, search.contexts[contract.asset.id]
        chosen, keys = set(scope.get(asset_id, ())), reached.setdefault(asset_id, set())
        keys.update(each.key for each in chosen)
        reads_reached = any(
            reached.get(each.published_asset.id) for each in contract.dependencies if each.published_asset
        )
        for partition in sorted({*chosen, *(context.recorded_partitions() if reads_reached else ())}):
            if partition in chosen or _reads(contract, partition, reached):
                keys.add(partition.key)
                search.visit(asset_id, partition)
    rank = {each.asset.id: index for index, each in enumerate(order)}
    return [found for place in sorted(search.seen, key=lambda p: (rank[p[0]], p[1])) if (found := search.seen[place])]


def scope_of(contracts: Sequence[Contract], open_asset: Opener, keys: Sequence[str]) -> Scope:
    """The partitions that `keys` name, or all that have a log. Days select those of any grain that overlap them."""
    return {
        each.asset.id: _selected(each.asset.partitioning, keys) if keys else open_asset(each).recorded_partitions()
        for each in contracts
    }


def builds_itself(contract: Contract) -> bool:
    """Whether the contract alone says how to build and gate a partition."""
    return contract.asset.sql is not None and not any(gate.source for gate in contract.quality_gates.all)


@dataclass(frozen=True)
class _Search:
    """The partitions that were visited so far, each with why it is stale or None."""

    contexts: Mapping[str, AssetContext]
    staleness: Staleness
    seen: dict[tuple[str, Partition], Affected | None]

    def visit(self, asset_id: str, partition: Partition) -> None:
        """Judge a partition and, if it is stale, the upstream ones that it was built from."""
        todo = [(asset_id, partition)]
        while todo:
            if (place := todo.pop()) in self.seen:
                continue
            context = self.contexts[place[0]]
            live = context.log(place[1]).live()
            self.seen[place] = self._judge(context, place[1], live) if live else None
            if not (live and self.seen[place]):
                continue
            for pinned in context.pinned_inputs(live):
                upstream = pinned.window.dependency.published_asset
                if upstream and upstream.id in self.contexts:
                    todo += [(upstream.id, wanted.partition) for wanted, _ in pinned.located]

    def _judge(self, context: AssetContext, partition: Partition, live: Entry) -> Affected | None:
        asset, stale = context.asset, True
        try:
            reason = self.staleness.reason(context, live)
        except ReadinessError as error:
            reason, stale = str(error), False
        if reason is None:
            return None
        built = live
        with suppress(DamagedLedgerError):
            while built.origin:
                built = context.log(partition).entry(built.origin)
        return Affected(
            asset_id=asset.id,
            partition=partition.key,
            stale=stale or None,
            reason=reason,
            owner=asset.owner,
            consumers=asset.consumers,
            built_by=None if builds_itself(context.contract) and not any(p.origin for p in live.pins) else built.author,
        )


def _reads(contract: Contract, partition: Partition, keys: Mapping[str, Collection[str]]) -> bool:
    """Whether the partition's windows, or those that it may have fallen back to, hold any of these keys."""
    return any(
        each.key in keys.get(window.dependency.published_asset.id, ())
        for window in InputRequirements.of(contract).windows(partition)
        if window.dependency.published_asset
        for moved in (window, *(earlier for _, earlier in window.earlier()))
        for each in moved.partitions
    )


def _selected(partitioning: Partitioning, keys: Sequence[str]) -> list[Partition]:
    if not partitioning.partitioned:
        return [ALL]
    found: set[Partition] = set()
    for key in keys:
        try:
            found.update(partitioning.parse_range(key))
        except PartitionError:
            days = Partitioning(grain="day", timezone=partitioning.timezone).parse_range(key)
            found.update(partitioning.overlapping(days[0].start, days[-1].end))
    return sorted(found)
