"""A dbt test counts only if it ran, in this run, on the staged rows."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, stage
from airflow_readiness_provider.dbt.verdicts import gate_names, judge_test
from airflow_readiness_provider.gates.outside import JudgedResult
from airflow_readiness_provider.sql.names import TableName
from tests.support.project import DAY

CONFIG = {"severity": "warn", "warn_if": "!= 0", "error_if": "!= 0", "fail_calc": "count(*)"}
ON_STAGED = 'select * from "db"."scratch"."orders"'


def judged(result, rows=3, **config):
    test = {"resource_type": "test", "config": CONFIG | config}
    return judge_test("g0", test, result, rows, TableName(("scratch",), "orders"), TableName(("marts",), "orders"))


@pytest.mark.parametrize(
    "result",
    [
        None,
        {"status": "skipped"},
        {"status": "error", "message": "invalid input: a-private-name"},
        {"status": "success", "compiled_code": ON_STAGED},
        {"status": "pass", "compiled_code": 'select * from "db"."marts"."orders"'},
        {"status": "pass", "compiled_code": f"-- {ON_STAGED}\nselect '--' from marts.orders /* {ON_STAGED} */"},
    ],
)
def test_a_test_without_a_verdict_on_the_staged_rows_blocks_whatever_its_severity(result):
    gate = judged(result)
    assert (gate.status, gate.blocks) == ("UNKNOWN", True)
    assert "private" not in gate.describe()


def test_a_pass_on_no_rows_is_no_pass_and_only_a_count_is_kept():
    assert judged({"status": "pass", "compiled_code": ON_STAGED}, rows=0).status == "SKIPPED"
    failed = {"status": "warn", "failures": 98765, "compiled_code": ON_STAGED}
    assert judged(failed).value == 98765
    assert "98" not in judged(failed, fail_calc="max(salary)").model_dump_json()


def test_tests_of_one_name_stay_apart():
    tests = [{"name": name, "unique_id": f"test.shop.{name}.{n}"} for n, name in enumerate("aabc")]
    assert gate_names(tests, ["c"]) == ["test.shop.a.0", "test.shop.a.1", "b", "test.shop.c.3"]


def test_a_gate_that_names_a_test_decides_in_its_place(project):
    warned = JudgedResult.of(judged({"status": "warn", "failures": 1, "compiled_code": ON_STAGED}))
    contract = project.contract({"source": "dbt", "owner": "finance"})
    outcome = publish(contract, DAY, frame=pa.table({"id": [1]}), results=warned)
    assert [(each.name, each.status, each.owner) for each in outcome.checks] == [("g0", "BLOCK", "finance")]


def test_results_beside_a_staged_version_must_be_of_its_table_and_its_time(database, contract_for):
    database.run("create table orders (id int, dt date)")
    contract = contract_for("orders", {"source": "dbt"})
    other, place = stage(contract, DAY), stage(contract, DAY)
    database.run(f"insert into {place.table} values (1, '{DAY}')")

    def publish_with(table, age=0):
        timing = [{"started_at": f"{datetime.now(UTC) - timedelta(seconds=age):%Y-%m-%dT%H:%M:%S.%fZ}"}]
        result = {"unique_id": "test.shop.g0", "status": "pass", "compiled_code": f"select * from {table}"}
        outcome = publish(contract, DAY, staged=place.version, results={"results": [result | {"timing": timing}]})
        return f"{outcome.status}: {outcome.message}"

    assert "blocked: g0 found a pass on another relation" in publish_with('"public"."orders"')
    assert "blocked: g0 found a pass on another relation" in publish_with(other.table)
    assert "blocked: g0 found a pass from a run of dbt before" in publish_with(place.table, age=600)
    assert publish_with(place.table) == "published: no gate failed"
