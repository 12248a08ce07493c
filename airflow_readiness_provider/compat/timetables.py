"""Timetables that can compute their ticks, and their form as JSON. The scheduler's modules load on first use."""

from datetime import datetime
from importlib import import_module
from typing import Any

import pendulum

from airflow_readiness_provider.compat.version import AIRFLOW


def _serializer(name: str) -> Any:
    return import_module(f"airflow.serialization.{name if AIRFLOW >= (3, 2) else 'serialized_objects'}")


def encode(timetable: object) -> dict[str, Any]:
    """Airflow would take its own keys, such as `__type`, for an object to rebuild, so they lose their marks."""
    return {key.value.strip("_"): value for key, value in _serializer("encoders").encode_timetable(timetable).items()}


def decode(encoded: dict[str, Any]) -> Any:
    # Airflow's decoder for this timetable needs a key that its encoder leaves out.
    extra = {"_summary": "events"} if encoded["type"].endswith(".EventsTimetable") else {}
    return _serializer("decoders").decode_timetable({"__type": encoded["type"], "__var": extra | encoded["var"]})


def with_ticks(timetable: Any) -> Any:
    """A task may hold the SDK's timetable, which cannot compute ticks. An asset-or-time schedule holds another."""
    core = timetable if hasattr(timetable, "next_dagrun_info") else decode(encode(timetable))
    return getattr(core, "timetable", core)


def next_run(timetable: Any, earliest: datetime, last_interval: object) -> Any:
    """Airflow's `DagRunInfo` of the run after an interval, or of the first at `earliest` or later."""
    from airflow.timetables.base import TimeRestriction

    restriction = TimeRestriction(pendulum.instance(earliest), None, True)
    return timetable.next_dagrun_info(last_automated_data_interval=last_interval, restriction=restriction)


def has_fixed_delta(timetable: object) -> bool:
    return hasattr(timetable, "_delta")


def one_delta_before(timetable: Any, tick: datetime) -> datetime:
    before: datetime = timetable._get_prev(pendulum.instance(tick))
    return before


def zone_of(timetable: object) -> str | None:
    zone = getattr(timetable, "_timezone", None) or getattr(timetable, "timezone", None)
    return zone if isinstance(zone, str) else getattr(zone, "name", None)


def plain_cron(timetable: object) -> str | None:
    """The expression of one of Airflow's own two cron timetables. A subclass may tick otherwise."""
    kind = type(timetable)
    if kind.__module__.startswith("airflow.") and kind.__name__ in (
        "CronTriggerTimetable",
        "CronDataIntervalTimetable",
    ):
        return getattr(timetable, "_expression", None) or getattr(timetable, "expression", None)
    return None


def cron_timetable(expression: str, timezone: str | None, intervals: bool | None) -> Any:
    """What `schedule=` makes of a string."""
    from airflow.settings import TIMEZONE
    from airflow.timetables.interval import CronDataIntervalTimetable
    from airflow.timetables.trigger import CronTriggerTimetable

    from airflow_readiness_provider.compat.sdk import conf

    if intervals is None:
        intervals = conf.getboolean("scheduler", "create_cron_data_intervals")
    kind = CronDataIntervalTimetable if intervals else CronTriggerTimetable
    return kind(expression, timezone=timezone or TIMEZONE)
