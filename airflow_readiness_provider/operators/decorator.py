"""`@task.publish`: a function builds the rows, and the task gates and publishes them."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

from airflow_readiness_provider.compat.decorators import (
    KNOWN_CONTEXT_KEYS,
    DecoratedOperator,
    TaskDecorator,
    task_decorator,
)
from airflow_readiness_provider.compat.sdk import Context
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.operators.publish import PublishOperator
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import BuiltRows

_SUPPLIED = ("inputs", "partition")


class DecoratedPublishOperator(DecoratedOperator, PublishOperator):
    """The operator behind `@task.publish`."""

    custom_operator_name = "@task.publish"
    template_fields: Sequence[str] = (*DecoratedOperator.template_fields, *PublishOperator.template_fields)

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if "contract" not in kwargs:
            raise ContractError("@task.publish needs contract=.")
        if "staged" in kwargs:
            raise ContractError("@task.publish takes the rows that its function returns. Use PublishOperator(staged=).")
        contract = kwargs["contract"] = Contract.of(kwargs["contract"])
        signature = inspect.signature(python_callable)
        given = dict(zip(signature.parameters, op_args or (), strict=False)) | dict(op_kwargs or {})
        for name in _SUPPLIED:
            if name in given:
                kwargs[name] = given.pop(name)
        supplied = {*_SUPPLIED, *(each.name for each in contract.dependencies if each.has_rows and not each.reference)}
        if clash := next((name for name in given if name in supplied), None):
            raise ContractError(
                f"'{clash}' gets a pinned input, so the call cannot pass it. Pass the sensor as inputs=."
            )
        # Airflow checks that the call fills every parameter, and these are filled only when the task runs.
        waiting = {name: None for name in signature.parameters if name in supplied}
        super().__init__(python_callable=python_callable, op_args=(), op_kwargs=given | waiting, **kwargs)

    def _check_rows(self) -> None:
        if self.source is not None:
            raise ContractError("@task.publish takes its rows from the function. Remove source=.")

    def rows(self, context: Context, partition: Partition) -> BuiltRows:
        parameters = inspect.signature(self.python_callable).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())

        def build(tables: Mapping[str, Any]) -> object:
            facts = {name: each for name, each in context.items() if name in KNOWN_CONTEXT_KEYS}
            known = {**facts, **self.op_kwargs, **tables, "inputs": tables, "partition": partition}
            return self.python_callable(
                **{name: each for name, each in known.items() if takes_all or name in parameters}
            )

        return BuiltRows(build)


def publish_task(python_callable: Callable[..., object] | None = None, **kwargs: Any) -> TaskDecorator:
    """`@task.publish`: a task that gates and publishes the frame or DuckDB relation that its function returns.

    >>> @task.publish(contract="orders.yaml")
    ... def paid(orders):
    ...     return orders.filter("amount > 0")
    >>> outcome = paid(inputs=ReadinessSensor(task_id="wait", contract="orders.yaml").output)

    :param python_callable: its parameters are filled by name: a dependency's name gets that pinned input as a DuckDB
        relation, `inputs` gets all of them by name, and `partition` gets the key, start and end
    :param contract: a `Contract`, or the path of its YAML file
    :param inputs: a sensor's output or a list, here or in the call; default: the inputs are checked when the task runs
    :param partition: a key, a range or a list; default: the sensor's partitions, or else the run's
    :param results: other engines' results, as paths, `{path, conn_id}`, parsed results or callables
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_blocked: `fail` without retries, or `skip`
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param shadow: True always writes a shadow and False never; default: when a backfill would replace a live version
    :param force: let a degraded version replace a sound one
    :param native_partitions: also key the asset event, which then starts partitioned DAGs only
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """
    return cast(TaskDecorator, task_decorator(python_callable, DecoratedPublishOperator, kwargs))
