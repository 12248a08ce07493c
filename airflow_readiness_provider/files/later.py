"""The search for a later partition with files, which shows that a stream's writer has moved on."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import groupby, islice

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.files.deliveries import literal_start
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings

MAX_AHEAD = 1_000
"""How many later partitions are searched."""


class LaterPartitions:
    """One search, which asks about each place only once.

    A partition that has not begun by `now` does not count, since one event with a wrong clock can fill it.
    """

    def __init__(
        self, dependency: FilesSettings, files: Files, has_data: Callable[[InputPartition], bool], now: datetime
    ) -> None:
        self._dependency = dependency
        self._files = files
        self._has_data = cache(has_data)
        self._may_hold = cache(self._ask)
        self._now = now

    def left_behind(self, wanted: Sequence[InputPartition]) -> set[InputPartition]:
        """Those of the partitions after which another has data."""
        newest_first = sorted(wanted, key=lambda each: each.partition, reverse=True)
        for index, each in enumerate(newest_first):
            later = self._after(each)
            if any(map(self._has_data, islice(later, 1))) or self._any_has_data(list(later)):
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

    def _any_has_data(self, candidates: Sequence[InputPartition]) -> bool:
        return self._search(sorted(((literal_start(self._dependency, each), each) for each in candidates), key=_start))

    def _search(self, places: Sequence[tuple[str, InputPartition]]) -> bool:
        """One request rules out all places that begin alike, so a feed that stopped long ago costs few."""
        shared = os.path.commonprefix([start for start, _ in places])  # noqa: RUF071
        if not places or not self._may_hold(shared):
            return False
        for following, group in groupby(places, key=lambda place: place[0][len(shared) : len(shared) + 1]):
            alike = list(group)
            if following and self._search(alike):
                return True
            if not following and any(self._has_data(each) for _, each in alike):
                return True
        return False

    def _ask(self, start: str) -> bool:
        # A reader's rights may end at the partitions' own folders.
        with suppress(AccessError):
            return self._files.may_hold(start)
        return True


def _start(place: tuple[str, InputPartition]) -> str:
    return place[0]
