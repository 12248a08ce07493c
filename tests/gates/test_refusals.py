"""Expressions that are refused when the contract loads."""

import pytest

from airflow_readiness_provider.errors import ContractError
from tests.support.project import ORDERS


@pytest.mark.parametrize(
    "expression",
    [
        "1 = 1",
        "sum(x) = SUM(X)",
        "row_count >= 0",
        "count(*) = row_count",
        "-1 < null_count(a)",
        "null_rate(a) between 0 and 1",
        "abs(sum(x) - sum(x)) < 0.01",
        "abs(sum(x)) >= 0",
        "sum(x) / sum(x) = 1",
        "count(x) <= row_count",
        "min(x) <= max(x)",
        "violation_count(true) = 0",
        "violation_count(x = x) = 0",
        "violation_count(x is null or x is not null) = 0",
        "null_count('id') = 0",
        "partition_start < partition_end",
        {"sql": "select * from staged where 1 = 0"},
        {"sql": "select 1 where false"},
    ],
    ids=str,
)
def test_a_gate_that_cannot_fail_is_refused(project, expression):
    with pytest.raises(ContractError, match=r"cannot fail|could fail"):
        project.contract(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "row_count > 0",
        "sum(x) >= 0",
        "row_count <= count(x)",
        "sum(x) = sum(orders.x)",
        "abs(sum(x) * 2 - 5) > 0.01",
        "min(x) < max(x)",
    ],
)
def test_a_gate_that_some_data_fails_is_accepted(project, expression):
    assert project.contract(expression, dependencies=[ORDERS]).quality_gates.hard[0].expression == expression


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("amount > 0", "violation_count"),
        ("row_count > 0 and null_count(a) = 0", "one comparison"),
        ("null_count(a)", "one comparison"),
        ("row_count = order.row_count", "Did you mean 'orders'"),
        ("sum(x - orders.x) = 0", "one table"),
        ("violation_count(x > avg(x)) = 0", "inside another term"),
        ("violation_count(md5(x) = y) = 0", "md5.. is not among the functions"),
        ("max(t) > current_timestamp", "clock"),
        ("row_count > (select 1)", "no query"),
        ("row_count > 0; drop table x", "one statement"),
        ("null_count(a = 0", "does not parse"),
        ("within_band(row_count, 'monthly', 0.2)", "'weekday' or 'recent'"),
        ("within_band(row_count, 'recent', 20)", "0.2 means 20%"),
        ("orphan_count(a, b) = 0", r"input\.b"),
        ("sum(x) < tolerances.cents", "has no 'cents'"),
        ("(" * 40 + "row_count" + ")" * 40 + " > 0", "nests deeper"),
        ("row_count > " + " + ".join(["1"] * 3000), "nests deeper"),
        ({"expression": "sum(x) = 0", "on_failure": "quarantine", "max_share": 0.1}, "each bad row"),
        ({"expression": "null_count(x) = 0", "on_failure": "quarantine"}, "max_share"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_in_a_gate_names_the_fix(project, gate, message):
    with pytest.raises(ContractError, match=message):
        project.contract(gate, dependencies=[ORDERS])
