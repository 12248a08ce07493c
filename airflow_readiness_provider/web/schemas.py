"""What the API answers with, besides the model's own records."""

from datetime import datetime

from pydantic import BaseModel, Field

from airflow_readiness_provider.assets.status import Status
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.ledger.asset_state import OpenAlert
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.readiness.pins import Pin


class Problem(BaseModel):
    detail: str = Field(description="The cause and the fix.")


class AssetSummary(BaseModel):
    id: str
    owner: str
    description: str | None
    partitioning: Partitioning
    sla: str | None = Field(description="A partition is due this long after it ends.")
    store: str = Field(description="folder, s3, postgres or iceberg.")
    consumers: tuple[str, ...]


class BrokenContract(BaseModel):
    file: str
    error: str


class Assets(BaseModel):
    assets: list[AssetSummary]
    total: int = Field(description="How many assets the caller may see.")
    broken: list[BrokenContract] = Field(description="Files that look like contracts and do not load.")


class AssetDetail(AssetSummary):
    first_partition: str | None = Field(None, description="The earliest key that has a log.")
    last_partition: str | None = Field(None, description="The latest key that has a log.")
    open_alerts: int


class Paged(BaseModel):
    earlier: str | None = Field(description="Pass it as `last` for the page before. Null at the start.")
    later: str | None = Field(description="Pass it as `first` for the page after. Null at the end.")


class Statuses(Paged):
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
    events: list[QualityEvent] = Field(description="Oldest first.")


class StoredVersion(QualityEvent):
    role: str = Field(description="live, shadow, rejected, replaced or, after a repair of the ledger, orphaned.")
    inputs: tuple[Pin, ...]


class Versions(BaseModel):
    versions: list[StoredVersion] = Field(description="The live one and the latest others, latest first.")
    total: int
    alerts: list[OpenAlert] = Field(description="The partition's open alerts.")


class History(BaseModel):
    entries: list[Entry] = Field(description="Latest first.")
    earlier: int | None = Field(description="Pass it as `last` for the next page. Null at the start.")


class Reason(BaseModel):
    code: str
    message: str


class InputPartition(BaseModel):
    key: str
    verdict: str
    reasons: list[Reason]


class InputVerdict(BaseModel):
    name: str
    verdict: str
    partitions: list[InputPartition]


class Readiness(BaseModel):
    """The inputs as they are now, as `readiness check` gives them."""

    partition: str
    verdict: str = Field(description="PASS, BLOCK or UNKNOWN.")
    inputs: list[InputVerdict]


class LineageInput(BaseModel):
    name: str
    kind: str = Field(description="files, table, runs or published.")
    source: str | None = Field(description="Its path, table, DAG or asset. Null for an asset the caller may not see.")


class Lineage(BaseModel):
    """Only the assets and DAGs that the caller may see."""

    inputs: list[LineageInput]
    upstream_assets: list[str]
    downstream_assets: list[str]
    consumers: tuple[str, ...]
    dags: list[str] = Field(description="Those that publish the asset.")
