"""Delta and Iceberg tables as inputs: their keys, which rows a partition has, their values, and their faults."""

import json
import random
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.errors import AccessError, ContractError, InputError, SourceError
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pinned import open_inputs
from airflow_readiness_provider.testing import run_contract
from tests.support.lake import on_folders
from tests.support.lake_inputs import FORMATS, NEXT_DAY, events
from tests.support.project import DAY, cli
from tests.support.s3_proxy import proxy_to, refusal
from tests.support.waiting import needs_of, outcome, report_on

each_format = pytest.mark.parametrize("format", FORMATS)
DELTA = {"table_format": "delta", "path": "s3://lake/events"}


def rows_of(keys, key=DAY, partitioning="day"):
    """The pinned rows, whose number must be the pin's."""
    report = report_on(keys, key=key, partitioning=partitioning)
    assert report.ready, report.describe()
    (pinned,) = open_inputs(needs_of(keys, partitioning=partitioning), report.pins, Wiring())
    rows = pinned.rows.fetch().read_all()
    assert rows.num_rows == pinned.proven
    return rows


def ids_of(keys, **options):
    return sorted(rows_of(keys, **options)["id"].to_pylist())


def published(project, keys):
    contract = project.contract(dependencies=[{"name": "events", **keys}])
    publish(contract, DAY)
    return sorted(read(contract, DAY).table.to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"type": "lake", "path": "events"}, "give 'table_format: delta' or"),
        ({"table_format": "hudi", "path": "events"}, "'delta' or 'iceberg'"),
        ({"table_format": "delta", "table": "a.b"}, "by its 'path' alone"),
        ({"catalog": "lake"}, "either its 'catalog' and 'table', or its 'path'"),
        ({"catalog": "lake", "table": "events"}, "lacks its namespace"),
        (DELTA | {"marker": "_SUCCESS"}, "'marker' has no meaning for the type 'lake'"),
        (DELTA | {"path": "gs://lake/events"}, "a local folder or s3://"),
        (DELTA | {"path": "events", "conn_id": "lake"}, "'conn_id' is for"),
        (DELTA | {"path": "s3://lake/events/{partition}"}, "only name=value folders"),
        (DELTA | {"path": "s3://lake/events/dt={start:%Y/%m}"}, "only name=value folders"),
        (DELTA | {"path": "s3://lake/events/month={start:%Y-%m}"}, "hold more than one day"),
        (DELTA | {"path": "s3://lake/events/month={start:%m}/day={start:%d}"}, "from the year down"),
        (DELTA | {"path": "s3://lake/events/year={start:%Y}/day={start:%d}"}, "from the year down"),
        (DELTA | {"partitioning": "none", "next_partition": True}, "is the whole table"),
        (DELTA | {"quiet_for": "0s"}, "proves nothing"),
    ],
)
def test_mistakes_are_refused_when_the_contract_is_loaded(project, keys, said):
    with pytest.raises(ContractError, match=said):
        project.contract(dependencies=[{"name": "events", **keys}])


