"""The checks of a column's NULLs."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median

from airflow_readiness_provider.gates.learning.checks import (
    FAULT_SHARE,
    Check,
    counted,
    say_share,
)
from airflow_readiness_provider.gates.learning.findings import column
from airflow_readiness_provider.gates.learning.series import Series


def null_checks(series: Series, companion: Series | None) -> Iterator[Check]:
    yield counted(series, "nulls", f"of {column(series.name)} is NULL", FAULT_SHARE)
    if companion:
        yield _beyond(series, companion)


def companions(columns: Sequence[Series]) -> dict[str, Series]:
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
    pairs = ((own.facts, other.facts) for own, other in zip(series.all, companion.all, strict=True))
    shares = [((own.get("nulls", 0) - other.get("nulls", 0)) / own["rows"], own["rows"]) for own, other in pairs]
    words = f"more of {column(series.name)} is NULL than of {column(companion.name)}"
    return Check(series.share_of(shares, FAULT_SHARE, "up"), say_share(words))
