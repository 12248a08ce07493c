"""Descriptions of rows that an engine can read. Making one reads nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider.models import Record
from airflow_readiness_provider.schema.formats import FileFormat

if TYPE_CHECKING:
    import pyarrow
    from sqlglot import exp

# The name under which the ledger keeps the column types of `source=` files. No input can have it.
SOURCE = "(source)"
# The column in which a quarantined row names the gates that set it aside.
FAILED_GATES = "_failed_gates"
# A version's rows are staged as one part. A quarantine replaces that part by the other two.
ROWS, PASSED, QUARANTINE = "rows", "passed", "quarantine"


@dataclass(frozen=True)
class RowFile:
    """A file of rows.

    `columns` holds the values that `name=value` folders give to all its rows, and `size` its bytes, where known.
    `content` gives the bytes of a remote file with fewer requests than its file system would make. `constant` is a
    column that the file lacks, as its name, the text of its one value, and its type. A remote file with a `tag` is
    read only while it has that tag.
    """

    path: str
    columns: tuple[tuple[str, str], ...] = ()
    size: int | None = None
    content: Callable[[], Iterator[bytes]] | None = field(default=None, compare=False)
    constant: tuple[str, str, str] | None = None
    tag: str | None = None


@dataclass(frozen=True)
class FileRows:
    """Exactly these files: local ones or, with `filesystem`, paths on that pyarrow file system.

    `tied` is false when only the partition column can show that the rows belong to the partition.
    """

    files: tuple[RowFile, ...]
    format: FileFormat = field(default_factory=FileFormat)
    filesystem: Any = None
    tied: bool = True


@dataclass(frozen=True)
class FrameRows:
    """An Arrow table or reader, a pandas or Polars frame, or a DuckDB relation."""

    frame: object


@dataclass(frozen=True)
class TableRows:
    """Rows in a database. A store on the same connection runs `query` in place; any other calls `fetch`.

    Nothing checks afterwards that `changing` rows stayed as they were, so they must be read only once.
    """

    conn_id: str
    query: exp.Query
    fetch: Callable[[], pyarrow.RecordBatchReader]
    changing: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class QueryRows:
    """The result of a query in DuckDB's dialect, whose tables are the inputs.

    `native` SQL is in the dialect of the store's database instead. Only a table store's workspace gets such.
    """

    sql: str
    native: bool = False


@dataclass(frozen=True)
class BuiltRows:
    """The frame that a function returns, given the inputs as DuckDB relations by name."""

    build: Callable[[Mapping[str, Any]], object]


@dataclass(frozen=True)
class SealedRows:
    """What a job wrote to the place of the version that is being staged. Only the store's workspace can read it."""


StoredRows = FileRows | TableRows
Rows = StoredRows | FrameRows | QueryRows | BuiltRows | SealedRows


@dataclass(frozen=True)
class Clip:
    """Keeps the rows with `column` in [start, end). Times without a zone are read in `timezone`.

    A date is a day in `output_timezone`, if that is given.
    """

    column: str
    start: datetime
    end: datetime
    timezone: str
    output_timezone: str | None = None


@dataclass(frozen=True)
class Input:
    """A pinned input as a table. A `reference` is visible to gates only. `proven` is its row count, if known."""

    name: str
    rows: StoredRows
    clip: Clip | None = None
    reference: bool = False
    proven: int | None = None


class StoredFile(Record):
    """A file of a version. `path` is relative to the store.

    A file that a job wrote has a `tag`, which changes whenever its content does.
    """

    path: str
    size: int
    tag: str | None = None


class Content(Record):
    """The rows of a version, as staged. `files` is empty in stores that hold tables.

    `key_column` names the partition column if the files lack it. Every row then has the partition's key there.
    A table store copies a job's rows anew for each `attempt` to publish them. `own_types` has the types that the
    columns had in the database, where a job or native SQL wrote them. If a script started from the partition's rows
    in a real table, `replaces` is their fingerprint.
    """

    rows: int
    columns: dict[str, str]
    files: tuple[StoredFile, ...] = ()
    key_column: str | None = None
    quarantined: int = 0
    quarantine_files: tuple[StoredFile, ...] = ()
    attempt: int = 1
    own_types: dict[str, str] | None = None
    replaces: str | None = None
