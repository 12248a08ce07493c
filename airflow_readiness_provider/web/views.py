"""The API's answers: their schemas, and how they are made from contracts and ledger entries."""

from datetime import datetime
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, Field

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.status import Status
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.gates.results import GateResult, score
from airflow_readiness_provider.ledger.asset_state import Hold, Mark, OpenAlert
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.oncall.report import BrokenContract
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.publishing.past import rules_with_history
from airflow_readiness_provider.readiness.pins import Pin
from airflow_readiness_provider.web.screen import Screen

MAX_VERSIONS = 20
MAX_ENTRIES = 50
"""Quality events are looked for among this many of a partition's latest entries."""


class Problem(BaseModel):
    """An error."""

    detail: str = Field(description="The cause and the fix.")


class AssetSummary(BaseModel):
    """An asset, as its contract describes it."""

    id: str
    owner: str
    description: str | None
    partitioning: Partitioning
    sla: str | None = Field(description="A partition is due this long after it ends.")
    store: str = Field(description="folder, s3, postgres or iceberg.")
    consumers: tuple[str, ...]


class Assets(BaseModel):
    """One page of assets."""

    assets: list[AssetSummary]
    total: int = Field(description="How many assets the caller may see.")
    broken: list[BrokenContract] = Field(description="Files that look like contracts and do not load.")


class AssetDetail(AssetSummary):
    """An asset, and how far its ledger reaches."""

    first_partition: str | None = Field(None, description="The earliest key that has a log.")
    last_partition: str | None = Field(None, description="The latest key that has a log.")
    open_alerts: int
    freeze: Hold | None = None
    learning_gates: dict[str, Literal["within_band", "anomaly_count"]] = Field(
        default_factory=dict, description="The term of each gate that learns its limits, by the gate's name."
    )


class Paged(BaseModel):
    """An answer that is one page of a range."""

    earlier: str | None = Field(description="Pass it as `last` for the page before. Null at the start.")
    later: str | None = Field(description="Pass it as `first` for the page after. Null at the end.")


class Statuses(Paged):
    """One page of partitions' statuses."""

    partitions: list[Status] = Field(description="Oldest first.")


class QualityEvent(BaseModel):
    """One version that was built and gated."""

    partition: str
    version: str
    outcome: str = Field(description="published, rejected, shadow or adopted.")
    at: datetime
    author: Author
    rows: int
    quarantined: int
    degraded: bool
    score: float | None = Field(description="The share of gates that passed, among those not skipped.")
    rule_version: str | None
    checks: tuple[GateResult, ...]


class QualityEvents(Paged):
    """The quality events of one page of partitions."""

    events: list[QualityEvent] = Field(description="Oldest first.")
    marks: list[Mark] = Field(default_factory=list, description="Those of the page's partitions.")


class StoredVersion(QualityEvent):
    """A version that the store still holds."""

    role: str = Field(description="live, shadow, rejected, replaced or, after a repair of the ledger, orphaned.")
    inputs: tuple[Pin, ...]


class Failure(BaseModel):
    """A failed attempt."""

    kind: str = Field(description="rejected, failed, not_ready or repaired.")
    at: datetime
    author: Author
    reason: str | None


class Versions(BaseModel):
    """A partition's stored versions."""

    versions: list[StoredVersion] = Field(description="The live one and the latest others, latest first.")
    total: int
    alerts: list[OpenAlert] = Field(description="The partition's open alerts.")
    last_failure: Failure | None = Field(None, description="The most recent one after the last publish.")


class History(BaseModel):
    """One page of a partition's ledger entries."""

    entries: list[Entry] = Field(description="Latest first.")
    earlier: int | None = Field(description="Pass it as `last` for the next page. Null at the start.")


class Reason(BaseModel):
    """Why an input partition is not proven complete."""

    code: str
    message: str


class InputPartition(BaseModel):
    """The verdict on one partition of an input."""

    key: str
    verdict: str
    reasons: list[Reason]


class InputVerdict(BaseModel):
    """The verdict on one input."""

    name: str
    verdict: str
    partitions: list[InputPartition]


class Readiness(BaseModel):
    """The inputs as they are now, as `readiness check` gives them."""

    partition: str
    verdict: str = Field(description="PASS, BLOCK or UNKNOWN.")
    inputs: list[InputVerdict]


