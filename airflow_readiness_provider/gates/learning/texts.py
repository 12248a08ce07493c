"""The checks of a column's categories, and of the look of its texts."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from airflow_readiness_provider.gates.learning.checks import (
    FAULT_SHARE,
    MIX_SHARE,
    Check,
    say_share,
    share_in_words,
)
from airflow_readiness_provider.gates.learning.contents import SHAPES
from airflow_readiness_provider.gates.learning.findings import Finding, column, quoted
from airflow_readiness_provider.gates.learning.profiles import Facts
from airflow_readiness_provider.gates.learning.series import Measure, Moved, Reading, Series, Side

# The smallest change of the typical length that counts.
LENGTH = math.log(1.25)
# A category is known once so many partitions have had it.
KNOWN_AFTER = 3
MAX_CATEGORIES = 10
_FAULTS = ("placeholder", "garbled", "padded", "markup")

Labels = Mapping[str, str] | None
"""This partition's categories by hash, if they may be shown."""


def text_checks(series: Series, labels: Labels) -> Iterator[Check]:
    yield from _shapes(series, _FAULTS, FAULT_SHARE, "up")
    yield from _categories(series, labels)
    yield from _forms(series, shows_values=labels is not None)
    yield from _shapes(series, [each for each in SHAPES if each not in _FAULTS], MIX_SHARE, "both")
    yield _length(series)


def _shapes(series: Series, names: Sequence[str], smallest: float, side: Side) -> Iterator[Check]:
    """Equal texts have one shape, so it is the distinct ones that are independent."""
    for name in names:

        def read(facts: Facts, name: str = name) -> tuple[float, float] | None:
            is_text = facts.get("kind") == "texts" and "seen" in facts
            return (facts.get(name, 0) / facts["seen"], facts["distinct"]) if is_text else None

        words = f"of the values of {column(series.name)} {SHAPES[name].words}"
        yield Check(series.share(read, smallest, side), say_share(words))


def _unknown(series: Series, key: str) -> Callable[[Facts], dict[str, int]]:
    """Gives those of a partition's categories, or forms, that too few of the other partitions had."""
    partitions = Counter(name for each in series.earlier for name in each.facts.get(key, ()))
    accepted = Counter(name for each in series.earlier if each.accepted for name in each.facts.get(key, ()))
    of_accepted = {id(each.facts) for each in series.earlier if each.accepted}

    def unknown(facts: Facts) -> dict[str, int]:
        needed, own = KNOWN_AFTER + (facts is not series.now.facts), id(facts) in of_accepted
        return {name: rows for name, rows in facts[key].items() if partitions[name] < needed and accepted[name] <= own}

    return unknown


def _unknown_share(series: Series, read: Callable[[Facts], tuple[float, float] | None]) -> Measure | None:
    """To accept new values makes them known. It does not make it usual that so many are new."""
    unmarked = replace(series, earlier=[replace(each, accepted=False) for each in series.earlier])
    return unmarked.share(read, FAULT_SHARE, "up")


def _categories(series: Series, labels: Labels) -> Iterator[Check]:
    if "categories" not in series.now.facts:
        return
    name, unknown = column(series.name), _unknown(series, "categories")

    def new(facts: Facts) -> tuple[float, float] | None:
        return (sum(unknown(facts).values()) / facts["seen"], facts["seen"]) if "categories" in facts else None

    def say_new(found: Moved) -> Finding:
        commonest = next(iter(unknown(series.now.facts)))
        is_seen = any(commonest in each.facts.get("categories", ()) for each in series.earlier)
        words = f"of {name} is a value {'rarely' if is_seen else 'never'} seen before"
        example = labels and share_in_words(found, f"{words}, such as {quoted(labels[commonest])}")
        return Finding(share_in_words(found, words), example or None)

    yield Check(_unknown_share(series, new), say_new)
    for category in _usual(series):

        def read(facts: Facts, category: str = category) -> tuple[float, float] | None:
            return (
                (facts["categories"].get(category, 0) / facts["seen"], facts["seen"]) if "categories" in facts else None
            )

        def say(found: Moved, category: str = category) -> Finding:
            label = _label(series, category, labels)
            plain = share_in_words(found, f"of {name} is one of its common values")
            return Finding(plain, None if label is None else share_in_words(found, f"of {name} is {quoted(label)}"))

        yield Check(series.share(read, MIX_SHARE), say)


def _usual(series: Series) -> list[str]:
    """The commonest categories among those that nearly every partition has."""
    listed = [each.facts["categories"] for each in series.earlier if "categories" in each.facts]
    partitions, rows = Counter(name for each in listed for name in each), Counter[str]()
    for each in listed:
        rows.update(each)
    return [name for name, _ in rows.most_common() if partitions[name] >= 0.8 * len(listed)][:MAX_CATEGORIES]


def _label(series: Series, category: str, labels: Labels) -> str | None:
    if labels is None:
        return None
    earlier = (
        zip(each.facts.get("categories", ()), each.facts.get("labels", ()), strict=False) for each in series.earlier
    )
    return labels.get(category, next((label for pairs in earlier for name, label in pairs if name == category), None))


def _forms(series: Series, *, shows_values: bool) -> Iterator[Check]:
    if "forms" not in series.now.facts:
        return
    unknown = _unknown(series, "forms")

    def read(facts: Facts) -> tuple[float, float] | None:
        if "forms" not in facts:
            return None
        return 1 - (sum(facts["forms"].values()) - sum(unknown(facts).values())) / facts["seen"], facts["distinct"]

    def say(found: Moved) -> Finding:
        words, example = f"of {column(series.name)} has an unusual form", next(iter(unknown(series.now.facts)), None)
        shown = share_in_words(found, f"{words}, such as {quoted(example)}") if example and shows_values else None
        return Finding(share_in_words(found, words), shown)

    yield Check(_unknown_share(series, read), say)


def _length(series: Series) -> Check:
    def read(facts: Facts) -> Reading | None:
        return (facts["length"][0], facts["length"][1] / math.sqrt(facts["distinct"])) if "length" in facts else None

    def say(found: Moved) -> Finding:
        now, usual = (f"{math.expm1(each):,.0f}" for each in (found.value, found.usual))
        return Finding(f"The typical length of {column(series.name)} is {now}; usually {usual}")

    return Check(series.measure(read, LENGTH), say)
