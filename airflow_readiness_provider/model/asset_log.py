"""The asset's own log, for what belongs to no single version. Each entry carries the whole state."""

from __future__ import annotations

from pydantic import Field, JsonValue

from airflow_readiness_provider.model.base import Record
from airflow_readiness_provider.model.ledger import Logged

ASSET_LOG = "_asset"


class AssetState(Record):
    """`input_types` holds the column types that each text input had, so that they stay the same."""

    input_types: dict[str, dict[str, str]] = Field(default_factory=dict)


class AssetEntry(Logged):
    kind: str
    partition: str | None = None
    reason: str | None = None
    details: dict[str, JsonValue] = Field(default_factory=dict)
    state: AssetState
