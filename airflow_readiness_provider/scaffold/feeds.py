"""A feed of files, as a sample and its neighbours show it: the path of a partition, and the proof that fits."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.signals import marker_folders
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.scaffold import proofs
from airflow_readiness_provider.scaffold.landing import Dated, Landing, Proof, literal, usual_path, word

MAX_DEPTH = 6
NEIGHBOURS = 30
"""How many of the newest partitions are looked at."""
_ENDING = re.compile(r"(\.[A-Za-z]\w*)?(\.gz)?$", re.IGNORECASE)
_TOKEN = re.compile(r"[^\W_]+")
_RANDOM = re.compile(r".*\d.*|[a-f]{4,}", re.IGNORECASE)
_NUMBERED = re.compile(r"[\W_]*(\d{1,3}|0\d{3,4})|.*(part|chunk|\d[\W_]?of[\W_]?\d).*", re.IGNORECASE)


def landing_of(sample: Path) -> Landing:
    """The feed of a file, of one partition's folder, or of the folder that holds them all."""
    if not sample.exists():
        raise InputError(f"There is no file {sample}. Give a local Parquet, CSV or JSON Lines file, or a folder.")
    folder = sample if sample.is_dir() else sample.parent
    # A partition may be split further, by columns other than time.
    for each in (folder, *folder.parents):
        if dated := Dated.folder(each):
            return _of_folders(dated)
        if "=" not in each.name:
            break
    if not sample.is_dir():
        dated = Dated.file(sample)
        return _of_files(dated, _dated_files(folder)) if dated else _undated(sample)
    return _of_root(sample) or _undated(sample)


def _of_root(root: Path) -> Landing | None:
    """The newest partition may still be written, so the one before it is the sample."""
    if folders := list(islice(_dated_folders(root, MAX_DEPTH), 10_000)):
        _check_one_feed(root, {each.before: str(each.path) for each in folders})
        filled = list(islice((each for each in folders if proofs.data_files(each.path)), 2))
        return _of_folders(filled[-1]) if filled else None
    files = _dated_files(root)
    # One signal for the whole folder says that it is one partition, whatever its files are called.
    if not files or any(proofs.signal_stem(each.name) == "" for each in _entries(root)):
        return None
    newest = sorted({each.start for each in files})[-NEIGHBOURS:]
    files = [each for each in files if each.start >= newest[0]]
    _check_one_feed(root, {each.before + _pattern(each, files): each.path.name for each in files})
    return _of_files(next(each for each in files if each.start == newest[-2:][0]), files)


def _check_one_feed(root: Path, examples: dict[str, str]) -> None:
    if len(examples) > 1:
        raise InputError(
            f"{root} holds several feeds, such as {format_keys(sorted(examples.values()))}. Give a file or a folder "
            "of the one that you mean."
        )


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), reverse=True)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Give a sample that you may read.") from None


def _dated_folders(folder: Path, depth: int) -> Iterator[Dated]:
    """Newest first. A day that has hours gives those."""
    for path in _entries(folder):
        if path.name.startswith((".", "_")) or not os.path.isdir(path):
            continue
        dated = Dated.folder(path)
        below: Iterator[Dated] = iter(())
        if depth and not (dated and dated.grain == "hour"):
            below = _dated_folders(path, depth - 1)
        if first := next(below, dated):
            yield first
        yield from below


def _dated_files(folder: Path) -> list[Dated]:
    files = (each for each in _entries(folder) if proofs.is_delivered(each.name) and os.path.isfile(each))
    return list(filter(None, map(Dated.file, files)))


def _undated(sample: Path) -> Landing:
    """The usual layout, into which the sample is yet to be copied."""
    name, proof = word(sample.name.partition(".")[0]), proofs.ONE_FILE
    if sample.is_dir():
        signal = proofs.by_signal(_signals_in(sample))
        proof = proofs.by_folders([proofs.data_files(sample)])
        if signal:
            proof = proofs.signalled(signal[0], literal(signal[1].name))
    return Landing(name, usual_path(name), proof, str(sample))


def _signals_in(folder: Path) -> list[Path]:
    return [each for each in _entries(folder) if proofs.signal_stem(each.name) is not None and os.path.isfile(each)]


