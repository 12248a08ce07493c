"""Results that another engine reports for the gates that name a `source`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import Field, JsonValue
from sqlglot import exp

from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.expressions.syntax import parse_sql
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.gates import plan
from airflow_readiness_provider.gates.judge import Comparison
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.models import Spec
from airflow_readiness_provider.partitioning.partitions import Partition


class Reported(Spec):
    """One result from another engine, for the gate that has its `source` and `name`.

    >>> result = Reported(source="python", name="totals_match", passed=False, actual="off by 12.50")
    """

    source: str = Field(description="The engine, as the gate's `source` names it.")
    name: str = Field(description="The gate's name.")
    passed: bool | None = Field(default=None, description="None if the engine could not tell.")
    actual: str | None = Field(default=None, description="What was found, in words.")
    value: JsonValue = Field(default=None, description="What was measured.")
    compared: int | None = Field(default=None, description="How many rows were compared. A pass on 0 proves nothing.")
    partition: str | None = Field(default=None, description="The key that it holds for. Default: any.")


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


class ToolResult(Reported):
    """A result as read from dbt or Deequ. A gate may name the `check` that it is a part of, in place of its `name`."""

    check: str | None = None
    errored: bool = False


class JudgedResult(Reported):
    """A result that is a gate by itself, as each test of a dbt model is. A gate that names it decides in its place."""

    gate: GateResult

    @classmethod
    def of(cls, gate: GateResult) -> JudgedResult:
        passed = None if gate.status is GateStatus.UNKNOWN else not gate.failed
        found = {"actual": gate.actual, "value": gate.value, "compared": gate.compared}
        return cls.model_validate({"source": gate.source, "name": gate.name, "passed": passed, "gate": gate, **found})


Check = Callable[[StagedVersion], Iterable[Reported]]
MAX_UNLISTED = 20


@dataclass(frozen=True)
class OutsideResults:
    """What other engines have reported, the `checks` to call once the version is staged, and the `absent` files."""

    reported: Sequence[Reported] = ()
    checks: Sequence[Check] = ()
    absent: Sequence[str] = ()

    def for_version(self, engine: Engine, partition: Partition) -> VersionResults:
        return VersionResults(self, StagedVersion(partition, engine))


class VersionResults:
    """The outside results of one staged version. Called with a gate, it gives that gate's comparison."""

    def __init__(self, given: OutsideResults, staged: StagedVersion) -> None:
        self._given = given
        self._staged = staged
        self._errors: list[str] = []

    def __call__(self, gate: Gate) -> Comparison:
        """The gate's comparison. If a name is reported more than once, the worst result counts."""
        expected = f"a pass from {gate.source}"
        found = [_comparison(each, expected) for each in self._results if _answers(each, gate)]
        if not found:
            absent = [f"there is no file at {each}" for each in self._given.absent]
            why = [f"{gate.source} reported no result of this name", *self._errors, *absent]
            return Comparison("unknown", expected, "; ".join(why))
        return min(found, key=lambda each: ("failed", "unknown", "held").index(each.outcome))

    def unlisted(self, gates: Sequence[Gate]) -> list[GateResult]:
        """What none of the gates shows: each result that is a gate by itself, and a warning for any other failure."""
        sourced = [gate for gate in gates if gate.source]
        judged: list[GateResult] = []
        warnings: dict[str, GateResult] = {}
        for result in self._results:
            if any(_answers(result, gate) for gate in sourced):
                continue
            errored = isinstance(result, ToolResult) and result.errored
            if isinstance(result, JudgedResult):
                judged.append(result.gate)
            elif result.passed is False or errored:
                name = f"{result.source}.{result.name}"
                warnings[name] = _warning(name, result.source, "an error" if errored else "a failure")
        found = list(warnings.values())
        if others := found[MAX_UNLISTED:]:
            found[MAX_UNLISTED:] = [_warning("results.others", "results", f"{len(others):,} more failures")]
        if self._errors and all(self(gate).outcome != "unknown" for gate in sourced):
            found.append(_warning("results.checks", "results", f"that {'; '.join(self._errors)}"))
        return [*judged, *found]

    @cached_property
    def _results(self) -> list[Reported]:
        """All results for this partition. The checks run at the first use, which is after any quarantine."""
        results = list(self._given.reported)
        for check in self._given.checks:
            results += self._run(check)
        return [each for each in results if each.partition in (None, self._staged.partition.key)]

    def _run(self, check: Check) -> list[Reported]:
        """Run one check. If it raises half way, only its failures count: the rest might have failed as well."""
        results = []
        try:
            returned = check(self._staged)
            for each in [returned] if isinstance(returned, Reported) else returned:
                results.append(Reported.model_validate(each))
        except Exception as error:
            self._errors.append(f"{getattr(check, '__name__', 'a check')} raised {type(error).__name__}")
            unproven = {"passed": None, "actual": self._errors[-1]}
            return [each.model_copy(update=unproven) if each.passed else each for each in results]
        return results


def _answers(result: Reported, gate: Gate) -> bool:
    if result.source.lower() != (gate.source or "").lower():
        return False
    return gate.name == result.name or (isinstance(result, ToolResult) and gate.name == result.check)


def _comparison(result: Reported, expected: str) -> Comparison:
    if result.passed is None:
        return Comparison("unknown", expected, result.actual or "it could not tell", result.value, result.compared)
    if not result.passed:
        return Comparison("failed", expected, result.actual or "failed", result.value, result.compared)
    if result.compared == 0:
        return Comparison("unknown", expected, "it passed without comparing a row", compared=0)
    return Comparison("held", expected, result.actual or "passed", result.value, result.compared)


def _warning(name: str, source: str, found: str) -> GateResult:
    """A warning for a result that no gate names. It repeats none of the engine's words, which may quote a row."""
    return GateResult(
        name=name,
        status=GateStatus.WARN,
        expected="a pass, though no gate names it",
        actual=found,
        action="publish_with_warning",
        source=source,
    )
