"""Files without a marker: their number, a quiet time, and a later partition."""

import json
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import fsspec
import pytest

from airflow_readiness_provider import Dependency, publish, read, status
from airflow_readiness_provider.backends.s3.files import S3Files
from airflow_readiness_provider.errors import ContractError, InputError
from airflow_readiness_provider.files import source
from airflow_readiness_provider.partitioning.partitions import Partitioning
from tests.support.project import DAY, orders, set_time
from tests.support.waiting import outcome, parquet, report_on

NIGHT = datetime(2025, 9, 14, 2, tzinfo=UTC)
VENDOR = {"name": "orders", "path": "in/orders_{start:%Y%m%d}_*.csv", "file_count": 1}
HOURS = Partitioning(grain="hour")


def drop(project, name, rows, minute=0):
    set_time(project.write(f"in/{name}", rows), NIGHT + timedelta(minutes=minute))


def look(project, dependency, **options):
    return report_on(dependency | {"path": f"{project.root}/{dependency['path']}"}, **options)


def test_an_hour_passes_exactly_when_each_proof_that_is_given_holds(project, monkeypatch):
    """The rule is restated here from the files' hours and times alone."""
    layouts = ("dt={partition}", "{start:%Y/%m/%d/%H}", "{start:%H-%d-%m-%Y}", "flat/e_{start:%Y%m%d%H}_*.csv")
    first, seen = HOURS.parse("2025-12-31T21"), set()
    for seed in range(400):
        chance, layout = random.Random(seed), layouts[seed % 4]
        now = first.start + timedelta(minutes=chance.randrange(30, 400))
        monkeypatch.setattr(source, "utc_now", lambda now=now: now)
        proofs = {"file_count": chance.choice((1, 2)), "quiet_for": "20m", "next_partition": True}
        proofs = dict(chance.sample(sorted(proofs.items()), chance.randint(1, 3)))
        if "file_count" in proofs and chance.random() < 0.5:
            proofs["pick"] = "newest"
        times = {}
        for step in (0, *chance.sample(range(-2, 9), 2)):
            hour = HOURS.shift(first, step)
            ages = chance.sample(range(1, 90), chance.choice((0, 1, 1, 2, 2, 3, 4)))
            for age in ages:
                place = layout.format(partition=hour.key, start=hour.start)
                name = place.replace("*", str(age)) if "*" in place else f"{place}/{age}.csv"
                set_time(project.write(f"{seed}/{name}", orders(age)), now - timedelta(minutes=age))
            times.setdefault(hour, set()).update(ages)

        ages, count = sorted(times[first]), proofs.get("file_count")
        holds = {
            "file_count": count and (len(ages) % count == 0 if "pick" in proofs else len(ages) == count),
            "quiet_for": ages and ages[0] >= 20 and now - first.end >= timedelta(minutes=20),
            "next_partition": any(
                now - timedelta(minutes=age) >= first.end
                for hour, each in times.items()
                for age in each
                if first.start < hour.start <= now
            ),
            "pick": True,
        }
        report = look(project, {"path": f"{seed}/{layout}", **proofs}, key=first.key, partitioning="hour")
        assert report.ready == bool(ages and all(holds[each] for each in proofs)), (seed, report.describe())
        seen.update(outcome(report).split())
        if report.ready:
            (snapshot,) = report.inputs[0].snapshots
            assert (snapshot.rows, snapshot.verified) == (sum(ages[:count]), False)
    assert seen == {"PASS", "BLOCK", "missing", "incomplete", "too_many_files", "not_quiet", "not_moved_on"}


