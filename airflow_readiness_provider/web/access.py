"""Who may see an asset, and who may act on it. Both follow from the rights to its DAGs."""

from functools import partial
from typing import Annotated

from fastapi import Depends

from airflow_readiness_provider.compat.api_server import (
    GetUserDep,
    Right,
    may,
    may_read_any_dag,
    publishers,
    readable_dags,
)
from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.oncall.sight import Sight
from airflow_readiness_provider.web.catalog import builders, catalog


class Rights:
    """One caller's rights, for one request: an asset is visible to those who may read a DAG that publishes it.

    An asset that no DAG publishes needs the right to a DAG of its own name.
    """

    def __init__(self, user: GetUserDep) -> None:
        self._user = user
        self._outlets: dict[str, set[str]] = publishers()
        self._readable: set[str] | None = None

    @property
    def login(self) -> str:
        return str(self._user.get_name())

    def to_dag(self, right: Right, dag_id: str) -> bool:
        return may(self._user, right, dag_id)

    def expect_many(self) -> None:
        """Ask for all readable DAGs at once, before questions about hundreds of assets."""
        self._readable = readable_dags(self._user)

    def _publishing(self, asset_id: str) -> set[str]:
        """The DAGs that publish the asset. A mapped publish task has no outlet, so its builders are added."""
        return {*self._outlets.get(asset_id, ()), *builders(asset_id)}

    def dags(self, asset_id: str) -> list[str]:
        """Those that publish the asset, and that the caller may read."""
        return [each for each in sorted(self._publishing(asset_id)) if self.to_dag("read", each)]

    def to_asset(self, asset_id: str) -> bool:
        publishing = self._publishing(asset_id)
        if self._readable is not None and publishing:
            return not self._readable.isdisjoint(publishing)
        return any(self.to_dag("read", each) for each in publishing or [asset_id])

    def to_values(self, asset_id: str) -> bool:
        """Whether the caller may read the publish task's logs, which hold values of rows too."""
        return any(self.to_dag("read_logs", each) for each in self._publishing(asset_id) or [asset_id])

    def sight(self) -> Sight:
        return Sight(catalog(), self.to_asset, partial(self.to_dag, "read"))

    def to_any_dag(self) -> bool:
        return may_read_any_dag(self._user)

    def why_not_act(self, asset_id: str) -> str | None:
        """Why the caller may take no action on the asset, or None. The right to edit a sweep's DAG is not enough."""
        if (setting("readiness", "actions") or "true").strip().lower() not in ("true", "t", "1"):
            return "Actions are turned off by [readiness] actions."
        if not any(self.to_dag("edit", each) for each in builders(asset_id) or [asset_id]):
            return "You may not edit the DAG that builds this asset. Ask an Airflow admin for access."
        return None


RightsDep = Annotated[Rights, Depends()]
