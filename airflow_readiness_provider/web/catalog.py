"""The contracts that the API server shows, and the DAGs that build their assets."""

import time
from functools import lru_cache

from fastapi import HTTPException

from airflow_readiness_provider.compat.api_server import publishers
from airflow_readiness_provider.compat.sdk import conf
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.errors import ContractError

RELOAD_SECONDS = 10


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


def builders(asset_id: str) -> list[str]:
    """The ids of the DAGs that build the asset."""
    return sorted(publishers().get(asset_id, ()))
