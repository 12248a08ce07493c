"""One column through its partitions, and whether one measure of it has left its range."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from airflow_readiness_provider.gates.learning.bands import Allowance, Forecast
from airflow_readiness_provider.gates.learning.fitting import RECENT, Point
from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY, Moment
from airflow_readiness_provider.gates.learning.profiles import Facts

Side = Literal["up", "down", "both"]
Reading = tuple[float, float]
"""A value on a scale on which changes add up, and its standard error."""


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
        if self._is_as_of_late(allowance):
            return None
        forecast = Forecast.of(self.points, self.now.moment, allowance, self.smallest)
        found = forecast.range(allowance, self.now.noise)
        return Moved(self.now.value, found.usual) if self._counts(found.excess(self.now.value)) else None

    def _counts(self, change: float) -> bool:
        return (change > 0 and self.side != "down") or (change < 0 and self.side != "up")

    def _is_as_of_late(self, allowance: Allowance) -> bool:
        """Most measures are, and need no fit."""
        latest = self.points[-RECENT:]
        if any(each.accepted for each in latest):
            return False
        change = self.now.value - median(each.value for each in latest)
        width = math.hypot(self.smallest * allowance.leniency, allowance.deviations * self.now.noise)
        return abs(change) <= width or not self._counts(change)


@dataclass(frozen=True)
class Series:
    name: str
    earlier: Sequence[Seen]
    now: Seen

    @property
    def current(self) -> Sequence[Seen]:
        """The latest partitions, none of them from before the new normal."""
        since = max((index for index, each in enumerate(self.earlier) if each.accepted), default=0)
        return self.earlier[since:][-RECENT:]

    def measure(self, read: Callable[[Facts], Reading | None], smallest: float, side: Side = "both") -> Measure | None:
        """None if this partition, or too many of the earlier ones, have nothing to read."""
        now = read(self.now.facts)
        if now is None:
            return None
        points = [Point(each.moment, *found, each.accepted) for each in self.earlier if (found := read(each.facts))]
        return Measure(points, Point(self.now.moment, *now), smallest, side) if len(points) >= MIN_HISTORY else None

    def share(
        self, read: Callable[[Facts], tuple[float, float] | None], smallest: float, side: Side = "both"
    ) -> Measure | None:
        """`read` gives a share, and of how many independent values. As an angle, its error depends on that alone."""

        def angle(facts: Facts) -> Reading | None:
            found = read(facts)
            return (as_angle(found[0]), 0.5 / math.sqrt(found[1])) if found and found[1] else None

        found = self.measure(angle, as_angle(smallest), side)
        if found is None or any(each.value for each in found.points):
            return found
        # What never came in many rows is the less likely to come by chance.
        times = sum(found.now.noise**2 / each.noise**2 for each in found.points)
        noise = found.now.noise * min(math.sqrt(2 / math.log1p(times)), 1)
        return Measure(found.points, Point(found.now.moment, found.now.value, noise), found.smallest, side)


def as_angle(share: float) -> float:
    return math.asin(math.sqrt(min(max(share, 0), 1)))


def as_share(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2
