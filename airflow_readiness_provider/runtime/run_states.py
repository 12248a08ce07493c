"""How another DAG's runs stand, by the states that a dependency names."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from operator import methodcaller
from typing import TypeVar

from airflow_readiness_provider.compat.other_dags import NotFoundError, OtherDag, Runs, other_dag
from airflow_readiness_provider.errors import AccessError, SourceError
from airflow_readiness_provider.partitioning.coverage import OtherRun
from airflow_readiness_provider.readiness.evidence import RunOutcome
from airflow_readiness_provider.readiness.pinned import OutOfReachError
from airflow_readiness_provider.retries import with_timeout

# Dates and ids travel in a URL, which proxies commonly cut off at 8 kB.
DATES_A_CALL = 125
IDS_A_CALL = 75
CALL_SECONDS = 60
Standing = tuple[RunOutcome, bool]
"""An outcome, and whether it ends the wait."""
PENDING: Standing = ("pending", False)
ALLOWED: Standing = ("allowed", False)
T = TypeVar("T")


@dataclass(frozen=True)
class RunStates:
    """Questions about the states of a DAG's runs, or of some of their tasks.

    :param meanings: the states of each standing, in order of rank for a run whose tasks differ
    """

    dag_id: str
    tasks: tuple[str, ...] | None
    group: str | None
    meanings: Mapping[Standing, tuple[str, ...]]
    in_trigger: bool = False

    @property
    def of_tasks(self) -> bool:
        return bool(self.tasks or self.group)

    def reach(self) -> OtherDag:
        if (dag := other_dag(self.dag_id, in_trigger=self.in_trigger)) is None:
            raise OutOfReachError(f"only a task in Airflow can see the runs of {self.dag_id}; check them with a sensor")
        return dag

    def ask(self, question: Callable[[OtherDag], T], missing: str | None = None) -> T:
        """The answer, or a SourceError if none comes in time.

        :param missing: what does not exist if Airflow says "not found"
        """
        dag = self.reach()
        try:
            return with_timeout(partial(question, dag), CALL_SECONDS)
        except TimeoutError:
            raise SourceError("Airflow's API did not answer in time") from None
        except Exception as error:
            if missing and isinstance(error, NotFoundError):
                raise AccessError(f"Airflow has no {missing}. Check the id, and that the DAG's file parses.") from None
            raise SourceError(f"Airflow's API failed on the runs of {self.dag_id} ({type(error).__name__})") from None

    def progress(self) -> str:
        """How many runs or tasks, of any date, have each standing. A trigger can ask this much."""
        counts = []
        for states in filter(None, self.meanings.values()):
            if self.of_tasks:
                # To count a group's tasks alone, Airflow would load every one that ever ran.
                counts.append(self.ask(methodcaller("count_tasks", self.tasks, states)))
            else:
                counts.append(self.ask(methodcaller("count", None, states)))
        if self.of_tasks:
            # A run that is marked as failed lets a rerun count, though its tasks are only skipped.
            counts.append(self.ask(methodcaller("count", None, ("failed",))))
        return " ".join(map(str, counts))

    def at_dates(self, dates: Sequence[datetime]) -> list[Standing]:
        """The standing of the run with each logical date. One that does not exist is pending."""
        return [standing for some in batches(dates, DATES_A_CALL) for standing in self._sort(some)]

    def of_runs(self, runs: Sequence[OtherRun]) -> dict[OtherRun, Standing]:
        """How these runs stand now. Those that were alike when they were read are asked for together."""
        alike: dict[str | None, list[OtherRun]] = {}
        for run in runs:
            alike.setdefault(None if self.of_tasks else run.state, []).append(run)
        found: dict[OtherRun, Standing] = {}
        for some in (batch for group in alike.values() for batch in batches(group, IDS_A_CALL)):
            ids = [run.run_id for run in some]
            if self.of_tasks:
                by_id = self._by_tasks(ids)
                found.update({run: by_id.get(run.run_id, PENDING) for run in some})
            else:
                found.update(zip(some, self._sort(ids), strict=True))
        return found

    def _sort(self, runs: Runs) -> list[Standing]:
        """The API counts the runs in a state and names none, so runs that differ are halved."""
        tally = Counter(self._by_tasks(runs).values()) if self.of_tasks else self._tally_runs(runs)
        tally[PENDING] += len(runs) - tally.total()
        standing, count = tally.most_common(1)[0]
        if count >= len(runs):
            return [standing] * len(runs)
        half = len(runs) // 2
        return self._sort(runs[:half]) + self._sort(runs[half:])

    def _tally_runs(self, runs: Runs) -> Counter[Standing]:
        tally: Counter[Standing] = Counter()
        for standing, states in reversed(list(self.meanings.items())):
            if states and tally.total() < len(runs):
                tally[standing] = self.ask(methodcaller("count", runs, states))
        return tally

    def _by_tasks(self, runs: Runs) -> dict[str, Standing]:
        group = self.group and f"task group '{self.group}' in DAG '{self.dag_id}'"
        found = self.ask(lambda dag: dag.task_states(runs, self.tasks, self.group), group)
        return {run_id: self._of_states(by_task) for run_id, by_task in found.items()}

    def _of_states(self, by_task: Mapping[str, str | None]) -> Standing:
        """A mapped task's states are under its id and each index."""
        states = set(by_task.values())
        complete = all(each in by_task or f"{each}_0" in by_task for each in self.tasks or ())
        for standing, meant in self.meanings.items():
            if states & set(meant) and (standing != ALLOWED or (complete and states <= set(meant))):
                return standing
        return PENDING

    def unknown_task(self) -> str | None:
        """One of the tasks that no run has ever had."""
        for task in self.tasks or ():
            if not self.ask(methodcaller("count_tasks", (task,), None)):
                return task
        return None

    def check_group(self) -> None:
        """Raise AccessError for a task group that does not exist, which no run is needed to tell."""
        if self.group:
            self._by_tasks(["only-a-check-that-the-group-exists"])


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[first : first + size] for first in range(0, len(items), size)]
