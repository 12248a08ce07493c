"""Starts and clears DAG runs through Airflow's own API, so that its checks and its audit log apply."""

import asyncio
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote

import httpx
from fastapi import Depends, Request

from airflow_readiness_provider.compat.api_server import clear_run_body, is_paused, partition_arguments, run_state
from airflow_readiness_provider.errors import ConflictError
from airflow_readiness_provider.oncall.ports import Dag
from airflow_readiness_provider.web.assets import AssetDep, Permitted
from airflow_readiness_provider.web.catalog import builders
from airflow_readiness_provider.web.plugin import HOST_APP

_LOGIN_HEADERS = ("authorization", "cookie", "host", "referer")
_NOTE_LENGTH = 1000


class AirflowRuns:
    """The runs of an asset's DAGs, for one request. Its methods block, so they belong on a thread."""

    def __init__(self, asset: Permitted, request: Request) -> None:
        self._asset, self._request, self._loop = asset, request, asyncio.get_running_loop()

    def dags(self) -> list[Dag]:
        return self._dags

    @cached_property
    def _dags(self) -> list[Dag]:
        allows = self._asset.rights.to_dag
        readable = [each for each in builders(self._asset.contract.asset.id) if allows("read", each)]
        return [
            Dag(each, is_paused(each), allows("start_run", each), allows("clear_run", each), _own_partition(each))
            for each in readable
        ]

    def state(self, dag_id: str, run_id: str) -> str | None:
        return run_state(dag_id, run_id)

    def start(self, dag_id: str, run_id: str, partition: str, note: str) -> None:
        body = {"dag_run_id": run_id, "logical_date": None, "conf": {"partition": partition}}
        # PostgreSQL takes no NUL in a text.
        self._post([dag_id, "dagRuns"], body | {"note": note[:_NOTE_LENGTH].replace("\0", " ")})

    def clear(self, dag_id: str, run_id: str) -> None:
        self._post([dag_id, "dagRuns", run_id, "clear"], clear_run_body())

    def _post(self, path: list[str], body: dict[str, Any]) -> None:
        route = "/api/v2/dags/" + "/".join(quote(each, safe="") for each in path)
        response = asyncio.run_coroutine_threadsafe(self._send(route, body), self._loop).result()
        if not response.is_success:
            raise ConflictError(
                f"Airflow refused: {_why(response):.500}. Mend that, or run {path[0]} from its own page."
            )

    async def _send(self, route: str, body: dict[str, Any]) -> httpx.Response:
        """The request never leaves this process."""
        given = self._request.headers
        transport = httpx.ASGITransport(self._request.scope[HOST_APP], raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://airflow", trust_env=False) as client:
            headers = {name: given[name] for name in _LOGIN_HEADERS if name in given}
            return await client.post(route, json=body, headers=headers)


def _own_partition(dag_id: str) -> str | None:
    """A template such as `{{ ds }}`. One that reads the conf's `partition`, or another task's result, may follow it."""
    templates = (each for each in partition_arguments(dag_id) if "{{" in each)
    return next((each for each in templates if "partition" not in each and "xcom_pull" not in each), None)


def _why(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"]).rstrip(".")
    except (ValueError, LookupError, TypeError):
        return f"status {response.status_code}"


async def _runs(asset: AssetDep, request: Request) -> AirflowRuns:
    return AirflowRuns(asset, request)


RunsDep = Annotated[AirflowRuns, Depends(_runs)]
