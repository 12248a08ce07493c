"""The source that a dependency names, and the rows that `source=` names."""

from __future__ import annotations

import os
from dataclasses import replace

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.model import paths
from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.model.dependency import Dependency
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.rows import StoredRows
from airflow_readiness_provider.model.source import RowSource
from airflow_readiness_provider.ports import Source
from airflow_readiness_provider.sources.files import Files, FileSource
from airflow_readiness_provider.sources.local import LocalFiles
from airflow_readiness_provider.sources.outputs import files_at


def open_source(dependency: Dependency) -> Source:
    return FileSource(dependency, _files(dependency.path or ""))


def _files(location: str) -> Files:
    if paths.is_url(location):
        raise ContractError(f"'{location}' is not on a file system that this release reads. Give a local path.")
    return LocalFiles()


def source_rows(source: RowSource, asset: AssetRef, partition: Partition) -> StoredRows:
    name, tied = source.name(partition, asset.partitioning), source.is_tied(partition, asset.partitioning)
    if source.table and source.conn_id:
        from airflow_readiness_provider.sources.tables import partition_query, table_rows
        from airflow_readiness_provider.wiring.connections import sql_hook

        query = partition_query(name, None if tied else asset.partition_column, partition.key)
        return table_rows(source.conn_id, sql_hook(source.conn_id), query)
    location = paths.anchored(name, os.getcwd())
    return replace(files_at(_files(location), location, source.format), tied=tied)
