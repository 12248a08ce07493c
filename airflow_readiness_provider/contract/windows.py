"""From an output partition to the input partitions that it needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from functools import cached_property

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.partitioning.partitions import ALL, Partition, Partitioning
from airflow_readiness_provider.partitioning.runs import Span, Ticks, run_over

_UTC_DAYS = Partitioning(grain="day")


@dataclass(frozen=True)
class InputPartition:
    """One location of an input to inspect. Several keys share it when, say, a local hour comes twice.

    :param seen: for a trigger, how the source stood when the task last looked
    """

    partition: Partition
    location: str
    keys: tuple[str, ...]
    partitioning: Partitioning = _UTC_DAYS
    seen: str | None = None

    @property
    def zone(self) -> tzinfo:
        return self.partitioning.zone

    @property
    def key(self) -> str:
        return self.partition.key


@dataclass(frozen=True)
class Window:
    """The input partitions for one output partition, and the span to which `time_column` clips their rows.

    Another DAG's runs become the partitions through `over`, since only Airflow can compute its ticks.
    """

    dependency: Dependency
    partitioning: Partitioning
    partitions: tuple[Partition, ...]
    span: Span
    ticks: Ticks | None = None
    seen: str | None = None

    @classmethod
    def of_runs(cls, dependency: Dependency, partitioning: Partitioning, named: Iterable[Partition]) -> Window:
        """Exactly these runs. It stays where it is when shifted."""
        runs = tuple(sorted(set(named)))
        return cls(dependency, partitioning, runs, (runs[0].start, runs[-1].end))

    def over(self, ticks: Ticks) -> Window:
        """Every run that overlaps the span, after `offset`."""
        if not (runs := ticks.overlapping(*self.span)):
            raise PartitionError(
                f"No run of {self.dependency.subject} covers {self.span[0].isoformat()} to "
                f"{self.span[1].isoformat()}, so nothing could prove that span ready. Check external_schedule."
            )
        return replace(self, partitions=tuple(runs), ticks=ticks).shifted(self.dependency.offset)

    def as_seen(self, seen: str) -> Window:
        """The whole span as one partition, for a trigger that only watches for a change."""
        return replace(self, partitions=(run_over(self.span),), seen=seen)

    @cached_property
    def wanted(self) -> list[InputPartition]:
        """Each location once, oldest first."""
        by_location: dict[str, list[Partition]] = {}
        for partition in self.partitions:
            by_location.setdefault(self.dependency.location_of(partition, self.partitioning), []).append(partition)
        return [
            InputPartition(shared[0], location, tuple(map(str, shared)), self.partitioning, self.seen)
            for location, shared in by_location.items()
        ]

    @property
    def sticks_out(self) -> bool:
        first, last = self.partitions[0], self.partitions[-1]
        return self.partitioning.partitioned and (first.start < self.span[0] or last.end > self.span[1])

    def shifted(self, steps: int) -> Window:
        if not steps:
            return self
        if self.dependency.is_runs:
            return self._shifted_runs(self.ticks, steps) if self.ticks else self
        first, last = self.partitions[0], self.partitions[-1]
        new_first, new_last = self.partitioning.shift(first, steps), self.partitioning.shift(last, steps)
        start = new_first.start + (max(self.span[0], first.start) - first.start)
        end = new_last.end if self.span[1] >= last.end else new_last.start + (self.span[1] - last.start)
        moved = tuple(self.partitioning.overlapping(new_first.start, new_last.end))
        return replace(self, partitions=moved, span=(start, end))

    def _shifted_runs(self, ticks: Ticks, steps: int) -> Window:
        runs, later = self.partitions, steps > 0
        for _ in range(abs(steps)):
            if (run := ticks.neighbour(runs[-1 if later else 0], later=later)) is None:
                raise PartitionError(f"The schedule of {self.dependency.subject} has no run that far away.")
            runs = (*runs[1:], run) if later else (run, *runs[:-1])
        return replace(self, partitions=runs, span=(runs[0].start, runs[-1].end))

    def earlier(self) -> Iterator[tuple[int, Window]]:
        """The window moved back one input partition at a time, while it has moved no more than `max_age`."""
        if self.dependency.max_age is None:
            return
        limit = self.dependency.max_age.before(self.partitions[0].start, self.partitioning.zone)
        # A schedule of listed events has a first run.
        with suppress(PartitionError):
            steps, window = -1, self.shifted(-1)
            while limit <= window.partitions[0].start < self.partitions[0].start:
                yield steps, window
                steps, window = steps - 1, window.shifted(-1)


def window_for(dependency: Dependency, output: Partition, partitioning: Partitioning) -> Window:
    """Every partition of the input that overlaps `output`, after `lookback` and `offset`."""
    own = dependency.partitioned_by(partitioning)
    start = dependency.lookback.before(output.start, partitioning.zone) if dependency.lookback else output.start
    if dependency.is_runs:
        return Window(dependency, own, (), (start, output.end))
    found = own.overlapping(start, output.end) if own.partitioned else [ALL]
    if not found:
        raise PartitionError(
            f"Input '{dependency.name}' has no partition that overlaps {output}. Give the asset the same 'days', "
            "or give the input a 'lookback'."
        )
    window = Window(dependency, own, tuple(found), (start, output.end))
    if window.sticks_out and not (dependency.time_column or dependency.overlap or dependency.offset):
        raise PartitionError(
            f"The partitions of input '{dependency.name}' ({own.grain}, {own.timezone}) stick out of {output} "
            f"({partitioning.grain}, {partitioning.timezone}). Set 'time_column' to clip the rows, or "
            "'overlap: whole' to take them all."
        )
    return window.shifted(dependency.offset)


def check_windows(
    dependencies: Sequence[Dependency], partitioning: Partitioning, *, by_run: bool = False
) -> Iterator[tuple[int, str]]:
    """The position and mistake of each dependency that cannot work, tried on a winter and a summer partition."""
    samples = [partitioning.last_ended(datetime(2025, month, 17, tzinfo=UTC)) for month in (1, 7)]
    for index, dependency in enumerate(dependencies):
        try:
            dependency.check_fits(partitioning, by_run=by_run)
            for sample in samples:
                window_for(dependency, sample, partitioning)
        except (ValueError, PartitionError) as error:
            yield index, str(error)


def oldest_allowed(
    dependency: Dependency, output: Partition, partitioning: Partitioning, now: datetime
) -> datetime | None:
    """The earliest publish time that `freshness` accepts. An asset without a grain has no end, so `now` stands in."""
    if dependency.freshness is None:
        return None
    return dependency.freshness.before(output.end if partitioning.partitioned else now, partitioning.zone)
