"""What is known of a version that may be a value of a row.

The ledger is never edited, so such values stay out of it. They are kept with the version, and go when it goes.
"""

import re
from typing import TypeVar

from pydantic import Field, JsonValue

from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.ledger.entries import Change
from airflow_readiness_provider.models import Record

C = TypeVar("C", bound=Change)
KEPT_APART = "a value that the ledger does not hold"
RULE_OF_FORMAT_1 = "what its rule allows"
"""Stands for what a gate of format 1 expected, where that may be a value of a row."""
_COUNT = re.compile(r"row_count|\w+_(count|rate)\(|no failing rows|every row to have|the \d+ declared")


class Findings(Record):
    """The fields of a gate's result that can hold values of rows."""

    expected: str
    actual: str
    value: JsonValue = None
    band: tuple[float, float] | None = None
    samples: tuple[dict[str, JsonValue], ...] = ()


class VersionDetails(Record):
    """The values of rows that are known of a version.

    `reason` is the whole text of an error or a rejection. `findings` are by gate, and `metrics` by term.
    """

    reason: str | None = None
    findings: dict[str, Findings] = Field(default_factory=dict)
    metrics: dict[str, JsonValue] = Field(default_factory=dict)

    def restored(self, entry: C) -> C:
        """The entry as it was before `separated`."""
        results = [each.model_copy(update=dict(self.findings.get(each.name, {}))) for each in entry.results]
        # A rollback or a promotion repeats another entry's findings, with a reason of its own.
        reason = self.reason if self.reason and not entry.origin else entry.reason
        return entry.model_copy(
            update={"reason": reason, "results": tuple(results), "metrics": entry.metrics | self.metrics}
        )


def without_values(result: GateResult) -> GateResult:
    """The result as the ledger holds it."""
    plain: dict[str, object] = {"samples": (), "rule": None, "summary": None, "actual": result.summary or result.actual}
    if result.rule is not None:
        plain |= {"expected": result.rule, "actual": KEPT_APART, "value": None, "band": None}
    return result.model_copy(update=plain)


def separated(change: Change, details: VersionDetails) -> tuple[Change, VersionDetails]:
    """The change without values of rows, and `details` with them."""
    findings = {
        each.name: Findings(**{name: getattr(each, name) for name in Findings.model_fields})
        for each in change.results
        if each.samples or each.summary or each.rule is not None
    }
    plain = change.model_copy(update={"results": tuple(map(without_values, change.results))})
    return plain, details.model_copy(update={"findings": findings})


def from_format_1(change: Change) -> tuple[Change, VersionDetails]:
    """Separate a change of format 1, which did not mark values of rows: all but plain counts is taken for one."""

    def marked(result: GateResult) -> GateResult:
        is_count = _COUNT.match(result.expected) and result.status != "UNKNOWN"
        return result if is_count else result.model_copy(update={"rule": RULE_OF_FORMAT_1})

    counts = {name: value for name, value in change.metrics.items() if _COUNT.match(name)}
    fields = {"results": tuple(map(marked, change.results)), "metrics": counts}
    return change.model_copy(update=fields), VersionDetails(metrics=change.metrics)
