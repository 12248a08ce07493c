"""A task's note to itself, which outlives deferrals, reschedules and retries."""

import json
from typing import Any

from airflow_readiness_provider.compat.sdk import Context, Variable
from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.models import digest


class StateStoreNote:
    """A note in the task's state store, which Airflow cleans up."""

    def __init__(self, context: Context, name: str) -> None:
        self._store = context["task_state_store"]
        self._name = name

    def read(self) -> Any:
        return self._store.get(self._name)

    def write(self, note: dict[str, Any]) -> None:
        self._store.set(self._name, note)

    def discard(self) -> None:
        """Nothing is left to do."""


class VariableNote:
    """A note in a Variable, the only thing that a retry leaves alone before Airflow 3.3.

    A task that is killed leaves it behind, so its key tells a run from a deleted one with the same id.
    """

    def __init__(self, context: Context, name: str) -> None:
        task: Any = context["ti"]
        self._owner = f"task {task.task_id} in run {task.run_id} of {task.dag_id}"
        self._key = f"{name}_{digest(self._owner, task.map_index, context['dag_run'].start_date)}"

    def read(self) -> Any:
        return json.loads(Variable.get(self._key, None) or "null")

    def write(self, note: dict[str, Any]) -> None:
        description = f"Kept by {self._owner}. It may be deleted once that task has ended."
        Variable.set(self._key, json.dumps(note), description=description)

    def discard(self) -> None:
        Variable.delete(self._key)


def task_note(context: Context, name: str) -> StateStoreNote | VariableNote:
    return StateStoreNote(context, name) if AIRFLOW >= (3, 3) else VariableNote(context, name)
