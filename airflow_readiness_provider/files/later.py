"""The search for a later partition with files, which shows that a stream's writer has moved on."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import groupby, islice

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.files.deliveries import end_of, literal_start
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings

MAX_AHEAD = 1_000
"""How many later partitions are searched."""


class LaterPartitions:
    """One search, which asks about each place only once.

    One event with a wrong clock can fill a later partition. So that counts only if it has begun by `now`, and has a
    file that was written after the end of the partition that is waited for.

    :param written: the time of a partition's newest file, or None if it has no file
    """

    def __init__(
        self,
        dependency: FilesSettings,
        files: Files,
        written: Callable[[InputPartition], datetime | None],
        now: datetime,
    ) -> None:
        self._dependency = dependency
        self._files = files
        self._written = cache(written)
        self._may_hold = cache(self._ask)
        self._now = now

    def left_behind(self, wanted: Sequence[InputPartition]) -> set[InputPartition]:
        """Those of the partitions after which another has data."""
        newest_first = sorted(wanted, key=lambda each: each.partition, reverse=True)
        for index, each in enumerate(newest_first):
            later, end = self._after(each), end_of(each)
            if self._any_written(islice(later, 1), end) or self._search(self._places(later), end):
                return set(newest_first[index:])
        return set()

    def _after(self, wanted: InputPartition) -> Iterator[InputPartition]:
        partitioning, partition = wanted.partitioning, wanted.partition
        for _ in range(MAX_AHEAD):
            partition = partitioning.shift(partition, 1)
            if partition.start > self._now:
                return
            if (location := self._dependency.location_of(partition, partitioning)) != wanted.location:
                yield InputPartition(partition, location, (partition.key,), partitioning)

    def _any_written(self, candidates: Iterable[InputPartition], since: datetime) -> bool:
        return any(written and written >= since for written in map(self._written, candidates))

    def _places(self, candidates: Iterable[InputPartition]) -> list[tuple[str, InputPartition]]:
        return sorted(((literal_start(self._dependency, each), each) for each in candidates), key=_start)

    def _search(self, places: Sequence[tuple[str, InputPartition]], since: datetime) -> bool:
        """One request rules out all places that begin alike, so a feed that stopped long ago costs few."""
        shared = os.path.commonprefix([start for start, _ in places])  # noqa: RUF071
        if not places or not self._may_hold(shared):
            return False
        for following, group in groupby(places, key=lambda place: place[0][len(shared) : len(shared) + 1]):
            alike = list(group)
            if following and self._search(alike, since):
                return True
            if not following and self._any_written((each for _, each in alike), since):
                return True
        return False

    def _ask(self, start: str) -> bool:
        # A reader's rights may end at the partitions' own folders.
        with suppress(AccessError):
            return self._files.may_hold(start)
        return True


def _start(place: tuple[str, InputPartition]) -> str:
    return place[0]
