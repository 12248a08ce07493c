"""What a table format supplies, so that its tables can be inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Protocol

from airflow_readiness_provider.errors import AccessError

if TYPE_CHECKING:
    import pyarrow

    from airflow_readiness_provider.files.lakes.filters import Bounds, Filter


class NoTableError(AccessError):
    """There is no table of this format at the place."""


class UnfitError(AccessError):
    """The table's columns do not say which rows belong to a partition."""


@dataclass(frozen=True)
class Commit:
    """The commit that made a version. One that `compacts` says that it moved rows, and changed none."""

    time: datetime
    compacts: bool


@dataclass(frozen=True)
class FileList:
    """A version's data files, as arrays of one length.

    :param names: a name changes when rows of the file are deleted
    :param rows: how many a reader gets; NULL where only reading tells
    :param bounds: for each column that was asked for
    """

    names: pyarrow.Array
    rows: pyarrow.Array
    sizes: pyarrow.Array
    bounds: dict[str, Bounds]


class Version(Protocol):
    """A table as one commit left it. Methods raise GoneError if what they need has been cleaned up."""

    @property
    def id(self) -> int:
        """Delta's version, or Iceberg's snapshot id."""

    @property
    def schema(self) -> pyarrow.Schema: ...

    @property
    def column_ids(self) -> Mapping[str, str]:
        """By name, in the columns' order. A column keeps its id when it is renamed, and a new one has another."""

    @property
    def partitioned_by(self) -> list[str]:
        """The columns by whose values, or by whose hours, days, months or years, files are set apart."""

    @property
    def lineage(self) -> Sequence[int]:
        """The ids of the versions that led to this one, and its own, oldest first. The oldest may be gone."""

    def files(self, wanted: Filter) -> FileList:
        """At least the files that may have wanted rows, with the bounds of the filter's columns."""

    def sample(self, column: str) -> pyarrow.Array:
        """The column's least value in each of some files, whichever are cheap to get."""

    def read(self, wanted: Filter, columns: Sequence[str]) -> Iterator[pyarrow.RecordBatch]:
        """These columns of at least the wanted rows, in the types of `schema`."""


class LakeTable(Protocol):
    """A table that is only read. As text, it is its name for messages. Methods raise SourceError or AccessError."""

    def latest(self) -> Version | None:
        """The same object while there is no new commit, and None before the first. Raises NoTableError."""

    def at(self, version: int) -> Version:
        """A version that is no newer than the last `latest`. Raises GoneError."""

    def commit(self, version: int) -> Commit: ...

    def past_column_ids(self, version: int) -> list[Mapping[str, str]]:
        """The `column_ids` of earlier versions, among them those of this one if the table still knows them."""
