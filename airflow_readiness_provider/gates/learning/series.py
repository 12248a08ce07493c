"""One column through its partitions, and whether one measure of it has left its range."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Literal

from airflow_readiness_provider.gates.learning.bands import Allowance, Forecast
from airflow_readiness_provider.gates.learning.fitting import RECENT, Point
from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY, Moment, since_new_normal
from airflow_readiness_provider.gates.learning.profiles import Facts

Side = Literal["up", "down", "both"]
Reading = tuple[float, float]
"""A value on a scale on which changes add up, and its standard error."""
Share = tuple[float, float]
"""A share, and of how many independent values."""


@dataclass(frozen=True)
class Seen:
    """What was measured of a column in one partition."""

    moment: Moment
    facts: Facts
    accepted: bool = False


@dataclass(frozen=True)
class Moved:
    value: float
    usual: float


@dataclass(frozen=True)
class Measure:
    """One number of a column, now and earlier. A change of less than `smallest`, or not to its `side`, is none."""

    points: Sequence[Point]
    now: Point
    smallest: float
    side: Side = "both"

    def moved(self, allowance: Allowance) -> Moved | None:
        """What is as it was of late has not moved, whatever a trend or the weekday says. Most measures need no fit."""
        now, of_late = self.now, self._of_late()
        if of_late is not None:
            width = math.hypot(self.smallest * allowance.leniency, allowance.deviations * now.noise)
            if abs(now.value - of_late) <= width or not self._counts(now.value - of_late):
                return None
        forecast = Forecast.of(self.points, now.moment, allowance, self.smallest)
        if of_late is not None:
            forecast = replace(forecast, fit=replace(forecast.fit, levels=(*forecast.fit.levels, of_late)))
        found = forecast.range(allowance, now.noise)
        usual = found.usual if of_late is None else of_late
        return Moved(now.value, usual) if self._counts(found.excess(now.value)) else None

    def _counts(self, change: float) -> bool:
        return (change > 0 and self.side != "down") or (change < 0 and self.side != "up")

    def _of_late(self) -> float | None:
        """The median of the latest values, unless a new normal is among them."""
        latest = self.points[-RECENT:]
        return None if any(each.accepted for each in latest) else median(each.value for each in latest)


@dataclass(frozen=True)
class Series:
    """One column, as it is `now` and as it was in `earlier` partitions, oldest first."""

    name: str
    earlier: Sequence[Seen]
    now: Seen

    @property
    def current(self) -> Sequence[Seen]:
        """The latest partitions, none of them from before the new normal."""
        return since_new_normal(self.earlier)[-RECENT:]

    @cached_property
    def all(self) -> Sequence[Seen]:
        return [*self.earlier, self.now]

    def having(self, key: str) -> "Series | None":
        """The partitions with this fact. None if this one, or too many of the earlier ones, lack it."""
        earlier = [each for each in self.earlier if key in each.facts]
        return replace(self, earlier=earlier) if key in self.now.facts and len(earlier) >= MIN_HISTORY else None

    def measure(self, read: Callable[[Facts], Reading | None], smallest: float, side: Side = "both") -> Measure | None:
        if read(self.now.facts) is None:
            return None
        return self.measure_of([read(each.facts) for each in self.all], smallest, side)

    def measure_of(self, readings: Sequence[Reading | None], smallest: float, side: Side) -> Measure | None:
        """From a reading for each of `all`. None if too many of the earlier ones have none."""
        pairs = zip(self.all, readings, strict=True)
        *points, now = (Point(each.moment, *reading, each.accepted) for each, reading in pairs if reading)
        return Measure(points, now, smallest, side) if len(points) >= MIN_HISTORY else None

    def share(self, read: Callable[[Facts], Share | None], smallest: float, side: Side = "both") -> Measure | None:
        if read(self.now.facts) is None:
            return None
        return self.share_of([read(each.facts) for each in self.all], smallest, side)

    def share_of(self, shares: Sequence[Share | None], smallest: float, side: Side) -> Measure | None:
        """As an angle, a share's error depends only on how many values it is of."""
        angles = [(as_angle(each[0]), 0.5 / math.sqrt(each[1])) if each else None for each in shares]
        found = self.measure_of(angles, as_angle(smallest), side)
        if found is None or any(each.value for each in found.points):
            return found
        # What never came in many rows is the less likely to come by chance.
        times = sum(found.now.noise**2 / each.noise**2 for each in found.points)
        noise = found.now.noise * min(math.sqrt(2 / math.log1p(times)), 1)
        return replace(found, now=replace(found.now, noise=noise))


def as_angle(share: float) -> float:
    return math.asin(math.sqrt(min(max(share, 0), 1)))


def as_share(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2
