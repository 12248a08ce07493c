"""Waiting for another DAG, against Airflow's own task API."""

from datetime import UTC, datetime, timedelta

import pendulum
import pytest

from airflow_readiness_provider import check, publish, status
from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.errors import ContractError, PartitionError
from airflow_readiness_provider.operators import PublishOperator
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.check import windows_of
from airflow_readiness_provider.runtime.arguments import from_xcoms
from airflow_readiness_provider.sensors import ExternalIntervalSensor, ReadinessSensor
from tests.support.names import (
    DAG,
    CronDataIntervalTimetable,
    DeltaTriggerTimetable,
    EmptyOperator,
    EventsTimetable,
    TaskGroup,
    task,
)
from tests.support.project import DAY, ORDERS, orders
from tests.support.waiting import dated, needs_of, outcome, set_runs

MIDNIGHT = datetime(2025, 9, 14, tzinfo=UTC)
NEW_YORK = {"grain": "day", "timezone": "America/New_York"}


def hours(first, count):
    return [first + timedelta(hours=index) for index in range(count)]


OF_THE_DAY = hours(datetime(2025, 9, 13, 1, tzinfo=UTC), 24)


def needed(key, schedule, partitioning="day", **fields):
    needs = needs_of({"external_dag_id": "up", "external_schedule": schedule} | fields, partitioning=partitioning)
    (window,) = windows_of(needs, needs.partitioning.parse(key), Wiring())
    return [each.key[5:16] for each in window.wanted]


@pytest.mark.parametrize(
    ("key", "schedule", "fields", "first", "last", "count"),
    [
        ("2025-06-01", "@hourly", {}, "06-01T01:00", "06-02T00:00", 24),
        ("2025-06-01", CronDataIntervalTimetable("@hourly", "UTC"), {}, "06-01T00:00", "06-01T23:00", 24),
        ("2025-06-01", "@hourly", {"external_intervals": True}, "06-01T00:00", "06-01T23:00", 24),
        ("2025-03-09", "@hourly", {"partitioning": NEW_YORK}, "03-09T06:00", "03-10T04:00", 23),
        ("2025-06-01", "0 6 * * *", {}, "06-01T06:00", "06-02T06:00", 2),
        ("2025-06-01", "@daily", {"external_timezone": "Asia/Kolkata"}, "06-01T18:30", "06-02T18:30", 2),
        ("2025-06-15", "@monthly", {"external_intervals": True}, "06-01T00:00", "06-01T00:00", 1),
        ("2025-06-01", "0 0 * * 1-5", {}, "06-02T00:00", "06-02T00:00", 1),
        ("2025-06-01", "@hourly", {"offset": -2}, "05-31T23:00", "06-01T22:00", 24),
        ("2025-06-01", "@hourly", {"offset": 1, "external_intervals": True}, "06-01T01:00", "06-02T00:00", 24),
        ("2025-06-02", "@daily", {"lookback": "2d"}, "06-01T00:00", "06-03T00:00", 3),
    ],
)
def test_every_run_that_overlaps_the_window_is_needed(key, schedule, fields, first, last, count):
    found = needed(key, schedule, **fields)
    assert (found[0], found[-1], len(found)) == (first, last, count)


def test_listed_events_each_cover_the_time_since_the_last():
    events = EventsTimetable([pendulum.datetime(2025, 6, day) for day in (1, 5, 9)])
    assert needed("2025-06-06", events) == ["06-09T00:00"]


def test_a_window_that_no_run_covers_is_an_error():
    with pytest.raises(PartitionError, match="No run of up covers"):
        needed("2025-06-01", EventsTimetable([pendulum.datetime(2024, 1, 1), pendulum.datetime(2024, 2, 1)]))


@pytest.fixture
def upstream(airflow):
    with airflow.dag("@hourly") as dag:
        EmptyOperator(task_id="first")
        with TaskGroup("group"):
            EmptyOperator(task_id="a"), EmptyOperator(task_id="b")

        @task
        def mapped(value): ...

        mapped.expand(value=[1, 2])
    airflow.register(dag)
    return dag.dag_id


def sensor(upstream, task_id="wait", **arguments):
    exact = arguments.keys() & {"execution_delta", "execution_date_fn"}
    defaults = {"timeout": 0, "poke_interval": 0.1} | ({} if exact else {"external_schedule": "@hourly"})
    return ExternalIntervalSensor(task_id=task_id, external_dag_id=upstream, **defaults | arguments)


