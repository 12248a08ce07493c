"""Operators that gate and publish partitions, and verify pins."""

from airflow_readiness_provider.operators.publish import PublishOperator
from airflow_readiness_provider.operators.verify import VerifyPinsOperator

__all__ = ["PublishOperator", "VerifyPinsOperator"]
