"""Which proof fits a feed of files. A marker or a manifest is proposed only where its producer has left one."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.files.deliveries import is_unfinished
from airflow_readiness_provider.readiness.evidence import DataFile, Manifest
from airflow_readiness_provider.readiness.manifests import MAX_BYTES, parse_manifest
from airflow_readiness_provider.scaffold.landing import Proof
from airflow_readiness_provider.schema.formats import is_data

_SIGNAL = re.compile(r"(^|[._-])(manifest(\.json)?|success|done|ready|completed?|finished|ok|ctl|trg)$", re.IGNORECASE)
_SINKS = {
    "Kafka Connect": re.compile(r".+\+\d+\+\d+(\.[\w.]+)?"),
    "Firehose": re.compile(r".+-\d+-\d{4}(-\d\d){5}-[\w-]+(\.[\w.]+)?"),
}
# Spark's, Arrow's and Hive's names for one of any number of files.
_JOB_PART = re.compile(r"part-(\d{5}.*|.*\.parquet)|\d{6}_\d+.*")
_QUIET = "15m"
_MISSES_A_PAUSE = "It cannot catch a writer that pauses for longer, or stops half way."

ONE_FILE = Proof(
    {"file_count": 1},
    "A partition is one file, with no marker; a second one blocks. It cannot catch a file that was cut short.",
)
NEWEST_FILE = Proof(
    {"file_count": 1, "pick": "newest"},
    "A partition came twice, so its newest file counts. It cannot catch a file that was cut short, or one in parts.",
)
QUIET = Proof({"quiet_for": _QUIET}, f"Files come in any number, with no marker, so wait for quiet. {_MISSES_A_PAUSE}")


def signal_stem(name: str) -> str | None:
    """For the name of a marker or a manifest, what it says of the data's name. None for any other name."""
    found = _SIGNAL.search(name)
    return name[: found.start()].lstrip("._") if found else None


def is_delivered(path: str) -> bool:
    return is_data(path) and not is_unfinished(path) and signal_stem(path.rpartition("/")[2]) is None


def data_files(folder: Path) -> list[DataFile]:
    return [each for each in LocalFiles().list(str(folder)) if is_delivered(each.path)]


def by_signal(signals: Collection[Path]) -> tuple[str, Path] | None:
    """The key and the file of the strongest signal. A manifest that does not give the rows serves as a marker."""
    for path in sorted(signals):
        if "manifest" in path.name.lower() and _gives_rows(path):
            return "manifest", path
    if not signals:
        return None
    return "marker", min(signals, key=lambda each: (each.name != "_SUCCESS", each.name))


def _gives_rows(path: Path) -> bool:
    files = LocalFiles()
    if (file := files.stat(str(path))) is None:
        return False
    found = parse_manifest(files.read(str(path), MAX_BYTES + 1), str(path), str(path.parent), file.modified)
    return isinstance(found, Manifest) and None not in (found.state, found.version, found.rows)


def signalled(key: str, template: str) -> Proof:
    if key == "manifest":
        why = "The producer states the version and the row count. It cannot catch rows that the producer never had."
    else:
        why = "The producer writes this file last. It cannot catch missing rows, as a manifest with their count would."
    return Proof({key: template}, why)


def by_folders(partitions: Sequence[Sequence[DataFile]]) -> Proof:
    """For partitions without a signal, from the data files of each."""
    names = [file.path.rpartition("/")[2] for files in partitions for file in files]
    for sink, pattern in _SINKS.items():
        if names and all(map(pattern.fullmatch, names)):
            return Proof(
                {"next_partition": True, "quiet_for": _QUIET},
                f"{sink} writes no marker, so wait until it has moved on and this partition is quiet. "
                "It cannot catch records that come later still.",
            )
    if any(map(_JOB_PART.fullmatch, names)) or any(len(files) > 1 for files in partitions):
        return QUIET
    return ONE_FILE


def by_deliveries(counts: Collection[int], *, numbered: bool) -> Proof:
    """For dated files without a signal, from how many each partition has.

    :param numbered: their names count up, as those of parts do; to take only the newest of those would lose rows
    """
    if max(counts) == 1:
        return ONE_FILE
    if len(counts) > 1 and min(counts) == max(counts):
        why = f"Each partition has {max(counts)} files, with no marker. It cannot catch a file that was cut short."
        return Proof({"file_count": max(counts)}, why)
    if numbered or (min(counts) > 1 and max(counts) > 2):
        return QUIET
    return NEWEST_FILE
