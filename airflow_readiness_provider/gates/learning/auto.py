"""The band of `within_band(X, 'auto')`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from airflow_readiness_provider.gates.learning.bands import Allowance, Forecast, Range
from airflow_readiness_provider.gates.learning.fitting import Point
from airflow_readiness_provider.gates.learning.moments import Moment

SMALLEST_CHANGE = 0.1
# A count may always be off by so many.
SMALLEST_COUNT = 2
_SMALL_COUNT = 20


def learned_range(points: Sequence[Point], moment: Moment, allowance: Allowance, *, is_count: bool) -> Range:
    """The range of the next value.

    What keeps its sign is compared by ratios, a small count by its root, and the rest by differences.
    """
    values = [each.value for each in points]
    usual = median(values[-3:])

    def on_scale(scaled: Sequence[float], smallest: float) -> tuple[float, float, float]:
        moved = [replace(point, value=value) for point, value in zip(points, scaled, strict=True)]
        found = Forecast.of(moved, moment, allowance, smallest).range(allowance)
        return found.low, found.usual, found.high

    if is_count and min(values) < _SMALL_COUNT:
        ends = on_scale([math.sqrt(each) for each in values], SMALLEST_CHANGE * math.sqrt(usual) / 2)
        found = Range(*(max(each, 0) ** 2 for each in ends))
    elif min(values) > 0 or max(values) < 0:
        ends = on_scale([math.log(abs(each)) for each in values], math.log1p(SMALLEST_CHANGE))
        found = Range(*sorted(math.copysign(math.exp(min(each, 700)), usual) for each in ends))
    else:
        found = Range(*on_scale(values, SMALLEST_CHANGE * abs(usual)))
    if len(others := [each for each in values if each]) > 1 and not median(values):
        # What is mostly 0, such as refunds, has no spread to learn.
        found = Range(min(found.low, 2 * min(others)), found.usual, max(found.high, 2 * max(others)))
    if not is_count:
        return found
    slack = SMALLEST_COUNT * allowance.leniency
    low, high = min(found.low, found.usual - slack), max(found.high, found.usual + slack)
    return Range(max(math.floor(round(low, 6)), 0), round(found.usual), math.ceil(round(high, 6)))
