"""Where a producer's manifest or marker lies, and what it says.

The search is written once, as a coroutine. The triggerer awaits it over an async client, and everything else
runs it with `run_blocking` over files that answer at once.
"""

from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, TypeVar

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import ALL
from airflow_readiness_provider.readiness import manifests
from airflow_readiness_provider.readiness.evidence import Absent, CompletionSignal, DataFile
from airflow_readiness_provider.schema.formats import has_known_ending

T = TypeVar("T")


@dataclass(frozen=True)
class Fetched:
    """A file's content, and when it was written."""

    content: bytes
    written: datetime


class SignalFiles(Protocol):
    """The files that a search reads. Methods raise SourceError for a retryable fault, and AccessError for another."""

    async def stat(self, path: str) -> DataFile | None: ...

    async def fetch(self, path: str, limit: int) -> Fetched | None: ...

    async def may_hold_files(self, folder: str) -> bool:
        """False only if the folder is empty."""


@dataclass
class SignalSearch:
    """One search for a partition's completion signal. It learns on the way whether the location is a `single` file."""

    dependency: FilesSettings
    wanted: InputPartition
    single: DataFile | None = None
    path: str = ""
    found: Fetched | None = None

    @property
    def name(self) -> str:
        template = self.dependency.manifest or self.dependency.marker or ""
        return paths.render(template, self.wanted.partition, self.wanted.zone)

    @property
    def pattern(self) -> str | None:
        return self.dependency.split(self.wanted.location)[1]

    @property
    def folder(self) -> str:
        return self.wanted.location.rpartition("/")[0] if self.single or self.pattern else self.wanted.location

    @property
    def absent(self) -> Absent:
        kind = "manifest" if self.dependency.manifest else "marker"
        return Absent(f"the {kind} {paths.joined(self.folder, self.name)}")

    @property
    def at_root(self) -> bool:
        """Whether the signal is that of a whole write, which says nothing of a partition that it did not touch."""
        return self.path != paths.joined(self.folder, self.name)

    async def run(self, files: SignalFiles) -> None:
        """Find and fetch the signal. While nothing has landed, this makes one request."""
        if has_known_ending(self.wanted.location) and not self.pattern:
            self.single = await files.stat(self.wanted.location)
        if not self.dependency.has_signal:
            return
        places = list(marker_folders(self.folder, self.name)) if self.dependency.marker else [self.folder]
        if places[1:] and not await files.may_hold_files(self.folder):
            return
        for place in places:
            self.path = paths.joined(place, self.name)
            self.found = await files.fetch(self.path, manifests.MAX_BYTES + 1)
            if self.found:
                return

    def signal(self) -> CompletionSignal:
        if self.found is None:
            return self.absent
        if self.dependency.marker:
            return manifests.parse_marker(self.found.content, self.path, self.folder, self.found.written)
        named = self.wanted.partition == ALL or paths.placeholders(f"{self.dependency.path}{self.dependency.manifest}")
        key = self.wanted.key if named or self.wanted.key in f"{self.folder}{self.path}" else None
        return manifests.parse_manifest(self.found.content, self.path, self.folder, self.found.written, key)


def marker_folders(folder: str, name: str) -> Iterator[str]:
    """The partition's folder and, for Hadoop's `_SUCCESS`, the root of a write that made `name=value` folders."""
    yield folder
    root = folder
    while name == "_SUCCESS" and "=" in root.rpartition("/")[2]:
        root = root.rpartition("/")[0]
    if root != folder:
        yield root


def run_blocking(steps: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never has to wait, with no event loop."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("A coroutine over blocking files tried to wait.")
