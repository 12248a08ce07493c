"""The range in which the next value of one measure is expected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import NormalDist, median

from airflow_readiness_provider.contract.gates import Sensitivity
from airflow_readiness_provider.gates.learning.fitting import Fit, Point, fit
from airflow_readiness_provider.gates.learning.moments import Moment

# So many separate runs of far values on one side are a habit, and no longer incidents.
HABIT = 3
_CHANCES: dict[Sensitivity, float] = {"low": 0.00005, "normal": 0.002, "high": 0.03}
_LENIENCIES: dict[Sensitivity, float] = {"low": 2, "normal": 1, "high": 0.5}


@dataclass(frozen=True)
class Allowance:
    """The `chance` of a false alarm if errors were bell-shaped, and a factor on the smallest change that counts."""

    chance: float
    leniency: float

    @classmethod
    def of(cls, sensitivity: Sensitivity) -> "Allowance":
        return cls(_CHANCES[sensitivity], _LENIENCIES[sensitivity])

    def shared(self, measures: int) -> "Allowance":
        return replace(self, chance=self.chance / measures)

    @property
    def deviations(self) -> float:
        return -NormalDist().inv_cdf(self.chance / 2)

    def deviations_after(self, points: int) -> float:
        """Student's t, closely enough: a spread from few points may be far too small."""
        free = max(points - 1, 3)
        return math.sqrt(free * math.expm1(self.deviations**2 * (free - 1.5) / (free - 1) ** 2))


@dataclass(frozen=True)
class Range:
    low: float
    usual: float
    high: float

    def excess(self, value: float) -> float:
        """By how much the value lies above the range or, if negative, below it."""
        return max(value - self.high, 0) + min(value - self.low, 0)


@dataclass(frozen=True)
class Forecast:
    """What is expected at one moment. A change of less than `smallest` is always within its range."""

    fit: Fit
    moment: Moment
    smallest: float

    @classmethod
    def of(cls, points: Sequence[Point], moment: Moment, allowance: Allowance, smallest: float) -> "Forecast":
        """The forecast from these points. Where an accepted one had moved, all before it are first moved along."""
        smallest *= allowance.leniency
        moved: list[Point] = []
        for point in points:
            if point.accepted and len(moved) >= 3:
                before = cls(fit(moved, point.moment, smallest), point.moment, smallest).range(allowance, point.noise)
                step = point.value - before.usual
                if before.excess(point.value + step):
                    moved = [replace(each, value=each.value + step) for each in moved]
            moved.append(point)
        return cls(fit(moved, moment, smallest), moment, smallest)

    def range(self, allowance: Allowance, noise: float = 0) -> Range:
        """The range for a value with this `noise`."""
        points = self.fit.points
        # Part of the earlier errors was noise of their own, which is known and needs no margin for doubt.
        unexplained = max(self.fit.spread**2 - median(each.noise for each in points) ** 2 / 2, 0)
        learned = allowance.deviations_after(len(points)) * math.sqrt(unexplained)
        width = math.hypot(learned, allowance.deviations * noise, self.smallest)
        low = min(self.fit.levels) - max(width, self._habit(-1, width))
        high = max(self.fit.levels) + max(width, self._habit(1, width))
        return self._in_month(Range(low, self.fit.usual, high), width)

    def _habit(self, side: int, width: float) -> float:
        """A quarter more than values have gone to one side, time and again."""
        pairs = zip(self.fit.points, self.fit.errors, strict=True)
        errors = [side * error for point, error in pairs if not point.moment.month_days]
        runs = sorted(max(run) for is_far, run in groupby(errors, lambda error: error > width) if is_far)
        return 1.25 * runs[-HABIT] if len(runs) >= HABIT else 0

    def _in_month(self, found: Range, width: float) -> Range:
        """One unusual end of a month widens the range for the next, and two alike move it."""
        low, high = found.low, found.high
        for name in sorted(self.moment.month_days):
            pairs = zip(self.fit.points, self.fit.errors, strict=True)
            errors = [error for point, error in pairs if name in point.moment.month_days]
            if not errors or max(map(abs, errors)) < width / 2:
                continue
            least, most = min(errors), max(errors)
            slack = max(map(abs, errors)) / 4
            if len(errors) > 1 and (least > width or most < -width):
                return Range(found.low + least - slack, found.usual + median(errors), found.high + most + slack)
            low, high = min(low, found.low + least - slack), max(high, found.high + most + slack)
        return Range(low, found.usual, high)
