"""Every value reads back exactly through a Delta or an Iceberg table, in its own partition, or is refused."""

import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.errors import InputError
from tests.support import arrow_values as values
from tests.support.arrow_values import ROWS, meanings
from tests.support.lake import all_ids, listed, on_delta, on_folders, on_iceberg, publish_job, table_of, whole
from tests.support.project import DAY

NEXT_DAY = "2025-09-14"
FIX = re.compile(r"\. (Cast|Rename|Make|Write|Have|Correct) ")
ABSENT, OFFSETS = pa.array(index == 2 for index in range(ROWS)), [0, 2, 2, 2, 3, 5, ROWS]
SHAPES = [
    lambda array: pa.StructArray.from_arrays([array], ["Inner"], mask=ABSENT),
    lambda array: pa.LargeListArray.from_arrays(OFFSETS, array, mask=ABSENT),
    lambda array: pa.MapArray.from_arrays(OFFSETS, list("abcdef"), array, mask=ABSENT),
]


def refusal(asset, send):
    """The message with which `send` is refused. Nothing may have gone live."""
    context = open_asset(asset.contract)
    before = [context.log(each).live() for each in context.recorded_partitions()]
    with pytest.raises(InputError) as error:
        send()
    assert FIX.search(str(error.value)), error.value
    after = [context.log(each).live() for each in context.recorded_partitions()]
    assert list(filter(None, after)) == list(filter(None, before))
    return str(error.value)


@pytest.mark.parametrize(
    ("backend", "way"),
    [("folder_delta", "frame"), ("folder_delta", "job"), ("folder_iceberg", "job")],
    indirect=["backend"],
)
def test_every_type_is_exact_or_refused(stored_asset, backend, way):
    random, asset = Random(f"{backend.kind} {way}"), stored_asset()
    kinds = values.ORDINARY + values.BYTES + values.DURATIONS[:1] + values.AWKWARD[3:14:2]
    arrays = [values.column(random, *each) for each in kinds] + values.encoded(random)[:2]
    # Arrow cannot write views inside other types to Parquet.
    inner = random.sample([each for each in arrays if "view" not in str(each.type)], 14)
    # PyIceberg reads a NULL list or map of structs as an empty one, in any table. Trino checks that shape.
    outer = SHAPES if backend.kind == "folder_delta" else SHAPES[:1]
    arrays += [random.choice(outer)(random.choice(SHAPES)(each)) for each in inner]
    table = pa.table({"id": range(ROWS)} | {f"v{index}": each for index, each in enumerate(arrays)})
    refused = []
    while True:
        try:
            asset.publish(table) if way == "frame" else publish_job(asset, {"a.parquet": table})
            break
        except InputError as error:
            (name,) = re.findall(r"Column '(v\d+)'", str(error))
            assert (bool(FIX.search(str(error))), table_of(asset)) == (True, None), error
            refused.append(table[name].type)
            table = table.drop_columns(name)
    found = whole(asset)
    assert [name for name in table.column_names if meanings(found[name]) != meanings(table[name])] == []
    plain = {pa.int8(), pa.int64(), pa.float32(), pa.large_string(), pa.binary(), pa.decimal128(38, 9), pa.date32()}
    assert {pa.timestamp("ms"), *plain} <= set(table.schema.types)
    assert {pa.uint64(), pa.null(), pa.duration("s")} <= set(refused)
    assert way == "frame" or pa.timestamp("ns") in refused


@on_folders
def test_the_worker_converts_what_the_table_would_refuse_and_changes_no_value(stored_asset):
    asset, noon = stored_asset(asset={"columns": {"declared": "DATE"}}), datetime(2025, 9, 13, 12, 0, 0, 1)
    fine = pa.timestamp("ns")
    common = {
        "declared": pa.nulls(1),
        "count": pa.array([2**63 - 1], pa.uint64()),
        "at": pa.array([noon], fine),
        "inner": pa.array([[{"n": 255, "at": noon}]], pa.list_(pa.struct({"n": pa.uint8(), "at": fine}))),
    }
    first = pa.table(common | {"id": [1], "note": ["a"], "tags": [["a"]], "real": [0.5], "dt": [DAY]})
    second = pa.table(common | {"id": pa.array([2], pa.int8()), "note": [None], "tags": [[]], "real": [2**53]})
    assert [asset.publish(*each).status for each in ((first, DAY), (second, NEXT_DAY))] == ["published"] * 2
    expected = [*first.to_pylist(), second.to_pylist()[0] | {"dt": NEXT_DAY}]
    assert whole(asset).to_pylist() == expected
    for name, array in {
        "count": pa.array([2**63], pa.uint64()),
        "at": pa.array([1], fine),
        "real": [2**53 + 1],
    }.items():
        rows = pa.table(common | {name: array})
        assert f"Column '{name}'" in refusal(asset, lambda rows=rows: asset.publish(rows))
    job = {"a.parquet": pa.table({"id": [3], "declared": pa.array([None], pa.date32()), "note": [None]})}
    assert "or leave it out. A job's files" in refusal(asset, lambda: publish_job(asset, job))
    publish_job(asset, {"a.parquet": job["a.parquet"].drop_columns("note")})
    assert whole(asset).select(["id", "dt"]).to_pydict() == {"id": [2, 3], "dt": [NEXT_DAY, DAY]}


