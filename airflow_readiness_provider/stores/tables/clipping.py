"""An input's rows within the output partition's span, cut in the database."""

from __future__ import annotations

from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.gates.schema import family
from airflow_readiness_provider.model.base import suggest
from airflow_readiness_provider.model.rows import Clip
from airflow_readiness_provider.stores.tables.types import TIMESTAMPTZ, find
from airflow_readiness_provider.stores.tables.warehouse import Relation, Warehouse


def clipped(warehouse: Warehouse, table: str, rows: Relation, clip: Clip) -> Relation:
    name = find(clip.column, rows.columns)
    if name is None:
        raise InputError(f"Input '{table}' has no time_column '{clip.column}'. {suggest(clip.column, rows.columns)}")
    column, kind = f"c{list(rows.columns).index(name)}", family(rows.columns[name])
    ((count, timed),) = warehouse.execute(f"select count(*), count({column}) from {rows.named()}").rows
    if not count:
        return rows
    if count != timed or kind not in ("date", "timestamp", "timestamptz"):
        problem = (
            f"is NULL in {count - timed:,} rows" if count != timed else f"is {rows.columns[name]}, not a date or time"
        )
        raise InputError(
            f"The time_column '{name}' of input '{table}' {problem}, so rows cannot be clipped. Correct it."
        )

    def bound(instant: datetime) -> str:
        local = instant.astimezone(ZoneInfo(clip.timezone))
        if kind == "timestamptz":
            return warehouse.translator.cast(f"'{local}'", TIMESTAMPTZ)
        return warehouse.translator.cast(f"'{local.replace(tzinfo=None)}'", "TIMESTAMP")

    within = f"{column} >= {bound(clip.start)} and {column} < {bound(clip.end)}"
    return Relation(f"select * from {rows.named()} where {within}", rows.columns)
