"""`readiness init` proposes the proof that a feed's own files support, and the sample passes it."""

import gzip
import json
import os
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.support.lake_inputs import NEXT_DAY, events
from tests.support.project import DAY, cli

UUID = "0b8e3c5e-6f1a-4c57-9d53-2f0f6f1d7a10"
ONE, NEWEST = {"file_count": 1}, {"file_count": 1, "pick": "newest"}
QUIET, STREAM = {"quiet_for": "15m"}, {"next_partition": True, "quiet_for": "15m"}
VENDOR = "in/orders_{start:%Y%m%d}_*.csv"
KAFKA = "topics/t/year=2025/month=09/day=13/hour={}/t+{}+0000000123.json"
FIREHOSE = "hose/2025/09/13/{0}/stream-1-2025-09-13-{0}-05-11-" + UUID
SPARK = "t/dt=2025-09-{}/part-00000-" + UUID + ".c000.snappy.parquet"
HIVE = "t/dt={start:%Y-%m-%d}"
MANIFEST = json.dumps({"partition": DAY, "state": "COMPLETE", "version": "1", "rows": 1})


def vendor(*names):
    return [f"in/orders_202509{each}" for each in names]


# The files in the order of their arrival, then the path and the keys. The first file is in the sample's partition.
FEEDS = {
    "one day": (vendor("13_8f3a.csv"), VENDOR, ONE),
    "a random suffix": (vendor("13_8f3a.csv", "12_77c1.csv", "14_0a0b.csv", "15_1a.csv.part"), VENDOR, ONE),
    "a suffix of letters": (vendor("13_xkqz.csv", "14_mwpr.csv"), VENDOR, ONE),
    "twice": (vendor("13_8f3a.csv", "13_77c1.csv", "14_0a0b.csv"), VENDOR, NEWEST),
    "another day twice": (vendor("13_8f3a.csv", "14_77c1.csv", "14_0a0b.csv"), VENDOR, NEWEST),
    "parts": (vendor("13_001.csv", "13_002.csv", "14_001.csv"), VENDOR, QUIET),
    "always two": (vendor("13_a1.csv", "13_b2.csv", "14_c3.csv", "14_d4.csv"), VENDOR, {"file_count": 2}),
    "a time of day": (vendor("13061500.csv", "14061733.csv"), "in/orders_{start:%Y%m%d}*.csv", ONE),
    "a fixed word": (vendor(f"13_eu_{UUID}.csv.gz"), "in/orders_{start:%Y%m%d}_eu_*.csv.gz", ONE),
    "brackets": (["in/[a] {b}_20250913.csv"], "in/[[]a] {{b}}_{start:%Y%m%d}.csv", ONE),
    "a marker for each file": (
        vendor("13.csv", "13.csv.done"),
        "in/orders_{start:%Y%m%d}.csv",
        {"marker": "orders_{start:%Y%m%d}.csv.done"},
    ),
    "a marker, and twice": (
        vendor("13_8f3a.csv", "13_77c1.csv", "13.ok"),
        VENDOR,
        {"marker": "orders_{start:%Y%m%d}.ok"} | NEWEST,
    ),
    "a marker with a random name": (vendor("13_8f3a.csv", "13_8f3a.csv.done"), VENDOR, ONE),
    "another feed's marker": ([*vendor("13_8f3a.csv"), "in/refunds_20250913.done"], VENDOR, ONE),
    "Kafka Connect": (
        [KAFKA.format(14, 0), KAFKA.format(14, 1), KAFKA.format(15, 0)],
        "topics/t/year={start:%Y/month=%m/day=%d/hour=%H}",
        STREAM,
    ),
    "Firehose": (
        [FIREHOSE.format(14), FIREHOSE.format(15)],
        "hose/{start:%Y/%m/%d/%H}",
        STREAM | {"format": {"kind": "jsonl"}},
    ),
    "Spark": ([SPARK.format(13), SPARK.format(14)], HIVE, QUIET),
    "Spark, split further": ([SPARK.format("13/region=eu"), SPARK.format("13/region=us")], HIVE, QUIET),
    "Spark's marker": ([SPARK.format(13), f"t/dt={DAY}/_SUCCESS", SPARK.format(14)], HIVE, {"marker": "_SUCCESS"}),
    "Spark's marker at the root": ([SPARK.format(13), SPARK.format(14), "t/_SUCCESS"], HIVE, {"marker": "_SUCCESS"}),
    "an older job's marker": ([SPARK.format(13), "t/_SUCCESS", SPARK.format(14)], HIVE, QUIET),
    "a marker of its own name": ([f"t/dt={DAY}/a.csv", f"t/dt={DAY}/DONE"], HIVE, {"marker": "DONE"}),
    "a manifest": (
        [f"t/dt={DAY}/a.csv", f"t/dt={DAY}/_SUCCESS", f"t/dt={DAY}/manifest.json"],
        HIVE,
        {"manifest": "manifest.json"},
    ),
}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


