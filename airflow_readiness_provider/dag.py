"""The usual tasks of a contract: as a whole DAG, or around a job in a DAG that exists."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar, cast

import pendulum

from airflow_readiness_provider.compat.decorators import task_group
from airflow_readiness_provider.compat.sdk import DAG, AssetAny, BaseOperator, Context, TaskGroup, XComArg, conf
from airflow_readiness_provider.compat.version import BACKFILLS_MAPPED_TASKS
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.operators.publish import PublishOperator
from airflow_readiness_provider.operators.stage import StageOperator
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.runtime.arguments import PartitionKeys
from airflow_readiness_provider.runtime.assets import airflow_asset
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries
from airflow_readiness_provider.sensors.contract import ReadinessSensor

T = TypeVar("T", bound=BaseOperator)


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


@dataclass(frozen=True)
class GatedJob:
    """The tasks around a job. `group` holds them all, and `wait` is None for a contract without dependencies."""

    group: TaskGroup
    wait: ReadinessSensor | None
    stage: StageOperator
    publish: PublishOperator

    @property
    def location(self) -> XComArg:
        """The folder or S3 prefix to write to. In an f-string it becomes a template."""
        return self["location"]

    @property
    def table(self) -> XComArg:
        """The table to write to."""
        return self["table"]

    def __getitem__(self, key: str) -> XComArg:
        return XComArg(self.stage, key)


@contextmanager
def gated_job(
    contract: ContractLike,
    *,
    group_id: str | None = None,
    partition: PartitionKeys | None = None,
    timeout: float | timedelta = timedelta(hours=6),
    deadline: str | timedelta | None = None,
    poke_interval: float | timedelta = 60,
    on_alert: OnAlert = None,
    sensor_args: Mapping[str, Any] | None = None,
    stage_args: Mapping[str, Any] | None = None,
    publish_args: Mapping[str, Any] | None = None,
) -> Iterator[GatedJob]:
    """Put a wait and a stage before the tasks that are made in the block, and a publish after them.

    Those tasks keep their ids. The others are `wait_GROUP`, `stage_GROUP` and `publish_GROUP`.

    >>> from airflow.providers.standard.operators.bash import BashOperator
    >>> with gated_job("orders.yaml") as job:
    ...     build = BashOperator(task_id="build", bash_command='./build "$OUT"', env={"OUT": job.location})

    :param contract: a `Contract`, or the path of its YAML file
    :param group_id: default: the asset's id, with underscores for its dots
    :param partition: a key, a range `FIRST..LAST` or a list; default: the run's partitions
    :param timeout: the longest wait for the inputs; a number is seconds
    :param deadline: ends the wait this long after the partition's end, if `timeout` has not ended it
    :param poke_interval: the time between polls; a number is seconds
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param sensor_args: more arguments for the `ReadinessSensor`
    :param stage_args: more arguments for the `StageOperator`
    :param publish_args: more arguments for the `PublishOperator`
    """
    loaded = Contract.of(contract)
    name = group_id or loaded.asset.id.replace(".", "_")
    shared: dict[str, Any] = {"contract": loaded, "on_alert": on_alert}
    with TaskGroup(group_id=name, prefix_group_id=False) as group:
        wait, first = None, {"partition": partition}
        if loaded.dependencies:
            waiting = {
                "task_id": f"wait_{name}",
                "timeout": timeout,
                "deadline": deadline,
                "poke_interval": poke_interval,
            }
            wait = _task(ReadinessSensor, first, shared | waiting, "sensor_args", sensor_args, "gated_job")
        fixed = {"inputs": wait.output} if wait else first
        stage = _task(
            StageOperator, fixed, shared | {"task_id": f"stage_{name}"}, "stage_args", stage_args, "gated_job"
        )
        named = shared | {"task_id": f"publish_{name}"}
        publish = _task(PublishOperator, {"staged": stage.output}, named, "publish_args", publish_args, "gated_job")
        own = {task.task_id for task in group.iter_tasks()}
        yield GatedJob(group, wait, stage, publish)
    jobs = {task.task_id: task for task in group.iter_tasks() if task.task_id not in own}
    after = publish.get_flat_relative_ids(upstream=False)
    before = stage.get_flat_relative_ids(upstream=True)
    jobs = {task_id: task for task_id, task in jobs.items() if task_id not in after | before}
    if not jobs:
        raise ContractError(f"gated_job for {loaded.asset.id} has no job. Make its task inside the `with` block.")
    for task in jobs.values():
        if not task.upstream_task_ids & jobs.keys():
            stage.set_downstream(task)
        if not task.downstream_task_ids & jobs.keys():
            publish.set_upstream(task)


def _task(
    operator: type[T],
    fixed: Mapping[str, Any],
    defaults: Mapping[str, Any],
    argument: str,
    given: Mapping[str, Any] | None,
    builder: str = "build_dag",
) -> T:
    """A task with the user's arguments, which may replace the `defaults` and not the `fixed` ones."""
    given = given or {}
    if taken := [name for name in given if name in fixed]:
        raise ContractError(
            f"{argument}: {builder} sets '{taken[0]}' itself. Remove it, or write the DAG with ReadinessSensor and "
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
