"""Operators that gate and publish partitions."""

from airflow_readiness_provider.operators.publish import PublishOperator

__all__ = ["PublishOperator"]
