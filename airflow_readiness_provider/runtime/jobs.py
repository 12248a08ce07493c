"""The tasks that stand between a stage and its publish, which together are the job."""

import re
from typing import Any

from airflow_readiness_provider.compat.sdk import AirflowFailException, AirflowSkipException, Context
from airflow_readiness_provider.compat.tasks import states_in_run

# Such as `reattach_on_restart` and `resume_glue_job_on_retry`.
_REATTACHES = re.compile(r"reattach|reconnect|resume|durable")


def job_of(stage: Any) -> set[str]:
    """The ids of the tasks that come after this stage, and before a publish of what it staged."""
    found: set[str] = set()
    for publish in stage.downstream_list:
        if getattr(publish, "takes_staged", False):
            found |= _between(stage, publish)
    return found


def _between(stage: Any, publish: Any) -> set[str]:
    return set(stage.get_flat_relative_ids(upstream=False) & publish.get_flat_relative_ids(upstream=True))


def starts_afresh(stage: Any, task: Any) -> bool:
    """Whether all that lies in the place when this task starts is a leftover of its own earlier try.

    That does not hold if another task can write before or beside it, or if it takes up a run that is still going.
    """
    is_first = job_of(stage) <= {task.task_id, *task.get_flat_relative_ids(upstream=False)}
    is_single = task.get_closest_mapped_task_group() is stage.get_closest_mapped_task_group()
    reattaches = any(value is True and _REATTACHES.search(name) for name, value in vars(task).items())
    return is_first and is_single and not reattaches


def check_job_ended(publish: Any, context: Context) -> None:
    """Fail unless the job has succeeded, which a missing edge or a lenient trigger rule leaves open."""
    for stage in publish.upstream_list:
        if not getattr(stage, "hands_out_places", False) or stage.contract.asset.id != publish.contract.asset.id:
            continue
        job = _between(stage, publish)
        beside = stage.downstream_task_ids - {publish.task_id, *publish.get_flat_relative_ids(upstream=False)}
        if not job and beside:
            raise AirflowFailException(
                f"{publish.task_id} does not wait for {min(beside)}, so it could seal half of that job's rows. Add "
                f"`{min(beside)} >> {publish.task_id}` to the DAG."
            )
        if job and any(publish.dag.get_task(each).trigger_rule != "all_success" for each in (*job, publish.task_id)):
            _check_states(context, sorted(job), stage.get_closest_mapped_task_group() is not None)


def _check_states(context: Context, job: list[str], is_mapped: bool) -> None:
    own = context["ti"].map_index
    states = [(task, state) for task, index, state in states_in_run(context, job) if not is_mapped or index == own]
    for task, state in states:
        if state not in ("success", "skipped", "removed"):
            raise AirflowFailException(
                f"The task {task} is {state or 'not done'}, so what lies in the place may be half of the rows. Nothing "
                "is published. Clear that task with its downstream."
            )
    if all(state != "success" for _, state in states):
        raise AirflowSkipException("The job was skipped, so the previous version stays.")
