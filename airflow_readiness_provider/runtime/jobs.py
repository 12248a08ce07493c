"""The tasks that stand between a stage and its publish, which together are the job."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from airflow_readiness_provider.compat.sdk import (
    AirflowFailException,
    AirflowSkipException,
    BaseOperator,
    Context,
    XComArg,
)
from airflow_readiness_provider.compat.tasks import states_in_run

# Such as `reattach_on_restart` and `resume_glue_job_on_retry`.
_REATTACHES = re.compile(r"reattach|reconnect|resume|durable")
_PLACE_KEYS = re.compile(r"\b(location|table|places|return_value)\b")


def stages_of(publish: Any) -> list[Any]:
    """The `StageOperator` whose output this task publishes, if the DAG has one."""
    stages = (each for each in publish.upstream_list if getattr(each, "hands_out_places", False))
    return [each for each in stages if each.contract.asset.id == publish.contract.asset.id]


def job_of(stage: Any) -> set[str]:
    """The ids of the tasks that come after this stage, and before a publish of what it staged."""
    found: set[str] = set()
    for publish in stage.downstream_list:
        if getattr(publish, "takes_staged", False):
            found |= _between(stage, publish)
    return found


def _between(stage: Any, publish: Any) -> set[str]:
    return set(stage.get_flat_relative_ids(upstream=False) & publish.get_flat_relative_ids(upstream=True))


def _in_line_with(task: Any) -> set[str]:
    """The task's id, and those of all that run before or after it."""
    return {task.task_id, *task.get_flat_relative_ids(upstream=True), *task.get_flat_relative_ids(upstream=False)}


def runs_alone(stage: Any, task: Any) -> bool:
    """Whether nothing else of the job can write while this task runs."""
    if not isinstance(task, BaseOperator):
        return False
    beside = (stage.dag.get_task(each) for each in job_of(stage) - _in_line_with(task))
    is_single = task.get_closest_mapped_task_group() is stage.get_closest_mapped_task_group()
    return is_single and all(each.inherits_from_empty_operator for each in beside)


def reattaches(task: Any) -> bool:
    """Whether a retry may take up a run that is still going, whose output must then stay."""
    return any(value is True and _REATTACHES.search(name) for name, value in vars(task).items())


def takes_place(stage: Any, task: Any) -> bool:
    """Whether the task's arguments show that it gets the place. One that pulls the XCom in its own code does not."""
    if isinstance(task, BaseOperator):
        arguments = [getattr(task, name, None) for name in task.template_fields]
    else:
        arguments = list(task.partial_kwargs.values())
    named = re.compile(rf"""task_ids=['"]{re.escape(stage.task_id)}['"]""")
    return any(named.search(text) and _PLACE_KEYS.search(text) for text in _templates(arguments))


def _templates(value: object) -> Iterator[str]:
    """As text, an `XComArg` is the template that pulls it."""
    if isinstance(value, str | XComArg):
        yield from re.findall(r"{{.*?}}", str(value), re.DOTALL)
    elif isinstance(value, Mapping):
        yield from _templates(list(value.values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _templates(each)


def check_job_ended(publish: Any, context: Context) -> None:
    """Fail unless the job has succeeded, which a missing edge or a lenient trigger rule leaves open."""
    for stage in stages_of(publish):
        job = _between(stage, publish)
        for name in sorted(stage.get_flat_relative_ids(upstream=False) - _in_line_with(publish)):
            other = publish.dag.get_task(name)
            if not getattr(other, "takes_staged", False) and (not job or takes_place(stage, other)):
                raise AirflowFailException(
                    f"{publish.task_id} does not wait for {name}, so it could seal half of that task's rows. Add "
                    f"`{name} >> {publish.task_id}` to the DAG or, if it only reads, put it after the publish."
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
