"""One page of an asset's partitions."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import ALL, Partition

T = TypeVar("T")
_AT_ONCE_ON_S3 = 8


@dataclass(frozen=True)
class Page:
    """One bounded page of an asset's partitions, with the keys on either side."""

    partitions: list[Partition]
    earlier: str | None = None
    later: str | None = None

    def each(self, context: AssetContext, read: Callable[[Partition], T]) -> list[T]:
        """A ledger on S3 takes three round trips a partition, so several are read at once."""
        if not paths.is_url(context.asset.store.ledger_address.path or ""):
            return list(map(read, self.partitions))
        with ThreadPoolExecutor(_AT_ONCE_ON_S3) as pool:
            return list(pool.map(read, self.partitions))


def page_around(context: AssetContext, key: str, limit: int) -> Page:
    """The present page if it holds this partition, or else one that runs on to the end of its day, month or year."""
    partitioning, chosen = context.asset.partitioning, _named_by(context, key)
    present = page_of(context, None, None, limit)
    if chosen in present.partitions:
        return present
    same = len("2025-09-13") if partitioning.minutes else len("2025-09" if partitioning.grain == "day" else "2025")
    last = chosen
    for _ in range(limit // 2):
        following = partitioning.shift(last, 1)
        if following.key[:same] != chosen.key[:same]:
            break
        last = following
    page = page_of(context, None, last.key, limit)
    if chosen in page.partitions:
        return page
    # It lies before the first partition that has a log.
    return page_of(context, chosen.key, None, limit)


def _named_by(context: AssetContext, key: str) -> Partition:
    """The partition with this key. Where keys are not days, a date stands for the one in which that day begins."""
    partitioning = context.asset.partitioning
    if partitioning.partitioned and partitioning.grain != "day":
        with suppress(ValueError, OverflowError):
            midnight = datetime.strptime(key, "%Y-%m-%d").replace(tzinfo=partitioning.zone)
            key = partitioning.containing(midnight).key
    return context.partition(key)


def page_of(context: AssetContext, first: str | None, last: str | None, limit: int) -> Page:
    """A page forwards from `first`, or backwards. Unnamed ends are the first recorded partition and the present."""
    partitioning = context.asset.partitioning
    if not partitioning.partitioned:
        return Page([ALL])
    recorded = context.recorded_ends()
    present = max([partitioning.shift(partitioning.last_ended(context.now()), 1), *recorded])
    end = partitioning.parse(last) if last else present
    oldest = min([*recorded, partitioning.last_ended(context.now())])
    start = partitioning.parse(first) if first else min(oldest, end)
    if first and last and start > end:
        raise PartitionError(f"The range runs backwards. Let it begin with {last}, and end with {first}.")
    found = [start if first else end]
    while len(found) < limit and (found[-1] < end if first else found[-1] > start):
        found.append(partitioning.shift(found[-1], 1 if first else -1))
    found.sort()
    earlier, later = partitioning.shift(found[0], -1), partitioning.shift(found[-1], 1)
    return Page(
        found,
        earlier.key if earlier >= oldest else None,
        later.key if later <= (end if first and last else present) else None,
    )
