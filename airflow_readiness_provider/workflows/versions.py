"""The life of a new version: announced in the ledger before its rows are written, then committed or given up."""

from __future__ import annotations

import uuid
from contextlib import suppress

from airflow_readiness_provider.errors import AccessError, ConflictError, ReadinessError, UsageError
from airflow_readiness_provider.model.ledger import Change, Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.model.pins import Pins
from airflow_readiness_provider.workflows.context import AssetContext


def begin(context: AssetContext, partition: Partition, pins: Pins) -> tuple[str, Entry]:
    """A new version's id, and its `staged` entry, which keeps gc away from its rows."""
    version = f"{context.now():%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
    return version, context.record(partition, Change(kind="staged", version=version, pins=pins.inputs))


def commit(context: AssetContext, partition: Partition, change: Change) -> Entry:
    """Only the ledger can prove that the entry is not recorded. Until it does the rows stay, as they may be live."""
    version = change.version or ""
    try:
        return context.record(partition, change)
    except ConflictError as error:
        give_up(context, partition, version, str(error), passing=True)
        raise
    except (UsageError, AccessError) as error:
        with suppress(ReadinessError):
            _withdraw(context, partition, version, str(error))
        raise


def _withdraw(context: AssetContext, partition: Partition, version: str, reason: str) -> None:
    """A refusal can follow a try whose reply was lost. Once `failed` is recorded, that try can no longer land."""

    def decide(head: Entry | None) -> Change | None:
        kept = head.find_kept(version) if head else None
        return Change(kind="failed", version=version, reason=reason) if kept and kept.role == "staged" else None

    if context.log(partition).append_decided(decide, context.author, context.now()):
        context.store.delete(partition.key, version)


def give_up(context: AssetContext, partition: Partition, version: str, reason: str, *, passing: bool = False) -> None:
    """No commit of this version is under way, so its rows can go. They go first, since the disk may be full."""
    with suppress(ReadinessError):
        context.store.delete(partition.key, version)
    with suppress(ReadinessError):
        context.record(partition, Change(kind="failed", version=version, reason=reason, passing=passing))


def reason_of(error: Exception) -> str:
    """The text of an error from a user's own function could hold anything, so only its type is recorded."""
    return str(error) if isinstance(error, ReadinessError) else f"The build raised {type(error).__name__}."
