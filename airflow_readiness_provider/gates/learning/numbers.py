"""The checks of a column of numbers. A size is a distance from 0, and is compared by ratios."""

import math
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import fmean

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


def number_checks(series: Series, *, only_gross: bool) -> Iterator[Check]:
    name = column(series.name)
    yield counted(series, "not_finite", f"of {name} is NaN or infinite", FAULT_SHARE, "numbers", "up")
    yield from _sizes(series, *((GROSS, GROSS) if only_gross else (SIZE, LARGEST)))
    if not only_gross:
        yield counted(series, "negatives", f"of {name} is negative", FAULT_SHARE, "numbers")
        yield counted(series, "zeros", f"of {name} is 0", FAULT_SHARE, "numbers", "up")


def always_moves(series: Series) -> bool:
    """Whether the numbers are ids, only ever rise, or swing from one partition to the next as temperatures do."""
    if series.now.facts.get("kind") != "numbers":
        return False
    sizes = [size for each in series.earlier if (size := _size(each.facts))]
    if len(sizes) < MIN_HISTORY:
        return False

    def swings(lag: int) -> bool:
        pairs = zip(sizes, sizes[lag:], strict=False)
        far = [abs(a - b) > max(SIZE, 2 * math.hypot(a_noise, b_noise)) for (a, a_noise), (b, b_noise) in pairs]
        return not far or fmean(far) > 0.3

    rises = fmean(a < b for (a, _), (b, _) in pairwise(sizes)) > 0.95
    return bool(_ID.search(series.name)) or rises or (swings(1) and swings(7))


def _size(facts: Facts) -> Reading | None:
    """Equal numbers may have one cause, so it is the distinct ones that are independent."""
    return (facts["size"][0], facts["size"][1] / math.sqrt(facts.get("distinct", 1))) if "size" in facts else None


def _sizes(series: Series, smallest: float, smallest_of_largest: float) -> Iterator[Check]:
    name = column(series.name)

    def say(what: str) -> Callable[[Moved], Finding]:
        def finding(found: Moved) -> Finding:
            now, usual = (about(math.exp(min(each, 709))) for each in (found.value, found.usual))
            plain = f"The {what} of {name} is {'above' if found.value > found.usual else 'below'} its usual range"
            return Finding(plain, f"The {what} of {name} is {now}; usually {usual}")

        return finding

    def largest(facts: Facts) -> Reading | None:
        return (facts["largest"], 0) if "largest" in facts else None

    yield Check(series.measure(_size, smallest), say("typical size"))
    yield Check(series.measure(largest, smallest_of_largest, "up"), say("largest size"))