def test_a_second_delivery_makes_the_output_stale_and_is_named_or_picked(project):
    strict, lenient = (
        project.contract(name=name, dependencies=[VENDOR | keys])
        for name, keys in (("strict", {}), ("lenient", {"pick": "newest"}))
    )
    drop(project, "orders_20250913_zz.csv", orders(2))
    drop(project, "orders_20250912_aa.csv", orders(9), 5)
    assert [publish(each, DAY).rows for each in (strict, lenient)] == [2, 2]
    drop(project, "orders_20250913_aa.csv.filepart", orders(1), 9)
    assert not status(lenient, DAY).stale

    (project.root / "in/orders_20250913_aa.csv.filepart").unlink()
    drop(project, "orders_20250913_aa.csv", orders(3), 10)
    assert [status(each, DAY).stale for each in (strict, lenient)] == [True, True]
    assert "orders_20250913_aa.csv, orders_20250913_zz.csv" in publish(strict, DAY).message
    assert (publish(lenient, DAY).rows, read(strict, DAY).table.num_rows) == (3, 2)
    (project.root / "in/orders_20250913_zz.csv").unlink()
    assert not status(lenient, DAY).stale

    drop(project, "orders_20250913_bb.csv", orders(4), 10)
    assert "have the same time" in publish(lenient, DAY).message


@pytest.mark.parametrize(
    "name", ["o_b.csv.part", "o_b.csv.TMP", "o_b.csv._COPYING_", ".o_b.csv.inprogress.7f-3a", ".o_b.csv.x3GkQa"]
)
def test_a_file_under_its_temporary_name_blocks_until_a_later_transfer_replaces_it(project, name):
    quiet, counted = {"path": "in/{partition}", "quiet_for": "5m"}, {"path": "in/{partition}/o_*.csv", "file_count": 1}
    drop(project, f"{DAY}/o_a.csv", orders(2))
    drop(project, f"{DAY}/{name}", "id,amo", 1)
    assert [outcome(look(project, each)) for each in (quiet, counted)] == ["BLOCK incomplete"] * 2
    drop(project, f"{DAY}/o_a.csv", orders(2), 2)
    assert [outcome(look(project, each)) for each in (quiet, counted)] == ["BLOCK incomplete", "PASS"]
    drop(project, f"{DAY}/o_b.csv", orders(2), 3)
    assert look(project, quiet).inputs[0].snapshots[0].rows == 4


def test_a_hidden_file_that_is_no_transfer_does_not_block(project):
    for minute, name in enumerate(("a.csv", ".a.csv.crc", ".a.csv.SHA256", ".a.csv.backup", ".b.Report")):
        drop(project, f"{DAY}/{name}", "id\n1\n", minute)
    assert look(project, {"path": "in/{partition}", "quiet_for": "5m"}).ready


def test_a_later_partition_that_was_filled_before_this_one_ended_shows_nothing(project):
    stream = {"path": "in/{partition}", "next_partition": True}
    for day in (DAY, "2025-09-14", "2025-09-20"):
        drop(project, f"{day}/a.csv", orders(2), -121)
    assert outcome(look(project, stream)) == "BLOCK not_moved_on"
    drop(project, "2025-09-20/b.csv", orders(2), -120)
    assert look(project, stream).ready


@pytest.mark.parametrize("proof", [{"file_count": 1}, {"quiet_for": "5m"}, {"marker": "_SUCCESS"}])
@pytest.mark.parametrize(
    ("codes", "grain", "key", "old", "own"),
    [
        ("%m%d", "day", DAY, "2024-09-20T00", "2025-09-01T00"),
        ("%m", "month", "2025-09", "2024-10-02T00", "2025-09-01T00"),
        ("%Y/%d", "day", DAY, "2025-08-14T02", "2025-09-12T00"),
        ("%a", "day", DAY, "2025-09-07T02", "2025-09-12T00"),
        ("%H", "hour", f"{DAY}T05", "2025-09-12T07", "2025-09-13T04"),
    ],
)
def test_under_a_path_that_comes_again_an_earlier_partitions_file_blocks(project, proof, codes, grain, key, old, own):
    """The partition's own file passes, whether it is a little early or very late."""
    dependency = {"path": f"in/{{start:{codes}}}", **proof}
    folder = f"in/{Partitioning(grain=grain).parse(key).start:{codes}}"
    for written, expected in ((old, "BLOCK missing"), (own, "PASS"), ("2025-12-01T00", "PASS")):
        for name, content in (("a.csv", orders(2)), ("_SUCCESS", "")):
            set_time(project.write(f"{folder}/{name}", content), datetime.fromisoformat(written).replace(tzinfo=UTC))
        assert outcome(look(project, dependency, key=key, partitioning=grain)) == expected, written


