import threading

import pytest
from airflow.providers_manager import ProvidersManager

from airflow_readiness_provider import build_dag, status
from airflow_readiness_provider.compat.timetables import zone_of
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.sensors import ReadinessSensor
from tests.support.inline import MORNING
from tests.support.project import DAY, ORDERS, orders


def test_airflow_discovers_the_provider():
    assert ProvidersManager().providers["airflow-readiness-provider"].data["name"] == "Readiness"


@pytest.mark.parametrize("deferrable", [True, False])
def test_the_sensor_succeeds_once_the_data_lands(airflow, project, deferrable):
    contract = project.contract(dependencies=[ORDERS])
    land = threading.Timer(0.5, project.land, [orders(2)])
    with airflow.dag() as dag:
        ReadinessSensor(task_id="wait", contract=contract, deferrable=deferrable, poke_interval=0.2, timeout=120,
                        on_execute_callback=lambda context: land.ident or land.start())  # fmt: skip
    run = airflow.run(dag)
    found = run.xcom("wait")
    assert (run.states, found["partition"], found["key"], found["degraded"]) == ({"wait": "success"}, DAY, DAY, False)
    assert [(each["input"], each["version"], each["rows"]) for each in found["snapshots"]] == [("orders", "v1", 2)]


def test_past_the_deadline_it_falls_back_with_one_alert(airflow, project):
    contract = project.contract(dependencies=[ORDERS | {"on_late": "previous"}], fallback={"max_age": "2d"})
    project.land(orders(2), "2025-09-11")
    alerts = []
    with airflow.dag() as dag:
        ReadinessSensor(
            task_id="wait", contract=contract, deadline="3h", on_alert=lambda context: alerts.append(context["alert"])
        )
    found = airflow.run(dag).xcom("wait")
    assert (found["partition"], found["key"], found["degraded"]) == (DAY, "2025-09-11", True)
    assert [alert.cause for alert in alerts] == ["degraded"]


def test_soft_fail_skips_late_data_and_fails_on_broken_data(airflow, project):
    contract = project.contract(dependencies=[ORDERS])
    project.write("landing/orders/dt=2025-09-12/_manifest.json", "{")
    with airflow.dag() as dag:
        ReadinessSensor(task_id="late", contract=contract, timeout=0, soft_fail=True)
        ReadinessSensor(task_id="strict", contract=contract, timeout=0)
        ReadinessSensor(task_id="broken", contract=contract, timeout=0, soft_fail=True, partition="2025-09-12")
        ReadinessSensor(task_id="bad_key", contract=contract, soft_fail=True, partition="{{ ds_nodash }}")
    assert airflow.run(dag).states == {"late": "skipped", "strict": "failed", "broken": "failed", "bad_key": "failed"}


def test_mistakes_are_refused_when_the_dag_is_parsed(project):
    with pytest.raises(ContractError, match="no dependencies"):
        ReadinessSensor(task_id="wait", contract=project.contract())
    with pytest.raises(ContractError, match="deadline"):
        ReadinessSensor(task_id="wait", contract=project.contract(dependencies=[ORDERS]), deadline="soon")


def test_build_dag_gives_each_partition_of_a_monday_its_own_outcome(airflow, project):
    contract = project.contract(
        "row_count > 1", name="weekend", dependencies=[ORDERS], asset={"schedule": "0 6 * * 1-5"}
    )
    project.land(orders(2), "2025-09-12")
    project.land(orders(1), "2025-09-13")
    run = airflow.run(build_dag(contract, deadline="1h"), MORNING.replace(day=15))

    assert run.states["wait"] == ["success", "success", "failed"]
    assert run.states["publish"] == ["success", "failed", "upstream_failed"]
    assert [event["partitions"] for event in run.events] == [["2025-09-12"]]
    assert status(contract, "2025-09-12").state == "normal"


def test_build_dag_schedules_in_the_partitionings_zone_or_on_upstream_events(project):
    berlin = {"partitioning": {"grain": "day", "timezone": "Europe/Berlin"}}
    upstream = build_dag(project.contract(name="up", dependencies=[ORDERS], asset=berlin | {"schedule": "0 6 * * *"}))
    downstream = build_dag(
        project.contract(name="down", dependencies=[{"name": "up", "contract": "up.yaml"}], asset=berlin)
    )
    assert zone_of(upstream.timetable) == "Europe/Berlin"
    condition = getattr(downstream.timetable, "asset_condition", None) or downstream.timetable.dataset_condition
    assert "mart.up" in repr(condition.objects)
