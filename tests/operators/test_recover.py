"""Recovery through Airflow."""

import runpy
import shutil
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_readiness_provider import build_dag, publish, read, status
from airflow_readiness_provider.operators import PromoteOperator, PublishOperator, RecomputeOperator, SweepOperator
from airflow_readiness_provider.sensors import ReadinessSensor
from demo import seed
from tests.support.names import BaseNotifier, task
from tests.support.project import DAY, ORDERS, cli, orders

# The sweep looks back from the present.
YESTERDAY, BEFORE = (datetime.now(UTC).date() - timedelta(days=days) for days in (1, 2))


def sweep(airflow, contracts, **arguments):
    with airflow.dag() as dag:
        SweepOperator(task_id="sweep", contracts=contracts, **arguments)
    run = airflow.run(dag)
    assert run.states == {"sweep": "success"}
    return run


def test_settlements_arrive_after_a_fallback_and_the_sweep_heals_both_assets(airflow, project):
    day, alerts = str(YESTERDAY), []
    late = {"name": "settlements", "path": "landing/settlements/dt={partition}", "manifest": "_manifest.json"}
    summary = project.contract(
        "duplicate_count(id) = 0",
        name="summary",
        dependencies=[ORDERS, late | {"on_late": "previous", "max_age": "2d"}],
        asset={"sql": "select id, settlements.amount as settled from orders left join settlements using (id)"},
    )
    cash = project.contract(
        "row_count = 1",
        name="cash",
        dependencies=[{"name": "summary", "contract": "summary.yaml"}],
        asset={"sql": "select count(*) as orders, count(settled) as settled from summary"},
    )
    project.land(orders(4), day)
    project.land(orders(4, start=100), str(BEFORE), folder=f"landing/settlements/dt={BEFORE}")
    for contract in (summary, cash):
        airflow.run(build_dag(contract, timeout=0, schedule=None), run_conf={"partition": day})
    assert (read(cash, day).table["settled"].to_pylist(), status(cash, day).state) == ([0], "degraded")

    project.land(orders(4), day, folder=f"landing/settlements/dt={day}")
    looked = sweep(airflow, project.root, on_alert=lambda context: alerts.append(context["alert"]))
    assert [(each.subject, each.action) for each in alerts] == [
        ("mart.summary", "recompute"),
        ("mart.cash", "recompute"),
    ]
    assert looked.events == []

    healed = sweep(airflow, project.root, heal=True)
    assert [each["partitions"] for each in healed.events] == [[day], [day]]
    assert read(summary, day).table["id"].to_pylist() == [0, 1, 2, 3]
    assert read(cash, day).table.drop_columns("dt").to_pylist() == [{"orders": 4, "settled": 4}]
    assert [status(each, day).state for each in (summary, cash)] == ["normal", "normal"]
    assert cli("alerts", summary.file, "--json").lines == []
    again = sweep(airflow, project.root, heal=True)
    assert (again.events, again.xcom("sweep")) == ([], [])


def test_a_30_day_backfill_changes_nothing_for_a_polling_reader_until_it_is_promoted(airflow, project):
    contract, month = project.contract(dependencies=[ORDERS]), "2025-06-01..2025-06-30"
    days = [each.key for each in contract.asset.partitioning.parse_range(month)]
    for key in days:
        project.land(orders(3), key)
        publish(contract, key)
        project.land(orders(5), key, version="v2")
    seen, stop = [], threading.Event()

    def poll():
        while not stop.wait(0.2):
            seen.append(sum(read(contract, key).table.num_rows for key in days))

    with airflow.dag() as backfill:
        wait = ReadinessSensor(task_id="wait", contract=contract, partition=month)
        PublishOperator(task_id="publish", contract=contract, inputs=wait.output)
    with airflow.dag() as promotion:
        PromoteOperator(task_id="promote", contract=contract, partition="{{ dag_run.conf.days }}")
    reader = threading.Thread(target=poll)
    reader.start()
    try:
        filled = airflow.run(backfill, backfill=True)
        refused = airflow.run(promotion, run_conf={"days": "2025-06-01..2025-07-01"})
    finally:
        stop.set()
        reader.join()
    assert [each["status"] for each in filled.xcom("publish")["outcomes"]] == ["shadow"] * 30
    assert (set(seen), filled.events, refused.states) == ({90}, [], {"promote": "failed"})

    (event,) = airflow.run(promotion, run_conf={"days": month}).events
    assert (event["partitions"], sum(read(contract, key).table.num_rows for key in days)) == (days, 150)


