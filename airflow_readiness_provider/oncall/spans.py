"""From the findings on an asset's partitions to spans of neighbours that share a problem. Nothing here reads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import get_args

from airflow_readiness_provider.assets.status import due_at, fallback_limit
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.ledger.asset_state import AssetState, OpenAlert
from airflow_readiness_provider.oncall.findings import SOUND, UNTRIED, Finding
from airflow_readiness_provider.oncall.report import Health
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning

RANK: dict[Health, int] = {state: rank for rank, state in enumerate(get_args(Health))}
PENDING = Finding("pending")
# A status says nothing of these while a version is live. Their alerts do.
_ALERTS = {
    "failed": "A later build failed. The earlier version stays live.",
    "broken": "A later attempt met a fault that may pass. The earlier version stays live.",
    "callback": "It is live, but an on_publish callback failed.",
    "sweep": "The sweep could not do its work. Its task's log tells why.",
}


@dataclass
class Span:
    """Neighbouring partitions with one problem, each with its own state. `finding` is that of the latest."""

    finding: Finding
    partitions: list[Partition] = field(default_factory=list)
    states: list[Health] = field(default_factory=list)
    alerts: list[OpenAlert] = field(default_factory=list)

    @property
    def state(self) -> Health:
        return min(set(self.states), key=RANK.__getitem__, default=self.finding.state)

    def goes_on_with(self, partition: Partition, finding: Finding, partitioning: Partitioning) -> bool:
        if (self.finding.cause, self.finding.topic) != (finding.cause, finding.topic):
            return False
        last = self.partitions[-1]
        return last.end == partition.start or partitioning.shift(last, 1) == partition


def standings(
    contract: Contract, partitions: Sequence[Partition], found: Mapping[str, Finding], state: AssetState, now: datetime
) -> Iterator[Finding]:
    """Each partition's finding once the clock, the holds, the fallback and the open alerts are counted in."""
    held = {key: hold for hold in reversed(state.holds) for key in hold.partitions}
    alerted = {each.partition: each.cause for each in state.alerts if each.cause in _ALERTS}
    not_due = _not_due(contract, partitions, now)
    stand_in: Partition | None = None
    for partition in partitions:
        key = partition.key
        finding = found.get(key, UNTRIED)
        if key in held:
            finding = Finding("unavailable", "held", f"Withdrawn by {held[key].by}: {held[key].reason}")
            finding = replace(finding, topic=finding.message)
        elif finding.is_live:
            # Readers are not led past a partition whose rows are lost.
            stand_in = None if finding.state == "unavailable" else partition
        elif key in not_due and finding.cause in ("missed_sla", "shadow"):
            finding = PENDING if finding is UNTRIED else replace(finding, state="pending")
        if finding.state == "unavailable" and stand_in and not finding.is_live:
            limit = fallback_limit(contract, partition)
            if limit and stand_in.start >= limit:
                finding = replace(finding, state="degraded")
            else:
                stand_in = None
        if key in alerted and finding in (SOUND, PENDING):
            finding = replace(finding, state="warning", cause=alerted[key], message=_ALERTS[alerted[key]])
        yield finding


def _not_due(contract: Contract, partitions: Sequence[Partition], now: datetime) -> set[str]:
    keys = set()
    for partition in reversed(partitions):
        if due_at(contract.asset, partition) <= now:
            break
        keys.add(partition.key)
    return keys


def spans_of(
    contract: Contract, partitions: Sequence[Partition], findings: Sequence[Finding], state: AssetState
) -> list[Span]:
    """The spans that need attention, oldest first."""
    alerts = defaultdict(list)
    for alert in state.alerts:
        alerts[alert.partition].append(alert)
    spans: list[Span] = []
    span = None
    for partition, finding in zip(partitions, findings, strict=True):
        if finding.cause is None:
            span = None
            continue
        if span is None or not span.goes_on_with(partition, finding, contract.asset.partitioning):
            span = Span(finding)
            spans.append(span)
        span.finding = finding
        span.partitions.append(partition)
        span.states.append(finding.state)
        span.alerts += alerts.get(partition.key, ())
    return spans
