"""Another DAG's runs and their states: from the task API of Airflow 3, or from the database of Airflow 2."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

from airflow_readiness_provider.compat.supervisor import in_triggerer, share_with_threads, task_runner
from airflow_readiness_provider.compat.version import AIRFLOW

TaskStates = dict[str, dict[str, str | None]]
"""By run id, then by task id. A mapped task's states are under its id and each index, as in `load_0`."""
Runs = Sequence[datetime] | Sequence[str]
"""Some runs, by their logical dates or by their ids. Never none, which the API would take for all."""
RunFields = dict[str, Any]
"""The arguments of an `OtherRun`."""

KNOWS_NEXT_RUN = not (3,) <= AIRFLOW < (3, 2)
"""Whether a task can learn the logical date of a DAG's next scheduled run, or that it has none."""
CAN_READ_A_RUN = KNOWS_NEXT_RUN
"""Whether a task can read a run by its id."""
HAS_UNDATED_RUNS = AIRFLOW >= (3,)
"""Whether a run can lack a logical date."""
_NO_GROUP = "only-a-check-that-the-dag-exists"


class NotFoundError(Exception):
    """The DAG, or its task group, does not exist."""


def _messages() -> Any:
    return import_module("airflow.sdk.execution_time.comms")


def has_previous_run() -> bool:
    """Whether a task can ask for the run before a date. The first releases of Airflow 3.0 cannot."""
    return AIRFLOW < (3,) or hasattr(_messages(), "GetPreviousDagRun")


def scheduled_ids(start: datetime, end: datetime) -> list[str]:
    """The ids that Airflow's own timetables give a scheduled and a backfilled run with this interval."""
    time = end if AIRFLOW >= (3,) else start
    return [f"{kind}__{time.isoformat()}" for kind in ("scheduled", "backfill")]


class RunsOverApi:
    """Questions to the task API. A trigger can ask only for counts and for the states of tasks."""

    def __init__(self, dag_id: str, runner: Any) -> None:
        self._dag_id = dag_id
        self._runner = runner
        self._ask = runner.RuntimeTaskInstance

    def next_run(self) -> datetime | None:
        """Raises NotFoundError for an unknown DAG. Before Airflow 3.2, only the error for a missing group tells."""
        if KNOWS_NEXT_RUN:
            with _not_found_on_404():
                return _utc(self._ask.get_dag(dag_id=self._dag_id).next_dagrun)
        try:
            self.task_states([datetime(1970, 1, 1, tzinfo=UTC)], None, _NO_GROUP)
        except NotFoundError as error:
            if _NO_GROUP not in str(error):
                raise
        return None

    def run_before(self, date: datetime) -> RunFields | None:
        message = _messages().GetPreviousDagRun(dag_id=self._dag_id, logical_date=date)
        run = self._runner.SUPERVISOR_COMMS.send(message).dag_run
        return _fields(run, run.run_after) if run else None

    def run(self, run_id: str) -> RunFields:
        run = self._runner.SUPERVISOR_COMMS.send(_messages().GetDagRun(dag_id=self._dag_id, run_id=run_id))
        return _fields(run, run.run_after)

    def count(self, runs: Runs | None, states: Sequence[str] | None) -> int:
        return int(self._ask.get_dr_count(dag_id=self._dag_id, states=_listed(states), **_chosen(runs)))

    def count_tasks(self, tasks: Sequence[str] | None, states: Sequence[str] | None) -> int:
        return int(self._ask.get_ti_count(dag_id=self._dag_id, task_ids=_listed(tasks), states=_listed(states)))

    def task_states(self, runs: Runs | None, tasks: Sequence[str] | None, group: str | None) -> TaskStates:
        with _not_found_on_404():
            found = self._ask.get_task_states(
                self._dag_id, task_ids=_listed(tasks), task_group_id=group, **_chosen(runs)
            )
        return dict(found)


def _listed(items: Sequence[str] | None) -> list[str] | None:
    return list(items) if items else None


def _chosen(runs: Runs | None) -> dict[str, list[Any]]:
    if runs is None:
        return {}
    return {"run_ids" if isinstance(runs[0], str) else "logical_dates": list(runs)}


def _utc(time: datetime | None) -> datetime | None:
    """As a plain datetime, since pendulum's own subtract to something other than a timedelta."""
    if time is None:
        return None
    return datetime.fromisoformat(time.isoformat()).astimezone(UTC)


def _fields(run: Any, triggered: datetime) -> RunFields:
    kind = str(getattr(run.run_type, "value", run.run_type))
    start, end = _utc(run.data_interval_start), _utc(run.data_interval_end)
    return {
        "run_id": run.run_id,
        "kind": {"dataset_triggered": "asset_triggered", "operator_triggered": "manual"}.get(kind, kind),
        "state": getattr(run.state, "value", run.state),
        "triggered": _utc(triggered),
        "started": _utc(run.start_date),
        "logical_date": _utc(run.logical_date),
        "interval": (start, end) if start and end else None,
        "keyed": bool(getattr(run, "partition_key", None) or (run.conf or {}).get("partition")),
    }


