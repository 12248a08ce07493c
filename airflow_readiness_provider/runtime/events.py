"""Asset events: how a publish tells other DAGs which partitions it made live."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow.sdk import Asset, Context

from airflow_readiness_provider.model.asset import AssetRef


def airflow_asset(asset: AssetRef) -> Asset:
    """Equal to `Asset("mart.flights_daily")`, so a consumer needs only the id."""
    return Asset(asset.id)


def announce(
    context: Context, asset: AssetRef, versions: dict[str, str | None], *, native: bool = False, **extra: Any
) -> None:
    """Put the keys of `versions` on the event that the task emits when it succeeds."""
    event: Any = context["outlet_events"][airflow_asset(asset)]
    keys: Sequence[str] = list(versions)
    event.extra = {**event.extra, "partitions": keys, "versions": versions, **extra}
    if native:
        event.add_partitions(keys)


def withhold(context: Context, asset: AssetRef) -> None:
    """A task that succeeds emits all its outlets, so one that made nothing live gives this one up."""
    task: Any = context["ti"].task
    task.outlets = [each for each in task.outlets if each != airflow_asset(asset)]
