"""Another DAG's runs as the partitions of an input."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Protocol

from airflow_readiness_provider.model.clocks import utc
from airflow_readiness_provider.model.partitions import Partition

MAX_RUNS = 20_000
_DAG_STATES = ("queued", "running", "success", "failed")
_TASK_STATES = (
    *_DAG_STATES,
    *("skipped", "upstream_failed", "removed", "scheduled", "restarting", "deferred", "awaiting_input"),
    *("up_for_retry", "up_for_reschedule"),
)


class Ticks(Protocol):
    """The runs of a schedule. Each is a partition whose span is what it covers, and whose key is its logical date."""

    def overlapping(self, start: datetime, end: datetime) -> list[Partition]: ...

    def neighbour(self, run: Partition, *, later: bool) -> Partition | None: ...


def run_key(logical_date: datetime) -> str:
    return utc(logical_date).isoformat()


def run_at(logical_date: datetime) -> Partition:
    """A run that is named by its logical date alone, so that nothing is known of what it covers."""
    return Partition(utc(logical_date), utc(logical_date), run_key(logical_date))


def check_states(*lists: Collection[str], of_tasks: bool) -> None:
    """Raise ValueError for a state that does not exist, or that has two meanings."""
    known, given = _TASK_STATES if of_tasks else _DAG_STATES, [state for states in lists for state in set(states)]
    for state in given:
        if state not in known:
            raise ValueError(f"'{state}' is no state of a {'task' if of_tasks else 'DAG run'}: {', '.join(known)}.")
        if given.count(state) > 1:
            raise ValueError(f"'{state}' is in more than one of allowed_states, failed_states and skipped_states.")
