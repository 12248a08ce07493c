"""Local copies of remote text files, which have to be downloaded to be counted."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import IO

from airflow_readiness_provider.formats.counting import count_text
from airflow_readiness_provider.schema.formats import FileFormat

_READ_BYTES = 8 * 1024 * 1024


class Copies:
    """Keeps what it has counted, so that a publish need not download it again.

    The copies share one temporary file that has no name, so it goes with this object or the process, however that ends.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spans: dict[str, range] = {}

    def count_rows(self, stream: IO[bytes], location: str, options: FileFormat) -> int:
        self._spans.pop(location, None)
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, _READ_BYTES)
            rows = count_text(copy, location, options)
            self._keep(copy, location)
        return rows

    def content(self, location: str) -> Callable[[], Iterator[bytes]] | None:
        """A function for the bytes that were last counted at `location`, if they are kept."""
        return partial(self._read, self._spans[location]) if location in self._spans else None

    def _read(self, span: range) -> Iterator[bytes]:
        for start in span[::_READ_BYTES]:
            yield os.pread(self._file.fileno(), min(_READ_BYTES, span.stop - start), start)

    def _keep(self, copy: IO[bytes], location: str) -> None:
        """Copies take at most a quarter of the free disk."""
        with self._lock:
            start, size = self._file.seek(0, os.SEEK_END), copy.seek(0, os.SEEK_END)
            if start + size <= shutil.disk_usage(tempfile.gettempdir()).free // 4:
                copy.seek(0)
                shutil.copyfileobj(copy, self._file)
                self._file.flush()
                self._spans[location] = range(start, start + size)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
