"""A job's files on a folder and on S3: sealed, gated and served where they lie."""

import json
import random
import shutil
import uuid
from contextlib import nullcontext
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read, stage
from airflow_readiness_provider.errors import InputError, LostRowsError
from tests.support.jobs import parquet, put
from tests.support.project import DAY, orders

on_files = pytest.mark.parametrize("backend", ["folder", "s3"], indirect=True)
JOB = str(uuid.UUID(int=1))
OTHER_JOB = str(uuid.UUID(int=2))


def spark(number, job=JOB):
    return f"part-{number:05d}-{job}-c000.snappy.parquet"


def staged(asset, files, key=DAY):
    place = stage(asset.contract, key)
    for name, rows in files.items():
        put(asset.backend, place, name, rows if isinstance(rows, bytes) else parquet(rows))
    return place


def live_files(asset, key=DAY):
    context, partition = asset.open(key)
    return [file.path.split("/", 3)[3] for file in context.log(partition).live().content.files]


@on_files
def test_files_go_live_as_they_are_and_a_later_one_is_never_served(stored_asset, after_gates):
    asset = stored_asset("duplicate_count(id) = 0")
    place = staged(asset, {"a.parquet": orders(2), "000001_0": orders(2, 2), "_log.txt": b"x", ".a.crc": b"x"})
    after_gates(lambda: put(asset.backend, place, "late.parquet", parquet(orders(2))))
    outcome = publish(asset.contract, DAY, staged=place)

    assert (outcome.status, outcome.version, outcome.rows, outcome.notes) == ("published", place.version, 4, ())
    assert live_files(asset) == ["job/000001_0", "job/a.parquet"]
    assert asset.ids() == [0, 1, 2, 3]
    assert set(read(asset.contract, DAY).table["dt"].to_pylist()) == {date(2025, 9, 13)}


@pytest.mark.parametrize("when", ["before the commit", "once live"])
@on_files
def test_a_file_that_changes_and_keeps_its_size_is_never_served(stored_asset, after_gates, when):
    asset = stored_asset()
    good, bad = (parquet([{"id": each} for each in ids], compression="none") for ids in ([1, 2, 9], [1, 3, 9]))
    assert len(good) == len(bad)
    place = staged(asset, {"a.parquet": good})
    if when == "once live":
        publish(asset.contract, DAY, staged=place)
        put(asset.backend, place, "a.parquet", bad)
        with pytest.raises(LostRowsError, match=r"a\.parquet is gone or has changed"):
            read(asset.contract, DAY).table  # noqa: B018
        return
    after_gates(lambda: put(asset.backend, place, "a.parquet", bad))
    for _ in range(2):
        with pytest.raises(InputError, match=r"a\.parquet is gone or has changed.*Stage the partition again"):
            publish(asset.contract, DAY, staged=place)
    assert asset.ids() == []


UNFINISHED = {
    "wrote no file": {},
    "never committed _temporary": {"a.parquet": orders(1), f"_temporary/0/task_1/{spark(1)}": orders(1)},
    "never committed .*/job/_temporary": {
        spark(0): orders(1),
        f"_temporary/0/t/{spark(1)}": orders(1),
        "_SUCCESS": b"",
    },
    "no _SUCCESS": {spark(0): orders(1)},
    "2 Spark writes": {spark(0): orders(1), spark(0, OTHER_JOB): orders(1, 1), "_SUCCESS": b""},
    "is a Delta table": {"a.parquet": orders(1), "_delta_log/00000000000000000000.json": b"{}"},
}


@on_files
def test_what_an_unfinished_job_left_is_refused_and_the_place_stays_open(stored_asset):
    asset = stored_asset(asset={"allow_empty": True})
    for message, files in UNFINISHED.items():
        place = staged(asset, files)
        with pytest.raises(InputError, match=message):
            publish(asset.contract, DAY, staged=place)
    assert asset.ids() == []

    context, partition = asset.open()
    context.store.places.empty(partition, place.version)
    put(asset.backend, place, spark(0), parquet(orders(2)))
    put(asset.backend, place, "_SUCCESS", b"")
    assert publish(asset.contract, DAY, staged=place).rows == 2
    assert publish(asset.contract, DAY, staged=staged(asset, {"_SUCCESS": b""})).rows == 0
    assert read(asset.contract, DAY).table.num_rows == 0


@on_files
def test_a_file_that_is_cut_short_is_refused(stored_asset):
    asset = stored_asset()
    with pytest.raises(InputError, match=r"b\.parquet"):
        publish(
            asset.contract, DAY, staged=staged(asset, {"a.parquet": orders(1), "b.parquet": parquet(orders(1))[:-9]})
        )


