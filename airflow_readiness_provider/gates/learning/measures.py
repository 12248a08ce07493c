"""The measures that `anomaly_count` watches in each column, with the words for one that moved."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from airflow_readiness_provider.gates.learning.bands import Allowance
from airflow_readiness_provider.gates.learning.contents import SHAPES, WHOLE_ROWS
from airflow_readiness_provider.gates.learning.findings import Finding, about, column, percent, quoted
from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY
from airflow_readiness_provider.gates.learning.profiles import Facts
from airflow_readiness_provider.gates.learning.series import Measure, Moved, Reading, Series, Side, as_share

# The smallest changes that count. A share is given as one that was none before.
FAULT_SHARE, MIX_SHARE, EARLY_SHARE = 0.002, 0.02, 0.1
SIZE, LENGTH, DISTINCT, LARGEST, SIZE_OF_AN_ID = map(math.log, (1.15, 1.25, 1.15, 3, 20))
# A category is known once so many partitions have had it.
KNOWN_AFTER = 3
MAX_CATEGORIES = 10
_ID = re.compile(r"(^|[\W_])(id|key|uuid|guid|number|no|nr|seq|offset)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)
_FAULTS = ("placeholder", "garbled", "padded", "markup")

Labels = Mapping[str, str] | None


@dataclass(frozen=True)
class Check:
    """A measure, and what to say if it moved. With `also`, that one must have moved the same way."""

    measure: Measure | None
    say: Callable[[Moved], Finding]
    also: Measure | None = None

    def finding(self, allowance: Allowance) -> Finding | None:
        found = self.measure.moved(allowance) if self.measure else None
        if found and self.also:
            other = self.also.moved(allowance)
            if not other or (other.value > other.usual) != (found.value > found.usual):
                return None
        return self.say(found) if found else None


def moved(columns: Sequence[Series], allowance: Allowance, labels: Labels) -> list[Finding]:
    """The first finding of each column. `labels` are this partition's categories by hash, if they may be shown."""
    known = [each for each in columns if len(each.earlier) >= MIN_HISTORY]
    companions = _companions(known)
    checks = [[c for c in _checks(each, companions.get(each.name), labels) if c.measure] for each in known]
    # The number of rows has a third of the allowance.
    shared = allowance.shared(max(sum(map(len, checks)) * 3 // 2, 1))
    firsts = (
        _changed_kind(series)
        or _left_calendar(series)
        or next(filter(None, (each.finding(shared) for each in own)), None)
        for series, own in zip(known, checks, strict=True)
    )
    return list(filter(None, firsts))


def missing(name: str) -> Finding:
    return Finding(f"{column(name)} is missing")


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
    yield _counted(series, "nulls", f"of {name} is NULL", FAULT_SHARE)
    if companion:
        yield _beyond(series, companion)
    if not _calendar_parts(series).isdisjoint(series.now.facts.get("calendar", ())):
        return
    yield _counted(series, "not_finite", f"of {name} is NaN or infinite", FAULT_SHARE, "numbers", "up")
    yield _counted(series, "long_ago", f"of {name} lies in 1970 or before", FAULT_SHARE, "times", "up")
    yield _counted(series, "early", f"of {name} lies before the partition", EARLY_SHARE, "times", "up")
    yield from _repeats(series, f"of {name} repeats an earlier value")
    is_id = _is_id(series)
    yield from _numbers(series, is_id=is_id)
    yield from _shapes(series, _FAULTS, FAULT_SHARE, "up")
    if not is_id:
        yield from _categories(series, labels)
    yield from _forms(series, shows_values=labels is not None)
    yield from _shapes(series, [each for each in SHAPES if each not in _FAULTS], MIX_SHARE, "both")
    yield _length(series)
    yield _distinct(series)


def _say_share(words: str) -> Callable[[Moved], Finding]:
    return lambda found: Finding(_share_in_words(found, words))


def _share_in_words(found: Moved, words: str) -> str:
    return f"{percent(as_share(found.value)).capitalize()} {words}; usually {percent(as_share(found.usual))}"


def _filled(facts: Facts) -> int:
    return int(facts["rows"] - facts.get("nulls", 0))


def _counted(series: Series, key: str, words: str, smallest: float, kind: str = "", side: Side = "both") -> Check:
    """A count's share of the values of this `kind`, or without one, of the rows."""

    def read(facts: Facts) -> tuple[float, float] | None:
        if not kind:
            return facts.get(key, 0) / facts["rows"], facts["rows"]
        if facts.get("kind") != kind:
            return None
        return facts.get(key, 0) / _filled(facts), _filled(facts)

    return Check(series.share(read, smallest, side), _say_share(words))


def _companions(columns: Sequence[Series]) -> dict[str, Series]:
    """For a column whose NULLs come and go, another that has them in step, as the columns of a cancelled order do."""

    def shares(series: Series) -> list[float]:
        return [each.facts.get("nulls", 0) / each.facts["rows"] for each in series.earlier]

    longest = max((len(each.earlier) for each in columns), default=0)
    varying = [(own, each) for each in columns if len(own := shares(each)) == longest and len(set(own)) > 2]
    varying.sort(key=lambda pair: fmean(pair[0]))
    found = {}
    for index, (own, series) in enumerate(varying):
        near = varying[max(index - 3, 0) : index] + varying[index + 1 : index + 4]
        gaps = [(fmean(abs(a - b) for a, b in zip(own, other, strict=True)), each) for other, each in near]
        gap, closest = min(gaps, key=lambda pair: pair[0], default=(math.inf, series))
        if gap < fmean(abs(each - median(own)) for each in own) / 2:
            found[series.name] = closest
    return found


def _beyond(series: Series, companion: Series) -> Check:
    pairs = zip((*series.earlier, series.now), (*companion.earlier, companion.now), strict=True)
    theirs = {id(own.facts): other.facts.get("nulls", 0) for own, other in pairs}

    def read(facts: Facts) -> tuple[float, float]:
        return (facts.get("nulls", 0) - theirs[id(facts)]) / facts["rows"], facts["rows"]

    words = f"more of {column(series.name)} is NULL than of {column(companion.name)}"
    return Check(series.share(read, FAULT_SHARE, "up"), _say_share(words))


def _calendar_parts(series: Series) -> set[str]:
    """The parts of the partition's date that the column has held of late."""
    parts = Counter(part for each in series.current for part in each.facts.get("calendar", ()))
    return {part for part, partitions in parts.items() if partitions > len(series.current) / 2}


def _is_id(series: Series) -> bool:
    """By its name, or because its numbers only ever rise."""
    if series.now.facts.get("kind") == "numbers" and _ID.search(series.name):
        return True
    largest = [each.facts["largest"] for each in series.earlier if "largest" in each.facts]
    return len(largest) >= MIN_HISTORY and fmean(a < b for a, b in pairwise(largest)) > 0.95


def _repeats(series: Series, words: str) -> Iterator[Check]:
    """Only where nearly all values are distinct, as in a key."""

    def in_full(facts: Facts) -> tuple[float, float] | None:
        return (facts["repeats"] / _filled(facts), _filled(facts)) if "repeats" in facts else None

    def as_seen(facts: Facts) -> tuple[float, float] | None:
        return (1 - facts["distinct"] / facts["seen"], facts["seen"]) if "seen" in facts else None

    for read in (in_full, as_seen):
        measure = series.share(read, FAULT_SHARE, "up")
        if measure and as_share(median(each.value for each in measure.points)) < 0.02:
            yield Check(measure, _say_share(words))


def _numbers(series: Series, *, is_id: bool) -> Iterator[Check]:
    name = column(series.name)

    def size(facts: Facts) -> Reading | None:
        if "size" not in facts:
            return None
        mean, spread = facts["size"]
        return mean, spread / math.sqrt(max(_filled(facts) - facts.get("zeros", 0), 1))

    def say(what: str) -> Callable[[Moved], Finding]:
        def finding(found: Moved) -> Finding:
            now, usual = (about(math.exp(min(each, 709))) for each in (found.value, found.usual))
            plain = f"The {what} of {name} is {'above' if found.value > found.usual else 'below'} its usual range"
            return Finding(plain, f"The {what} of {name} is {now}; usually {usual}")

        return finding

    yield Check(series.measure(size, SIZE_OF_AN_ID if is_id else SIZE), say("typical size"))
    for key, word in (("negatives", "negative"), ("zeros", "0")):
        yield _counted(series, key, f"of {name} is {word}", FAULT_SHARE, "numbers")
    if not is_id:
        largest = series.measure(lambda facts: (facts["largest"], 0) if "largest" in facts else None, LARGEST, "up")
        yield Check(largest, say("largest size"))


def _shapes(series: Series, names: Sequence[str], smallest: float, side: Side) -> Iterator[Check]:
    """Equal texts have one shape, so it is the distinct ones that are independent."""
    for name in names:

        def read(facts: Facts, name: str = name) -> tuple[float, float] | None:
            is_text = facts.get("kind") == "texts" and "seen" in facts
            return (facts.get(name, 0) / facts["seen"], facts["distinct"]) if is_text else None

        words = f"of the values of {column(series.name)} {SHAPES[name].words}"
        yield Check(series.share(read, smallest, side), _say_share(words))


def _unknown(series: Series, key: str) -> Callable[[Facts], dict[str, int]]:
    """Gives those of a partition's categories, or forms, that too few of the other partitions had."""
    partitions = Counter(name for each in series.earlier for name in each.facts.get(key, ()))
    accepted = {name for each in series.earlier if each.accepted for name in each.facts.get(key, ())}

    def unknown(facts: Facts) -> dict[str, int]:
        needed = KNOWN_AFTER + (facts is not series.now.facts)
        return {name: rows for name, rows in facts[key].items() if partitions[name] < needed and name not in accepted}

    return unknown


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
        example = labels and _share_in_words(found, f"{words}, such as {quoted(labels[commonest])}")
        return Finding(_share_in_words(found, words), example or None)

    yield Check(series.share(new, FAULT_SHARE, "up"), say_new)
    for category in _usual(series):

        def read(facts: Facts, category: str = category) -> tuple[float, float] | None:
            return (
                (facts["categories"].get(category, 0) / facts["seen"], facts["seen"]) if "categories" in facts else None
            )

        def say(found: Moved, category: str = category) -> Finding:
            label = _label(series, category, labels)
            plain = _share_in_words(found, f"of {name} is one of its common values")
            return Finding(plain, None if label is None else _share_in_words(found, f"of {name} is {quoted(label)}"))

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
        shown = _share_in_words(found, f"{words}, such as {quoted(example)}") if example and shows_values else None
        return Finding(_share_in_words(found, words), shown)

    yield Check(series.share(read, FAULT_SHARE, "up"), say)


def _length(series: Series) -> Check:
    def read(facts: Facts) -> Reading | None:
        return (facts["length"][0], facts["length"][1] / math.sqrt(facts["distinct"])) if "length" in facts else None

    def say(found: Moved) -> Finding:
        now, usual = (f"{math.expm1(each):,.0f}" for each in (found.value, found.usual))
        return Finding(f"The typical length of {column(series.name)} is {now}; usually {usual}")

    return Check(series.measure(read, LENGTH), say)


def _distinct(series: Series) -> Check:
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
    return Check(series.measure(count, DISTINCT, side), say, series.measure(for_each_row, DISTINCT, side))