def land(names):
    for index, name in enumerate(names):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"id": [index]}), path)
        elif name.endswith("manifest.json"):
            path.write_text(MANIFEST)
        else:
            text = f"id\n{index}\n" if ".csv" in name else f'{{"id": {index}}}\n'
            path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        os.utime(path, (time.time() - 3600 + index,) * 2)


def drafted(sample, *options):
    """Init's report, and the input that it wrote."""
    result = cli("init", sample, *options, "--json")
    assert result.code == 0, result.err
    text = Path(result.json["contract"]).read_text()
    assert "It cannot catch" in text
    (dependency,) = yaml.safe_load(text)["dependencies"]
    del dependency["name"]
    return result.json, dependency


def passes(report):
    return cli("check", report["contract"], "-p", report["partition"]).code == 0


@pytest.mark.parametrize("feed", FEEDS)
def test_a_file_its_folder_and_the_root_give_one_proof_that_the_sample_passes(feed):
    names, path, keys = FEEDS[feed]
    land(names)
    file = Path(names[0])
    for index, sample in enumerate(dict.fromkeys((file, file.parent, Path(file.parts[0])))):
        report, dependency = drafted(sample, "--name", f"feed{index}")
        assert dependency == {"path": path, **keys}
        assert (report["partition"], report["waits_for"]) == (f"{DAY}T14" if "%H" in path else DAY, [])
    assert passes(report)


@pytest.mark.parametrize(
    ("names", "grain"),
    [
        (["t/2025-09-13/00/a.csv", "t/2025-09-13/01/a.csv"], "day"),
        (vendor("01.csv", "02.csv"), "week"),
        (vendor("13.csv", "13.csv.done"), "hour"),
    ],
)
def test_a_grain_that_the_feed_does_not_have_is_refused(names, grain):
    land(names)
    result = cli("init", names[0], "--grain", grain)
    assert (result.code, list(Path().glob("*.yaml"))) == (2, [])
    assert "does not fit --grain" in " ".join(result.err.split())


def test_a_month_may_be_named_by_its_first_day():
    land(["in/rates_20250801.csv", "in/rates_20250901.csv"])
    report, dependency = drafted("in", "--grain", "month")
    assert dependency["path"] == "in/rates_{start:%Y%m01}.csv"
    assert passes(report)


def test_a_marker_that_the_producer_has_stopped_writing_is_not_proposed():
    land([SPARK.format(13), f"t/dt={DAY}/_SUCCESS", SPARK.format(14), SPARK.format(15)])
    assert drafted(f"t/dt={DAY}")[0]["proof"] == QUIET


def test_folders_for_years_and_months_move_with_the_date():
    land(["in/2025/09/orders_20250913.csv"])
    report, _ = drafted("in/2025/09")
    assert (report["path"], passes(report)) == (f"{Path.cwd()}/in/{{start:%Y/%m}}/orders_{{start:%Y%m%d}}.csv", True)


