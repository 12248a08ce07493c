"""The stores that keep files. The AWS SDK is imported only for S3."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.model.store_settings import StoreSettings
from airflow_readiness_provider.stores.files.blobs import Blobs
from airflow_readiness_provider.stores.files.folder import Folder
from airflow_readiness_provider.stores.files.store import FileStore
from airflow_readiness_provider.wiring.aws import Aws


def open_blobs(settings: StoreSettings) -> Blobs:
    if settings.kind != "s3":
        return Folder(Path(settings.path or ""))
    from airflow_readiness_provider.stores.files.s3 import S3Prefix

    return S3Prefix(settings.path or "", Aws(settings.conn_id))


def open_file_store(asset: AssetRef) -> FileStore:
    settings = asset.store
    if settings.glue is None:
        return FileStore(asset, open_blobs(settings))
    from airflow_readiness_provider.stores.files.glue import GlueCatalog
    from airflow_readiness_provider.stores.files.s3 import S3Prefix

    aws = Aws(settings.conn_id)
    blobs = S3Prefix(settings.path or "", aws)
    return FileStore(asset, blobs, GlueCatalog(asset, settings.glue, blobs.url, partial(aws.client, "glue")))
