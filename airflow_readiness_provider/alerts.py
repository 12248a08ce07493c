"""An alert's life: raised once for its cause, acknowledged or escalated, and closed on recovery.

Alerts go to the ledger and to the notifiers, and a fault in either changes no outcome.
"""

import logging
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.status import command_for, resolve
from airflow_readiness_provider.contract.notifications import Alert, Cause
from airflow_readiness_provider.errors import ReadinessError, UsageError
from airflow_readiness_provider.ledger.asset_state import AssetState, EventKind, OpenAlert, Silence
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.partitioning.partitions import Partition

log = logging.getLogger(__name__)
# A soft failure may never be fixed, so only the latest of those stay open.
MAX_WARNINGS = 30
MAX_OPEN = 1000
MAX_REASON = 600


def raise_alert(
    context: AssetContext, partition: Partition, cause: Cause, reason: str, told: str | None = None
) -> None:
    """Record an alert and send it. `reason` enters the ledger, so it holds no value of a row. Notifiers get `told`."""
    alert = OpenAlert(
        id=uuid.uuid4().hex[:8],
        partition=partition.key,
        cause=cause,
        reason=without_quotes(reason)[:MAX_REASON],
        raised_at=context.now(),
        log_url=context.author.log_url,
    )

    def opened(state: AssetState) -> AssetState | None:
        if any(_same_cause(each, alert) for each in state.alerts):
            return None
        alerts = [*state.alerts, alert]
        dropped = [each for each in alerts if each.cause == "warning"][:-MAX_WARNINGS]
        return state.replace(alerts=tuple(each for each in alerts if each not in dropped)[-MAX_OPEN:])

    try:
        if cause in ("blocked", "warning") and (head := context.log(partition).head()):
            gates = (each.name for each in head.results if (each.blocks if cause == "blocked" else each.warns))
            alert = alert.model_copy(update={"gates": tuple(sorted(gates))})
        context.record_event("alert", opened, partition=partition.key, reason=reason, id=alert.id, cause=cause)
        send_unsent(context, lambda each: _same_cause(each, alert), told)
    except ReadinessError as error:
        log.warning("The alert is not in the ledger, so it may be sent again: %s", error)
        _deliver(context, alert, "raised", told)


def _same_cause(one: OpenAlert, other: OpenAlert) -> bool:
    return (one.partition, one.cause, one.gates) == (other.partition, other.cause, other.gates)


def send_unsent(
    context: AssetContext, chosen: Callable[[OpenAlert], bool] = lambda alert: True, told: str | None = None
) -> None:
    """Send open alerts that came from the command line, met a broken notifier, or have outlasted a silence."""
    if not context.notify:
        return
    state, now = context.asset_log.state(), context.now()
    for alert in filter(chosen, state.alerts):
        held_back = alert.sent_at or alert.acknowledged_by or any(each.covers(alert, now) for each in state.silences)
        # Of two tasks with the same news, only the one whose entry lands tells it.
        if held_back or not _update(context, "alert_sent", alert, sent_at=now):
            continue
        if not _deliver(context, alert, "raised", told):
            _update(context, "alert_undelivered", alert.model_copy(update={"sent_at": now}), sent_at=None)


def escalate_overdue(context: AssetContext) -> list[OpenAlert]:
    """Tell the escalation channels, once, of each alert of full severity that nobody acknowledged in time."""
    settings, state, now = context.contract.notifications, context.asset_log.state(), context.now()
    if not (settings.escalate_after and context.notify):
        return []
    escalated = []
    for alert in state.alerts:
        waiting = not (alert.acknowledged_by or alert.escalated or any(s.covers(alert, now) for s in state.silences))
        overdue = now >= settings.escalate_after.after(alert.sent_at or alert.raised_at)
        severe = settings.severity_of(alert.cause) == settings.severity
        if waiting and overdue and severe and _update(context, "alert_escalated", alert, escalated=True):
            if _deliver(context, alert, "escalated"):
                escalated.append(alert)
            else:
                _update(context, "alert_undelivered", alert.model_copy(update={"escalated": True}), escalated=False)
    return escalated


def acknowledge(
    context: AssetContext, keys: Collection[str], alert_id: str | None, reason: str | None, until: datetime | None
) -> list[OpenAlert]:
    """Take on the open alerts of some partitions, one alert, or all. `until` also silences their causes."""
    chosen: list[OpenAlert] = []
    taken = {"acknowledged_by": context.author.actor}

    def update(state: AssetState) -> AssetState:
        chosen[:] = [
            each for each in state.alerts if (not keys or each.partition in keys) and alert_id in (None, each.id)
        ]
        if not chosen:
            raise UsageError(f"{context.asset.id} has no such open alert. `readiness alerts` lists them.")
        silences = [each for each in state.silences if each.until > context.now()]
        silences += [Silence(cause=each.cause, gates=each.gates, until=until) for each in chosen if until]
        alerts = tuple(each.model_copy(update=taken) if each in chosen else each for each in state.alerts)
        return state.replace(alerts=alerts, silences=tuple(dict.fromkeys(silences)))

    known = context.asset_log.state()
    context.precondition(known)
    update(known)
    partitions = sorted({each.partition for each in chosen})
    context.record_decision("ack", update, reason=reason, partitions=partitions, until=until and until.isoformat())
    return [each.model_copy(update=taken) for each in chosen]


def close_alerts(context: AssetContext, key: str, passed: Callable[[OpenAlert], bool], reason: str) -> None:
    """Close the partition's alerts whose cause has `passed`. Those who were told of one hear that it is over."""
    closed: list[OpenAlert] = []

    def update(state: AssetState) -> AssetState | None:
        closed[:] = [each for each in state.alerts if each.partition == key and passed(each)]
        return state.replace(alerts=tuple(each for each in state.alerts if each not in closed)) if closed else None

    context.record_event("alert_closed", update, partition=key, reason=reason)
    for alert in closed:
        if alert.sent_at or alert.escalated:
            _deliver(context, alert, "closed", reason)


def _update(context: AssetContext, kind: EventKind, alert: OpenAlert, **changes: Any) -> bool:
    """Whether the alert was still exactly as given, and is now changed."""

    def update(state: AssetState) -> AssetState | None:
        changed = tuple(each.model_copy(update=changes) if each == alert else each for each in state.alerts)
        return state.replace(alerts=changed) if alert in state.alerts else None

    return context.record_event(kind, update, partition=alert.partition, id=alert.id, cause=alert.cause) is not None


def _deliver(
    context: AssetContext, alert: OpenAlert, stage: Literal["raised", "escalated", "closed"], reason: str | None = None
) -> bool:
    if context.notify is None:
        return False
    asset, settings = context.asset, context.contract.notifications
    usual = () if stage == "escalated" else settings.channels_of(alert.cause)
    raised_to = settings.escalate_to if stage == "escalated" or alert.escalated else ()
    serving = None
    with suppress(ReadinessError):
        status = resolve(context, asset.partitioning.parse(alert.partition)).status
        served = f"{status.serving.partition}, version {status.serving.version}" if status.serving else "nothing"
        serving = f"{served} ({status.state})"
    told = Alert(
        **alert.model_dump(include={"id", "partition", "cause", "log_url"}),
        reason=(reason or alert.reason)[:MAX_REASON],
        subject=asset.id,
        severity=settings.severity_of(alert.cause),
        stage=stage,
        channels=tuple(dict.fromkeys((*usual, *raised_to))),
        owner=asset.owner,
        serving=serving,
        consumers=asset.consumers,
        next_command=None if stage == "closed" else command_for(context.contract, alert.partition, alert.cause),
    )
    return context.notify(told)