def test_last_years_file_beside_this_years_is_named_unless_the_newest_is_picked(project):
    set_time(project.write("in/0913/old.csv", orders(2)), NIGHT - timedelta(days=365))
    drop(project, "0913/new.csv", orders(3))
    drop(project, "0913/_SUCCESS", "")
    path = {"path": "in/{start:%m%d}"}
    assert "old.csv, of 2024-09-14 02:00 UTC, is left from" in look(project, path | {"marker": "_SUCCESS"}).describe()
    assert look(project, path | {"file_count": 1, "pick": "newest"}).inputs[0].snapshots[0].rows == 3


def test_an_old_manifest_under_a_path_without_the_year_passes_only_if_it_names_the_partition(project):
    file = project.write("in/0913/a.csv", orders(2))
    redshift = {"entries": [{"url": str(file), "meta": {"record_count": 2}}]}
    named = {"partition": DAY, "state": "COMPLETE", "version": "1", "rows": 2}
    for manifest, days, expected in ((redshift, 365, "BLOCK missing"), (redshift, 0, "PASS"), (named, 365, "PASS")):
        set_time(project.write("in/0913/manifest", json.dumps(manifest)), NIGHT - timedelta(days=days))
        assert outcome(look(project, {"path": "in/{start:%m%d}", "manifest": "manifest"})) == expected


@pytest.mark.parametrize("grain", ["15m", "hour", "6h", "day", "week", "month"])
def test_under_a_path_that_never_comes_again_a_file_of_any_age_passes(project, grain):
    partition = Partitioning(grain=grain).last_ended(NIGHT)
    for codes in ("%Y%m%d%H%M", "%Y%m%d", "%G-%V", "%Y/%j", "%y%m", "%Y"):
        for name, content in (("a.csv", orders(2)), ("_SUCCESS", "")):
            set_time(project.write(f"in/{partition.start:{codes}}/{name}", content), NIGHT - timedelta(days=900))
        dependency = {"path": f"in/{{start:{codes}}}", "marker": "_SUCCESS"}
        assert look(project, dependency, key=partition.key, partitioning=grain).ready, codes


def test_a_file_that_is_empty_grows_or_is_cut_short_does_not_pass(project, monkeypatch):
    path = project.write("in/orders_20250913_a.csv", "")
    assert outcome(look(project, VENDOR)) == "BLOCK incomplete"

    path.write_text("id\n1\n")
    appends = map(path.write_text, ["id\n1\n2\n"])
    monkeypatch.setattr(source, "time", SimpleNamespace(sleep=lambda seconds: next(appends, None)))
    monkeypatch.setattr(source, "utc_now", lambda: datetime.fromtimestamp(path.stat().st_mtime, UTC))
    assert outcome(look(project, VENDOR)) == "BLOCK incomplete"
    assert outcome(look(project, VENDOR)) == "PASS"

    drop(project, f"{DAY}.parquet", parquet(50)[:-9])
    assert outcome(look(project, {"path": "in/{partition}.parquet", "file_count": 1})) == "UNKNOWN data_unreadable"


def test_names_that_nearly_match_are_shown_and_one_file_of_any_ending_is_found(project):
    drop(project, "orders_20250913_a.CSV", orders(1))
    assert "orders_20250913_a.CSV does not match" in look(project, VENDOR).describe()
    drop(project, f"{DAY}.dat", orders(3))
    single = {"path": "in/{partition}.dat", "file_count": 1, "format": {"kind": "csv"}}
    assert look(project, single).inputs[0].snapshots[0].location == f"{project.root}/in/{DAY}.dat"


def test_the_proofs_add_to_a_marker_or_a_manifest(project):
    for marker, signal in ((True, {"marker": "_SUCCESS"}), (False, {"manifest": "_manifest.json"})):
        dependency = {"path": f"{marker}/{{partition}}", **signal}
        assert outcome(look(project, dependency | {"file_count": 1})) == "BLOCK missing"
        project.land(orders(2), folder=f"{marker}/{DAY}", marker=marker)
        assert outcome(look(project, dependency | {"file_count": 2, "quiet_for": "1h"})) == "BLOCK incomplete not_quiet"
        assert look(project, dependency | {"file_count": 1}).inputs[0].snapshots[0].verified == (not marker)


