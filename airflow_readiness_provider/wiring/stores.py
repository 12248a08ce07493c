"""The store that an asset names. Each kind's libraries are imported only when it is used."""

from __future__ import annotations

from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.ports import Store


def open_store(asset: AssetRef) -> Store:
    if asset.store.path:
        from airflow_readiness_provider.wiring.file_stores import open_file_store

        return open_file_store(asset)
    from airflow_readiness_provider.wiring.table_stores import open_table_store

    return open_table_store(asset)
