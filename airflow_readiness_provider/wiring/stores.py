"""The store that an asset names."""

from __future__ import annotations

from pathlib import Path

from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.ports import Store
from airflow_readiness_provider.stores.files.folder import Folder
from airflow_readiness_provider.stores.files.store import FileStore


def open_store(asset: AssetRef) -> Store:
    return FileStore(asset, Folder(Path(asset.store.path)))
