"""Who may see an asset: those who may read a DAG that publishes it."""

from functools import cached_property
from typing import Annotated

from fastapi import Depends

from airflow_readiness_provider.compat.api_server import GetUserDep, may_read_any_dag, may_read_dag, publishers


class Rights:
    """One caller's rights, for one request: an asset is visible to those who may read a DAG that publishes it.

    An asset that no DAG publishes needs the right to a DAG of its own name.
    """

    def __init__(self, user: GetUserDep) -> None:
        self._user = user

    @cached_property
    def _publishers(self) -> dict[str, set[str]]:
        return publishers()

    def dags(self, asset_id: str) -> list[str]:
        """Those that publish the asset, and that the caller may read."""
        return [each for each in sorted(self._publishers.get(asset_id, ())) if may_read_dag(self._user, each)]

    def to_asset(self, asset_id: str, *, logs: bool = False) -> bool:
        return any(may_read_dag(self._user, each, logs=logs) for each in self._publishers.get(asset_id, [asset_id]))

    def to_samples(self, asset_id: str) -> bool:
        """Whether the caller may read the publish task's logs, which hold the samples too."""
        return self.to_asset(asset_id, logs=True)

    def to_any_dag(self) -> bool:
        return may_read_any_dag(self._user)


RightsDep = Annotated[Rights, Depends()]