@on_files
def test_files_that_cannot_be_served_alone_are_converted_and_then_removed(stored_asset):
    asset = stored_asset()
    narrow = pa.table({"id": pa.array([1], pa.int32()), "kind": ["b"]})
    for files in (
        {"a.csv": b"id,kind\n0,a\n1,b\n"},
        {"kind=a/x.parquet": [{"id": 0}], "kind=b/x.parquet": [{"id": 1}]},
        {"a.parquet": [{"id": 0, "kind": "a"}], "b.parquet": narrow},
    ):
        place = staged(asset, files)
        assert "converted" in publish(asset.contract, DAY, staged=place).notes[0]
        rows = asset.backend.outside(asset.contract, DAY)
        assert [(row["id"], row["kind"], str(row["dt"])) for row in rows] == [(0, "a", DAY), (1, "b", DAY)]
        assert "job" not in asset.open()[0].store.blobs.folders(f"data/{DAY}/{place.version}")


@on_files
def test_a_folder_of_the_own_partition_is_served_and_one_of_another_blocks(stored_asset):
    asset = stored_asset()
    assert publish(asset.contract, DAY, staged=staged(asset, {f"dt={DAY}/a.parquet": orders(2)})).rows == 2
    assert live_files(asset) == [f"job/dt={DAY}/a.parquet"]
    stray = staged(asset, {f"dt={DAY}/a.parquet": orders(1), "dt=2025-09-12/a.parquet": orders(1, 5)})
    assert "1 rows of other partitions" in publish(asset.contract, DAY, staged=stray).message
    assert asset.ids() == [0, 1]


@pytest.mark.parametrize(("grain", "key"), [("day", DAY), ("hour", f"{DAY}T07"), ("month", "2025-09"), ("none", "all")])
@on_files
def test_every_reader_gets_the_jobs_values_and_the_key_that_a_rewrite_would_add(stored_asset, grain, key):
    chance = random.Random(key)
    table = pa.table(
        {
            "id": list(range(9)),
            "price": [Decimal(chance.randrange(10**20)) / 1000 for _ in range(9)],
            "at": [
                datetime(chance.choice((1970, 2025, 9999)), 1, 2, 3, 4, 5, chance.randrange(10**6)) for _ in range(9)
            ],
            "tags": [chance.choice((None, [], ["a", None])) for _ in range(9)],
        }
    )
    partitioning = {"partitioning": {"grain": grain}}
    asset, rewritten = stored_asset(asset=partitioning), stored_asset(name="rewritten", asset=partitioning)
    files = {f"{n}.parquet": parquet(table.slice(3 * n, 3), use_deprecated_int96_timestamps=True) for n in range(3)}
    publish(asset.contract, key, staged=staged(asset, files, key))
    rewritten.publish(table, key)
    upstream = {"name": "upstream", "contract": asset.contract.file}
    downstream = stored_asset(name="downstream", asset=partitioning, dependencies=[upstream])
    publish(downstream.contract, key)

    expected = read(rewritten.contract, key).table.to_pylist()
    assert len(live_files(asset, key)) == 3
    assert read(asset.contract, key).table.to_pylist() == expected
    assert read(downstream.contract, key).table.to_pylist() == expected


def test_a_copy_of_a_folder_store_is_whole(project, tmp_path):
    contract = project.contract(asset={"store": str(tmp_path / "first")})
    place = stage(contract, DAY)
    put(None, place, "a.parquet", parquet(orders(2)))
    publish(contract, DAY, staged=place)
    shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=shutil.copyfile)
    assert read(project.contract(asset={"store": str(tmp_path / "second")}), DAY).table.num_rows == 2
    assert json.loads(Path(tmp_path, "second/current", f"{DAY}.json").read_text())["key_column"] == "dt"


@pytest.mark.parametrize(("zone", "is_refused"), [("America/New_York", True), ("UTC", False)])
def test_int96_tells_the_days_of_utc_alone(project, zone, is_refused):
    contract = project.contract(asset={"partitioning": {"grain": "day", "timezone": zone}, "partition_column": "at"})
    place = stage(contract, DAY)
    rows = [{"id": 1, "at": datetime(2025, 9, 13, 2, 30)}]
    put(None, place, "a.parquet", parquet(rows, use_deprecated_int96_timestamps=True))
    with pytest.raises(InputError, match="TIMESTAMP_MICROS") if is_refused else nullcontext():
        assert publish(contract, DAY, staged=place).rows == 1


def test_two_spark_writes_to_folders_of_their_own_are_no_retry(project):
    contract = project.contract()
    place = stage(contract, DAY)
    put(None, place, f"region=a/{spark(0)}", parquet(orders(1)))
    put(None, place, f"region=b/{spark(0, OTHER_JOB)}", parquet(orders(1, start=1)))
    put(None, place, "_SUCCESS", b"")
    assert publish(contract, DAY, staged=place).rows == 2
