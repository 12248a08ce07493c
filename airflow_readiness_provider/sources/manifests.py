"""The manifest that a producer writes last, in the spellings that producers use."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from airflow_readiness_provider.model.evidence import Fault, Manifest

MAX_BYTES = 16_000_000


def parse_manifest(content: bytes, name: str, folder: str, written: datetime) -> Manifest | Fault:
    """`folder` is where the data lies; the manifest may give its files relative to it, or in full."""
    if len(content) > MAX_BYTES:
        return Fault(f"{name} is larger than the limit of {MAX_BYTES:,} bytes; leave out 'files'")
    try:
        fields = _fields(json.loads(content), "the manifest")
        return Manifest(
            partition=_text(fields, "partition"),
            state=_text(fields, "state"),
            version=_text(fields, "version"),
            rows=_count(fields, "rows"),
            files=None if fields.get("files") is None else _files(fields["files"], folder),
            written=written,
        )
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        return Fault(f"{name} is not whole JSON ({error}); the producer must write it again")
    except ValueError as error:
        return Fault(f"in {name}, {error}")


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
        files[posixpath.normpath(path.removeprefix(folder + "/"))] = _count(fields, "size")
    return tuple(files.items())
