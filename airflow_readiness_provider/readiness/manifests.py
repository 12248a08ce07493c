"""The manifest or marker that a producer writes last, in the formats that producers use."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from airflow_readiness_provider.models import digest
from airflow_readiness_provider.readiness.evidence import Fault, Manifest, Marker
from airflow_readiness_provider.schema.formats import is_data

MAX_BYTES = 16_000_000
# Hadoop's committers cut the list in a marker at this many files.
_MARKER_FILES = 100


def parse_manifest(
    content: bytes, name: str, folder: str, written: datetime, key: str | None = None
) -> Manifest | Fault:
    """Read a manifest, which may give its files in full or relative to `folder`, where the data lies.

    :param key: the partition that the folder's name stands for, since Redshift's manifest names none
    """
    if len(content) > MAX_BYTES:
        return Fault(f"{name} is larger than the limit of {MAX_BYTES:,} bytes; leave out 'files'")
    try:
        fields = _fields(json.loads(content), "the manifest")
        if "entries" in fields and "state" not in fields:
            return _redshift(fields["entries"], name, folder, written, key)
        return manifest_of(fields, written, None if fields.get("files") is None else _files(fields["files"], folder))
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        return Fault(f"{name} is not whole JSON ({error}); the producer must write it again")
    except ValueError as error:
        return Fault(f"in {name}, {error}")


def manifest_of(
    fields: Mapping[str, Any], written: datetime | None, files: tuple[tuple[str, int | None], ...] | None = None
) -> Manifest:
    """A manifest from its fields. Raises ValueError for one of the wrong kind."""
    partition, state, version = (_text(fields, key) for key in ("partition", "state", "version"))
    return Manifest(partition, state, version, _count(fields, "rows"), files, written)


def _redshift(entries: Any, name: str, folder: str, written: datetime, key: str | None) -> Manifest:
    """UNLOAD writes its manifest last. With PARTITION BY, one above the folders lists the files of them all."""
    if not isinstance(entries, list):
        raise ValueError("'entries' must be a list of {url, meta}")
    listed = {}
    for each in entries:
        entry = _fields(each, "each of 'entries'")
        if not (url := _text(entry, "url")):
            raise ValueError("each of 'entries' needs a 'url'")
        meta = _fields(entry.get("meta", {}), "'meta'")
        listed[_relative(url, folder)] = (_count(meta, "content_length"), _count(meta, "record_count"))
    own = {path: facts for path, facts in listed.items() if "://" not in path}
    inside = name.startswith(f"{folder}/")
    if not own and (listed or not inside):
        key = posixpath.dirname(next(iter(listed))) if listed else "no files"
    files = listed if inside else own
    counts = [rows for _, rows in files.values() if rows is not None]
    return Manifest(
        partition=key,
        state="COMPLETE",
        version=digest(files),
        rows=sum(counts) if len(counts) == len(files) else None,
        files=tuple((path, size) for path, (size, _) in files.items()),
        written=written,
    )


def parse_marker(content: bytes, name: str, folder: str, written: datetime) -> Marker:
    """Read a marker. S3A's committers write JSON listing up to 100 of the job's files; other content says nothing."""
    root, _, own_name = name.rpartition("/")
    shared = own_name == "_SUCCESS" and folder.startswith(f"{root}/")
    try:
        fields = _fields(json.loads(content), "the marker")
    except (ValueError, RecursionError):
        return Marker(name, written, shared=shared)
    listed = fields.get("filenames")
    prefix = unquote(f"{_without_host(folder)}/")
    named = [_without_host(each) for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    # Some committers escape names as in a URL, so a name with a percent sign could be either of two files.
    own = (each.rpartition("/") for each in named)
    files = (f"{unquote(above)}/{last}" for above, _, last in own if "%" not in last)
    below = (each.removeprefix(prefix) for each in files if each.startswith(prefix))
    some = tuple(each for each in below if "/" not in each and is_data(each))
    names_partition = None
    if shared and isinstance(listed, list):
        names_partition = _names_folder(named, folder.removeprefix(root))
    return Marker(name, written, some, fields.get("success") is not False, shared, names_partition)


def _names_folder(named: Sequence[str], folder: str) -> bool | None:
    """Only the part below the marker is compared, since the table may have been mounted or copied elsewhere."""
    wanted = f"{unquote(folder)}/"
    if any(wanted in f"/{unquote(unquote(each))}" for each in named):
        return True
    if len(named) >= _MARKER_FILES:
        return None
    return False


def _without_host(location: str) -> str:
    return re.sub(r"^\w+://[^/]*", "", location)


def _relative(path: str, folder: str) -> str:
    """Hadoop writes S3 as s3a://, and AWS as s3://."""
    path, folder = (re.sub(r"^s3[an]://", "s3://", each) for each in (path, folder))
    path = path.removeprefix(f"{folder}/")
    return path if "://" in path else posixpath.normpath(path)


def _fields(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    return {key.strip().lower(): each for key, each in value.items()}


def _text(fields: Mapping[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if isinstance(value, bool | list | dict):
        raise ValueError(f"'{key}' must be text, not {value!r:.40}")
    return None if value is None else str(value).strip()


def _count(fields: Mapping[str, Any], key: str) -> int | None:
    text = _text(fields, key)
    digits = (text or "").removesuffix(".0")
    if text is not None and not (digits.isascii() and digits.isdigit()):
        raise ValueError(f"'{key}' must be a whole number from 0 up, not {text!r:.40}")
    return None if text is None else int(digits)


def _files(listed: Any, folder: str) -> tuple[tuple[str, int | None], ...]:
    if not isinstance(listed, list):
        raise ValueError("'files' must be a list of {path, size}")
    files = {}
    for each in listed:
        fields = _fields({"path": each} if isinstance(each, str) else each, "each of 'files'")
        if not (path := _text(fields, "path")):
            raise ValueError("each of 'files' needs a 'path'")
        files[_relative(path, folder)] = _count(fields, "size")
    return tuple(files.items())
