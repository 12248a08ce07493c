"""The clock of a sensor's wait, which neither a deferral nor a retry restarts, and its metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow_readiness_provider.compat.notes import task_note
from airflow_readiness_provider.compat.sdk import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    Context,
)
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.runtime.metrics import Metrics

_NOT_RETRIED = (AirflowFailException, AirflowSensorTimeout)


@dataclass
class Wait:
    """A sensor's wait. The sensor says how it ended, by setting `pins` or `outcome`.

    :param resumed: whether this try has looked at the inputs and paused before
    """

    started: datetime
    resumed: bool
    pins: Sequence[Pins] = ()
    outcome: str | None = None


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
    wait = Wait(datetime.fromisoformat(note["started"]), resumed)

    def end(outcome: str) -> None:
        kept.discard()
        with Metrics(dag_id=task.dag_id, task_id=task.task_id) as metrics:
            metrics.count(f"wait.{outcome}")
            metrics.time("wait.duration", utc_now() - wait.started)
            metrics.fallbacks(wait.pins)

    try:
        yield wait
    except AirflowRescheduleException:
        raise
    except AirflowSkipException:
        end(wait.outcome or "skipped")
        raise
    except Exception as error:
        # A deferral is no Exception, so the wait goes on after that too.
        if isinstance(error, _NOT_RETRIED) or task.try_number > task.max_tries:
            end(wait.outcome or "error")
        raise
    end("degraded" if any(each.degraded for each in wait.pins) else "ready")
