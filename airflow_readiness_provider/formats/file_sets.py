"""What all formats do with a set of files: download the remote ones, and line up their columns."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.schema.rows import RowFile

_READ_BYTES = 32 * 1024 * 1024


def check_columns(files: Iterable[tuple[str, Sequence[str]]], advice: str = "Write both alike.") -> None:
    """Refuse a file that lacks a column of an earlier one, which would fill it with NULLs. It may add columns."""
    seen: dict[str, str] = {}
    for path, names in files:
        own = {name.lower() for name in names if name}
        if lacking := next((name for name in seen if name not in own), None):
            raise InputError(f"{path} lacks the column '{lacking}', which {seen[lacking]} has. {advice}")
        seen = dict.fromkeys(sorted(own), path) | seen


def download(file: RowFile, filesystem: Any, target: Path) -> None:
    """Copy a file from its own `content`, or else from a pyarrow file system, where each 32 MB take a request."""
    with target.open("wb") as copy:
        if file.content:
            copy.writelines(file.content())
            return
        with filesystem.open_input_file(file.path) as source:
            shutil.copyfileobj(source, copy, min(_READ_BYTES, source.size() or 1))
