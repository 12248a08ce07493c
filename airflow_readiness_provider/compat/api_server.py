"""Logins and rights in the API server of Airflow 3."""

from collections import defaultdict
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.models.asset import AssetModel, TaskOutletAssetReference
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_readiness_provider.compat.version import AIRFLOW

__all__ = ["GetUserDep", "get_user", "may_read_any_dag", "may_read_dag", "publishers"]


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


def may_read_dag(user: Any, dag_id: str, *, logs: bool = False) -> bool:
    team = {"team_name": DagModel.get_team_name(dag_id)} if AIRFLOW >= (3, 1) else {}
    entity = DagAccessEntity.TASK_LOGS if logs else None
    details = DagDetails(id=dag_id, **team)
    return get_auth_manager().is_authorized_dag(method="GET", access_entity=entity, details=details, user=user)
