"""What came of publishing one partition."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, computed_field

from airflow_readiness_provider.model.alerts import ACTIONS, Action, Cause, Severity
from airflow_readiness_provider.model.base import Record
from airflow_readiness_provider.model.pins import Pin
from airflow_readiness_provider.model.results import GateResult


class Lineage(Record):
    upstream_assets: tuple[str, ...]
    downstream_consumers: tuple[str, ...]


class Outcome(Record):
    """`unknown` says that the inputs were not ready because a look-up failed, and not because they are late."""

    asset_id: str
    run_id: str
    partition: str
    status: Literal["published", "blocked", "shadow", "not_ready"]
    message: str
    version: str | None = None
    rows: int | None = None
    quarantined: int = 0
    degraded: bool = False
    unknown: bool = False
    severity: Severity
    owner: str
    score: float | None = None
    seconds: dict[str, float] = Field(default_factory=lambda: {"stage": 0.0, "gates": 0.0, "total": 0.0})
    checks: tuple[GateResult, ...] = ()
    notes: tuple[str, ...] = ()
    lineage: Lineage
    pins: tuple[Pin, ...] = Field((), exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def action(self) -> Action | None:
        """What the outcome calls for."""
        held: dict[str, Cause] = {"blocked": "blocked", "not_ready": "late"}
        return ACTIONS[held.get(self.status, "degraded")] if self.status in held or self.degraded else None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
