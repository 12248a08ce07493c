"""What the ledger holds for other partitions that is not live yet, and that a build in order must take into account."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.sql.store.warehouse import VersionRows


@dataclass(frozen=True)
class Pending:
    """Other partitions' `shadows`, and the partitions whose latest try is `unfinished`: under way, or blocked."""

    shadows: dict[Partition, Entry] = field(default_factory=dict)
    unfinished: list[Partition] = field(default_factory=list)

    @classmethod
    def find(cls, context: AssetContext, partition: Partition, *, everywhere: bool) -> Pending:
        """Read the log of each other partition, or only those of the two neighbours."""
        found, partitioning = cls(), context.asset.partitioning
        if not partitioning.partitioned:
            return found
        others = [partitioning.shift(partition, step) for step in (-1, 1)]
        if everywhere:
            others = [each for each in context.recorded_partitions() if each != partition]
        for other in others:
            log = context.log(other)
            head = log.head()
            if head is None:
                continue
            version = head.latest_kept("shadow", since_live=True)
            if version and (shadow := log.describing(version)):
                found.shadows[other] = shadow
            if head.kind in ("staged", "rejected"):
                found.unfinished.append(other)
        return found

    def shadow_rows(self, context: AssetContext) -> VersionRows | None:
        filled = [each for each in self.shadows.values() if each.rows]
        if not filled:
            return None
        rows = context.store.rows(filled)
        assert isinstance(rows, VersionRows)
        return rows
