"""How two versions of a partition differ."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, JsonValue

from airflow_readiness_provider.model.base import Record


class Side(Record):
    """`role` is `live`, `replaced`, `shadow` or `rejected`."""

    version: str
    role: str
    rows: int


class Pair(Record):
    """A column's type or a gate's value in both versions. It is null where a version lacks it."""

    before: JsonValue = None
    after: JsonValue = None


class RowCounts(Record):
    added: int = 0
    removed: int = 0
    changed: int = 0
    unchanged: int = 0


class RowSample(Record):
    """For a changed row, `before` and `after` hold only the columns that differ."""

    change: Literal["added", "removed", "changed"]
    key: dict[str, JsonValue]
    before: dict[str, JsonValue] | None = None
    after: dict[str, JsonValue] | None = None


class RowDifference(Record):
    """Over the columns that both versions have. `changed_columns` counts the keys in which each one changed."""

    key: tuple[str, ...] = ()
    rows: RowCounts
    changed_columns: dict[str, int] = Field(default_factory=dict)
    samples: tuple[RowSample, ...] = ()


class Difference(RowDifference):
    """`columns` holds those that were added, dropped or given another type."""

    partition: str
    before: Side | None
    after: Side
    columns: dict[str, Pair]
    metrics: dict[str, Pair]
