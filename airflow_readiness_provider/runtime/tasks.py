"""What all of this package's tasks share: the run, its partitions, and which errors are worth a retry."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, get_args

from airflow_readiness_provider import errors
from airflow_readiness_provider.compat.events import unclaimed_events
from airflow_readiness_provider.compat.sdk import AirflowFailException, AirflowSkipException, Context
from airflow_readiness_provider.compat.tasks import run_facts
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.partitioning.runs import Run, WhenNoneEnded, select_partitions
from airflow_readiness_provider.runtime.schedules import TimetableSchedule

log = logging.getLogger("airflow.task.readiness")
_FUTILE = (errors.UsageError, errors.AccessError, errors.InputChangedError, errors.FormatError, errors.ConflictError)


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a task argument that is not one of a `Literal`'s values."""
    if value not in get_args(choices):
        raise errors.ContractError(f"{name}={value!r} is not one of {', '.join(map(repr, get_args(choices)))}.")


def _keys(given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else (str(given),)


def _event_keys(events: Iterable[Any]) -> tuple[str, ...]:
    """An asset without a grain has the key `all`, which says nothing about which partition to build."""
    extras = (event.extra if isinstance(event.extra, Mapping) else {} for event in events)
    return tuple(key for extra in extras for key in _keys(extra.get("partitions")) if key != "all")


def _unclaimed_keys(context: Context) -> tuple[str, ...]:
    try:
        return _event_keys(unclaimed_events(context))
    except Exception as error:
        log.warning("Airflow did not list the events after this run's own (%r). A later run gets them.", error)
        return ()


def run_of(context: Context) -> Run:
    run: Any = context["dag_run"]
    start, end = run.data_interval_start, run.data_interval_end
    conf = (run.conf or {}).get("partition")
    facts = run_facts(context)
    kind: Any = facts.kind
    return Run(
        kind=kind if kind in ("scheduled", "backfill", "asset_triggered") else "manual",
        run_after=utc(facts.run_after),
        logical_date=run.logical_date and utc(run.logical_date),
        interval=(utc(start), utc(end)) if start and end else None,
        # The trigger form sends an empty text for a parameter that was left blank.
        conf_keys=_keys(conf or None),
        event_keys=_event_keys(facts.events),
        own_key=facts.partition_key,
    )


def choose_partitions(
    context: Context,
    partitioning: Partitioning,
    given: object,
    when_none_ended: WhenNoneEnded,
    *,
    unclaimed: bool = False,
) -> tuple[Partition, ...]:
    """The run's output partitions. Skips the task if there are none.

    :param unclaimed: also those of the asset events that started no run. They can change, so only one task may ask.
    """
    if given is not None and not _keys(given):
        raise errors.PartitionError("partition= is an empty list. Pass at least one key, or leave it out.")
    schedule = TimetableSchedule(context["dag"].timetable)
    run = run_of(context)
    if unclaimed and run.event_keys:
        run = replace(run, event_keys=(*run.event_keys, *_unclaimed_keys(context)))
    selection = select_partitions(partitioning, run, schedule, task_keys=_keys(given), when_none_ended=when_none_ended)
    if not selection.partitions:
        raise AirflowSkipException(
            f"No partition for this run ({selection.rule}). when_none_ended='latest' takes the last."
        )
    keys = format_keys([each.key for each in selection.partitions], span=len(selection.partitions) > 3)
    log.info("Partition %s, by %s. The run's ds is %s.", keys, selection.rule, context.get("ds", "not set"))
    return selection.partitions


@contextmanager
def no_futile_retries() -> Iterator[None]:
    """Fail at once on an error that the same task, run again, would meet again or would overwrite."""
    try:
        yield
    except errors.MissingConnectionError:
        raise
    except _FUTILE as error:
        raise AirflowFailException(str(error)) from None
