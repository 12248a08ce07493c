"""Counting the rows of a remote text file, which has no footer to read."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import IO

from airflow_readiness_provider.engine.counting import count_rows
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.model.formats import FileFormat


def count_copy(stream: IO[bytes], location: str, options: FileFormat) -> int:
    """The copy keeps the file's ending, which tells its kind and whether it is compressed."""
    with tempfile.TemporaryDirectory(prefix="readiness-") as folder:
        copy = Path(folder, "copy-" + location.rpartition("/")[2][-50:])
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        try:
            return count_rows(str(copy), options)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), location)) from None
