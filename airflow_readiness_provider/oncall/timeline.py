"""Every partition from an asset's first up to now. Assets that are cut alike share the work of listing them."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from airflow_readiness_provider.partitioning.partitions import ALL, MAX_PARTITIONS, Partition, Partitioning

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def ended_since(partitioning: Partitioning, first: Partition, now: datetime) -> list[Partition]:
    """The partitions from `first` on that have ended, oldest first: at most the latest `MAX_PARTITIONS`."""
    if not partitioning.partitioned:
        return [ALL]
    length = _block_length(partitioning)
    blocks, count = [], 0
    for number in range((now - _EPOCH) // length, (first.start - _EPOCH) // length - 1, -1):
        blocks.append(_block(partitioning, number))
        count += len(blocks[-1])
        if count > 2 * MAX_PARTITIONS:
            break
    found = [each for block in reversed(blocks) for each in block]
    start = bisect_left(found, first.start, key=lambda each: each.start)
    end = bisect_left(found, True, key=lambda each: each.end > now)
    return found[start:end][-MAX_PARTITIONS:]


def _block_length(partitioning: Partitioning) -> timedelta:
    return timedelta(minutes=100 * (partitioning.minutes or 24 * 60))


@lru_cache(maxsize=4096)
def _block(partitioning: Partitioning, number: int) -> tuple[Partition, ...]:
    length = _block_length(partitioning)
    start = _EPOCH + number * length
    return tuple(each for each in partitioning.overlapping(start, start + length) if each.start >= start)
