"""The API's answers: their schemas, and how they are made from contracts and ledger entries."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.assets.status import Status
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.gates.results import GateResult, score
from airflow_readiness_provider.ledger.asset_state import OpenAlert
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import ALL, Partition, Partitioning
from airflow_readiness_provider.readiness.pins import Pin

T = TypeVar("T")
_AT_ONCE_ON_S3 = 8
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


class BrokenContract(BaseModel):
    """A contract file that does not load."""

    file: str
    error: str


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


class StoredVersion(QualityEvent):
    """A version that the store still holds."""

    role: str = Field(description="live, shadow, rejected, replaced or, after a repair of the ledger, orphaned.")
    inputs: tuple[Pin, ...]


class Versions(BaseModel):
    """A partition's stored versions."""

    versions: list[StoredVersion] = Field(description="The live one and the latest others, latest first.")
    total: int
    alerts: list[OpenAlert] = Field(description="The partition's open alerts.")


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
    source: str | None = Field(description="Its path, table, DAG or asset. Null for an asset the caller may not see.")


class Lineage(BaseModel):
    """What an asset is built from and who reads it, among the assets and DAGs that the caller may see."""

    inputs: list[LineageInput]
    upstream_assets: list[str]
    downstream_assets: list[str]
    consumers: tuple[str, ...]
    dags: list[str] = Field(description="Those that publish the asset.")


@dataclass(frozen=True)
class Page:
    """One bounded page of an asset's partitions, with the keys on either side."""

    partitions: list[Partition]
    earlier: str | None = None
    later: str | None = None

    def each(self, context: AssetContext, read: Callable[[Partition], T]) -> list[T]:
        """A ledger on S3 takes three round trips a partition, so several are read at once."""
        if not paths.is_url(context.asset.store.ledger_address.path or ""):
            return list(map(read, self.partitions))
        with ThreadPoolExecutor(_AT_ONCE_ON_S3) as pool:
            return list(pool.map(read, self.partitions))


def page_of(context: AssetContext, first: str | None, last: str | None, limit: int) -> Page:
    """A page forwards from `first`, or backwards. Unnamed ends are the first recorded partition and the present."""
    partitioning = context.asset.partitioning
    if not partitioning.partitioned:
        return Page([ALL])
    recorded = context.recorded_ends()
    present = max([partitioning.shift(partitioning.last_ended(context.now()), 1), *recorded])
    end = partitioning.parse(last) if last else present
    oldest = min([*recorded, partitioning.last_ended(context.now())])
    start = partitioning.parse(first) if first else min(oldest, end)
    if first and last and start > end:
        raise PartitionError(f"The range runs backwards. Ask for first={last} and last={first}.")
    found = [start if first else end]
    while len(found) < limit and (found[-1] < end if first else found[-1] > start):
        found.append(partitioning.shift(found[-1], 1 if first else -1))
    found.sort()
    earlier, later = partitioning.shift(found[0], -1), partitioning.shift(found[-1], 1)
    return Page(
        found,
        earlier.key if earlier >= oldest else None,
        later.key if later <= (end if first and last else present) else None,
    )


def summary(contract: Contract) -> dict[str, Any]:
    asset = contract.asset
    named = {name: getattr(asset, name) for name in ("id", "owner", "description", "partitioning", "consumers")}
    return named | {"sla": asset.sla and str(asset.sla), "store": asset.store.kind}


def detail(context: AssetContext) -> AssetDetail:
    ends = dict(zip(("first_partition", "last_partition"), map(str, context.recorded_ends()), strict=False))
    return AssetDetail(**summary(context.contract) | ends, open_alerts=len(context.asset_log.state().alerts))


def events(context: AssetContext, partition: Partition) -> list[QualityEvent]:
    entries = islice(context.log(partition).backwards(), MAX_ENTRIES)
    built = [each for each in entries if each.content and not each.origin]
    return [QualityEvent(**_event(_shown(context, each, samples=False))) for each in reversed(built)]


def versions(context: AssetContext, partition: Partition, *, samples: bool) -> Versions:
    log = context.log(partition)
    alerts = [each for each in context.asset_log.state().alerts if each.partition == partition.key]
    if (head := log.head()) is None:
        return Versions(versions=[], total=0, alerts=alerts)
    kept = sorted((each.entry, str(each.role)) for each in head.kept if each.role not in ("staged", "failed"))
    live = [(head.live.entry, "live")] if head.live else []
    places = sorted([*kept[len(live) - MAX_VERSIONS :], *live], reverse=True)
    entries = [(_shown(context, log.at(head, number), samples=samples), role) for number, role in places]
    found = [StoredVersion(**_event(entry), role=role, inputs=entry.pins) for entry, role in entries]
    return Versions(versions=found, total=len(kept) + len(live), alerts=alerts)


def history(context: AssetContext, partition: Partition, last: int | None, limit: int, *, samples: bool) -> History:
    log = context.log(partition)
    head = log.head()
    newest = min(last or head.number, head.number) if head else 0
    entries = [_shown(context, each, samples=samples) for each in log.between(newest, newest - limit + 1)]
    return History(entries=entries, earlier=newest - limit if newest > limit else None)


def _shown(context: AssetContext, entry: Entry, *, samples: bool) -> Entry:
    """Without `samples`, the caller gets what the gates measured, and no row or error text that could quote one."""
    whole = with_details(context, entry)
    if samples:
        return whole
    results = [each.model_copy(update={"samples": (), "actual": without_quotes(each.actual)}) for each in whole.results]
    return entry.model_copy(update={"results": tuple(results), "metrics": whole.metrics})


def _event(entry: Entry) -> dict[str, Any]:
    return {
        **{name: getattr(entry, name) for name in ("partition", "version", "at", "author", "degraded", "rule_version")},
        "outcome": entry.kind,
        "rows": entry.rows,
        "quarantined": entry.content.quarantined if entry.content else 0,
        "score": score(entry.results),
        "checks": entry.results,
    }
