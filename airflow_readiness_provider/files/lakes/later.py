"""The search for a later partition with new rows, which shows that a stream's writer has moved on."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.files.deliveries import end_of
from airflow_readiness_provider.files.lakes.partitions import Holding, Partitions
from airflow_readiness_provider.files.lakes.ports import LakeTable, UnfitError, Version
from airflow_readiness_provider.files.later import MAX_AHEAD
from airflow_readiness_provider.files.tables.errors import GoneError
from airflow_readiness_provider.partitioning.partitions import Partition

LOOK_AHEAD = (1, 30, MAX_AHEAD)
"""The search looks among so many later partitions, and then among more."""


class LaterRows:
    """The search in one version of a table.

    One event with a wrong clock can fill a later partition. So that counts only if it has begun, and has more rows
    than it had at the end of the partition that is waited for. If the table of that time is gone, any row counts.
    """

    def __init__(self, table: LakeTable, newest: Partitions, partitions_in: Callable[[Version], Partitions]) -> None:
        self._table, self._newest, self._partitions_in = table, newest, partitions_in
        self._proven_end: datetime | None = None

    def moved_on(self, wanted: InputPartition, now: datetime) -> bool:
        """What is proven for one partition holds for the earlier ones, so ask about the newest first."""
        end = end_of(wanted)
        if self._proven_end and end <= self._proven_end:
            return True
        at_end = cache(lambda: self._before(end))
        for later in _begun_after(wanted, now):
            if self._newest.have_rows(later) and self._have_grown(later, at_end):
                self._proven_end = end
                return True
        return False

    def _have_grown(self, later: Sequence[Partition], at_end: Callable[[], Partitions | None]) -> bool:
        try:
            before = at_end()
            if before is None or not before.have_rows(later):
                return True
            for partition, old, new in zip(later, before.holdings(later), self._newest.holdings(later), strict=True):
                if old.state != new.state and _rows(self._newest, partition, new) > _rows(before, partition, old):
                    return True
        except (GoneError, UnfitError):
            return True
        return False

    def _before(self, instant: datetime) -> Partitions | None:
        """The table as the last commit before `instant` left it. None if there was none."""

        def is_since(version: int) -> bool:
            try:
                return self._table.commit(version).time >= instant
            except GoneError:
                return False

        lineage = self._newest.version.lineage
        if not is_since(lineage[-1]):
            return self._newest
        if position := bisect_left(lineage, True, key=is_since):
            return self._partitions_in(self._table.at(lineage[position - 1]))
        return None


def _rows(partitions: Partitions, partition: Partition, holding: Holding) -> int:
    return partitions.count(partition) if holding.rows is None else holding.rows


def _begun_after(wanted: InputPartition, now: datetime) -> Iterator[list[Partition]]:
    """The later partitions that have begun, in ever larger groups."""
    partitioning = wanted.partitioning
    last, seen = partitioning.parse(wanted.keys[-1]), 0
    for reach in LOOK_AHEAD:
        later = [partitioning.shift(last, 1)]
        while len(later) < reach - seen:
            later.append(partitioning.shift(later[-1], 1))
        if not (begun := [each for each in later if each.start <= now]):
            return
        yield begun
        last, seen = later[-1], reach
