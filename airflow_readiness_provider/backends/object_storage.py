"""Any file system that Airflow's object storage paths reach, such as HDFS or GCS, as a place of input files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

import fsspec

from airflow_readiness_provider.compat.sdk import ObjectStoragePath, get_fs, has_fs
from airflow_readiness_provider.connections import connection
from airflow_readiness_provider.errors import AccessError, ContractError, ReadinessError, SourceError
from airflow_readiness_provider.files.copies import Copies
from airflow_readiness_provider.files.remote import arrow_filesystem
from airflow_readiness_provider.formats.counting import count_parquet
from airflow_readiness_provider.partitioning.clocks import utc
from airflow_readiness_provider.readiness.evidence import DataFile
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, RowFile

# Each fsspec file system has its own name for these. On GCS, `mtime` also moves when only the metadata changes.
_TIMES = ("timeCreated", "mtime", "updated", "LastModified", "last_modified", "modificationTime", "created")
_TAGS = ("generation", "etag", "ETag")


@dataclass(frozen=True)
class ObjectStorageFiles:
    """Input files on an fsspec file system. That remembers listings, so each call makes it forget them first."""

    fs: Any
    copies: Copies = field(default_factory=Copies, compare=False)

    @classmethod
    def connect(cls, root: str, conn_id: str | None) -> Self:
        if conn_id:
            connection(conn_id)
        with _errors(root):
            try:
                return cls(_file_system(root, conn_id))
            except (ValueError, ImportError) as error:
                raise ContractError(
                    f"Airflow has no file system for {root} ({error}). Install the provider or fsspec package that "
                    "serves it."
                ) from None

    def stat(self, path: str) -> DataFile | None:
        with _errors(path), suppress(FileNotFoundError):
            self.fs.invalidate_cache()
            info = self.fs.info(self._own(path))
            return self._file(path.rpartition("/")[2], info) if info["type"] == "file" else None
        return None

    def list(self, folder: str, start: str = "") -> Sequence[DataFile]:
        prefix = self._own(folder).rstrip("/") + "/"
        with _errors(folder):
            self.fs.invalidate_cache()
            # By default a folder that cannot be listed is passed over, which would hide its files.
            found = self.fs.find(prefix, detail=True, **self._strict)
            names = [name for name in found if name.startswith(prefix + start)]
            return [self._file(name[len(prefix) :], found[name]) for name in names]

    def may_hold(self, start: str) -> bool:
        with _errors(start):
            self.fs.invalidate_cache()
            return bool(self.fs.exists(self._own(start.rpartition("/")[0])))

    def folders(self, folder: str, prefixes: tuple[str, ...]) -> Sequence[str]:
        with _errors(folder), suppress(FileNotFoundError):
            self.fs.invalidate_cache()
            found = self.fs.ls(self._own(folder), detail=True)
            names = [each["name"].rstrip("/").rpartition("/")[2] for each in found if each["type"] == "directory"]
            return [name for name in names if name.startswith(prefixes)]
        return []

    def read(self, path: str, limit: int) -> bytes:
        with _errors(path), self.fs.open(self._own(path), "rb") as file:
            return bytes(file.read(limit))

    def count_rows(self, path: str, file: DataFile, options: FileFormat) -> int:
        parquet = options.kind_of(path) == "parquet"
        with _errors(path), self.fs.open(self._own(path), "rb") as stream:
            return count_parquet(stream, path) if parquet else self.copies.count_rows(stream, path, options)

    def rows(self, files: Sequence[RowFile], options: FileFormat) -> FileRows:
        own = tuple(replace(file, path=self._own(file.path), content=self.copies.content(file.path)) for file in files)
        return FileRows(own, options, arrow_filesystem(own, self._read_range))

    def _read_range(self, path: str, start: int, stop: int) -> bytes:
        with _errors(path):
            content = bytes(self.fs.cat_file(path, start=start, end=stop))
        if len(content) != stop - start:
            raise SourceError(f"{path} changed while it was read. Run again.")
        return content

    @property
    def _strict(self) -> dict[str, Any]:
        """File systems with a `find` of their own list by prefix, and raise what they meet."""
        return {"on_error": _unless_absent} if type(self.fs).find is fsspec.AbstractFileSystem.find else {}

    def _own(self, location: str) -> str:
        return str(self.fs._strip_protocol(location))

    def _file(self, name: str, info: dict[str, Any]) -> DataFile:
        key = next((each for each in _TIMES if info.get(each) is not None), None)
        time = info[key] if key else self.fs.modified(info["name"])
        if isinstance(time, int | float):
            time = datetime.fromtimestamp(time / 1000 if key == "modificationTime" else time, UTC)
        modified = utc(datetime.fromisoformat(time) if isinstance(time, str) else time)
        tag = next((info[each] for each in _TAGS if info.get(each)), modified.isoformat())
        return DataFile(name, info["size"], modified, str(tag))


def _file_system(root: str, conn_id: str | None) -> Any:
    """A path would keep its file system, and so its connection, for as long as the process lives. So would fsspec."""
    scheme = root.partition(":")[0]
    if has_fs(scheme):
        fs = get_fs(scheme, conn_id)
        fs.clear_instance_cache()
        return fs
    if conn_id:
        # The user may have attached one to this connection.
        return ObjectStoragePath(f"{root}/", conn_id=conn_id).fs
    # No provider serves some schemes that fsspec does, among them hdfs.
    return fsspec.url_to_fs(f"{root}/")[0]


def _unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


@contextmanager
def _errors(location: str) -> Iterator[None]:
    """Each file system raises errors of its own, whose text could hold a signed address."""
    try:
        yield
    except ReadinessError:
        raise
    except Exception as error:
        refused = getattr(error, "code", None) in (401, 403) or str(error).startswith("Forbidden")
        if isinstance(error, PermissionError) or refused:
            raise AccessError(f"Access to {location} is denied. Grant it to the connection's user.") from None
        raise SourceError(f"The look at {location} failed ({type(error).__name__})") from None
