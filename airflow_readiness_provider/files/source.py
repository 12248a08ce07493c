"""Files as input: evidence on partitions that have a manifest or a marker, and the files that `source=` names."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import InputChangedError, InputError, SourceError
from airflow_readiness_provider.files.commits import Listing, Surroundings, committed_files
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.signals import Fetched, SignalSearch, run_blocking
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.paths import folder_columns
from airflow_readiness_provider.readiness.evidence import (
    Absent,
    CompletionSignal,
    Data,
    DataFile,
    Evidence,
    Fault,
    Manifest,
    Marker,
)
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.verdicts import signals_done
from airflow_readiness_provider.schema.formats import FileFormat, is_data
from airflow_readiness_provider.schema.rows import FileRows, RowFile

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class _Survey:
    """A partition's completion signal and data files, before any row is counted.

    There is no `listing` if the files were named one by one, by the path or by a manifest.
    """

    signal: CompletionSignal
    folder: str
    files: tuple[DataFile, ...] | Fault
    listing: Listing | None = None

    @property
    def fingerprint(self) -> str | None:
        if isinstance(self.signal, Absent | Fault) or isinstance(self.files, Fault):
            return None
        # A marker that is written again, as when Spark writes another partition, changes nothing here.
        signalled = replace(self.signal, written=None) if isinstance(self.signal, Manifest) else None
        facts = signalled and (signalled.partition, signalled.complete, signalled.version, signalled.rows)
        return digest(facts, [(file.path, file.size, file.tag) for file in self.files])


class FileSource:
    """Evidence on files. `threads` requests may be under way at once, which pays on a remote file system."""

    def __init__(self, dependency: FilesSettings, files: Files, threads: int = 1) -> None:
        self._threads = threads
        self._dependency = dependency
        self._files = files
        self._format = dependency.format or FileFormat()
        self._counted: dict[tuple[str, DataFile], int] = {}

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """Raises InputError for the folder of a table that has a log, which no wait would fix."""
        surveys, around = self._each(self._survey, wanted), Surroundings(self._files)
        return [self._inspect(each, survey, around) for each, survey in zip(wanted, surveys, strict=True)]

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        return [survey.fingerprint for survey in self._each(self._survey_or_raise, wanted)]

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> FileRows:
        found, around = [], Surroundings(self._files)
        for wanted, snapshot in pinned:
            survey = self._survey_or_raise(wanted)
            if survey.fingerprint != snapshot.fingerprint or isinstance(survey.files, Fault):
                raise InputChangedError.of(snapshot.input, snapshot.key)
            if survey.listing:
                around.refuse_tables(survey.listing)
            found += [row_file(survey.folder, file) for file in survey.files]
        return self._files.rows(found, self._format)

    def _inspect(self, wanted: InputPartition, survey: _Survey, around: Surroundings) -> Evidence:
        signal, files = survey.signal, survey.files
        if isinstance(files, Fault):
            return Evidence(signal, files)
        if not signals_done(signal, wanted):
            return Evidence(signal, Data(None, files), survey.fingerprint)
        try:
            if survey.listing:
                around.refuse_tables(survey.listing)
            if survey.listing and isinstance(signal, Marker):
                signal = replace(signal, uncommitted=tuple(around.uncommitted(survey.listing, any_job=signal.shared)))
        except SourceError as error:
            return Evidence(signal, Fault(str(error)))
        # A job that is writing again may have files that are not whole yet.
        if isinstance(signal, Marker) and (signal.uncommitted or any(file.modified > signal.written for file in files)):
            return Evidence(signal, Data(None, files), survey.fingerprint)
        return Evidence(signal, Data(self._count(survey.folder, files), files), survey.fingerprint)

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

    def _survey_or_raise(self, wanted: InputPartition) -> _Survey:
        survey = self._survey(wanted)
        if fault := next((each for each in (survey.signal, survey.files) if isinstance(each, Fault)), None):
            raise SourceError(f"Cannot look at {wanted.key} of input '{self._dependency.name}': {fault.message}")
        return survey

    def _survey(self, wanted: InputPartition) -> _Survey:
        """The signal is read before the files are listed. The other order could pair a marker with half the files."""
        search = SignalSearch(self._dependency, wanted)
        try:
            run_blocking(search.run(_Blocking(self._files)))
            signal = search.signal()
        except SourceError as error:
            signal = Fault(str(error))
        try:
            listed = [search.single] if search.single else self._files.list(search.folder)
        except SourceError as error:
            return _Survey(signal, search.folder, Fault(str(error)))
        listing = None
        if isinstance(signal, Manifest) and signal.files is not None:
            named = dict(signal.files)
            files = [file for file in listed if file.path in named]
        else:
            name = search.name
            files = [file for file in listed if is_data(file.path) and file.path != name]
            if not search.single:
                try:
                    files = committed_files(self._files, Listing(search.folder, listed, files))
                except (InputError, SourceError) as error:
                    return _Survey(signal, search.folder, Fault(str(error)))
                listing = Listing(search.folder, listed, files)
        if isinstance(signal, Marker) and search.at_root and not files:
            signal = search.absent
        return _Survey(signal, search.folder, tuple(sorted(files, key=lambda file: file.path)), listing)


@dataclass(frozen=True)
class _Blocking:
    """Files that answer at once, as the search for a signal wants them."""

    files: Files

    async def stat(self, path: str) -> DataFile | None:
        return self.files.stat(path)

    async def fetch(self, path: str, limit: int) -> Fetched | None:
        if (found := self.files.stat(path)) is None:
            return None
        return Fetched(self.files.read(path, limit) if found.size else b"", found.modified)

    async def may_hold_files(self, folder: str) -> bool:
        return True


def row_file(folder: str, file: DataFile) -> RowFile:
    """A file to read. The `name=value` folders below the partition's own are columns, which Spark leaves out of it."""
    return RowFile(f"{folder}/{file.path}", folder_columns(file.path), file.size)


class NoFilesError(InputError):
    """A location holds no data file."""


def files_at(files: Files, location: str, options: FileFormat) -> FileRows:
    """One file, the data files of a folder, or the files that a `*` matches. They are listed once, now."""
    folder, found = find_files(files, location)
    return files.rows([row_file(folder, each) for each in found], options)


def find_files(files: Files, location: str) -> tuple[str, list[DataFile]]:
    """The committed files at a location, in order, and the folder that their paths start from."""
    if single := files.stat(location):
        return location.rstrip("/").rpartition("/")[0], [single]
    pattern = re.fullmatch(r"([^*]*)/([^/]*\*.*)", location)
    folder, name = pattern.groups() if pattern else (location.rstrip("/"), "*")
    listed = files.list(folder)
    matching = [each for each in listed if is_data(each.path) and fnmatch.fnmatchcase(each.path, name)]
    found = committed_files(files, Listing(folder, listed, matching))
    listing, around = Listing(folder, listed, found), Surroundings(files)
    around.refuse_tables(listing)
    if not found:
        which = "committed data file" if matching else "data file"
        raise NoFilesError(
            f"There is no {which} at {location}. Check the path, and that the task that writes it has run."
        )
    if uncommitted := around.uncommitted(listing):
        raise InputError(
            f"The job that wrote {location} has not committed {format_keys(uncommitted)}. Wait for it or, if it has "
            "died, write the folder again."
        )
    return folder, sorted(found, key=lambda each: each.path)
