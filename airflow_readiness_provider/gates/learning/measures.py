"""Which checks `anomaly_count` makes of each column, and in which order."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from airflow_readiness_provider.gates.learning.bands import Allowance
from airflow_readiness_provider.gates.learning.categories import Labels, category_checks
from airflow_readiness_provider.gates.learning.checks import (
    FAULT_SHARE,
    Check,
    counted,
    filled,
    say_share,
)
from airflow_readiness_provider.gates.learning.contents import WHOLE_ROWS
from airflow_readiness_provider.gates.learning.findings import Finding, column
from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY
from airflow_readiness_provider.gates.learning.nulls import companions, null_checks
from airflow_readiness_provider.gates.learning.numbers import GROSS, motion_of, number_checks
from airflow_readiness_provider.gates.learning.profiles import Facts
from airflow_readiness_provider.gates.learning.series import Moved, Reading, Series, Share, Side, as_share
from airflow_readiness_provider.gates.learning.texts import fault_checks, look_checks

# The smallest changes that count. A clock change can move an hour's rows to before the partition.
EARLY_SHARE, DISTINCT = 0.1, math.log(1.15)


def moved(columns: Sequence[Series], allowance: Allowance, labels: Labels) -> list[Finding]:
    """The first finding of each column."""
    known = [each for each in columns if len(each.earlier) >= MIN_HISTORY]
    paired = companions(known)
    checks = [[c for c in _checks(each, paired.get(each.name), labels) if c.measure] for each in known]
    # The number of rows has a third of the allowance.
    shared = allowance.shared(max(sum(map(len, checks)) * 3 // 2, 1))
    firsts = (
        _changed_kind(series)
        or _left_calendar(series)
        or next(filter(None, (each.finding(shared) for each in own)), None)
        for series, own in zip(known, checks, strict=True)
    )
    return list(filter(None, firsts))


def _changed_kind(series: Series) -> Finding | None:
    kinds = Counter(each.facts["kind"] for each in series.current if "kind" in each.facts)
    now, usual = series.now.facts.get("kind"), max(kinds, key=kinds.__getitem__, default=None)
    if now and usual and kinds[now] < kinds[usual]:
        return Finding(f"{column(series.name)} holds {now}; usually {usual}")
    return None


def _left_calendar(series: Series) -> Finding | None:
    """A column that has run through many values with the date, as a day of the month does, and no longer does."""
    if "kind" not in series.now.facts or any(each.accepted for each in series.current):
        return None
    if len({each.facts.get("largest") for each in series.earlier}) < MIN_HISTORY:
        return None
    lost = _calendar_parts(series)
    if not lost or not lost.isdisjoint(series.now.facts.get("calendar", ())):
        return None
    return Finding(f"{column(series.name)} is not the partition's {min(lost)}; usually it is")


def _checks(series: Series, companion: Series | None, labels: Labels) -> Iterator[Check]:
    """The more telling ones come first."""
    if series.name == WHOLE_ROWS:
        yield from _repeats(series, "of the rows repeat another")
        return
    name = column(series.name)
    yield from null_checks(series, companion)
    if not _calendar_parts(series).isdisjoint(series.now.facts.get("calendar", ())):
        return
    yield counted(series, "far_off", f"of {name} lies before 1970-01-03 or after 2059", FAULT_SHARE, "times", "up")
    yield counted(series, "early", f"of {name} lies before the partition", EARLY_SHARE, "times", "up")
    motion = motion_of(series)
    yield from number_checks(series, motion)
    yield from fault_checks(series)
    yield from _repeats(series, f"of {name} repeats an earlier value")
    if motion is None:
        yield from category_checks(series, labels)
        yield from look_checks(series)
    yield _distinct(series, GROSS if motion == "swings" else DISTINCT)


def _calendar_parts(series: Series) -> set[str]:
    """The parts of the partition's date that the column has held of late."""
    parts = Counter(part for each in series.current for part in each.facts.get("calendar", ()))
    return {part for part, partitions in parts.items() if partitions > len(series.current) / 2}


def _repeats(series: Series, words: str) -> Iterator[Check]:
    """Only where nearly all values are distinct, as in a key."""

    def in_full(facts: Facts) -> Share | None:
        return (facts["repeats"] / filled(facts), filled(facts)) if "repeats" in facts else None

    def as_seen(facts: Facts) -> Share | None:
        return (1 - facts["distinct"] / facts["seen"], facts["seen"]) if "seen" in facts else None

    for read in (in_full, as_seen):
        measure = series.share(read, FAULT_SHARE, "up")
        if measure and as_share(median(each.value for each in measure.points)) < 0.02:
            yield Check(measure, say_share(words))


def _distinct(series: Series, smallest: float) -> Check:
    """More rows bring more distinct values, but no more for each row. So it takes both to move."""

    def count(facts: Facts) -> Reading | None:
        return (math.log(facts["distinct"]), 0.25 / math.sqrt(facts["distinct"])) if "seen" in facts else None

    def for_each_row(facts: Facts) -> Reading | None:
        found = count(facts)
        return found and (found[0] - math.log(facts["seen"]), found[1])

    def say(found: Moved) -> Finding:
        now, usual = (round(math.exp(each)) for each in (found.value, found.usual))
        return Finding(
            f"{column(series.name)} has {now:,} distinct {'value' if now == 1 else 'values'}; usually {usual:,}"
        )

    side: Side = "down" if series.now.facts.get("kind") == "numbers" else "both"
    return Check(series.measure(count, smallest, side), say, series.measure(for_each_row, smallest, side))
