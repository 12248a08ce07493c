"""The checks of which categories a column has, and which forms its texts have."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median

from airflow_readiness_provider.gates.learning.checks import FAULT_SHARE, MIX_SHARE, Check, share_in_words
from airflow_readiness_provider.gates.learning.findings import Finding, column, percent, quoted
from airflow_readiness_provider.gates.learning.fitting import RECENT
from airflow_readiness_provider.gates.learning.moments import since_new_normal
from airflow_readiness_provider.gates.learning.series import Measure, Moved, Seen, Series, as_angle

# A category is known once so many partitions have had it.
KNOWN_AFTER = 3
COMMONEST = 10

Labels = Mapping[str, str] | None
"""This partition's categories by hash, if they may be shown."""


def category_checks(series: Series, labels: Labels) -> Iterator[Check]:
    if listed := series.having("categories"):
        yield _new_categories(listed, labels)
        yield _mix(listed, labels)
    if formed := series.having("forms"):
        yield _new_forms(formed, shows_values=labels is not None)


def _unknown(series: Series, key: str) -> list[dict[str, int]]:
    """For each partition, those of its categories or forms that were not known then. The first few share theirs."""
    first = Counter(name for each in series.earlier[:RECENT] for name in each.facts[key])
    partitions, found = Counter[str](), []
    for index, each in enumerate(series.all):
        counts, needed = (first, KNOWN_AFTER + 1) if index < RECENT else (partitions, KNOWN_AFTER)
        found.append({name: rows for name, rows in each.facts[key].items() if counts[name] < needed})
        partitions.update(dict.fromkeys(each.facts[key], KNOWN_AFTER if each.accepted else 1))
    return found


def _unknown_share(series: Series, shares: Sequence[tuple[float, float]]) -> Measure | None:
    """To accept new values makes them known. It does not make it usual that so many are new."""
    unmarked = replace(series, earlier=[replace(each, accepted=False) for each in series.earlier])
    return unmarked.share_of(shares, FAULT_SHARE, "up")


def _new_categories(series: Series, labels: Labels) -> Check:
    unknown, seen = _unknown(series, "categories"), [each.facts["seen"] for each in series.all]

    def say(found: Moved) -> Finding:
        commonest = next(iter(unknown[-1]))
        is_seen = any(commonest in each.facts["categories"] for each in series.earlier)
        words = f"of {column(series.name)} is a value {'rarely' if is_seen else 'never'} seen before"
        example = share_in_words(found, f"{words}, such as {quoted(labels[commonest])}") if labels else None
        return Finding(share_in_words(found, words), example)

    shares = [(sum(new.values()) / rows, rows) for new, rows in zip(unknown, seen, strict=True)]
    return Check(_unknown_share(series, shares), say)


def _new_forms(series: Series, *, shows_values: bool) -> Check:
    """A form that is too rare to be kept counts as unknown."""
    unknown = _unknown(series, "forms")

    def say(found: Moved) -> Finding:
        words = f"of {column(series.name)} has an unusual form"
        if not (shows_values and unknown[-1]):
            return Finding(share_in_words(found, words))
        example = f"{words}, such as {quoted(next(iter(unknown[-1])))} (a for letters, 9 for digits)"
        return Finding(share_in_words(found, words), share_in_words(found, example))

    shares = [
        (1 - (sum(each.facts["forms"].values()) - sum(new.values())) / each.facts["seen"], each.facts["distinct"])
        for each, new in zip(series.all, unknown, strict=True)
    ]
    return Check(_unknown_share(series, shares), say)


def _mix(series: Series, labels: Labels) -> Check:
    """How far the category that moved most has moved. So a column whose categories come and go has a wide range."""
    changes = [_largest_change(each, _before(series.all, index)) for index, each in enumerate(series.all)]

    def say(found: Moved) -> Finding:
        _, category, now, usual = changes[-1]
        rest = f"in {column(series.name)} is {percent(now, in_words=False)}; usually {percent(usual, in_words=False)}"
        label = _label(series, category, labels)
        return Finding(
            f"The share of one value {rest}", None if label is None else f"The share of {quoted(label)} {rest}"
        )

    readings = [
        (change[0], 0.5 / math.sqrt(each.facts["seen"])) for change, each in zip(changes, series.all, strict=True)
    ]
    return Check(series.measure_of(readings, as_angle(MIX_SHARE), "up"), say)


def _before(partitions: Sequence[Seen], index: int) -> Sequence[Seen]:
    """The latest like partitions since any new normal or, for the first few, those around it."""
    if index < RECENT:
        return [each for other, each in enumerate(partitions[:RECENT]) if other != index]
    earlier, time_of_day = since_new_normal(partitions[:index]), partitions[index].moment.time_of_day
    return ([each for each in earlier if each.moment.time_of_day == time_of_day] or earlier)[-RECENT:]


def _largest_change(seen: Seen, before: Sequence[Seen]) -> tuple[float, str, float, float]:
    """Its size as an angle, the category, its share and its usual share."""

    def share(of: Seen, category: str) -> float:
        return float(of.facts["categories"].get(category, 0) / of.facts["seen"])

    common = {name for each in (seen, *before[-2:]) for name in islice(each.facts["categories"], COMMONEST)}
    shares = ((name, share(seen, name), median(share(each, name) for each in before)) for name in common)
    return max((abs(as_angle(now) - as_angle(usual)), name, now, usual) for name, now, usual in shares)


def _label(series: Series, category: str, labels: Labels) -> str | None:
    if labels is None:
        return None
    kept = (zip(each.facts["categories"], each.facts.get("labels", ()), strict=False) for each in series.earlier)
    return labels.get(category, next((label for pairs in kept for name, label in pairs if name == category), None))
