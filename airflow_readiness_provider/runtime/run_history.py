"""Finding another DAG's runs. Airflow lists none to a task: it gives the run before a date, one call for each."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice

from airflow_readiness_provider.compat.other_dags import CAN_READ_A_RUN, HAS_UNDATED_RUNS
from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.coverage import OtherRun
from airflow_readiness_provider.partitioning.runs import Span
from airflow_readiness_provider.runtime.run_states import RunStates

LATEST_RUNS = 5
RERUNS_AMONG = 100
"""A manual run whose logical date is far from the time that it covers is found among so many of the latest."""
MAX_WALKED = 2_000
MAX_LISTED_TASKS = 50_000
MAX_OWN_IDS = 200
_SCHEDULED_BEFORE, _ANY_BEFORE = 4, 25
_AT_EACH_END = 25
_END_OF_TIME = datetime(2200, 1, 1, tzinfo=UTC)
# Airflow's own ids hold the time of the request, and a random ending if the run has no logical date.
_GENERATED_ID = re.compile(r"([a-z_]+)__(\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d)(_.+)?")


class TooManyRunsError(AccessError):
    """The runs cannot be found with a bearable number of calls."""


class RunHistory:
    """A DAG's runs as they were first read. Each is asked for once."""

    def __init__(self, states: RunStates, total: int) -> None:
        self.total = total
        self._states = states
        self._before: dict[datetime, OtherRun | None] = {}
        self._by_id: dict[str, OtherRun] = {}

    def around(self, span: Span, latest: int = LATEST_RUNS) -> list[OtherRun]:
        """The runs with a logical date in or near the span, and the `latest` of all."""
        newest = list(islice(self._back_from(_END_OF_TIME), latest))
        if len(newest) < latest:
            return newest
        # The run that covers the span's end comes after it, and a rerun of that one comes later still.
        beyond = self._past_next_run(self._past_next_run(span[1], newest), newest)
        found = {run.run_id: run for run in newest}
        earlier: list[OtherRun] = []
        for run in self._back_from(_END_OF_TIME if beyond >= _date(newest[-1]) else beyond):
            found[run.run_id] = run
            if len(found) > MAX_WALKED + latest:
                raise TooManyRunsError(
                    f"The span holds more than {MAX_WALKED:,} runs of {self._states.dag_id}, and Airflow shows a task "
                    "one at a time. Give external_schedule, or wait for a shorter span."
                )
            if _date(run) < span[0]:
                earlier.append(run)
            if len(earlier) == _ANY_BEFORE or sum(each.on_schedule for each in earlier) == _SCHEDULED_BEFORE:
                break
        return list(found.values())

    def at(self, logical_date: datetime) -> OtherRun | None:
        run = self._previous(logical_date + timedelta(microseconds=1))
        return run if run and run.logical_date == logical_date else None

    def undated(self, since: datetime, dated: list[OtherRun]) -> tuple[list[OtherRun], str | None]:
        """Other runs than `dated` that may have been asked for since then, and why some cannot be seen, if so."""
        if self.total <= len(dated) or not HAS_UNDATED_RUNS:
            return [], None
        known = {run.run_id for run in dated}
        timed, own = [], []
        for run_id in self._ids:
            if run_id in known:
                continue
            if (run := _from_id(run_id)) is None:
                own.append(run_id)
            elif run.triggered >= since:
                timed.append(run)
        timed.sort(key=lambda run: run.triggered)
        del timed[_AT_EACH_END:-_AT_EACH_END]
        if CAN_READ_A_RUN:
            runs = [self._read(run_id) for run_id in (*(run.run_id for run in timed), *own[-MAX_OWN_IDS:])]
            if len(own) > MAX_OWN_IDS:
                return runs, (
                    f"it has more than {MAX_OWN_IDS} runs with ids of their own, and each takes a call to read. "
                    "Let Airflow name its runs"
                )
            return runs, None
        return self._by_ids_alone(timed, own, since)

    def _by_ids_alone(
        self, timed: list[OtherRun], own: list[str], since: datetime
    ) -> tuple[list[OtherRun], str | None]:
        """Airflow 3.1 gives manual runs with and without a logical date alike ids. Those dated earlier are left out."""
        if own or any(run.logical_date for run in timed):
            earlier = {run.run_id for run in islice(self._back_from(since), MAX_OWN_IDS + 1)}
            timed = [run for run in timed if run.run_id not in earlier]
            own = [run_id for run_id in own if run_id not in earlier]
            if len(earlier) > MAX_OWN_IDS:
                own += [run.run_id for run in timed if run.logical_date]
                timed = [run for run in timed if run.logical_date is None]
        if own:
            return timed, (
                f"before Airflow 3.2, a task cannot learn when a run such as '{own[-1]}' was triggered. "
                "Give its runs a logical date"
            )
        return timed, None

    @cached_property
    def _ids(self) -> list[str]:
        """Only the states of their tasks name the runs that have no logical date."""
        states = self._states
        if states.ask(lambda dag: dag.count_tasks(states.tasks, None)) > MAX_LISTED_TASKS:
            raise TooManyRunsError(
                f"Airflow shows a task the runs of {states.dag_id} only by listing their task instances, which are "
                f"more than {MAX_LISTED_TASKS:,}. Name its last task in external_task_ids, run `airflow db clean`, or "
                "wait for the data that it writes."
            )
        return list(states.ask(lambda dag: dag.task_states(None, states.tasks, None)))

    def _read(self, run_id: str) -> OtherRun:
        if run_id not in self._by_id:
            self._by_id[run_id] = OtherRun(**self._states.ask(lambda dag: dag.run(run_id)))
        return self._by_id[run_id]

    def _previous(self, moment: datetime) -> OtherRun | None:
        if moment not in self._before:
            fields = self._states.ask(lambda dag: dag.run_before(moment))
            self._before[moment] = OtherRun(**fields) if fields else None
        return self._before[moment]

    def _back_from(self, moment: datetime) -> Iterator[OtherRun]:
        while self.total and (run := self._previous(moment)):
            yield run
            moment = _date(run)

    def _past_next_run(self, moment: datetime, newest: list[OtherRun]) -> datetime:
        """A time after the first scheduled run that follows `moment`. One can only look back, so from ever further."""
        any_will_do = not any(run.on_schedule for run in newest)
        reach = min(_date(newest[0]) - _date(newest[-1]), timedelta(days=1))
        while moment + reach < _date(newest[-1]):
            run = self._previous(moment + reach)
            if run and _date(run) > moment and (run.on_schedule or any_will_do):
                return _date(run) + timedelta(seconds=1)
            reach *= 2
        return max(moment, _date(newest[-1]))


def _date(run: OtherRun) -> datetime:
    return run.logical_date or run.triggered


def _from_id(run_id: str) -> OtherRun | None:
    """What an id that Airflow made up says. Without a random ending, the run may have any logical date."""
    if not (found := _GENERATED_ID.fullmatch(run_id)):
        return None
    try:
        time = utc(datetime.fromisoformat(found[2]))
    except ValueError:
        return None
    return OtherRun(run_id, found[1], None, time, logical_date=None if found[3] else time)
