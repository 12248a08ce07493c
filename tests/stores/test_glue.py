"""The Glue partition follows the ledger. S3 is MinIO, and Glue is moto's."""

import json
from contextlib import closing
from decimal import Decimal

import pytest

from airflow_readiness_provider.backends.s3.glue import hive_type
from airflow_readiness_provider.errors import AccessError, ContractError
from tests.support.processes import free_port
from tests.support.project import DAY, orders

on_s3 = pytest.mark.parametrize("backend", ["s3"], indirect=True)


@pytest.fixture(scope="module")
def endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    yield f"http://127.0.0.1:{port}"
    server.stop()


@pytest.fixture
def glue(endpoint, backend, minio, monkeypatch):
    import boto3

    connection = json.loads(minio.connection())
    connection["extra"]["service_config"] = {"glue": {"endpoint_url": endpoint}}
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(connection))
    with closing(boto3.Session().client("glue", endpoint_url=endpoint)) as client:
        client.create_database(DatabaseInput={"Name": backend.bucket})
        yield client


@pytest.fixture
def catalogued(stored_asset, backend, glue):
    def make(database=backend.bucket, **asset):
        store = backend.store("daily") | {"glue": {"database": database, "table": "daily"}}
        return stored_asset(asset={"store": store, **asset})

    return make


