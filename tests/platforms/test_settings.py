"""Airflow's own settings, its secrets back end and its versions, as the tasks meet them."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airflow_readiness_provider import build_dag, status
from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.errors import AccessError, ContractError
from airflow_readiness_provider.operators import PromoteOperator, PublishOperator
from airflow_readiness_provider.runtime import metrics
from airflow_readiness_provider.sensors import S3ReadinessSensor
from airflow_readiness_provider.triggers import ReadinessTrigger, readiness
from tests.support.names import DAG
from tests.support.project import DAY, ORDERS, orders
from tests.support.waiting import needs_of

FILES = {"path": "/in/{partition}", "marker": "_SUCCESS", "partitioning": "day"}


@pytest.mark.parametrize(
    ("setting", "arguments", "defers"),
    [
        (None, {}, True),
        (None, {"mode": "reschedule"}, False),
        (None, {"mode": "reschedule", "deferrable": True}, True),
        (None, {"default_args": {"deferrable": False}}, False),
        ("false", {}, False),
        ("false", {"deferrable": True}, True),
        ("true", {"mode": "reschedule"}, True),
    ],
)
def test_whether_a_sensor_defers(monkeypatch, setting, arguments, defers):
    if setting:
        monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", setting)
    with DAG("d", schedule=None):
        assert S3ReadinessSensor(task_id="wait", **FILES, **arguments).deferrable is defers


def test_build_dag_publishes_more_partitions_than_airflow_maps(airflow, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MAX_MAP_LENGTH", "2")
    contract, keys = project.contract(dependencies=[ORDERS]), ["2025-09-11", "2025-09-12", DAY]
    for key in keys:
        project.land(orders(2), key)
    run = airflow.run(build_dag(contract, dag_id="many"), run_conf={"partition": f"{keys[0]}..{DAY}"})
    assert run.states["publish"] == (["success", "success"] if AIRFLOW >= (3,) else "success")
    assert [status(contract, key).serving.partition for key in keys] == keys


@pytest.mark.parametrize("operator", [PublishOperator, PromoteOperator])
def test_native_partitions_are_refused_at_parse_time_where_airflow_has_none(project, operator):
    arguments = {"task_id": "t", "contract": project.contract(dependencies=[ORDERS]), "native_partitions": True}
    if AIRFLOW >= (3, 3):
        assert operator(**arguments).native_partitions
    else:
        with pytest.raises(ContractError, match=r"needs Airflow 3\.3"):
            operator(**arguments)


@pytest.mark.parametrize("deferrable", [True, False])
def test_a_wait_outlasts_a_secrets_back_end_that_is_down(airflow, lake, meanwhile, monkeypatch, deferrable):
    """When the trigger has fired, or the pause is over, the task's next look finds no connection."""
    from airflow_readiness_provider.sensors import base

    secret, check, looks = os.environ["AIRFLOW_CONN_LAKE"], base.check, []

    def check_with_an_outage(needs, partition, adapters, now):
        looks.append(now)
        if len(looks) == 2:
            monkeypatch.delenv("AIRFLOW_CONN_LAKE")
        return check(needs, partition, base.Wiring(), now)

    monkeypatch.setattr(base, "check", check_with_an_outage)
    meanwhile.extend([lake.land, lambda: monkeypatch.setenv("AIRFLOW_CONN_LAKE", secret)])
    with airflow.dag() as dag:
        S3ReadinessSensor(task_id="wait", deferrable=deferrable, poke_interval=0.1, timeout=60, **lake.input())
        S3ReadinessSensor(task_id="typo", poke_interval=0.1, **lake.input(conn_id="laek")).set_upstream(dag.tasks[0])
    assert airflow.run(dag).states == {"wait": "success", "typo": "failed"}
    assert len(looks) == 4


