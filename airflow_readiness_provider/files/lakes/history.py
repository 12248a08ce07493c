"""Follows a partition back through the compactions of a table, to the commit that last changed its rows."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A version whose commit changed a partition's files, or the oldest version that is left.

    :param parent: the version before it, or None if the history does not reach further
    """

    version: int
    parent: int | None
    compacts: bool


def steps_back(
    lineage: Sequence[int], state: Callable[[int], str | None], compacts: Callable[[int], bool]
) -> Iterator[Step]:
    """The compactions of a partition, newest first, and then the first step that is none.

    :param lineage: the table's versions, oldest first
    :param state: a digest of the partition's files in a version, or None if that is gone; it is asked again and again
    :param compacts: whether a version's commit changed no row
    """
    position = len(lineage) - 1
    while True:
        position = _first_alike(lineage, position, state)
        parent = lineage[position - 1] if position and state(lineage[position - 1]) else None
        step = Step(lineage[position], parent, parent is not None and compacts(lineage[position]))
        yield step
        if not step.compacts:
            return
        position -= 1


def _first_alike(lineage: Sequence[int], last: int, state: Callable[[int], str | None]) -> int:
    """Where the run of versions with one state begins. Few are opened, and the fewer the shorter the run is.

    A restore can bring a state back. The search may then end in the earlier run, which has the same rows.
    """
    own, distance = state(lineage[last]), 1
    while distance <= last and state(lineage[last - distance]) == own:
        distance *= 2
    low, high = max(last - distance + 1, 0), last - distance // 2
    return bisect_left(lineage, True, low, high, key=lambda version: state(version) == own)
