"""What the page's first requests would otherwise wait for. No store is opened."""

from contextlib import suppress
from functools import cache

from fastapi import HTTPException

from airflow_readiness_provider.assets.status import Status
from airflow_readiness_provider.ledger.asset_state import AssetEntry, AssetState
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.web.catalog import catalog


@cache
def warm_up() -> None:
    with suppress(HTTPException):
        catalog()
    for model in (Author, Entry, AssetState, AssetEntry, Status):
        model.model_rebuild()
