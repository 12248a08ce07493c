"""docker-compose.yaml as Compose reads it, and its services' own commands and settings as plain processes."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from demo.seed import yesterday
from tests.support.cluster import Cluster
from tests.support.demo_run import ROOT
from tests.support.minio import minio_server
from tests.support.postgres import postgres_server
from tests.support.processes import is_listening, program, start, stop, until

COMPONENTS = ("api-server", "scheduler", "dag-processor", "triggerer")


def services(*options):
    compose = program("docker-compose", package="conda-forge's docker-compose")
    return json.loads(subprocess.check_output([compose, *options, "config", "--format", "json"], cwd=ROOT))["services"]


def test_ports_are_on_loopback_servers_have_health_checks_and_trino_is_a_profile():
    usual, every = services(), services("--profile", "trino")
    assert set(usual) == {*COMPONENTS, "setup", "postgres", "minio"} == set(every) - {"trino", "trino-setup"}
    assert {port["host_ip"] for each in every.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, each in every.items() if "healthcheck" not in each] == ["setup", "trino-setup"]
    for build in (each["build"] for each in every.values() if "build" in each):
        for copied in re.findall(r"^COPY (.+) \S+$", Path(build["context"], build["dockerfile"]).read_text(), re.M):
            assert all(Path(build["context"], name).exists() for name in copied.split())


@pytest.fixture
def stack(tmp_path):
    """Only addresses and the home folder differ from the file's."""
    listed, airflow = services(), Cluster(tmp_path)
    with ExitStack() as cleanup:
        postgres, minio = cleanup.enter_context(postgres_server()), cleanup.enter_context(minio_server())
        postgres.run(f"create database {listed['postgres']['environment']['POSTGRES_DB']}")
        places = {
            "postgres:5432": f"127.0.0.1:{postgres.port}",
            "http://minio:9000": minio.endpoint,
            "http://api-server:8080": airflow.url,
            "http://127.0.0.1:8080": airflow.url,
            "trino:8080": "127.0.0.1:9",
            "/opt/airflow": str(tmp_path),
        }

        def local(text):
            return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

        env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        env |= {name: local(value) for name, value in listed["setup"]["environment"].items()}
        env |= {"AIRFLOW__API__HOST": "127.0.0.1", "AIRFLOW__API__PORT": str(airflow.port)}
        options = {"env": env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}, "cwd": ROOT}
        done = subprocess.run(listed["setup"]["command"], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr[-3000:]
        for name in COMPONENTS:
            assert listed[name]["environment"] == listed["setup"]["environment"]
            cleanup.callback(stop, start(listed[name]["command"], tmp_path / f"{name}.log", **options))
        until(lambda: is_listening(airflow.port), lambda: (tmp_path / "api-server.log").read_text()[-2000:], 240)
        for name in COMPONENTS:
            check = [local(each) for each in listed[name]["healthcheck"]["test"][1:]]
            until(lambda check=check: not subprocess.run(check, capture_output=True, **options).returncode, name)
        headers = {"Authorization": f"Bearer {airflow.token()}"}
        airflow.client = httpx.Client(base_url=airflow.url, headers=headers, timeout=120, trust_env=False)
        with airflow.client:
            yield airflow


@pytest.mark.timeout(600)
def test_the_examples_find_their_connections_and_data(stack):
    def state(asset, key):
        return stack.client.get(f"/readiness/api/v1/assets/{asset}/partitions/{key}").json()["state"]

    files = {each.name for each in (ROOT / "dags").glob("*.py")}
    until(lambda: {each["relative_fileloc"] for each in stack.api("GET", "/dags")["dags"]} == files, "the DAGs")
    examples = {"late_events": "verify", "mart.settlements_summary": "publish"}
    # Two runs on one day, as when a user's trigger unpauses a DAG whose schedule has come for that day too.
    runs = [(dag, stack.trigger(dag, conf={"partition": str(yesterday())})) for dag in examples for _ in range(2)]
    for dag in examples:
        stack.api("PATCH", f"/dags/{dag}", {"is_paused": False})
    for dag, run in runs:
        stack.wait_for(dag, run, examples[dag], "success")
    assert (state("mart.settlements_summary", yesterday()), state("mart.flights_daily", "2013-02-08")) == (
        *("normal", "warning"),
    )
