"""The four rules, on Airflow's own timetables."""

from datetime import datetime, timedelta

import pytest

from airflow_readiness_provider import Partitioning
from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.partitioning.runs import Run, select_partitions
from airflow_readiness_provider.runtime.schedules import TimetableSchedule
from tests.support.names import DAG, Asset, CronDataIntervalTimetable, CronTriggerTimetable, asset_or_time

DAYS = Partitioning(grain="day")
SIX = "0 6 * * *"
INTERVALS = CronDataIntervalTimetable(SIX, "UTC")


def at(text):
    return datetime.fromisoformat(f"2025-{text}+00:00")


def scheduled(tick, start=None, kind="scheduled", **more):
    return Run(kind, at(tick), at(start or tick), (at(start or tick), at(tick)), **more)


def chosen(run, schedule=SIX, partitioning=DAYS, **options):
    timetable = TimetableSchedule(DAG("x", schedule=schedule).timetable)
    return [each.key[5:] for each in select_partitions(partitioning, run, timetable, **options).partitions]


@pytest.mark.parametrize("kind", ["scheduled", "backfill"])
@pytest.mark.parametrize(
    ("schedule", "start"),
    [
        (SIX, None),
        (timedelta(days=1), None),
        (INTERVALS, "06-01T06:00"),
        (asset_or_time(timetable=CronTriggerTimetable(SIX, timezone="UTC"), assets=[Asset("a")]), None),
        ("@once", None),
    ],
    ids=["cron", "delta", "intervals", "asset-or-time", "once"],
)
def test_six_in_the_morning_means_yesterday(schedule, start, kind):
    assert chosen(scheduled("06-02T06:00", start, kind), schedule) == ["06-01"]


def test_a_monday_run_covers_the_weekend_unless_only_weekdays_exist():
    monday = scheduled("06-02T06:00")
    assert chosen(monday, "0 6 * * 1-5") == ["05-30", "05-31", "06-01"]
    assert chosen(monday, "0 6 * * 1-5", Partitioning(grain="day", days="weekdays")) == ["05-30"]


def test_one_run_of_an_hourly_dag_gets_the_day():
    runs = [scheduled(f"06-02T{hour:02}:00") for hour in range(24)]
    assert [chosen(run, "@hourly") for run in runs] == [["06-01"]] + [[]] * 23
    assert chosen(runs[9], "@hourly", when_none_ended="latest") == ["06-01"]


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "30 2 * * *", "0 */6 * * *"])
@pytest.mark.parametrize("first", ["03-06T12:00", "10-30T12:00"])
def test_successive_runs_cover_each_hour_once_across_a_clock_change(cron, first):
    timetable = CronTriggerTimetable(cron, timezone="America/New_York")
    schedule, hours = TimetableSchedule(timetable), Partitioning(grain="hour", timezone="America/New_York")
    ticks = [run.run_after for run, _ in zip(schedule.runs_from(at(first)), range(20), strict=False)]
    found = [
        each
        for tick in ticks[1:]
        for each in select_partitions(hours, Run("scheduled", tick, tick, (tick, tick)), schedule).partitions
    ]
    assert found == hours.ending_in(ticks[0], ticks[-1])


def test_a_manual_rerun_gets_the_scheduled_runs_partitions_and_never_todays():
    now = at("12-25T09:00")
    assert chosen(Run("manual", now, at("06-02T06:00"), (now, now)), "0 6 * * 1-5") == ["05-30", "05-31", "06-01"]
    stored_by_the_cli = (at("12-24T06:00"), at("12-25T06:00"))
    assert chosen(Run("manual", now, at("06-01T06:00"), stored_by_the_cli), INTERVALS) == ["06-01"]


def test_a_manual_run_keeps_its_own_interval():
    interval = (at("05-31T06:00"), at("06-01T06:00"))
    assert chosen(Run("manual", at("12-25T09:00"), at("06-01T06:00"), interval), INTERVALS) == ["05-31"]


def test_other_manual_runs_get_the_last_ended_partition():
    assert chosen(Run("manual", at("12-25T09:00"), at("06-02T14:17"))) == ["06-01"]
    assert chosen(Run("manual", at("06-02T14:17")), None) == ["06-01"]


def test_given_keys_win_in_order():
    keys = {
        "conf_keys": ("2025-01-02",),
        "event_keys": ("2025-01-04", "2025-01-03", "2025-01-04"),
        "own_key": "2025-01-05",
    }
    assert chosen(scheduled("06-02T06:00", **keys), task_keys=("2025-01-01",)) == ["01-01"]
    for expected in (["01-02"], ["01-03", "01-04"], ["01-05"]):
        assert chosen(scheduled("06-02T06:00", **keys)) == expected
        del keys[next(iter(keys))]


def test_a_key_of_another_grain_or_no_key_at_all_is_an_error():
    with pytest.raises(PartitionError, match="triggering asset events does not fit"):
        chosen(Run("asset_triggered", at("06-02T06:00"), event_keys=("2025-06-01T05",)))
    with pytest.raises(PartitionError, match="pass partition="):
        chosen(Run("asset_triggered", at("06-02T06:00")))
