"""Deferrable sensors that prove a run's inputs complete."""

from airflow_readiness_provider.sensors.contract import ReadinessSensor

__all__ = ["ReadinessSensor"]
