"""Remote files as a pyarrow file system that reads them in ranges, through the client that found them."""

import atexit
import io
import math
import os
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSystemHandler, FileType, PyFileSystem

from airflow_readiness_provider.schema.rows import RowFile

T = TypeVar("T")
ReadRange = Callable[[str, int, int], bytes]
"""Gives all bytes of a path from a start up to a stop, or raises one of this package's errors."""

# Arrow reads a file of Python's one range at a time, so a long range is fetched in parts.
_PART_BYTES = 4 * 1024 * 1024
_PARTS_AT_ONCE = 8
_SECONDS_TO_LET_GO = 1


def arrow_filesystem(files: Sequence[RowFile], read: ReadRange) -> PyFileSystem:
    """A file system that holds only these files, which must have their sizes."""
    return PyFileSystem(_LOANS.lend(_Handler({file.path: file.size or 0 for file in files}, read)))


class _Loans:
    """The Python objects that Arrow holds.

    Its threads go on reading ahead after a query has ended, and abort the process if they touch one of these objects
    while the interpreter shuts down.
    """

    def __init__(self) -> None:
        self._held: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._reads: list[object] = []
        self._exiting = False
        self._last_used = -math.inf

    def lend(self, value: T) -> T:
        self._held[id(value)] = value
        self._last_used = time.monotonic()
        return value

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._reads.append(token := object())
        try:
            if self._exiting:
                raise OSError("The process is ending.")
            yield
        finally:
            self._last_used = time.monotonic()
            self._reads.remove(token)

    def call_in(self) -> None:
        """Refuse new reads, and wait for Arrow to let go. It never does of what the program still holds."""
        self._exiting = True
        while self._reads or (self._held and time.monotonic() < self._last_used + _SECONDS_TO_LET_GO):
            time.sleep(0.01)


_LOANS = _Loans()
atexit.register(_LOANS.call_in)
# A child has none of its parent's threads, so their reads never end there.
os.register_at_fork(after_in_child=_LOANS.__init__)  # type: ignore[misc]


class _Handler(FileSystemHandler):  # type: ignore[misc]
    def __init__(self, sizes: Mapping[str, int], read: ReadRange) -> None:
        self._sizes, self._read = sizes, read

    def get_type_name(self) -> str:
        return "readiness"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: Sequence[str]) -> list[FileInfo]:
        return [FileInfo(path, FileType.File, size=self._sizes[path]) for path in paths]

    def open_input_file(self, path: str) -> pa.PythonFile:
        return pa.PythonFile(_LOANS.lend(_File(path, self._sizes[path], self._read)), mode="r")

    open_input_stream = open_input_file

    def _refuse(self, *arguments: Any, **options: Any) -> None:
        raise io.UnsupportedOperation("These files can only be read.")

    get_file_info_selector = create_dir = delete_dir = delete_dir_contents = delete_root_dir_contents = _refuse
    delete_file = move = copy_file = open_output_stream = open_append_stream = _refuse


class _File(io.RawIOBase):
    def __init__(self, path: str, size: int, read: ReadRange) -> None:
        self._path, self._size, self._read = path, size, read
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read_buffer(self, size: int) -> memoryview:
        """Arrow prefers this to `read`, and keeps what it gets."""
        return _LOANS.lend(memoryview(self.read(size)))

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._position + size, self._size)
        starts = range(self._position, stop, _PART_BYTES)

        def part(start: int) -> bytes:
            return self._read(self._path, start, min(start + _PART_BYTES, stop))

        with _LOANS.reading():
            if len(starts) < 2:
                content = b"".join(map(part, starts))
            else:
                with ThreadPoolExecutor(_PARTS_AT_ONCE, "readiness-range") as threads:
                    content = b"".join(threads.map(part, starts))
        self._position += len(content)
        return content