class LineageInput(BaseModel):
    """One input of an asset."""

    name: str
    kind: str = Field(description="files, table, runs or published.")
    source: str | None = Field(description="Its path, table, DAG or asset. Null if the caller may not see that.")


class Lineage(BaseModel):
    """What an asset is built from and who reads it, among the assets and DAGs that the caller may see."""

    inputs: list[LineageInput]
    upstream_assets: list[str]
    downstream_assets: list[str]
    consumers: tuple[str, ...]
    dags: list[str] = Field(description="Those that publish the asset.")


def summary(contract: Contract) -> dict[str, Any]:
    asset = contract.asset
    named = {name: getattr(asset, name) for name in ("id", "owner", "description", "partitioning", "consumers")}
    return named | {"sla": asset.sla and str(asset.sla), "store": asset.store.kind}


def detail(context: AssetContext) -> AssetDetail:
    ends = dict(zip(("first_partition", "last_partition"), map(str, context.recorded_ends()), strict=False))
    state = context.opening_state()
    learning = {
        name: "within_band" if rule.band else "anomaly_count"
        for name, rule in rules_with_history(context.contract).items()
        if rule.learns
    }
    return AssetDetail(
        **summary(context.contract) | ends, open_alerts=len(state.alerts), freeze=state.freeze, learning_gates=learning
    )


def events(context: AssetContext, partition: Partition, screen: Screen) -> list[QualityEvent]:
    entries = islice(context.log(partition).backwards(), MAX_ENTRIES)
    built = [each for each in entries if each.content and not each.origin]
    return [QualityEvent(**_event(screen.entry(context, each, samples=False))) for each in reversed(built)]


def versions(context: AssetContext, partition: Partition, screen: Screen) -> Versions:
    log = context.log(partition)
    alerts = screen.alerts(context, partition)
    if (head := log.head()) is None:
        return Versions(versions=[], total=0, alerts=alerts)
    kept = sorted((each.entry, str(each.role)) for each in head.kept if each.role not in ("staged", "failed"))
    live = [(head.live.entry, "live")] if head.live else []
    places = sorted([*kept[len(live) - MAX_VERSIONS :], *live], reverse=True)
    entries = [(screen.entry(context, log.at(head, number)), role) for number, role in places]
    found = [StoredVersion(**_event(entry), role=role, inputs=entry.pins) for entry, role in entries]
    failure = None
    if head.last_failure:
        attempt = screen.entry(context, log.at(head, head.last_failure.entry))
        failure = Failure(kind=attempt.kind, at=attempt.at, author=attempt.author, reason=attempt.reason)
    return Versions(versions=found, total=len(kept) + len(live), alerts=alerts, last_failure=failure)


def readiness(context: AssetContext, partition: Partition, screen: Screen) -> Readiness:
    report, inputs = context.check_inputs(partition), []
    for each in report.inputs:
        partitions = []
        for finding in each.findings:
            told = dict.fromkeys(screen.reason(each.name, reason) for reason in finding.reasons)
            reasons = [Reason(code=code, message=message) for code, message in told]
            partitions.append(InputPartition(key=finding.key, verdict=finding.verdict, reasons=reasons))
        inputs.append(InputVerdict(name=each.name, verdict=each.verdict, partitions=partitions))
    return Readiness(partition=report.partition, verdict=report.verdict, inputs=inputs)


def history(context: AssetContext, partition: Partition, last: int | None, limit: int, screen: Screen) -> History:
    log = context.log(partition)
    head = log.head()
    newest = min(last or head.number, head.number) if head else 0
    entries = [screen.entry(context, each) for each in log.between(newest, newest - limit + 1)]
    return History(entries=entries, earlier=newest - limit if newest > limit else None)


def _event(entry: Entry) -> dict[str, Any]:
    return {
        **{name: getattr(entry, name) for name in ("partition", "version", "at", "author", "degraded", "rule_version")},
        "outcome": entry.kind,
        "rows": entry.rows,
        "quarantined": entry.content.quarantined if entry.content else 0,
        "score": score(entry.results),
        "checks": entry.results,
    }