@pytest.fixture
def athena(glue, backend, minio):
    """The ids in all files under the location that Glue gives, which is how Athena and Spark read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def ids(*key):
        if key:
            found = glue.get_partition(DatabaseName=backend.bucket, TableName="daily", PartitionValues=key)["Partition"]
        else:
            found = glue.get_table(DatabaseName=backend.bucket, Name="daily")["Table"]
        bucket, prefix = found["StorageDescriptor"]["Location"].removeprefix("s3://").split("/", 1)
        keys = [each["Key"] for each in minio.client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]]
        bodies = [minio.client.get_object(Bucket=bucket, Key=each)["Body"].read() for each in keys]
        return [id for body in bodies for id in pq.read_table(pa.BufferReader(body))["id"].to_pylist()]

    return ids


@on_s3
def test_the_partition_follows_publishes_and_rollbacks_and_the_table_gains_columns(catalogued, athena, glue, backend):
    asset = catalogued()
    asset.publish([{"id": 0, "amount": 1}])
    assert athena(DAY) == [0]
    asset.publish([{"id": 1, "amount": 1.5, "Price": Decimal("1.50")}])
    assert asset.publish([{"id": None, "rejected": 1}]).status == "blocked"
    assert athena(DAY) == [1]
    table = glue.get_table(DatabaseName=backend.bucket, Name="daily")["Table"]
    columns = {each["Name"]: each["Type"] for each in table["StorageDescriptor"]["Columns"]}
    assert columns == {"id": "bigint", "amount": "bigint", "price": "decimal(3,2)"}
    assert table["PartitionKeys"] == [{"Name": "dt", "Type": "date"}]
    asset.cli("rollback", "-p", DAY)
    assert athena(DAY) == [0]


def types_in(described):
    return {each["Name"]: each["Type"] for each in described["StorageDescriptor"]["Columns"]}


@on_s3
def test_a_column_is_widened_only_as_athena_can_read_it(catalogued, glue, backend, caplog):
    import pyarrow as pa

    asset, later = catalogued(), "2025-09-14"
    asset.publish(pa.table({"id": pa.array([0], pa.int32()), "rate": pa.array([0.5], pa.float32()), "amount": [1]}))
    asset.publish([{"id": 1, "rate": 0.1, "amount": 1.5}], later)
    table = glue.get_table(DatabaseName=backend.bucket, Name="daily")["Table"]
    partition = glue.get_partition(DatabaseName=backend.bucket, TableName="daily", PartitionValues=[later])
    assert types_in(table) == {"id": "bigint", "rate": "double", "amount": "bigint"}
    assert types_in(partition["Partition"])["amount"] == "double"
    assert "column 'amount' as bigint, and this partition as double" in caplog.text


@on_s3
def test_a_table_without_partitions_takes_the_numbers_of_its_one_version(catalogued, glue, backend):
    asset = catalogued(partitioning="none")
    for amount in (1, 1.5):
        asset.publish([{"id": 0, "amount": amount}], "all")
    assert types_in(glue.get_table(DatabaseName=backend.bucket, Name="daily")["Table"])["amount"] == "double"


@on_s3
@pytest.mark.parametrize(
    ("kind", "zone", "key"), [("date", "UTC", f"{DAY}T05"), ("bigint", "America/New_York", "2025-11-02T01-0400")]
)
def test_a_partition_key_that_cannot_hold_the_hour_is_refused(catalogued, glue, backend, kind, zone, key):
    table = {"Name": "daily", "PartitionKeys": [{"Name": "dt", "Type": kind}], "StorageDescriptor": {"Columns": []}}
    glue.create_table(DatabaseName=backend.bucket, TableInput=table)
    with pytest.raises(ContractError, match="cannot hold"):
        catalogued(partitioning={"grain": "hour", "timezone": zone}).publish(orders(1), key)
    assert glue.get_partitions(DatabaseName=backend.bucket, TableName="daily")["Partitions"] == []


@on_s3
def test_an_asset_without_a_grain_moves_the_tables_location(catalogued, athena):
    asset = catalogued(partitioning="none")
    for count in (1, 2):
        asset.publish(orders(count), "all")
    assert athena() == [0, 1]


@on_s3
def test_a_slow_writer_that_moves_the_partition_back_mends_it(catalogued, athena, monkeypatch):
    from botocore.client import BaseClient

    asset, call = catalogued(), BaseClient._make_api_call
    asset.publish(orders(1))

    def overtaken(client, name, request):
        if name == "UpdatePartition":
            monkeypatch.setattr(BaseClient, "_make_api_call", call)
            asset.publish(orders(3))
        return call(client, name, request)

    monkeypatch.setattr(BaseClient, "_make_api_call", overtaken)
    asset.publish(orders(2))
    assert athena(DAY) == asset.ids() == [0, 1, 2]


@on_s3
def test_a_missing_database_is_named_and_gc_catches_up_once_it_exists(catalogued, athena, glue, backend):
    glue.delete_database(Name=backend.bucket)
    asset = catalogued()
    with pytest.raises(AccessError, match=r"is committed, but .* The Glue table .* does not exist"):
        asset.publish(orders(1))
    glue.create_database(DatabaseInput={"Name": backend.bucket})
    assert asset.cli("gc").code == 0
    assert athena(DAY) == [0]


@on_s3
@pytest.mark.parametrize(
    ("keys", "parameters", "why"),
    [(["dt", "hr"], {}, "is partitioned by"), (["dt"], {"projection.enabled": "true"}, "partition projection")],
)
def test_a_table_that_could_not_show_the_live_version_is_refused(catalogued, glue, backend, keys, parameters, why):
    table = {"Name": "daily", "Parameters": parameters, "PartitionKeys": [{"Name": each} for each in keys]}
    glue.create_table(DatabaseName=backend.bucket, TableInput=table | {"StorageDescriptor": {"Columns": []}})
    with pytest.raises(ContractError, match=why):
        catalogued().publish(orders(1))


def test_types_are_spelled_as_hive_spells_them():
    kinds = {
        "INTEGER": "int",
        "VARCHAR[]": "array<string>",
        "TIMESTAMP WITH TIME ZONE": "timestamp",
        "BLOB": "binary",
        "STRUCT(a BIGINT, b MAP(VARCHAR, DECIMAL(9,2)))": "struct<a:bigint,b:map<string,decimal(9,2)>>",
    }
    assert {kind: hive_type(kind) for kind in kinds} == kinds
