"""Operators that gate, publish, promote and recompute partitions, and verify pins."""

from airflow_readiness_provider.operators.promote import PromoteOperator
from airflow_readiness_provider.operators.publish import PublishOperator
from airflow_readiness_provider.operators.recover import RecomputeOperator, SweepOperator
from airflow_readiness_provider.operators.verify import VerifyPinsOperator

__all__ = ["PromoteOperator", "PublishOperator", "RecomputeOperator", "SweepOperator", "VerifyPinsOperator"]
