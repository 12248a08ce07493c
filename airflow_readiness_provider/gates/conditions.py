"""A table input's `condition`: a gate's expression that any SQL database can measure on one partition."""

from __future__ import annotations

from airflow_readiness_provider.gates.parse import Scope, parse_rule
from airflow_readiness_provider.gates.terms import Rule
from airflow_readiness_provider.gates.vacuity import cannot_fail

_GATES_ONLY = ("quarantined_count", "orphan_count", "distribution_shift")


def parse_condition(text: str) -> Rule:
    """Raises ValueError with the fix."""
    rule = parse_rule(text, Scope())
    if rule.band or any(term.kind in _GATES_ONLY for term in rule.terms):
        raise ValueError("a condition sees one partition, with no history or other input. Make this a gate.")
    if any(term.kind == "duplicate_count" and term.args[1:] for term in rule.terms):
        raise ValueError("in a condition, duplicate_count takes one column. Make this a gate.")
    if not rule.terms or cannot_fail(rule):
        raise ValueError(f"'{rule.text}' does not depend on the rows. Write a bound, such as row_count > 1000.")
    return rule
