"""The API in the test's own process, behind Airflow's own tokens and an auth manager that gives rights by DAG."""

import pytest
from airflow.api_fastapi import app as airflow_app
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi.testclient import TestClient

from airflow_readiness_provider.oncall import watch
from airflow_readiness_provider.web.app import app


class ByDag(SimpleAuthManager):
    """A user is named for the one DAG that they may read: `DAG`, `DAG+logs` or `DAG+edit`. `admin` may do all."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        dag_id, _, more = user.username.partition("+")
        if dag_id in ("admin", "nobody"):
            return dag_id == "admin"
        needs = "edit" if method != "GET" else "logs" if access_entity else more
        return needs == more and (details is None or details.id == dag_id)


@pytest.fixture
def send(fresh_catalog, project, monkeypatch):
    manager = ByDag()
    monkeypatch.setattr(airflow_app._AuthManagerState, "instance", manager)
    monkeypatch.setenv("AIRFLOW__READINESS__CONTRACTS_FOLDER", str(project.root))
    # On a busy machine too, an overview is as fresh as its request.
    monkeypatch.setattr(watch, "REFRESH_WAIT_SECONDS", 60)
    monkeypatch.setattr(watch, "CPU_SHARE", 1e9)

    def send(method, path, user="admin", code=200, headers=None, **options):
        token = user and manager.generate_jwt(SimpleAuthManagerUser(username=user, role="viewer"))
        login = {"Authorization": f"Bearer {token}"} if user else {}
        response = client.request(method, path, headers=login | (headers or {}), **options)
        assert code in (None, response.status_code), response.text
        return response.json() if code else response

    with TestClient(app) as client:
        yield send


@pytest.fixture
def get(send):
    return lambda path, user="admin", code=200, **query: send("GET", path, user, code, params=query or None)
