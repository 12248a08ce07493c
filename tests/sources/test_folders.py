"""Evidence from real folders."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import check, publish, read
from tests.support.project import DAY, ORDERS, orders, set_time

MARKED = {"name": "orders", "path": ORDERS["path"], "marker": "_SUCCESS"}
FOLDER = f"landing/orders/dt={DAY}"
TEN = datetime(2025, 9, 14, 10, tzinfo=UTC)


def found(project, *dependencies, key=DAY):
    report = check(project.contract(dependencies=dependencies or [ORDERS]), key)
    reasons = [reason for each in report.inputs for finding in each.findings for reason in finding.reasons]
    return report.verdict, [reason.code for reason in reasons], " ".join(reason.message for reason in reasons)


@pytest.mark.parametrize(
    ("count", "manifest", "verdict", "codes"),
    [
        (80, {}, "PASS", []),
        (80, {"partition": "2025-09-12"}, "BLOCK", ["wrong_partition"]),
        (80, {"state": "LOADING"}, "BLOCK", ["incomplete"]),
        (50, {"rows": 80}, "BLOCK", ["row_mismatch"]),
        (80, {"files": [{"path": "part-0.csv", "size": 1}]}, "BLOCK", ["version_mismatch"]),
        (80, {"files": [{"path": "part-0.csv"}, {"path": "../other.csv"}]}, "BLOCK", ["version_mismatch"]),
        (80, {"version": ...}, "UNKNOWN", ["no_version"]),
        (0, {"rows": ...}, "UNKNOWN", ["no_expected_rows"]),
        (0, {}, "PASS", []),
        (80, {"rows": "80", "state": " complete", "version": 7, "files": ["./part-0.csv"]}, "PASS", []),
        (1, {"rows": True}, "UNKNOWN", ["manifest_unreadable"]),
        (80, {"rows": -80}, "UNKNOWN", ["manifest_unreadable"]),
    ],
)
def test_a_manifest_is_held_against_the_files(project, count, manifest, verdict, codes):
    project.write(f"{FOLDER}/part-0.csv", orders(count))
    fields = {"partition": DAY, "state": "COMPLETE", "version": "v1", "rows": count} | manifest
    project.write(f"{FOLDER}/_manifest.json", json.dumps({k: v for k, v in fields.items() if v is not ...}))
    assert found(project)[:2] == (verdict, codes)


@pytest.mark.parametrize("content", ['{"partition": "2025-', "", "[]", "[" * 100_000, b"\xff\xfe\xfd"], ids=range(5))
def test_a_broken_manifest_is_unknown_and_never_missing(project, content):
    project.land(orders(80))
    project.write(f"{FOLDER}/_manifest.json", content)
    assert found(project)[:2] == ("UNKNOWN", ["manifest_unreadable"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.parquet", b"PAR1 cut"),
        ("a.parquet", b""),
        ("a.csv", 'id,x\n1,"open'),
        ("a.jsonl", '{"id": 1}\n{"id'),
        ("a.xlsx", b"PK"),
    ],
)
def test_an_unreadable_data_file_is_unknown_and_named(project, name, content):
    project.land(orders(80))
    project.write(f"{FOLDER}/{name}", content)
    verdict, codes, message = found(project)
    assert (verdict, codes) == ("UNKNOWN", ["data_unreadable"])
    assert name in message


def test_one_blocked_input_and_one_unreadable_keep_both_reasons(project):
    project.land(orders(80), state="LOADING")
    project.write(f"refunds/{DAY}/_manifest.json", "{")
    refunds = ORDERS | {"name": "refunds", "path": "refunds/{partition}"}
    assert found(project, ORDERS, refunds)[:2] == ("BLOCK", ["incomplete", "manifest_unreadable"])


def test_files_that_the_manifest_does_not_list_are_not_in_the_snapshot(project):
    project.land(orders(3), files=[{"path": "part-0.csv"}])
    project.write(f"{FOLDER}/leftover.csv", orders(9, start=100))
    assert publish(project.contract(dependencies=[ORDERS]), DAY).rows == 3


def test_a_marker_passes_with_an_unverified_count_until_a_file_is_newer(project):
    folder = project.land(orders(80), marker=True)
    set_time(folder / "_SUCCESS", TEN)
    set_time(folder / "part-0.csv", TEN)
    (snapshot,) = check(project.contract(dependencies=[MARKED]), DAY).inputs[0].snapshots
    assert (snapshot.rows, snapshot.verified) == (80, False)

    set_time(folder / "part-0.csv", TEN + timedelta(minutes=2))
    assert found(project, MARKED)[:2] == ("BLOCK", ["stale_marker"])


def test_without_a_marker_the_message_counts_the_files_and_names_it(project):
    for name in ("a.csv", "b.csv", ".a.csv.crc", "_temporary/0/c.csv"):
        project.write(f"{FOLDER}/{name}", orders(1))
    verdict, codes, message = found(project, MARKED)
    assert (verdict, codes) == ("BLOCK", ["missing"])
    assert "2 data files" in message and f"dt={DAY}/_SUCCESS" in message


def test_all_of_2500_files_are_in_the_snapshot(project):
    for index in range(2500):
        project.write(f"{FOLDER}/part-{index}.csv", f"id\n{index}\n")
    project.write(f"{FOLDER}/_SUCCESS", "")
    assert check(project.contract(dependencies=[MARKED]), DAY).inputs[0].snapshots[0].rows == 2500


def test_a_folder_whose_name_only_starts_with_the_wanted_one_does_not_count(project):
    project.land(orders(80), marker=True)
    unpadded = MARKED | {"path": "landing/orders/dt={start:%Y-%m-%-d}"}
    assert found(project, unpadded, key="2025-09-01")[:2] == ("BLOCK", ["missing"])


def test_a_single_file_has_its_marker_beside_it(project):
    project.write(f"drop/orders_{DAY}.csv", orders(3))
    project.write("drop/orders_2025-09-12.csv", orders(9))
    single = {"name": "orders", "path": "drop/orders_{partition}.csv", "marker": "orders_{partition}.done"}
    assert found(project, single)[:2] == ("BLOCK", ["missing"])
    project.write(f"drop/orders_{DAY}.done", "")
    assert publish(project.contract(dependencies=[single]), DAY).rows == 3


def test_folders_below_the_partition_become_columns(project):
    for country in ("DE", "a%2Fb"):
        (folder := project.root / FOLDER / f"country={country}").mkdir(parents=True)
        pq.write_table(pa.table({"id": [1]}), folder / "part-0.parquet")
    project.write(f"{FOLDER}/_SUCCESS", "")
    publish(contract := project.contract(dependencies=[MARKED]), DAY)
    assert read(contract, DAY).table["country"].to_pylist() == ["DE", "a/b"]


def test_freshness_counts_back_from_the_end_of_the_output_partition(project):
    manifest = project.land(orders(3), "all", "landing/rates") / "_manifest.json"
    rates = {
        "name": "rates",
        "path": "landing/rates",
        "manifest": manifest.name,
        "partitioning": "none",
        "freshness": "24h",
    }
    set_time(manifest, datetime(2025, 9, 13, tzinfo=UTC))
    assert found(project, rates)[0] == "PASS"
    assert found(project, rates, key="2025-09-14")[:2] == ("BLOCK", ["too_old"])
