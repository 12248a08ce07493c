"""What a table format supplies, so that its table can follow the ledger."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from re import Pattern
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pyarrow

    from airflow_readiness_provider.files.tables.columns import TypeRules

OWNER = "readiness.asset"
"""The table property that names the asset. A table without it is someone else's, and is never written."""

KEY_COLUMN = "_readiness_partition"
"""Holds the key as text, in a table whose own partition column has several values in one partition."""

PartitionValue = date | str | None
"""A partition's value in the column by which the table is partitioned. None in a table without partitions."""


@dataclass(frozen=True)
class S3Access:
    """What a library with a client of its own needs to reach the store's bucket.

    :param endpoint: None for Amazon S3 itself
    :param arguments: what the connection adds to each request, under boto3's names
    """

    key: str = field(repr=False)
    secret: str = field(repr=False)
    token: str | None = field(repr=False)
    region: str
    endpoint: str | None
    arguments: Mapping[str, object]

    @property
    def secrets(self) -> list[str]:
        return [each for each in (self.key, self.secret, self.token) if each]


Access = Callable[[], S3Access | None]
"""Gives keys that are valid now, or None for a folder."""


@dataclass(frozen=True)
class Bounds:
    """The least and the greatest value of a column that has no NULL: integers, days or microseconds."""

    column: str
    low: int
    high: int


@dataclass(frozen=True)
class TableFile:
    """A file to list in a table. `name` is relative to the store."""

    name: str
    size: int
    rows: int
    bounds: Bounds | None


@dataclass(frozen=True)
class ListedFile:
    """A file that a table lists.

    :param name: relative to the store, or None for a file outside of it
    :param rows: how many rows readers get from it, if that is known
    """

    name: str | None
    rows: int | None


class Snapshot(Protocol):
    """A table as it was when it was loaded."""

    @property
    def schema(self) -> pyarrow.Schema: ...

    @property
    def partitioned_by(self) -> list[str]: ...

    def shown(self, key: str) -> int:
        """The number of the entry that the partition was last brought to, or 0."""

    def files(self, value: PartitionValue) -> list[ListedFile]: ...

    def extend(self, columns: pyarrow.Schema) -> None:
        """Add these columns, or widen them to these types. Raises LostRaceError if the table has changed."""

    def replace(self, key: str, value: PartitionValue, number: int, files: Sequence[TableFile]) -> None:
        """In one commit, make these files all of the partition. Raises LostRaceError if the table has changed."""


class TableFormat(Protocol):
    """One store's table. As text, it is the table's name for messages."""

    @property
    def rules(self) -> TypeRules: ...

    @property
    def bad_in_names(self) -> Pattern[str]:
        """The characters with which one of its readers cannot open a file."""

    def load(self) -> Snapshot | None:
        """None if there is no table. Raises ContractError for a table that is not this store's to write."""

    def create(self, schema: pyarrow.Schema, partitioned_by: list[str]) -> None:
        """Make the table, without rows. Raises LostRaceError if there is one."""

    def expire_snapshots(self, older_than: timedelta) -> None: ...
