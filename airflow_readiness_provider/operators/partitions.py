"""The task that names a run's partitions, for other tasks to be mapped over."""

from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries


class PartitionsOperator(BaseOperator):
    def __init__(self, *, partitioning: Partitioning, when_none_ended: WhenNoneEnded = "skip", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("when_none_ended", when_none_ended, WhenNoneEnded)
        self.partitioning = partitioning
        self.when_none_ended = when_none_ended

    def execute(self, context: Context) -> list[str]:
        with no_futile_retries():
            return [each.key for each in choose_partitions(context, self.partitioning, None, self.when_none_ended)]
