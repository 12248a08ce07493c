"""What is owed after any swap: the `on_publish` callbacks, the closing of alerts, and a note for the asset event."""

import logging
from collections.abc import Callable
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any

from airflow_readiness_provider.alerts import close_alerts, raise_alert
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import note_restatement
from airflow_readiness_provider.contract.asset import Swap
from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.ledger.asset_log import partition_named
from airflow_readiness_provider.ledger.asset_state import AssetState, OpenAlert, OwedCallback
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition

log = logging.getLogger(__name__)
# A callback that is owed and has not failed may still be running. After this long, its process counts as dead.
_RUNNING = timedelta(minutes=30)


def after_swap(context: AssetContext, partition: Partition, entry: Entry) -> None:
    """Queue the asset event, close alerts and run the callbacks. The version is live whatever happens here."""
    warned = {each.name for each in entry.results if each.warns}

    def passed(alert: OpenAlert) -> bool:
        lasting = {
            "degraded": entry.degraded,
            "warning": bool(warned & set(alert.gates)),
            "callback": True,
            "sweep": True,
        }
        return not lasting.get(alert.cause, False)

    try:
        # A sweep may have read the first record of this debt before the commit, and passed over it.
        context.queue_asset_event(partition.key, entry.version)
        note_restatement(context, partition, entry)
        close_alerts(context, partition.key, passed, f"version {entry.version} is live")
        if context.runs_callbacks and context.asset.on_publish:
            _call(context, partition, entry, list(context.asset.callbacks))
        elif context.asset.on_publish:
            context.queue_callbacks(partition, error="is left to the sweep")
    except ReadinessError as error:
        log.warning("Version %s is live, but the asset's log is behind: %s", entry.version, error)


def retry_callbacks(context: AssetContext) -> list[OwedCallback]:
    """Call what is still owed, for the version that is live now. Returns what is owed after that."""
    owed, now = context.asset_log.state().callbacks, context.now()
    due = [each for each in owed if each.error or now - each.since > _RUNNING]
    for key in dict.fromkeys(each.partition for each in due):
        if partition := partition_named(context.asset, key):
            names = [each.name for each in due if each.partition == key]
            _call(context, partition, context.log(partition).live(), names)
    return list(context.asset_log.state().callbacks) if due else list(owed)


def _call(context: AssetContext, partition: Partition, entry: Entry | None, names: list[str]) -> None:
    """Run the named callbacks. One lapses if nothing went live after all, or if the contract has dropped it."""
    began, callbacks = context.now(), context.asset.callbacks
    errors = {name: _try(callbacks[name], entry) for name in names if entry and name in callbacks}
    failed = {name: error for name, error in errors.items() if error}

    def update(state: AssetState) -> AssetState:
        # A debt that a later swap has recorded in the meantime stays.
        others = (e for e in state.callbacks if e.partition != partition.key or e.name not in names or e.since > began)
        again = (
            OwedCallback(partition=partition.key, name=name, since=began, error=why) for name, why in failed.items()
        )
        return state.replace(callbacks=(*others, *again))

    reason = "; ".join(f"{name} {why}" for name, why in failed.items())
    context.record_event(
        "callback_failed" if failed else "callbacks_done", update, partition=partition.key, reason=reason or None
    )
    if failed:
        raise_alert(context, partition, "callback", f"on_publish {reason}")
    else:
        close_alerts(context, partition.key, lambda alert: alert.cause == "callback", "the callbacks succeeded")


def _try(callback: str | Callable[..., Any], entry: Entry) -> str | None:
    """Run one callback. Of an error it gives only the type, since its text could hold a credential."""
    try:
        function = resolve_name(callback) if isinstance(callback, str) else callback
        function(Swap(entry.asset, entry.partition, entry.version or "", entry.kind, entry.rows, entry.degraded))
    except Exception as error:
        log.exception("The on_publish callback %s failed.", callback)
        return f"raised {type(error).__name__}"
    return None
