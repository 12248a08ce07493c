"""What a back end supplies to keep inputs (`Files`) or a store (`Blobs`) in its file system."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.readiness.evidence import (
    DataFile,
)
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, RowFile, StoredFile

Pointer = tuple[int, str]
"""The number of the entry that made a version live, and the text that outside readers get for it."""


class Texts(Protocol):
    """Small named texts, in which a ledger can lie. Every method raises StoreError or AccessError."""

    def read(self, name: str) -> str | None: ...

    def create(self, name: str, text: str) -> bool:
        """Write a whole file only if there is none. Of all writers that try, one alone gets True."""

    def replace(self, name: str, text: str) -> None:
        """Write a whole file, with no promise about order or durability."""

    def folders(self, name: str) -> list[str]: ...

    def files(self, name: str, after: str = "") -> list[str]:
        """The names of the files directly in a folder that sort after `after`, in order."""

    def delete_folder(self, name: str) -> None: ...


class Blobs(Texts, Protocol):
    """The place of a file store: its ledger, its Parquet files and its pointers. Names are relative to the store."""

    def writing(self, name: str, scratch: Path) -> AbstractContextManager[Path]:
        """A local path to write to. The file is durable under `name` once the block ends."""

    def parquet(self, files: Sequence[StoredFile]) -> FileRows:
        """Exactly these files. Raises LostRowsError if one is gone, or has another size or tag."""

    def location(self, name: str) -> str:
        """The path or URL under which a job, and `as_input`, find this name."""

    def make_folder(self, name: str) -> None:
        """Make a folder, if the file system has such a thing."""

    def as_input(self) -> "Files":
        """The file system in which the store lies."""

    def tagged(self, files: Sequence[DataFile]) -> list[StoredFile]:
        """Give each of a job's files the tag that `parquet` checks. Their paths are names."""

    def sync(self, files: Sequence[StoredFile]) -> None:
        """Make a job's files durable."""

    def point(self, key: str, latest: Callable[[], Pointer | None]) -> None:
        """Bring `current/KEY.json` to what `latest` gives, and never to something older than it holds."""


class Catalog(Protocol):
    """Tells query engines where each partition's files lie."""

    @property
    def lists_files(self) -> bool:
        """False if it names only a folder, so that engines would also read a file that appears there later."""

    def follow(self, live: Callable[[], Entry | None]) -> None:
        """Bring one partition to the version that `live` describes, asking it again after each change."""


class Files(Protocol):
    """A file system. Methods raise SourceError for a fault that may pass, and AccessError for one that will not."""

    def stat(self, path: str) -> DataFile | None:
        """The file at `path`, under its own name, or None if there is no file."""

    def list(self, folder: str, start: str = "") -> Sequence[DataFile]:
        """All files at any depth, relative to `folder`, whose paths begin with `start`. That holds no slash."""

    def may_hold(self, start: str) -> bool:
        """False only if no file's whole path begins so."""

    def folders(self, folder: str, prefixes: tuple[str, ...]) -> Sequence[str]:
        """The names of the folders directly in `folder` that start with one of the prefixes."""

    def read(self, path: str, limit: int) -> bytes: ...

    def count_rows(self, path: str, file: DataFile, options: FileFormat) -> int:
        """Raises InputError if the file is not whole."""

    def rows(self, files: Sequence[RowFile], options: FileFormat) -> FileRows: ...
