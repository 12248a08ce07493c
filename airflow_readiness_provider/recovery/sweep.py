"""The round that finds what no single run notices: stale and degraded partitions, missed SLAs, unanswered alerts."""

from collections.abc import Iterator
from typing import Literal

from airflow_readiness_provider.alerts import close_alerts, escalate_overdue, raise_alert, send_unsent
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness, own_reason
from airflow_readiness_provider.assets.status import resolve
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.errors import LostRowsError, ReadinessError
from airflow_readiness_provider.ledger.asset_state import AssetState
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.partitioning.partitions import ALL, Partition
from airflow_readiness_provider.publishing.callbacks import retry_callbacks
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.recovery.impact import Opener, builds_itself, impact
from airflow_readiness_provider.recovery.recompute import recompute


class SweepFinding(Record):
    """Something that the sweep found or healed."""

    asset_id: str
    partition: str | None = None
    finding: Literal["healed", "stale", "degraded", "missed_sla", "escalated", "callback_owed", "error"]
    message: str
    version: str | None = None


def sweep(
    catalog: Catalog, open_asset: Opener, lookback: Duration, *, heal: bool, parallel: int = 1
) -> Iterator[SweepFinding]:
    """Sweep every asset, upstream first, so that one round heals a whole chain. A fault in one stops no other."""
    for contract in catalog.upstream_first():
        context, errors = open_asset(contract), []
        for each in _sweep_asset(context, open_asset, lookback, heal, parallel):
            if each.finding == "error":
                errors.append(each)
            yield each
        _alert_on(context, errors)


def _sweep_asset(
    context: AssetContext, open_asset: Opener, lookback: Duration, heal: bool, parallel: int
) -> Iterator[SweepFinding]:
    try:
        recent = _recent(context, lookback)
        if heal and not context.asset_log.state().freeze:
            yield from _heal(context, open_asset, recent, parallel)
        yield from _findings(context, recent)
        yield from _follow_up(context)
    except ReadinessError as error:
        yield SweepFinding(asset_id=context.asset.id, finding="error", message=str(error))


def _alert_on(context: AssetContext, errors: list[SweepFinding]) -> None:
    """A sweep that has events to emit ends green, so its errors need an alert: one for the asset, until they end."""
    try:
        earlier = next((each for each in context.asset_log.state().alerts if each.cause == "sweep"), None)
        if earlier and not errors:
            close_alerts(context, earlier.partition, lambda alert: alert.cause == "sweep", "the sweep met no error")
    except ReadinessError:
        earlier = None
    if errors and not earlier:
        key, partitioning = errors[0].partition, context.asset.partitioning
        if key:
            partition = context.partition(key)
        else:
            partition = partitioning.last_ended(context.now()) if partitioning.partitioned else ALL
        # A failed rebuild's error can quote a row. Its own alert and `incident` tell it.
        told = errors[0].message
        raise_alert(context, partition, "sweep", "The sweep could not do its work. `readiness sweep` tells why.", told)


def _recent(context: AssetContext, lookback: Duration) -> list[Partition]:
    """Time before an asset's first partition is not missed. One that never ran answers for its latest due one."""
    partitioning, now = context.asset.partitioning, context.now()
    if not partitioning.partitioned:
        return [ALL]
    due = partitioning.last_ended((context.asset.sla or Duration()).before(now, partitioning.zone))
    first = next(iter(context.recorded_ends()), due)
    ended = partitioning.ending_in(min(lookback.before(now, partitioning.zone), due.start), now)
    return [each for each in ended if each >= first]


def _heal(context: AssetContext, open_asset: Opener, recent: list[Partition], parallel: int) -> Iterator[SweepFinding]:
    asset_id, alone = context.asset.id, Catalog({context.asset.id: context.contract})
    hopeful = {each.key: each for each in recent if not _would_fail_again(context, each)}
    stale = [
        each for each in impact(alone, open_asset, {asset_id: list(hopeful.values())}) if each.partition in hopeful
    ]
    for done in recompute(alone, open_asset, stale, parallel=parallel):
        if done.status in ("published", "error"):
            finding = "healed" if done.status == "published" else "error"
            yield SweepFinding.model_validate(done.model_dump() | {"finding": finding})
    if not builds_itself(context.contract):
        return
    for partition in hopeful.values():
        status, head = resolve(context, partition).status, context.log(partition).head()
        # A partition that is neither attempted nor overdue is still its own DAG's to build.
        given_up = (head and head.last_failure) or (status.sla and status.sla.met is False)
        if (head and head.live) or not given_up:
            continue
        report = context.check_inputs(partition)
        outcome = report.ready and publish(context, partition, Request(pins=report.pins, reason="healed by the sweep"))
        if outcome and outcome.status == "published":
            yield SweepFinding.model_validate(outcome.model_dump() | {"finding": "healed"})


def _would_fail_again(context: AssetContext, partition: Partition) -> bool:
    """Whether the last attempt was rejected or failed, on inputs and under rules that have not changed since."""
    log = context.log(partition)
    head = log.head()
    failure = head.last_failure if head else None
    if not (head and failure) or failure.retryable or failure.kind not in ("rejected", "failed"):
        return False
    attempt = log.at(head, failure.entry)
    if attempt.kind == "failed":
        attempt = next(each for each in log.backwards() if each.kind == "staged" and each.version == attempt.version)
    same_rules = attempt.rule_version in (None, context.contract.rule_version)
    return same_rules and not own_reason(context, attempt)


def _findings(context: AssetContext, recent: list[Partition]) -> Iterator[SweepFinding]:
    staleness, state = Staleness(whole_past=True), context.asset_log.state()
    for partition in recent:
        try:
            yield from _finding(context, partition, staleness, state)
        except ReadinessError as error:
            yield SweepFinding(asset_id=context.asset.id, partition=partition.key, finding="error", message=str(error))


def _finding(
    context: AssetContext, partition: Partition, staleness: Staleness, state: AssetState
) -> Iterator[SweepFinding]:
    head = context.log(partition).head()
    if live := context.log(partition).live(head):
        # A status passes over an input that it cannot inspect. The sweep must not.
        staleness.reason(context, live)
    status = resolve(context, partition, staleness, state).status
    if live and status.serving is None and not state.withdrawal(partition.key):
        raise LostRowsError(status.message)
    own = status.serving is not None and status.serving.partition == partition.key
    finding: Literal["stale", "degraded", "missed_sla"] | None = None
    if own and (status.stale or status.state == "degraded"):
        finding = "stale" if status.stale else "degraded"
    elif live is None and status.sla and status.sla.met is False:
        finding = "missed_sla"
    if status.stale is False and any(each.cause == "stale" for each in state.alerts):
        close_alerts(context, partition.key, lambda alert: alert.cause == "stale", "its inputs are as pinned again")
    if finding:
        # A partition that was tried and is still missing has its own alert, which says more.
        if finding != "missed_sla" or all(each.partition != partition.key for each in state.alerts):
            raise_alert(context, partition, finding, status.message)
        yield SweepFinding(asset_id=context.asset.id, partition=partition.key, finding=finding, message=status.message)


def _follow_up(context: AssetContext) -> Iterator[SweepFinding]:
    asset_id = context.asset.id
    for queued in retry_callbacks(context):
        message = f"{queued.name} {queued.error or 'has not finished'}"
        yield SweepFinding(asset_id=asset_id, partition=queued.partition, finding="callback_owed", message=message)
    send_unsent(context)
    for alert in escalate_overdue(context):
        yield SweepFinding(asset_id=asset_id, partition=alert.partition, finding="escalated", message=alert.reason)
