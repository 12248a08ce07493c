"""What is usual for a partition, from the metrics of earlier ones."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import count, islice
from typing import Any

from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.expressions.terms import Season
from airflow_readiness_provider.partitioning.partitions import Partition

BASELINE_SIZE = 4
MIN_BASELINE_SIZE = 3
# How many earlier partitions are looked at for a baseline. It bounds the cost of a publish.
SEARCHED = 30
_BINS = 10
_SMALLEST_SHARE = 1e-4

History = Callable[[Season, str], Iterable[Any]]
"""One metric in the earlier such partitions that are live and not degraded, latest first. None where it lacks."""


def comparable(asset: Asset, partition: Partition, season: Season) -> Iterator[Partition]:
    """The earlier partitions that this one is compared with, latest first."""
    partitioning = asset.partitioning
    local = partition.start.astimezone(partitioning.zone)
    kinds = {day: kind for kind, days in asset.calendar.items() for day in days}

    def on(day: date) -> Partition:
        return partitioning.containing(datetime.combine(day, local.timetz()))

    def preceding() -> Iterator[Partition]:
        each = partition
        while True:
            yield (each := partitioning.shift(each, -1))

    if kind := kinds.get(local.date()):
        return islice((on(day) for day in sorted(asset.calendar[kind], reverse=True) if day < local.date()), SEARCHED)
    earlier = (on(local.date() - timedelta(weeks=weeks)) for weeks in count(1)) if season == "weekday" else preceding()
    return islice((each for each in earlier if partitioning.local_date(each) not in kinds), SEARCHED)


def recorded(history: History, season: Season, metric: str) -> list[Any]:
    """The metric's latest values, at most four."""
    return list(islice((each for each in history(season, metric) if each is not None), BASELINE_SIZE))


def band_around(values: Sequence[Any], tolerance: Decimal) -> tuple[Decimal, Decimal, Decimal]:
    """The lowest allowed value, the median and the highest allowed value."""
    usual = statistics.median(Decimal(str(value)) for value in values)
    return usual - abs(usual) * tolerance, usual, usual + abs(usual) * tolerance


def stability_index(current: Mapping[str, int], history: Sequence[Mapping[str, int]]) -> float:
    """The population stability index of one histogram against the sum of earlier ones."""
    usual: Counter[str] = Counter()
    for each in history:
        usual.update(each)
    bin_of = _bins(usual, current)
    index = 0.0
    expected, actual = _shares(usual, bin_of), _shares(current, bin_of)
    for name in sorted(expected.keys() | actual.keys()):
        before, now = max(expected[name], _SMALLEST_SHARE), max(actual[name], _SMALLEST_SHARE)
        index += (now - before) * math.log(now / before)
    return index


def _bins(usual: Mapping[str, int], current: Mapping[str, int]) -> dict[str, str]:
    """Numbers fall into the usual tenths. Categories under a hundredth on both sides share one bin."""
    buckets, total = usual.keys() | current.keys(), sum(usual.values())
    if not all(bucket.lstrip("-").isdigit() for bucket in buckets):
        rare = (total / 100, sum(current.values()) / 100)
        return {b: b if usual.get(b, 0) >= rare[0] or current.get(b, 0) >= rare[1] else "other" for b in buckets}
    bins, below = {}, 0
    for bucket in sorted(buckets, key=int):
        rows = usual.get(bucket, 0)
        bins[bucket] = str(min(_BINS - 1, int((below + rows / 2) * _BINS / total)))
        below += rows
    return bins


def _shares(histogram: Mapping[str, int], bin_of: Mapping[str, str]) -> Counter[str]:
    shares: Any = Counter()
    total = sum(histogram.values())
    for bucket, rows in histogram.items():
        shares[bin_of[bucket]] += rows / total
    return shares  # type: ignore[no-any-return]
