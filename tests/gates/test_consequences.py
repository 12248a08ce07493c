"""What a failed gate does, and what it shows."""

import json

import pyarrow as pa
import pytest

from airflow_readiness_provider import Reported, publish, read, status
from airflow_readiness_provider.errors import ContractError, InputError
from tests.support.gating import by_name, publish_rows, statuses
from tests.support.project import DAY, ORDERS, cli, orders


@pytest.mark.parametrize(
    ("on_failure", "result", "state"),
    [
        ("block_publish", "blocked", "unavailable"),
        ("publish_with_warning", "published", "warning"),
        ("observe", "published", "normal"),
    ],
)
def test_on_failure_decides_the_outcome(project, on_failure, result, state):
    contract = project.contract({"expression": "row_count > 5", "on_failure": on_failure, "owner": "risk"})
    outcome = publish_rows(contract, id=[1])
    assert (outcome.status, outcome.checks[0].action, outcome.checks[0].owner) == (result, on_failure, "risk")
    assert status(contract, DAY).state == state


def quarantining(project):
    aside = {"on_failure": "quarantine", "max_share": 0.2}
    return project.contract(
        {"name": "positive", "expression": "violation_count(x > 0) = 0", **aside},
        {"name": "has_id", "expression": "null_count(id) = 0", **aside},
        "min(x) > 0",
        "row_count + quarantined_count = 10",
    )


def test_bad_rows_go_to_the_side_table_and_the_rest_are_gated_and_published(project):
    contract = quarantining(project)
    outcome = publish_rows(contract, id=[None, None, *range(8)], x=[-1, 1, float("nan"), None, *[1.0] * 6])
    assert (outcome.status, statuses(outcome)) == ("published", ["WARN", "WARN", "PASS", "PASS"])
    assert (outcome.rows, outcome.quarantined, read(contract, DAY).table.num_rows) == (7, 3, 7)
    aside = cli("read", contract.file, "-p", DAY, "--quarantined").out.splitlines()
    assert [line.split(f"{DAY},")[1] for line in aside[1:]] == ['"positive, has_id"', "has_id", "positive"]


def test_more_than_max_share_of_bad_rows_blocks(project):
    outcome = publish_rows(quarantining(project), id=list(range(10)), x=[-1] * 3 + [1] * 7)
    assert (outcome.status, outcome.checks[0].status, outcome.quarantined) == ("blocked", "BLOCK", 0)


def test_an_sql_gate_counts_and_shows_the_failing_rows_of_a_reference_join(project):
    project.land(orders(2))
    sql = "select s.id from staged s join orders o using (id) where s.amount - o.amount > tolerances.cents"
    gates = [
        {"sql": sql},
        "abs(sum(amount) - sum(orders.amount)) <= tolerances.cents",
        {"sql": "select nope from staged"},
    ]
    contract = project.contract(
        *gates,
        dependencies=[ORDERS | {"reference": True}],
        asset={"sql": None},
        settings={"tolerances": {"cents": 0.5}},
    )
    assert statuses(publish_rows(contract, id=[0, 1], amount=[10.25, 11.25])) == ["PASS", "PASS", "UNKNOWN"]
    failed = publish_rows(contract, id=[0, 1], amount=[10.0, 12.0]).checks
    assert [(each.status, each.value) for each in failed[:2]] == [("BLOCK", 1), ("BLOCK", 1)]
    assert (failed[0].samples, failed[0].compared) == (({"id": 1},), 2)


def test_only_gates_may_read_a_reference(project):
    with pytest.raises(ContractError, match="not one of its inputs"):
        project.contract(dependencies=[ORDERS | {"reference": True}])


def test_orphans_are_values_without_a_match_even_if_the_reference_holds_a_null(project):
    project.land([{"id": 1, "amount": 1}, {"id": None, "amount": 1}])
    contract = project.contract("orphan_count(ref, orders.id) = 0", dependencies=[ORDERS])
    (check,) = publish_rows(contract, ref=[1, 2, None]).checks
    assert (check.value, check.compared, check.samples[0]["ref"]) == (1, 2, 2)


