"""An Airflow timetable as the model's `Schedule`, and as the runs of another DAG."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice, pairwise, takewhile
from typing import Any

from airflow_readiness_provider.compat import timetables
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import MAX_RUNS, Span, run_key, too_many_runs

_FURTHEST = timedelta(days=366 * 9)
_EVERY_DAY = re.compile(r"@daily|\d+ \d+ \* \* \*")
_INSTANT = timedelta(microseconds=1)


class TimetableSchedule:
    """A timetable's ticks and runs. They are computed forwards, as by the scheduler, to agree across clock changes."""

    def __init__(self, timetable: object) -> None:
        self._given = timetable

    @cached_property
    def timetable(self) -> Any:
        return timetables.with_ticks(self._given)

    def runs_from(self, earliest: datetime) -> Iterator[Any]:
        """The scheduled runs whose logical date is `earliest` or later, as Airflow's `DagRunInfo`."""
        last = None
        while self.timetable.periodic:
            run = timetables.next_run(self.timetable, earliest, last)
            if run is None or run.data_interval in (None, last):
                return
            yield run
            last = run.data_interval

    def previous_tick(self, tick: datetime) -> datetime | None:
        if timetables.has_fixed_delta(self.timetable):
            # A fixed delta has no ticks of its own: they count from any run.
            return utc(timetables.one_delta_before(self.timetable, tick))
        reach = timedelta(minutes=1)
        while reach < _FURTHEST:
            found = None
            for run in self.runs_from(tick - reach):
                if run.run_after >= tick:
                    break
                found = utc(run.run_after)
            if found:
                return found
            reach *= 4
        return None

    @property
    def timezone(self) -> str | None:
        return timetables.zone_of(self._given if timetables.plain_cron(self._given) else self.timetable)

    @property
    def daily(self) -> bool:
        """Whether it ticks once on each of nine days that hold every weekday and the turn of a year."""
        # Computing ticks would be most of the cost of parsing a DAG.
        if _EVERY_DAY.fullmatch(timetables.plain_cron(self._given) or ""):
            return True
        ticks = [utc(run.run_after) for run in islice(self.runs_from(datetime(2024, 12, 27, tzinfo=UTC)), 9)]
        return len(ticks) == 9 and all(b - a == timedelta(days=1) for a, b in pairwise(ticks))

    def interval_at(self, logical_date: datetime) -> Span | None:
        run = next(self.runs_from(logical_date), None)
        if run is None or utc(run.data_interval.start) != utc(logical_date):
            return None
        return utc(run.data_interval.start), utc(run.data_interval.end)

    def overlapping(self, start: datetime, end: datetime) -> list[Partition]:
        """The runs that cover an instant of [start, end)."""
        found: list[Partition] = []
        for run in self._covering(start):
            if run.start >= end:
                break
            if len(found) == MAX_RUNS:
                raise too_many_runs()
            found.append(run)
        return found

    def covering(self, instant: datetime, last_date: datetime) -> Iterator[Partition]:
        """The runs that end after `instant`, up to the one with the logical date `last_date`."""
        return takewhile(lambda run: datetime.fromisoformat(run.key) <= last_date, self._covering(instant))

    def neighbour(self, run: Partition, *, later: bool) -> Partition | None:
        if later:
            return next(self._covering(run.end), None)
        tick = self.previous_tick(run.end)
        return next((each for each in self._covering(tick - _INSTANT) if each < run), None) if tick else None

    def _covering(self, instant: datetime) -> Iterator[Partition]:
        """The runs that end after `instant`. One without an interval covers the time since the tick before it."""
        last = self.previous_tick(instant + _INSTANT)
        # A run's logical date can be the start of its interval, which lies a tick earlier.
        earliest = (last and self.previous_tick(last)) or last or instant - _FURTHEST
        for run in self.runs_from(earliest):
            start, end = utc(run.data_interval.start), utc(run.data_interval.end)
            if end > instant:
                yield Partition(start if start < end else last or end - _INSTANT, end, run_key(run.logical_date))
                last = end


def encode_timetable(timetable: Any) -> Any:
    """A timetable as JSON, the way that Airflow stores it."""
    try:
        return timetables.encode(timetable)
    except Exception as error:
        raise ContractError(
            f"external_schedule must be a cron string or a timetable that Airflow knows, not {timetable!r:.60} "
            f"({type(error).__name__}). For a fixed delta, leave it out."
        ) from None
