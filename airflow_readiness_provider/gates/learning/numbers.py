"""The checks of a column of numbers. A size is a distance from 0, and is compared by ratios."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import fmean
from typing import Literal

from airflow_readiness_provider.gates.learning.checks import (
    FAULT_SHARE,
    Check,
    counted,
)
from airflow_readiness_provider.gates.learning.findings import Finding, about, column
from airflow_readiness_provider.gates.learning.moments import MIN_HISTORY
from airflow_readiness_provider.gates.learning.profiles import Facts
from airflow_readiness_provider.gates.learning.series import Moved, Reading, Series

# The smallest changes that count.
SIZE, LARGEST, GROSS = map(math.log, (1.15, 3, 20))
_ID = re.compile(r"(^|[\W_])(id|key|uuid|guid|number|no|nr|seq|offset)$|(?-i:[a-z]I[dD])$", re.IGNORECASE)


Motion = Literal["counts", "swings"] | None
# The smallest share of zeros that counts in a number that swings.
MOSTLY = 0.5


def number_checks(series: Series, motion: Motion) -> Iterator[Check]:
    name = column(series.name)
    yield counted(series, "not_finite", f"of {name} is NaN or infinite", FAULT_SHARE, "numbers", "up")
    yield from _sizes(series, *((GROSS, GROSS) if motion else (SIZE, LARGEST)))
    if motion != "swings":
        yield counted(series, "negatives", f"of {name} is negative", FAULT_SHARE, "numbers")
    yield counted(series, "zeros", f"of {name} is 0", MOSTLY if motion == "swings" else FAULT_SHARE, "numbers", "up")


def motion_of(series: Series) -> Motion:
    """Whether the numbers count, as ids and all that only rise do, or swing from day to day as temperatures do."""
    if series.now.facts.get("kind") != "numbers":
        return None
    sizes = [size for each in series.earlier if (size := _size(each.facts))]
    if len(sizes) < MIN_HISTORY:
        return None

    def swings(lag: int) -> bool:
        pairs = zip(sizes, sizes[lag:], strict=False)
        far = [abs(a - b) > max(SIZE, 2 * math.hypot(a_noise, b_noise)) for (a, a_noise), (b, b_noise) in pairs]
        return not far or fmean(far) > 0.3

    rises = fmean(a < b for (a, _), (b, _) in pairwise(sizes)) > 0.95
    if rises or _ID.search(series.name):
        return "counts"
    return "swings" if swings(1) and swings(7) else None


def _size(facts: Facts) -> Reading | None:
    """Equal numbers may have one cause, so it is the distinct ones that are independent."""
    return (facts["size"][0], facts["size"][1] / math.sqrt(facts.get("distinct", 1))) if "size" in facts else None


def _sizes(series: Series, smallest: float, smallest_of_largest: float) -> Iterator[Check]:
    name = column(series.name)

    def say(what: str) -> Callable[[Moved], Finding]:
        def finding(found: Moved) -> Finding:
            now, usual = (about(float(f"{math.exp(min(each, 709)):.4g}")) for each in (found.value, found.usual))
            plain = f"The {what} of {name} is {'above' if found.value > found.usual else 'below'} its usual range"
            return Finding(plain, f"The {what} of {name} is {now}; usually {usual}")

        return finding

    def largest(facts: Facts) -> Reading | None:
        return (facts["largest"], 0) if "largest" in facts else None

    yield Check(series.measure(_size, smallest), say("typical size"))
    yield Check(series.measure(largest, smallest_of_largest, "up"), say("largest size"))
