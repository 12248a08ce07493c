"""Keeps a task that is tried again from adding its rows to those of its earlier try."""

from dataclasses import dataclass
from itertools import count

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import ConflictError
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.stage import places_of


@dataclass(frozen=True)
class Try:
    """One try of one of a job's tasks. `alone` says that no other task can write while it runs."""

    task: str
    number: int
    alone: bool


@dataclass(frozen=True)
class Tries:
    """What each task of a job found in the place when it first began. The notes lie with the version's details."""

    context: AssetContext
    partition: Partition
    version: str

    def begin(self, attempt: Try) -> None:
        """Empty the place if all in it is from this task. Raises ConflictError if only a part of it may be."""
        if self._read("try", attempt.task, attempt.number) is not None:
            # A task that was deferred begins twice.
            return
        places = places_of(self.context)
        # What was noted before the place was last emptied no longer holds.
        emptied = next(each for each in count() if self._read("emptied", each) is None)
        found = self._read("found", emptied, attempt.task)
        if found is None:
            self._write(places.count(self.partition, self.version), "found", emptied, attempt.task)
        elif found == 0 and attempt.alone:
            places.empty(self.partition, self.version)
            self._write(0, "found", emptied + 1, attempt.task)
            self._write(0, "emptied", emptied)
        elif found != places.count(self.partition, self.version):
            raise ConflictError(
                f"An earlier try of {attempt.task} may have left rows in the place of {self.partition}, among those of "
                "other tasks, so this one could double them. Clear the stage task with its downstream. If each task "
                "replaces its own output, give the stage empty_on_retry=False."
            )
        self._write(0, "try", attempt.task, attempt.number)

    def _read(self, *subject: object) -> int | None:
        text = self.context.store.details.read(self.partition.key, self.version, f"job-{digest(*subject)}")
        return None if text is None else int(text)

    def _write(self, value: int, *subject: object) -> None:
        self.context.store.details.write(self.partition.key, self.version, f"job-{digest(*subject)}", str(value))
