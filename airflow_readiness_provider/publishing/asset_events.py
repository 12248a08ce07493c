"""Swaps that no task has emitted an asset event for. The sweep emits them, at least once."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.ledger.asset_log import partition_named
from airflow_readiness_provider.partitioning.durations import Duration


@dataclass(frozen=True)
class PendingEvents:
    """The live versions, by key, whose events are queued. They settle the asset's log up to `read_up_to`, if not 0."""

    versions: Mapping[str, str | None]
    read_up_to: int = 0


def queue_asset_event(context: AssetContext, key: str, version: str | None) -> None:
    """Leave the event to the sweep, for a task that made a version live and then fails or skips, emitting nothing."""
    replace(context, emits_events=False).queue_asset_event(key, version)


def pending_events(context: AssetContext, lookback: Duration) -> PendingEvents:
    """The events that are still to be emitted. Nothing is recorded, so they stay queued until `mark_announced`."""
    done = context.asset_log.state().announced
    # The first sweep does not announce the asset's whole past.
    since = None if done else lookback.before(context.now())
    queued: defaultdict[str, list[object]] = defaultdict(list)
    emitted: dict[str, object] = {}
    latest = 0
    for entry in context.asset_log.backwards():
        latest = max(latest, entry.number)
        if entry.number <= done or (since and entry.at < since):
            break
        # A sweep's own events end at `done`. A swap after that needs one, even of a version that had one before.
        if entry.kind == "recomputed" and isinstance(versions := entry.details["versions"], dict):
            emitted |= versions
        elif entry.kind == "swap" and entry.partition and emitted.get(entry.partition) != entry.details["version"]:
            queued[entry.partition].append(entry.details["version"])
    found = {}
    for key in sorted(queued):
        partition = partition_named(context.asset, key)
        live = context.log(partition).live() if partition else None
        if live and live.version in queued[key]:
            found[key] = live.version
    return PendingEvents(found, latest if queued or latest > done + 1 else 0)


def mark_announced(context: AssetContext, emitted: PendingEvents) -> None:
    """Record that Airflow has the events."""
    if emitted.read_up_to:
        context.record_event(
            "announced",
            lambda state: state.replace(announced=max(state.announced, emitted.read_up_to)),
            partitions=list(emitted.versions),
        )
    elif emitted.versions:
        context.record_event("recomputed", lambda state: state, versions=dict(emitted.versions))
