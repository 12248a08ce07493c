"""The clock of a sensor's wait, which neither a deferral nor a retry restarts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow_readiness_provider.assets.context import utc_now
from airflow_readiness_provider.compat.notes import task_note
from airflow_readiness_provider.compat.sdk import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    Context,
)

_NOT_RETRIED = (AirflowFailException, AirflowSensorTimeout, AirflowSkipException)


@dataclass(frozen=True)
class Wait:
    """When a wait began, and whether this try has looked at the inputs and paused before."""

    started: datetime
    resumed: bool


@contextmanager
def ongoing_wait(context: Context) -> Iterator[Wait]:
    """The task's wait. Clearing the task raises its `max_tries`, and so starts a new one."""
    task: Any = context["ti"]
    kept = task_note(context, "readiness_wait")
    note = kept.read()
    if not note or note["max_tries"] != task.max_tries:
        note = {"max_tries": task.max_tries, "started": utc_now().isoformat()}
    resumed = note.get("try_number") == task.try_number
    if not resumed:
        kept.write(note | {"try_number": task.try_number})
    try:
        yield Wait(datetime.fromisoformat(note["started"]), resumed)
    except AirflowRescheduleException:
        raise
    except Exception as error:
        # A deferral is no Exception, and so keeps the note too.
        if isinstance(error, _NOT_RETRIED) or task.try_number > task.max_tries:
            kept.discard()
        raise
    kept.discard()
