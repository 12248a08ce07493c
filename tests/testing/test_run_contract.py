"""`run_contract`, as a user's own tests would call it."""

import os
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.errors import ContractError, InputError, UsageError
from airflow_readiness_provider.operators.decorator import publish_task
from airflow_readiness_provider.testing import run_contract
from tests.support.project import DAY, ORDERS, orders
from tests.test_docs import ROOT, blocks

PRODUCTION = """\
asset:
  id: mart.all
  owner: shop
  partitioning: day
  store: {conn_id: "${T_TRINO}", table: "${T_SCHEMA}.all", ledger: {path: "${T_LEDGER}", conn_id: "${T_LAKE}"}}
  on_publish: "called:back"
  sql: from events union all by name from rates union all by name from up union all by name select -id as id from own
dependencies:
  - name: events
    path: ${T_ROOT}/{partition}
    conn_id: ${T_LAKE}
    marker: _SUCCESS
    partitioning: hour
    freshness: 1h
  - {name: rates, conn_id: "${T_DB}", table: "${T_SCHEMA}.r", partition_column: dt, control: "from ${T_SCHEMA}.loads"}
  - {name: up, contract: up.yaml}
  - {name: own, contract: all.yaml, offset: -1}
  - {name: load, external_dag_id: "load_${T_ENV}", external_schedule: "@hourly"}
quality_gates:
  hard: [{name: unique, expression: "duplicate_count(id) = 0"}]
notifications: {channels: [pager]}
"""
UP = """\
asset: {id: up, owner: o, partitioning: day, store: {path: "${T_UP}", conn_id: "${T_LAKE}"}}
quality_gates: {hard: [{name: g, expression: "null_count(id) = 0"}]}
"""
WITHOUT_PYTEST = """
import sys
import uuid
sys.modules["pytest"] = None
from airflow_readiness_provider.testing import run_contract
assert "airflow" not in sys.modules
inputs = {"events": [{"id": 1}], "rates": [{"id": 2}], "up": [{"id": 3}]}
for earlier, status in ((4, "published"), (-3, "blocked")):
    result = run_contract("all.yaml", "2025-09-13", inputs=inputs, history={"2025-09-12": [{"id": earlier}]})
    assert (result.status, sorted(result.staged["id"].to_pylist())) == (status, sorted([1, 2, 3, -earlier])), result
assert "called" not in sys.modules
"""


def test_a_production_contract_runs_with_no_environment_and_leaves_nothing(tmp_path):
    files = {"all.yaml": PRODUCTION, "up.yaml": UP, "called.py": "back = print"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    bare = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_PYTEST], cwd=tmp_path, env=bare, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert sorted(os.listdir(tmp_path)) == sorted(files)


def test_stand_ins_end_with_the_run(project):
    project.write("all.yaml", PRODUCTION)
    project.write("up.yaml", UP)
    with pytest.raises(UsageError, match="Input 'load' has no rows"):
        run_contract(project.root / "all.yaml", DAY, inputs={"load": []})
    with pytest.raises(ContractError, match="T_TRINO is not set"):
        publish(project.root / "all.yaml", DAY)


def test_every_form_of_rows_gives_what_a_real_publish_gives(project):
    typed = ORDERS | {"time_column": "at", "format": {"types": {"amount": "DECIMAL(6,2)"}}}
    positive = {"expression": "violation_count(amount > 0) = 0", "on_failure": "quarantine", "max_share": 0.5}
    contract = project.contract(positive, "row_count + quarantined_count = orders.row_count", dependencies=[typed])
    moments = ["2025-09-12T23:59:59Z", "2025-09-13T00:00:00Z", "2025-09-13T05:00:00Z", "2025-09-13T23:00:00Z"]
    texts = [{"id": n, "at": at, "amount": -1 if n == 2 else 1.25} for n, at in enumerate(moments)]
    folder = project.land(texts)
    real = publish(contract, DAY)
    expected = read(contract, DAY).table.to_pylist()
    assert [(row["id"], row["amount"]) for row in expected] == [(1, Decimal("1.25")), (3, Decimal("1.25"))]

    objects = [row | {"at": datetime.fromisoformat(row["at"]), "amount": Decimal(row["amount"])} for row in texts]
    table = pa.Table.from_pylist(objects)
    for rows in (texts, objects, table.to_reader(), pd.DataFrame(objects), pl.from_arrow(table), folder):
        result = run_contract(contract, date(2025, 9, 13), inputs={"orders": rows})
        assert result.rows == expected
        assert [(row["id"], row["_failed_gates"]) for row in result.quarantined] == [(2, "g0")]
        assert [(each.status, each.value) for each in result.gates.values()] == [
            (each.status, each.value) for each in real.checks
        ]


def test_a_failure_reports_every_gate_with_its_samples(project):
    contract = project.contract("duplicate_count(id) = 0", "row_count > 1", dependencies=[ORDERS])
    blocked = run_contract(contract, DAY, inputs={"orders": [{"id": 7}, {"id": 7}]})
    assert (blocked.status, blocked.rows, blocked.staged.num_rows) == ("blocked", [], 2)
    blocked.assert_blocked("g0")
    with pytest.raises(
        AssertionError, match=r"(?s)mart.daily 2025-09-13 is blocked.*BLOCK +g0 found.*'id': 7.*PASS +g1"
    ):
        blocked.assert_published()
    with pytest.raises(AssertionError, match="Expected a block by g0, g1 alone"):
        blocked.assert_blocked("g0", "g1")
    with pytest.raises(AssertionError, match="is published"):
        run_contract(contract, DAY, inputs={"orders": orders(2)}).assert_blocked("g0")
    assert not (project.root / "warehouse").exists()