@contextmanager
def _not_found_on_404() -> Iterator[None]:
    """A task gets the API's answer from its supervisor, and `dag.test()` gets it directly."""
    try:
        yield
    except Exception as error:
        direct = getattr(getattr(error, "response", None), "status_code", None)
        passed_on = getattr(getattr(error, "error", None), "detail", None) or {}
        if 404 in (direct, passed_on.get("status_code")):
            raise NotFoundError(passed_on or getattr(error, "detail", "")) from None
        raise


class RunsInDatabase:
    """The same questions, to Airflow 2's database."""

    def __init__(self, dag_id: str) -> None:
        from airflow import models, settings

        self._dag_id = dag_id
        self._models: Any = models
        self._settings: Any = settings

    def next_run(self) -> datetime | None:
        dags = self._models.DagModel
        if not (found := self._rows([dags.next_dagrun], dags.dag_id == self._dag_id)):
            raise NotFoundError
        return _utc(found[0][0])

    def run_before(self, date: datetime) -> RunFields | None:
        return self._latest(self._models.DagRun.execution_date < date)

    def run(self, run_id: str) -> RunFields:
        if (found := self._latest(self._models.DagRun.run_id == run_id)) is None:
            raise NotFoundError
        return found

    def count(self, runs: Runs | None, states: Sequence[str] | None) -> int:
        return self._count(self._models.DagRun, *self._chosen(runs), states=states)

    def count_tasks(self, tasks: Sequence[str] | None, states: Sequence[str] | None) -> int:
        each = self._models.TaskInstance
        return self._count(each, *([each.task_id.in_(tasks)] if tasks else []), states=states)

    def task_states(self, runs: Runs | None, tasks: Sequence[str] | None, group: str | None) -> TaskStates:
        run, each = self._models.DagRun, self._models.TaskInstance
        columns = [each.run_id, each.task_id, each.map_index, each.state]
        chosen = [run.dag_id == self._dag_id, each.dag_id == run.dag_id, each.run_id == run.run_id]
        if tasks or group:
            chosen.append(each.task_id.in_(tasks or self._in(group)))
        found: TaskStates = defaultdict(dict)
        for run_id, task_id, index, state in self._rows(columns, *self._chosen(runs), *chosen):
            found[run_id][task_id if index < 0 else f"{task_id}_{index}"] = state
        return found

    def _in(self, group: str | None) -> list[str]:
        with self._settings.Session.session_factory() as session:
            dag = self._models.DagBag(read_dags_from_db=True).get_dag(self._dag_id, session=session)
        if dag is None or group not in dag.task_group_dict:
            raise NotFoundError
        return [task.task_id for task in dag.task_group_dict[group].iter_tasks()]

    def _chosen(self, runs: Runs | None) -> list[Any]:
        run = self._models.DagRun
        columns = {"run_ids": run.run_id, "logical_dates": run.execution_date}
        return [columns[name].in_(values) for name, values in _chosen(runs).items()]

    def _latest(self, condition: Any) -> RunFields | None:
        runs = self._models.DagRun
        with self._settings.Session.session_factory() as session:
            query = session.query(runs).filter(runs.dag_id == self._dag_id, condition)
            run = query.order_by(runs.execution_date.desc()).first()
            return _fields(run, run.queued_at or run.execution_date) if run else None

    def _count(self, model: Any, *conditions: Any, states: Sequence[str] | None) -> int:
        with self._settings.Session.session_factory() as session:
            query = session.query(model.run_id).filter(model.dag_id == self._dag_id, *conditions)
            return int((query.filter(model.state.in_(states)) if states else query).count())

    def _rows(self, columns: Sequence[Any], *conditions: Any) -> list[Any]:
        """In a session of its own, so that the task's stays open and no snapshot hides a later state."""
        with self._settings.Session.session_factory() as session:
            return list(session.query(*columns).filter(*conditions))


OtherDag = RunsOverApi | RunsInDatabase


def other_dag(dag_id: str, *, in_trigger: bool) -> OtherDag | None:
    """None outside a task and a trigger. Even on Airflow 2, the database that is at hand there may be another one."""
    if AIRFLOW < (3,):
        in_task = getattr(sys.modules.get("airflow.models.taskinstance"), "_CURRENT_CONTEXT", None)
        return RunsInDatabase(dag_id) if in_task or in_trigger else None
    if not in_trigger:
        if in_triggerer():
            return None
        # Each question is put on a thread, so that it can time out.
        share_with_threads()
    runner = task_runner()
    return RunsOverApi(dag_id, runner) if runner else None
