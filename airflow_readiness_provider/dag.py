"""A whole DAG from a contract."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, cast

import pendulum

from airflow_readiness_provider.compat.decorators import task_group
from airflow_readiness_provider.compat.sdk import DAG, AssetAny, BaseOperator, Context, conf
from airflow_readiness_provider.compat.version import BACKFILLS_MAPPED_TASKS
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.operators.publish import PublishOperator
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.runtime.assets import airflow_asset
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries
from airflow_readiness_provider.sensors.contract import ReadinessSensor


def build_dag(
    contract: ContractLike,
    *,
    dag_id: str | None = None,
    start_date: datetime | None = None,
    timeout: float | timedelta = timedelta(hours=6),
    deadline: str | timedelta | None = None,
    poke_interval: float | timedelta = 60,
    when_none_ended: WhenNoneEnded = "skip",
    on_alert: OnAlert = None,
    sensor_args: Mapping[str, Any] | None = None,
    publish_args: Mapping[str, Any] | None = None,
    **dag_args: Any,
) -> DAG:
    """Build a contract's DAG: `partitions` picks the run's keys, and `wait` and `publish` are mapped to each.

    On Airflow 2 they are not mapped, and take all keys at once.
    Without `asset.schedule`, the DAG follows the events of its published inputs that are partitioned like it.

    >>> dag = build_dag("orders.yaml", deadline="8h")

    :param contract: a `Contract`, or the path of its YAML file
    :param dag_id: default: the asset's id
    :param start_date: it is moved to the partitioning's time zone, which is thereby the schedule's
    :param timeout: the longest wait for the inputs; a number is seconds
    :param deadline: ends the wait this long after the partition's end, if `timeout` has not ended it
    :param poke_interval: the time between polls; a number is seconds
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param sensor_args: more arguments for the `ReadinessSensor`
    :param publish_args: more arguments for the `PublishOperator`
    :param dag_args: those of Airflow's `DAG`, such as `schedule`, `catchup` and `default_args`
    """
    loaded = Contract.of(contract)
    asset = loaded.asset
    if asset.sql is None and "source" not in (publish_args or {}):
        raise ContractError(
            f"build_dag needs rows for {asset.id}. Give it an asset.sql, or pass publish_args={{'source': …}}."
        )
    zone = pendulum.timezone(asset.partitioning.timezone)
    defaults = {
        "schedule": asset.schedule or _upstream_events(loaded),
        "catchup": False,
        "description": asset.description,
        "tags": ["readiness"],
        "default_args": {"owner": asset.owner} | dag_args.pop("default_args", {}),
    }
    start = pendulum.instance(start_date or datetime(2000, 1, 1), tz=zone).in_timezone(zone)
    with DAG(dag_id or asset.id, start_date=start, **(defaults | dag_args)) as dag:

        @task_group(group_id="partition", prefix_group_id=False)
        def each_partition(key: str) -> None:
            shared: dict[str, Any] = {"contract": loaded, "on_alert": on_alert}
            waiting = {"timeout": timeout, "deadline": deadline, "poke_interval": poke_interval}
            inputs: Any = ()
            if loaded.dependencies:
                fixed = {"task_id": "wait", "partition": key}
                inputs = _task(ReadinessSensor, fixed, shared | waiting, "sensor_args", sensor_args).output
            fixed = {"task_id": "publish", "partition": key, "inputs": inputs}
            _task(PublishOperator, fixed, shared, "publish_args", publish_args)

        keys = PartitionsOperator(
            task_id="partitions", partitioning=asset.partitioning, when_none_ended=when_none_ended
        )
        if BACKFILLS_MAPPED_TASKS:
            each_partition.expand(key=keys.output)
        else:
            each_partition(key=cast(str, keys.output))
    return dag


def _task(
    operator: type[BaseOperator],
    fixed: Mapping[str, Any],
    defaults: Mapping[str, Any],
    argument: str,
    given: Mapping[str, Any] | None,
) -> BaseOperator:
    """A task with the user's arguments, which may replace the `defaults` and not the `fixed` ones."""
    given = given or {}
    if taken := [name for name in given if name in fixed]:
        raise ContractError(
            f"{argument}: build_dag sets '{taken[0]}' itself. Remove it, or write the DAG with ReadinessSensor and "
            "PublishOperator."
        )
    try:
        return operator(**fixed, **{**defaults, **given})
    except TypeError as error:
        raise ContractError(f"{argument}: {error}") from None


def _upstream_events(contract: Contract) -> Any:
    alike = [
        airflow_asset(each.published_asset)
        for each in contract.dependencies
        if each.published_asset and each.published_asset.partitioning == contract.asset.partitioning and not each.offset
    ]
    return AssetAny(*alike) if alike else None


class PartitionsOperator(BaseOperator):
    """The task that names a run's partitions, for other tasks to be mapped over."""

    def __init__(self, *, partitioning: Partitioning, when_none_ended: WhenNoneEnded = "skip", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("when_none_ended", when_none_ended, WhenNoneEnded)
        self.partitioning = partitioning
        self.when_none_ended = when_none_ended

    def execute(self, context: Context) -> list[str] | list[list[str]]:
        """The keys or, if there are more than Airflow maps a task over, lists of neighbouring keys."""
        with no_futile_retries():
            chosen = choose_partitions(context, self.partitioning, None, self.when_none_ended, unclaimed=True)
        keys = [each.key for each in chosen]
        size = math.ceil(len(keys) / conf.getint("core", "max_map_length", fallback=1024))
        if size == 1 or not BACKFILLS_MAPPED_TASKS:
            return keys
        return [keys[first : first + size] for first in range(0, len(keys), size)]
