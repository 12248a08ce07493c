"""The configured contracts, who may see each, and reading a store without holding up the others or Airflow's API."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, TypeVar

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from airflow.models.asset import AssetModel, TaskOutletAssetReference
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException, Path
from sqlalchemy import select

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import ContractError, PartitionError, ReadinessError

T = TypeVar("T")
RELOAD_SECONDS = 10
PATIENCE_SECONDS = 30.0

_THREADS: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(3, "readiness-api"))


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


def catalog() -> Catalog:
    folder = conf.get("readiness", "contracts_folder", fallback=None) or conf.get("core", "dags_folder")
    try:
        return _load(folder, time.monotonic() // RELOAD_SECONDS)
    except ContractError:
        raise HTTPException(
            503, "The API server has no folder of contracts. Set [readiness] contracts_folder."
        ) from None


@lru_cache(maxsize=1)
def _load(folder: str, period: float) -> Catalog:
    return Catalog.load(folder)


@dataclass(frozen=True)
class Permitted:
    """An asset that the caller may see."""

    contract: Contract
    with_samples: bool

    async def read(self, work: Callable[[AssetContext], T]) -> T:
        """On the asset's own threads, so that a store that hangs uses up only those."""
        asset_id = self.contract.asset.id
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await asyncio.wrap_future(_THREADS[asset_id].submit(lambda: work(open_asset(self.contract))))
        except TimeoutError:
            raise HTTPException(503, f"{asset_id} gave no answer in {PATIENCE_SECONDS:g} s. Check its store.") from None
        except ReadinessError as error:
            raise HTTPException(400 if isinstance(error, PartitionError) else 503, str(error)) from None


def _permitted(asset_id: Annotated[str, Path(max_length=200)], rights: RightsDep) -> Permitted:
    # The right comes first, so that a caller without it does not learn which assets exist.
    if not rights.to_asset(asset_id):
        raise HTTPException(403, "You may not read a DAG that publishes this asset. Ask an Airflow admin for access.")
    if (contract := catalog().contracts.get(asset_id)) is None:
        raise HTTPException(404, "No contract in the folder loads with this id. The list of assets names broken ones.")
    return Permitted(contract, rights.to_samples(asset_id))


AssetDep = Annotated[Permitted, Depends(_permitted)]
