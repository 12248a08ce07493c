"""What differs between versions for a running task: its run, its outlets and its way back from a deferral."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow_readiness_provider.compat.sdk import BaseOperator, Context
from airflow_readiness_provider.compat.version import AIRFLOW


@dataclass(frozen=True)
class RunFacts:
    """What Airflow 3.3 knows of a run, and other versions lack or name otherwise."""

    kind: str
    run_after: datetime
    events: list[Any]
    partition_key: str | None = None
    user: str | None = None


def run_facts(context: Context) -> RunFacts:
    run: Any = context["dag_run"]
    kind = str(getattr(run.run_type, "value", run.run_type))
    if AIRFLOW >= (3,):
        key, user = getattr(run, "partition_key", None), getattr(run, "triggering_user_name", None)
        return RunFacts(kind, run.run_after, run.consumed_asset_events, key, user)
    run_after = run.data_interval_end if kind in ("scheduled", "backfill") else run.logical_date
    if kind != "dataset_triggered":
        return RunFacts(kind, run_after, [])
    by_dataset: Any = context.get("triggering_dataset_events")
    return RunFacts("asset_triggered", run_after, [event for events in by_dataset.values() for event in events])


def log_url(context: Context) -> str | None:
    """The page of this try's log. Early releases of 3.0 do not tell a task."""
    return getattr(context["ti"], "log_url", None)


def success_callbacks(task: BaseOperator) -> list[Any]:
    given: Any = task.on_success_callback
    return [given] if callable(given) else list(given or ())


def run_first(task: Any, hook: Callable[[Context], None]) -> None:
    """Have another's task call `hook` once, before its own `pre_execute`. Unlike a callback, it can fail the task."""
    is_mapped = not isinstance(task, BaseOperator)
    present = found = task.partial_kwargs.get("pre_execute") if is_mapped else task._pre_execute_hook
    while isinstance(found, _Hooks):
        if found.first == hook:
            return
        found = found.then
    if is_mapped:
        task.partial_kwargs = {**task.partial_kwargs, "pre_execute": _Hooks(hook, present)}
    else:
        task._pre_execute_hook = _Hooks(hook, present)


@dataclass(frozen=True)
class _Hooks:
    first: Callable[[Context], None]
    then: Callable[[Context], object] | None

    def __call__(self, context: Context) -> None:
        self.first(context)
        if self.then:
            self.then(context)


def states_in_run(context: Context, task_ids: Sequence[str]) -> list[tuple[str, int, str | None]]:
    """The id, the map index and the state of each instance of these tasks in the task's own run."""
    running: Any = context["ti"]
    if AIRFLOW < (3,):
        run: Any = context["dag_run"]
        instances = run.get_task_instances()
        return [(each.task_id, each.map_index, each.state) for each in instances if each.task_id in task_ids]
    found = []
    for task_id in task_ids:
        states = running.get_task_states(running.dag_id, task_ids=[task_id], run_ids=[running.run_id])
        for name, state in states.get(running.run_id, {}).items():
            found.append((task_id, int(name.removeprefix(task_id)[1:] or -1), state))
    return found


def deferral_failed(next_method: str) -> bool:
    """Whether the task was woken without an event, since its trigger crashed or ran out of time."""
    return next_method == "__fail__"


def deferral_timed_out(next_method: str, next_kwargs: Mapping[str, Any] | None) -> bool:
    """Whether the scheduler, and no trigger, woke the task."""
    error = (next_kwargs or {}).get("error")
    return deferral_failed(next_method) and error in ("Trigger timeout", "Trigger/execution timeout")


def execute_again(task: BaseOperator, context: Context) -> Any:
    """Call `execute` once a task has resumed. Airflow 2 takes that for a call from outside, unless it is signed."""
    if AIRFLOW >= (3,):
        return task.execute(context)
    from airflow.models import baseoperator

    signature = {f"{type(task).__name__}__sentinel": vars(baseoperator)["_sentinel"]}
    return task.execute(context, **signature)