@pytest.mark.parametrize(
    ("backend", "names"),
    [("folder_delta", ["a\tb"]), ("folder_iceberg", ["a#b", "a?b", "a\nb"]), ("s3_delta", ["é"])],
    indirect=["backend"],
)
def test_a_name_that_a_reader_could_not_open_is_refused(stored_asset, names):
    asset = stored_asset()
    for name in names:
        job = {f"{name}.parquet": pa.table({"id": [1]})}
        assert "could not open" in refusal(asset, lambda job=job: publish_job(asset, job))


@on_folders
def test_columns_and_fields_are_added_and_none_is_dropped_or_misread(stored_asset):
    asset, noon = stored_asset(), datetime(2025, 9, 14, 12)
    asset.publish([{"id": 1, "old": "a", "items": [{"sku": 1}]}])
    asset.publish([{"id": 2, "items": [{"size": "L", "sku": 2}], "at": noon}], NEXT_DAY)
    expected = [
        {"id": 1, "old": "a", "items": [{"sku": 1, "size": None}], "at": None},
        {"id": 2, "old": None, "items": [{"sku": 2, "size": "L"}], "at": noon},
    ]
    assert whole(asset).drop_columns("dt").to_pylist() == expected
    for name, value in {
        "old": 1,
        "Old": "a",
        "at": noon.replace(tzinfo=UTC),
        "items": [{"sku": "1"}],
        "dt": DAY,
        "_readiness_partition": "a",
    }.items():
        assert f"Column '{name}'" in refusal(asset, lambda row={"id": 3, name: value}: asset.publish([row]))
    assert whole(asset).drop_columns("dt").to_pylist() == expected


def numbers(id, whole_type, real_type, digits):
    exact = pa.array([Decimal(10 ** (digits - 3)) + Decimal("0.25")], pa.decimal128(digits, 2))
    largest = pa.array([2 ** (whole_type.bit_width - 1) - 1], whole_type)
    return pa.table({"id": [id], "n": largest, "real": pa.array([0.1], real_type), "exact": exact})


@on_iceberg
def test_iceberg_widens_numbers_and_still_takes_narrow_ones(stored_asset):
    asset = stored_asset()
    tables = [numbers(1, pa.int16(), pa.float32(), 5), numbers(2, pa.int64(), pa.float64(), 30)]
    tables.append(numbers(3, pa.int32(), pa.float32(), 12))
    for day, table in enumerate(tables, 1):
        asset.publish(table, f"2025-09-0{day}")
    assert whole(asset).drop_columns("dt").to_pylist() == [table.to_pylist()[0] for table in tables]
    assert "Column 'exact'" in refusal(asset, lambda: asset.publish([{"id": 4, "exact": Decimal("0.125")}]))


@on_delta
def test_delta_refuses_another_width_and_a_name_that_needs_column_mapping(stored_asset):
    asset = stored_asset()
    asset.publish(numbers(1, pa.int32(), pa.float32(), 5))
    wider = numbers(2, pa.int64(), pa.float32(), 5)
    assert "a value that INTEGER would change" in refusal(asset, lambda: asset.publish(wider))
    assert "int64 where the table has int32" in refusal(asset, lambda: publish_job(asset, {"a.parquet": wider}))
    assert "'a b' has a space" in refusal(asset, lambda: asset.publish([{"id": 1, "inner": [{"a b": 1}]}]))


@on_iceberg
def test_iceberg_takes_any_name_but_no_field_ids(stored_asset):
    asset, row = stored_asset(), {"id": 1, "a b": 2, "a.b": 3, "é": {"x y": 4}}
    asset.publish([row])
    assert whole(asset).drop_columns("dt").to_pylist() == [row]
    numbered = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "2"})])
    job = {"a.parquet": pa.table({"id": [5]}, numbered)}
    assert "field id" in refusal(asset, lambda: publish_job(asset, job))


def last_instant(partition):
    return partition.end - timedelta(microseconds=1)


COLUMNS = {
    "absent": None,
    "text": lambda partition, zone: [partition.key] * 2,
    "date": lambda partition, zone: [
        each.astimezone(zone).date() for each in (partition.start, last_instant(partition))
    ],
    "number": lambda partition, zone: [int(partition.key.replace("-", ""))] * 2,
    "instant": lambda partition, zone: [partition.start, last_instant(partition)],
    "wall": lambda partition, zone: [
        each.astimezone(zone).replace(tzinfo=None) for each in (partition.start, last_instant(partition))
    ],
}


