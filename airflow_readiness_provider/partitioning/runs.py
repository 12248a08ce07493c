"""From a DAG run to its output partitions, and another DAG's runs as partitions. Nothing reads the wall clock."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Literal, Protocol

from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import ALL, Partition, Partitioning

Span = tuple[datetime, datetime]
WhenNoneEnded = Literal["skip", "latest"]

MAX_RUNS = 20_000


class Schedule(Protocol):
    """What the rules need to know of a timetable."""

    def previous_tick(self, tick: datetime) -> datetime | None:
        """The tick before `tick`, if the schedule has one."""

    def interval_at(self, logical_date: datetime) -> Span | None:
        """The data interval of the scheduled run with this logical date, if there is such a run."""


@dataclass(frozen=True)
class Run:
    """The facts of a DAG run that decide its partitions."""

    kind: Literal["scheduled", "backfill", "manual", "asset_triggered"]
    run_after: datetime
    logical_date: datetime | None = None
    interval: Span | None = None
    conf_keys: tuple[str, ...] = ()
    event_keys: tuple[str, ...] = ()
    own_key: str | None = None


@dataclass(frozen=True)
class Selection:
    """The chosen partitions, oldest first, and the rule that chose them. With none, the task is skipped."""

    partitions: tuple[Partition, ...]
    rule: str


def select_partitions(
    partitioning: Partitioning,
    run: Run,
    schedule: Schedule,
    *,
    task_keys: tuple[str, ...] = (),
    when_none_ended: WhenNoneEnded = "skip",
) -> Selection:
    """The output partitions of a DAG run, by the first rule that applies."""
    if not partitioning.partitioned and not task_keys:
        return Selection((ALL,), "the asset has a single partition")
    given = {
        "partition= on the task": task_keys,
        "'partition' in the run's conf": run.conf_keys,
        "the triggering asset events": run.event_keys,
        "the run's partition key": (run.own_key,) if run.own_key else (),
    }
    for origin, keys in given.items():
        if keys:
            return Selection(_parse(partitioning, keys, origin), f"rule 1, a key given by {origin}")
    if run.kind == "asset_triggered":
        raise PartitionError(
            "This run was started by asset events that name no partition. Have the producer set "
            "outlet_events[asset].extra = {'partitions': [KEY]}, or pass partition= to the task."
        )
    if run.kind == "manual":
        return _select_manual(partitioning, run, schedule)
    span = covered_span(run.interval or (run.run_after, run.run_after), schedule)
    if span is None:
        return Selection(
            (partitioning.last_ended(run.run_after),), "rule 2, the last ended at the schedule's first tick"
        )
    ended = tuple(partitioning.ending_in(*span))
    rule = f"rule 2, ended in ({span[0].isoformat()}, {span[1].isoformat()}]"
    if not ended and when_none_ended == "latest":
        return Selection((partitioning.last_ended(span[1]),), f"{rule}: none, so the latest before")
    return Selection(ended, rule)


def covered_span(interval: Span, schedule: Schedule) -> Span | None:
    """The interval itself or, when it has no width, the time since the schedule's previous tick."""
    start, end = interval
    if start < end:
        return interval
    previous = schedule.previous_tick(end)
    return None if previous is None else (previous, end)


def span_before(span: Span, zone: tzinfo) -> Span:
    """The span of the same length that ends where this one starts. Days keep their hour across a clock change."""
    start, end = utc(span[0]), utc(span[1])
    if end - start < timedelta(hours=23):
        return start - (end - start), start
    local_start, local_end = start.astimezone(zone), end.astimezone(zone)
    return utc(local_start - (local_end - local_start)), start


def manual_span(run: Run, schedule: Schedule) -> tuple[Span, str] | None:
    """The span that a manual run stands for, and where it comes from."""
    if run.logical_date is None:
        return None
    if run.interval and run.interval[0] < run.interval[1] and run.interval[0] <= run.logical_date:
        return run.interval, "the manual run's interval"
    scheduled = schedule.interval_at(run.logical_date)
    span = covered_span(scheduled, schedule) if scheduled else None
    return (span, "as the scheduled run with this logical date") if span else None


def _select_manual(partitioning: Partitioning, run: Run, schedule: Schedule) -> Selection:
    if run.logical_date is None:
        return Selection((partitioning.last_ended(run.run_after),), "rule 4, the last ended at run_after")
    found = manual_span(run, schedule)
    if found and (ended := partitioning.ending_in(*found[0])):
        return Selection(tuple(ended), f"rule 3, {found[1]}")
    return Selection((partitioning.last_ended(run.logical_date),), "rule 3, the last ended by the logical date")


def _parse(partitioning: Partitioning, keys: tuple[str, ...], origin: str) -> tuple[Partition, ...]:
    try:
        return tuple(sorted({each for key in keys for each in partitioning.parse_range(key)}))
    except PartitionError as error:
        raise PartitionError(f"The key from {origin} does not fit. {error}") from None


class Ticks(Protocol):
    """The runs of a schedule. Each is a partition whose span is what it covers, and whose key is its logical date."""

    def overlapping(self, start: datetime, end: datetime) -> list[Partition]: ...

    def neighbour(self, run: Partition, *, later: bool) -> Partition | None: ...


def run_key(logical_date: datetime) -> str:
    return utc(logical_date).isoformat()


def run_at(logical_date: datetime) -> Partition:
    """A run that is named by its logical date alone, so that nothing is known of what it covers."""
    return Partition(utc(logical_date), utc(logical_date), run_key(logical_date))


def run_over(span: Span) -> Partition:
    """A span that runs must cover, whichever they are. Its key is the span, as ISO 8601 writes one."""
    return Partition(utc(span[0]), utc(span[1]), f"{run_key(span[0])}/{run_key(span[1])}")


def is_span_key(key: str) -> bool:
    return "/" in key


def parse_run(key: str) -> Partition:
    """What `run_at` or `run_over` gave this key. Raises ValueError for any other."""
    if is_span_key(key):
        start, end = map(datetime.fromisoformat, key.split("/"))
        return run_over((start, end))
    return run_at(datetime.fromisoformat(key))


def too_many_runs() -> PartitionError:
    return PartitionError(f"The span needs more than {MAX_RUNS:,} upstream runs. Ask for a shorter one.")
