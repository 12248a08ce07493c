"""A local folder as the place of a file store."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.backends.folder.home import FIX, why_it_vanishes
from airflow_readiness_provider.errors import AccessError, ContractError, LostRowsError, StoreError
from airflow_readiness_provider.files.ports import Files, Pointer
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.schema.rows import FileRows, RowFile, StoredFile

_FILES_AT_ONCE = 8
# A file system's clock moves in steps, so a folder that has just changed can change again under the same time.
_SETTLED_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True)
class Folder:
    """The files of a store in a local folder, whose file system must have hard links and atomic renames."""

    root: Path

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise AccessError(f"The store {self.root} denies access: {error}. Grant it to this user.") from None
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            fix = "Free some space, then run again." if full else "Check that it is a folder on a healthy disk."
            raise StoreError(f"The store {self.root} failed: {error.strerror or error}. {fix}") from None

    def read(self, name: str) -> str | None:
        # An overview reads some 100,000 files, and `Path.read_text` takes twice as long.
        try:
            with open(f"{self.root}/{name}", "rb", buffering=0) as file:
                return file.readall().decode("utf-8", "replace")
        except FileNotFoundError:
            return None
        except OSError:
            with self._errors():
                raise

    def create(self, name: str, text: str) -> bool:
        if reason := why_it_vanishes(str(self.root)):
            raise ContractError(f"Nothing is written, since {reason} Move the folder. {FIX}")
        target = self.root / name
        with self._errors(), self._temporary(target, text) as temporary:
            _sync(temporary)
            try:
                os.link(temporary, target)
            except FileExistsError:
                return False
            _sync(target.parent)
        return True

    def replace(self, name: str, text: str) -> None:
        with self._errors(), self._temporary(self.root / name, text) as temporary:
            os.replace(temporary, self.root / name)

    @contextmanager
    def _temporary(self, beside: Path, text: str) -> Iterator[Path]:
        _make_folder(beside.parent)
        temporary = beside.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            temporary.write_text(text, "utf-8")
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)

    def folders(self, name: str) -> list[str]:
        with self._errors(), suppress(FileNotFoundError):
            return sorted(each.name for each in os.scandir(self.root / name) if each.is_dir())
        return []

    def folder_marks(self, name: str) -> dict[str, int | None]:
        """For each of `folders`, a value that changes when a file in it is added, replaced or removed."""
        settled = time.time_ns() - _SETTLED_NANOSECONDS
        with self._errors(), suppress(FileNotFoundError):
            times = {each.name: each.stat().st_ctime_ns for each in os.scandir(self.root / name) if each.is_dir()}
            return {folder: changed if changed < settled else None for folder, changed in times.items()}
        return {}

    def files(self, name: str, after: str = "") -> list[str]:
        with self._errors(), suppress(FileNotFoundError):
            return sorted(each.name for each in os.scandir(self.root / name) if each.name > after and each.is_file())
        return []

    def delete_folder(self, name: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            shutil.rmtree(self.root / name)

    @contextmanager
    def writing(self, name: str, scratch: Path) -> Iterator[Path]:
        target = self.root / name
        with self._errors():
            _make_folder(target.parent)
            yield target
            _sync(target)
            _sync(target.parent)

    def parquet(self, files: Sequence[StoredFile]) -> FileRows:
        for file in files:
            path = self.root / file.path
            with self._errors():
                if not _is_unchanged(path, file):
                    raise LostRowsError(
                        f"{path} is gone or has changed, so its version is not whole. Publish it again."
                    )
        return FileRows(tuple(RowFile(str(self.root / file.path)) for file in files))

    def location(self, name: str) -> str:
        return str(self.root / name)

    def make_folder(self, name: str) -> None:
        with self._errors():
            _make_folder(self.root / name)

    def as_input(self) -> Files:
        return LocalFiles()

    def tagged(self, files: Sequence[DataFile]) -> list[StoredFile]:
        """A tag is the time of the file's last change, and a checksum by which a copy of the store is still whole."""
        paths = [self.root / file.path for file in files]
        with self._errors():
            times = [path.stat().st_ctime_ns for path in paths]
            sums = _checksums([(path, file.size) for path, file in zip(paths, files, strict=True)])
        return [
            StoredFile(path=file.path, size=file.size, tag=f"{changed}-{checksum}")
            for file, changed, checksum in zip(files, times, sums, strict=True)
        ]

    def sync(self, files: Sequence[StoredFile]) -> None:
        def sync_share(first: int) -> None:
            for file in files[first::_FILES_AT_ONCE]:
                _sync(self.root / file.path)

        with self._errors(), ThreadPoolExecutor(_FILES_AT_ONCE, "readiness-sync") as threads:
            list(threads.map(sync_share, range(min(len(files), _FILES_AT_ONCE))))
            for parent in {Path(file.path).parent for file in files}:
                for folder in (parent, *parent.parents):
                    _sync(self.root / folder)

    def point(self, key: str, latest: Callable[[], Pointer | None]) -> None:
        """A rename has no condition, so a writer first takes away the file of every slower one."""
        waiting, target = self.root / "swap" / key, self.root / "current" / f"{key}.json"
        while (pointer := latest()) and self.read(f"current/{key}.json") != pointer[1]:
            number, text = pointer
            mine = waiting / f"{number}-{uuid.uuid4().hex}"
            with self._errors():
                _make_folder(waiting)
                _make_folder(target.parent)
                try:
                    mine.write_text(text, "utf-8")
                    _sync(mine)
                    if latest() != pointer:
                        continue
                    for other in waiting.iterdir():
                        if (prefix := other.name.partition("-")[0]).isdigit() and int(prefix) < number:
                            other.unlink(missing_ok=True)
                    os.replace(mine, target)
                    _sync(target.parent)
                except FileNotFoundError:
                    # A newer writer took this one's file away. The next round follows that writer.
                    continue
                finally:
                    mine.unlink(missing_ok=True)


def _is_unchanged(path: Path, file: StoredFile) -> bool:
    if not path.is_file() or (status := path.stat()).st_size != file.size:
        return False
    if file.tag is None:
        return True
    changed, _, checksum = file.tag.partition("-")
    return changed == str(status.st_ctime_ns) or [checksum] == _checksums([(path, file.size)])


def _checksums(files: Sequence[tuple[Path, int]]) -> list[str]:
    from airflow_readiness_provider.backends.folder.checksums import checksums

    return checksums(files)


def _make_folder(folder: Path) -> None:
    """A new folder is durable only once its parent is synced."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
