"""Gates on real DuckDB, in the situations that have hurt people."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.engine.session import Session
from tests.support.gating import by_name, publish_rows, statuses
from tests.support.project import DAY, ORDERS, orders

NO_IDS = pa.array([], pa.int64())


def test_an_empty_load_is_blocked_although_it_has_no_nulls_or_duplicates(project):
    outcome = publish_rows(project.contract("null_count(id) = 0", "duplicate_count(id) = 0"), id=NO_IDS)
    assert outcome.status == "blocked"
    assert statuses(outcome) == ["BLOCK", "UNKNOWN", "UNKNOWN"]
    assert outcome.checks[0].name == "asset.not_empty"


def test_an_allowed_empty_batch_skips_its_gates_and_has_no_score(project):
    contract = project.contract(
        "null_count(id) = 0", {"sql": "select * from staged where id < 0"}, asset={"allow_empty": True}
    )
    outcome = publish_rows(contract, id=NO_IDS)
    assert (outcome.status, statuses(outcome), outcome.score) == ("published", ["SKIPPED"] * 2, None)


@pytest.mark.parametrize("with_file", [True, False])
def test_inputs_that_are_proven_empty_allow_an_empty_output(project, with_file):
    folder = project.land([])
    if not with_file:
        (folder / "part-0.csv").unlink()
    contract = project.contract("sum(amount) = sum(orders.amount)", dependencies=[ORDERS])
    assert (publish(contract, DAY).status, read(contract, DAY).table.num_rows) == ("published", 0)


def test_an_allowed_empty_batch_still_has_to_reconcile(project):
    project.land(orders(3))
    asset = {"allow_empty": True, "sql": "select * from orders where false"}
    contract = project.contract(
        "row_count = orders.row_count", "sum(amount) = sum(orders.amount)", dependencies=[ORDERS], asset=asset
    )
    assert statuses(publish(contract, DAY)) == ["BLOCK", "UNKNOWN"]


def test_a_range_over_only_nulls_is_unknown_and_blocks(project):
    outcome = publish_rows(project.contract("violation_count(x >= 0) = 0", "min(x) >= 0"), x=pa.nulls(3, pa.float64()))
    assert (outcome.status, statuses(outcome), outcome.score) == ("blocked", ["UNKNOWN"] * 2, 0)


def test_nan_is_a_violation_and_null_is_not_compared(project):
    (check,) = publish_rows(project.contract("violation_count(x >= 0) = 0"), x=[1.0, float("nan"), None]).checks
    assert (check.status, check.value, check.compared) == ("BLOCK", 1, 2)


def test_infinity_in_a_sum_is_unknown_and_the_json_stays_valid(project):
    outcome = publish_rows(project.contract("sum(x) > 0", "violation_count(x < 9) = 0"), x=[1.0, float("inf")])
    assert statuses(outcome) == ["UNKNOWN", "BLOCK"]
    assert json.loads(json.dumps(outcome.to_json(), allow_nan=False))["checks"][1]["samples"][0]["x"] == "inf"


@pytest.mark.parametrize("values", [[Decimal("0.10"), Decimal("0.20")], [0.1, 0.2]], ids=["decimals", "floats"])
def test_ten_and_twenty_cents_are_thirty(project, values):
    assert statuses(publish_rows(project.contract("sum(x) = 0.30", "sum(x) = 0.3000001"), x=values)) == [
        "PASS",
        "BLOCK",
    ]


def test_join_inflation_blocks_and_the_corrected_query_passes(project):
    project.land(orders(3))
    inputs = [ORDERS]
    for name in ("payments", "reviews"):
        project.land(orders(3) * 2, folder=f"{name}/{DAY}")
        inputs.append(ORDERS | {"name": name, "path": name + "/{partition}"})
    naive = "select o.* from orders o left join payments using (id) left join reviews using (id)"
    corrected = "select * from orders left join (select id, sum(amount) as paid from payments group by id) using (id)"
    checks = [
        publish(project.contract("row_count = orders.row_count", dependencies=inputs, asset={"sql": sql}), DAY).checks[
            0
        ]
        for sql in (naive, corrected)
    ]
    assert [(check.status, check.value) for check in checks] == [("BLOCK", 12), ("PASS", 3)]


def test_one_row_lost_and_one_doubled_is_caught_by_uniqueness(project):
    project.land(orders(3))
    contract = project.contract("row_count = orders.row_count", "duplicate_count(id) = 0", dependencies=[ORDERS])
    outcome = publish_rows(contract, id=[0, 1, 1])
    assert statuses(outcome) == ["PASS", "BLOCK"]
    assert [row["id"] for row in outcome.checks[1].samples] == [1, 1]


@pytest.mark.parametrize("name", ["order", "unit price", "a/b", "MixedCase", "金额", 'a"; drop table staged; --'])
def test_every_gate_works_on_an_oddly_named_column(project, name):
    column = '"' + name.lower().replace('"', '""') + '"'
    terms = [f"null_count({column})", f"duplicate_count({column})", f"violation_count({column} > 1)", f"sum({column})"]
    outcome = publish_rows(project.contract(*(f"{term} = 0" for term in terms)), **{name: [1, 2, 2, None]})
    assert [check.value for check in outcome.checks] == [1, 1, 1, 5]
    assert all(check.samples for check in outcome.checks[:3])


def test_keys_with_a_null_are_not_duplicates(project):
    (check,) = publish_rows(project.contract("duplicate_count(a, b) = 0"), a=[1, 1, 1, 1], b=[None, None, 2, 3]).checks
    assert (check.status, check.compared) == ("PASS", 2)


def test_a_gate_that_cannot_run_is_unknown_and_the_others_still_report(project):
    gates = ["max(amont) > 0", "sum(name) > 0", "max(name) > 5", "row_count = 2", "sum(amount) / null_count(name) > 1"]
    outcome = publish_rows(project.contract(soft=gates), amount=[1, 2], name=["a", "b"])
    assert (outcome.status, statuses(outcome), outcome.score) == (
        "published",
        ["UNKNOWN"] * 3 + ["PASS", "UNKNOWN"],
        0.2,
    )
    assert "Did you mean 'amount'" in outcome.checks[0].actual


@pytest.mark.parametrize(
    ("expression", "status"),
    [
        ("max(seen) >= partition_end - interval 2 hour", "PASS"),
        ("max(seen) >= partition_end - interval '30 minutes'", "BLOCK"),
        ("partition_end - max(seen) <= interval 1 hour", "PASS"),
        ("min(seen) >= '2025-09-13 00:30'", "PASS"),
        ("min(day) = partition_start", "PASS"),
        ("max(day) - min(day) = 1", "PASS"),
        ("max(day) < date '2025-09-14'", "BLOCK"),
        ("violation_count(seen >= partition_start and seen < partition_end) = 0", "PASS"),
        ("100 < avg(n) * 100", "PASS"),
        ("round(sum(n) / 3, 2) between 1.66 and 1.67", "PASS"),
        ("coalesce(sum(n) filter (where n > 9), 0) < sum(n)", "PASS"),
        ("coalesce(sum(n) filter (where n > 9), 0) = 0", "UNKNOWN"),
        ("sum(n) filter (where n > 9) = 0", "UNKNOWN"),
        ("count(*) filter (where n > 2) = 1", "PASS"),
        ("null_rate(n, seen) > 0", "BLOCK"),
        ("violation_rate(n < 3) <= 0.5", "PASS"),
        ("violation_count(n / (n - n) > 0.5) = 0", "UNKNOWN"),
    ],
)
def test_arithmetic_and_time_are_compared_in_the_assets_zone(project, expression, status):
    contract = project.contract(expression, asset={"partitioning": {"grain": "day", "timezone": "America/New_York"}})
    seen = [datetime(2025, 9, 13, 4, 30, tzinfo=UTC), datetime(2025, 9, 14, 3, tzinfo=UTC)]
    assert statuses(publish_rows(contract, seen=seen, day=[date(2025, 9, 13), date(2025, 9, 14)], n=[2, 3])) == [status]


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (DAY, "2025-09-12"),
        (date(2025, 9, 13), None),
        (20250913, 20250912),
        (datetime(2025, 9, 13, 23), datetime(2025, 9, 14)),
    ],
)
def test_rows_of_another_partition_block(project, own, other):
    contract = project.contract()
    assert publish_rows(contract, id=[1], DT=[own]).status == "published"
    stray = by_name(publish_rows(contract, id=[1, 2], DT=[own, other]))["asset.partition_column"]
    assert (stray.status, stray.value) == ("BLOCK", 1)


def test_gates_share_one_scan_of_each_table(project, monkeypatch):
    project.land(orders(5))
    gates = [
        "null_count(id) = 0",
        "duplicate_count(id, amount) = 0",
        "violation_count(amount > id) = 0",
        "avg(amount) > 1",
    ]
    contract = project.contract(
        *gates, "sum(amount) = sum(orders.amount)", "max(id) = max(orders.id)", dependencies=[ORDERS]
    )
    queries, fetch = [], Session.fetch
    monkeypatch.setattr(Session, "fetch", lambda self, query: queries.append(query) or fetch(self, query))
    assert statuses(publish(contract, DAY)) == ["PASS"] * 6
    assert len(queries) == 2