def test_a_trigger_gets_the_same_dependency_and_a_parse_loads_no_library():
    for keys in (DELTA, DELTA | {"table_format": "iceberg"}, {"catalog": "lake", "table": "a.b", "quiet_for": "5m"}):
        needs = needs_of(keys)
        assert InputRequirements.model_validate(needs.model_dump(mode="json", exclude_defaults=True)) == needs
    code = f"""if True:
        import sys
        from airflow_readiness_provider import Dependency
        Dependency(name="a", **{DELTA}), Dependency(name="b", catalog="lake", table="a.b")
        print(*sorted({{"deltalake", "pyiceberg", "pyarrow", "duckdb", "boto3"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@each_format
def test_a_partition_has_exactly_its_rows_however_the_table_is_laid_out(producer, format):
    """The times lie around a change of the clocks, on and beside the edges of days."""
    chance, start = random.Random(format), datetime(2025, 11, 1, tzinfo=UTC)
    times = [start + timedelta(hours=hour, microseconds=-step) for hour in (4, 24, 28, 48, 53, 60) for step in (0, 1)]
    columns = {"id": range(12), "ts": times, "dt": [each.date() for each in times]}
    columns |= {"key": [f"{each:%Y-%m-%d}" for each in times], "month": [each.month for each in times]}
    columns |= {
        "day": [each.day for each in times],
        "digits": pa.array([20251100 + each.day for each in times], "int32"),
    }
    rows = pa.table(columns)
    rows = pa.concat_tables([rows, pa.table({"id": [99]})], promote_options="default")
    in_utc = [index for index, each in enumerate(times) if each.day == 2]
    layouts = [["dt"], ["key"], ["digits"], []]
    if format == "iceberg":
        layouts += [[("ts", "hour")], [("ts", "day")], [("dt", "month"), ("id", "bucket[2]")], [("ts", "year")]]
    for number, by in enumerate(layouts):
        # Every other table keeps no statistics.
        bare = {"delta.dataSkippingNumIndexedCols": "0", "write.metadata.metrics.default": "none"}
        name = "delta.dataSkippingNumIndexedCols" if format == "delta" else "write.metadata.metrics.default"
        table = producer(format, by, rows.schema, name=f"t{number}", **({name: bare[name]} if number % 2 else {}))
        order = chance.sample(range(13), 13)
        table.append(rows.take(order[:6]))
        table.append(rows.take(order[6:]))
        if by:
            assert ids_of(table.keys, key="2025-11-02") == in_utc
        column = chance.choice(["dt", "key", "digits", "TS"])
        assert ids_of(table.keys | {"partition_column": column}, key="2025-11-02") == in_utc
        in_new_york = {"key": "2025-11-02", "partitioning": {"grain": "day", "timezone": "America/New_York"}}
        assert ids_of(table.keys | {"time_column": "ts"}, **in_new_york) == [4, 6, 7, 9]
        assert outcome(report_on(table.keys | {"time_column": "ts"}, key="2025-11-04")) == "BLOCK missing"


def test_a_path_may_go_on_into_the_partitions_folders(producer):
    rows = pa.table({"id": [1, 2, 3, 4], "region": ["e u", "us"] * 2, "month": [9] * 4, "day": ["03", "03", "04", "4"]})
    rows = rows.append_column("year", [[2025] * 4])
    table = producer("delta", ["region", "year", "month", "day"], rows.schema, name="source=web")
    table.append(rows)
    keys = table.keys | {"path": table.root + "/region=e%20u/year={start:%Y}/month={start:%m}/day={start:%d}/*.parquet"}
    assert ids_of(keys | {"lookback": "1d"}, key="2025-09-04") == [1, 3]
    (snapshot,) = report_on(keys, key="2025-09-03").pins.inputs[0].snapshots
    assert snapshot.location.endswith("region=e%20u/year=2025/month=09/day=03@1")
    assert snapshot.location.startswith("delta:")
    for change, said in [
        ({}, "partitioned by region, year, month, day, so it is not clear"),
        ({"path": table.root + "/dt={partition}"}, "not partitioned by a column 'dt'"),
        ({"path": table.root + "/month={partition}"}, "cannot hold the folder's '2025-09-13'"),
        ({"path": table.root + "/year=2025/month=9/day=03"}, "'region' holds values that are no key"),
        ({"partition_column": "regoin"}, "Did you mean 'region'"),
        ({"time_column": "day"}, "not a date or time"),
    ]:
        with pytest.raises(AccessError, match=said):
            report_on(table.keys | change)


@each_format
def test_a_column_that_cannot_tell_the_partitions_rows_is_refused(producer, format):
    table = producer(format)
    table.append(events(1))
    with pytest.raises(AccessError, match="cannot tell the parts of a day apart"):
        report_on(table.keys, key=f"{DAY}T05", partitioning="hour")
    texts = producer(format, [], pa.schema({"dt": pa.string()}), name="texts")
    texts.append(pa.table({"dt": [DAY, f"{DAY} 05:00"]}))
    with pytest.raises(AccessError, match="text that is not a partition's key"):
        report_on(texts.keys | {"partition_column": "dt"})


@pytest.mark.parametrize(
    ("grain", "key", "folders", "later"),
    [
        ("week", "2025-09-08", "dt={partition}", {"dt": "2025-09-14"}),
        ("day", "2025-09-08", "dt={partition}/hr={start:%H}", {"hr": 23}),
        ("6h", "2025-09-08T00", "dt={start:%Y-%m-%d}/hr={start:%H}", {"hr": 5}),
    ],
)
def test_folders_that_hold_only_the_start_of_a_partition_are_refused(producer, grain, key, folders, later):
    first = {"id": 1, "dt": "2025-09-08", "hr": 0}
    rows = pa.Table.from_pylist([first, first | {"id": 2, "dt": "2025-09-15", "hr": 6}])
    table = producer("delta", ["dt", "hr"], rows.schema)
    table.append(rows)
    keys = table.keys | {"path": f"{table.root}/{folders}"}
    assert ids_of(keys, key=key, partitioning=grain) == [1]
    table.append(pa.Table.from_pylist([first | later]))
    with pytest.raises(AccessError, match=f"hold only the start of {key}"):
        report_on(keys, key=key, partitioning=grain)


def test_a_folder_cannot_select_by_a_column_of_times(producer):
    table = producer("iceberg", [("ts", "day")])
    table.append(events(1, 2))
    Path(table.root, "metadata", "version-hint.text").write_text(Path(table.table.metadata_location).name)
    with pytest.raises(AccessError, match="would select one instant"):
        report_on({"table_format": "iceberg", "path": table.root + "/data/ts={start:%Y-%m-%d %H:%M%z}"})


def test_a_folder_that_jinja_names_must_be_the_partitions(producer):
    table = producer("delta")
    table.append(events(1))
    keys = table.keys | {"path": f"{table.root}/dt={DAY}"}
    assert ids_of(keys) == [1]
    with pytest.raises(AccessError, match="is not that of 2025-09-14"):
        report_on(keys, key=NEXT_DAY)


@pytest.mark.parametrize(
    ("format", "properties"), [("delta", {}), ("delta", {"delta.columnMapping.mode": "name"}), ("iceberg", {})]
)
def test_values_and_types_are_published_as_the_table_has_them(project, producer, format, properties):
    item = pa.struct({"sku": pa.int32(), "seen": pa.timestamp("us", "UTC")})
    kinds = {"id": pa.int64(), "dt": pa.date32(), "real": pa.float32(), "exact": pa.decimal128(38, 9)}
    kinds |= {"text": pa.string(), "bytes": pa.binary(), "wall": pa.timestamp("us"), "items": pa.list_(item)}
    kinds |= {"pairs": pa.map_(pa.string(), item), "one": item}
    late = {"sku": -(2**31), "seen": datetime.max.replace(tzinfo=UTC)}
    full = {"real": 0.5, "exact": Decimal("9" * 29 + ".123456789"), "text": "'ä\\😀\" %s", "bytes": b"\0\xff"}
    full |= {"wall": datetime(1, 1, 2, 0, 0, 0, 1), "items": [late, None], "pairs": [("a", late), ("b", None)]}
    given = [{"id": 0}, {"id": 1, "items": [], "pairs": [], "text": ""}, {"id": 2**63 - 1, "one": late, **full}]
    rows = pa.Table.from_pylist([each | {"dt": date.fromisoformat(DAY)} for each in given], pa.schema(kinds))
    table = producer(format, ["dt"] if format == "delta" else [], rows.schema, **properties)
    if format == "delta":
        table.append(rows)
    else:
        # PyIceberg's own writer would lose the NULL lists.
        pq.write_table(rows, path := project.root / "whole.parquet")
        table.table.add_files([str(path)])
    assert published(project, table.keys | {"partition_column": "dt"}) == rows.to_pylist()
    served = read(project.root / "daily.yaml", DAY).table.schema
    assert [served.field(each).type for each in ("real", "exact", "wall")] == [
        kinds[each] for each in ("real", "exact", "wall")
    ]


def test_a_delta_tables_columns_are_found_by_their_mapping_after_a_rename(producer):
    table = producer("delta", **{"delta.columnMapping.mode": "name"})
    table.append(pa.concat_tables([events(1, 2, amount=5), events(3, day=NEXT_DAY)]))
    first = Path(table.root, "_delta_log", f"{0:020}.json").read_text().splitlines()
    (metadata,) = [each["metaData"] for each in map(json.loads, first) if "metaData" in each]
    schema = json.loads(metadata["schemaString"])
    for field in schema["fields"]:
        field["name"] = {"amount": "id", "id": "amount", "dt": 'the "day"', "ts": "seen at"}[field["name"]]
    table.commit({"metaData": metadata | {"schemaString": json.dumps(schema), "partitionColumns": ['the "day"']}})
    for keys in (table.keys, table.keys | {"time_column": "seen at"}):
        assert rows_of(keys).select(["id", "amount"]).to_pydict() == {"id": [5, 5], "amount": [1, 2]}


def test_icebergs_columns_are_found_by_their_ids_through_any_evolution(project, producer):
    from pyiceberg.types import DoubleType, LongType, StringType

    kinds = {"id": pa.int32(), "dt": pa.date32(), "gone": pa.string(), "real": pa.float32(), "token": pa.uuid()}
    kinds["one"] = pa.struct({"a": pa.int32(), "b": pa.int32()})
    table = producer("iceberg", [], pa.schema(kinds))
    row = {"id": 1, "dt": date(2025, 9, 13), "gone": "old", "real": 0.5, "token": bytes(16), "one": {"a": 1, "b": 2}}
    table.append(pa.Table.from_pylist([row], pa.schema(kinds)))
    with table.table.update_schema() as schema:
        schema.delete_column("gone").update_column("id", LongType()).update_column("real", DoubleType())
        schema.rename_column("one.a", "c").move_first("one.b")
    table.table.update_schema().add_column("gone", StringType()).add_column(("one", "a"), LongType()).commit()
    table.table.update_spec().add_identity("dt").commit()
    table.append(pa.table({"id": [2], "dt": [row["dt"]]}))
    first, second = published(project, table.keys)
    assert first == row | {"gone": None, "token": UUID(int=0), "one": {"b": 2, "c": 1, "a": None}}
    assert second == dict.fromkeys(row) | {"id": 2, "dt": row["dt"]}


def test_what_iceberg_cannot_give_exactly_is_refused(project, producer):
    table = producer("iceberg")
    table.append(events(1, 2))
    path = table.table.inspect.files()["file_path"][0].as_py()
    stored = pq.ParquetFile(path).read()
    times = stored.schema.field("ts")

    def rewrite(values, **options):
        pq.write_table(stored.set_column(3, times.with_type(values.type), values), path, store_schema=False, **options)

    rewrite(pa.array([datetime.max, datetime(1, 1, 2)]), use_deprecated_int96_timestamps=True)
    assert [row["ts"].year for row in published(project, table.keys)] == [9999, 1]
    rewrite(pa.array([1, 2], pa.timestamp("ns", "UTC")))
    with pytest.raises(InputError, match=r"^A file has values of 'ts' as timestamp\[ns.* cannot hold unchanged"):
        published(project, table.keys)
    table.mask(1, content=2)
    with pytest.raises(InputError, match=r"deletes rows by equality.* through Trino"):
        report_on(table.keys)


def test_a_delta_feature_that_the_library_lacks_is_refused(producer):
    table = producer("delta")
    table.append(events(1))
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("fromTheFuture",))
    table.commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(AccessError, match=r"cannot read the Delta table.*fromTheFuture"):
        report_on(table.keys)


def test_an_iceberg_table_is_read_by_its_path_only_where_that_tells_what_is_committed(producer):
    table = producer("iceberg")
    keys, metadata = {"table_format": "iceberg", "path": table.root}, Path(table.root, "metadata")
    table.append(events(1))
    with pytest.raises(AccessError, match="give 'catalog' and 'table'"):
        report_on(keys)
    (metadata / "version-hint.text").write_text(Path(table.table.metadata_location).name)
    shutil.copy(table.table.metadata_location, metadata / "v1.metadata.json")
    table.append(events(2))
    assert ids_of(keys) == [1]
    (metadata / "version-hint.text").write_text("1\n")
    shutil.copy(table.table.metadata_location, metadata / "v2.metadata.json")
    assert ids_of(keys | {"path": table.root + "/data/dt={partition}"}) == [1, 2]


@each_format
def test_a_missing_table_catalog_or_extra_fails_at_once(producer, monkeypatch, format):
    keys = producer(format).keys
    wrong = [{"path": "/no/such/table"}] if format == "delta" else [{"table": "no.table"}, {"catalog": "other"}]
    for change in wrong:
        with pytest.raises(
            AccessError, match=r"Correct the (path|name), or create the table|Add it to .pyiceberg.yaml"
        ):
            report_on(keys | change)
    monkeypatch.delitem(sys.modules, f"airflow_readiness_provider.files.lakes.{format}")
    monkeypatch.setitem(sys.modules, {"delta": "deltalake", "iceberg": "pyiceberg"}[format], None)
    with pytest.raises(AccessError, match=rf"Install 'airflow-readiness-provider\[{format}\]'"):
        report_on(keys)


@each_format
def test_on_s3_a_poll_is_cheap_a_refusal_ends_the_wait_and_a_fault_does_not(
    project, producer, minio, world, monkeypatch, format
):
    table, wiring, requests = producer(format, s3=True), Wiring(), []
    table.append(pa.concat_tables([events(1, 2), events(3, day=NEXT_DAY)]))
    assert [row["id"] for row in published(project, table.keys)] == [1, 2]
    month = needs_of(table.keys | {"lookback": "30d"})
    (window,) = month.windows(month.partitioning.parse(DAY))
    with proxy_to(minio) as proxy:
        extra = {"endpoint_url": proxy.endpoint, "region_name": "us-east-1"}
        extra["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(extra=extra))
        proxy.answer = lambda request: requests.append(request.path)
        source = wiring.source(window.dependency)
        assert sum(each.snapshot_id == table.version for each in source.poll(window.wanted)) == 1
        assert [each for each in requests if each.endswith(".parquet")] == []
        requests.clear()
        source.poll(window.wanted)
        assert len(requests) <= 3
        table.append(events(4, day="2025-09-12"))
        assert sum(each.snapshot_id == table.version for each in source.poll(window.wanted)) == 2

        contract = project.contract(dependencies=[{"name": "events", **table.keys}])
        pins = check(contract, DAY).pins
        proxy.answer = lambda request: refusal(400, "RequestTimeout") if ".parquet" in request.path else None
        assert outcome(report_on(table.keys)) == "UNKNOWN manifest_unreadable"
        with pytest.raises(SourceError, match="failed"):
            world.publish(contract, pins=pins)
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection(password="not-the-secret"))
    with pytest.raises(AccessError, match="denied") as refused:
        report_on(table.keys)
    assert "not-the-secret" not in str(refused.value)


@on_folders
def test_this_packages_own_tables_are_inputs(project, stored_asset):
    """Under an hour, the table is partitioned by a column that the store adds."""
    upstream = stored_asset(name="hourly", asset={"partitioning": "hour", "partition_column": "ts"})
    for hour in (5, 6):
        upstream.publish([{"id": hour, "ts": datetime(2025, 9, 13, hour, 30, tzinfo=UTC)}], f"{DAY}T0{hour}")
    store = upstream.contract.asset.store
    keys = dict(store.iceberg) if store.iceberg else {"table_format": "delta", "path": store.path}
    contract = project.contract(dependencies=[{"name": "events", **keys}], asset={"partitioning": "hour"})
    publish(contract, f"{DAY}T05")
    assert read(contract, f"{DAY}T05").table.select(["id", "ts"]).to_pylist()[0]["id"] == 5
    assert "_readiness_partition" not in read(contract, f"{DAY}T05").table.column_names
    upstream.publish([{"id": 7, "ts": datetime(2025, 9, 13, 6, tzinfo=UTC)}], f"{DAY}T06")
    assert not status(contract, f"{DAY}T05").stale
    upstream.publish([{"id": 8, "ts": datetime(2025, 9, 13, 5, tzinfo=UTC)}], f"{DAY}T05")
    assert status(contract, f"{DAY}T05").stale


def test_commands_lineage_and_the_testing_kit_know_the_type(project, producer):
    table = producer("delta")
    contract = project.contract(
        "duplicate_count(id) = 0", dependencies=[{"name": "events", **table.keys, "path": "lake/events"}]
    )
    waiting = cli("check", contract.file, "-p", DAY)
    assert (waiting.code, "with rows for 2025-09-13 does not exist" in " ".join(waiting.out.split())) == (1, True)
    table.append(events(*range(20)))
    assert cli("check", contract.file, "-p", DAY).code == 0
    result = publish(contract, DAY)
    table.append(events(20))
    assert cli("status", contract.file, "-p", DAY, "--json").json["stale"]
    assert "Traceback" not in (drilled := cli("drill", contract.file, "-p", DAY)).err and drilled.code in (0, 1)
    assert "g0" in drilled.out
    assert run_contract(contract, DAY, inputs={"events": [{"id": 1}, {"id": 1}]}).status == "blocked"
    lineage = pytest.importorskip("airflow_readiness_provider.runtime.lineage")
    source = lineage.lineage_of(contract, [result]).inputs[0]
    assert (source.name, source.facets["version"].datasetVersion) == (table.root, "1")
