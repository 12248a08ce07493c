"""The main job on a real scheduler and triggerer."""

from airflow_readiness_provider import read
from tests.support.processes import until
from tests.support.project import DAY, ORDERS, orders


def test_a_deferred_sensor_wakes_when_data_lands_and_the_publish_starts_a_downstream_dag(cluster, project):
    contract = project.contract("row_count = orders.row_count", name="live_orders", dependencies=[ORDERS])
    cluster.add_dags(
        f"""
        from airflow.sdk import DAG, Asset, task
        from airflow_readiness_provider import build_dag

        producer = build_dag({contract.file!r}, poke_interval=1)

        with DAG("live_consumer", schedule=[Asset("mart.live_orders")]):
            @task
            def report(dag_run=None):
                return dag_run.consumed_asset_events[0].extra["partitions"]

            report()
        """,
        "mart.live_orders",
        "live_consumer",
    )
    run = cluster.trigger("mart.live_orders", "2025-09-14T06:00:00Z")
    cluster.wait_for("mart.live_orders", run, "wait", "deferred")

    project.land(orders(80), state="LOADING")
    until(lambda: "Still waiting" in cluster.log("mart.live_orders", "wait"), "the trigger to log the change")
    assert cluster.runs("live_consumer") == []

    project.land(orders(80))
    cluster.wait_for("mart.live_orders", run, "publish", "success")
    (started,) = until(lambda: cluster.runs("live_consumer"), "the downstream run")
    cluster.wait_for("live_consumer", started["dag_run_id"], "report", "success")

    assert started["run_type"] == "asset_triggered"
    assert cluster.xcom("live_consumer", started["dag_run_id"], "report") == [DAY]
    assert read(contract, DAY).table.num_rows == 80
    assert cluster.log("mart.live_orders", "wait").count("state is LOADING") == 1
    assert "rule 3" in cluster.log("mart.live_orders", "partitions")


def test_a_backfill_over_a_live_partition_writes_a_shadow_and_emits_no_event(cluster, project):
    from airflow_readiness_provider import publish, status

    contract = project.contract(name="live_backfill", dependencies=[ORDERS], asset={"schedule": "0 6 * * *"})
    project.land(orders(3))
    first = publish(contract, DAY)
    project.land(orders(5), version="v2")
    cluster.add_dags(
        f"""
        from datetime import datetime
        from airflow_readiness_provider import build_dag

        dag = build_dag({contract.file!r}, end_date=datetime(2025, 9, 20), deadline="1h")
        """,
        "mart.live_backfill",
    )
    dates = {"from_date": "2025-09-14T00:00:00Z", "to_date": "2025-09-14T12:00:00Z"}
    cluster.api("POST", "/backfills", {"dag_id": "mart.live_backfill", **dates})
    (run,) = until(lambda: cluster.runs("mart.live_backfill"), "the backfill's run")
    cluster.wait_for("mart.live_backfill", run["dag_run_id"], "publish", "success")

    found = status(contract, DAY)
    assert found.serving.version == first.version
    assert found.shadow not in (None, first.version)
    assert cluster.api("GET", "/assets/events?source_dag_id=mart.live_backfill")["asset_events"] == []
