"""What the gates of one partition learn from the partitions before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.contract.gates import Sensitivity
from airflow_readiness_provider.expressions.terms import Rule
from airflow_readiness_provider.gates.learning import measures
from airflow_readiness_provider.gates.learning.auto import learned_range
from airflow_readiness_provider.gates.learning.bands import Allowance, Range
from airflow_readiness_provider.gates.learning.findings import Finding, about, column
from airflow_readiness_provider.gates.learning.fitting import RECENT, Point
from airflow_readiness_provider.gates.learning.moments import Earlier, Moment, Past, moments_of, since_new_normal
from airflow_readiness_provider.gates.learning.profiles import Profile, facts_of, measured_columns
from airflow_readiness_provider.gates.learning.series import Seen, Series
from airflow_readiness_provider.partitioning.partitions import Partition


@dataclass(frozen=True)
class Learner:
    """Compares one partition with those before it. With `shows_values`, a finding may quote a category."""

    asset: Asset
    partition: Partition
    past: Past
    sensitivity: Sensitivity
    shows_values: bool

    def lessons(self, rule: Rule, metric: str) -> list[Earlier]:
        """The rule's earlier partitions that have a number for the metric, oldest first."""
        numbered = (each for each in self.past(rule) if isinstance(each.metrics.get(metric), int | float))
        return [each for each in numbered if math.isfinite(each.metrics[metric])]

    def band(self, lessons: Sequence[Earlier], metric: str, *, is_count: bool, among: int = 1) -> Range:
        """The metric's range, if it is one `among` so many that share the allowance for false alarms."""
        *moments, now = self._moments(lessons)
        points = [
            Point(at, each.metrics[metric], accepted=each.accepted) for at, each in zip(moments, lessons, strict=True)
        ]
        return learned_range(points, now, Allowance.of(self.sensitivity).shared(among), is_count=is_count)

    def findings(self, lessons: Sequence[Earlier], profile: Profile) -> list[Finding]:
        """One for the number of rows, and one for each column, that is out of its range."""
        rows = self.band(lessons, "row_count", is_count=True, among=3)
        found = []
        if rows.excess(profile.rows):
            found.append(
                Finding(f"{profile.rows:,} {'row' if profile.rows == 1 else 'rows'}; usually {about(rows.usual)}")
            )
        if not profile.rows:
            return found
        *moments, now = self._moments(lessons)
        filled = [(at, each) for at, each in zip(moments, lessons, strict=True) if each.metrics["row_count"]]
        metrics = profile.metrics

        def series(name: str) -> Series:
            earlier = [Seen(at, facts_of(e.metrics, name) or {}, e.accepted) for at, e in filled]
            return Series(name, [each for each in earlier if each.facts], Seen(now, facts_of(metrics, name) or {}))

        if profile.whole:
            found += _missing([each for _, each in filled], profile)
        labels = profile.labels if self.shows_values else None
        allowance = Allowance.of(self.sensitivity)
        return found + measures.moved([series(name) for name in profile.names], allowance, labels)

    def _moments(self, lessons: Sequence[Earlier]) -> list[Moment]:
        return moments_of(self.asset, [*(each.partition for each in lessons), self.partition])


def _missing(lessons: Sequence[Earlier], profile: Profile) -> list[Finding]:
    """The columns that most of the latest partitions had."""
    latest = [dict.fromkeys(measured_columns(each.metrics)) for each in since_new_normal(lessons)[-RECENT:]]
    present = {name.lower() for name in profile.names}
    gone = dict.fromkeys(name for each in latest for name in each if name and name not in present)
    usual = (name for name in gone if sum(name in each for each in latest) > len(latest) / 2)
    return [Finding(f"{column(name)} is missing") for name in usual]
