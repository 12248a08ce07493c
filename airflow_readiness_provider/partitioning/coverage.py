"""What another DAG's runs cover, told from the runs themselves. Nothing reads the wall clock."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from airflow_readiness_provider.partitioning.runs import MAX_RUNS, Span, too_many_runs

_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class OtherRun:
    """A run of another DAG. Its times are in UTC.

    :param kind: `scheduled`, `backfill`, `manual` or `asset_triggered`
    :param triggered: when it was asked for, which clearing does not change
    :param keyed: whether it names its own partitions, so that its times say nothing of what it covers
    """

    run_id: str
    kind: str
    state: str | None
    triggered: datetime
    started: datetime | None = None
    logical_date: datetime | None = None
    interval: Span | None = None
    keyed: bool = False

    @property
    def on_schedule(self) -> bool:
        return self.kind in ("scheduled", "backfill")

    @property
    def wide_interval(self) -> Span | None:
        """Its data interval, unless that is a single instant."""
        if self.interval and self.interval[0] < self.interval[1]:
            return self.interval
        return None

    @property
    def tick(self) -> datetime:
        """Where that which a scheduled run covers ends."""
        if self.interval:
            return self.interval[1]
        return self.logical_date or self.triggered


@dataclass(frozen=True)
class Slot:
    """The time that one scheduled run covers, or that one would have covered.

    :param unsure: it has no run, and the runs do not tell whether the schedule has one for it
    """

    start: datetime
    end: datetime
    run: OtherRun | None = None
    unsure: bool = False


def slots_over(span: Span, runs: Iterable[OtherRun], upcoming: datetime | None = None) -> list[Slot]:
    """The slots that overlap the span, which leave none of it out, and then one more.

    :param runs: all around the span, with a few scheduled ones on each side if there are any
    :param upcoming: the logical date of the next scheduled run, if that lies in the future
    """
    scheduled = sorted((run for run in runs if run.on_schedule and run.logical_date), key=lambda run: run.tick)
    step = _step(scheduled, upcoming)
    taken = list(_taken(scheduled, step))
    if not taken:
        unsure = any(run.tick >= span[1] for run in scheduled)
        return [Slot(*span, unsure=unsure), Slot(span[1], span[1])]
    found: list[Slot] = []
    for slot in _with_holes(taken, span):
        if slot.end > span[0]:
            found.append(slot)
        if slot.start >= span[1]:
            break
        if len(found) > MAX_RUNS:
            raise too_many_runs()
    return found


def _step(scheduled: Sequence[OtherRun], upcoming: datetime | None) -> timedelta | None:
    """The shortest time between two ticks, if it is seen twice. A run that is missing only makes such a time longer."""
    steps = [later.tick - run.tick for run, later in pairwise(scheduled) if later.tick > run.tick]
    if upcoming and scheduled and scheduled[-1].kind == "scheduled" and upcoming > scheduled[-1].tick:
        # No tick is overdue, so this is one step of the schedule itself.
        steps += [upcoming - scheduled[-1].tick] * 2
    steps.sort()
    if len(steps) > 1 and _is_one_step(steps[1], steps[0]):
        return steps[0]
    return None


def _is_one_step(length: timedelta, step: timedelta) -> bool:
    """Months differ in length, clocks change by an hour, and a fixed delta drifts."""
    slack = step / 8
    if step >= 3 * _HOUR:
        slack = max(slack, _HOUR)
    return length <= step + slack


def _taken(scheduled: Sequence[OtherRun], step: timedelta | None) -> Iterator[Slot]:
    """Each run's slot. One without an interval covers the time since the run before it, but one step at most."""
    last = None
    for run in scheduled:
        if run.wide_interval:
            start = run.wide_interval[0]
        elif step is None:
            continue
        elif last and _is_one_step(run.tick - last, step):
            start = last
        else:
            start = run.tick - step
        start = max(start, last or start)
        if start < run.tick:
            yield Slot(start, run.tick, run)
        last = run.tick


def _with_holes(taken: Sequence[Slot], span: Span) -> Iterator[Slot]:
    """Adds, without end, the slots that have no run. Each is as long as the one beside it."""
    first, last = taken[0], taken[-1]
    length = first.end - first.start
    for index in range((span[0] - first.start) // length, 0):
        yield Slot(first.start + index * length, first.start + (index + 1) * length)
    yield first
    for before, slot in pairwise(taken):
        if before.end < slot.start and slot.start > span[0]:
            hole = slot.start - before.end
            count = max(round(hole / (slot.end - slot.start)), 1)
            unsure = not (slot.run and slot.run.wide_interval)
            for index in range(max((span[0] - before.end) // (hole / count) - 1, 0), count):
                yield Slot(before.end + hole * index / count, before.end + hole * (index + 1) / count, unsure=unsure)
        yield slot
    length = last.end - last.start
    start = last.end + max((span[0] - last.end) // length, 0) * length
    while True:
        yield Slot(start, start + length)
        start += length


def is_made_up_for(slot: Span, next_tick: datetime, passed: Iterable[OtherRun], failed: OtherRun | None = None) -> bool:
    """Whether manual runs, among those that have passed, stand in for the slot's scheduled run.

    :param failed: that run, if there is one. It may have spoiled what a run that started before it wrote.
    """
    manual = [run for run in passed if run.kind == "manual" and not run.keyed]
    if failed and failed.started:
        manual = [run for run in manual if (run.started or run.triggered) >= failed.started]
    return _intervals_cover(slot, manual) or any(_is_dated_as(run, slot, next_tick) for run in manual)


def _is_dated_as(run: OtherRun, slot: Span, next_tick: datetime) -> bool:
    """No two runs can share a logical date. So a rerun has the tick's `ds`, and no later tick lies before it."""
    tick, date = slot[1], run.logical_date
    if run.wide_interval or date is None or date.date() != tick.date() or (run.started or run.triggered) < tick:
        return False
    only_tick_of_the_day = slot[0].date() < tick.date() < next_tick.date()
    return only_tick_of_the_day or tick <= date < next_tick


def _intervals_cover(span: Span, runs: Iterable[OtherRun]) -> bool:
    """A run covers nothing after its own start, nor an interval that begins after its logical date."""
    intervals = []
    for run in runs:
        # `airflow dags trigger -l DATE` stores the present interval, and tasks may go by either.
        if run.wide_interval and run.logical_date and run.wide_interval[0] <= run.logical_date:
            intervals.append((run.wide_interval[0], min(run.wide_interval[1], run.started or run.triggered)))
    reached = span[0]
    for start, end in sorted(intervals):
        if start <= reached:
            reached = max(reached, end)
    return reached >= span[1]


def follows(run: OtherRun, span: Span) -> bool:
    """Whether a run of a DAG without a schedule counts for the span: it was asked for once the span had ended."""
    if run.keyed:
        return False
    if run.kind == "manual" and run.wide_interval:
        return _intervals_cover(span, [run])
    return min(run.triggered, run.logical_date or run.triggered) >= span[1]
