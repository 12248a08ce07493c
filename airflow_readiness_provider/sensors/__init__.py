"""Deferrable sensors that prove a run's inputs complete.

Each is imported on first use, so that a DAG with a sensor for files does not load the SQL parser.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_readiness_provider.sensors.contract import ReadinessSensor
    from airflow_readiness_provider.sensors.external import ExternalIntervalSensor
    from airflow_readiness_provider.sensors.s3 import S3ReadinessSensor
    from airflow_readiness_provider.sensors.sql import SqlReadinessSensor

__all__ = ["ExternalIntervalSensor", "ReadinessSensor", "S3ReadinessSensor", "SqlReadinessSensor"]
_HOMES = dict(zip(__all__, ("external", "contract", "s3", "sql"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
