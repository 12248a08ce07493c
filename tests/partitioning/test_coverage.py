"""What another DAG's runs cover, against the schedule that made them, which the rule is not told."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from airflow_readiness_provider.partitioning.coverage import OtherRun, follows, is_made_up_for, slots_over
from airflow_readiness_provider.partitioning.runs import parse_run, run_over, span_before

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
LATER = datetime(2025, 9, 20, tzinfo=UTC)
NEW_YORK = ZoneInfo("America/New_York")


def at(hour, minute=0, day=13):
    return datetime(2025, 9, day, hour, minute, tzinfo=UTC)


def local(step, count=40):
    """Ticks by New York's clocks, which change among them."""
    first = datetime(2025, 3, 9, tzinfo=NEW_YORK) - count // 2 * step
    return [(first + index * step).astimezone(UTC) for index in range(count)]


EVEN = {
    "five minutes": [at(0) + index * timedelta(minutes=5) for index in range(40)],
    "hours": [at(0) + index * HOUR for index in range(40)],
    "a drifting delta": [at(0, 7) + index * 1.5 * HOUR + timedelta(seconds=index**2 / 3) for index in range(40)],
    "six local hours": local(6 * HOUR),
    "local days": local(DAY),
    "months": [datetime(2022 + index // 12, index % 12 + 1, 1, tzinfo=UTC) for index in range(40)],
}
UNEVEN = {
    "weekdays": [day for day in local(DAY, 56) if day.weekday() < 5],
    "nine and five": [at(hour) + index * DAY for index in range(20) for hour in (9, 17)],
}


def scheduled(start, end, wide):
    start = start if wide else end
    return OtherRun(f"scheduled__{end}", "scheduled", "success", end, end, start, (start, end))


def manual(date, interval=None, started=LATER, **fields):
    return OtherRun("manual", "manual", "success", started, started, date, interval or (date, date), **fields)


@pytest.mark.parametrize("wide", [True, False], ids=["intervals", "instants"])
@pytest.mark.parametrize("name", [*EVEN, *UNEVEN])
def test_a_span_is_covered_only_if_every_run_that_the_schedule_has_for_it_exists(name, wide):
    chance, ticks, outcomes = random.Random(name), (EVEN | UNEVEN)[name], set()
    for _ in range(300):
        first, last = sorted(chance.sample(range(6, len(ticks)), 2))
        span = (ticks[first] + (ticks[first + 1] - ticks[first]) * chance.choice([0, 0.4]), ticks[last])
        loss, so_far = chance.choice([0, 0, 0.05, 0.3]), chance.choice([len(ticks), last + 1, last])
        periods = list(pairwise(ticks))
        present = [each for each in periods[: so_far - 1] if chance.random() >= loss]
        needed = [each for each in periods if each[0] < span[1] and span[0] < each[1]]

        *slots, following = slots_over(span, [scheduled(*each, wide) for each in present])

        assert slots[0].start <= span[0] < slots[0].end
        assert slots[-1].start < span[1] <= slots[-1].end
        assert all(slot.end == later.start for slot, later in pairwise([*slots, following]))
        covered, whole = all(slot.run for slot in slots), set(needed) <= set(present)
        outcomes.add(covered)
        # After a hole, a run covers only the shortest step, which may be less than its own month or day.
        if covered or wide or (name in EVEN and periods[first - 1] in present):
            assert covered == whole, (span, present)
        elif whole:
            assert any(slot.unsure for slot in slots), "runs that are all there must not look late"
        if covered:
            assert [slot.run.tick for slot in slots] == [end for _, end in needed]
        assert not (wide and any(slot.unsure for slot in slots))
    assert outcomes == {True, False}


def test_two_runs_show_no_step_but_a_next_run_that_is_not_yet_due_does():
    day, runs = (at(0), at(0, day=14)), [scheduled(None, tick, False) for tick in (at(0), at(0, day=14))]
    assert [(slot.run, slot.unsure) for slot in slots_over(day, runs)[:-1]] == [(None, True)]
    assert [slot.run for slot in slots_over(day, runs[1:], upcoming=at(0, day=15))[:-1]] == runs[1:]
    assert sum(slot.unsure for slot in slots_over(day, runs, upcoming=at(1, day=14))) == 23
    assert slots_over(day, [replace(runs[1], kind="backfill")], upcoming=at(0, day=30))[0].run is None


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([manual(at(6, 30))], True),
        ([manual(at(5, 59))], False),
        ([manual(at(7))], False),
        ([manual(at(6, 30), keyed=True)], False),
        ([manual(at(6, 30), started=at(5, 50))], False),
        ([replace(manual(None), interval=None)], False),
        ([replace(manual(at(6, 30)), kind="asset_triggered")], False),
        ([manual(at(6, 30), (at(5), at(6)))], True),
        ([manual(at(6, 30), (at(4), at(5)))], False),
        ([manual(at(23), (at(0), at(12)))], True),
        ([manual(at(23), (at(0), at(12)), started=at(5, 50))], False),
        ([manual(at(2), (at(5), at(6)))], False),
        ([manual(at(9), (at(5), at(5, 30))), manual(at(10), (at(5, 30), at(6)))], True),
        ([manual(at(9), (at(5), at(5, 30))), manual(at(10), (at(5, 31), at(6)))], False),
    ],
)
def test_which_manual_runs_make_up_for_five_to_six(runs, expected):
    assert is_made_up_for((at(5), at(6)), at(7), runs) == expected


def test_a_rerun_of_a_daily_run_has_its_ds():
    dates = [at(23, day=12), at(0), at(9), at(3, day=14)]
    found = [is_made_up_for((at(6, day=12), at(6)), at(6, day=14), [manual(date)]) for date in dates]
    assert found == [False, True, True, False]


def test_without_a_schedule_a_run_counts_if_it_was_asked_for_after_the_span_and_for_no_earlier_time():
    span, by_asset = (at(5), at(6)), OtherRun("a", "asset_triggered", "success", at(6))
    assert all(follows(run, span) for run in (by_asset, manual(at(6)), manual(at(9), span)))
    cleared = replace(by_asset, triggered=at(5, 59), started=at(9))
    others = (cleared, replace(by_asset, keyed=True), manual(at(5)), manual(at(9), (at(7), at(8))))
    assert not any(follows(run, span) for run in (*others, manual(at(9), started=at(5))))


def test_a_span_moves_back_by_local_days_and_its_key_names_it():
    first, second, third = local(DAY)[20:23]
    assert (second - first, span_before((second, third), NEW_YORK)) == (23 * HOUR, (first, second))
    assert span_before((at(5), at(6)), NEW_YORK) == (at(4), at(5))
    assert parse_run(run_over((first, second)).key) == run_over((first, second))
