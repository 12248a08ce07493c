"""The overview, as the command and the API give it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from airflow_readiness_provider.assets.status import Trouble
from airflow_readiness_provider.models import Record

Health = Literal["unavailable", "degraded", "unknown", "warning", "normal", "pending"]
"""A status's state, or `unknown` for what could not be looked at. They stand worst first."""
ProblemCause = Trouble | Literal["frozen", "unchecked", "unreadable", "no_record", "checking"]


class Attention(Record):
    """A partition with its state, and why it needs attention if it does."""

    partition: str
    state: Health
    cause: ProblemCause | None


class Problem(Record):
    """Neighbouring partitions that need attention for one reason or, without `first` and `last`, the whole asset."""

    cause: ProblemCause
    state: Health
    first: str | None = None
    last: str | None = None
    count: int = 0
    message: str = Field(description="Of the latest of these partitions.")
    explained_by: str | None = Field(None, description="The `id` of the upstream cause.")
    unacknowledged: int = Field(0, description="How many of their open alerts nobody has taken.")
    acknowledged_by: tuple[str, ...] = ()


class AssetHealth(Record):
    """One asset's worst state, and what needs attention in it."""

    asset_id: str
    owner: str
    state: Health
    as_of: datetime | None = Field(description="When the oldest look that this rests on began.")
    partitions: tuple[Attention, ...] = Field(description="Those that need attention, worst and oldest first.")
    total: int = Field(description="How many need attention, also beyond the limit.")
    counts: dict[ProblemCause, int] = Field(description="The same by cause. One of the whole asset counts once.")
    problems: tuple[Problem, ...] = Field(description="Up to 20: the worst and latest of each cause, then the rest.")
    recent: tuple[Attention, ...] = Field(description="The latest partitions, oldest first.")
    inspected_from: str | None = Field(description="Older partitions were judged by the ledger alone.")
    downstream_assets: tuple[str, ...] = Field(description="All that are built on it, if it needs attention.")
    consumers: tuple[str, ...] = Field(description="Its own, and those of `downstream_assets`.")


class UpstreamCause(Record):
    """An asset or an outside input that explains the problems of other assets."""

    id: str
    kind: Literal["asset", "input"]
    source: str = Field(description="The asset's id, or the input's path, table or DAG.")
    explains: tuple[str, ...] = Field(description="The ids of those assets.")


class BrokenContract(Record):
    """A contract that does not load."""

    file: str
    error: str


class Overview(Record):
    """What needs attention now."""

    as_of: datetime = Field(description="The oldest of the assets' times.")
    complete: bool = Field(description="False while an asset has the cause `checking`. Ask again.")
    assets: tuple[AssetHealth, ...] = Field(description="Worst and oldest first.")
    causes: tuple[UpstreamCause, ...]
    broken: tuple[BrokenContract, ...]
