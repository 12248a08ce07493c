"""Readers that share no code with the writers see the Delta and Iceberg tables as the ledger has them."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.testing.project import Published
from tests.support.backends import s3
from tests.support.backends._lake import iceberg_backend
from tests.support.lake import all_ids, listed, on_folders, publish_job, table_of
from tests.support.project import DAY

NEXT_DAY = "2025-09-14"
NOON = datetime(2025, 9, 13, 12, 0, 0, 999_999)
ROW = {
    "tiny": pa.scalar(-128, pa.int8()),
    "big": 2**63 - 1,
    "real": 0.1 + 0.2,
    "exact": Decimal("12345678901234567890.123456789"),
    "cents": Decimal("-1.25"),
    "text": "'ä\\😀\" %s",
    "bytes": b"\0\xff",
    "day": date(1, 1, 1),
    "wall": NOON,
    # Trino shows a Delta table's instants in milliseconds.
    "instant": NOON.replace(microsecond=999_000, tzinfo=UTC),
    "items": [{"sku": 1}, None],
}


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, trino, project):
    """Makes an asset on MinIO, and a function that runs a query on Trino, in which `{}` stands for its table."""
    if request.param == "delta":
        from tests.support.backends.s3_delta import make

        backend = make(request)
    else:
        pytest.importorskip("pyiceberg")
        backend = iceberg_backend(request, s3.make(request), request.getfixturevalue("minio"), trino.catalog["uri"])

    def make_asset(**settings):
        asset = Published(project.contract(asset={"store": backend.store("daily"), **settings}), backend)
        names = []

        def query(sql):
            if not names:
                names.append(register(trino, asset.contract.asset.store))
            return trino.run(sql.format(names[0]))

        return asset, query

    return make_asset


def register(trino, store):
    if store.iceberg:
        return f"lake.{store.iceberg.table}"
    schema = f"s{uuid.uuid4().hex[:12]}"
    trino.run(f"create schema delta.{schema}")
    trino.run(f"call delta.system.register_table('{schema}', 'daily', '{store.path}')")
    return f"delta.{schema}.daily"


def upkeep(trino, sql, **settings):
    """Runs a statement with no least retention, as someone would who is set on deleting."""
    from trino.dbapi import connect

    with connect(host="127.0.0.1", port=trino.port, user="test", session_properties=settings) as connection:
        connection.cursor().execute(sql).fetchall()


def test_trino_reads_every_value_and_a_jobs_files_after_a_rollback_and_gc(lake):
    asset, query = lake()
    rows = pa.table({name: pa.array([value, None]) for name, value in ROW.items()}).append_column("id", [[1, 2]])
    asset.publish(rows)
    as_spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    parts = [pa.table({"id": [id], "added": [ROW["instant"]]}) for id in (3, 4)]
    publish_job(asset, {f"dt={NEXT_DAY}/part{n}+%41": each for n, each in enumerate(parts)}, NEXT_DAY, **as_spark)
    asset.publish([{"id": 5}])
    assert asset.cli("rollback", "-p", DAY).code == 0
    assert asset.cli("gc", "--retention", "0s", "--expire-snapshots").code == 0
    own, nulls = [-128, *list(ROW.values())[1:-1], [(1,), None]], [None] * len(ROW)
    assert query(f"select id, dt, cast(added as timestamp(3)), {', '.join(ROW)} from {{}} order by id") == [
        (1, date.fromisoformat(DAY), None, *own),
        (2, date.fromisoformat(DAY), None, *nulls),
        *((id, date.fromisoformat(NEXT_DAY), ROW["instant"].replace(tzinfo=None), *nulls) for id in (3, 4)),
    ]


@pytest.mark.parametrize("lake", ["iceberg"], indirect=True)
def test_trinos_writes_and_upkeep_do_the_iceberg_tables_store_no_harm(lake, trino):
    from trino.exceptions import TrinoQueryError

    asset, query = lake()
    asset.publish([{"id": 1}])
    publish_job(asset, {f"{id}.parquet": pa.table({"id": [id, id + 1]}) for id in (2, 4)})
    query("delete from {} where id = 3")
    assert asset.cli("gc").code == 0
    query("alter table {} execute optimize")
    assert (asset.cli("gc").code, all_ids(asset), len(listed(asset))) == (0, [2, 3, 4, 5], 1)

    client, bucket = asset.backend.minio.client, asset.backend.place.bucket
    client.put_object(Bucket=bucket, Key="stores/daily/iceberg/data/orphan", Body=b"")

    def keys():
        return {each["Key"] for each in client.list_objects_v2(Bucket=bucket)["Contents"]}

    before = keys()
    sql = f"alter table lake.{asset.contract.asset.store.iceberg.table} execute {{}}(retention_threshold => '0s')"
    upkeep(trino, sql.format("remove_orphan_files"), **{"lake.remove_orphan_files_min_retention": "0s"})
    with pytest.raises(TrinoQueryError, match="GC is disabled"):
        upkeep(trino, sql.format("expire_snapshots"), **{"lake.expire_snapshots_min_retention": "0s"})
    assert before - keys() == {"stores/daily/iceberg/data/orphan"}
    assert (asset.cli("rollback", "-p", DAY).code, query("select id from {}")) == (0, [(1,)])


@pytest.mark.parametrize("lake", ["delta"], indirect=True)
def test_trino_refuses_the_vacuum_that_would_delete_the_ledger(lake, trino):
    from trino.exceptions import TrinoQueryError

    asset, _ = lake()
    asset.publish([{"id": 1}])
    assert table_of(asset).protocol().min_reader_version == 1
    schema = register(trino, asset.contract.asset.store).split(".")[1]
    with pytest.raises(TrinoQueryError, match="writer features"):
        upkeep(trino, f"call delta.system.vacuum('{schema}', 'daily', '0s')", **{"delta.vacuum_min_retention": "0s"})


@pytest.mark.parametrize(("lake", "zone"), [("delta", UTC), ("delta", None), ("iceberg", UTC)], indirect=["lake"])
def test_trino_finds_a_row_within_the_last_millisecond_of_a_files_bounds(lake, zone):
    asset, query = lake(partitioning="hour")
    asset.publish([{"id": 1, "dt": datetime(2025, 9, 13, 12, 59, 59, 998_400, zone)}], f"{DAY}T12")
    edge = f"timestamp '{DAY} 12:59:59.998{' UTC' if zone else '100'}'"
    assert query(f"select id, _readiness_partition from {{}} where dt >= {edge}") == [(1, f"{DAY}T12")]


@on_folders
def test_polars_reads_the_live_rows(stored_asset):
    import polars

    asset = stored_asset()
    asset.publish([{"id": 0}])
    publish_job(asset, {"a.parquet": pa.table({"id": [1]})})
    asset.publish([{"id": 2, "at": NOON}], NEXT_DAY)
    scan = polars.scan_delta if asset.contract.asset.store.delta else polars.scan_iceberg
    assert scan(table_of(asset)).sort("id").select("id", "dt", "at").collect().rows() == [
        (1, date.fromisoformat(DAY), None),
        (2, date.fromisoformat(NEXT_DAY), NOON),
    ]


def test_an_iceberg_table_that_trino_writes_is_an_input_without_it(request, trino, project):
    """Trino writes real position deletes and compactions, under a transform that PyIceberg cannot write."""
    pytest.importorskip("pyiceberg")
    backend = iceberg_backend(request, s3.make(request), request.getfixturevalue("minio"), trino.catalog["uri"])
    name, bucket = f"{backend.namespace}.events", request.getfixturevalue("bucket")
    backend.catalog.create_namespace(backend.namespace, {"location": f"s3://{bucket}/raw"})
    trino.run(
        f"""create table lake.{name} with (partitioning = array['day(ts)']) as
        select id, timestamp '{DAY} 00:00:00.000000 UTC' + id * interval '8' hour as ts,
            if(id > 0, array[cast(row(id) as row(sku int))]) as items
        from unnest(sequence(0, 4)) as t(id)"""
    )
    trino.run(f"delete from lake.{name} where id in (1, 4)")
    contract = project.contract(dependencies=[{"name": "events", "catalog": "lake", "table": name, "conn_id": "lake"}])
    publish(contract, DAY)
    assert sorted((row["id"], row["items"]) for row in read(contract, DAY).table.to_pylist()) == [
        (0, None),
        (2, [{"sku": 2}]),
    ]
    trino.run(f"alter table lake.{name} execute optimize")
    assert backend.catalog.load_table(name).current_snapshot().summary.operation.value == "replace"
    assert not status(contract, DAY).stale
    trino.run(f"update lake.{name} set id = 7 where id = 2")
    assert status(contract, DAY).stale
