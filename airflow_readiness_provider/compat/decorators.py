"""What TaskFlow is built from. It is slow to load, so it stands apart from the names that every sensor needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider.compat.version import AIRFLOW

if TYPE_CHECKING or AIRFLOW >= (3,):
    from airflow.sdk import task_group
    from airflow.sdk.bases.decorator import DecoratedOperator, TaskDecorator, _TaskDecorator
else:
    from airflow.decorators import task_group
    from airflow.decorators.base import DecoratedOperator, TaskDecorator, _TaskDecorator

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


class _Decorator(_TaskDecorator):  # type: ignore[type-arg]
    """A decorator that sees its mapped tasks, for which Airflow constructs no operator until they run."""

    def expand(self, **arguments: Any) -> Any:
        return self._completed(super().expand(**arguments))

    def expand_kwargs(self, *given: Any, **options: Any) -> Any:
        return self._completed(super().expand_kwargs(*given, **options))

    def _completed(self, output: Any) -> Any:
        arguments = output.operator.partial_kwargs
        arguments.update(self.operator_class.mapped_fields(arguments))
        return output


def task_decorator(function: Callable[..., object] | None, operator: type, arguments: dict[str, Any]) -> Any:
    """A TaskFlow decorator for this operator, whose `mapped_fields` adds to the arguments of each mapped task."""

    def decorate(function: Callable[..., object]) -> Any:
        if not callable(function):
            raise TypeError("A task's decorator takes no positional arguments. Name them, as in contract=.")
        return _Decorator(function=function, multiple_outputs=False, operator_class=operator, kwargs=arguments)

    return decorate if function is None else decorate(function)


__all__ = [
    "KNOWN_CONTEXT_KEYS",
    "DecoratedOperator",
    "TaskDecorator",
    "determine_kwargs",
    "task_decorator",
    "task_group",
]
