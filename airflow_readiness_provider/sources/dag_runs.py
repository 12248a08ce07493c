"""Evidence on another DAG's runs, from Airflow's task API."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from airflow_readiness_provider.errors import AccessError, InputError, SourceError
from airflow_readiness_provider.model.dependency import Dependency
from airflow_readiness_provider.model.evidence import Data, Evidence, Fault, RunOutcome, UpstreamRun
from airflow_readiness_provider.model.pins import Snapshot, digest
from airflow_readiness_provider.model.rows import StoredRows
from airflow_readiness_provider.model.upstream import Ticks
from airflow_readiness_provider.model.windows import Wanted
from airflow_readiness_provider.sources.bounded import bounded
from airflow_readiness_provider.workflows.pinned import OutOfReachError

# The dates travel in a URL, which proxies commonly cut off at 8 kB.
DATES_A_CALL = 125
CALL_SECONDS = 60
Standing = tuple[RunOutcome, bool]
"""An outcome, and whether it ends the wait."""
_PENDING: Standing = ("pending", False)
Call = Callable[..., Any]


class DagRunSource:
    """The API tells how many runs of some dates are in a state, and not which, so mixed dates are halved."""

    def __init__(self, dependency: Dependency, ticks: Callable[[], Ticks]) -> None:
        self.ticks = ticks
        self._dependency = dependency
        self._of_tasks = bool(dependency.external_task_ids or dependency.external_task_group_id)
        self._exists = False
        allowed = dependency.allowed_states or ("success",)
        named = (*allowed, *(dependency.failed_states or ()), *(dependency.skipped_states or ()))
        failures = ("failed", "upstream_failed") if self._of_tasks else ("failed",)
        others = tuple(each for each in failures if each not in named)
        fast = bool(dependency.fail_fast)
        # In order of rank, for a run whose tasks differ.
        self._states: dict[Standing, tuple[str, ...]] = {
            ("failed", True): (*(dependency.failed_states or ()), *(others if fast else ())),
            ("skipped", True): dependency.skipped_states or (),
            ("failed", False): () if fast else others,
            ("allowed", False): allowed,
        }

    def look(self, wanted: Sequence[Wanted]) -> list[Evidence]:
        return self._look(wanted, self._ask_from_task)

    def glance(self, wanted: Sequence[Wanted]) -> list[Evidence]:
        """For a trigger, which cannot ask whether a DAG exists, and whose questions may never be answered."""
        return self._look(wanted, lambda *call, **filters: bounded(partial(self._ask, *call, **filters), CALL_SECONDS))

    def fingerprints(self, wanted: Sequence[Wanted]) -> list[str | None]:
        standings = self._standings(wanted, self._ask_from_task)
        return [_fingerprint(each, outcome) for each, (outcome, _) in zip(wanted, standings, strict=True)]

    def rows(self, pinned: Sequence[tuple[Wanted, Snapshot]]) -> StoredRows:
        raise InputError(f"Input '{self._dependency.name}' is another DAG's runs, which have no rows.")

    def _look(self, wanted: Sequence[Wanted], ask: Call) -> list[Evidence]:
        try:
            standings = self._standings(wanted, ask)
        except (SourceError, TimeoutError) as error:
            return [Evidence(Fault(str(error) or "Airflow's API did not answer in time"), Data(None))] * len(wanted)
        return [
            Evidence(UpstreamRun(self._describe(each), outcome, final), Data(None), _fingerprint(each, outcome))
            for each, (outcome, final) in zip(wanted, standings, strict=True)
        ]

    def _describe(self, wanted: Wanted) -> str:
        dependency, start, end = self._dependency, wanted.partition.start, wanted.partition.end
        part = ", ".join(dependency.external_task_ids or ()) or dependency.external_task_group_id
        start, end = start.astimezone(wanted.zone), end.astimezone(wanted.zone)
        covers = f" for {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}" if start < end else ""
        return f"{f'{part} in ' if part else ''}the run of {dependency.external_dag_id}{covers}"

    def _standings(self, wanted: Sequence[Wanted], ask: Call) -> list[Standing]:
        dates = [datetime.fromisoformat(each.key) for each in wanted]
        calls = (dates[first : first + DATES_A_CALL] for first in range(0, len(dates), DATES_A_CALL))
        return [standing for some in calls for standing in self._sort(some, ask)]

    def _sort(self, dates: list[datetime], ask: Call) -> list[Standing]:
        tally = self._tally_tasks(dates, ask) if self._of_tasks else self._tally_runs(dates, ask)
        tally[_PENDING] += len(dates) - tally.total()
        standing, count = tally.most_common(1)[0]
        if count >= len(dates):
            return [standing] * len(dates)
        half = len(dates) // 2
        return self._sort(dates[:half], ask) + self._sort(dates[half:], ask)

    def _tally_runs(self, dates: list[datetime], ask: Call) -> Counter[Standing]:
        tally: Counter[Standing] = Counter()
        for standing, states in reversed(self._states.items()):
            if states and tally.total() < len(dates):
                tally[standing] = ask("get_dr_count", logical_dates=dates, states=list(states))
        return tally

    def _tally_tasks(self, dates: list[datetime], ask: Call) -> Counter[Standing]:
        tasks, group = self._dependency.external_task_ids, self._dependency.external_task_group_id
        runs = ask("get_task_states", logical_dates=dates, task_ids=tasks and list(tasks), task_group_id=group)
        return Counter(map(self._of_states, runs.values()))

    def _of_states(self, by_task: Mapping[str, str | None]) -> Standing:
        """A mapped task's states are under its id and each index."""
        states = set(by_task.values())
        complete = all(each in by_task or f"{each}_0" in by_task for each in self._dependency.external_task_ids or ())
        for standing, meant in self._states.items():
            if states & set(meant) and (standing[0] != "allowed" or (complete and states <= set(meant))):
                return standing
        return _PENDING

    def _ask_from_task(self, method: str, **filters: Any) -> Any:
        if not self._exists:
            # An unknown DAG counts no runs, which would look like a late one.
            self._exists = self._ask("get_dag") is not None
        return self._ask(method, **filters)

    def _ask(self, method: str, **filters: Any) -> Any:
        dag_id, group = self._dependency.external_dag_id, self._dependency.external_task_group_id
        runner = sys.modules.get("airflow.sdk.execution_time.task_runner")
        if runner is None or getattr(runner, "SUPERVISOR_COMMS", None) is None:
            raise OutOfReachError(f"only a task in Airflow can see the runs of {dag_id}; check them with a sensor")
        try:
            return getattr(runner.RuntimeTaskInstance, method)(dag_id=dag_id, **filters)
        except Exception as error:
            if _status(error) == 404:
                what = f"DAG '{dag_id}'" if method == "get_dag" else f"task group '{group}' in DAG '{dag_id}'"
                raise AccessError(f"Airflow has no {what}. Check the id, and that the DAG's file parses.") from None
            raise SourceError(f"Airflow's API failed on the runs of {dag_id} ({type(error).__name__})") from None


def _fingerprint(wanted: Wanted, outcome: RunOutcome) -> str | None:
    return digest(wanted.location) if outcome == "allowed" else None


def _status(error: Any) -> object:
    """A task gets the API's answer from its supervisor, and `dag.test()` gets it directly."""
    if hasattr(error, "response"):
        return error.response.status_code
    return (getattr(getattr(error, "error", None), "detail", None) or {}).get("status_code")
