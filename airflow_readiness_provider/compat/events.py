"""The asset events that Airflow passes over.

A run gets the events up to the one that queued it. Those that come while it is queued start no run of their own, and
reach a DAG only with the next event, which may be a day away.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from airflow_readiness_provider.compat.sdk import Asset, Context
from airflow_readiness_provider.compat.tasks import run_facts
from airflow_readiness_provider.compat.version import AIRFLOW


def unclaimed_events(context: Context) -> list[Any]:
    """The events that came after this run's own and before its start, and that no run of its DAG has."""
    run: Any = context["dag_run"]
    own = run_facts(context).events
    last = max(event.timestamp for event in own)
    later = _from_api(own, last) if AIRFLOW >= (3,) else _from_database(own, last)
    return [
        event
        for event in later
        if last < event.timestamp <= run.start_date and all(each.dag_id != run.dag_id for each in event.created_dagruns)
    ]


def _from_api(own: list[Any], last: Any) -> Iterator[Any]:
    accessors = import_module("airflow.sdk.execution_time.context").InletEventsAccessors
    for name, uri in {(event.asset.name, event.asset.uri) for event in own}:
        asset = Asset(name=name, uri=uri)
        events: Any = accessors([asset])[asset]
        yield from events.after(last.isoformat()) if hasattr(events, "after") else events


def _from_database(own: list[Any], last: Any) -> Iterator[Any]:
    from airflow import settings

    model, sessions = type(own[0]), vars(settings)["Session"]
    with sessions.session_factory() as session:
        datasets = {event.dataset_id for event in own}
        yield from session.query(model).filter(model.dataset_id.in_(datasets), model.timestamp > last)