def test_a_pattern_does_not_hide_a_tables_log_or_a_jobs_leftovers(project):
    dependency = {"path": "in/dt={partition}/part-*.parquet", "quiet_for": "5m"}
    drop(project, f"dt={DAY}/part-0.parquet", parquet(2))
    drop(project, f"dt={DAY}/_temporary/0/task/part-1.parquet", parquet(2))
    assert outcome(look(project, dependency)) == "BLOCK incomplete"
    drop(project, "_delta_log/0.json", "{}")
    with pytest.raises(InputError, match="table_format"):
        look(project, dependency)


def test_a_stream_that_stopped_long_ago_costs_few_requests_and_one_that_resumed_is_found(lake, monkeypatch):
    asked, may_hold = [], S3Files.may_hold
    monkeypatch.setattr(S3Files, "may_hold", lambda self, start: asked.append(start) or may_hold(self, start))
    stream = {"path": f"s3://{lake.bucket}/{{start:%Y/%m/%d/%H}}", "conn_id": "lake", "next_partition": True}
    lake.put("2025/09/13/05/a.parquet", parquet(1))
    lake.put("2025/09/13/06/")
    lake.put("2099/01/01/00/a.parquet", parquet(1))
    assert outcome(report_on(stream, key=f"{DAY}T05", partitioning="hour")) == "BLOCK not_moved_on"
    assert len(asked) < 30
    lake.put("2025/10/20/17/a.parquet", parquet(1))
    assert report_on(stream, key=f"{DAY}T05", partitioning="hour").ready


def test_other_file_systems_take_patterns_too(tmp_path):
    stream = {"path": f"memory://{tmp_path.name}/{{partition}}/e_*.csv", "next_partition": True}
    for name in (f"{DAY}/e_1.csv", f"{DAY}/f_1.csv", "2025-09-16/f_1.csv"):
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{name}", b"id\n1\n")
    assert outcome(report_on(stream)) == "BLOCK not_moved_on"
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/2025-09-16/e_1.csv", b"id\n1\n")
    assert report_on(stream).inputs[0].snapshots[0].rows == 1


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({}, "'file_count: 1', 'quiet_for: 15m' or"),
        ({"pick": "newest", "quiet_for": "1m"}, "Add 'file_count: 1'"),
        ({"quiet_for": "0s"}, "longest pause"),
        ({"file_count": 0}, "file_count"),
        ({"file_count": 1, "path": "in/*/{partition}"}, "only the last part"),
        ({"file_count": 1, "path": "in/*.csv"}, "old files would pass"),
        ({"next_partition": True, "path": "in/a", "partitioning": {"grain": "none"}}, "no next partition"),
        ({"file_count": 1, "path": "in/{start:%Y-%m-%-d}*.csv"}, "also matches 13"),
        ({"next_partition": True, "path": "in/{start:%Y/%m/%d/%H}"}, "'partitioning: hour'"),
        ({"file_count": 1, "path": "in/{start:%Y%m%d%H%M}", "partitioning": "hour"}, "00 in place of %M"),
        ({"file_count": 1, "path": "in/{end:%Y%m%d}", "partitioning": "month", "offset": -1}, "01 in place of %d"),
        ({"quiet_for": "5m", "path": "in/{start:%Y%m}"}, "the same for several partitions"),
    ],
)
def test_a_proof_that_cannot_work_is_refused(project, keys, fix):
    with pytest.raises(ContractError, match=fix):
        project.contract(dependencies=[{"name": "orders", "path": "in/{partition}"} | keys])


def test_a_path_of_another_grain_is_taken_with_a_marker_or_a_time_column(project):
    for keys in (
        {"path": "in/{start:%Y%m%d%H}", "marker": "_SUCCESS"},
        {"path": "in/{start:%Y%m}", "quiet_for": "5m", "time_column": "at"},
        {"path": "in/%H/{start:%Y%m%d00}", "file_count": 1},
    ):
        project.contract(dependencies=[{"name": "orders"} | keys])


def test_keys_that_are_not_used_stay_out_of_a_triggers_arguments():
    given = {"name": "a", "path": "/in/{partition}", "marker": "_SUCCESS"}
    assert Dependency(**given).model_dump(exclude_defaults=True) == given
