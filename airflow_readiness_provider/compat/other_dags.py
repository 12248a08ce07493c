"""The states of another DAG's runs: from the task API of Airflow 3, or from the database of Airflow 2."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from airflow_readiness_provider.compat.supervisor import task_runner
from airflow_readiness_provider.compat.version import AIRFLOW

TaskStates = dict[str, dict[str, str | None]]
"""By run id, then by task id. A mapped task's states are under its id and each index, as in `load_0`."""

_NO_GROUP = "only-a-check-that-the-dag-exists"


class NotFoundError(Exception):
    """The DAG, or its task group, does not exist."""


class RunsOverApi:
    """Questions to the task API, which only a task or a trigger can ask."""

    def __init__(self, dag_id: str, runner: Any) -> None:
        self._dag_id = dag_id
        self._ask = runner.RuntimeTaskInstance

    def check_exists(self) -> None:
        """A trigger cannot ask this. Before Airflow 3.2, only the error for a missing task group tells."""
        if AIRFLOW >= (3, 2):
            with _not_found_on_404():
                self._ask.get_dag(dag_id=self._dag_id)
            return
        try:
            self.task_states([datetime(1970, 1, 1, tzinfo=UTC)], None, _NO_GROUP)
        except NotFoundError as error:
            if _NO_GROUP not in str(error):
                raise

    def count(self, dates: list[datetime], states: list[str]) -> int:
        return int(self._ask.get_dr_count(dag_id=self._dag_id, logical_dates=dates, states=states))

    def task_states(self, dates: list[datetime], tasks: list[str] | None, group: str | None) -> TaskStates:
        with _not_found_on_404():
            found = self._ask.get_task_states(self._dag_id, logical_dates=dates, task_ids=tasks, task_group_id=group)
        return dict(found)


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

    def check_exists(self) -> None:
        dags = self._models.DagModel
        if not self._rows([dags.dag_id], dags.dag_id == self._dag_id):
            raise NotFoundError

    def count(self, dates: list[datetime], states: list[str]) -> int:
        runs = self._models.DagRun
        return len(self._rows([runs.run_id], *self._runs_at(dates), runs.state.in_(states)))

    def task_states(self, dates: list[datetime], tasks: list[str] | None, group: str | None) -> TaskStates:
        runs, each = self._models.DagRun, self._models.TaskInstance
        columns = [each.run_id, each.task_id, each.map_index, each.state]
        chosen = [each.dag_id == runs.dag_id, each.run_id == runs.run_id, each.task_id.in_(tasks or self._in(group))]
        found: TaskStates = defaultdict(dict)
        for run_id, task_id, index, state in self._rows(columns, *self._runs_at(dates), *chosen):
            found[run_id][task_id if index < 0 else f"{task_id}_{index}"] = state
        return found

    def _in(self, group: str | None) -> list[str]:
        with self._settings.Session.session_factory() as session:
            dag = self._models.DagBag(read_dags_from_db=True).get_dag(self._dag_id, session=session)
        if dag is None or group not in dag.task_group_dict:
            raise NotFoundError
        return [task.task_id for task in dag.task_group_dict[group].iter_tasks()]

    def _runs_at(self, dates: list[datetime]) -> list[Any]:
        runs = self._models.DagRun
        return [runs.dag_id == self._dag_id, runs.execution_date.in_(dates)]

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
    runner = task_runner()
    return RunsOverApi(dag_id, runner) if runner else None
