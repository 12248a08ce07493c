from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from airflow_readiness_provider import Partitioning
from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.partitioning.durations import Duration

GRAINS = ["hour", "day", "week", "month", "15m", "90m", "2h", "6h"]
ZONES = sorted(available_timezones() - {"localtime", "Factory"})
instants = st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1), timezones=st.just(UTC))


def next_clock_change(zone, instant):
    offset = instant.astimezone(ZoneInfo(zone)).utcoffset()
    days = (instant + timedelta(days=count) for count in range(400))
    return next((day for day in days if day.astimezone(ZoneInfo(zone)).utcoffset() != offset), instant)


@settings(max_examples=250)
@given(st.sampled_from(GRAINS), st.sampled_from(ZONES), instants)
@example("day", "Pacific/Apia", datetime(2011, 12, 20, tzinfo=UTC))  # skips a date
@example("6h", "Pacific/Apia", datetime(2011, 12, 20, tzinfo=UTC))
@example("day", "America/Sao_Paulo", datetime(2018, 10, 1, tzinfo=UTC))  # skips midnight
@example("day", "America/Havana", datetime(2024, 10, 1, tzinfo=UTC))  # has midnight twice
@example("day", "America/St_Johns", datetime(2005, 10, 1, tzinfo=UTC))  # goes back across midnight
@example("hour", "America/St_Johns", datetime(2005, 3, 1, tzinfo=UTC))
@example("hour", "Australia/Lord_Howe", datetime(2024, 9, 1, tzinfo=UTC))  # moves by half an hour
@example("hour", "Australia/Lord_Howe", datetime(2024, 3, 1, tzinfo=UTC))
def test_partitions_tile_time_across_any_clock_change(grain, zone, instant):
    partitioning, change = Partitioning(grain=grain, timezone=zone), next_clock_change(zone, instant)
    start, end = change - timedelta(hours=36), change + timedelta(hours=12)
    found = partitioning.overlapping(start, end)

    assert found[0].start <= start < found[0].end and found[-1].start < end <= found[-1].end
    assert all(before.end == after.start for before, after in pairwise(found))
    assert len({each.key for each in found}) == len(found)
    for each in found:
        assert partitioning.parse(each.key) == each
        assert partitioning.containing(each.start) == partitioning.containing(each.end - timedelta(seconds=1)) == each


@given(st.sampled_from(["hour", "day"]), st.sampled_from(ZONES), instants, st.integers(-30, 30))
def test_a_shift_can_be_undone_and_lands_only_on_allowed_days(grain, zone, instant, steps):
    partitioning = Partitioning(grain=grain, timezone=zone, days="weekdays")
    start = partitioning.last_ended(instant)
    moved = partitioning.shift(start, steps)
    assert partitioning.local_date(moved).weekday() < 5
    assert partitioning.shift(moved, -steps) == start


@pytest.mark.parametrize(
    ("grain", "zone", "key"),
    [
        ("hour", "UTC", "2013-11-03T06"),
        ("hour", "America/New_York", "2013-11-03T01-0500"),
        ("15m", "Asia/Kolkata", "2013-11-03T1145+0530"),
        ("day", "Pacific/Honolulu", "2013-11-02"),
        ("week", "UTC", "2013-10-28"),
        ("month", "UTC", "2013-11"),
        ("none", "UTC", "all"),
    ],
)
def test_keys_are_spelled_by_grain_and_zone(grain, zone, key):
    assert Partitioning(grain=grain, timezone=zone).containing(datetime(2013, 11, 3, 6, 20, tzinfo=UTC)).key == key


@pytest.mark.parametrize(
    ("grain", "key"),
    [("day", "2025-09-1"), ("day", "20250913"), ("day", "2025-02-30"), ("day", "2025-09-13T00"), ("day", "../../etc"),
     ("week", "2025-09-13"), ("hour", "2025-09-13"), ("6h", "2025-09-13T05"), ("none", "2025-09-13"),
     ("day", "9999-12-31")],
)  # fmt: skip
def test_a_key_in_another_format_is_an_error_with_an_example(grain, key):
    with pytest.raises(PartitionError, match="Write it like"):
        Partitioning(grain=grain).parse(key)


def test_a_range_holds_only_the_days_that_exist():
    weekdays = Partitioning(grain="day", days=["Monday", "FRI"])
    assert [each.key for each in weekdays.parse_range("2025-06-01..2025-06-09")] == [
        "2025-06-02",
        "2025-06-06",
        "2025-06-09",
    ]
    with pytest.raises(PartitionError, match="only mon, fri"):
        weekdays.parse("2025-06-01")
    with pytest.raises(PartitionError, match="backwards"):
        weekdays.parse_range("2025-06-09..2025-06-01")


@pytest.mark.parametrize(
    "fields", [{"grain": "7h"}, {"grain": "0m"}, {"grain": "2d"}, {"grain": "month", "days": "weekdays"}]
)
def test_a_grain_that_cannot_tile_time_is_refused(fields):
    with pytest.raises(ValidationError):
        Partitioning(**fields)


def test_days_follow_the_calendar_and_hours_do_not():
    zone, monday = ZoneInfo("America/New_York"), datetime(2025, 3, 10, 4, tzinfo=UTC)
    assert monday - Duration.parse("1d").before(monday, zone) == timedelta(hours=23)
    assert monday - Duration.parse("24 hours").before(monday, zone) == timedelta(hours=24)


@pytest.mark.parametrize("text", ["8", "1.5h", "-1d", "2 months", "100ms", "", "99999999d"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"duration|limit"):
        Duration.parse(text)
