"""`adopt` finds the partitions of each layout, and loses no row."""

from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider.errors import InputChangedError
from airflow_readiness_provider.publishing.adopt import Existing, adopt
from airflow_readiness_provider.schema.rows import FrameRows
from tests.support.project import DAY, ORDERS, orders

NEXT_DAY = "2025-09-14"
on_folder = pytest.mark.parametrize("backend", ["folder"], indirect=True)


def statuses(result):
    return {each["partition"]: each["status"] for each in result.lines}


@on_folder
@pytest.mark.parametrize("layout", ["old/{partition}.csv", "old/day_{partition}/part.csv"])
def test_keys_are_found_in_paths(stored_asset, project, layout):
    asset = stored_asset()
    for key, count in ((DAY, 1), (NEXT_DAY, 2)):
        project.write(layout.format(partition=key), orders(count))
    assert asset.cli("adopt", "--from", project.root / layout.removesuffix("/part.csv")).code == 0
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([0], [0, 1])


@on_folder
def test_another_pattern_needs_a_range_whose_gaps_are_reported(stored_asset, project):
    asset, source = stored_asset(), project.root / "old/{start:%Y/%m/%d}"
    project.write("old/2025/09/13/part.csv", orders(1))
    assert "cannot be listed" in asset.cli("adopt", "--from", source).err
    assert "holds none" in asset.cli("adopt", "--from", source, "-p", NEXT_DAY).err
    result = asset.cli("adopt", "--from", source, "-p", f"{DAY}..{NEXT_DAY}", "--json")
    assert (statuses(result), asset.kinds(NEXT_DAY)) == ({DAY: "adopted", NEXT_DAY: "absent"}, [])


@on_folder
@pytest.mark.parametrize(
    "values",
    [
        [DAY, DAY, NEXT_DAY],
        [20250913, 20250913, 20250914],
        [datetime(2025, 9, d, h) for d, h in [(13, 0), (13, 23), (14, 0)]],
    ],
)
def test_one_file_is_split_by_its_partition_column(stored_asset, project, values):
    asset, path = stored_asset(), project.root / "all.parquet"
    pq.write_table(pa.table({"id": [1, 2, 3], "dt": values}), path)
    assert statuses(asset.cli("adopt", "--from", path, "--json")) == {DAY: "adopted", NEXT_DAY: "adopted"}
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([1, 2], [3])


@on_folder
def test_rows_of_no_partition_are_not_left_behind_in_silence(stored_asset, project):
    asset, path = stored_asset(), project.write("all.csv", [{"id": 1, "dt": DAY}, {"id": 2, "dt": None}])
    refused = asset.cli("adopt", "--from", path)
    assert (refused.code, "under NULL" in refused.err, asset.kinds()) == (2, True, [])
    assert (asset.cli("adopt", "--from", path, "-p", DAY).code, asset.ids()) == (0, [1])
    assert "no column 'dt'" in asset.cli("adopt", "--from", project.write("plain.csv", orders(1))).err


@on_folder
def test_no_row_is_quarantined_and_gates_on_inputs_are_skipped(stored_asset, project):
    aside = {"expression": "violation_count(amount < 13) = 0", "on_failure": "quarantine", "max_share": 0.5}
    joined = {"sql": "select * from staged join orders using (id)"}
    asset = stored_asset(aside, "row_count = orders.row_count", joined, dependencies=[ORDERS])
    source = project.write(f"old/dt={DAY}/part.csv", orders(4)).parents[1]
    strict = asset.cli("adopt", "--from", source, "--strict", "--json")
    assert (strict.code, statuses(strict), asset.ids()) == (1, {DAY: "blocked"}, [])
    checks = asset.cli("adopt", "--from", source, "--json").json["checks"]
    assert ([each["status"] for each in checks], asset.ids()) == (["WARN", "SKIPPED", "SKIPPED"], [0, 1, 2, 3])
    assert asset.cli("status", "-p", DAY, "--json").json["stale"] is False


@on_folder
def test_rows_in_the_wrong_folder_block_and_a_short_copy_is_given_up(stored_asset, project):
    asset = stored_asset()
    source = project.write(f"old/dt={DAY}/part.csv", [{"id": 1, "dt": NEXT_DAY}]).parents[1]
    assert statuses(asset.cli("adopt", "--from", source, "--json")) == {DAY: "blocked"}
    with pytest.raises(InputChangedError, match="had 2 rows"):
        adopt(*asset.open(NEXT_DAY), Existing(lambda: FrameRows(pa.table({"id": [1]})), count=2))
    assert (asset.ids(), asset.stored(NEXT_DAY)) == ([], set())


@pytest.mark.parametrize(
    ("backend", "target"), [("folder", None), ("postgres", "view"), ("postgres", "table")], indirect=["backend"]
)
def test_a_table_is_adopted_whole_and_keeps_its_rows(stored_asset, database, target):
    database.run(f"create table old (id bigint, dt date); insert into old values (1, '{DAY}'), (2, '{NEXT_DAY}')")
    in_place = {"store": {"conn_id": "warehouse", "table": "old", "mode": "table"}} if target == "table" else {}
    asset = stored_asset(asset=in_place)
    result = asset.cli("adopt", "--table", "old", *([] if target else ["--conn-id", "warehouse"]), "--json")
    assert statuses(result) == {DAY: "adopted", NEXT_DAY: "adopted"}
    asset.publish([{"id": 9}])
    assert asset.cli("rollback", "-p", DAY).code == 0
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([1], [2])
    assert database.run("select id from old order by id") == [(1,), (2,)]
