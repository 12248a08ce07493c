"""A measure of a column, with the words for it if it moved."""

from collections.abc import Callable
from dataclasses import dataclass

from airflow_readiness_provider.gates.learning.bands import Allowance
from airflow_readiness_provider.gates.learning.findings import Finding, percent
from airflow_readiness_provider.gates.learning.profiles import Facts
from airflow_readiness_provider.gates.learning.series import Measure, Moved, Series, Share, Side, as_share

# The smallest shares that count, where there was none before: of what is a fault in itself, and of what is not.
FAULT_SHARE, MIX_SHARE = 0.002, 0.02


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


def say_share(words: str) -> Callable[[Moved], Finding]:
    return lambda found: Finding(share_in_words(found, words))


def share_in_words(found: Moved, words: str) -> str:
    return f"{percent(as_share(found.value)).capitalize()} {words}; usually {percent(as_share(found.usual))}"


def filled(facts: Facts) -> int:
    return int(facts["rows"] - facts.get("nulls", 0))


def counted(series: Series, key: str, words: str, smallest: float, kind: str = "", side: Side = "both") -> Check:
    """A count's share of the values of this `kind`, or without one, of the rows."""

    def read(facts: Facts) -> Share | None:
        if not kind:
            return facts.get(key, 0) / facts["rows"], facts["rows"]
        if facts.get("kind") != kind:
            return None
        return facts.get(key, 0) / filled(facts), filled(facts)

    return Check(series.share(read, smallest, side), say_share(words))
