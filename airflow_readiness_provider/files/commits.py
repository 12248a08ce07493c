"""Which of a folder's files their producer has committed, as far as what it left beside them tells."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from airflow_readiness_provider.errors import AccessError, InputError
from airflow_readiness_provider.files.ports import Files
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.readiness.manifests import MAX_BYTES
from airflow_readiness_provider.schema.formats import is_data

T = TypeVar("T")

# Each of these lies at the root of a table whose files can be told from its garbage only by its log.
_TABLE_LOGS = {
    "_delta_log": "a Delta table",
    "_spark_metadata": "the output of a Spark stream",
    ".hoodie": "a Hudi table",
}
_HUDI_PARTITION = ".hoodie_partition_metadata"
_ICEBERG_METADATA = re.compile(r"(^|/)metadata/v?\d[^/]*\.metadata\.json(\.gz)?$")
# Jobs keep their files in these folders until they commit.
_SCRATCH = ("_temporary", "__magic", ".spark-staging", ".hive-staging")
# All these names start so. Each prefix costs a request, and MinIO refuses one that is a dot alone.
HIDDEN_STARTS = ("_", ".h", ".s")
_JOB_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TRANSACTION_MARKER = re.compile(r"_(started|committed)_(\w+)")
_TRANSACTION_ID = re.compile(r"-tid-(\d+)-")


@dataclass(frozen=True)
class Listing:
    """All files below a `folder`, and those of them that were `chosen` as its rows."""

    folder: str
    files: Sequence[DataFile]
    chosen: Sequence[DataFile]


class Surroundings:
    """Looks in and above folders for table logs and for jobs' leftovers. It asks about each parent only once.

    :param above: False for a folder whose parents are known to hold neither
    """

    def __init__(self, files: Files, *, above: bool = True) -> None:
        self._above = above
        self._hidden_folders = cache(lambda folder: _unless_denied(lambda: files.folders(folder, HIDDEN_STARTS)))
        self._list = cache(lambda folder: _unless_denied(lambda: files.list(folder)))

    def refuse_tables(self, listing: Listing) -> None:
        """Raises InputError if a chosen file belongs to a table that has a log, or if the folder is such a table."""
        paths = [f"{listing.folder}/{file.path}" for file in listing.chosen]
        for root, kind in self._tables(listing):
            # A table whose files lie in a hidden folder must not pass for an empty input.
            if root == listing.folder or any(path.startswith(f"{root}/") for path in paths):
                raise InputError(
                    f"{root} is {kind}, whose folder also holds removed and uncommitted files. Read it as a table "
                    "(for Delta or Iceberg, an input with 'table_format'), write the rows to a plain folder, or list "
                    "the files in a manifest."
                )

    def uncommitted(self, listing: Listing, *, any_job: bool = False) -> list[str]:
        """The files that a job has written for this folder, and has not moved into it.

        They count if their job's id is in the name of a file that it did move, which proves a commit that is half
        done. With `any_job` they also count if no file in the folder is newer, or if names tell no jobs apart.
        """
        if not listing.chosen:
            return []
        present = {file.path for file in listing.files}
        jobs = {_job_of(file.path) for file in listing.chosen}
        newest = max(file.modified for file in listing.chosen)
        found = []
        for leftover in self._leftovers(listing):
            target = _target_of(leftover.path)
            name = target.removeprefix(f"{listing.folder}/")
            if name == target or name in present or not is_data(name):
                continue
            job = _job_of(name)
            proven = job is not None and job in jobs
            suspect = job in jobs or leftover.modified >= newest
            if proven or (any_job and suspect):
                found.append(leftover.path)
        return sorted(found)

    def _tables(self, listing: Listing) -> Iterator[tuple[str, str]]:
        """The root and the kind of each table in or around the folder."""
        yield from dict.fromkeys(_tables_in(listing))
        if not self._above:
            return
        for folder in _parents(listing.folder):
            for name in self._hidden_folders(folder):
                if name in _TABLE_LOGS:
                    yield folder, _TABLE_LOGS[name]
        for folder in (listing.folder, *_parents(listing.folder)):
            root = _parent(folder)
            if root is None or folder != f"{root}/data":
                continue
            if any(_ICEBERG_METADATA.match(f"metadata/{file.path}") for file in self._list(f"{root}/metadata")):
                yield root, "an Iceberg table"

    def _leftovers(self, listing: Listing) -> Iterator[DataFile]:
        """The files in scratch folders, under their whole paths."""
        for file in listing.files:
            if is_scratch(file.path):
                yield replace(file, path=f"{listing.folder}/{file.path}")
        if not self._above:
            return
        for folder in _parents(listing.folder):
            for name in self._hidden_folders(folder):
                if name.startswith(_SCRATCH):
                    for file in self._list(f"{folder}/{name}"):
                        yield replace(file, path=f"{folder}/{name}/{file.path}")


def is_scratch(path: str) -> bool:
    """Whether a file lies in a folder in which a job keeps what it has not committed."""
    return any(name.startswith(_SCRATCH) for name in path.split("/")[:-1])


def _unless_denied(listing: Callable[[], Sequence[T]]) -> Sequence[T]:
    """A reader's rights may end at the partition's own folder."""
    with suppress(AccessError):
        return listing()
    return ()


def _parent(folder: str) -> str | None:
    above = folder.rpartition("/")[0]
    if not above or above.endswith(":/"):
        return None
    return above


def _parents(folder: str) -> Iterator[str]:
    """The folder's parent, and the others up to the root of a write that made `name=value` folders."""
    above = _parent(folder)
    while above is not None:
        yield above
        if "=" not in posixpath.basename(above):
            return
        above = _parent(above)


