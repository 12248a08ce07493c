"""The asset's own log, for what belongs to no single version. Each entry carries the whole state."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from pydantic import Field, JsonValue

from airflow_readiness_provider.model.alerts import OpenAlert, Silence
from airflow_readiness_provider.model.base import Record
from airflow_readiness_provider.model.governance import Feedback, Hold, Waiver
from airflow_readiness_provider.model.ledger import Logged

ASSET_LOG = "_asset"


class Rules(Record):
    """The rules in use. `digest` also covers their reason, approver and dates."""

    version: str
    digest: str


class OwedCallback(Record):
    """An `on_publish` callback that has not yet succeeded for the partition's live version."""

    partition: str
    name: str
    since: datetime
    error: str | None = None


class AssetState(Record):
    """Only what is still in force or open, so that the state does not grow with the asset's age.

    `input_types` holds the column types that each text input had, so that they stay the same. Swaps that were made
    outside Airflow have their asset event up to the entry numbered `announced`.
    """

    input_types: dict[str, dict[str, str]] = Field(default_factory=dict)
    rules: Rules | None = None
    waivers: tuple[Waiver, ...] = ()
    holds: tuple[Hold, ...] = ()
    alerts: tuple[OpenAlert, ...] = ()
    silences: tuple[Silence, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    callbacks: tuple[OwedCallback, ...] = ()
    announced: int = 0

    def but(self, **changes: Any) -> AssetState:
        return self.model_copy(update=changes)

    def waivers_for(self, key: str, now: datetime) -> tuple[Waiver, ...]:
        return tuple(each for each in self.waivers if now < each.until and each.covers(key))

    @property
    def freeze(self) -> Hold | None:
        return next((each for each in self.holds if not each.partitions), None)

    def withdrawal(self, key: str) -> Hold | None:
        return next((each for each in self.holds if key in each.partitions), None)

    def hold_on(self, key: str) -> Hold | None:
        return self.withdrawal(key) or self.freeze


class AssetEntry(Logged):
    """An entry that concerns several partitions lists them under `partitions` in its `details`."""

    kind: str
    partition: str | None = None
    reason: str | None = None
    details: dict[str, JsonValue] = Field(default_factory=dict)
    state: AssetState

    def concerns(self, key: str) -> bool:
        listed = self.details.get("partitions")
        return key in listed if isinstance(listed, list) and listed else self.partition in (None, key)
