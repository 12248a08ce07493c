"""Swaps that no task has emitted an asset event for. The sweep emits them."""

from itertools import chain, takewhile

from airflow_readiness_provider.model.durations import Duration
from airflow_readiness_provider.workflows.context import AssetContext


def owe_event(context: AssetContext, key: str, version: str | None) -> None:
    context.note("swap", lambda state: state, partition=key, version=version)


def take_unannounced(context: AssetContext, lookback: Duration) -> dict[str, str | None]:
    """The live versions, by key, of the partitions that are owed an event. The caller now owes it."""
    entries = context.asset_log.backwards()
    if (head := next(entries, None)) is None:
        return {}
    done = head.state.announced
    # The first sweep does not announce the asset's whole past.
    since = None if done else lookback.before(context.now())
    unread = takewhile(lambda each: each.number > done and not (since and each.at < since), chain([head], entries))
    keys = sorted({each.partition for each in unread if each.kind == "swap" and each.partition})
    live = {key: context.log(context.partition(key)).live() for key in keys}
    if keys or head.number > done + 1:
        context.note("announced", lambda state: state.but(announced=max(state.announced, head.number)), partitions=keys)
    return {key: entry.version for key, entry in live.items() if entry}