def test_a_trigger_waits_for_a_connection_and_then_leaves_it_to_the_task(airflow, lake, monkeypatch):
    lake.land()
    secret = os.environ["AIRFLOW_CONN_LAKE"]
    monkeypatch.delenv("AIRFLOW_CONN_LAKE")
    monkeypatch.setattr(readiness, "seconds_to_leave", lambda: 0)
    needs = needs_of(lake.input()).model_dump(mode="json", exclude_defaults=True)
    ends_at = (datetime.now(UTC) + timedelta(seconds=100)).isoformat()

    async def event(restore):
        trigger = ReadinessTrigger(needs=needs, partitions=[DAY], ends_at=ends_at, poke_interval=0.1)
        fired = asyncio.ensure_future(anext(trigger.run()))
        while restore and not trigger.awaited:
            await asyncio.sleep(0.05)
        if restore:
            monkeypatch.setenv("AIRFLOW_CONN_LAKE", secret)
        return (await fired).payload

    with monkeypatch.context() as impatient:
        impatient.setattr(readiness, "CONNECTION_PATIENCE_SECONDS", 0)
        woken = asyncio.run(event(restore=False))
    assert (woken["ready"], "error" in woken, "no Airflow connection" in woken["awaited"]) == (False, False, True)
    assert asyncio.run(event(restore=True)) == {"ready": True, "awaited": ""}


def test_each_way_that_a_wait_ends_is_counted_once_and_leaves_no_note(airflow, project, monkeypatch):
    from airflow.models import Variable
    from airflow.utils.session import create_session

    async def refused(self):
        raise AccessError("The key was revoked.")

    sent = []
    monkeypatch.setattr(metrics, "_send", lambda name, length, tags: length or sent.append((tags["task_id"], name)))
    monkeypatch.setattr(ReadinessTrigger, "_until_decided", refused)
    monkeypatch.setattr(readiness, "seconds_to_leave", lambda: 0)
    files = FILES | {"path": f"{project.root}/{{partition}}"}
    with airflow.dag() as dag:
        S3ReadinessSensor(task_id="late", timeout=0, soft_fail=True, **files)
        S3ReadinessSensor(task_id="revoked", **files)
        S3ReadinessSensor(
            task_id="lenient", never_fail=True, retries=2, **FILES | {"path": "s3://b/{partition}"}, conn_id="none"
        )
    assert airflow.run(dag).states == {"late": "skipped", "revoked": "failed", "lenient": "skipped"}
    assert sorted(sent) == [
        ("late", "readiness.wait.late"),
        ("lenient", "readiness.wait.error"),
        ("revoked", "readiness.wait.error"),
    ]
    with create_session() as session:
        assert session.query(Variable).count() == 0


def test_metrics_reach_an_opentelemetry_collector_before_the_process_ends():
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

    received = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportMetricsServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for metric in request.resource_metrics[0].scope_metrics[0].metrics:
                (point, *_) = getattr(metric, metric.WhichOneof("data")).data_points
                received[metric.name] = {each.key: each.value.string_value for each in point.attributes}
            self.send_response(200)
            self.end_headers()

    code = """if True:
        import datetime, os, airflow.settings
        if airflow.__version__.startswith("3.2"):
            import airflow.sdk.serde  # This sets the client up, as a task's start does.
        from airflow_readiness_provider.runtime.metrics import Metrics
        with Metrics(asset_id="mart.orders") as metrics:
            metrics.count("gate.block", gate="no|twins")
            metrics.time("publish.lateness", datetime.timedelta(seconds=2))
        os._exit(0)
    """
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"OTEL_ON": "true", "OTEL_HOST": "127.0.0.1", "OTEL_PORT": str(server.server_port)}
        env = os.environ | {f"AIRFLOW__METRICS__{name}": value for name, value in settings.items()}
        subprocess.run([sys.executable, "-c", code], env=env | {"NO_PROXY": "127.0.0.1"}, check=True)
        server.shutdown()
    assert received["airflow.readiness.gate.block"] == {"asset_id": "mart.orders", "gate": "no_twins"}
    assert received["airflow.readiness.publish.lateness"] == {"asset_id": "mart.orders"}


@pytest.mark.parametrize(
    ("command", "allowed", "loaded"),
    [("dag-processor", "true", True), ("dag-processor", "false", False)],
)
def test_the_dag_processor_loads_the_package_once_for_all_files(command, allowed, loaded):
    code = """if True:
        import json, sys
        from airflow.jobs.job import Job
        Job()
        print(json.dumps("sqlglot" in sys.modules and "airflow_readiness_provider.dag" in sys.modules))
    """
    section = "DAG_PROCESSOR" if AIRFLOW >= (3,) else "SCHEDULER"
    env = os.environ | {f"AIRFLOW__{section}__PARSING_PRE_IMPORT_MODULES": allowed}
    output = subprocess.check_output([sys.executable, "-c", code, command], env=env, text=True)
    assert "error calling listener" not in output
    assert json.loads(output.splitlines()[-1]) is loaded
