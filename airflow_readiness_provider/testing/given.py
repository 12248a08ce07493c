"""Rows that a test gives, as the inputs of a publish."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.contract.documents import locate
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.finding import files_at
from airflow_readiness_provider.readiness.evidence import Data, Evidence, Manifest
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, FrameRows, RowFile, StoredRows, TableRows
from airflow_readiness_provider.sources.rows import Frame

RowsLike = Sequence[Mapping[str, Any]] | Frame | str | os.PathLike[str]
"""A list of dicts, a frame, or the path of a local file or folder."""

_VERSION = "given"
# No `freshness` finds this too old.
_WRITTEN = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class GivenSource:
    """A source whose whole window is proven complete, and holds these rows."""

    given: StoredRows
    count: int

    @classmethod
    def of(cls, name: str, rows: RowsLike, options: FileFormat, zone: str, time_column: str | None) -> "GivenSource":
        """Read the rows of `name`. `options` apply to files, and their `types` also to dicts."""
        with Session(zone) as session, reading(f"'{name}'"):
            if isinstance(rows, str | os.PathLike):
                files = local_files(rows, options)
                query = session.query(files, name)
                count = session.connection.execute(f"select count(*) from ({query})").fetchall()[0][0] if query else 0
                return cls(files, count)
            if isinstance(rows, Sequence) and not rows:
                return cls(FileRows((), FileFormat(types=options.types)), 0)
            if rows is None or isinstance(rows, Sequence | Mapping):
                query = _dicts_query(session, name, rows, options.types, time_column)
            else:
                query = session.query(FrameRows(rows), name)
            # A frame may be a stream, which can be read only once.
            table = session.stream(query or "").read_all()
        return cls(TableRows("", exp.select("*").from_(exp.table_(name)), table.to_reader), table.num_rows)

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        # Only the sum of the counts matters to a publish, so the first partition has all the rows.
        counts = [self.count] + [0] * (len(wanted) - 1)
        return [
            Evidence(Manifest(each.key, "COMPLETE", _VERSION, count, written=_WRITTEN), Data(count), _VERSION)
            for each, count in zip(wanted, counts, strict=True)
        ]

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        return [_VERSION] * len(wanted)

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> StoredRows:
        return self.given


def local_files(path: str | os.PathLike[str], options: FileFormat) -> FileRows:
    """A file, a folder or a pattern. A relative path is also looked for beside the test."""
    return files_at(LocalFiles(), str(locate(Path(path)).absolute()), options)


def _dicts_query(session: Session, name: str, rows: Any, types: Mapping[str, str], time_column: str | None) -> str:
    """Values keep their Python types. Those of a declared column, and times as text, are read as a file's would be."""
    if not isinstance(rows, Sequence) or not all(map(_is_row, rows)):
        raise InputError(
            f"The rows of '{name}' are no list of dicts. Write [{{'id': 1}}, …], or give a frame or a file."
        )
    names = dict.fromkeys(key for row in rows for key in row)
    columns = {key: [row.get(key) for row in rows] for key in names}
    declared = {key.lower(): kind for key, kind in types.items()}
    as_text = []
    for key, values in columns.items():
        is_time_as_text = key.lower() == (time_column or "").lower() and str in map(type, values)
        has_text_form = not any(isinstance(value, bytes | timedelta) for value in values)
        if has_text_form and (key.lower() in declared or is_time_as_text):
            as_text.append(key)
    queries = []
    if as_text:
        path = session.scratch / "given.jsonl"
        path.write_text("\n".join(json.dumps({key: row.get(key) for key in as_text}, default=str) for row in rows))
        options = FileFormat(types={key: declared[key.lower()] for key in as_text if key.lower() in declared})
        try:
            queries.append(session.query(FileRows((RowFile(str(path)),), options), name))
        except InputError as error:
            raise InputError(str(error).replace(str(path), f"'{name}'")) from None
    if typed := {key: _array(name, key, values) for key, values in columns.items() if key not in as_text}:
        queries.append(session.query(FrameRows(pa.table(typed)), name))
    tables = " positional join ".join(f"({query})" for query in queries)
    return f"select {', '.join(map(quoting.name, names))} from {tables}"


def _is_row(row: object) -> bool:
    return isinstance(row, Mapping) and bool(row) and all(isinstance(key, str) for key in row)


def _array(name: str, column: str, values: list[Any]) -> pa.Array:
    # Arrow would bend later values to the first one's type: a time to its date, or one without a zone to UTC.
    kinds = {_kind(value) for value in values if value is not None}
    try:
        if kinds == {UUID}:
            # An older Arrow does not know this type of Python's.
            return pa.array([value and value.bytes for value in values], pa.binary(16)).cast(pa.uuid())
        if len(kinds) <= 1:
            return pa.array(values)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    raise InputError(
        f"Column '{column}' of '{name}' holds values that no one type can keep unchanged. Make them alike, or give an "
        "Arrow table."
    )


def _kind(value: object) -> object:
    if isinstance(value, datetime):
        return datetime, value.tzinfo is None
    return float if type(value) is int else type(value)
