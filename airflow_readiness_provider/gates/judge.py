"""Compares a rule's measured terms. It passes only if something was compared."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from decimal import Decimal
from typing import Any, Literal

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.expressions import terms
from airflow_readiness_provider.expressions.arithmetic import Calculator, NotComparableError
from airflow_readiness_provider.expressions.terms import Band, Measured, Measurement, Rule, Term, Unmeasured
from airflow_readiness_provider.expressions.values import format_value, to_json
from airflow_readiness_provider.gates import baselines
from airflow_readiness_provider.gates.learning.findings import about, in_words
from airflow_readiness_provider.gates.learning.learner import Learner
from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY
from airflow_readiness_provider.gates.learning.profiles import Profile
from airflow_readiness_provider.partitioning.partitions import Partition

ROWS_IN_A_TOTAL = 10
_TOTALS = (exp.Sum, exp.Avg, *terms.SPREADS)
_SIGNS: dict[type[exp.Expr], str] = {exp.EQ: "=", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED: dict[type[exp.Expr], type[exp.Expr]] = {exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


@dataclass(frozen=True)
class Comparison:
    """What came of one rule, before its gate's consequences.

    `metrics` are the baselines of later partitions. With `revealing`, what it says may be a value of a row. A
    `summary` stands for an `actual` that quotes some.
    """

    outcome: Literal["held", "failed", "unknown", "skipped"]
    expected: str
    actual: str
    value: JsonValue = None
    compared: int | None = None
    band: tuple[float, float] | None = None
    metrics: Mapping[str, JsonValue] = field(default_factory=dict)
    revealing: bool = False
    summary: str | None = None


@dataclass(frozen=True)
class Judge:
    """Decides whether rules hold for one partition. `empty_allowed` says that the batch has no rows, and rightly so."""

    partition: Partition
    zone: tzinfo
    history: baselines.History = lambda season, metric: ()
    empty_allowed: bool = False
    learner: Learner | None = None

    def compare(self, rule: Rule, measurements: Mapping[Term, Measurement]) -> Comparison:
        comparison = self._compare(rule, measurements)
        revealing = any(may_be_a_rows_value(term, measurements[term]) for term in rule.terms)
        return replace(comparison, revealing=revealing)

    def _compare(self, rule: Rule, measurements: Mapping[Term, Measurement]) -> Comparison:
        found: list[Measured] = []
        for term in rule.terms:
            measurement = measurements[term]
            if isinstance(measurement, Unmeasured):
                return Comparison("unknown", rule.text, measurement.reason)
            found.append(measurement)
        if idle := self._nothing_compared(rule, found):
            return idle
        compared = max(each.compared for each in found)
        values = [each.value for each in found]
        metrics: dict[str, JsonValue] = {}
        short_histories = []
        for index, term in enumerate(rule.terms):
            if term.kind == "distribution_shift":
                metrics[str(term)] = values[index]
                earlier = baselines.recorded(self.history, term.season, str(term))
                if len(earlier) < baselines.MIN_BASELINE_SIZE:
                    short_histories.append(_too_little_history(len(earlier)))
                else:
                    values[index] = baselines.stability_index(values[index], earlier)
        if short_histories:
            return Comparison("skipped", rule.text, short_histories[0], compared=compared, metrics=metrics)
        calculator = Calculator(values, self.partition, self.zone)
        try:
            if rule.band:
                return self._within_band(rule, rule.band, calculator, compared)
            return _compare(rule, calculator, compared, metrics)
        except NotComparableError as error:
            return Comparison("unknown", rule.text, f"cannot compare: {error}", compared=compared, metrics=metrics)

    def _nothing_compared(self, rule: Rule, found: list[Measured]) -> Comparison | None:
        """A count of rows says something even of an empty table. Every other term needs a value to look at."""
        counts = ("row_count", "quarantined_count")
        idle = [
            term for term, each in zip(rule.terms, found, strict=True) if not each.compared and term.kind not in counts
        ]
        if not idle:
            return None
        if not any(each.compared for each in found):
            if self.empty_allowed:
                return Comparison("skipped", rule.text, "the batch is empty", compared=0)
        elif all(_has_default(rule, term) for term in idle):
            return None
        return Comparison("unknown", rule.text, f"{idle[0]} had no rows, or only NULLs, to compare", compared=0)

    def _within_band(self, rule: Rule, band: Band, calculator: Calculator, compared: int) -> Comparison:
        value = calculator.value(rule.tree)
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            raise NotComparableError("within_band needs a number")
        metric = rule.format(rule.tree)
        metrics = {metric: to_json(value)}
        low: Decimal | float
        high: Decimal | float
        if band.tolerance is not None:
            tolerance = Decimal(str(band.tolerance.to_py()))
            earlier = baselines.recorded(self.history, band.season, metric)
            if len(earlier) < baselines.MIN_BASELINE_SIZE:
                actual = _too_little_history(len(earlier))
                return Comparison("skipped", rule.text, actual, to_json(value), compared, metrics=metrics)
            low, usual, high = baselines.band_around(earlier, tolerance)
            expected = f"within {format_value(tolerance * 100)}% of the usual {format_value(usual)}"
        else:
            if not math.isfinite(value):
                raise NotComparableError(f"{metric} is {format_value(value)}")
            lessons = self.learner.lessons(rule, metric) if self.learner else []
            if not self.learner or len(lessons) < MIN_HISTORY:
                actual = _too_little_history(len(lessons), MIN_HISTORY)
                return Comparison("skipped", rule.text, actual, to_json(value), compared, metrics=metrics)
            learned = self.learner.band(lessons, metric, is_count=_is_count(rule))
            low, high = learned.low, learned.high
            expected = f"{metric} between {about(low)} and {about(high)} (usually {about(learned.usual)})"
        held = calculator.holds(exp.GTE, value, low) and calculator.holds(exp.LTE, value, high)
        return replace(_decided(held, expected, value, compared, metrics), band=(float(low), float(high)))

    def anomalies(self, rule: Rule, profile: Profile | Unmeasured) -> Comparison:
        """For `anomaly_count`, whose `actual` says what moved."""
        if isinstance(profile, Unmeasured):
            return Comparison("unknown", rule.text, profile.reason)
        if self.empty_allowed:
            return Comparison("skipped", rule.text, "the batch is empty", compared=0)
        lessons = self.learner.lessons(rule, "row_count") if self.learner else []
        if not self.learner or len(lessons) < MIN_HISTORY:
            actual = _too_little_history(len(lessons), MIN_HISTORY)
            return Comparison("skipped", rule.text, actual, compared=profile.rows)
        findings = self.learner.findings(lessons, profile)
        comparison = _compare(rule, Calculator([len(findings)], self.partition, self.zone), profile.rows, {})
        if not findings:
            return replace(comparison, actual=f"nothing unusual, after {len(lessons)} earlier partitions")
        actual, summary = in_words(findings), in_words(findings, with_values=False)
        return replace(comparison, actual=actual, summary=summary if summary != actual else None)


def _is_count(rule: Rule) -> bool:
    term = rule.terms[0]
    counts = term.kind.endswith("_count") or bool(term.aggregate and term.aggregate.find(exp.Count, exp.CountIf))
    return counts and isinstance(rule.tree.unnest(), exp.Placeholder)


def _too_little_history(found: int, needed: int = baselines.MIN_BASELINE_SIZE) -> str:
    return f"too little history: {found} of the {needed} earlier partitions that it needs"


def measures_values(term: Term) -> bool:
    """Whether the term is made of a column's values, and not of counts of rows."""
    counts = (exp.Count, exp.CountIf, exp.LogicalAnd, exp.LogicalOr)
    return term.aggregate is not None and not isinstance(terms.without_filter(term.aggregate), counts)