def keys(run, task_id="wait"):
    return [datetime.fromisoformat(each["key"]) for each in run.xcom(task_id)["snapshots"]]


def test_23_of_24_hours_name_the_missing_one_and_on_late_counts_in_runs(airflow, upstream):
    set_runs(upstream, [OF_THE_DAY[0] - timedelta(hours=1), *OF_THE_DAY[:23]])
    alerts = []
    with airflow.dag("@daily") as dag:
        sensor(upstream, on_alert=lambda context: alerts.append(context["alert"].reason))
        sensor(upstream, "partial", on_late="partial", min_share=0.9)
        sensor(upstream, "previous", on_late="previous", max_age="2h")
    run = airflow.run(dag, MIDNIGHT)
    assert run.states == {"wait": "failed", "partial": "success", "previous": "success"}
    assert "has 23 of 24" in alerts[0]
    assert "for 2025-09-13 23:00 to 2025-09-14 00:00 UTC" in alerts[0]
    assert keys(run, "partial") == OF_THE_DAY[:23]
    assert keys(run, "previous") == hours(OF_THE_DAY[0] - timedelta(hours=1), 24)


def test_two_dags_at_six_in_new_york_meet_across_a_clock_change(airflow, upstream):
    tick = datetime(2025, 3, 9, 10, tzinfo=UTC)
    set_runs(upstream, [tick])
    with airflow.dag(start_date=pendulum.datetime(2025, 1, 1, tz="America/New_York")) as dag:
        sensor(upstream, external_schedule="0 6 * * *", external_timezone="America/New_York")
    run = airflow.run(dag, tick)
    assert (keys(run), run.xcom("wait", "partition")) == ([tick], "2025-03-08")


def test_tasks_groups_and_exact_dates_mean_what_they_do_to_the_stock_sensor(airflow, upstream):
    before = MIDNIGHT - timedelta(hours=1)
    set_runs(upstream, [MIDNIGHT], "running", first="success", a="success", b=None, mapped=["success", None])
    set_runs(upstream, [before], "failed", first="skipped", a="success", b="success", mapped=["success", "success"])
    earlier = {"execution_delta": timedelta(hours=1)}
    cases = {
        "task": ("success", {"external_task_id": "first"}),
        "half_a_group": ("failed", {"external_task_group_id": "group"}),
        "half_mapped": ("failed", {"external_task_id": "mapped"}),
        "one_task_unknown": ("failed", {"external_task_ids": ["first", "absent"]}),
        "no_run": ("failed", {"external_task_group_id": "group", "execution_delta": timedelta(hours=5)}),
        "group": ("success", {"external_task_group_id": "group", **earlier}),
        "mapped": ("success", {"external_task_ids": ["mapped", "group.a"], **earlier}),
        "allowed": (
            "success",
            {"allowed_states": ["failed", "running"], "execution_date_fn": lambda at, ds: [at, before]},
        ),
        "no_dates": ("failed", {"execution_date_fn": lambda at: [], "soft_fail": True}),
        "no_group": ("failed", {"external_task_group_id": "absent", "soft_fail": True, "timeout": 60}),
    }
    with airflow.dag("@hourly") as dag:
        for name, (_, arguments) in cases.items():
            sensor(upstream, name, **arguments)
        sensor("absent", "no_dag", soft_fail=True, timeout=60)
    expected = {name: state for name, (state, _) in cases.items()}
    assert airflow.run(dag, MIDNIGHT).states == expected | {"no_dag": "failed"}


@pytest.mark.parametrize("deferrable", [True, False])
@pytest.mark.parametrize(
    ("state", "arguments", "expected"),
    [
        ("failed", {"failed_states": ["failed"]}, "failed"),
        ("upstream_failed", {"fail_fast": True, "soft_fail": True}, "skipped"),
        ("skipped", {"skipped_states": ["skipped"]}, "skipped"),
    ],
)
def test_an_upstream_state_ends_the_wait(airflow, upstream, meanwhile, deferrable, state, arguments, expected):
    meanwhile.append(lambda: set_runs(upstream, [MIDNIGHT], "running", first=state))
    with airflow.dag("@hourly") as dag:
        sensor(upstream, external_task_id="first", timeout=60, deferrable=deferrable, **arguments)
    assert (airflow.run(dag, MIDNIGHT).states, meanwhile) == ({"wait": expected}, [])


