"""Operators that stage, gate, publish, promote and recompute partitions, verify pins, and delete old versions."""

from airflow_readiness_provider.operators.cleanup import CleanupOperator
from airflow_readiness_provider.operators.dbt import DbtPublishOperator
from airflow_readiness_provider.operators.promote import PromoteOperator
from airflow_readiness_provider.operators.publish import PublishOperator
from airflow_readiness_provider.operators.recover import RecomputeOperator, SweepOperator
from airflow_readiness_provider.operators.stage import StageOperator
from airflow_readiness_provider.operators.verify import VerifyPinsOperator

__all__ = [
    "CleanupOperator",
    "DbtPublishOperator",
    "PromoteOperator",
    "PublishOperator",
    "RecomputeOperator",
    "StageOperator",
    "SweepOperator",
    "VerifyPinsOperator",
]
