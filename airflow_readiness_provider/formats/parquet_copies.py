"""Local copies of remote Parquet files, which begin as their footers and gain each column when it is first needed."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pyarrow.parquet import read_metadata

from airflow_readiness_provider.formats.counting import not_parquet
from airflow_readiness_provider.schema.rows import RowFile

T = TypeVar("T")
Span = tuple[int, int]

# The first request takes this much of a file's end, which holds most footers, and the whole of a tiny file.
TAIL_BYTES = 64 * 1024
# Fetching so few bytes between two ranges is quicker than a second request.
GAP_BYTES = 8 * 1024
_REQUEST_BYTES = 4 * 1024 * 1024
_REQUESTS_AT_ONCE = 16
_QUEUED = 1000
_MAGIC = b"PAR1"


class SparseCopies:
    """Files of their originals' sizes, with holes for the columns that have not been fetched.

    A hole reads as zeros, which are no page header. So a reader that meets one fails, and never gets a wrong value.
    """

    def __init__(self, files: Sequence[RowFile], filesystem: Any, scratch: Path) -> None:
        self._files, self._filesystem = files, filesystem
        folder = tempfile.mkdtemp(dir=scratch)
        self.paths = [f"{folder}/{index}.parquet" for index in range(len(files))]
        # For each file, where its fetched end begins, and the columns that it has.
        self._tails = [0] * len(files)
        self._columns: list[frozenset[str]] = [frozenset()] * len(files)
        self.whole = False
        _in_parallel(self._fetch_footer, range(len(files)))

    def load(self, columns: Collection[str] | None, only: int | None = None) -> None:
        """Fetch the `columns`, named in lower case, or else all. `only` is the index of one file to do that for."""
        if self.whole:
            return
        indexes = range(len(self._files)) if only is None else [only]
        requests = ((index, span) for index in indexes for span in _requests(self._lacking(index, columns)))
        _in_parallel(lambda request: self._fetch(*request), requests)
        if columns is None:
            self.whole = only is None
            return
        united = {had: had.union(columns) for had in {self._columns[index] for index in indexes}}
        for index in indexes:
            self._columns[index] = united[self._columns[index]]

    def _fetch_footer(self, index: int) -> None:
        file = self._files[index]
        size = file.size or 0
        if size < 3 * len(_MAGIC):
            raise not_parquet(file.path)
        Path(self.paths[index]).write_bytes(_MAGIC)
        start = max(size - TAIL_BYTES, 0)
        end = self._fetch(index, (start, size))[-8:].to_pybytes()
        footer = size - 8 - int.from_bytes(end[:4], "little")
        if not end.endswith(_MAGIC) or footer < len(_MAGIC):
            raise not_parquet(file.path)
        if footer < start:
            self._fetch(index, (footer, start))
        self._tails[index] = min(footer, start)

    def _fetch(self, index: int, span: Span) -> Any:
        start, stop = span
        with self._filesystem.open_input_file(self._files[index].path) as source:
            source.seek(start)
            content = source.read_buffer(stop - start)
        with open(self.paths[index], "r+b") as copy:
            copy.seek(start)
            copy.write(content)
        return content

    def _lacking(self, index: int, columns: Collection[str] | None) -> Iterator[Span]:
        had, tail = self._columns[index], self._tails[index]
        if not tail or (columns is not None and had.issuperset(columns)):
            return
        for path, start, stop in _parts(self.paths[index], tail):
            if path is None:
                is_wanted = not had
            else:
                is_wanted = not _is_among(path, had) and (columns is None or _is_among(path, columns))
            if is_wanted and start < min(stop, tail):
                yield start, min(stop, tail)


def _parts(path: str, end: int) -> Iterator[tuple[str | None, int, int]]:
    """Each column chunk's path and bytes, in order. Bytes of no chunk, such as bloom filters, have no path."""
    footer, position = read_metadata(path), len(_MAGIC)
    groups = (footer.row_group(index) for index in range(footer.num_row_groups))
    for group in groups:
        if not group.num_rows:
            continue
        chunks = sorted((group.column(index) for index in range(group.num_columns)), key=_start_of)
        starts = list(map(_start_of, chunks))
        # Some writers put a few bytes after each chunk, or leave them out of its size.
        stops = [*starts[1:], starts[-1] + chunks[-1].total_compressed_size]
        yield None, position, starts[0]
        yield from zip((chunk.path_in_schema.lower() for chunk in chunks), starts, stops, strict=True)
        position = stops[-1]
    yield None, position, end


def _start_of(chunk: Any) -> int:
    """Some writers give 0 as the offset of a dictionary that they did not write."""
    return int(min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset))


def _is_among(path: str, columns: Collection[str]) -> bool:
    """A dot may be part of a column's name, or lead to a field within it."""
    names = path.split(".")
    return any(".".join(names[:count]) in columns for count in range(1, len(names) + 1))


def _requests(spans: Iterable[Span]) -> Iterator[Span]:
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and start - joined[-1][1] <= GAP_BYTES:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    for start, stop in joined:
        for each in range(start, stop, _REQUEST_BYTES):
            yield each, min(each + _REQUEST_BYTES, stop)


def _in_parallel(work: Callable[[T], object], items: Iterable[T]) -> None:
    """Only some of the items wait at a time, and no result is kept."""

    def run(item: T) -> None:
        work(item)

    remaining = iter(items)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "readiness-copy") as threads:
        while some := list(islice(remaining, _QUEUED)):
            list(threads.map(run, some))