def test_a_sample_that_does_not_pass_yet_says_why():
    land([KAFKA.format(14, 0)])
    result = cli("init", "topics/t")
    assert (result.code, Path("t.yaml").exists()) == (0, True)
    assert f"{DAY}T14 does not pass yet" in result.out + result.err


def test_an_undated_folder_keeps_its_own_marker_and_gets_no_other():
    land(["with/a.csv", "with/_SUCCESS", "without/a.csv", "without/b.csv"])
    assert [drafted(each)[0]["proof"] for each in ("with", "without")] == [{"marker": "_SUCCESS"}, QUIET]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["in/20250913_orders.csv", "in/20250913_refunds.csv"], "several feeds"),
        ([f"in/a/dt={DAY}/a.csv", f"in/b/dt={DAY}/a.csv"], "several feeds"),
        ([f"in/dt={DAY}/a.csv", "in/.hoodie/hoodie.properties"], "a Hudi table"),
    ],
)
def test_what_cannot_be_told_is_refused(names, message):
    land(names)
    result = cli("init", "in")
    assert (result.code, list(Path().glob("*.yaml"))) == (2, [])
    assert message in result.err


def publishes(report):
    return cli("publish", report["contract"], "-p", report["partition"], "--json").json["rows"]


def test_a_delta_table_is_profiled_from_its_committed_rows(producer):
    table = producer("delta")
    table.append(events(1, 2, 3))
    table.overwrite(events(4, 5))
    table.append(events(6, day=NEXT_DAY))
    keys = {"path": "lake/events", "table_format": "delta", "partition_column": "dt"}
    report, dependency = drafted(f"lake/events/dt={DAY}")
    assert (dependency, report["partition"], report["rows"], publishes(report)) == (keys, DAY, 2, 2)
    report, dependency = drafted("lake/events", "--name", "whole")
    assert (dependency, report["partition"], report["waits_for"]) == (keys, NEXT_DAY, [])


@pytest.mark.parametrize(
    ("row", "by", "keys", "partition"),
    [
        (
            {"year": 2025, "month": 9, "day": 13},
            ["year", "month", "day"],
            {"path": "lake/events/year={start:%Y}/month={start:%m}/day={start:%d}"},
            DAY,
        ),
        ({"d": DAY, "hour": 7}, ["d", "hour"], {"path": "lake/events/d={start:%Y-%m-%d}/hour={start:%H}"}, f"{DAY}T07"),
        ({"shop": "eu", "d": 20250913}, ["shop", "d"], {"partition_column": "d"}, DAY),
        ({"at": events(1)["ts"][0].as_py()}, [], {"partition_column": "at"}, DAY),
        ({"name": "a"}, [], {"partitioning": {"grain": "none"}}, None),
    ],
)
def test_a_tables_own_columns_select_its_partitions(producer, row, by, keys, partition):
    rows = pa.Table.from_pylist([{"id": 1} | row])
    producer("delta", by, rows.schema).append(rows)
    report, dependency = drafted("lake/events")
    assert dependency == {"path": "lake/events", "table_format": "delta"} | keys
    assert (report["partition"], report["rows"], report["waits_for"]) == (partition or report["partition"], 1, [])


def test_an_iceberg_table_needs_its_hint_or_its_catalog(producer):
    table = producer("iceberg")
    table.append(events(1, 2))
    assert "Add --catalog" in cli("init", "lake/events").err
    report, dependency = drafted("lake/events", "--catalog", "lake", "--table", table.name)
    assert (dependency, passes(report)) == (table.keys | {"partition_column": "dt"}, True)

    Path("lake/events/metadata/version-hint.text").write_text(Path(table.table.metadata_location).name)
    report, dependency = drafted(f"lake/events/data/dt={DAY}", "--name", "hinted")
    assert dependency == {"path": "lake/events", "table_format": "iceberg", "partition_column": "dt"}
    assert publishes(report) == 2
