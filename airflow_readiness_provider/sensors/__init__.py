"""Deferrable sensors that prove a run's inputs complete."""

from airflow_readiness_provider.sensors.contract import ReadinessSensor
from airflow_readiness_provider.sensors.external import ExternalIntervalSensor
from airflow_readiness_provider.sensors.s3 import S3ReadinessSensor
from airflow_readiness_provider.sensors.sql import SqlReadinessSensor

__all__ = ["ExternalIntervalSensor", "ReadinessSensor", "S3ReadinessSensor", "SqlReadinessSensor"]