@pytest.mark.parametrize(
    ("columns", "result", "actual"),
    [
        ({"id": pa.array([1]), "name": ["a"]}, "PASS", "as declared"),
        ({"id": pa.array([1]), "name": ["a"], "new": [1]}, "WARN", "new was added"),
        ({"ID": pa.array([1], pa.int32()), "name": ["a"]}, "WARN", "id is INTEGER, not BIGINT"),
        ({"id": [1.5], "name": ["a"]}, "BLOCK", "id is DOUBLE, not BIGINT"),
        ({"id": [1]}, "BLOCK", "name is missing"),
    ],
)
def test_compatible_schema_changes_warn_and_breaking_ones_block(project, columns, result, actual):
    outcome = publish_rows(project.contract(asset={"columns": {"id": "BIGINT", "name": "text"}}), **columns)
    found = by_name(outcome)["asset.columns"]
    assert (found.status, found.actual, outcome.status == "blocked") == (result, actual, result == "BLOCK")


def test_samples_are_few_and_can_be_turned_off(project):
    assert len(publish_rows(project.contract(), id=[None] * 50, x=[1] * 50).checks[0].samples) == 5
    assert publish_rows(project.contract(settings={"samples": 0}), id=[None], x=[1]).checks[0].samples == ()


def test_a_sensitive_value_reaches_no_result_and_no_ledger_entry(project):
    queries = ["*", "email as contact", "upper(email)", "staged", "* rename (email as e)", "columns('e.*') as x"]
    gates = [
        "violation_count(email like '%.org') = 0",
        "duplicate_count(email) = 0",
        "violation_count(cast(email as int) > 0) = 0",
        "max(email) = 'x'",
        "max(email) > 1",
    ]
    columns = {"id": "BIGINT", "email": {"type": "VARCHAR", "sensitive": True}}
    contract = project.contract(
        *gates, *({"sql": f"select {each} from staged"} for each in queries), asset={"columns": columns}
    )
    outcome = publish_rows(contract, id=[1, 2], email=["secret@example.com"] * 2)
    assert all(each.failed for each in outcome.checks[1:]) and by_name(outcome)["g0"].samples[0]["id"] == 1

    with pytest.raises(InputError) as caught:
        publish(
            project.contract(asset={"sensitive": ["pin"]}),
            DAY,
            source=str(project.write(f"{DAY}.csv", "pin\n1\n2\nsecret\n")),
        )
    ledger = "".join(file.read_text() for file in project.root.glob("warehouse/daily/ledger/*/*"))
    assert "secret" not in (outcome.model_dump_json() + ledger + str(caught.value)).lower()


def test_results_of_other_engines_join_the_publish_and_an_absent_one_is_unknown(project):
    tests = [("unique_orders_id.0123456789", "pass", 0), ("totals_match", "fail", 3), ("not_run", "skipped", None)]
    dbt = {
        "results": [
            {"unique_id": f"test.shop.{name}", "status": state, "failures": rows} for name, state, rows in tests
        ]
    }
    deequ = [
        {"check": "orders", "constraint": name, "constraint_status": state}
        for name, state in (("a", "Success"), ("b", "Failure"))
    ]

    def python_check(staged):
        (row,) = staged.query("select max(id) as top from staged")
        return [Reported(source="python", name="small_ids", passed=row["top"] < 9, value=row["top"])]

    expected = {
        "dbt": ["unique_orders_id", "totals_match", "not_run", "forgotten"],
        "deequ": ["orders"],
        "python": ["small_ids"],
    }
    contract = project.contract(
        *({"name": name, "source": source} for source, names in expected.items() for name in names)
    )
    files = [
        project.write(f"{DAY}.json", json.dumps(dbt, indent=1)),
        project.write("deequ.json", "\n".join(map(json.dumps, deequ))),
    ]
    outcome = publish(
        contract,
        DAY,
        frame=pa.table({"id": [4]}),
        results=[f"{project.root}/{{partition}}.json", files[1], python_check],
    )

    assert statuses(outcome) == ["PASS", "BLOCK", "UNKNOWN", "UNKNOWN", "BLOCK", "PASS"]
    assert [(each.source, each.value) for each in outcome.checks[1::4]] == [("dbt", 3), ("python", 4)]


@pytest.mark.parametrize(
    "result",
    [
        lambda staged: 1 / 0,
        {"source": "python", "name": "g0", "passed": True, "compared": 0},
        {"source": "python", "name": "g0", "passed": True, "partition": "2025-09-12"},
        {"source": "dbt", "name": "g0", "passed": True},
        "never-written.json",
    ],
    ids=["raises", "compared nothing", "another partition", "another source", "no file"],
)
def test_an_outside_result_that_proves_nothing_is_unknown(project, result):
    outcome = publish(project.contract({"source": "python"}), DAY, frame=pa.table({"id": [1]}), results=result)
    assert (outcome.status, statuses(outcome)) == ("blocked", ["UNKNOWN"])
