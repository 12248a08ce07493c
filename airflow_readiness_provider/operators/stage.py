"""The task that hands a user's own job its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, cast

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.compat.sdk import AirflowFailException, AirflowSkipException, Context
from airflow_readiness_provider.compat.tasks import run_first
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.errors import SourceError
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.publishing.outcome import Outcome, keep_after_skip
from airflow_readiness_provider.publishing.publish import Request, stage
from airflow_readiness_provider.publishing.stage import check_open
from airflow_readiness_provider.publishing.tries import Tries, Try
from airflow_readiness_provider.runtime.arguments import PartitionKeys, SensorOutputs, from_xcoms, pins_for
from airflow_readiness_provider.runtime.assets import asset_context
from airflow_readiness_provider.runtime.described import ContractTask
from airflow_readiness_provider.runtime.jobs import job_of, reattaches, runs_alone, takes_place
from airflow_readiness_provider.runtime.links import PAGE_LINKS
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries


class StageOperator(ContractTask):
    """An operator that pins a partition's inputs, and makes an empty place to which your own job writes.

    Its output has `location` or `table`, and `version`, `partition`, `start`, `end`, `degraded` and `inputs`. They are
    those of the latest partition, and `places` lists the same for each.

    >>> wait = ReadinessSensor(task_id="wait", contract="orders.yaml")
    >>> stage = StageOperator(task_id="stage", contract="orders.yaml", inputs=wait.output)
    >>> publish = PublishOperator(task_id="publish", contract="orders.yaml", staged=stage.output)

    :param contract: a `Contract`, or the path of its YAML file
    :param inputs: the output of a sensor, or a list of outputs; default: the inputs are checked when the task runs
    :param partition: a key, a range or a list; default: the sensor's partitions, or else the run's
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param empty_on_retry: keep a retried task from doubling its rows; False if each task replaces its own output
    :param multiple_outputs: also push each key of the output as an XCom of its own
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    template_fields: Sequence[str] = ("inputs", "partition")
    operator_extra_links = PAGE_LINKS
    hands_out_places = True

    def __init__(
        self,
        *,
        contract: ContractLike,
        inputs: SensorOutputs = (),
        partition: PartitionKeys | None = None,
        when_none_ended: WhenNoneEnded = "skip",
        on_alert: OnAlert = None,
        empty_on_retry: bool = True,
        multiple_outputs: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(multiple_outputs=multiple_outputs, **kwargs)
        check_choice("when_none_ended", when_none_ended, WhenNoneEnded)
        self.contract = Contract.of(contract)
        self.inputs = inputs
        self.partition = partition
        self.when_none_ended = when_none_ended
        self.on_alert = on_alert
        self.empty_on_retry = empty_on_retry

    def execute(self, context: Context) -> dict[str, Any]:
        asset = asset_context(self.contract, context, self.on_alert)
        with no_futile_retries():
            handed = from_xcoms(self.inputs)
            keys = [pins.partition for pins in handed] if handed and self.partition is None else self.partition
            partitions = choose_partitions(context, asset.asset.partitioning, keys, self.when_none_ended)
            self.linked_partition = partitions[-1].key
            if handed is None:
                skip_unready(asset, partitions)
            places = []
            for partition in partitions:
                staged = stage(asset, partition, Request(pins=pins_for(partition, handed)))
                if isinstance(staged, Outcome):
                    error = SourceError if staged.unknown else AirflowFailException
                    raise error(f"{partition} is not ready: {staged.message}")
                self.log.info("%s: version %s, in %s", partition, staged.version, staged.location or staged.table)
                places.append(staged.model_dump(mode="json", exclude_none=True))
        return places[-1] | {"places": places}

    def set_downstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        super().set_downstream(task_or_task_list, edge_modifier)
        self.watch_downstream()

    def update_relative(self, other: Any, upstream: bool = True, edge_modifier: Any = None) -> None:
        """Airflow calls this when another task names this one as its upstream, or takes its output."""
        super().update_relative(other, upstream, edge_modifier)
        if not upstream:
            for task in other.roots:
                run_first(task, _BeforeJob(self.task_id))

    def watch_downstream(self) -> None:
        """Add the hook to each task that now comes after this one. It does nothing in one that is not of the job."""
        for task in self.get_flat_relatives(upstream=False):
            run_first(task, _BeforeJob(self.task_id))


@dataclass(frozen=True)
class _BeforeJob:
    """Keeps a job's task away from a version that is sealed, and from what its earlier try left."""

    stage_id: str

    def __call__(self, context: Context) -> None:
        dag, running = context["dag"], context["ti"]
        # The DAG's own task still has its templates.
        staging, task = cast(StageOperator, dag.get_task(self.stage_id)), dag.get_task(running.task_id)
        if task.task_id not in job_of(staging):
            return
        output = staging.output.resolve(context)
        if output is None:
            return
        asset = asset_context(staging.contract, context, None)
        name = task.task_id if running.map_index in (None, -1) else f"{task.task_id}[{running.map_index}]"
        attempt = Try(name, running.try_number, runs_alone(staging, task))
        may_write = attempt.alone or takes_place(staging, task)
        with no_futile_retries():
            for place in output["places"]:
                partition = asset.partition(place["partition"])
                check_open(asset, partition, place["version"])
                if may_write and staging.empty_on_retry and not reattaches(context["task"]):
                    Tries(asset, partition, place["version"]).begin(attempt)


def skip_unready(asset: AssetContext, partitions: Sequence[Partition]) -> NoReturn:
    """Skip the task, after a sensor that gave up and left no pins."""
    reasons = [keep_after_skip(asset, each).message for each in partitions]
    raise AirflowSkipException(f"The previous partition stays. {'; '.join(reasons)}")
