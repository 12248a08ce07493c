"""What the readiness check needs from a source. A new kind of input implements `Source`."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.partitioning.runs import Ticks
from airflow_readiness_provider.readiness.evidence import Evidence
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.schema.rows import StoredRows


class Source(Protocol):
    """One dependency's evidence and rows. Every method raises AccessError when waiting cannot help."""

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """The evidence on each partition, in order. A fault that may pass is evidence too, and is not raised."""

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        """What `inspect` would give as fingerprints, as cheaply as possible. Raises SourceError on a fault."""

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> StoredRows:
        """The rows of exactly these snapshots. Raises InputChangedError if one can no longer be read."""


@runtime_checkable
class Polls(Protocol):
    """A source with a cheaper check for waiting. It passes exactly when `inspect` does, but may give fewer reasons."""

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]: ...


@runtime_checkable
class KeepsHistory(Protocol):
    """A source that can tell from a table's history that other files hold the same rows, as after a compaction."""

    def fingerprints_since(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> list[str | None]:
        """As `fingerprints`, but a partition that still has the rows of its snapshot gets that snapshot's own."""


@runtime_checkable
class Scheduled(Protocol):
    """A source whose partitions are the runs of a schedule."""

    def ticks(self) -> Ticks: ...


@runtime_checkable
class SeenByTask(Protocol):
    """A source of which a trigger can learn only that something has changed since the task looked."""

    def take_seen(self) -> str:
        """How it stood when the task first looked since the last call. `poll` finds this in `InputPartition.seen`."""


class Sources(Protocol):
    """Opens the sources that dependencies name."""

    def source(self, dependency: Dependency) -> Source: ...
