"""Results that another engine reports for the gates that name a `source`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import JsonValue
from sqlglot import exp

from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.judge import Comparison
from airflow_readiness_provider.gates.syntax import parse_sql
from airflow_readiness_provider.model.base import Spec
from airflow_readiness_provider.model.contract import STAGED
from airflow_readiness_provider.model.gate import Gate
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.ports import Engine


class Reported(Spec):
    """One result from another engine. `passed` is None if that engine could not tell."""

    source: str
    name: str
    passed: bool | None = None
    actual: str | None = None
    value: JsonValue = None
    compared: int | None = None
    partition: str | None = None


@dataclass(frozen=True)
class StagedVersion:
    """What a Python check gets: the partition, and queries over `staged` and the pinned inputs."""

    partition: Partition
    _engine: Engine

    @property
    def columns(self) -> Mapping[str, str]:
        return self._engine.columns(STAGED)

    def query(self, sql: str) -> list[dict[str, Any]]:
        """The rows of a query in DuckDB's dialect, run by the store's engine."""
        tree = parse_sql(sql)
        if not isinstance(tree, exp.Query):
            raise ValueError("query() takes a SELECT.")
        return self._engine.fetch(tree)

    def rows(self) -> list[dict[str, Any]]:
        return self._engine.fetch(exp.select("*").from_(plan.table(STAGED)))


Check = Callable[[StagedVersion], Iterable[Reported]]
_Outcome = Literal["held", "failed", "unknown"]


@dataclass(frozen=True)
class OutsideResults:
    """`checks` are called once the version is staged, and only if a gate expects a result."""

    reported: Sequence[Reported] = ()
    checks: Sequence[Check] = ()

    def for_version(self, engine: Engine, partition: Partition) -> Callable[[Gate], Comparison]:
        @cache
        def gathered() -> tuple[list[Reported], list[str]]:
            results, errors = list(self.reported), []
            for check in self.checks:
                try:
                    results += check(StagedVersion(partition, engine))
                except Exception as error:
                    errors.append(f"{getattr(check, '__name__', 'a check')} raised {type(error).__name__}")
            return [each for each in results if each.partition in (None, partition.key)], errors

        return lambda gate: _compare(gate, *gathered())


def _compare(gate: Gate, results: Sequence[Reported], errors: Sequence[str]) -> Comparison:
    """If a name is reported more than once, the worst result counts."""
    expected = f"a pass from {gate.source}"
    found = [each for each in results if each.source.lower() == (gate.source or "").lower() and each.name == gate.name]
    if not found:
        return Comparison("unknown", expected, "; ".join([f"{gate.source} reported no result of this name", *errors]))
    worst = min(found, key=lambda each: (False, None, True).index(each.passed))
    if worst.passed and worst.compared == 0:
        return Comparison("unknown", expected, "it passed without comparing a row", compared=0)
    outcome: _Outcome = "unknown" if worst.passed is None else "held" if worst.passed else "failed"
    said = {"held": "passed", "failed": "failed", "unknown": "it could not tell"}[outcome]
    return Comparison(outcome, expected, worst.actual or said, worst.value, worst.compared)
