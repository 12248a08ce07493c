"""The configured contracts, and reading a store without holding up the others or Airflow's API."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Path

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import PartitionError, ReadinessError
from airflow_readiness_provider.web.access import RightsDep
from airflow_readiness_provider.web.catalog import catalog

T = TypeVar("T")
PATIENCE_SECONDS = 30.0

_THREADS: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(3, "readiness-api"))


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
