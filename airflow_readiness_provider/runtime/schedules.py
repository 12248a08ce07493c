"""An Airflow timetable as the model's `Schedule`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import pendulum

from airflow_readiness_provider.model.clocks import utc
from airflow_readiness_provider.model.runs import Span

_FURTHEST = timedelta(days=366 * 9)


class TimetableSchedule:
    """Ticks are computed forwards, as the scheduler computes them, so both agree across clock changes."""

    def __init__(self, timetable: object) -> None:
        self._given = timetable

    @cached_property
    def timetable(self) -> Any:
        """A task holds the SDK's timetable, which cannot compute ticks. An asset-or-time schedule holds another."""
        from airflow.serialization.encoders import coerce_to_core_timetable

        core = coerce_to_core_timetable(self._given)
        return getattr(core, "timetable", core)

    def runs_from(self, earliest: datetime) -> Iterator[Any]:
        """The scheduled runs whose logical date is `earliest` or later, as Airflow's `DagRunInfo`."""
        from airflow.timetables.base import TimeRestriction

        restriction, last = TimeRestriction(pendulum.instance(earliest), None, True), None
        while self.timetable.periodic:
            run = self.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
            if run is None or run.data_interval in (None, last):
                return
            yield run
            last = run.data_interval

    def previous_tick(self, tick: datetime) -> datetime | None:
        if hasattr(self.timetable, "_delta"):
            # A fixed delta has no ticks of its own: they count from any run.
            return utc(self.timetable._get_prev(pendulum.instance(tick)))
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

    def interval_at(self, logical_date: datetime) -> Span | None:
        run = next(self.runs_from(logical_date), None)
        if run is None or utc(run.data_interval.start) != utc(logical_date):
            return None
        return utc(run.data_interval.start), utc(run.data_interval.end)
