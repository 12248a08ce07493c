"""Real Airflow as its four processes: API server, scheduler, DAG processor and triggerer."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from tests.support.processes import free_port, is_listening, start, stop, until

AIRFLOW = str(Path(sys.executable).with_name("airflow"))
FINISHED = ("success", "failed", "skipped", "upstream_failed")
PASSWORD = "readiness-secret"


class Cluster:
    """Its users are `admin` and `viewer`. The plugin's contracts lie in `home/contracts`."""

    def __init__(self, home, settings=None, prefix=""):
        self.home, self.port, self.processes = home, free_port(), {}
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        for folder in ("dags", "contracts"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        (home / "passwords.json").write_text(json.dumps({"admin": PASSWORD, "viewer": PASSWORD}))
        options = {
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__PARALLELISM": 4,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": home / "passwords.json",
            "API__HOST": "127.0.0.1",
            "API__PORT": self.port,
            "API__WORKERS": 1,
            "API__BASE_URL": self.url,
            "DAG_PROCESSOR__REFRESH_INTERVAL": 1,
            "DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": 1,
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
            "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": 180,
            "CORE__DAGBAG_IMPORT_TIMEOUT": 120,
            "WORKERS__EXECUTION_API_TIMEOUT": 120,
            "TRIGGERER__JOB_HEARTBEAT_SEC": 1,
            "TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": 10,
            "READINESS__CONTRACTS_FOLDER": home / "contracts",
        }
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW_CONN_")}
        self.env |= {f"AIRFLOW__{name}": str(value) for name, value in (options | (settings or {})).items()}
        self.env["AIRFLOW_HOME"] = str(home)

    @contextmanager
    def running(self):
        """It is entered once the API server answers. The other processes may still be starting."""
        subprocess.run([AIRFLOW, "db", "migrate"], env=self.env, check=True, capture_output=True)
        try:
            for component in ("api-server", "scheduler", "dag-processor", "triggerer"):
                self.start(component)
            self._wait_for_api_server()
            self.add_admin()
            headers = {"Authorization": f"Bearer {self.token()}"}
            with httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False) as self.client:
                yield self
        finally:
            for component in list(self.processes):
                self.kill(component)

    def _wait_for_api_server(self):
        server, log = self.processes["api-server"], self.home / "api-server.log"
        until(lambda: server.poll() is not None or is_listening(self.port), lambda: log.read_text()[-2000:], 240)
        assert server.poll() is None, f"The API server ended:\n{log.read_text()[-2000:]}"

    def add_admin(self):
        """The simple auth manager has its users from the settings."""

    def start(self, component):
        quiet = ["--skip-serve-logs"] if component in ("scheduler", "triggerer") else []
        self.processes[component] = start([AIRFLOW, component, *quiet], self.home / f"{component}.log", env=self.env)

    def kill(self, component):
        stop(self.processes.pop(component))

    def token(self, user="admin"):
        login = {"username": user, "password": PASSWORD}
        return httpx.post(f"{self.url}/auth/token", json=login, timeout=120, trust_env=False).json()["access_token"]

    def api(self, method, path, body=None, missing_ok=False):
        response = self.client.request(method, f"/api/v2{path}", json=body)
        if missing_ok and response.status_code == 404:
            return None
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json() if response.content else None

    def add_connection(self, conn_id, connection):
        """`connection` is JSON, as for an AIRFLOW_CONN_… variable."""
        fields = json.loads(connection)
        fields |= {"connection_id": conn_id, "extra": json.dumps(fields.get("extra", {}))}
        self.api("DELETE", f"/connections/{conn_id}", missing_ok=True)
        self.api("POST", "/connections", fields)

    def add_dags(self, source, *dag_ids):
        """Write a DAG file, and wait until Airflow has these DAGs from it."""
        temporary = self.home / "new.py"
        temporary.write_text("# airflow dag\n" + textwrap.dedent(source))
        temporary.rename(self.home / "dags" / f"{dag_ids[0].replace('.', '_')}.py")

        def parsed():
            assert not (errors := self.api("GET", "/importErrors")["import_errors"]), errors
            return all(self.api("GET", f"/dags/{each}", missing_ok=True) for each in dag_ids)

        until(parsed, f"{dag_ids} to be parsed")

    def trigger(self, dag_id, logical_date=None, **fields):
        """Start a manual run, and return its id."""
        return self.api("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": logical_date, **fields})["dag_run_id"]

    def runs(self, dag_id):
        return self.api("GET", f"/dags/{dag_id}/dagRuns")["dag_runs"]

    def tasks(self, dag_id, run_id, task_id):
        listed = self.api("GET", f"/dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances?limit=100")["task_instances"]
        return [each for each in listed if each["task_id"] == task_id]

    def wait_for(self, dag_id, run_id, task_id, *states):
        """The task instance, once it is in one of `states`. By default, once it has finished."""

        def reached():
            found = self.tasks(dag_id, run_id, task_id)
            ended = [each["state"] for each in found if each["state"] in FINISHED]
            assert not states or not ended or set(ended) <= set(states), (
                f"{task_id} is {ended}:\n{self.log(dag_id, task_id)[-3000:]}"
            )
            return next((each for each in found if each["state"] in (states or FINISHED)), None)

        return until(
            reached, lambda: f"{task_id} to be {states or 'finished'}:\n{self.log(dag_id, task_id)[-3000:]}", 180
        )

    def xcom(self, dag_id, run_id, task_id, key="return_value", map_index=-1):
        task = f"/dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances/{task_id}"
        return self.api("GET", f"{task}/xcomEntries/{key}?map_index={map_index}")["value"]

    def log(self, dag_id, task_id):
        """All logs of a task, its trigger's included."""
        files = (self.home / "logs" / f"dag_id={dag_id}").glob(f"*/task_id={task_id}/**/*.log")
        return "".join(path.read_text() for path in sorted(files))


def airflow_cluster(home, settings=None):
    return Cluster(home, settings).running()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a slow server run together on one worker, so that it starts once."""
    for item in items:
        on_iceberg = hasattr(item, "callspec") and item.callspec.params.get("backend") == "iceberg"
        if on_iceberg or "trino" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("trino"))
        elif "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("cluster"))
        elif "console" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("console"))
        elif "demo" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("demo"))
