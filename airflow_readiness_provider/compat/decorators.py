"""What TaskFlow is built from. It is slow to load, so it stands apart from the names that every sensor needs."""

from typing import TYPE_CHECKING

from airflow_readiness_provider.compat.version import AIRFLOW

if TYPE_CHECKING or AIRFLOW >= (3,):
    from airflow.sdk import task_group
    from airflow.sdk.bases.decorator import DecoratedOperator, TaskDecorator, task_decorator_factory
else:
    from airflow.decorators import task_group
    from airflow.decorators.base import DecoratedOperator, TaskDecorator, task_decorator_factory

if TYPE_CHECKING or AIRFLOW >= (3, 1):
    from airflow.sdk.definitions.context import KNOWN_CONTEXT_KEYS
else:
    from airflow.utils.context import KNOWN_CONTEXT_KEYS

if TYPE_CHECKING or AIRFLOW >= (3, 2):
    from airflow.sdk.bases.decorator import determine_kwargs
else:
    from airflow.utils.operator_helpers import determine_kwargs

if not TYPE_CHECKING and (3,) <= AIRFLOW < (3, 1):

    class DecoratedOperator(DecoratedOperator):
        """That of Airflow 3.0 passes on an `xcom_push` that it never calls, and that only Python operators have."""

        xcom_push = None


__all__ = [
    "KNOWN_CONTEXT_KEYS",
    "DecoratedOperator",
    "TaskDecorator",
    "determine_kwargs",
    "task_decorator_factory",
    "task_group",
]
