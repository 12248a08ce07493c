"""Evidence on S3, against MinIO."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.backends.s3.files import S3Files
from airflow_readiness_provider.errors import AccessError, SourceError
from tests.support.processes import free_port
from tests.support.project import DAY
from tests.support.waiting import outcome, parquet, report_on

FOLDER = f"events/dt={DAY}"
SPARK = Path(__file__).parents[1] / "data" / "spark_output"


def fail(*arguments):
    raise SourceError("timed out")


@pytest.mark.parametrize(
    ("landed", "expected"),
    [
        ({}, "PASS"),
        ({"partition": "2025-09-12"}, "BLOCK wrong_partition"),
        ({"state": "LOADING"}, "BLOCK incomplete"),
        ({"count": 50, "rows": 80}, "BLOCK row_mismatch"),
        ({"files": [{"path": "part-0.parquet", "size": 1}]}, "BLOCK version_mismatch"),
        ({"files": ["part-0.parquet", "part-1.parquet"]}, "BLOCK version_mismatch"),
        ({"key": "2025-09-12"}, "BLOCK missing"),
        ({"count": 0, "rows": ...}, "UNKNOWN no_expected_rows"),
        ({"version": ...}, "UNKNOWN no_version"),
        ({"count": 0}, "PASS"),
    ],
)
def test_a_manifest_is_held_against_the_objects(lake, landed, expected):
    lake.land(**landed)
    assert outcome(report_on(lake.input())) == expected


@pytest.mark.parametrize(
    ("broken", "landed", "expected"),
    [
        ("stat", {}, "UNKNOWN manifest_unreadable"),
        ("list", {}, "UNKNOWN data_unreadable"),
        ("count_rows", {}, "UNKNOWN data_unreadable"),
        ("list", {"partition": "2025-09-12", "state": "LOADING"}, "BLOCK wrong_partition incomplete data_unreadable"),
        ("count_rows", {"state": "LOADING"}, "BLOCK incomplete"),
    ],
)
def test_a_failed_request_hides_no_other_evidence(lake, monkeypatch, broken, landed, expected):
    lake.land(**landed)
    monkeypatch.setattr(S3Files, broken, fail)
    assert outcome(report_on(lake.input())) == expected


def test_a_server_that_is_down_is_unknown_and_a_blocked_input_outranks_it(lake, minio, monkeypatch):
    once = {"retries": {"total_max_attempts": 1}}
    extra = {"endpoint_url": f"http://127.0.0.1:{free_port()}", "config_kwargs": once}
    monkeypatch.setenv("AIRFLOW_CONN_DOWN", minio.connection(extra=extra))
    found = outcome(report_on(lake.input(), lake.input(conn_id="down")))
    assert found == "BLOCK missing manifest_unreadable data_unreadable"


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"conn_id": "wrong"}, "is denied"),
        ({"conn_id": "absent"}, "no Airflow connection"),
        ({"path": "s3://no-such-bucket/dt={partition}", "marker": "_SUCCESS"}, "bucket .* does not exist"),
    ],
)
def test_what_waiting_cannot_mend_is_an_error(lake, minio, monkeypatch, fields, said):
    monkeypatch.setenv("AIRFLOW_CONN_WRONG", minio.connection(password="not-the-secret"))
    with pytest.raises(AccessError, match=said) as caught:
        report_on(lake.input(**fields))
    assert "not-the-secret" not in str(caught.value)


def test_a_marker_must_come_after_the_data(lake):
    events = lake.input(marker="_SUCCESS")
    lake.put(f"{FOLDER}/part-0.parquet", parquet(3))
    lake.put(f"{FOLDER}/part-1.parquet", parquet(4))
    assert (
        f"2 data files are there, but the marker s3://{lake.bucket}/{FOLDER}/_SUCCESS" in report_on(events).describe()
    )

    lake.put(f"{FOLDER}/_SUCCESS")
    (snapshot,) = report_on(events).inputs[0].snapshots
    assert (snapshot.rows, snapshot.verified) == (7, False)

    time.sleep(0.01)
    lake.put(f"{FOLDER}/part-2.parquet", b"half a file")
    assert outcome(report_on(events)) == "BLOCK stale_marker"


def test_a_marker_alone_proves_no_empty_partition(lake):
    lake.put(f"{FOLDER}/_SUCCESS")
    assert outcome(report_on(lake.input(marker="_SUCCESS"))) == "UNKNOWN unproven_empty"


def test_a_folder_is_not_found_by_the_start_of_its_name(lake):
    lake.land()
    path = f"s3://{lake.bucket}/events/dt={{start:%Y-%m-}}1"
    assert outcome(report_on(lake.input(path=path))) == "BLOCK missing"


def test_every_page_of_a_listing_is_in_the_snapshot(lake, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: lake.put(f"{FOLDER}/part-{index}.parquet"), range(2500)))
    lake.put(f"{FOLDER}/_SUCCESS")
    monkeypatch.setattr(S3Files, "count_rows", lambda *arguments: 1)
    assert report_on(lake.input(marker="_SUCCESS")).inputs[0].snapshots[0].rows == 2500


def test_an_s3a_marker_lists_only_some_files_but_those_must_exist(lake):
    names, one = [f"{FOLDER}/part-{index:03}.parquet" for index in range(150)], parquet(1)
    for name in names:
        lake.put(name, one)
    marker = {"committer": "magic", "filenames": [f"/{name}" for name in names[:100]]}
    events = lake.input(marker="_SUCCESS", path=lake.path.replace("s3://", "s3a://"))
    lake.put(f"{FOLDER}/_SUCCESS", marker)
    assert report_on(events).inputs[0].snapshots[0].rows == 150

    lake.delete(names[7])
    assert outcome(report_on(events)) == "BLOCK version_mismatch"
    lake.put(f"{FOLDER}/_SUCCESS", marker | {"success": False})
    assert outcome(report_on(events)) == "BLOCK incomplete"


def test_the_marker_of_a_spark_write_proves_only_the_partitions_that_it_made(lake):
    for path in sorted((each for each in SPARK.rglob("*") if each.is_file()), key=lambda each: each.name == "_SUCCESS"):
        lake.put(f"events/{path.relative_to(SPARK)}", path.read_bytes())
    reports = [report_on(lake.input(marker="_SUCCESS"), key=f"2026-01-0{day}") for day in (1, 2, 3)]
    assert list(map(outcome, reports)) == ["PASS", "PASS", "BLOCK missing"]
    assert sum(each.inputs[0].snapshots[0].rows for each in reports[:2]) == 100


@pytest.mark.parametrize(
    ("place", "days", "meta", "expected"),
    [
        ("manifest", [DAY], {"record_count": 80}, "PASS"),
        ("manifest", [DAY], {"record_count": 81}, "BLOCK row_mismatch"),
        ("manifest", [DAY], {"record_count": 80, "content_length": 5}, "BLOCK version_mismatch"),
        ("manifest", [DAY], {}, "UNKNOWN no_expected_rows"),
        ("../manifest", ["2025-09-12", DAY], {"record_count": 80}, "PASS"),
        ("../manifest", ["2025-09-12"], {"record_count": 80}, "BLOCK wrong_partition"),
    ],
)
def test_a_redshift_manifest(lake, place, days, meta, expected):
    lake.put(f"{FOLDER}/0000_part_00.parquet", parquet(80))
    lake.put(f"{FOLDER}/left_over.parquet", parquet(5))
    entries = [{"url": f"s3://{lake.bucket}/events/dt={day}/0000_part_00.parquet", "meta": meta} for day in days]
    lake.put("events/manifest" if ".." in place else f"{FOLDER}/manifest", {"entries": entries})
    assert outcome(report_on(lake.input(manifest=place))) == expected


def test_a_long_footer_is_read_and_a_cut_file_is_unknown(lake):
    pq.write_table(pa.table({f"column_{index}": [1, 2] for index in range(900)}), wide := io.BytesIO())
    assert int.from_bytes(wide.getvalue()[-8:-4], "little") > 65_536
    lake.land(rows=2)
    lake.put(f"{FOLDER}/part-0.parquet", wide.getvalue())
    assert outcome(report_on(lake.input())) == "PASS"
    lake.put(f"{FOLDER}/part-0.parquet", wide.getvalue()[:-100])
    assert outcome(report_on(lake.input())) == "UNKNOWN data_unreadable"


def test_a_contract_reads_pinned_csv_and_goes_stale_when_the_real_day_arrives(lake, project):
    contract = project.contract(dependencies=[lake.input(name="events", on_late="previous", max_age="2d")])
    lake.land("2025-09-12", count=5)
    assert publish(contract, DAY, past_deadline=True).degraded
    assert not status(contract, DAY).stale

    lake.put(f"{FOLDER}/part.csv", b"id,amount\n1,2\n3,4\n")
    lake.put(f"{FOLDER}/_manifest.json", {"partition": DAY, "state": "COMPLETE", "version": "v1", "rows": 2})
    assert status(contract, DAY).stale
    publish(contract, DAY)
    assert (status(contract, DAY).state, read(contract, DAY).table["id"].to_pylist()) == ("normal", [1, 3])


def test_files_on_s3_can_be_the_rows_to_publish(lake, project):
    lake.land(count=7)
    assert publish(project.contract(), DAY, source={"path": lake.path, "conn_id": "lake"}).rows == 7
