"""The level, trend and weekly pattern of one measure, from medians of its earlier values."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median

from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY, Moment

RECENT, LONGER = 7, 28
# A change that has held for so many partitions is allowed beside the former level, and later replaces it.
LASTING, SETTLED = 4, 14
TREND_HISTORY = 10
# A value is left out if it lies so many standard deviations from the level.
_FAR = 3
# A weekly pattern or a trend counts if it takes the errors down to this share.
_WORTHWHILE = 0.85


@dataclass(frozen=True)
class Point:
    """One value, on a scale on which changes add up. `noise` is its standard error from having only so many rows."""

    moment: Moment
    value: float
    noise: float = 0
    accepted: bool = False


@dataclass(frozen=True)
class Fit:
    """What the `points` say of one moment: its `usual` value, and all `levels` that it may be near.

    `errors` tell how far each point lay from what the points before it said. `spread` is their standard deviation,
    without the incidents.
    """

    usual: float
    levels: tuple[float, ...]
    points: Sequence[Point]
    errors: Sequence[float]
    spread: float


def fit(points: Sequence[Point], moment: Moment, smallest: float) -> Fit:
    """What the points say of `moment`. One that is off by less than `smallest` is never taken for an incident."""
    same_time = [each for each in points if each.moment.time_of_day == moment.time_of_day]
    if len(same_time) >= MIN_HISTORY or len(same_time) == len(points):
        return _with_weekdays(same_time, moment, smallest)
    # In the first week of a grain below a day, any level that an hour has had may come again.
    values = [each.value for each in points]
    usual = median([each.value for each in same_time] or values)
    errors = _errors(values)
    return Fit(usual, (min(values), max(values)), points, errors, math.sqrt(fmean(each**2 for each in errors)))


def _with_weekdays(points: Sequence[Point], moment: Moment, smallest: float) -> Fit:
    plain = [each.value for each in points]
    if moment.weekday is None:
        return _with_trend(points, plain, moment, smallest)
    offsets = _weekday_offsets(points)
    own = list(offsets[moment.weekday].values())
    # Each point gets its weekday's effect from the other points, so that its error is an honest one.
    others = (
        [offset for other, offset in offsets[point.moment.weekday].items() if other != index]
        for index, point in enumerate(points)
    )
    adjusted = [value - median(each or [0]) for value, each in zip(plain, others, strict=True)]
    effect = median(own or [0])
    if _fits_better(_detrended(points, adjusted, moment), _detrended(points, plain, moment)):
        found = _with_trend(points, [each + effect for each in adjusted], moment, smallest)
    else:
        found, effect = _with_trend(points, plain, moment, smallest), 0
    if len(own) >= 3:
        return found
    # Too few of this weekday have been seen to tell a pattern from an incident, so either level may come.
    return replace(found, levels=(*found.levels, *(found.usual - effect + each for each in (0, *own))))


def _weekday_offsets(points: Sequence[Point]) -> dict[int | None, dict[int, float]]:
    """By weekday, and then by its index, how far each point lies from the median of the week around it."""
    values = _detrended(points, [each.value for each in points], points[-1].moment)
    offsets: dict[int | None, dict[int, float]] = defaultdict(dict)
    for index, point in enumerate(points):
        first = max(min(index - 3, len(points) - 7), 0)
        offsets[point.moment.weekday][index] = values[index] - median(values[first : first + 7])
    return offsets


def _with_trend(points: Sequence[Point], values: Sequence[float], moment: Moment, smallest: float) -> Fit:
    carried = _detrended(points, values, moment)
    with_trend, without = (median(map(abs, _errors(each)[-3:])) for each in (carried, values))
    if len(points) < TREND_HISTORY or with_trend > without or not _fits_better(carried, values):
        return _without_incidents(points, values, smallest)
    found = _without_incidents(points, carried, smallest)
    # A trend may also have ended with one of the last points.
    return replace(found, levels=(*found.levels, found.usual - (carried[-3] - values[-3])))


def _detrended(points: Sequence[Point], values: Sequence[float], moment: Moment) -> list[float]:
    """The values as the trend carries them to `moment`. It is the median change in a week, which no one step sways."""
    lag = 7 if len(points) >= 21 else 2
    positions = [each.moment.position for each in points]
    slopes = [
        (values[index] - values[index - lag]) / (positions[index] - positions[index - lag])
        for index in range(lag, len(points))
        if positions[index] > positions[index - lag]
    ]
    slope = median(slopes or [0])
    return [value + slope * (moment.position - at) for value, at in zip(values, positions, strict=True)]


def _without_incidents(points: Sequence[Point], values: Sequence[float], smallest: float) -> Fit:
    """An incident also makes the values after it look far, so the errors of a first walk set the limit of a second."""
    first = _walk(points, values, _errors(values), smallest)
    return _walk(points, values, list(first.errors), smallest)


def _walk(points: Sequence[Point], values: Sequence[float], errors: list[float], smallest: float) -> Fit:
    """A run of far values is an incident once it ends, and the new level if it does not."""
    far = max(_FAR * _robust_spread(errors), smallest)
    sound: list[float] = []
    run: list[float] = []
    for index, (point, value) in enumerate(zip(points, values, strict=True)):
        if len(sound) >= RECENT:
            errors[index] = value - median(sound[-RECENT:])
        if abs(errors[index]) <= max(far, _FAR * point.noise):
            sound.append(value)
            run = []
            continue
        run.append(value)
        if len(run) == SETTLED:
            errors[index + 1 - SETTLED : index + 1] = _errors(run)
            sound, run = run, []
    levels = [median(sound[-count:] or values) for count in (RECENT, LONGER)]
    if len(run) >= LASTING:
        levels.insert(0, median(run[-RECENT:]))
    near = [error for point, error in zip(points, errors, strict=True) if abs(error) <= max(far, _FAR * point.noise)]
    return Fit(levels[0], tuple(levels), points, errors, math.sqrt(fmean(each**2 for each in near or errors)))


def _errors(values: Sequence[float]) -> list[float]:
    """How far each value lies from the median of those before it or, for the first few, around it."""

    def neighbours(index: int) -> Sequence[float]:
        if index >= RECENT:
            return values[index - RECENT : index]
        return [*values[:index], *values[index + 1 : RECENT + 1]]

    return [value - median(neighbours(index)) for index, value in enumerate(values)]


def _fits_better(values: Sequence[float], others: Sequence[float]) -> bool:
    """Incidents are far by both, and would drown the difference, so no error counts for more than a usual large one."""
    own, other = (sorted(map(abs, _errors(each))) for each in (values, others))
    cap = other[len(other) * 9 // 10]
    return sum(min(each, cap) for each in own) < _WORTHWHILE * sum(min(each, cap) for each in other)


def _robust_spread(errors: Sequence[float]) -> float:
    """The standard deviation that an error just above the median implies. Among few, the median may be tiny by luck."""
    rank = min(len(errors) // 2 + 2, len(errors) - 1)
    return sorted(map(abs, errors))[rank] / NormalDist().inv_cdf(0.5 + (rank + 0.5) / len(errors) / 2)
