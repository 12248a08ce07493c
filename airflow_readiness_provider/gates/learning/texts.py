"""The checks of the look of a column's texts."""

import math
from collections.abc import Iterator, Sequence

from airflow_readiness_provider.gates.learning.checks import (
    FAULT_SHARE,
    MIX_SHARE,
    Check,
    say_share,
)
from airflow_readiness_provider.gates.learning.contents import SHAPES
from airflow_readiness_provider.gates.learning.findings import Finding, column
from airflow_readiness_provider.gates.learning.profiles import Facts
from airflow_readiness_provider.gates.learning.series import Moved, Reading, Series, Share, Side

# The smallest changes that count: of the typical length, and of how much lengths differ.
LENGTH, LENGTH_SPREAD = math.log(1.25), math.log(1.15)
_FAULTS = ("placeholder", "garbled", "padded", "markup")


def fault_checks(series: Series) -> Iterator[Check]:
    return _shapes(series, _FAULTS, FAULT_SHARE, "up")


def look_checks(series: Series) -> Iterator[Check]:
    yield from _shapes(series, [each for each in SHAPES if each not in _FAULTS], MIX_SHARE, "both")
    yield _length(series)
    yield _length_spread(series)


def _shapes(series: Series, names: Sequence[str], smallest: float, side: Side) -> Iterator[Check]:
    """Equal texts have one shape, so it is the distinct ones that are independent."""
    for name in names:

        def read(facts: Facts, name: str = name) -> Share | None:
            is_text = facts.get("kind") == "texts" and "seen" in facts
            return (facts.get(name, 0) / facts["seen"], facts["distinct"]) if is_text else None

        words = f"of the values of {column(series.name)} {SHAPES[name].words}"
        yield Check(series.share(read, smallest, side), say_share(words))


def _length(series: Series) -> Check:
    def read(facts: Facts) -> Reading | None:
        return (facts["length"][0], facts["length"][1] / math.sqrt(facts["distinct"])) if "length" in facts else None

    def say(found: Moved) -> Finding:
        now, usual = (f"{math.expm1(each):,.0f}" for each in (found.value, found.usual))
        return Finding(f"The typical length of {column(series.name)} is {now}; usually {usual}")

    return Check(series.measure(read, LENGTH), say)


def _length_spread(series: Series) -> Check:
    """It shows that some texts of a fixed length were cut short."""

    def read(facts: Facts) -> Reading | None:
        return (
            (facts["length"][1], 1 / math.sqrt(facts["seen"]) + facts["length"][1] / math.sqrt(facts["distinct"]))
            if "length" in facts
            else None
        )

    words = f"The lengths of {column(series.name)} differ more than usual"
    return Check(series.measure(read, LENGTH_SPREAD, "up"), lambda found: Finding(words))
