"""An asset in a task: opened in the run's name, and as the outlet that carries its events."""

from collections.abc import Sequence
from typing import Any

from airflow_readiness_provider import errors
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.compat.sdk import Asset, Context
from airflow_readiness_provider.compat.tasks import log_url, run_facts
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.runtime.notify import Notify, OnAlert


def author_of(context: Context) -> Author:
    run: Any = context["dag_run"]
    task: Any = context["ti"]
    facts = run_facts(context)
    return Author(
        actor=facts.user or "airflow",
        run_id=run.run_id,
        dag_id=task.dag_id,
        task_id=task.task_id,
        logical_date=run.logical_date,
        run_after=facts.run_after,
        log_url=log_url(context),
    )


def asset_context(contract: Contract, context: Context, on_alert: OnAlert = None) -> AssetContext:
    return AssetContext(contract, Wiring(), author_of(context), notify=Notify(context, on_alert), emits_events=True)


def airflow_asset(asset: AssetRef) -> Asset:
    """The Airflow asset, equal to `Asset("mart.flights_daily")`, so that a consumer needs only the id."""
    try:
        return Asset(asset.id)
    except ValueError as error:
        raise errors.ContractError(f"This Airflow takes no asset named '{asset.id}': {error}. Change the id.") from None


def emit_asset_event(
    context: Context, asset: AssetRef, versions: dict[str, str | None], *, native: bool = False, **extra: Any
) -> None:
    """Put the keys of `versions` on the event that the task emits when it succeeds."""
    event: Any = context["outlet_events"][airflow_asset(asset)]
    keys: Sequence[str] = list(versions)
    event.extra = {**event.extra, "partitions": keys, "versions": versions, **extra}
    if native:
        event.add_partitions(keys)


def suppress_outlet(context: Context, asset: AssetRef) -> None:
    """Emit no event for the asset, as nothing went live. A task that succeeds would emit all its outlets."""
    task: Any = context["ti"].task
    task.outlets = [each for each in task.outlets if each != airflow_asset(asset)]
