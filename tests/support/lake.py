"""Jobs and queries for the tests of stores that keep a Delta or an Iceberg table."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, stage
from tests.support.backends import LAKES
from tests.support.project import DAY

on_folders = pytest.mark.parametrize("backend", LAKES[:2], indirect=True)
on_s3 = pytest.mark.parametrize("backend", LAKES[2:], indirect=True)
on_delta = pytest.mark.parametrize("backend", ["folder_delta"], indirect=True)
on_iceberg = pytest.mark.parametrize("backend", ["folder_iceberg"], indirect=True)


def publish_job(asset, files, key=DAY, **options):
    """Stage, write the tables of `files` under their names, and publish. `options` are pyarrow's writer's."""
    place = stage(asset.contract, key)
    for name, table in files.items():
        pq.write_table(table, content := io.BytesIO(), **options)
        if asset.backend.minio:
            bucket, _, path = f"{place.location}/{name}".removeprefix("s3://").partition("/")
            asset.backend.minio.client.put_object(Bucket=bucket, Key=path, Body=content.getvalue())
        else:
            Path(place.location, name).parent.mkdir(exist_ok=True)
            Path(place.location, name).write_bytes(content.getvalue())
    return publish(asset.contract, key, staged=place.version)


def table_of(asset):
    return asset.backend.table(asset.contract)


def whole(asset) -> pa.Table:
    """All rows of the table, in the order of their ids."""
    rows = asset.backend.scan(table_of(asset))
    order = sorted(range(rows.num_rows), key=rows["id"].to_pylist().__getitem__)
    # Arrow cannot sort or take the views that deltalake gives.
    return pa.concat_tables([rows.slice(0, 0), *(rows.slice(index, 1) for index in order)])


def all_ids(asset):
    return whole(asset)["id"].to_pylist()


def listed(asset, **bounds):
    """The paths that a reader would open: for all rows, or for those whose column is at least a value."""
    table = table_of(asset)
    filters = " and ".join(f"{name} >= '{value}'" for name, value in bounds.items())
    if asset.contract.asset.store.delta:
        return sorted(table.file_uris(file_pruning_predicate=filters or None))
    return sorted(task.file.file_path.removeprefix("file://") for task in table.scan(filters or "true").plan_files())
