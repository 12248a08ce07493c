"""The earlier partitions that a gate learns from, and where each lies in the calendar."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import count, islice
from typing import Any, Protocol, TypeVar

from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.expressions.terms import Rule
from airflow_readiness_provider.partitioning.partitions import Partition

MIN_HISTORY = 7
# Nine weeks always hold two ends of a month.
WINDOW = 63
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Moment:
    """When a partition is. `position` counts days, or else partitions. `month_days` are such as "last"."""

    position: float
    weekday: int | None = None
    time_of_day: time | None = None
    month_days: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Earlier:
    """What was measured of an earlier partition. Someone has made an `accepted` one the new normal."""

    partition: Partition
    metrics: Mapping[str, Any]
    accepted: bool = False


Past = Callable[[Rule], Sequence[Earlier]]
"""The partitions from which a rule learns, oldest first."""


class _Markable(Protocol):
    @property
    def accepted(self) -> bool: ...


_T = TypeVar("_T", bound=_Markable)


def since_new_normal(partitions: Sequence[_T]) -> Sequence[_T]:
    """The last accepted partition and those after it, or all if none is accepted."""
    return partitions[max((index for index, each in enumerate(partitions) if each.accepted), default=0) :]


def moments_of(asset: Asset, partitions: Sequence[Partition]) -> list[Moment]:
    """Versions of an asset without a grain, weeks, months and days of `asset.calendar` just follow one another."""
    partitioning = asset.partitioning
    if partitioning.grain in ("none", "week", "month"):
        return [Moment(index) for index in range(len(partitions))]
    starts = [each.start.astimezone(partitioning.zone) for each in partitions]
    times = [each.time().replace(fold=0) if partitioning.minutes else None for each in starts]
    if kind_of_day(asset, partitions[-1]):
        return [Moment(index, time_of_day=each) for index, each in enumerate(times)]
    return [
        Moment(start.timestamp() / 86_400, start.weekday(), time_of_day, _month_days(start.date()))
        for start, time_of_day in zip(starts, times, strict=True)
    ]


def _month_days(day: date) -> frozenset[str]:
    is_workday = day.weekday() < 5
    next_workday = day + _DAY * (3 if day.weekday() == 4 else 1)
    previous_workday = day - _DAY * (3 if day.weekday() == 0 else 1)
    names = {
        "first": day.day == 1,
        "last": (day + _DAY).day == 1,
        "first workday": is_workday and previous_workday.month != day.month,
        "last workday": is_workday and next_workday.month != day.month,
    }
    return frozenset(name for name, applies in names.items() if applies)


def kind_of_day(asset: Asset, partition: Partition) -> str | None:
    day = asset.partitioning.local_date(partition)
    return next((kind for kind, days in asset.calendar.items() if day in days), None)


def same_time_before(asset: Asset, partition: Partition) -> Iterator[Partition]:
    """The partitions at this one's time on earlier days of the same kind, latest first."""
    partitioning, kind = asset.partitioning, kind_of_day(asset, partition)
    local = partition.start.astimezone(partitioning.zone)
    days = (local.date() - _DAY * back for back in count(1))
    if kind:
        days = (day for day in sorted(asset.calendar[kind], reverse=True) if day < local.date())
    found = (partitioning.containing(datetime.combine(day, local.timetz())) for day in days)
    return islice((each for each in found if partitioning.exists(each) and kind_of_day(asset, each) == kind), WINDOW)
