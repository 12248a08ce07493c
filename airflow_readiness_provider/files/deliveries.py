"""Which files make a partition's delivery, where its producer leaves no sign that it is done."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.files.commits import is_scratch
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.readiness.evidence import Data, DataFile, Delivery, Evidence
from airflow_readiness_provider.schema.formats import is_data

# What SFTP clients, browsers, Hadoop, Flume and Flink add to a file's name until it is whole.
_UNFINISHED = re.compile(r"\.(tmp|temp|part|partial|filepart|crdownload|_copying_|inprogress(\.[\w-]+)?)$", re.I)
# rsync hides the whole name, and adds six random characters. A word or a checksum's name is not random.
_RSYNC = re.compile(r"(?:^|/)\.[^/]+\.\w+(?P<ending>\.(?![a-z]{6}|(?i:sha)\d{3})[A-Za-z0-9]{6})$")


def literal_start(dependency: FilesSettings, wanted: InputPartition) -> str:
    """How the whole path of each of the partition's files begins."""
    folder, pattern = dependency.split(wanted.location)
    return f"{folder}/{fixed_part(pattern)}" if pattern else folder


def undelivered(dependency: FilesSettings, wanted: InputPartition) -> Evidence:
    """The evidence on a partition without a signal, when no path begins with its `literal_start`."""
    return Evidence(delivery_of(dependency, wanted, ()), Data(None, ()))


def fixed_part(pattern: str | None) -> str:
    return re.split(r"[*?[]", pattern or "", maxsplit=1)[0]


def matches(path: str, pattern: str | None) -> bool:
    """A pattern chooses among a folder's own entries, and takes a folder whole."""
    return pattern is None or fnmatchcase(path.partition("/")[0], pattern)


def is_unfinished(path: str) -> bool:
    return bool(_temporary_ending(path))


def _temporary_ending(path: str) -> str:
    if found := _UNFINISHED.search(path):
        return found[0]
    found = _RSYNC.search(path)
    return found["ending"] if found else ""


def latest_delivery(dependency: FilesSettings, files: Sequence[DataFile]) -> Sequence[DataFile]:
    """The files that are the input."""
    if not (dependency.pick and dependency.file_count):
        return files
    return sorted(files, key=lambda file: (file.modified, file.path))[-dependency.file_count :]


def delivery_of(
    dependency: FilesSettings, wanted: InputPartition, files: Sequence[DataFile], listed: Sequence[DataFile] = ()
) -> Delivery:
    """What a listing says of the delivery.

    :param files: the finished data files that match, among all that were `listed`
    """
    pattern, chosen = dependency.split(wanted.location)[1], latest_delivery(dependency, files)
    unfinished = [file.path for file in listed if _is_under_way(dependency, file, pattern, chosen)]
    if dependency.file_count:
        # A transfer makes its file first, and fills it later.
        unfinished += [file.path for file in chosen if not file.size]
    delivery = Delivery(
        where=wanted.location,
        arrived=tuple(sorted(file.path for file in files)),
        written=max((file.modified for file in files), default=None),
        expected=dependency.file_count,
        newest_wins=bool(dependency.pick),
        unfinished=tuple(sorted(unfinished)),
    )
    if not files:
        return replace(delivery, unmatched=_near_misses(listed, pattern))
    if len(chosen) < len(files):
        at_the_cut = [file for file in files if file.modified == chosen[0].modified]
        if not set(at_the_cut) <= set(chosen):
            return replace(delivery, tied=tuple(sorted(file.path for file in at_the_cut)))
    return delivery


def quiet_at(quiet_for: Duration | None, wanted: InputPartition, written: datetime) -> datetime | None:
    """When `quiet_for` is met, if nothing newer arrives."""
    if quiet_for is None:
        return None
    if wanted.partitioning.partitioned:
        written = max(written, end_of(wanted))
    return quiet_for.after(written, wanted.zone)


def end_of(wanted: InputPartition) -> datetime:
    """The end of the last partition that has this location."""
    return wanted.partitioning.parse(wanted.keys[-1]).end


def _is_under_way(dependency: FilesSettings, file: DataFile, pattern: str | None, chosen: Sequence[DataFile]) -> bool:
    """Whether the file will be data once its writer renames it, and no later transfer has taken its place."""
    if not is_unfinished(file.path) or is_scratch(file.path):
        return False
    folder, slash, name = file.path.removesuffix(_temporary_ending(file.path)).rpartition("/")
    final = folder + slash + name.lstrip("._")
    if not is_data(final) or not (matches(final, pattern) or matches(file.path, pattern)):
        return False
    later = [each for each in chosen if each.modified > file.modified]
    delivered_again = dependency.file_count is not None and len(later) >= dependency.file_count
    return not delivered_again and all(each.path != final for each in later)


def _near_misses(listed: Sequence[DataFile], pattern: str | None) -> tuple[str, ...]:
    """Names that differ from the pattern in letter case, or only after its last wildcard."""
    if pattern is None:
        return ()
    loose = pattern.lower()[: pattern.rfind("*") + 1] if pattern.rfind("*") > 0 else pattern.lower()
    return tuple(sorted(file.path for file in listed if is_data(file.path) and matches(file.path.lower(), loose)))
