"""The stores that keep files."""

from __future__ import annotations

from pathlib import Path

from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.model.store_settings import StoreSettings
from airflow_readiness_provider.stores.files.blobs import Blobs
from airflow_readiness_provider.stores.files.folder import Folder
from airflow_readiness_provider.stores.files.store import FileStore


def open_blobs(settings: StoreSettings) -> Blobs:
    return Folder(Path(settings.path or ""))


def open_file_store(asset: AssetRef) -> FileStore:
    return FileStore(asset, open_blobs(asset.store))