def test_the_sweep_emits_each_event_that_no_task_could_once(airflow, project):
    contract = project.contract("row_count > 2", dependencies=[ORDERS])
    for key, count in (("2025-09-11", 3), ("2025-09-12", 3), (DAY, 1)):
        project.land(orders(count), key)
    cli("publish", contract.file, "-p", "2025-09-11")
    with airflow.dag() as dag:
        PublishOperator(task_id="publish", contract=contract, partition=f"2025-09-12..{DAY}")
    assert airflow.run(dag).events == []
    assert [each["partitions"] for each in sweep(airflow, contract).events] == [["2025-09-11", "2025-09-12"]]
    assert sweep(airflow, contract).events == []


def test_recompute_rebuilds_what_it_can_and_names_the_run_of_an_outside_task(airflow, project):
    daily = project.contract(dependencies=[ORDERS])
    outside = project.contract(name="outside", dependencies=[ORDERS], asset={"sql": None})
    project.land(orders(3))
    publish(daily, DAY)
    with airflow.dag() as producer:
        task.publish(lambda orders: orders, task_id="build", contract=outside)()
    built = airflow.run(producer).run
    project.land(orders(4), version="v2")

    with airflow.dag() as dag:
        RecomputeOperator(task_id="recompute", contracts=project.root)
    run = airflow.run(dag)
    found = {each["asset_id"]: each for each in run.xcom("recompute")}
    assert ([each["partitions"] for each in run.events], found["mart.daily"]["status"]) == ([[DAY]], "published")
    assert f"clear run {built.run_id} of DAG {producer.dag_id}" in found["mart.outside"]["message"]
    assert airflow.run(dag).states == {"recompute": "failed"}


class Post(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text):
        super().__init__()
        self.text, self.sent = text, []

    def notify(self, context):
        self.sent.append(self.text)


def test_channels_lead_to_airflow_notifiers_and_an_unknown_one_changes_nothing(airflow, project, monkeypatch):
    post = Post("{{ alert.title }}")
    monkeypatch.setattr("demo.CHANNELS", {"pager": post}, raising=False)
    monkeypatch.setenv("AIRFLOW__READINESS__CHANNELS", "demo.CHANNELS")
    contract = project.contract("row_count > 2", dependencies=[ORDERS], notifications={"channels": ["gone", "pager"]})
    with airflow.dag() as dag:
        PublishOperator(task_id="publish", contract=contract)
    for count, state in ((1, "failed"), (1, "failed"), (3, "success")):
        project.land(orders(count))
        assert airflow.run(dag).states == {"publish": state}
    assert post.sent == [f"[critical] mart.daily {DAY}: blocked", f"[closed] mart.daily {DAY}: blocked"]


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_the_example_sweep_rebuilds_the_summary_after_a_reload(airflow, shop, tmp_path):
    dags = shutil.copytree(Path(__file__).parents[2] / "dags", tmp_path / "dags")
    contract = dags / "settlements" / "summary.yaml"
    for table in seed.TABLES:
        seed.load(table, YESTERDAY)
    first = publish(contract, YESTERDAY).version
    seed.load("settlements", YESTERDAY)
    run = airflow.run(runpy.run_path(str(dags / "readiness_sweep.py"))["dag"])
    assert [each["finding"] for each in run.xcom("sweep")] == ["healed"]
    assert status(contract, YESTERDAY).serving.version != first


def test_the_events_of_a_sweep_that_dies_are_emitted_by_the_next(airflow, project, monkeypatch):
    contract, day = project.contract(dependencies=[ORDERS]), str(YESTERDAY)
    project.land(orders(1), day)
    publish(contract, day)
    assert len(sweep(airflow, contract).events) == 1
    project.land(orders(2), day, version="v2")
    with monkeypatch.context() as patch, airflow.dag() as dag:
        patch.setattr(SweepOperator, "_finish", lambda *arguments: 1 / 0)
        SweepOperator(task_id="sweep", contracts=contract, heal=True)
        assert airflow.run(dag).states == {"sweep": "failed"}
    (event,) = sweep(airflow, contract).events
    assert event["versions"] == {day: status(contract, day).serving.version}
    assert sweep(airflow, contract).events == []
