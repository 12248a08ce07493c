"""Whether a location stands for one partition alone. Inputs on files and on lake tables both go by this."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import dropwhile

from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning

_FIRST = datetime(2025, 1, 15, 1, 20)
_ALIKE = (
    (datetime(2025, 1, 15, 2, 20), timedelta(hours=1)),
    (datetime(2025, 1, 15, 13, 20), timedelta(hours=12)),
    (datetime(2025, 1, 16, 1, 20), timedelta(days=1)),
    (datetime(2025, 1, 22, 1, 20), timedelta(days=7)),
    (datetime(2025, 10, 15, 1, 20), timedelta(days=28)),
    (datetime(2053, 1, 15, 1, 20), timedelta(days=365)),
)
"""Times that differ from the first in one field, each with how soon a location without that field comes again."""


@dataclass(frozen=True)
class Reuse:
    """How partitions come to have the same location.

    :param shared: whether neighbours have it, as days do under `{start:%Y%m}`
    :param cycle: how soon it comes again after others, as `{start:%m%d}` does in a year
    """

    shared: bool
    cycle: timedelta | None


def reuse_of(location_of: Callable[[Partition], str], own: Partitioning) -> Reuse:
    """Found by trying sample partitions, so it holds for any time code."""

    def sample(time: datetime) -> Partition:
        return own.last_ended(time.replace(tzinfo=own.zone))

    first = sample(_FIRST)
    place, second = location_of(first), own.shift(first, 1)
    shared = len({place, location_of(second), location_of(own.shift(first, 2))}) < 3
    later = [(location_of(sample(time)), cycle) for time, cycle in _ALIKE if sample(time) > second]
    if location_of(second) == place:
        later = list(dropwhile(lambda each: each[0] == place, later))
    return Reuse(shared, next((cycle for location, cycle in later if location == place), None))
