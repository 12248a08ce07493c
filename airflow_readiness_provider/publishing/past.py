"""The earlier partitions from which gates learn, as people's marks leave them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import details_of
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import FormatError, LostRowsError
from airflow_readiness_provider.expressions.parse import parse_rule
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
    """A version to learn from. An `accepted` one is a new normal, and had `failed` these gates when it was marked."""

    partition: Partition
    entry: Entry
    accepted: bool = False
    failed: frozenset[str] = frozenset()


@dataclass
class Archive:
    """An asset's earlier versions and their metrics. What it has measured on their rows, it remembers.

    :param enough: rows are measured only until a rule has so many partitions
    """

    context: AssetContext
    enough: int = ENOUGH
    _accepted: dict[tuple[Partition, int], Version] = field(default_factory=dict)
    _measured: dict[tuple[str | None, str], Mapping[str, Any]] = field(default_factory=dict)

    @cached_property
    def _marks(self) -> tuple[Mark, ...]:
        return self.context.asset_log.state().marks

    @cached_property
    def _new_normals(self) -> list[tuple[Partition, int]]:
        marks = (each for each in self._marks if each.kind == "new_normal")
        named = ((partition_named(self.context.asset, each.partition), each.entry) for each in marks)
        return sorted((partition, number) for partition, number in named if partition and number)

    def accepted_within(self, first: Partition, last: Partition) -> list[Version]:
        """The new normals from `first` to `last`, oldest first."""
        for key in self._new_normals:
            if first <= key[0] <= last and key not in self._accepted:
                # Damage to another partition's log is no reason to keep this one back.
                with suppress(FormatError):
                    self._accepted[key] = self._accepted_version(*key)
        return [self._accepted[key] for key in self._new_normals if first <= key[0] <= last and key in self._accepted]

    def _accepted_version(self, partition: Partition, number: int) -> Version:
        """A blocked version is collected with its details. The one that was published in its place then stands in."""
        log = self.context.log(partition)
        entry = log.entry(number)
        failed = frozenset(each.name for each in entry.results if each.failed)
        if self.context.asset.partitioning.partitioned and not log.describing(entry.version or ""):
            entry = live if (live := log.live()) and live.number > number else entry
        return Version(partition, entry, True, failed)

    def past(self, partition: Partition, before: int | None = None) -> Past:
        """What the partition learns from. Without a grain, that is its versions, or those `before` this entry."""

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
        return all(profiles.facts_of(metrics, name) is not None for name in names)

    def version_of(self, partition: Partition) -> Version | None:
        """The version from which others learn: the accepted one, or else a live one that is sound."""
        if any(each.partition == partition.key for each in self._marks):
            return next(iter(self.accepted_within(partition, partition)), None)
        with suppress(FormatError):
            if (live := self.context.log(partition).live()) and not live.degraded:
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
        accepted = (each.partition for each in self.accepted_within(min(found, default=partition), partition))
        if latest := max(filter(is_alike, accepted), default=None):
            # Below a day, the accepted change is found at its own time of day, and then holds for all.
            add([latest, *(islice(same_time_before(asset, latest), ENOUGH) if asset.partitioning.minutes else ())])
        return [version for _, version in sorted(found.items(), reverse=True) if version]

    def earlier_versions(self, partition: Partition, before: int | None = None) -> Iterator[Version]:
        """Of an asset without a grain, latest first."""
        accepted = {each.entry.number: each for each in self.accepted_within(partition, partition)}
        marked = {each.entry for each in self._marks}
        for entry in islice(self.context.log(partition).backwards(), 4 * WINDOW):
            if before is not None and entry.number > before:
                continue
            if entry.number in accepted:
                yield accepted[entry.number]
            elif entry.kind in _NEW_VERSIONS and not entry.degraded and entry.number not in (*marked, before):
                yield Version(partition, entry)

    def measure(self, version: Version, rule: Rule) -> Mapping[str, Any]:
        """The rule's metrics from the version's rows. Empty if these are gone, or an input has changed."""
        key = (version.entry.version, rule.text)
        if key not in self._measured:
            try:
                self._measured[key] = _measure(self.context, version.partition, version.entry, rule)
            except LostRowsError:
                self._measured[key] = {}
        return self._measured[key]


def rules_with_history(contract: Contract) -> dict[str, Rule]:
    """The rules of the gates that compare with earlier partitions, by the gates' names."""
    found = {}
    for gate in contract.quality_gates.all:
        if gate.expression is None:
            continue
        rule = parse_rule(gate.expression, contract.scope)
        if rule.uses_history:
            found[gate.name] = rule
    return found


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
