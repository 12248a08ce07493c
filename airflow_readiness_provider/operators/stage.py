"""The task that hands a user's own job its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, cast

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.compat.sdk import AirflowFailException, AirflowSkipException, BaseOperator, Context
from airflow_readiness_provider.compat.tasks import run_first, runs_first
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.errors import SourceError
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.publishing.outcome import Outcome, keep_after_skip
from airflow_readiness_provider.publishing.publish import Request, stage
from airflow_readiness_provider.publishing.stage import check_open, empty_place
from airflow_readiness_provider.runtime.arguments import PartitionKeys, SensorOutputs, from_xcoms, pins_for
from airflow_readiness_provider.runtime.assets import asset_context
from airflow_readiness_provider.runtime.jobs import job_of, starts_afresh
from airflow_readiness_provider.runtime.links import PAGE_LINKS
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries


class StageOperator(BaseOperator):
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
    :param empty_on_retry: empty the place before each try of the job's first task; False for one that picks up its work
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
        for task in self.downstream_list:
            self._watch(task)

    def update_relative(self, other: Any, upstream: bool = True, edge_modifier: Any = None) -> None:
        """Airflow calls this when another task names this one as its upstream, or takes its output."""
        super().update_relative(other, upstream, edge_modifier)
        if not upstream:
            self._watch(other)

    def _watch(self, task: object) -> None:
        hook = _BeforeJob(self.task_id)
        if isinstance(task, BaseOperator) and not runs_first(task, hook):
            run_first(task, hook)


@dataclass(frozen=True)
class _BeforeJob:
    """Keeps a job's task away from a version that is sealed, and clears away what its earlier try left."""

    stage_id: str

    def __call__(self, context: Context) -> None:
        task, running = context["task"], context["ti"]
        staging = cast(StageOperator, context["dag"].get_task(self.stage_id))
        if task.task_id not in job_of(staging):
            return
        output = staging.output.resolve(context)
        if output is None:
            return
        asset = asset_context(staging.contract, context, None)
        is_retry = staging.empty_on_retry and running.try_number > 1 and starts_afresh(staging, task)
        with no_futile_retries():
            for place in output["places"]:
                partition = asset.partition(place["partition"])
                check_open(asset, partition, place["version"])
                if is_retry:
                    empty_place(asset, partition, place["version"], f"{task.task_id} {running.try_number}")


def skip_unready(asset: AssetContext, partitions: Sequence[Partition]) -> NoReturn:
    """Skip the task, after a sensor that gave up and left no pins."""
    reasons = [keep_after_skip(asset, each).message for each in partitions]
    raise AirflowSkipException(f"The previous partition stays. {'; '.join(reasons)}")
