from datetime import UTC, datetime

import pytest

from airflow_readiness_provider import Dependency, Partitioning
from airflow_readiness_provider.contract.windows import window_for
from airflow_readiness_provider.errors import PartitionError

NEW_YORK = Partitioning(grain="day", timezone="America/New_York")
KOLKATA = Partitioning(grain="day", timezone="Asia/Kolkata")
DAYS = Partitioning(grain="day")


def window(output, key, path="/in/{partition}", **fields):
    return window_for(Dependency(name="x", path=path, marker="_SUCCESS", **fields), output.parse(key), output)


def keys(found):
    return [each.key for each in found.wanted]


@pytest.mark.parametrize(
    ("day", "count", "first"), [("2025-03-09", 23, "T05"), ("2025-11-02", 25, "T04"), ("2025-06-02", 24, "T04")]
)
def test_a_new_york_day_needs_its_own_utc_hours(day, count, first):
    found = keys(window(NEW_YORK, day, partitioning="hour"))
    assert (len(found), found[0]) == (count, day + first)


def test_a_folder_that_two_local_hours_share_is_wanted_once():
    local = {"grain": "hour", "timezone": "America/New_York"}
    wanted = window(NEW_YORK, "2025-11-02", "/in/{start:%Y-%m-%d}/hr={start:%H}", partitioning=local).wanted
    assert [each.location for each in wanted] == [f"/in/2025-11-02/hr={hour:02}" for hour in range(24)]
    assert wanted[1].keys == ("2025-11-02T01-0400", "2025-11-02T01-0500")


@pytest.mark.parametrize("choice", [{"time_column": "at"}, {"overlap": "whole"}])
def test_partitions_that_stick_out_need_a_choice(choice):
    with pytest.raises(PartitionError, match="time_column"):
        window(KOLKATA, "2025-06-02", partitioning="hour")
    found = window(KOLKATA, "2025-06-02", partitioning="hour", **choice)
    assert (len(keys(found)), keys(found)[0]) == (25, "2025-06-01T18")
    assert found.span[0] == datetime(2025, 6, 1, 18, 30, tzinfo=UTC)


def test_a_leap_february_needs_29_days():
    assert len(keys(window(Partitioning(grain="month"), "2024-02", partitioning="day"))) == 29


def test_an_offset_counts_input_partitions():
    assert keys(window(DAYS, "2024-03-31", partitioning="month", offset=-1)) == ["2024-02"]


def test_a_lookback_counts_calendar_days_across_a_clock_change():
    assert keys(window(NEW_YORK, "2025-03-11", lookback="6d")) == [f"2025-03-{day:02}" for day in range(5, 12)]


def test_a_window_moves_back_with_its_clip_and_no_further_than_max_age():
    wanted = window(KOLKATA, "2025-06-02", partitioning="hour", time_column="at", on_late="previous", max_age="2h")
    assert [(steps, each.span[0].strftime("%H:%M"), len(each.wanted)) for steps, each in wanted.earlier()] == [
        (-1, "17:30", 25),
        (-2, "16:30", 25),
    ]


def test_needing_nothing_is_an_error_and_never_ready():
    with pytest.raises(PartitionError, match="no partition that overlaps"):
        window(DAYS, "2025-06-01", partitioning={"grain": "day", "days": "weekdays"})
