"""The type `runs`: another DAG's runs, as Airflow reports them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Self

from pydantic import Field, SerializationInfo, field_serializer, field_validator, model_validator

from airflow_readiness_provider.compat import timetables
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import ContractError, InputError, SourceError
from airflow_readiness_provider.models import digest, mistake
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.runs import Ticks, is_span_key, run_over
from airflow_readiness_provider.plugins import SourcePlugin, Wiring
from airflow_readiness_provider.readiness.evidence import Data, Evidence, UpstreamRun
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.ports import Source
from airflow_readiness_provider.runtime import schedules
from airflow_readiness_provider.runtime.run_cover import Answer, RunCover
from airflow_readiness_provider.runtime.run_history import RunHistory
from airflow_readiness_provider.runtime.run_states import ALLOWED, PENDING, RunStates, Standing
from airflow_readiness_provider.schema.rows import StoredRows

_UNSEEN = "unknown"
_INSTANT = timedelta(microseconds=1)
_DAG_STATES = ("queued", "running", "success", "failed")
_TASK_STATES = (
    *_DAG_STATES,
    *("skipped", "upstream_failed", "removed", "scheduled", "restarting", "deferred", "awaiting_input"),
    *("up_for_retry", "up_for_reschedule"),
)
_NOT_FOR_RUNS = ("conn_id", "partitioning", "time_column", "overlap", "freshness", "reference")


class RunsDependency(SourcePlugin):
    """The runs of another DAG that cover a partition, or some of their tasks."""

    kind = "runs"
    has_rows = False
    is_runs = True

    external_dag_id: str = Field(min_length=1)
    external_task_ids: tuple[str, ...] | None = Field(None, min_length=1, description="Default: the whole run.")
    external_task_group_id: str | None = None
    external_schedule: Any = Field(None, description="That DAG's cron string or timetable. Default: its runs tell.")
    external_timezone: str | None = Field(None, description="The zone of a cron string. Default: Airflow's.")
    external_intervals: bool | None = Field(None, description="Whether a cron string's runs have data intervals.")
    allowed_states: tuple[str, ...] | None = Field(None, min_length=1, description="Default: success.")
    failed_states: tuple[str, ...] | None = Field(None, description="These end the wait at once.")
    skipped_states: tuple[str, ...] | None = Field(None, description="These skip the sensor at once.")
    fail_fast: bool | None = Field(None, description="End the wait when a run fails, though it may be cleared.")

    @field_validator("external_task_ids", "allowed_states", "failed_states", "skipped_states", mode="before")
    @classmethod
    def _accept_one(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else sorted(given) if isinstance(given, set | frozenset) else given

    @field_validator("external_timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        try:
            return Partitioning(grain="day", timezone=name).timezone
        except ValueError:
            raise ValueError(f"'{name}' is no time zone. Use an IANA name such as America/New_York.") from None

    @field_serializer("external_schedule")
    def _encode_timetable(self, schedule: Any, info: SerializationInfo) -> Any:
        """Only Airflow can encode a timetable, so a caller that needs it back passes the function as context."""
        plain = schedule is None or isinstance(schedule, str | dict)
        return schedule if plain else (info.context or {}).get("encode_timetable", repr)(schedule)

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if key := next((key for key in _NOT_FOR_RUNS if getattr(self, key)), None):
            raise mistake(f"'{key}' has no meaning for another DAG's runs. Remove it.", key)
        if self.external_task_ids and self.external_task_group_id:
            raise mistake("give tasks or a task group, not both.", "external_task_group_id")
        if not isinstance(self.external_schedule, str) and (self.external_timezone or self.external_intervals):
            raise mistake("'external_timezone' and 'external_intervals' go with a cron string in 'external_schedule'.")
        states = (self.allowed_states or ("success",), self.failed_states or (), self.skipped_states or ())
        _check_states(*states, of_tasks=bool(self.external_task_ids or self.external_task_group_id))
        return self

    def open(self, wiring: Wiring) -> Source:
        return DagRunSource(self)

    @property
    def subject(self) -> str:
        return self.external_dag_id

    def check_fits(self, output: Partitioning, *, by_run: bool = False) -> None:
        if not output.partitioned:
            raise ValueError("another DAG's runs need an asset that has a grain.")
        if self.offset and not self.external_schedule:
            raise ValueError("'offset' counts the runs of a schedule. Give 'external_schedule', or remove it.")
        super().check_fits(output, by_run=by_run)

    def schedule(self) -> schedules.TimetableSchedule:
        """The schedule of the DAG that is waited for. Raises ContractError if its ticks cannot be known."""
        given = self.external_schedule
        try:
            if isinstance(given, str):
                timetable = timetables.cron_timetable(given, self.external_timezone, self.external_intervals)
            else:
                timetable = timetables.decode(given if isinstance(given, dict) else schedules.encode_timetable(given))
            timetable.validate()
        except ContractError:
            raise
        except Exception as error:
            raise ContractError(
                f"external_schedule {given!r:.60} of '{self.name}' is no schedule with ticks ({error}). Give "
                "that DAG's cron string or timetable."
            ) from None
        schedule = schedules.TimetableSchedule(timetable)
        if timetables.has_fixed_delta(schedule.timetable) or not schedule.timetable.periodic:
            raise ContractError(
                f"The ticks of {self.external_dag_id} cannot be known from a fixed delta or from assets. Remove "
                "external_schedule: its runs then tell what they cover."
            )
        return schedule


def _check_states(*lists: Collection[str], of_tasks: bool) -> None:
    """Raise ValueError for a state that does not exist, or that has two meanings."""
    known, given = _TASK_STATES if of_tasks else _DAG_STATES, [state for states in lists for state in set(states)]
    for state in given:
        if state not in known:
            raise ValueError(f"'{state}' is no state of a {'task' if of_tasks else 'DAG run'}: {', '.join(known)}.")
        if given.count(state) > 1:
            raise ValueError(f"'{state}' is in more than one of allowed_states, failed_states and skipped_states.")


def _run_states(dependency: RunsDependency) -> RunStates:
    tasks, group = dependency.external_task_ids, dependency.external_task_group_id
    allowed = dependency.allowed_states or ("success",)
    named = (*allowed, *(dependency.failed_states or ()), *(dependency.skipped_states or ()))
    failures = ("failed", "upstream_failed") if tasks or group else ("failed",)
    others = tuple(each for each in failures if each not in named)
    fast = bool(dependency.fail_fast)
    meanings: dict[Standing, tuple[str, ...]] = {
        ("failed", True): (*(dependency.failed_states or ()), *(others if fast else ())),
        ("skipped", True): dependency.skipped_states or (),
        ("failed", False): () if fast else others,
        ALLOWED: allowed,
    }
    return RunStates(dependency.external_dag_id, tasks, group, meanings)


class DagRunSource:
    """Evidence on runs. A partition's key is a run's logical date or, where no schedule is given, the span to cover."""

    def __init__(self, dependency: RunsDependency) -> None:
        self._dependency = dependency
        self._states = _run_states(dependency)
        self._history: tuple[tuple[str, int], RunHistory] | None = None
        self._seen: str | None = None

    def ticks(self) -> Ticks:
        if self._dependency.external_schedule:
            return self._schedule
        return self

    def overlapping(self, start: datetime, end: datetime) -> list[Partition]:
        """The span, cut as the runs cut it. After a fault it stays whole, and `inspect` reports what it meets."""
        try:
            return [run_over(each) for each in self._look().slots((start, end))]
        except SourceError:
            return [run_over((start, end))]

    def neighbour(self, run: Partition, *, later: bool) -> Partition | None:
        """Only a fallback asks, and only for an earlier one."""
        if later:
            return None
        return self.overlapping(run.start - (run.end - run.start), run.start)[-1]

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        try:
            return list(map(self._evidence, wanted, self._answers(wanted)))
        except SourceError as error:
            self._seen = _UNSEEN
            return [Evidence.of_fault(error)] * len(wanted)

    def take_seen(self) -> str:
        seen, self._seen = self._seen, None
        return seen or _UNSEEN

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """A trigger cannot read a run. So it ends its wait, for the task to look, when more of them have finished."""
        states = replace(self._states, in_trigger=True)
        states.reach()
        dated = [each for each in wanted if each.seen is None and not is_span_key(each.key)]
        try:
            found = dict(zip(dated, states.at_dates(_dates(dated)), strict=True))
            progress = states.progress() if len(dated) < len(wanted) else None
        except SourceError as error:
            return [Evidence.of_fault(error)] * len(wanted)
        return [self._evidence(each, found.get(each, ("pending", each.seen != progress))) for each in wanted]

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        return [each.fingerprint for each in map(self._evidence, wanted, self._answers(wanted))]

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> StoredRows:
        raise InputError(f"Input '{self._dependency.name}' is another DAG's runs, which have no rows.")

    @cached_property
    def _schedule(self) -> schedules.TimetableSchedule:
        return self._dependency.schedule()

    def _look(self) -> RunCover:
        """Runs that were read stay known until their numbers change. Their states are always asked for anew."""
        states = self._states
        # An unknown DAG counts no runs, which would look like a late one.
        next_run = states.ask(lambda dag: dag.next_run(), f"DAG '{states.dag_id}'")
        progress, total = states.progress(), states.ask(lambda dag: dag.count(None, None))
        self._seen = self._seen or progress
        if self._history is None:
            states.check_group()
        if self._history is None or self._history[0] != (progress, total):
            self._history = (progress, total), RunHistory(states, total)
        return RunCover(states, self._history[1], next_run, utc_now())

    def _answers(self, wanted: Sequence[InputPartition]) -> list[Answer]:
        cover = self._look()
        dated = [each for each in wanted if not is_span_key(each.key)]
        standings = self._states.at_dates(_dates(dated))
        found: dict[InputPartition, Answer] = dict(zip(dated, standings, strict=True))
        if self._dependency.external_schedule:
            runs = self._with_spans([each.partition for each in dated])
            by_run = cover.of_schedule(dict(zip(runs, standings, strict=True)), self._schedule)
            found = {each: by_run[run] for each, run in zip(dated, runs, strict=True)}
        spans = {each: (each.partition.start, each.partition.end) for each in wanted if each not in found}
        answers = cover.of_spans(list(spans.values()))
        found.update({each: answers[span] for each, span in spans.items()})
        if PENDING in found.values() and cover.history.total and (task := self._states.unknown_task()):
            unknown = f"none of its runs has had a task '{task}'. Check the id, which includes that of its group"
            found.update({each: unknown for each, answer in found.items() if answer == PENDING})
        return [found[each] for each in wanted]

    def _with_spans(self, runs: Sequence[Partition]) -> list[Partition]:
        """A pin has only its runs' logical dates. A date that the schedule no longer has stays as it is."""
        bare = [run.start for run in runs if run.start == run.end]
        if not bare:
            return list(runs)
        known = {run.key: run for run in self._schedule.covering(min(bare) - _INSTANT, max(bare))}
        return [known.get(run.key, run) for run in runs]

    def _evidence(self, wanted: InputPartition, answer: Answer) -> Evidence:
        if isinstance(answer, str):
            return Evidence.of_fault(f"{self._describe(wanted)} cannot be found: {answer}")
        fingerprint = digest(wanted.location) if answer == ALLOWED else None
        return Evidence(UpstreamRun(self._describe(wanted), *answer), Data(None), fingerprint)

    def _describe(self, wanted: InputPartition) -> str:
        dependency, start, end = self._dependency, wanted.partition.start, wanted.partition.end
        part = ", ".join(dependency.external_task_ids or ()) or dependency.external_task_group_id
        start, end = start.astimezone(wanted.zone), end.astimezone(wanted.zone)
        covers = f" for {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}" if start < end else ""
        return f"{f'{part} in ' if part else ''}the run of {dependency.external_dag_id}{covers}"


def _dates(wanted: Sequence[InputPartition]) -> list[datetime]:
    return [datetime.fromisoformat(each.key) for each in wanted]
