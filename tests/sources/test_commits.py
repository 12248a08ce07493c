"""Only files that their producer has committed are read: as an input, as a `source` and by `adopt`."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.errors import AccessError, InputError, SourceError
from airflow_readiness_provider.publishing.publish import Request
from airflow_readiness_provider.publishing.publish import publish as publish_request
from tests.support.project import DAY, cli, orders, set_time
from tests.support.waiting import outcome, parquet, report_on

NEXT = "2025-09-14"
JOB, RETRY = "8fdbfbcd-28c6-4682-8198-047d29cad52d", "0c0ffee0-28c6-4682-8198-047d29cad52d"
OWN = f"t/data/dt={DAY}"
MARKED = {"name": "orders", "path": "t/data/dt={partition}", "marker": "_SUCCESS"}


@pytest.fixture
def put(project):
    """Writes a file, a second later than the one before."""
    written = []

    def write(name, content=""):
        written.append(project.write(name, json.dumps(content) if isinstance(content, dict) else content))
        set_time(written[-1], datetime(2025, 9, 14, tzinfo=UTC) + timedelta(seconds=len(written)))

    return write


@pytest.fixture
def contract(project):
    return project.contract(dependencies=[MARKED])


def ids(contract):
    return sorted(read(contract, DAY).table["id"].to_pylist())


def snapshot(contract):
    return check(contract, DAY).inputs[0].snapshots[0]


@pytest.mark.parametrize(
    ("filenames", "expected"),
    [
        ([f"/lake/t/dt={NEXT}/part-0.csv"], "BLOCK missing"),
        ([f"/lake/t/dt={DAY}0/part-0.csv"] * 99, "BLOCK missing"),
        ([], "BLOCK missing"),
        ([f"/lake/t/dt={NEXT}/part-0.csv"] * 100, "weak"),
        (None, "weak"),
        ([f"/lake/t/dt={NEXT}/part-0.csv", f"/lake/t/dt={DAY}/part-0.csv"], "named"),
        ([f"abfs://box@account/copied/dt%3D{DAY}/country=DE/part-0.csv"], "named"),
    ],
)
@pytest.mark.parametrize("marker", ["_SUCCESS", "../_SUCCESS"])
def test_a_root_marker_counts_unless_its_list_rules_the_partition_out(project, put, marker, filenames, expected):
    contract = project.contract(dependencies=[MARKED | {"marker": marker}])
    put(f"{OWN}/part-0.csv", orders(3))
    put("t/data/_SUCCESS", "" if filenames is None else {"filenames": filenames})
    found = outcome(check(contract, DAY))
    if found == "PASS":
        found = "weak" if "another partition's job" in (snapshot(contract).weakness or "") else "named"
    assert found == expected


def test_a_pin_outlasts_the_next_days_marker_and_still_notices_a_change(contract, put):
    put(f"{OWN}/part-0.csv", orders(3))
    put("t/data/_SUCCESS", {"filenames": [f"/t/data/dt={DAY}/part-0.csv"]})
    pins = check(contract, DAY).pins
    put("t/data/_SUCCESS", {"filenames": [f"/t/data/dt={NEXT}/part-0.csv"]})
    context = open_asset(contract)
    assert publish_request(context, context.partition(DAY), Request(pins=pins)).rows == 3
    assert status(contract, DAY).stale is False
    put(f"{OWN}/part-1.csv", orders(1))
    assert status(contract, DAY).stale


@pytest.mark.parametrize(
    "leftover",
    [
        f"t/data/_temporary/0/task_1/dt={DAY}/part-1-{JOB}.csv",
        f"t/data/__magic_job-7/tasks/attempt_1/__base/dt={DAY}/part-1-{JOB}.csv.pending",
        f"t/data/.spark-staging-{JOB}/dt={DAY}/part-1-{JOB}.csv",
        f"{OWN}/_temporary/0/task_1/part-1-{JOB}.csv",
    ],
)
def test_a_half_done_commit_is_not_read_until_a_retry_has_replaced_it(project, contract, put, leftover):
    put(leftover, orders(1, start=1))
    put(f"{OWN}/part-0-{JOB}.csv", orders(1))
    put("t/data/_SUCCESS")
    assert outcome(check(contract, DAY)) == "BLOCK incomplete"
    with pytest.raises(InputError, match=f"has not committed .*part-1-{JOB}"):
        publish(contract, DAY, source=project.root / OWN)

    (project.root / OWN / f"part-0-{JOB}.csv").unlink()
    put(f"{OWN}/part-0-{RETRY}.csv", orders(2))
    put("t/data/_SUCCESS")
    assert publish(contract, DAY).rows == publish(contract, DAY, source=project.root / OWN).rows == 2


def test_leftovers_of_another_day_or_beside_the_folders_own_marker_change_nothing(contract, put):
    put(f"{OWN}/part-0.csv", orders(3))
    put("t/data/_SUCCESS")
    put(f"t/data/_temporary/0/task_1/dt={NEXT}/part-1.csv", orders(1))
    assert snapshot(contract).rows == 3
    put(f"{OWN}/_temporary/0/task_1/part-1.csv", orders(1))
    assert outcome(check(contract, DAY)) == "BLOCK incomplete"
    put(f"{OWN}/_SUCCESS")
    assert (snapshot(contract).rows, snapshot(contract).weakness) == (3, None)


@pytest.mark.parametrize(
    ("sign", "kind"),
    [
        (f"{OWN}/_delta_log/00000000000000000000.json", "Delta"),
        ("t/data/_delta_log/00000000000000000000.json", "Delta"),
        ("t/data/_spark_metadata/0", "Spark stream"),
        ("t/data/.hoodie/hoodie.properties", "Hudi"),
        (f"{OWN}/.hoodie_partition_metadata", "Hudi"),
        (f"t/metadata/00001-{JOB}.metadata.json", "Iceberg"),
    ],
)
def test_the_folder_of_a_table_with_a_log_is_refused(project, contract, put, sign, kind):
    put(f"{OWN}/part-0.csv", orders(3))
    put(f"{OWN}/part-1.csv", orders(3))
    put(f"{OWN}/_SUCCESS")
    pins, context = check(contract, DAY).pins, open_asset(contract)
    put(sign, "{}")
    for attempt in (
        lambda: check(contract, DAY),
        lambda: publish_request(context, context.partition(DAY), Request(pins=pins)),
        lambda: publish(project.contract(name="other"), DAY, source=project.root / OWN),
        lambda: publish(project.contract(name="other"), DAY, source=project.root / OWN / "*.csv"),
    ):
        with pytest.raises(InputError, match=f"{kind}.*removed and uncommitted files"):
            attempt()
    for arguments in (["t"], ["t/data"], [MARKED["path"]], [MARKED["path"], "-p", DAY]):
        result = cli("adopt", contract.file, "--from", project.root / arguments[0], *arguments[1:])
        assert (result.code, kind in result.err) == (2, True), result
    assert status(contract, DAY).state == "unavailable"

    fields = {"partition": DAY, "state": "COMPLETE", "version": "1", "rows": 3, "files": ["part-1.csv"]}
    put(f"{OWN}/_manifest.json", fields)
    listed = {"name": "orders", "path": MARKED["path"], "manifest": "_manifest.json"}
    assert publish(project.contract(dependencies=[listed]), DAY).rows == 3


def test_a_table_beside_the_files_or_a_closed_parent_does_not_stop_them(project, contract, put, monkeypatch):
    put("t/data/other/_delta_log/0.json", "{}")
    put("t/metadata/notes.metadata.json", "{}")
    put(f"{OWN}/part-0.csv", orders(3))
    put(f"{OWN}/_SUCCESS")
    assert publish(contract, DAY, source=project.root / "t/data/dt=*/*.csv").rows == 3

    def deny(*arguments):
        raise AccessError("denied")

    monkeypatch.setattr(LocalFiles, "folders", deny)
    assert snapshot(contract).rows == 3


def test_of_a_databricks_folder_only_committed_files_are_read(project, contract, put):
    def part(transaction, index=0):
        return f"part-0000{index}-tid-{transaction}-{JOB}-1-c000.csv"

    put(f"{OWN}/{part(1)}", orders(1))
    put(f"{OWN}/{part(2)}", orders(1, start=10))
    put(f"{OWN}/_SUCCESS")
    plain = snapshot(contract).fingerprint
    put(f"{OWN}/_started_2")
    put(f"{OWN}/_committed_2", {"added": [part(2)], "removed": []})
    assert snapshot(contract).fingerprint == plain

    put(f"{OWN}/{part(3)}", orders(1, start=20))
    put(f"{OWN}/{part(3, 1)}", orders(1, start=30))
    put(f"{OWN}/_committed_3", {"added": [part(3)], "removed": [part(2)]})
    put(f"{OWN}/_committed_vacuum9", {"added": [], "removed": ["_committed_1"]})
    put(f"{OWN}/_SUCCESS")
    put(f"{OWN}/_started_4")
    put(f"{OWN}/{part(4)}", "id,amount\n40")
    publish(contract, DAY)
    publish(copied := project.contract(name="copied"), DAY, source=project.root / OWN)
    assert cli("adopt", (adopted := project.contract(name="adopted")).file, "--from", project.root / "t/data").code == 0
    assert ids(contract) == ids(copied) == ids(adopted) == [0, 20]


@pytest.mark.parametrize(("name", "content"), [("_committed_2", '{"added": ["par'), ("stray.csv", "id\n1\n")])
def test_a_databricks_folder_that_does_not_tell_what_is_committed_is_not_read(project, contract, put, name, content):
    put(f"{OWN}/part-0.csv", orders(3))
    put(f"{OWN}/_committed_1", {"added": ["part-0.csv"], "removed": []})
    put(f"{OWN}/{name}", content)
    put(f"{OWN}/_SUCCESS")
    assert outcome(check(contract, DAY)) == "UNKNOWN data_unreadable"
    with pytest.raises(InputError, match=name):
        publish(contract, DAY, source=project.root / OWN)


def test_a_databricks_commit_that_lacks_a_file_is_not_read(project, contract, put):
    put(f"{OWN}/part-0.csv", orders(3))
    put(f"{OWN}/_committed_1", {"added": ["part-0.csv", "part-1.csv"], "removed": []})
    put(f"{OWN}/_SUCCESS")
    assert outcome(check(contract, DAY)) == "UNKNOWN data_unreadable"
    with pytest.raises(InputError, match=r"lists part-1\.csv, which is not there"):
        publish(contract, DAY, source=project.root / OWN)


def test_a_copy_that_hadoop_has_not_finished_is_not_read_whatever_its_kind(project, contract, put):
    put(f"{OWN}/part-0.csv._COPYING_", "id\n1\n")
    put(f"{OWN}/_SUCCESS")
    source = {"path": str(project.root / OWN), "format": {"kind": "csv"}}
    with pytest.raises(InputError, match="Hadoop has not finished"):
        publish(project.contract(name="copied"), DAY, source=source)


def test_a_table_above_a_partition_is_found_on_s3(lake):
    lake.put(f"events/dt={DAY}/hour=1/part-0.parquet", parquet(3))
    lake.put("events/_SUCCESS")
    nested = lake.input(path=f"{lake.path}/hour=1", marker="_SUCCESS")
    assert outcome(report_on(nested)) == "PASS"
    lake.put("events/_delta_log/00000000000000000000.json")
    with pytest.raises(InputError, match=f"s3://{lake.bucket}/events is a Delta table"):
        report_on(nested)


def test_a_parent_that_could_not_be_listed_for_one_partition_is_not_taken_as_empty_for_the_next(project, monkeypatch):
    def fail(*arguments):
        raise SourceError("timed out")

    for day in ("2025-09-12", DAY):
        project.land(orders(1), day, marker=True)
    two_days = {"name": "orders", "path": "landing/orders/dt={partition}", "marker": "_SUCCESS", "lookback": "1d"}
    monkeypatch.setattr(LocalFiles, "folders", fail)
    (report,) = check(project.contract(dependencies=[two_days]), DAY).inputs
    assert [each.verdict for each in report.findings] == ["UNKNOWN", "UNKNOWN"]
