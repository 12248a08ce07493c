"""Evidence on partitions that are files, with a manifest or a marker."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol
from urllib.parse import unquote

from airflow_readiness_provider.errors import InputChangedError, InputError, SourceError
from airflow_readiness_provider.model import paths
from airflow_readiness_provider.model.dependency import Dependency
from airflow_readiness_provider.model.evidence import Absent, Claim, Data, DataFile, Evidence, Fault, Manifest, Marker
from airflow_readiness_provider.model.formats import FileFormat, has_known_ending, is_data
from airflow_readiness_provider.model.pins import Snapshot, digest
from airflow_readiness_provider.model.rows import FileRows, RowFile
from airflow_readiness_provider.model.windows import Wanted
from airflow_readiness_provider.sources import manifests


class Files(Protocol):
    """A file system. Methods raise SourceError for a fault that may pass, and AccessError for one that will not."""

    def stat(self, path: str) -> DataFile | None:
        """The file at `path`, under its own name, or None if there is no file."""

    def list(self, folder: str) -> Sequence[DataFile]:
        """All files at any depth, relative to `folder`."""

    def read(self, path: str, limit: int) -> bytes: ...

    def count_rows(self, path: str, file: DataFile, options: FileFormat) -> int:
        """Raises InputError if the file is not whole."""

    def rows(self, files: Sequence[RowFile], options: FileFormat) -> FileRows: ...


@dataclass(frozen=True)
class _Survey:
    """A partition's claim and data files, before any row is counted."""

    claim: Claim
    folder: str
    files: tuple[DataFile, ...] | Fault

    @property
    def fingerprint(self) -> str | None:
        if isinstance(self.claim, Absent | Fault) or isinstance(self.files, Fault):
            return None
        # A marker that is touched again, as when Spark writes another partition, changes nothing here.
        claimed = replace(self.claim, written=None) if isinstance(self.claim, Manifest) else None
        facts = claimed and (claimed.partition, claimed.complete, claimed.version, claimed.rows)
        return digest(facts, [(file.path, file.size, file.tag) for file in self.files])


class FileSource:
    def __init__(self, dependency: Dependency, files: Files) -> None:
        self._dependency = dependency
        self._files = files
        self._format = dependency.format or FileFormat()
        self._counted: dict[tuple[str, DataFile], int] = {}

    def look(self, wanted: Sequence[Wanted]) -> list[Evidence]:
        return [self._look(each) for each in wanted]

    def fingerprints(self, wanted: Sequence[Wanted]) -> list[str | None]:
        return [self._sound_survey(each).fingerprint for each in wanted]

    def rows(self, pinned: Sequence[tuple[Wanted, Snapshot]]) -> FileRows:
        found = []
        for wanted, snapshot in pinned:
            survey = self._sound_survey(wanted)
            if survey.fingerprint != snapshot.fingerprint or isinstance(survey.files, Fault):
                raise InputChangedError.of(snapshot.input, snapshot.key)
            found += [row_file(survey.folder, file) for file in survey.files]
        return self._files.rows(found, self._format)

    def _look(self, wanted: Wanted) -> Evidence:
        survey = self._survey(wanted)
        claim, files = survey.claim, survey.files
        if isinstance(files, Fault):
            return Evidence(claim, files)
        done = isinstance(claim, Marker) or (isinstance(claim, Manifest) and claim.complete)
        return Evidence(claim, Data(self._count(survey.folder, files) if done else None, files), survey.fingerprint)

    def _count(self, folder: str, files: Sequence[DataFile]) -> int | Fault:
        try:
            for file in files:
                if (folder, file) not in self._counted:
                    self._counted[folder, file] = self._files.count_rows(f"{folder}/{file.path}", file, self._format)
        except (InputError, SourceError) as error:
            return Fault(str(error))
        return sum(self._counted[folder, file] for file in files)

    def _sound_survey(self, wanted: Wanted) -> _Survey:
        survey = self._survey(wanted)
        if fault := next((each for each in (survey.claim, survey.files) if isinstance(each, Fault)), None):
            raise SourceError(f"Cannot look at {wanted.key} of input '{self._dependency.name}': {fault.message}")
        return survey

    def _survey(self, wanted: Wanted) -> _Survey:
        """The claim is read before the files are listed. The other order could pair a marker with half the files."""
        name = paths.render(self._dependency.manifest or self._dependency.marker or "", wanted.partition, wanted.zone)
        claim: Claim
        folder, single = wanted.location, None
        try:
            if has_known_ending(folder) and (single := self._files.stat(folder)):
                folder = folder.rpartition("/")[0]
            claim = self._claim(folder, name)
        except SourceError as error:
            claim = Fault(str(error))
        try:
            listed = [single] if single else self._files.list(folder)
        except SourceError as error:
            return _Survey(claim, folder, Fault(str(error)))
        if isinstance(claim, Manifest) and claim.files is not None:
            named = dict(claim.files)
            files = [file for file in listed if file.path in named]
        else:
            files = [file for file in listed if is_data(file.path) and file.path != name]
        return _Survey(claim, folder, tuple(sorted(files, key=lambda file: file.path)))

    def _claim(self, folder: str, name: str) -> Claim:
        path = paths.joined(folder, name)
        if self._dependency.manifest:
            if found := self._files.stat(path):
                return manifests.parse_manifest(
                    self._files.read(path, manifests.MAX_BYTES + 1), path, folder, found.modified
                )
            return Absent(f"the manifest {path}")
        for place in marker_folders(folder, name):
            if found := self._files.stat(paths.joined(place, name)):
                return Marker(paths.joined(place, name), found.modified)
        return Absent(f"the marker {path}")


def marker_folders(folder: str, name: str) -> Iterator[str]:
    """The partition's folder and, for Hadoop's `_SUCCESS`, the root of a write that made `name=value` folders."""
    yield folder
    root = folder
    while name == "_SUCCESS" and "=" in root.rpartition("/")[2]:
        root = root.rpartition("/")[0]
    if root != folder:
        yield root


def row_file(folder: str, file: DataFile) -> RowFile:
    """The `name=value` folders below the partition's own are columns, which Spark leaves out of the files."""
    pairs = (each.partition("=") for each in file.path.split("/")[:-1] if "=" in each)
    return RowFile(f"{folder}/{file.path}", tuple((unquote(name), unquote(value)) for name, _, value in pairs))