def may_be_a_rows_value(term: Term, measurement: Measurement) -> bool:
    """Whether it may be one row's value: a minimum is, and a total over few rows, or picked ones, can be."""
    if isinstance(measurement, Unmeasured) or not measures_values(term) or not measurement.compared:
        return False
    whole = term.args[0]
    picks = whole.find(exp.Predicate, exp.Case, exp.If, exp.Distinct, exp.Greatest, exp.Least)
    return not isinstance(whole, _TOTALS) or picks is not None or measurement.compared < ROWS_IN_A_TOTAL


def _has_default(rule: Rule, term: Term) -> bool:
    """Whether the term has a value without rows: it is an SQL count, or the user wrote coalesce() around it."""
    uses = [each for each in rule.tree.find_all(exp.Placeholder) if rule.terms[int(each.name)] == term]
    return isinstance(term.aggregate, exp.Count) or all(each.find_ancestor(exp.Coalesce) for each in uses)


def _compare(rule: Rule, calculator: Calculator, compared: int, metrics: Mapping[str, JsonValue]) -> Comparison:
    tree = rule.tree
    bounds: list[tuple[type[exp.Expr], Any]]
    if isinstance(tree, exp.Between):
        side = tree.this
        bounds = [(exp.GTE, calculator.value(tree.args["low"])), (exp.LTE, calculator.value(tree.args["high"]))]
        expected = f"between {format_value(bounds[0][1])} and {format_value(bounds[1][1])}"
    else:
        kind, side, other = type(tree), tree.this, tree.expression
        if not side.find(exp.Placeholder):
            kind, side, other = _MIRRORED.get(kind, kind), other, side
        bounds = [(kind, calculator.value(other))]
        expected = f"{_SIGNS[kind]} {format_value(bounds[0][1])}"
        if other.find(exp.Placeholder, exp.Column):
            expected += f" ({rule.format(other)})"
    value = calculator.value(side)
    held = all(calculator.holds(kind, value, bound) for kind, bound in bounds)
    return _decided(held, f"{rule.format(side)} {expected}", value, compared, metrics)


def _decided(held: bool, expected: str, value: Any, compared: int, metrics: Mapping[str, JsonValue]) -> Comparison:
    actual = format_value(value)
    return Comparison("held" if held else "failed", expected, actual, to_json(value), compared, metrics=metrics)
