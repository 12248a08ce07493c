"""The number of rows in one local file."""

from __future__ import annotations

import json
from typing import IO

from airflow_readiness_provider.engine.csv_layout import layout_of, open_text
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.model.formats import FileFormat


def count_rows(path: str, options: FileFormat) -> int:
    """Raises InputError for a file that is cut short or is not of its kind."""
    kind = options.kind_of(path)
    if kind == "csv":
        return layout_of(path, options).rows
    if kind == "jsonl":
        return _count_objects(path, options.encoding)
    with open(path, "rb") as file:
        return count_parquet(file, path)


def count_parquet(file: IO[bytes], name: str) -> int:
    """Reads the footer alone, so `file` may hold just the end of the object."""
    import pyarrow
    import pyarrow.parquet

    try:
        return int(pyarrow.parquet.read_metadata(file).num_rows)
    except (pyarrow.ArrowException, OSError):
        raise not_parquet(name) from None


def not_parquet(name: str) -> InputError:
    return InputError(f"{name} is not a whole Parquet file. Have it written again, or give it its real ending.")


def _count_objects(path: str, encoding: str) -> int:
    rows = 0
    with open_text(path, encoding) as text:
        for number, line in enumerate(text, 1):
            if line.isspace():
                continue
            try:
                whole = isinstance(json.loads(line), dict)
            except (ValueError, RecursionError):
                whole = False
            if not whole:
                raise InputError(
                    f"{path}, line {number}, is not one whole JSON object. JSON Lines has one object a line and no "
                    "list around them; the file may also be cut short."
                )
            rows += 1
    return rows
