"""Timeouts, retries, modes and a lost triggerer, on a real scheduler and triggerer."""

import re
from urllib.parse import quote

from tests.support.processes import until
from tests.support.project import DAY
from tests.support.waiting import parquet

MODES = ("poke", "reschedule", "deferred")
AT = "2025-09-14T06:00:00Z"
HEAD = """
        import time
        from datetime import timedelta
        from airflow.providers.standard.operators.empty import EmptyOperator
        from airflow.sdk import DAG, get_current_context
        from airflow_readiness_provider.sensors import ExternalIntervalSensor, S3ReadinessSensor

        def events(task_id, path, **arguments):
            defaults = dict(manifest="_manifest.json", aws_conn_id="live_lake", partitioning="day", poke_interval=2)
            return S3ReadinessSensor(task_id=task_id, path=path, **defaults | arguments)
"""


def test_poke_reschedule_and_deferred_modes_agree(cluster, minio, lake):
    cluster.add_connection("live_lake", minio.connection())
    lake.land("2025-09-12")
    cluster.add_dags(
        f"""{HEAD}
        with DAG("live_upstream"):
            EmptyOperator(task_id="work")

        with DAG("live_modes"):
            for name in {MODES!r}:
                mode = {{}} if name == "deferred" else dict(deferrable=False, mode=name)
                slow = mode | dict(poke_interval=10)
                events(f"fallback_{{name}}", {lake.path!r}, timeout=10, on_late="previous", max_age="1d", **slow)
                events(f"soft_{{name}}", {lake.path!r}, timeout=10, soft_fail=True, **slow)
                events(
                    f"unmarked_{{name}}", "s3://{lake.bucket}/drop/{{partition}}_*.parquet", manifest=None,
                    file_count=1, pick="newest", quiet_for="1s", next_partition=True, timeout=3600, **slow,
                )
                ExternalIntervalSensor(
                    task_id=f"upstream_{{name}}", external_dag_id="live_upstream", external_schedule="@daily",
                    partitioning="day", failed_states=["success"], allowed_states=["failed"], poke_interval=10,
                    retries=3, **mode,
                )
            events("late", {lake.path!r}, timeout=4, retries=3)
        """,
        "live_modes",
        "live_upstream",
    )
    run = cluster.trigger("live_modes", AT)
    cluster.wait_for("live_modes", run, "upstream_deferred", "deferred")
    for mode in MODES:
        until(lambda mode=mode: "Waiting" in cluster.log("live_modes", f"upstream_{mode}"), f"{mode} to wait", 240)
        until(lambda mode=mode: "Waiting" in cluster.log("live_modes", f"unmarked_{mode}"), f"{mode} to wait", 240)
    for name in (f"{DAY}_b", f"{DAY}_a", "2025-09-14_c"):
        lake.put(f"drop/{name}.parquet", parquet(1))

    def upstream_started():
        # While many tasks write to SQLite, the API can give up on its lock.
        body = {"logical_date": "2025-09-14T00:00:00Z"}
        return cluster.client.post("/api/v2/dags/live_upstream/dagRuns", json=body).status_code in (200, 409)

    until(upstream_started, "the upstream run to start")

    for mode in MODES:
        cluster.wait_for("live_modes", run, f"fallback_{mode}", "success")
        assert cluster.xcom("live_modes", run, f"fallback_{mode}", "key") == "2025-09-12"
        cluster.wait_for("live_modes", run, f"unmarked_{mode}", "success")
        assert cluster.xcom("live_modes", run, f"unmarked_{mode}", "location").endswith(f"/{DAY}_a.parquet")
        cluster.wait_for("live_modes", run, f"soft_{mode}", "skipped")
        assert cluster.wait_for("live_modes", run, f"upstream_{mode}", "failed")["try_number"] == 1
        assert "An upstream failed" in cluster.log("live_modes", f"upstream_{mode}")
    assert cluster.wait_for("live_modes", run, "late", "failed")["try_number"] == 1
    links = cluster.api("GET", f"/dags/live_modes/dagRuns/{quote(run)}/taskInstances/upstream_poke/links")
    assert links["extra_links"]["Upstream DAG"] == f"{cluster.url}/dags/live_upstream/runs"


def test_neither_a_lost_triggerer_nor_a_retry_restarts_the_clock(cluster, minio, lake):
    cluster.add_connection("live_lake", minio.connection())
    cluster.add_dags(
        f"""{HEAD}
        class FailsOnce(S3ReadinessSensor):
            def defer(self, **arguments):
                if get_current_context()["ti"].try_number == 1:
                    time.sleep(1)
                    raise ConnectionError("The worker lost its network.")
                super().defer(**arguments)

        with DAG("live_restart"):
            events("arrives", {lake.path!r}, timeout=3600)
            events("never", {lake.path + "/never"!r}, timeout=25, soft_fail=True)
            FailsOnce(
                task_id="retried", path={lake.path!r}, manifest="_manifest.json", aws_conn_id="live_lake",
                partitioning="day", poke_interval=2, timeout=3600, lookback="1d", retries=1, retry_delay=timedelta(0),
            )
        """,
        "live_restart",
    )
    run = cluster.trigger("live_restart", AT)
    for task in ("arrives", "never", "retried"):
        until(lambda task=task: "Waiting until" in cluster.log("live_restart", task), f"{task} to wait")
    cluster.wait_for("live_restart", run, "arrives", "deferred")
    cluster.kill("triggerer")
    try:
        lake.land()
    finally:
        cluster.start("triggerer")
    # A new triggerer loads a whole API server of its own before it can read a connection.
    until(lambda: "saw all inputs ready" in cluster.log("live_restart", "arrives"), "the new triggerer's look", 300)
    cluster.wait_for("live_restart", run, "arrives", "success")
    assert cluster.xcom("live_restart", run, "arrives", "key") == DAY
    cluster.wait_for("live_restart", run, "never", "skipped")
    assert len(ends(cluster, "never")) == 1

    until(lambda: len(ends(cluster, "retried")) == 2, "the retry to wait")
    assert len(set(ends(cluster, "retried"))) == 1
    lake.land("2025-09-12")
    assert cluster.wait_for("live_restart", run, "retried", "success")["try_number"] == 2


def ends(cluster, task):
    return re.findall(r"Waiting until ([\d :-]+)", cluster.log("live_restart", task))
