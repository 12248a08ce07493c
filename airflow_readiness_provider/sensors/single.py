"""What the sensors for one input, and no contract, have in common."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow_readiness_provider.compat.sdk import DAG, Context
from airflow_readiness_provider.compat.tasks import log_url
from airflow_readiness_provider.contract.dependency import Dependency, OnLate
from airflow_readiness_provider.contract.notifications import Alert, Cause
from airflow_readiness_provider.contract.windows import check_windows
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning, PartitioningLike
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pins import Origin, Pins
from airflow_readiness_provider.runtime.arguments import Templated
from airflow_readiness_provider.runtime.notify import Notify
from airflow_readiness_provider.runtime.schedules import TimetableSchedule
from airflow_readiness_provider.sensors.base import BaseReadinessSensor, is_templated

_INHERITED = (
    *("partitioning", "name", "lookback", "offset", "on_late", "max_age", "min_share"),
    *("partition", "deadline", "when_none_ended", "on_alert", "deferrable"),
)
# At parse time these take the place of templates, so that the other arguments can be checked.
_STAND_INS: dict[str, Any] = {
    "path": "s3://bucket/{partition}",
    "condition": "row_count > 0",
    **dict.fromkeys(("max_age", "lookback", "freshness", "quiet_for"), "1d"),
}


class SingleInputSensor(BaseReadinessSensor):
    """The base of the sensors that build one `Dependency` from their own arguments."""

    template_fields: Sequence[str] = (*BaseReadinessSensor.template_fields, "lookback", "max_age")

    def __init__(
        self,
        *,
        partitioning: PartitioningLike | None = None,
        name: str | None = None,
        lookback: Templated | timedelta | None = None,
        offset: int = 0,
        on_late: OnLate = "fail",
        max_age: Templated | timedelta | None = None,
        min_share: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.partitioning = partitioning and validated(Partitioning, partitioning, f"{self.task_id}: partitioning")
        self.name = name
        self.lookback = lookback
        self.offset = offset
        self.on_late = on_late
        self.max_age = max_age
        self.min_share = min_share

    def input_fields(self) -> dict[str, Any]:
        """The keys of a `Dependency` that say what the input is."""
        raise NotImplementedError

    @property
    def by_run(self) -> bool:
        """Whether the input is chosen anew for each run, by other means than the partition."""
        return False

    def check_arguments(self) -> None:
        """Refuse at parse time whatever does not depend on a template. Each subclass ends its `__init__` with it."""
        fields = {key: _STAND_INS.get(key, "x") if is_templated(each) else each for key, each in self._fields().items()}
        dag = self.get_dag()
        self._needs(fields, self.partitioning_in(dag) if dag else self.partitioning or Partitioning(grain="day"))

    def partitioning_in(self, dag: DAG) -> Partitioning:
        if found := self.partitioning or daily_partitioning(dag):
            return found
        raise ContractError(
            f"{self.task_id} needs partitioning=, such as 'hour' or {{'grain': 'day', 'timezone': 'Europe/Paris'}}, "
            "since its DAG does not run daily."
        )

    def needs(self, context: Context) -> InputRequirements:
        return self._needs(self._fields(), self.partitioning_in(context["dag"]))

    def handed_on(self, needs: InputRequirements, pins: Pins) -> Pins:
        origin = Origin(partitioning=needs.partitioning, dependency=needs.dependencies[0])
        return pins.model_copy(
            update={"inputs": tuple(pin.model_copy(update={"origin": origin}) for pin in pins.inputs)}
        )

    def alert(self, context: Context, partition: Partition, cause: Cause, reason: str) -> None:
        task: Any = context["ti"]
        alert = Alert(
            subject=f"{task.dag_id}.{task.task_id}",
            partition=partition.key,
            cause=cause,
            severity="warning" if cause == "degraded" or (cause == "late" and self.soft_fail) else "critical",
            reason=reason,
            owner=self.owner,
            consumers=tuple(sorted(self.downstream_task_ids)),
            log_url=log_url(context),
        )
        Notify(context, self.on_alert)(alert)

    def _fields(self) -> dict[str, Any]:
        policy = {key: getattr(self, key) for key in ("lookback", "offset", "on_late", "max_age", "min_share")}
        name = self.name or re.sub(r"[^A-Za-z0-9_]|^(?=\d)", "_", self.task_id)
        return {"name": name, **policy, **self.input_fields()}

    def _needs(self, fields: dict[str, Any], partitioning: Partitioning) -> InputRequirements:
        dependency = validated(Dependency, fields, self.task_id).anchored(os.getcwd())
        for _, message in check_windows([dependency], partitioning, by_run=self.by_run):
            raise ContractError(f"{self.task_id}: {message}")
        return InputRequirements(partitioning=partitioning, dependencies=(dependency,))


def inherited(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The base classes' arguments among a sensor's own. Each sensor repeats them, so that an editor shows them."""
    return {name: arguments[name] for name in _INHERITED}


def daily_partitioning(dag: DAG) -> Partitioning | None:
    """Days in the schedule's zone, if the DAG runs once every day."""
    schedule = TimetableSchedule(dag.timetable)
    return in_zone_of(dag, "day", schedule) if schedule.daily else None


def in_zone_of(dag: DAG, grain: str, schedule: TimetableSchedule) -> Partitioning:
    fields = {"grain": grain, "timezone": schedule.timezone or dag.timezone.name}
    return validated(Partitioning, fields, f"The zone of {dag.dag_id} names no partitions, so pass partitioning=")
