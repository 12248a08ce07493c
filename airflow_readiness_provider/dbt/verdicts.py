"""Turns the results of a model's tests into gates, with dbt's own severities."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from airflow_readiness_provider.dbt.hooks import names_table
from airflow_readiness_provider.dbt.manifest import Node
from airflow_readiness_provider.dbt.tested import Cause
from airflow_readiness_provider.gates.results import GateResult, GateStatus
from airflow_readiness_provider.sql.names import TableName

SOURCE = "dbt"
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/|('[^']*'|\"[^\"]*\")", re.DOTALL)
_STATUSES = {"pass": GateStatus.PASS, "warn": GateStatus.WARN, "fail": GateStatus.BLOCK}
_ACTIONS = {
    GateStatus.WARN: "publish_with_warning",
    GateStatus.BLOCK: "block_publish",
    GateStatus.UNKNOWN: "block_publish",
}


def dbt_gate(name: str, status: GateStatus, expected: str, actual: str, **facts: Any) -> GateResult:
    action = _ACTIONS.get(status, "none")
    return GateResult(name=name, status=status, expected=expected, actual=actual, action=action, source=SOURCE, **facts)


def gate_names(tests: Sequence[Node], taken: Collection[str]) -> list[str]:
    """Each test's own name, or its whole id where the name alone could mean another gate."""
    counts = Counter([*(test["name"] for test in tests), *taken])
    return [test["name"] if counts[test["name"]] == 1 else test["unique_id"] for test in tests]


def judge_test(
    name: str, test: Node, result: Mapping[str, Any] | None, rows: int, staged: TableName, production: TableName
) -> GateResult:
    """The gate for one test over `rows` staged rows. It repeats none of dbt's words, which may quote a row."""
    expected = _expected(test)
    if result is None:
        return dbt_gate(name, GateStatus.UNKNOWN, expected, "no result from this run of dbt")
    status = _STATUSES.get(result["status"])
    if status is None:
        return dbt_gate(name, GateStatus.UNKNOWN, expected, f"dbt's status '{result['status']}' (see the task's log)")
    if test["resource_type"] == "unit_test":
        return dbt_gate(name, status, expected, "those rows" if status is GateStatus.PASS else "other rows")
    code = _COMMENT.sub(lambda found: found[1] or " ", result.get("compiled_code") or "")
    if names_table(code, production) and not names_table(code, staged):
        return dbt_gate(name, GateStatus.UNKNOWN, expected, f"a result for {production.plain}, not for the staged rows")
    if status is GateStatus.PASS and not rows:
        return dbt_gate(name, GateStatus.SKIPPED, expected, "no rows", compared=0)
    if not _counts_rows(test):
        return dbt_gate(name, status, expected, f"dbt's status '{result['status']}'", compared=rows)
    # dbt reports 0 for every test that passed, also for one whose failures stayed below its thresholds.
    if status is GateStatus.PASS:
        return dbt_gate(name, status, expected, "a pass", compared=rows)
    return dbt_gate(
        name, status, expected, f"{result['failures']:,} failing rows", value=result["failures"], compared=rows
    )


def with_cause(gate: GateResult, cause: Cause) -> GateResult:
    """A failed test's gate, which only warns if the partition has no part in the failure."""
    if cause == "other_partitions":
        warning = {"status": GateStatus.WARN, "action": _ACTIONS[GateStatus.WARN]}
        return gate.model_copy(update=warning | {"actual": f"{gate.actual}, due to other partitions alone"})
    if cause == "both_together":
        advice = "if a row has moved, run its old partition again first"
        return gate.model_copy(update={"actual": f"{gate.actual} together with the other partitions ({advice})"})
    return gate


def _counts_rows(test: Node) -> bool:
    """Any other `fail_calc` could give a value of a row."""
    return bool(test["config"].get("fail_calc", "count(*)") == "count(*)")


def _expected(test: Node) -> str:
    if test["resource_type"] == "unit_test":
        return "the unit test's rows"
    config = test["config"]
    limits = {"warns": config["warn_if"]}
    if config["severity"].lower() == "error":
        limits["blocks"] = config["error_if"]
    if _counts_rows(test) and set(limits.values()) == {"!= 0"}:
        return "no failing rows"
    return f"a pass ({config['fail_calc']} {', '.join(f'{verb} if {limit}' for verb, limit in limits.items())})"
