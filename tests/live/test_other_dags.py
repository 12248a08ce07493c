"""Waiting for DAGs that a real scheduler, an asset and an operator start."""

from urllib.parse import quote

from tests.support.processes import until

UPSTREAMS = ("instants", "intervals", "delta", "by_asset")
MODES = ("poke", "reschedule")
DAGS = """
    from datetime import UTC, datetime, timedelta
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, Asset
    from airflow.timetables.interval import CronDataIntervalTimetable
    from airflow_readiness_provider import Contract
    from airflow_readiness_provider.sensors import ExternalIntervalSensor, ReadinessSensor

    hours = dict(start_date=datetime(2025, 9, 13, 4, tzinfo=UTC), end_date=datetime(2025, 9, 13, 7, tzinfo=UTC))
    schedules = dict(
        instants="@hourly", intervals=CronDataIntervalTimetable("@hourly", "UTC"), delta=timedelta(hours=1)
    )
    for name, schedule in schedules.items():
        with DAG(f"other_{name}", schedule=schedule, catchup=True, **hours):
            EmptyOperator(task_id="work")
    with DAG("other_by_asset", schedule=[Asset("other_rates")]):
        EmptyOperator(task_id="work")

    inputs = {name: dict(external_dag_id=f"other_{name}", lookback="1h") for name in (*schedules, "by_asset")}
    inputs["intervals"] |= dict(external_schedule="@hourly", external_intervals=True)
    contract = Contract(
        asset=dict(id="other.waits", owner="a", partitioning="hour", store="STORE"),
        quality_gates=dict(hard=[dict(name="rows", expression="row_count > 0")]),
        dependencies=[dict(name=name) | each for name, each in inputs.items()],
    )
    with DAG("other_waits", default_args=dict(partition="2025-09-13T06")):
        for name, each in inputs.items():
            ExternalIntervalSensor(task_id=name, partitioning="hour", poke_interval=1, **each)
        for mode in ("poke", "reschedule"):
            ReadinessSensor(task_id=mode, contract=contract, deferrable=False, mode=mode, poke_interval=4)
        ExternalIntervalSensor(
            task_id="unseen", partitioning="hour", external_schedule="@hourly", soft_fail=True, timeout=3,
            **inputs["by_asset"],
        )
"""


def test_a_rerun_by_hand_and_a_run_by_an_asset_end_the_wait_in_every_mode(cluster, tmp_path):
    cluster.add_dags(DAGS.replace("STORE", str(tmp_path)), "other_waits", *(f"other_{each}" for each in UPSTREAMS))
    for name in UPSTREAMS[:3]:
        dag = f"other_{name}"
        until(lambda dag=dag: [run["state"] for run in cluster.runs(dag)] == ["success"] * 4, f"the runs of {dag}")
        (six,) = (run for run in cluster.runs(dag) if run["data_interval_end"] == "2025-09-13T06:00:00Z")
        cluster.api("PATCH", f"/dags/{dag}/dagRuns/{quote(six['dag_run_id'])}", {"state": "failed"})
    cluster.trigger("other_instants", "2025-09-13T05:30:00Z")
    run = cluster.trigger("other_waits")
    for name in UPSTREAMS:
        cluster.wait_for("other_waits", run, name, "deferred")
    until(lambda: all("Waiting" in cluster.log("other_waits", mode) for mode in MODES), "each mode to wait")

    for name in UPSTREAMS[:3]:
        cluster.trigger(f"other_{name}", "2025-09-13T06:30:00Z")
    (asset,) = cluster.api("GET", "/assets?name_pattern=other_rates")["assets"]
    cluster.api("POST", "/assets/events", {"asset_id": asset["id"]})

    for name in (*UPSTREAMS, *MODES):
        assert cluster.wait_for("other_waits", run, name, "success")["try_number"] == 1
    assert cluster.runs("other_by_asset")[0]["logical_date"] is None
    deferred = [each for name in UPSTREAMS for each in cluster.xcom("other_waits", run, name)["snapshots"]]
    assert len(deferred) == 7
    for mode in MODES:
        assert cluster.xcom("other_waits", run, mode)["snapshots"] == deferred
    # The trigger woke the task for the rerun, and not for each of its rounds.
    assert cluster.log("other_waits", "intervals").count("Pausing task as DEFERRED") == 1
    cluster.wait_for("other_waits", run, "unseen", "failed")
    assert "it has no schedule" in cluster.log("other_waits", "unseen")