def test_a_failed_run_is_polled_on_and_a_cleared_one_is_missing_again(airflow, upstream, meanwhile):
    set_runs(upstream, OF_THE_DAY[:23])
    set_runs(upstream, OF_THE_DAY[23:], "failed")
    meanwhile.append(lambda: (set_runs(upstream, OF_THE_DAY[5:6], "queued"), set_runs(upstream, OF_THE_DAY[23:])))
    meanwhile.append(lambda: set_runs(upstream, OF_THE_DAY[5:6]))
    with airflow.dag("@daily") as dag:
        sensor(upstream, timeout=60, deferrable=False)
    assert (keys(airflow.run(dag, MIDNIGHT)), meanwhile) == (OF_THE_DAY, [])


def test_1500_runs(airflow, upstream):
    from airflow.models.dagrun import DagRun
    from airflow.utils.session import create_session

    ticks = hours(MIDNIGHT - timedelta(hours=1499), 1500)
    with create_session() as session:
        fixed = {"dag_id": upstream, "state": "success", "run_type": "scheduled"}
        session.add_all(DagRun(run_id=f"r{i}", **dated(at), **fixed) for i, at in enumerate(ticks))
    with airflow.dag("@hourly") as dag:
        sensor(upstream, lookback="1499h")
    assert keys(airflow.run(dag, MIDNIGHT)) == ticks


def test_runs_mix_with_files_in_a_contract_which_still_works_outside_airflow(airflow, upstream, project, meanwhile):
    from airflow_readiness_provider.api import open_asset
    from airflow_readiness_provider.publishing import publish as publishing

    ingest = {"name": "ingest", "external_dag_id": upstream, "external_schedule": "@hourly"}
    contract = project.contract(dependencies=[ORDERS, ingest])
    project.land(orders(3))
    meanwhile.append(lambda: set_runs(upstream, OF_THE_DAY))
    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract, poke_interval=0.1, timeout=60)
        PublishOperator(task_id="publish", contract=contract, inputs=wait.output)
    run = airflow.run(dag)
    assert run.states == {"wait": "success", "publish": "success"}

    assert outcome(check(contract, DAY)).startswith("UNKNOWN manifest_unreadable")
    assert "only a task in Airflow can see the runs" in publish(contract, DAY).message
    (pins,), day = from_xcoms(run.xcom("wait")), contract.asset.partitioning.parse(DAY)
    assert publishing.publish(open_asset(contract), day, publishing.Request(pins=pins)).status == "published"
    assert (status(contract, DAY).state, status(contract, DAY).stale) == ("normal", False)
    with pytest.raises(ContractError, match="not an input with rows"):
        project.contract("row_count = ingest.row_count", dependencies=[ORDERS, ingest])


def test_the_link_leads_to_the_upstream_runs():
    from airflow.serialization import serialized_objects

    stored = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    with DAG("d", schedule="@daily") as dag:
        wait = sensor("hourly_ingest")
    page, links = ("runs", ["Data readiness"]) if AIRFLOW >= (3,) else ("grid", [])
    assert wait.operator_extra_links[0].get_link(wait, ti_key=None).endswith(f"/dags/hourly_ingest/{page}")
    assert stored.from_dict(stored.to_dict(dag)).get_task("wait").extra_links == [*links, "Upstream DAG"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"external_schedule": "@daily", "execution_delta": timedelta(0)}, "at most one of external_schedule"),
        ({"external_schedule": None, "offset": -1}, "Give 'external_schedule'"),
        ({"external_schedule": "every hour"}, "no schedule with ticks"),
        ({"external_schedule": timedelta(hours=1)}, "leave it out"),
        ({"external_schedule": DeltaTriggerTimetable(timedelta(hours=1))}, "fixed delta"),
        ({"external_timezone": "Mars"}, "no time zone"),
        ({"allowed_states": ["skipped"]}, "no state of a DAG run"),
        ({"failed_states": ["success"]}, "more than one of"),
        ({"external_task_id": "a", "external_task_group_id": "g"}, "not both"),
        ({"execution_delta": timedelta(0), "on_late": "previous", "max_age": "1d"}, "name the runs outright"),
        ({"execution_delta": timedelta(0), "on_late": "previous_partition", "max_age": "1d"}, "name the runs outright"),
    ],
)
def test_mistakes_are_refused_when_the_dag_is_parsed(arguments, said):
    with DAG("d", schedule="@daily"), pytest.raises(ContractError, match=said):
        sensor("up", **arguments)
