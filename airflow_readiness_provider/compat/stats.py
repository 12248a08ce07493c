"""Airflow's client for StatsD or OpenTelemetry, as its `[metrics]` settings make it."""

from importlib import import_module
from typing import Any

from airflow_readiness_provider.compat.sdk import conf
from airflow_readiness_provider.compat.version import AIRFLOW

_FLUSH_MILLISECONDS = 5_000


def client() -> Any:
    """Something with `incr` and `timing`."""
    if AIRFLOW >= (3, 3):
        return import_module("airflow.sdk.observability.stats")
    return import_module("airflow.sdk.observability.stats" if AIRFLOW >= (3, 2) else "airflow.stats").Stats


def drops_tags() -> bool:
    """Whether metrics go to a plain StatsD, which knows only names."""
    return _is_on("statsd_on") and not (_is_on("statsd_datadog_enabled") or _is_on("statsd_influxdb_enabled"))


def flush() -> None:
    """OpenTelemetry sends once a minute, and most versions end a task's process without a last sending."""
    if _is_on("otel_on"):
        provider = import_module("opentelemetry.metrics").get_meter_provider()
        if hasattr(provider, "force_flush"):
            provider.force_flush(_FLUSH_MILLISECONDS)


def _is_on(option: str) -> bool:
    return bool(conf.getboolean("metrics", option, fallback=False))
