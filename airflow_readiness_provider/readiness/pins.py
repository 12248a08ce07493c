"""Pins: the exact versions of the inputs that an output partition is built from."""

from pydantic import SerializeAsAny

from airflow_readiness_provider.contract.dependency import Dependency, OnLate
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partitioning


class Snapshot(Record):
    """One proven input partition. `verified` is false when no producer vouched for the row count.

    `snapshot_id` names the state of the table that was inspected, where the table keeps its past, as Iceberg does.
    `weakness` says in words why the proof may not be about this partition. `files` names a delivery's files, where
    `location` may come to match another delivery's too.
    """

    input: str
    key: str
    version: str | None
    rows: int | None
    fingerprint: str
    location: str
    verified: bool = True
    degraded: bool = False
    snapshot_id: str | None = None
    weakness: str | None = None
    files: tuple[str, ...] | None = None

    @property
    def locations(self) -> tuple[str, ...]:
        """What a job should read."""
        return self.files or (self.location,)


class Origin(Record):
    """What a sensor without a contract waited for. It lets its pin be checked again without that sensor."""

    partitioning: Partitioning
    dependency: SerializeAsAny[Dependency]


class Pin(Record):
    """One input's snapshots. After a fallback, `missing` holds the wanted keys that were not ready.

    `shift` counts input partitions after `previous`, and output partitions after `previous_partition`.
    """

    input: str
    snapshots: tuple[Snapshot, ...]
    fallback: OnLate | None = None
    shift: int = 0
    missing: tuple[str, ...] = ()
    origin: Origin | None = None

    @property
    def degraded(self) -> bool:
        return self.fallback is not None or any(each.degraded for each in self.snapshots)

    def describe_loss(self) -> str:
        """Why this pin is degraded, for a business reader."""
        used = [each.key for each in self.snapshots]
        if self.fallback == "previous_partition" and not self.missing:
            return f"{self.input} moved back with it, to {format_keys(used, span=True)}"
        if self.fallback in ("previous", "previous_partition"):
            return f"{self.input} was late, so {format_keys(used, span=True)} stands in"
        if self.fallback == "partial":
            total = len(used) + len(self.missing)
            return f"{self.input} has {len(used)} of {total} partitions, without {format_keys(self.missing)}"
        return f"{self.input} is itself degraded"


class Pins(Record):
    """All that one output partition is built from."""

    partition: str
    inputs: tuple[Pin, ...] = ()

    @property
    def degraded(self) -> bool:
        return any(pin.degraded for pin in self.inputs)

    def describe_loss(self) -> str:
        return "; ".join(pin.describe_loss() for pin in self.inputs if pin.degraded)
