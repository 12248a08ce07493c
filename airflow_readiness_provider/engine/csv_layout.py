"""Where a CSV file's header is and what separates its fields, and a strict count of its rows.

Only the standard library is used here, so that looking at an input loads no engine.
"""

from __future__ import annotations

import csv
import gzip
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import IO

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.model.formats import FileFormat

MAX_FIELD = 16_000_000
_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Layout:
    """`skip` lines come before the first row. `names` is empty for a file with nothing in it."""

    delimiter: str
    skip: int
    names: tuple[str, ...]
    rows: int
    spaced: bool = False


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[IO[str]]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text:
            yield text
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text. Save it as UTF-8, or set format.encoding.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Have it written again.") from None


def layout_of(path: str, options: FileFormat) -> Layout:
    """Read the whole file once. A ragged row or an open quote, as in a truncated file, is an InputError."""
    status = os.stat(path)
    version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _layout(path, version, options.encoding, options.delimiter, options.skip_rows, options.header)


@lru_cache(maxsize=4096)
def _layout(
    path: str,
    version: object,
    encoding: str,
    delimiter: str | None,
    skip_rows: int | None,
    header: tuple[str, ...] | None,
) -> Layout:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    with open_text(path, encoding) as text:
        sample = list(islice(text, skip_rows or 0, (skip_rows or 0) + _SAMPLE_LINES))
    if any("\0" in line for line in sample):
        raise InputError(f"{path} is not {encoding} text. Give it its real ending, or set format.encoding.")
    skip = skip_rows or 0
    if sample and len(hint := sample[0].strip()) == 5 and hint.lower().startswith("sep="):
        delimiter, skip, sample = delimiter or hint[4], skip + 1, sample[1:]
    delimiter = delimiter or max(_DELIMITERS, key=lambda each: _regularity(_split(sample, each)))
    cells: Sequence[str] = header or ()
    if not header:
        lines, cells = _find_header(_split(sample, delimiter), titles=skip_rows is None)
        skip += lines
    names = _check_names(path, cells)
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    with open_text(path, encoding) as text:
        return Layout(delimiter, skip, names, _count(path, islice(text, skip, None), delimiter, skip, names), spaced)


def _split(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that holds something, with the number of its last line."""
    reader, rows = csv.reader(lines, delimiter=delimiter), []
    try:
        for cells in reader:
            if "".join(cells).strip():
                rows.append((reader.line_num, cells))
    except csv.Error:
        # The strict count reports this, with its line.
        pass
    return rows


def _regularity(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return (count, width) if count * 3 > len(rows) or len(rows) < 6 else (0, 0)


def _find_header(rows: list[tuple[int, list[str]]], *, titles: bool) -> tuple[int, list[str]]:
    """A title line fills one cell, or under half of the table's width. A row of numbers is never a header."""
    if not rows:
        return 0, []
    width = _regularity(rows)[1]
    for line, cells in rows if titles and width else ():
        filled = [cell.strip() for cell in cells if cell.strip()]
        if len(filled) > 1 and len(filled) * 2 >= width and not filled[0].startswith("# "):
            numbers = any(cell.replace(".", "").isdigit() for cell in filled)
            return rows[0] if numbers else (line, cells)
    return rows[0]


def _check_names(path: str, cells: Sequence[str]) -> tuple[str, ...]:
    names = tuple(cell.strip() for cell in cells)
    if repeated := [name for name, times in Counter(name.lower() for name in names if name).items() if times > 1]:
        raise InputError(
            f"{path} names the column '{repeated[0]}' twice. Rename one, or set format.header if there is no header."
        )
    return names


def _count(path: str, lines: Iterator[str], delimiter: str, skip: int, names: tuple[str, ...]) -> int:
    reader, rows, width = csv.reader(lines, delimiter=delimiter, strict=True), 0, len(names)
    try:
        for cells in reader:
            if not cells or not (cells[0].strip() or "".join(cells).strip()):
                continue
            if len(cells) != width:
                raise InputError(
                    f"{path}, line {skip + reader.line_num}, has {len(cells)} fields and the header has {width}. The "
                    "file may be cut short or lack quotes; if it is whole, set format.delimiter or format.skip_rows."
                )
            if cells[0] == names[0] and tuple(cells) == names and width > 1:
                raise InputError(f"{path}, line {skip + reader.line_num}, repeats the header. Remove that line.")
            rows += 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skip + reader.line_num}, is not valid CSV ({error}). The file may be cut short; a quote "
            "inside a quoted field must be doubled."
        ) from None
    return rows
