"""The type `runs`: another DAG's runs, as Airflow reports them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from operator import methodcaller
from typing import Any, Protocol, Self, TypeVar

from pydantic import Field, SerializationInfo, field_serializer, field_validator, model_validator

from airflow_readiness_provider.compat import timetables
from airflow_readiness_provider.compat.other_dags import NotFoundError, OtherDag, other_dag
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, ContractError, InputError, SourceError
from airflow_readiness_provider.models import digest, mistake
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import SourcePlugin, Wiring
from airflow_readiness_provider.readiness.evidence import Data, Evidence, RunOutcome, UpstreamRun
from airflow_readiness_provider.readiness.pinned import OutOfReachError
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.ports import Source
from airflow_readiness_provider.retries import with_timeout
from airflow_readiness_provider.runtime import schedules
from airflow_readiness_provider.schema.rows import StoredRows

# The dates travel in a URL, which proxies commonly cut off at 8 kB.
DATES_A_CALL = 125
CALL_SECONDS = 60
Standing = tuple[RunOutcome, bool]
"""An outcome, and whether it ends the wait."""
_PENDING: Standing = ("pending", False)
T = TypeVar("T")
_DAG_STATES = ("queued", "running", "success", "failed")
_TASK_STATES = (
    *_DAG_STATES,
    *("skipped", "upstream_failed", "removed", "scheduled", "restarting", "deferred", "awaiting_input"),
    *("up_for_retry", "up_for_reschedule"),
)
_NOT_FOR_RUNS = ("conn_id", "partitioning", "time_column", "overlap", "freshness", "reference")


class _Ask(Protocol):
    """A way to put a question about the other DAG."""

    def __call__(self, question: Callable[[OtherDag], T], /) -> T: ...


class RunsDependency(SourcePlugin):
    """The runs of another DAG that cover a partition, or some of their tasks."""

    kind = "runs"
    has_rows = False
    is_runs = True

    external_dag_id: str = Field(min_length=1)
    external_task_ids: tuple[str, ...] | None = Field(None, min_length=1, description="Default: the whole run.")
    external_task_group_id: str | None = None
    external_schedule: Any = Field(None, description="That DAG's schedule: a cron string, a preset or a timetable.")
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
        if not (output.partitioned and (by_run or self.external_schedule)):
            raise ValueError("another DAG's runs need its 'external_schedule', and an asset that has a grain.")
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
                f"The ticks of {self.external_dag_id} cannot be known from a fixed delta or from assets. Give it "
                "a cron schedule, or name its runs with execution_delta or execution_date_fn."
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


class DagRunSource:
    """Evidence on runs. The API counts those of some dates in a state and names none, so mixed dates are halved."""

    def __init__(self, dependency: RunsDependency) -> None:
        self.ticks = dependency.schedule
        self._dependency = dependency
        self._of_tasks = bool(dependency.external_task_ids or dependency.external_task_group_id)
        self._exists = False
        allowed = dependency.allowed_states or ("success",)
        named = (*allowed, *(dependency.failed_states or ()), *(dependency.skipped_states or ()))
        failures = ("failed", "upstream_failed") if self._of_tasks else ("failed",)
        others = tuple(each for each in failures if each not in named)
        fast = bool(dependency.fail_fast)
        # In order of rank, for a run whose tasks differ.
        self._states: dict[Standing, tuple[str, ...]] = {
            ("failed", True): (*(dependency.failed_states or ()), *(others if fast else ())),
            ("skipped", True): dependency.skipped_states or (),
            ("failed", False): () if fast else others,
            ("allowed", False): allowed,
        }

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return self._inspect(wanted, self._ask_from_task)

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """Inspect from a trigger, which cannot ask whether a DAG exists, and whose questions may never be answered."""
        self._reach(in_trigger=True)
        return self._inspect(
            wanted, lambda question: with_timeout(partial(self._ask, question, in_trigger=True), CALL_SECONDS)
        )

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        standings = self._standings(wanted, self._ask_from_task)
        return [_fingerprint(each, outcome) for each, (outcome, _) in zip(wanted, standings, strict=True)]

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> StoredRows:
        raise InputError(f"Input '{self._dependency.name}' is another DAG's runs, which have no rows.")

    def _inspect(self, wanted: Sequence[InputPartition], ask: _Ask) -> list[Evidence]:
        try:
            standings = self._standings(wanted, ask)
        except (SourceError, TimeoutError) as error:
            return [Evidence.of_fault(str(error) or "Airflow's API did not answer in time")] * len(wanted)
        return [
            Evidence(UpstreamRun(self._describe(each), outcome, final), Data(None), _fingerprint(each, outcome))
            for each, (outcome, final) in zip(wanted, standings, strict=True)
        ]

    def _describe(self, wanted: InputPartition) -> str:
        dependency, start, end = self._dependency, wanted.partition.start, wanted.partition.end
        part = ", ".join(dependency.external_task_ids or ()) or dependency.external_task_group_id
        start, end = start.astimezone(wanted.zone), end.astimezone(wanted.zone)
        covers = f" for {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}" if start < end else ""
        return f"{f'{part} in ' if part else ''}the run of {dependency.external_dag_id}{covers}"

    def _standings(self, wanted: Sequence[InputPartition], ask: _Ask) -> list[Standing]:
        dates = [datetime.fromisoformat(each.key) for each in wanted]
        calls = (dates[first : first + DATES_A_CALL] for first in range(0, len(dates), DATES_A_CALL))
        return [standing for some in calls for standing in self._sort(some, ask)]

    def _sort(self, dates: list[datetime], ask: _Ask) -> list[Standing]:
        tally = self._tally_tasks(dates, ask) if self._of_tasks else self._tally_runs(dates, ask)
        tally[_PENDING] += len(dates) - tally.total()
        standing, count = tally.most_common(1)[0]
        if count >= len(dates):
            return [standing] * len(dates)
        half = len(dates) // 2
        return self._sort(dates[:half], ask) + self._sort(dates[half:], ask)

    def _tally_runs(self, dates: list[datetime], ask: _Ask) -> Counter[Standing]:
        tally: Counter[Standing] = Counter()
        for standing, states in reversed(self._states.items()):
            if states and tally.total() < len(dates):
                tally[standing] = ask(methodcaller("count", dates, list(states)))
        return tally

    def _tally_tasks(self, dates: list[datetime], ask: _Ask) -> Counter[Standing]:
        tasks, group = self._dependency.external_task_ids, self._dependency.external_task_group_id
        runs = ask(lambda dag: dag.task_states(dates, list(tasks) if tasks else None, group))
        return Counter(map(self._of_states, runs.values()))

    def _of_states(self, by_task: Mapping[str, str | None]) -> Standing:
        """A mapped task's states are under its id and each index."""
        states = set(by_task.values())
        complete = all(each in by_task or f"{each}_0" in by_task for each in self._dependency.external_task_ids or ())
        for standing, meant in self._states.items():
            if states & set(meant) and (standing[0] != "allowed" or (complete and states <= set(meant))):
                return standing
        return _PENDING

    def _ask_from_task(self, question: Callable[[OtherDag], T]) -> T:
        if not self._exists:
            # An unknown DAG counts no runs, which would look like a late one.
            self._ask(lambda dag: dag.check_exists())
            self._exists = True
        return self._ask(question)

    def _ask(self, question: Callable[[OtherDag], T], *, in_trigger: bool = False) -> T:
        dag_id, group = self._dependency.external_dag_id, self._dependency.external_task_group_id
        dag = self._reach(in_trigger=in_trigger)
        try:
            return question(dag)
        except NotFoundError:
            what = f"task group '{group}' in DAG '{dag_id}'" if group and self._exists else f"DAG '{dag_id}'"
            raise AccessError(f"Airflow has no {what}. Check the id, and that the DAG's file parses.") from None
        except Exception as error:
            raise SourceError(f"Airflow's API failed on the runs of {dag_id} ({type(error).__name__})") from None

    def _reach(self, *, in_trigger: bool) -> OtherDag:
        dag_id = self._dependency.external_dag_id
        if (dag := other_dag(dag_id, in_trigger=in_trigger)) is None:
            raise OutOfReachError(f"only a task in Airflow can see the runs of {dag_id}; check them with a sensor")
        return dag


def _fingerprint(wanted: InputPartition, outcome: RunOutcome) -> str | None:
    return digest(wanted.location) if outcome == "allowed" else None
