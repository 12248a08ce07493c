"""Who may see an asset: those who may read a DAG that publishes it."""

from collections import defaultdict
from functools import cached_property
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.asset import AssetModel, TaskOutletAssetReference
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from fastapi import Depends
from sqlalchemy import select


class Rights:
    """One caller's rights, for one request: an asset is visible to those who may read a DAG that publishes it.

    An asset that no DAG publishes needs the right to a DAG of its own name.
    """

    def __init__(self, user: GetUserDep) -> None:
        self._user = user

    @cached_property
    def _publishers(self) -> dict[str, set[str]]:
        outlets = select(AssetModel.name, TaskOutletAssetReference.dag_id).join(AssetModel.producing_tasks)
        found: dict[str, set[str]] = defaultdict(set)
        with create_session() as session:
            for asset_id, dag_id in session.execute(outlets):
                found[asset_id].add(dag_id)
        return found

    def dags(self, asset_id: str) -> list[str]:
        """Those that publish the asset, and that the caller may read."""
        return [each for each in sorted(self._publishers.get(asset_id, ())) if self._allows(each, None)]

    def to_asset(self, asset_id: str, entity: DagAccessEntity | None = None) -> bool:
        return any(self._allows(each, entity) for each in self._publishers.get(asset_id, [asset_id]))

    def to_samples(self, asset_id: str) -> bool:
        """Whether the caller may read the publish task's logs, which hold the samples too."""
        return self.to_asset(asset_id, DagAccessEntity.TASK_LOGS)

    def to_any_dag(self) -> bool:
        return get_auth_manager().is_authorized_dag(method="GET", user=self._user)

    def _allows(self, dag_id: str, entity: DagAccessEntity | None) -> bool:
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        manager = get_auth_manager()
        return manager.is_authorized_dag(method="GET", access_entity=entity, details=details, user=self._user)


RightsDep = Annotated[Rights, Depends()]
