"""Which rows of a table or a file a dependency, `source=` and `adopt` take for a partition."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import check, publish, read
from airflow_readiness_provider.errors import AccessError, InputError, SourceError
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.sources.rows import RowSource
from airflow_readiness_provider.sql.database import open_database
from tests.support.project import DAY, cli

EVENTS = {"name": "events", "conn_id": "shop", "table": "events", "partition_column": "dt"}
BY_TIME = {"partition_column": None, "time_column": "dt"}
SOURCE = {"conn_id": "shop", "table": "events"}
NEW_YORK_HOURS = {"partitioning": {"grain": "hour", "timezone": "America/New_York"}}
HOURS = [f"2025-09-{day} {hour:02}:00:00" for day in (12, 13, 14) for hour in range(24)]
on_postgres = pytest.mark.parametrize("shop", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)


def fill(shop, kind, values):
    shop.run(f"create table events (id integer, dt {kind} null)")
    shop.run(f"insert into events values {', '.join(map(str, enumerate(values)))}")


def ids(contract, key=DAY):
    return sorted(read(contract, key).table["id"].to_pylist())


def counted(project, key, fields, **asset):
    dependency = EVENTS | {"condition": "row_count > 0"} | fields
    report = check(project.contract(dependencies=[dependency], asset=asset), key)
    return [each.rows for each in report.pins.inputs[0].snapshots]


def test_a_column_of_timestamps_gives_the_whole_day_to_every_reader_of_a_table(shop, project):
    fill(shop, "timestamp", HOURS)
    control = {"control": "select :partition as partition_key, 'COMPLETE' as state, 'v1' as version, 24 as row_count"}
    contracts = [
        project.contract(name="condition", dependencies=[EVENTS | {"condition": "row_count = 24"}]),
        project.contract(name="control", dependencies=[EVENTS | control]),
    ]
    for contract in contracts:
        publish(contract, DAY)
    publish(source := project.contract(name="source"), DAY, source=SOURCE)
    assert cli("adopt", (adopted := project.contract()).file, "--conn-id", "shop", "--table", "events").code == 0
    assert [ids(each) for each in (*contracts, source, adopted)] == [list(range(24, 48))] * 4


@on_postgres
def test_a_table_in_the_stores_own_database_gives_the_whole_day(shop, project):
    fill(shop, "timestamp", HOURS)
    contract = project.contract(asset={"store": {"conn_id": "shop", "table": "daily"}})
    assert publish(contract, DAY, source=SOURCE).rows == 24


@on_postgres
def test_a_type_that_only_the_database_knows_is_told_by_its_values(shop, project):
    shop.run("create domain moment as timestamp")
    fill(shop, "moment", HOURS)
    assert publish(project.contract(), DAY, source=SOURCE).rows == 24
    assert publish(project.contract(asset={"allow_empty": True}), "2025-01-01", source=SOURCE).rows == 0


@on_postgres
def test_a_lookback_over_weeks_of_dates_takes_every_day(shop, project):
    fill(shop, "date", [f"2025-09-{day:02}" for day in range(1, 23)])
    weeks = EVENTS | {"condition": "row_count = 7", "lookback": "7d"}
    contract = project.contract(dependencies=[weeks], asset={"partitioning": "week", "sql": "select id from events"})
    publish(contract, "2025-09-15")
    assert ids(contract, "2025-09-15") == list(range(7, 21))


@on_postgres
@pytest.mark.parametrize(
    ("kind", "values", "key", "asset", "message"),
    [
        ("date", [DAY], f"{DAY}T05", {"partitioning": "hour"}, "holds dates"),
        ("timestamp", ["2025-11-02 01:30"], "2025-11-02T01-0400", NEW_YORK_HOURS, "shows twice"),
        ("text", ["2025-09-08", "2025-09-09"], "2025-09-08", {"partitioning": "week"}, "not a partition's key"),
        ("bigint", [20250913, 2025091305], DAY, {}, "holds numbers"),
    ],
)
def test_rows_that_cannot_be_placed_stop_a_sensor_and_adopt(shop, project, kind, values, key, asset, message):
    fill(shop, kind, values)
    with pytest.raises(AccessError, match=f"'dt' of events .*{message}"):
        counted(project, key, {}, **asset)
    adopted = cli("adopt", project.contract(asset=asset).file, "--conn-id", "shop", "--table", "events", "-p", key)
    assert (adopted.code, "does not say in which partition" in adopted.err) == (2, True)


@on_sqlite
def test_times_as_text_are_placed_however_they_are_spelled(shop, project):
    five = [f"{DAY}T05:00:00", f"{DAY} 05:59:59.999", f"{DAY}T05:30Z", f"{DAY} 05:30:00+00:00", f"{DAY}T05"]
    fill(shop, "text", [*five, f"{DAY}T04:59:59", f"{DAY} 06:00", f"{DAY}T06"])
    assert counted(project, f"{DAY}T05", BY_TIME, partitioning="hour") == [5]
    shop.run(f"insert into events values (9, '{DAY}'), (9, '2025-09-14')")
    assert counted(project, DAY, BY_TIME) == [9]
    shop.run("insert into events values (9, '2025-09-14 01:00:00+02:00')")
    with pytest.raises(AccessError, match="another zone's offset"):
        counted(project, DAY, BY_TIME)


@on_sqlite
@pytest.mark.parametrize(("kind", "value"), [("bigint", 1757721600), ("text", "13/09/2025")])
def test_a_column_that_names_no_partition_does_not_pass_for_an_empty_one(shop, project, kind, value):
    fill(shop, kind, [value])
    with pytest.raises(InputError, match="no key, date or time"):
        publish(project.contract(asset={"allow_empty": True}), DAY, source=SOURCE)


@on_sqlite
def test_a_month_without_rows_in_a_table_of_months_is_empty(shop, project):
    fill(shop, "text", ["2025-08"])
    contract = project.contract(asset={"partitioning": "month", "allow_empty": True})
    assert publish(contract, "2025-09", source=SOURCE).rows == 0


@on_postgres
def test_a_drivers_words_about_a_value_are_marked_and_those_about_a_name_are_not(shop):
    fill(shop, "text", ["ann@example.com"])
    for sql, word, shown in [("select dt::int from events", "ann@", False), ("select absent", "absent", True)]:
        with pytest.raises((AccessError, SourceError), match=word) as caught:
            open_database(Wiring(), "shop").query(sql, {}, 30)
        assert (word in without_quotes(str(caught.value))) == shown


def clipped(project, values, asset, zone="UTC"):
    path = project.write("events/part.parquet", "")
    pq.write_table(pa.table({"id": range(len(values)), "at": values}), path)
    project.write("events/_SUCCESS", "")
    events = {"name": "events", "path": "events", "marker": "_SUCCESS", "time_column": "at"}
    whole = {"partitioning": {"grain": "none", "timezone": zone}}
    return project.contract(dependencies=[events | whole], asset=asset)


def test_rows_are_not_clipped_by_a_time_that_may_lie_on_either_side(project):
    contract = clipped(project, [date(2025, 9, 13)], {"partitioning": "hour"})
    with pytest.raises(InputError, match=r"'at' of input 'events' holds dates"):
        publish(contract, f"{DAY}T00")
    walls = [datetime(2025, 11, 2, hour, 30) for hour in range(3)]
    contract = clipped(project, walls, NEW_YORK_HOURS, "America/New_York")
    with pytest.raises(InputError, match="shows twice"):
        publish(contract, "2025-11-02T01-0500")
    assert publish(contract, "2025-11-02T02-0500").rows == 1
    instants = [datetime(2025, 11, 2, hour, 30, tzinfo=UTC) for hour in (5, 6)]
    assert publish(clipped(project, instants, NEW_YORK_HOURS), "2025-11-02T01-0500").rows == 1


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_dates_are_clipped_by_the_outputs_calendar(project, zone):
    days = [date(2025, 9, day) for day in (12, 13, 14)]
    contract = clipped(project, days, {"partitioning": {"grain": "day", "timezone": zone}})
    publish(contract, DAY)
    assert ids(contract) == [1]


def test_folders_of_days_are_adopted_as_whole_weeks(project):
    contract = project.contract(asset={"partitioning": "week"})
    for day in (8, 9, 15):
        project.write(f"old/dt=2025-09-{day:02}/part.csv", [{"id": day}])
    assert cli("adopt", contract.file, "--from", project.root / "old", "-p", "2025-09-08").code == 0
    assert ids(contract, "2025-09-08") == [8, 9]


@pytest.mark.parametrize(
    ("grain", "key", "tied", "loose"),
    [
        (
            "day",
            DAY,
            ["{partition}", "{end:%Y/%m/%d}", "a_20250913.csv", "2025/09/13/x", "20250913T060000", "20250913060000"],
            ["{start:%Y}", "{start:%Y-%m}/x", "job_1202509134", "202509131", "2025-09-13T05/x"],
        ),
        ("month", "2025-09", ["2025-09.csv", "2025-09-01/x", "20250901"], ["2025-09-13.csv", "20250913", "{start:%Y}"]),
        ("hour", f"{DAY}T05", [f"{DAY}/{{start:%H}}", "20250913T050000"], ["{start:%Y-%m-%d}", "20250913T0515"]),
    ],
)
def test_a_name_ties_rows_to_a_partition_only_if_it_is_that_partitions_own(grain, key, tied, loose):
    partitioning = Partitioning(grain=grain)
    assert [
        each for each in tied + loose if RowSource(path=each).is_tied(partitioning.parse(key), partitioning)
    ] == tied


def test_a_name_that_both_of_a_repeated_hour_have_ties_neither():
    partitioning, source = Partitioning(grain="15m", timezone="America/New_York"), RowSource(path="{start:%d%H%M}")
    keys = ("2025-11-02T0045-0400", "2025-11-02T0115-0400", "2025-11-02T0115-0500")
    assert [source.is_tied(partitioning.parse(key), partitioning) for key in keys] == [True, False, False]