@on_folders
@pytest.mark.parametrize(
    ("grain", "zone", "keys", "kind"),
    [
        ("day", "UTC", [DAY, NEXT_DAY], "number"),
        ("day", "Europe/Paris", ["2025-10-26", "2025-10-27"], "instant"),
        ("hour", "Europe/Paris", ["2025-10-26T02+0200", "2025-10-26T02+0100"], "absent"),
        ("15m", "UTC", [f"{DAY}T0000", f"{DAY}T0015"], "wall"),
        ("week", "America/New_York", ["2025-09-08", "2025-09-15"], "date"),
        ("month", "UTC", ["2025-09", "2025-10"], "text"),
    ],
)
def test_a_version_replaces_its_own_partition_and_readers_skip_the_others(stored_asset, grain, zone, keys, kind):
    asset = stored_asset(asset={"partitioning": {"grain": grain, "timezone": zone}})
    partitioning, expected = asset.contract.asset.partitioning, {}
    for first, key in zip((0, 2, 4), (*keys, keys[0]), strict=True):
        columns = {"id": [first, first + 1]}
        if COLUMNS[kind]:
            columns["dt"] = COLUMNS[kind](partitioning.parse(key), partitioning.zone)
        assert publish_job(asset, {"a.parquet": pa.table(columns)}, key).status == "published"
        expected[key] = columns.get("dt", [key] * 2)
    assert whole(asset).select(["id", "dt"]).to_pydict() == {
        "id": [2, 3, 4, 5],
        "dt": expected[keys[1]] + expected[keys[0]],
    }
    earlier, later = sorted(expected.values())
    assert len(listed(asset, dt=str(later[-1]).replace(" ", "T"))) == 1
    assert len(listed(asset, dt=str(earlier[-1]).replace(" ", "T"))) == 2


@on_folders
def test_an_asset_without_a_grain_is_replaced_whole_and_may_start_empty(stored_asset):
    asset = stored_asset(asset={"partitioning": "none", "allow_empty": True})
    nothing = pa.table({"id": pa.array([], pa.string())})
    asset.publish(nothing, "all")
    assert table_of(asset) is None
    for rows in ([{"id": 1}], [{"id": 2}, {"id": 3}]):
        asset.publish(rows, "all")
        assert whole(asset).to_pylist() == rows
    for _ in range(2):
        asset.publish(nothing, "all")
        assert all_ids(asset) == []


@on_folders
def test_a_jobs_files_are_listed_as_they_lie(stored_asset):
    """As Spark writes them: INT96 times, a folder for the key and no column, an empty file, and here no statistics."""
    gate = {"expression": "violation_count(id < 7) = 0", "on_failure": "quarantine", "max_share": 0.5}
    asset, noon = stored_asset(gate), datetime(2025, 9, 13, 12, 0, 0, 1, tzinfo=UTC)

    def run(key, *parts):
        schema = pa.schema({"id": pa.int64(), "at": pa.timestamp("us", "UTC")})
        tables = (pa.table({"id": ids, "at": [noon] * len(ids)}, schema) for ids in parts)
        files = {f"dt={key}/part {index}+%41": table for index, table in enumerate(tables)}
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False, "write_statistics": False}
        return publish_job(asset, files, key, **options)

    run(DAY, [1, 2], [], [3])
    assert [path.partition("/job/")[2] for path in listed(asset)] == [f"dt={DAY}/part {n}+%41" for n in (0, 2)]
    assert run(NEXT_DAY, [4], [7]).quarantined == 1
    days = {1: DAY, 2: DAY, 3: DAY, 4: NEXT_DAY}
    shown = noon if asset.contract.asset.store.delta else noon.replace(tzinfo=None)
    assert whole(asset).to_pylist() == [{"id": id, "at": shown, "dt": date.fromisoformat(days[id])} for id in days]


@on_folders
def test_nanoseconds_in_int96_are_refused(stored_asset):
    asset, job = stored_asset(), {"a.parquet": pa.table({"id": [1], "at": pa.array([1], pa.timestamp("ns"))})}
    assert "nanoseconds" in refusal(asset, lambda: publish_job(asset, job, use_deprecated_int96_timestamps=True))


@on_folders
@pytest.mark.parametrize("statistics", [True, False])
def test_a_table_that_supplies_the_partition_column_takes_no_other_value_in_it(stored_asset, statistics):
    asset, monday, tuesday = stored_asset(asset={"partitioning": "week"}), date(2025, 9, 8), date(2025, 9, 9)
    publish_job(asset, {"a.parquet": pa.table({"id": [9]})}, "2025-09-01")

    def run(*days):
        job = {"a.parquet": pa.table({"id": range(len(days)), "dt": days})}
        return publish_job(asset, job, str(monday), write_statistics=statistics, row_group_size=2)

    run(monday, monday, monday)
    for days in ([tuesday], [monday, monday, tuesday]):
        assert f"would show {monday} in rows" in refusal(asset, lambda days=days: run(*days))
    assert all_ids(asset) == [0, 1, 2, 9]


@on_folders
def test_files_may_lack_the_partition_column_only_where_the_table_can_supply_it(stored_asset):
    asset = stored_asset(asset={"partitioning": "week"})
    asset.publish([{"id": 1, "dt": date(2025, 9, 9)}], "2025-09-08")
    job = {"a.parquet": pa.table({"id": [2]})}
    assert "Column 'dt'" in refusal(asset, lambda: publish_job(asset, job, "2025-09-15"))
