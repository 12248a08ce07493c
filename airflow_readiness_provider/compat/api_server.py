"""Logins, rights and DAGs in the API server of Airflow 3."""

from collections import defaultdict
from typing import Any, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.models.asset import AssetModel, TaskOutletAssetReference
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_readiness_provider.compat.version import AIRFLOW

__all__ = [
    "GetUserDep", "clear_run_body", "get_user", "is_paused", "may", "may_read_any_dag", "partition_arguments",
    "publishers", "readable_dags", "run_state",
]  # fmt: skip

Right = Literal["read", "read_logs", "edit", "start_run", "clear_run"]
_RIGHTS: dict[Right, tuple[Any, DagAccessEntity | None]] = {
    "read": ("GET", None),
    "read_logs": ("GET", DagAccessEntity.TASK_LOGS),
    "edit": ("PUT", None),
    "start_run": ("POST", DagAccessEntity.RUN),
    "clear_run": ("PUT", DagAccessEntity.RUN),
}


def publishers() -> dict[str, set[str]]:
    """The ids of the DAGs that have each asset as an outlet."""
    outlets = select(AssetModel.name, TaskOutletAssetReference.dag_id).join(AssetModel.producing_tasks)
    found: dict[str, set[str]] = defaultdict(set)
    with create_session() as session:
        for asset_id, dag_id in session.execute(outlets):
            found[asset_id].add(dag_id)
    return found


def may_read_any_dag(user: Any) -> bool:
    return get_auth_manager().is_authorized_dag(method="GET", user=user)


def readable_dags(user: Any) -> set[str]:
    """All at once, which is far cheaper than `may` for each of hundreds."""
    return set(get_auth_manager().get_authorized_dag_ids(user=user))


def may(user: Any, right: Right, dag_id: str) -> bool:
    has_teams = AIRFLOW >= (3, 1)
    details = DagDetails(id=dag_id, **({"team_name": DagModel.get_team_name(dag_id)} if has_teams else {}))
    method, entity = _RIGHTS[right]
    return get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user)


def is_paused(dag_id: str) -> bool:
    with create_session() as session:
        return bool(session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id)))


def partition_arguments(dag_id: str) -> list[str]:
    """What the DAG gives this package's tasks as `partition=`."""
    with create_session() as session:
        stored = SerializedDagModel.get(dag_id, session=session)
        data = (stored and stored.data) or {}
    found = []
    for wrapped in data.get("dag", {}).get("tasks", ()):
        task = wrapped.get("__var", wrapped)
        arguments = task.get("partial_kwargs", {}) | task
        is_ours = "readiness_contracts" in arguments or task.get("_task_module", "").startswith("airflow_readiness_")
        if is_ours and arguments.get("partition"):
            found.append(str(arguments["partition"]))
    return found


def run_state(dag_id: str, run_id: str) -> str | None:
    with create_session() as session:
        state = session.scalar(select(DagRun.state).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id))
    return None if state is None else str(getattr(state, "value", state))


def clear_run_body() -> dict[str, Any]:
    """For Airflow's route that clears a run. It is to run the DAG as it is now, in which the fault may be mended."""
    body: dict[str, Any] = {"dry_run": False}
    if AIRFLOW >= (3, 1):
        body["run_on_latest_version"] = True
    return body