def test_the_built_in_checks_apply_to_rows_in_place_of_sql(project):
    contract = project.contract(asset={"columns": {"id": "BIGINT", "day": "DATE", "raw": "BLOB"}})
    result = run_contract(contract, DAY, rows=[{"id": 1, "day": "2025-01-02", "raw": b"\x00"}, {"id": 2}])
    assert [(row["day"], row["raw"]) for row in result.rows] == [(date(2025, 1, 2), b"\x00"), (None, None)], result
    run_contract(contract, DAY, rows=pa.table({"id": [1]})).assert_blocked("asset.columns")
    plain = project.contract()
    elsewhere = project.write("other.csv", [{"id": 1, "dt": "2025-09-12"}])
    run_contract(plain, DAY, rows=elsewhere).assert_blocked("asset.partition_column")
    assert run_contract(plain, DAY, rows=[]).gates["asset.not_empty"].blocks


def test_an_empty_input_is_proven_empty(project):
    contract = project.contract(dependencies=[ORDERS], asset={"allow_empty": True})
    result = run_contract(contract, DAY, inputs={"orders": []})
    assert (result.status, result.rows, result.gates["g0"].status) == ("published", [], "SKIPPED")


def test_a_function_gets_its_inputs_by_name_and_outside_results_count(project):
    contract = project.contract({"source": "dbt"}, dependencies=[ORDERS])

    def large(orders, partition, least):
        return orders.filter(f"amount >= {least}").project(f"id, '{partition.key}' as seen")

    given = {
        "inputs": {"orders": orders(3)},
        "results": [{"name": "g0", "source": "dbt", "passed": True, "compared": 1}],
    }
    result = run_contract(contract, DAY, rows=partial(large, least=12), **given)
    assert [(row["id"], row["seen"]) for row in result.rows] == [(2, DAY)], result
    decorated = publish_task(contract=contract)(lambda inputs: inputs["orders"])
    run_contract(contract, DAY, rows=decorated, inputs=given["inputs"]).assert_blocked("g0")
    with pytest.raises(UsageError, match="Nothing fills the parameter 'least'"):
        run_contract(contract, DAY, rows=large, **given)


def test_history_feeds_the_baselines_that_it_can_measure(project):
    bands = ("within_band(row_count, 'recent', 0.2)", "within_band(orders.row_count, 'recent', 0.2)")
    contract = project.contract(*bands, "row_count < 5", dependencies=[ORDERS])

    def statuses(earlier):
        history = {date(2025, 9, day): earlier for day in (12, 10, 11)}
        result = run_contract(contract, DAY, inputs={"orders": orders(2)}, history=history)
        return [each.status for each in result.gates.values()]

    assert statuses(orders(10)) == ["BLOCK", "SKIPPED", "PASS"]
    assert statuses({"orders": orders(10)}) == ["BLOCK", "BLOCK", "PASS"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": {}}, "No rows are given for input 'orders'"),
        ({"inputs": {"order": []}}, "has no input 'order'. Did you mean 'orders'"),
        ({"inputs": {"orders": {"id": [1]}}}, "no list of dicts"),
        ({"inputs": {"orders": [(1, 2)]}}, "no list of dicts"),
        ({"inputs": {"orders": None}}, "no list of dicts"),
        ({"inputs": {"orders": Path("absent.csv")}}, "absent.csv"),
        ({"inputs": {"orders": [{"id": 1}, {"id": "2"}]}}, "Column 'id' of 'orders' holds values"),
        ({"inputs": {"orders": [{"id": 2**60 + 1}, {"id": 0.5}]}}, "Column 'id' of 'orders' holds values"),
        ({"inputs": {"orders": [{"a": date(2025, 1, 1)}, {"a": datetime.now(UTC)}]}}, "Column 'a' of 'orders'"),
        ({"inputs": {"orders": [{"amount": 1.005}]}}, r"(?s)(?=.*'orders').*DECIMAL\(6, ?2\)"),
        ({"history": {DAY: orders(1)}}, "not before 2025-09-13"),
        ({"history": {"2025-09-12": {"order": []}}}, "history 2025-09-12: .* no input 'order'"),
        ({"history": {"2025-09-12": []}}, "history 2025-09-12 could not have been published"),
    ],
)
def test_a_mistake_in_the_test_is_named(project, arguments, message):
    contract = project.contract(dependencies=[ORDERS | {"format": {"types": {"amount": "DECIMAL(6,2)"}}}])
    with pytest.raises((UsageError, InputError), match=message):
        run_contract(contract, DAY, **arguments)


def test_an_asset_that_reads_its_past_is_told_how_to_give_it(project):
    contract = project.contract(dependencies=[{"name": "own", "contract": "daily.yaml", "offset": -1}])
    with pytest.raises(UsageError, match=r"2025-09-12.*Give them in history=, or in inputs="):
        run_contract(contract, DAY)
    assert run_contract(contract, DAY, inputs={"own": [{"id": 1, "note": None}]}).rows[0]["id"] == 1
    with pytest.raises(UsageError, match=r"has no sql\. Pass rows="):
        run_contract(project.contract(), DAY)


def test_the_manuals_tests_pass(tmp_path, monkeypatch):
    page, names = (ROOT / "docs/testing.md").read_text(), {}
    (tmp_path / "revenue.yaml").write_text(blocks(page, "yaml")[0][1])
    monkeypatch.chdir(tmp_path)
    exec(blocks(page, "python")[0][1], names)
    assert [test() for name, test in names.items() if name.startswith("test_")] == [None] * 3


def test_a_uuid_is_kept(project):
    rows = [{"id": uuid.UUID(int=7)}, {"id": None}]
    result = run_contract(project.contract("row_count = 2"), DAY, rows=rows)
    assert [row["id"] and str(row["id"]) for row in result.rows] == [str(uuid.UUID(int=7)), None]
