"""Files as input: the evidence on a partition's files, and their rows."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import InputChangedError, InputError, SourceError
from airflow_readiness_provider.files.commits import Surroundings
from airflow_readiness_provider.files.deliveries import quiet_at
from airflow_readiness_provider.files.finding import row_file
from airflow_readiness_provider.files.later import LaterPartitions
from airflow_readiness_provider.files.leftovers import left_over
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.survey import Survey, survey
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.readiness.evidence import Data, DataFile, Delivery, Evidence, Fault, Marker
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.verdicts import against_delivery, signals_done
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows

A = TypeVar("A")
B = TypeVar("B")
SETTLE_SECONDS = 1.0
"""A file on a disk can be seen while it grows, so one that is younger than this is looked at twice."""


class FileSource:
    """Evidence on files. `threads` requests may be under way at once, which pays on a remote file system."""

    def __init__(self, dependency: FilesSettings, files: Files, threads: int = 1) -> None:
        self._threads = threads
        self._dependency = dependency
        self._files = files
        self._format = dependency.format or FileFormat()
        self._counted: dict[tuple[str, DataFile], int] = {}

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """Raises InputError for the folder of a table that has a log, which no wait would fix.

        The clock and the later partitions are read first, so that they speak of the files that are then listed.
        """
        now, left_behind = utc_now(), None
        if self._dependency.next_partition:
            try:
                left_behind = LaterPartitions(self._dependency, self._files, self._written, now).left_behind(wanted)
            except SourceError as error:
                return [Evidence.of_fault(error)] * len(wanted)
        evidence, around = [], Surroundings(self._files)
        for each, found in zip(wanted, self._each(self._survey, wanted), strict=True):
            if found.delivery and found.delivery.written:
                quiet = quiet_at(self._dependency.quiet_for, each, found.delivery.written)
                delivery = replace(
                    found.delivery,
                    quiet_at=quiet if quiet and quiet > now else None,
                    moved_on=None if left_behind is None else each in left_behind,
                )
                found = replace(found, delivery=delivery)
            evidence.append(self._inspect(each, found, around, now))
        return evidence

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        return [found.fingerprint for found in self._each(self._survey_or_raise, wanted)]

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> FileRows:
        files, around = [], Surroundings(self._files)
        for wanted, snapshot in pinned:
            found = self._survey_or_raise(wanted)
            if found.fingerprint != snapshot.fingerprint or isinstance(found.files, Fault):
                raise InputChangedError.of(snapshot.input, snapshot.key)
            if found.listing:
                around.refuse_tables(found.listing)
            files += [row_file(found.folder, file) for file in found.files]
        return self._files.rows(files, self._format)

    def _inspect(self, wanted: InputPartition, found: Survey, around: Surroundings, now: datetime) -> Evidence:
        signal, files, delivery = found.signal, found.files, found.delivery
        if isinstance(files, Fault):
            return Evidence(signal, files)
        if not signals_done(signal, wanted):
            return Evidence(signal, Data(None, files), found.fingerprint)
        try:
            if found.listing:
                around.refuse_tables(found.listing)
            if awaited := left_over(self._dependency, self._files, wanted, found):
                return Evidence(awaited, Data(None))
            if found.listing and isinstance(signal, Marker):
                signal = replace(signal, uncommitted=tuple(around.uncommitted(found.listing, any_job=signal.shared)))
            if delivery and isinstance(signal, Delivery):
                signal = delivery = self._with_unfinished(wanted, found, delivery, around, now)
        except SourceError as error:
            return Evidence(signal, Fault(str(error)))
        uncounted = Evidence(signal, Data(None, files), found.fingerprint, delivery=delivery)
        if delivery and any(against_delivery(delivery)):
            return uncounted
        # A job that is writing again may have files that are not whole yet.
        if isinstance(signal, Marker) and (signal.uncommitted or any(file.modified > signal.written for file in files)):
            return uncounted
        chosen = None
        if self._dependency.pick or (self._dependency.file_count and found.folder != wanted.location):
            chosen = tuple(f"{found.folder}/{file.path}" for file in files)
        return replace(uncounted, data=Data(self._count(found.folder, files), files), chosen=chosen)

    def _with_unfinished(
        self, wanted: InputPartition, found: Survey, delivery: Delivery, around: Surroundings, now: datetime
    ) -> Delivery:
        """Adds what a listing of the partition's own files does not show: a job's leftovers, and a file that grows."""
        if any(against_delivery(delivery)):
            return delivery
        if found.listing and (uncommitted := around.uncommitted(found.listing, any_job=True)):
            return replace(delivery, unfinished=tuple(uncommitted))
        if paths.is_url(wanted.location) or not delivery.written or isinstance(found.files, Fault):
            return delivery
        if abs((now - delivery.written).total_seconds()) >= SETTLE_SECONDS:
            return delivery
        time.sleep(max(SETTLE_SECONDS - (utc_now() - now).total_seconds(), 0))
        again = self._survey_or_raise(wanted).files
        changed = set() if isinstance(again, Fault) else set(found.files) ^ set(again)
        return replace(delivery, unfinished=tuple(sorted({file.path for file in changed})))

    def _count(self, folder: str, files: Sequence[DataFile]) -> int | Fault:
        def count(file: DataFile) -> None:
            self._counted[folder, file] = self._files.count_rows(f"{folder}/{file.path}", file, self._format)

        try:
            self._each(count, [file for file in files if (folder, file) not in self._counted])
        except (InputError, SourceError) as error:
            return Fault(str(error))
        return sum(self._counted[folder, file] for file in files)

    def _each(self, work: Callable[[A], B], items: Sequence[A]) -> list[B]:
        if len(items) < 2 or self._threads < 2:
            return [work(item) for item in items]
        with ThreadPoolExecutor(self._threads, "readiness-files") as pool:
            return list(pool.map(work, items))

    def _written(self, wanted: InputPartition) -> datetime | None:
        delivery = self._survey_or_raise(wanted).delivery
        return delivery.written if delivery else None

    def _survey_or_raise(self, wanted: InputPartition) -> Survey:
        found = self._survey(wanted)
        if fault := found.fault:
            raise SourceError(f"Cannot look at {wanted.key} of input '{self._dependency.name}': {fault.message}")
        return found

    def _survey(self, wanted: InputPartition) -> Survey:
        return survey(self._dependency, self._files, wanted)
