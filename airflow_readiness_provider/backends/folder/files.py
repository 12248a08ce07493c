"""The local file system, as a place of input files."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from airflow_readiness_provider.errors import AccessError, SourceError
from airflow_readiness_provider.formats.counting import count_rows
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, RowFile


class LocalFiles:
    """Input files on a local disk."""

    def stat(self, path: str) -> DataFile | None:
        with _errors(), suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(path)
            return _file(os.path.basename(path), status) if stat.S_ISREG(status.st_mode) else None
        return None

    def list(self, folder: str, start: str = "") -> Sequence[DataFile]:
        with _errors():
            return tuple(_walk(folder, "", start))

    def may_hold(self, start: str) -> bool:
        folder, _, name = start.rpartition("/")
        with _errors(), suppress(FileNotFoundError, NotADirectoryError), os.scandir(f"{folder}/") as entries:
            return any(each.name.startswith(name) for each in entries)
        return False

    def folders(self, folder: str, prefixes: tuple[str, ...]) -> Sequence[str]:
        with _errors(), suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            return [each.name for each in entries if each.name.startswith(prefixes) and each.is_dir()]
        return []

    def read(self, path: str, limit: int) -> bytes:
        with _errors(), open(path, "rb") as file:
            return file.read(limit)

    def count_rows(self, path: str, file: DataFile, options: FileFormat) -> int:
        with _errors():
            return count_rows(path, options)

    def rows(self, files: Sequence[RowFile], options: FileFormat) -> FileRows:
        return FileRows(tuple(files), options)


def _walk(folder: str, prefix: str, start: str = "") -> Iterator[DataFile]:
    try:
        entries = [each for each in os.scandir(folder) if each.name.startswith(start)]
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/")
        # A producer's temporary file can go between the listing and this look. A broken link is a fault.
        elif os.path.lexists(entry.path):
            yield _file(prefix + entry.name, entry.stat())


def _file(path: str, status: os.stat_result) -> DataFile:
    return DataFile(path, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC), str(status.st_mtime_ns))


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise AccessError(f"Access to {error.filename} is denied. Grant it to the user that runs this task.") from None
    except OSError as error:
        raise SourceError(str(error)) from None