def _tables_in(listing: Listing) -> Iterator[tuple[str, str]]:
    for file in listing.files:
        names = [listing.folder, *file.path.split("/")]
        for index, name in enumerate(names[:-1]):
            if name in _TABLE_LOGS:
                yield "/".join(names[:index]), _TABLE_LOGS[name]
        if names[-1].startswith(_HUDI_PARTITION):
            yield "/".join(names[:-1]), "a partition of a Hudi table"
        if _ICEBERG_METADATA.search(file.path):
            yield "/".join(names[:-2]), "an Iceberg table"


def _job_of(path: str) -> str | None:
    """Spark puts its job's id in the name of each file."""
    found = _JOB_ID.search(posixpath.basename(path))
    return found[0] if found else None


def _target_of(leftover: str) -> str:
    """Where a commit would move a file of a scratch folder: beside that folder, below its `name=value` folders."""
    *folders, name = leftover.split("/")
    scratch = next(index for index, each in enumerate(folders) if each.startswith(_SCRATCH))
    partitions = [each for each in folders[scratch + 1 :] if "=" in each]
    return "/".join([*folders[:scratch], *partitions, name.removesuffix(".pending")])


def committed_files(files: Files, listing: Listing) -> list[DataFile]:
    """The chosen files, less those that Databricks' `_started_` and `_committed_` files in their folder rule out."""
    markers, present = defaultdict(list), defaultdict(set)
    for file in listing.files:
        folder, name = posixpath.split(file.path)
        present[folder].add(name)
        if _TRANSACTION_MARKER.fullmatch(name):
            markers[folder].append(name)
    logs: dict[str, _Transactions] = {}
    kept = []
    for file in listing.chosen:
        folder, name = posixpath.split(file.path)
        if folder in markers and folder not in logs:
            logs[folder] = _Transactions(files, f"{listing.folder}/{folder}".rstrip("/"), markers[folder])
            logs[folder].check_whole(present[folder])
        if folder not in logs or logs[folder].shows(name):
            kept.append(file)
    return kept


class _Transactions:
    """One folder's transactions under Databricks' commit protocol, which writes files in place and lists them last."""

    def __init__(self, files: Files, folder: str, markers: Sequence[str]) -> None:
        self._folder = folder
        self._ids = {marker.split("_", 2)[2] for marker in markers}
        self._added: set[str] = set()
        self._removed: set[str] = set()
        self._commits: dict[str, set[str]] = {}
        for marker in markers:
            if marker.startswith("_committed_"):
                self._read(files, f"{folder}/{marker}")

    def _read(self, files: Files, path: str) -> None:
        try:
            changes = json.loads(files.read(path, MAX_BYTES))
            self._commits[path] = set(changes["added"])
            self._added.update(self._commits[path])
            self._removed.update(changes.get("removed", ()))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(
                f"{path} is not a whole list of added and removed files, so it is unknown which are committed. "
                "Wait for the job that writes it, or run that job again."
            ) from None

    def check_whole(self, present: set[str]) -> None:
        """A commit of which no file is left may have been cleaned up, but one that is half there has lost rows."""
        for path, added in self._commits.items():
            wanted = added - self._removed
            if wanted & present and (lost := wanted - present):
                raise InputError(
                    f"{path} lists {min(lost)}, which is not there. Wait for the copy to finish, or run the job again."
                )

    def shows(self, name: str) -> bool:
        if name in self._removed:
            return False
        if name in self._added:
            return True
        if transaction := _TRANSACTION_ID.search(name):
            # VACUUM deletes a transaction's markers only after all its files that were not committed.
            return transaction[1] not in self._ids
        raise InputError(
            f"No _committed_ file lists {self._folder}/{name}, and its name tells no transaction, so it is unknown "
            "whether it is committed. Remove it, or list the files in a manifest."
        )
