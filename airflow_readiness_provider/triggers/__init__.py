"""The trigger that the sensors defer to."""

from airflow_readiness_provider.triggers.readiness import ReadinessTrigger

__all__ = ["ReadinessTrigger"]
