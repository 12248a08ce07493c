"""What a dashboard or an agent asks before it uses a partition."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum

from airflow_readiness_provider.model.alerts import Action
from airflow_readiness_provider.model.base import Record
from airflow_readiness_provider.model.governance import Hold, Waiver


class State(StrEnum):
    NORMAL = "normal"
    WARNING = "warning"
    DEGRADED = "degraded"
    PENDING = "pending"
    UNAVAILABLE = "unavailable"


class Serving(Record):
    """The version that readers get, which belongs to an earlier partition after a fallback."""

    partition: str
    version: str
    rows: int
    published_at: datetime


class Sla(Record):
    """`met` is null until the partition is published or due."""

    due: datetime
    met: bool | None


class Status(Record):
    """`stale` is null when an input could not be looked at. `waivers` are those in force for the partition."""

    asset_id: str
    partition: str
    state: State
    serving: Serving | None = None
    stale: bool | None = False
    sla: Sla | None = None
    shadow: str | None = None
    backfill_in_progress: bool = False
    waivers: tuple[Waiver, ...] = ()
    hold: Hold | None = None
    owner: str
    message: str
    action: Action | None = None
    next_command: str | None = None

    @property
    def usable(self) -> bool:
        return self.serving is not None
