"""The sensor for another DAG's runs: in place of ExternalTaskSensor."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, cast

from airflow_readiness_provider.compat.decorators import determine_kwargs
from airflow_readiness_provider.compat.sdk import DAG, Context
from airflow_readiness_provider.contract.dependency import OnLate, Timetable
from airflow_readiness_provider.errors import ContractError, PartitionError
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning, PartitioningLike
from airflow_readiness_provider.partitioning.runs import MAX_RUNS, Run, Span, WhenNoneEnded, covered_span, manual_span
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.runtime.arguments import PartitionKeys, Templated
from airflow_readiness_provider.runtime.dag_runs import RunsDependency
from airflow_readiness_provider.runtime.links import PAGE_LINKS, UpstreamDagLink
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.schedules import TimetableSchedule, encode_timetable
from airflow_readiness_provider.runtime.tasks import choose_partitions, run_of
from airflow_readiness_provider.sensors.single import SingleInputSensor, daily_partitioning, in_zone_of, inherited


class ExternalIntervalSensor(SingleInputSensor):
    """A sensor that waits for every run of another DAG that covers this run's span, or its `partitioning`'s keys.

    >>> wait = ExternalIntervalSensor(task_id="wait", external_dag_id="ingest")

    :param external_dag_id: the DAG to wait for
    :param external_schedule: that DAG's timetable or cron string; default: its runs tell what they cover
    :param external_timezone: the zone of a cron string; default: as Airflow is configured
    :param external_intervals: whether a cron string's runs have data intervals; default: as Airflow is configured
    :param external_task_id: wait for this task, and not for the whole run
    :param external_task_ids: the same, for several tasks
    :param external_task_group_id: the same, for a task group
    :param allowed_states: the states that pass; default: `success`
    :param failed_states: the states that end the wait at once
    :param skipped_states: the states that skip this task at once
    :param fail_fast: end the wait when an upstream run fails, though it may yet be cleared
    :param execution_delta: in place of a schedule: the one run whose logical date is this much before ours
    :param execution_date_fn: in place of a schedule: gives the logical dates, from ours and the context
    :param partitioning: of the partitions that a run works on; it may be left out when the DAG runs daily
    :param name: the input's name in pins and messages; default: from the task's id
    :param lookback: widens the span into the past
    :param offset: shifts the window by this many runs of `external_schedule`
    :param on_late: `fail`, fall back to `previous` runs or the `previous_partition`, or go on with a `partial` window
    :param max_age: how far a fallback may go back
    :param min_share: the share of the window that `partial` needs
    :param partition: a key, a range `FIRST..LAST` or a list; default: the run's partitions
    :param deadline: ends the wait this long after the partition's end, if `timeout` has not ended it
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param deferrable: wait in the triggerer; default: yes, unless `mode` is `reschedule` or Airflow is set not to
    :param kwargs: Airflow's own, such as `task_id`, `timeout`, `poke_interval`, `mode` and `soft_fail`
    """

    template_fields: Sequence[str] = (
        *SingleInputSensor.template_fields,
        *("external_dag_id", "external_task_id", "external_task_ids", "external_task_group_id"),
    )
    operator_extra_links = (UpstreamDagLink(), *PAGE_LINKS)

    def __init__(
        self,
        *,
        external_dag_id: Templated,
        external_schedule: str | Timetable | None = None,
        external_timezone: str | None = None,
        external_intervals: bool | None = None,
        external_task_id: Templated | None = None,
        external_task_ids: Templated | Collection[Templated] | None = None,
        external_task_group_id: Templated | None = None,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        fail_fast: bool = False,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., datetime | Iterable[datetime]] | None = None,
        partitioning: PartitioningLike | None = None,
        name: str | None = None,
        lookback: Templated | timedelta | None = None,
        offset: int = 0,
        on_late: OnLate = "fail",
        max_age: Templated | timedelta | None = None,
        min_share: float | None = None,
        partition: PartitionKeys | None = None,
        deadline: Templated | timedelta | None = None,
        when_none_ended: WhenNoneEnded = "skip",
        on_alert: OnAlert = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**inherited(locals()), **kwargs)
        self.external_dag_id = external_dag_id
        plain = external_schedule is None or isinstance(external_schedule, str)
        self.external_schedule = external_schedule if plain else encode_timetable(external_schedule)
        self.external_timezone = external_timezone
        self.external_intervals = external_intervals
        self.external_task_id = external_task_id
        self.external_task_ids = external_task_ids
        self.external_task_group_id = external_task_group_id
        self.allowed_states = _names(allowed_states)
        self.failed_states = _names(failed_states)
        self.skipped_states = _names(skipped_states)
        self.fail_fast = fail_fast
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self._check_choices()
        self.check_arguments()

    def _check_choices(self) -> None:
        if self.external_task_id and self.external_task_ids:
            raise ContractError(f"{self.task_id}: give external_task_id or external_task_ids, not both.")
        if sum(each is not None for each in (self.external_schedule, self.execution_delta, self.execution_date_fn)) > 1:
            raise ContractError(
                f"{self.task_id}: give at most one of external_schedule, execution_delta and execution_date_fn."
            )
        if self.by_run and (self.lookback or self.offset or self.on_late in ("previous", "previous_partition")):
            raise ContractError(
                f"{self.task_id}: lookback, offset and a fallback move a span, while execution_delta and "
                "execution_date_fn name the runs outright. Remove one or the other."
            )
        if not isinstance(self.execution_delta, timedelta | None):
            raise ContractError(f"{self.task_id}: execution_delta must be a timedelta.")

    @property
    def by_run(self) -> bool:
        return self.execution_delta is not None or self.execution_date_fn is not None

    def input_fields(self) -> dict[str, Any]:
        upstream = ("dag_id", "task_group_id", "schedule", "timezone", "intervals")
        keys = (*(f"external_{each}" for each in upstream), "allowed_states", "failed_states", "skipped_states")
        tasks = self.external_task_id or self.external_task_ids or None
        return {key: getattr(self, key) for key in keys} | {
            "external_task_ids": tasks,
            "fail_fast": self.fail_fast or None,
        }

    def _needs(self, fields: dict[str, Any], partitioning: Partitioning) -> InputRequirements:
        needs = super()._needs(fields, partitioning)
        if self.external_schedule is not None:
            cast(RunsDependency, needs.dependencies[0]).schedule()
        return needs

    def partitioning_in(self, dag: DAG) -> Partitioning:
        """Without `partitioning`, a key only labels the run's span, which can be of any length."""
        return self.partitioning or in_zone_of(dag, "day", TimetableSchedule(dag.timetable))

    def needs(self, context: Context) -> InputRequirements:
        needs, span = super().needs(context), self._own_span(context)
        if span and (length := span[1] - span[0]) < timedelta(hours=23):
            grain = "1m" if length % timedelta(hours=1) else "hour"
            needs = needs.model_copy(update={"partitioning": needs.partitioning.model_copy(update={"grain": grain})})
        return needs.model_copy(update={"span": span, "logical_dates": self._dates(context) if self.by_run else ()})

    def partitions(self, context: Context, needs: InputRequirements) -> Sequence[Partition]:
        if needs.span:
            return [needs.partitioning.last_ended(needs.span[1])]
        if self.by_run and not self.partitioning and not _has_keys(run_of(context), self.partition):
            return [needs.partitioning.last_ended(_logical_date(context))]
        return choose_partitions(context, needs.partitioning, self.partition, self.when_none_ended)

    def _own_span(self, context: Context) -> Span | None:
        """None where partitions decide what is waited for."""
        if self.partitioning:
            return None
        run, dag = run_of(context), context["dag"]
        span = None if _has_keys(run, self.partition) else _span_of(run, TimetableSchedule(dag.timetable))
        if span:
            self.log.info("This run's span is %s to %s.", span[0].isoformat(), span[1].isoformat())
        elif not (self.by_run or daily_partitioning(dag)):
            raise PartitionError(
                f"This run has no span of its own, so {self.task_id} cannot tell which runs of "
                f"{self.external_dag_id} it needs. Pass partitioning=, such as 'day'."
            )
        return span

    def _dates(self, context: Context) -> tuple[datetime, ...]:
        own = _logical_date(context)
        if self.execution_date_fn is None:
            return (utc(own - (self.execution_delta or timedelta(0))),)
        offered = {key: value for key, value in context.items() if key != "logical_date"} | {"context": context}
        given = self.execution_date_fn(own, **determine_kwargs(self.execution_date_fn, [own], offered))
        dates = list(given) if isinstance(given, Iterable) else [given]
        if not 0 < len(dates) <= MAX_RUNS or not all(isinstance(each, datetime) and each.tzinfo for each in dates):
            raise PartitionError(
                f"{self.task_id}: execution_date_fn must return 1 to {MAX_RUNS:,} datetimes with a zone, "
                f"not {given!r:.80}."
            )
        return tuple(map(utc, dates))


def _names(states: Iterable[str] | None) -> list[str] | None:
    listed = [states] if isinstance(states, str) else states or ()
    return [getattr(each, "value", each) for each in listed] or None


def _logical_date(context: Context) -> datetime:
    return context.get("logical_date") or run_of(context).run_after


def _has_keys(run: Run, given: object) -> bool:
    return given is not None or bool(run.conf_keys or run.event_keys or run.own_key)


def _span_of(run: Run, schedule: TimetableSchedule) -> Span | None:
    """A manual run between ticks stands for the last scheduled span that had ended."""
    if run.kind == "asset_triggered":
        return None
    if run.kind != "manual":
        return covered_span(run.interval or (run.run_after, run.run_after), schedule)
    if found := manual_span(run, schedule):
        return found[0]
    tick = schedule.previous_tick((run.logical_date or run.run_after) + timedelta(microseconds=1))
    return covered_span((tick, tick), schedule) if tick else None