def _of_folders(sample: Dated) -> Landing:
    alike = glob.iglob(glob.escape(sample.before) + re.sub(r"\d", "[0-9]", sample.written))
    newest = filter(None, (Dated.folder(Path(each)) for each in sorted(alike)[-NEIGHBOURS:]))
    partitions = {each: files for each in (*newest, sample) if (files := proofs.data_files(each.path))}
    proof = _folder_signal(sample, partitions) or proofs.by_folders(list(partitions.values()))
    above = sample.before.rpartition("/")[0].split("/")
    name = next((each for each in reversed(above) if "=" not in each), "")
    place, starts = str(sample.path), tuple(each.start for each in partitions)
    return Landing(word(name), sample.template(place), proof, place, sample.start, sample.grain, starts)


def _folder_signal(sample: Dated, partitions: dict[Dated, list[DataFile]]) -> Proof | None:
    """A signal that later partitions lack is no longer written. The newest alone may be waiting for its own."""
    later = sorted((each for each in partitions if each.start > sample.start), key=lambda each: each.start)[:-1]
    templates = {}
    for path in _signals_in(sample.path):
        template = _signal_template(path, sample)
        if template and all((each.path / template.format(start=each.start)).exists() for each in later):
            templates[path] = template
    if signal := proofs.by_signal(templates):
        return proofs.signalled(signal[0], templates[signal[1]])
    # Spark leaves one marker above all its partitions. A dynamic overwrite leaves none, or an older job's.
    *_, root = marker_folders(str(sample.path), "_SUCCESS")
    shared = LocalFiles().stat(f"{root}/_SUCCESS") if root != str(sample.path) else None
    if shared and all(file.modified <= shared.modified for files in partitions.values() for file in files):
        return proofs.signalled("marker", "_SUCCESS")
    return None


def _signal_template(path: Path, sample: Dated) -> str | None:
    """None if the name has a part that cannot be told beforehand."""
    own = Dated.file(path)
    if own and own.start != sample.start:
        return None
    if re.search(r"\d", own.after if own else path.name):
        return None
    return own.template(path.name) if own else literal(path.name)


def _of_files(sample: Dated, files: Sequence[Dated]) -> Landing:
    folder, _, prefix = sample.before.rpartition("/")
    pattern = _pattern(sample, files)
    feed = [each for each in files if each.before == sample.before and fnmatchcase(each.after, pattern)] or [sample]
    counts = Counter(each.start for each in feed)
    numbered = all(_NUMBERED.fullmatch(_ENDING.sub("", each.after)) for each in feed)
    proof = proofs.by_deliveries(list(counts.values()), numbered=numbered)
    name = glob.escape(prefix) + sample.written + pattern
    if signal := _file_signal(sample, feed):
        if proof is proofs.NEWEST_FILE and "marker" in signal.keys:
            signal = Proof({**signal.keys, **proof.keys}, proof.why)
        elif "*" not in pattern:
            name = prefix + sample.written + sample.after
        proof = signal
    own = re.sub(r"\..*", "", prefix + pattern.replace("*", "")).strip("_- ") or Path(folder).name
    place = f"{folder}/{name}"
    return Landing(word(own), sample.template(place), proof, place, sample.start, sample.grain, tuple(counts))


def _pattern(sample: Dated, files: Sequence[Dated]) -> str:
    """What follows the date, with `*` for the words that change: those with digits, and those that no other day has."""
    stem = _ENDING.sub("", sample.after)
    ending = sample.after.removeprefix(stem)
    others = [
        each.after
        for each in files
        if each.before == sample.before and each.start != sample.start and each.after.endswith(ending)
    ]
    recurring = set(_TOKEN.findall(" ".join(others)))

    def general(token: re.Match[str]) -> str:
        if token[0].isalpha() and token[0] in recurring:
            return token[0]
        return "*" if others or _RANDOM.fullmatch(token[0]) else token[0]

    return re.sub(r"(?<!\[)\*([-_.]\*)+", "*", _TOKEN.sub(general, glob.escape(stem))) + ending


def _file_signal(sample: Dated, feed: Sequence[Dated]) -> Proof | None:
    """Only a signal that has the file's date will do, since one for the whole folder would vouch for every day."""
    later = sorted({each.start for each in feed if each.start > sample.start})[:-1]
    templates = {}
    for path in _signals_in(sample.path.parent):
        stem = proofs.signal_stem(path.name) or ""
        if sample.written not in stem or not sample.path.name.startswith(stem):
            continue
        if (template := _signal_template(path, sample)) is None:
            continue
        # A name that repeats a random word of the file's is another one each day.
        if "*" in _pattern(sample, feed) and _TOKEN.search(stem.rpartition(sample.written)[2]):
            continue
        if all(path.with_name(template.format(start=each)).exists() for each in later):
            templates[path] = template
    signal = proofs.by_signal(templates)
    return proofs.signalled(signal[0], templates[signal[1]]) if signal else None
