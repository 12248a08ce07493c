"""The earlier partitions from which gates learn, as people's marks leave them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import details_of
from airflow_readiness_provider.errors import FormatError, LostRowsError
from airflow_readiness_provider.expressions.terms import Rule
from airflow_readiness_provider.gates.judge import Judge
from airflow_readiness_provider.gates.learning import profiles
from airflow_readiness_provider.gates.learning.moments import (
    MIN_HISTORY,
    WINDOW,
    Earlier,
    Past,
    kind_of_day,
    same_time_before,
)
from airflow_readiness_provider.gates.measure import Meter
from airflow_readiness_provider.gates.sensitive import sensitive_columns
from airflow_readiness_provider.ledger.asset_log import partition_named
from airflow_readiness_provider.ledger.asset_state import Mark
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pinned import inputs_still_pinned

# A publish measures the rows of earlier partitions only until it has so many to learn from.
ENOUGH = 14
_NEW_VERSIONS = ("published", "adopted", "promoted")


@dataclass(frozen=True)
class Version:
    partition: Partition
    entry: Entry
    accepted: bool = False


@dataclass
class Archive:
    """An asset's earlier versions and their metrics. What it has measured on their rows, it remembers.

    :param enough: rows are measured only until a rule has so many partitions
    """

    context: AssetContext
    enough: int = ENOUGH
    _measured: dict[tuple[str | None, str], Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def marks(self) -> dict[str, Mark]:
        return {each.partition: each for each in self.context.asset_log.state().marks}

    def accepted_within(self, first: Partition, last: Partition) -> list[Partition]:
        """Those from `first` to `last` that are marked as a new normal, oldest first."""
        marked = (partition_named(self.context.asset, key) for key, mark in self.marks.items() if mark.entry)
        return sorted(each for each in marked if each and first <= each <= last)

    def past(self, partition: Partition, before: int | None = None) -> Past:
        """An asset without a grain learns from its earlier versions, or from those `before` this entry."""

        @cache
        def versions() -> list[Version]:
            if self.context.asset.partitioning.partitioned:
                return self._earlier_partitions(partition)
            return list(islice(self.earlier_versions(partition, before), WINDOW))

        @cache
        def kept(index: int) -> Mapping[str, Any]:
            entry = versions()[index].entry
            return {"row_count": entry.rows} | entry.metrics | details_of(self.context, entry).metrics

        def lessons(rule: Rule) -> list[Earlier]:
            lacking = [i for i, each in enumerate(versions()) if not self._has(rule, each.entry, kept(i))]
            wanted = self.enough - (len(versions()) - len(lacking))
            to_measure = {*lacking[: max(wanted, 0)], *(i for i in lacking if versions()[i].accepted)}
            found = []
            for index, each in enumerate(versions()):
                metrics = {**kept(index), **self.measure(each, rule)} if index in to_measure else kept(index)
                if self._has(rule, each.entry, metrics):
                    found.append(Earlier(each.partition, metrics, each.accepted))
            return found[::-1]

        return lessons

    def _has(self, rule: Rule, entry: Entry, metrics: Mapping[str, Any]) -> bool:
        if not rule.counts_anomalies:
            return rule.format(rule.tree) in metrics
        if not (entry.content and entry.rows):
            return True
        names = profiles.watched(rule, entry.content.columns, self.context.asset.partition_column)
        return all(f"counts({name.lower()})" in metrics for name in names)

    def version_of(self, partition: Partition) -> Version | None:
        """The version from which others learn: the accepted one, or else a live one that is sound."""
        mark, log = self.marks.get(partition.key), self.context.log(partition)
        # Damage to another partition's log is no reason to keep this one back.
        with suppress(FormatError):
            if mark and mark.entry:
                return Version(partition, log.entry(mark.entry), accepted=True)
            if not mark and (live := log.live()) and not live.degraded:
                return Version(partition, live)
        return None

    def _earlier_partitions(self, partition: Partition) -> list[Version]:
        """Latest first. A partition that was accepted is its own latest lesson."""
        asset = self.context.asset
        found: dict[Partition, Version | None] = {}

        def add(partitions: Iterable[Partition]) -> None:
            found.update({each: self.version_of(each) for each in partitions if each not in found})

        def is_alike(other: Partition) -> bool:
            return other <= partition and kind_of_day(asset, other) == kind_of_day(asset, partition)

        if asset.partitioning.grain not in ("week", "month"):
            add(same_time_before(asset, partition))
        if sum(map(bool, found.values())) < MIN_HISTORY:
            add([each for each in self.context.recorded_partitions() if each != partition and is_alike(each)][-WINDOW:])
        accepted = self.accepted_within(min(found, default=partition), partition)
        if latest := max(filter(is_alike, accepted), default=None):
            # Below a day, the accepted change is found at its own time of day, and then holds for all.
            add([latest, *(islice(same_time_before(asset, latest), ENOUGH) if asset.partitioning.minutes else ())])
        return [version for _, version in sorted(found.items(), reverse=True) if version]

    def earlier_versions(self, partition: Partition, before: int | None = None) -> Iterator[Version]:
        """Of an asset without a grain, latest first. An incident is the version that was new when it was marked."""
        mark = self.marks.get(partition.key)
        incident = mark if mark and not mark.entry else None
        for entry in islice(self.context.log(partition).backwards(), 4 * WINDOW):
            is_accepted = mark is not None and mark.entry == entry.number
            if not is_accepted and entry.kind not in _NEW_VERSIONS:
                continue
            if incident and entry.at <= incident.at:
                incident = None
            elif is_accepted or (not entry.degraded and entry.number < (before or entry.number + 1)):
                yield Version(partition, entry, is_accepted)

    def measure(self, version: Version, rule: Rule) -> Mapping[str, Any]:
        """The rule's metrics from the version's rows. None if these are gone, or an input has changed."""
        key = (version.entry.version, rule.text)
        if key not in self._measured:
            try:
                self._measured[key] = _measure(self.context, version.partition, version.entry, rule)
            except LostRowsError:
                self._measured[key] = {}
        return self._measured[key]


def _measure(context: AssetContext, partition: Partition, entry: Entry, rule: Rule) -> Mapping[str, Any]:
    contract, partitioning = context.contract, context.asset.partitioning
    names = {name.lower() for term in rule.terms for name in (term.table, term.other) if name}
    read = [each for each in contract.dependencies if each.name.lower() in names]
    inputs = list(inputs_still_pinned(partitioning, read, entry.inputs, context.adapters))
    counts_quarantine = any(term.kind == "quarantined_count" for term in rule.terms)
    if len(inputs) < len(read) or counts_quarantine or not entry.rows:
        return {}
    with context.store.workspace(partition, inputs, context.asset_log.state().known_types()) as workspace:
        workspace.attach(entry)
        meter = Meter(workspace, partition, partitioning)
        if not rule.counts_anomalies:
            return Judge(partition, partitioning.zone).compare(rule, meter.measure(rule.terms)).metrics
        profiler = profiles.Profiler(meter, contract, rule, entry.rows, sensitive_columns(contract))
        profile = profiler.profile(meter.measure(profiler.terms))
    return profile.metrics if isinstance(profile, profiles.Profile) else {}
