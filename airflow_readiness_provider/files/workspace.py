"""A version as Parquet files: writing them, gating exactly them, and reading them back."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile
from sqlglot import exp

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.engine.staging import split_queries, staging_query, write_parquet
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.expressions.terms import STAGED, Measured, Term
from airflow_readiness_provider.files.jobs import job_folder, sealed_files, stored_rows
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.formats.intervals import read_with_durations
from airflow_readiness_provider.formats.parquet_layouts import batches_of, has_intervals, layout_of, schema_of
from airflow_readiness_provider.gates.built_in import added_key_type
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.paths import folder_columns
from airflow_readiness_provider.schema.formats import FileFormat, has_known_ending
from airflow_readiness_provider.schema.rows import (
    PASSED,
    QUARANTINE,
    ROWS,
    Content,
    FileRows,
    RowFile,
    Rows,
    SealedRows,
    StoredFile,
)


class LocalWorkspace(ABC):
    """A workspace whose gates run in DuckDB, on a local Parquet file of exactly what the store holds."""

    def __init__(self, asset: AssetRef, partition: Partition, session: Session) -> None:
        self.asset, self.partition, self.session = asset, partition, session
        self.version = ""

    @abstractmethod
    def write(self, query: str, part: str) -> tuple[Content, Path]:
        """Store the rows of DuckDB's `query` as this part of the version. Gives what was stored, and a local copy."""

    @abstractmethod
    def discard(self, part: str) -> None: ...

    def columns(self, table: str) -> Mapping[str, str]:
        return self.session.columns(table)

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        return self.session.fetch(query)

    def shortcuts(self, table: str, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        return self.session.shortcuts(table, terms)

    def stage(self, version: str, rows: Rows) -> Content:
        self.version = version
        return self._stage(staging_query(self.session, self.asset, self.partition, rows), ROWS)

    def quarantine(self, conditions: Mapping[str, exp.Expr]) -> Content:
        self.session.load(STAGED)
        good, bad = (query.sql("duckdb") for query in split_queries(conditions))
        aside, _ = self.write(bad, QUARANTINE)
        content = self._stage(good, PASSED)
        self.discard(ROWS)
        return content.model_copy(update={"quarantined": aside.rows, "quarantine_files": aside.files})

    def _stage(self, query: str, part: str) -> Content:
        content, local = self.write(query, part)
        self.session.define(STAGED, FileRows((RowFile(str(local)),)))
        return content.model_copy(update={"columns": content.columns or dict(self.columns(STAGED))})


class FileWorkspace(LocalWorkspace):
    """Builds one version as Parquet files.

    :param in_place: whether a job's files may be served where they lie
    """

    def __init__(self, asset: AssetRef, partition: Partition, blobs: Blobs, session: Session, in_place: bool) -> None:
        super().__init__(asset, partition, session)
        self._blobs, self._in_place = blobs, in_place
        self._try = ""

    def attach(self, entry: Entry) -> None:
        rows = stored_rows(self._blobs, [(entry.partition, entry.content)] if entry.content else [])
        if rows.files:
            self.session.define_lazily(STAGED, self.session.open_lazily(rows))
        else:
            self.session.define(STAGED, rows)

    def stage(self, version: str, rows: Rows) -> Content:
        if not isinstance(rows, SealedRows):
            return super().stage(version, rows)
        # Another try may be publishing the same version, so each writes to folders of its own.
        self.version, self._try = version, f"-{uuid.uuid4().hex[:8]}"
        sealed = sealed_files(self._blobs, self.partition.key, version)
        written = self._written(sealed)
        self._check_zone(written)
        if self._in_place and (adopted := self._adopt(sealed, written)):
            return adopted
        try:
            content = super().stage(version, written)
        except InputError as error:
            if "format." not in str(error):
                raise
            raise InputError(
                f"{error} A job's files have no `format`: declare the column in asset.columns, or have the job write "
                "all columns into Parquet files, without name=value folders."
            ) from None
        # They must not have changed while they were converted.
        self._blobs.parquet(sealed)
        return content

    def _written(self, sealed: Sequence[StoredFile]) -> FileRows:
        """The job's files as an input. Those without an ending are Parquet, as Hive and Athena write it."""
        rows, folder = self._blobs.parquet(sealed), job_folder(self.partition.key, self.version)
        names = [file.path.removeprefix(f"{folder}/") for file in sealed]
        files = (replace(file, columns=folder_columns(name)) for file, name in zip(rows.files, names, strict=True))
        kinds = {FileFormat().kind_of(name) for name in names if has_known_ending(name)}
        options = FileFormat(kind="parquet") if kinds <= {"parquet"} else FileFormat()
        return replace(rows, files=tuple(files), format=options)

    def _check_zone(self, written: FileRows) -> None:
        """Spark's INT96 holds UTC and Impala's local time, and the file does not say which."""
        partitioning, name = self.asset.partitioning, self.asset.partition_column
        if not written.files or written.format.kind != "parquet" or not partitioning.partitioned:
            return
        if not any(
            each.astimezone(partitioning.zone).utcoffset() for each in (self.partition.start, self.partition.end)
        ):
            return
        first = written.files[0].path
        with suppress(pa.ArrowInvalid), ParquetFile(first, filesystem=written.filesystem) as file:
            if any(each.physical_type == "INT96" and each.path.lower() == name.lower() for each in file.schema):
                raise InputError(
                    f"The partition column '{name}' of {first} is INT96, which does not say in which zone its times "
                    f"are, so the days of {partitioning.timezone} cannot be told apart. Have Spark write with "
                    "spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS."
                )

    def _adopt(self, sealed: tuple[StoredFile, ...], written: FileRows) -> Content | None:
        """Make the job's own files the table `staged`, unless a reader of just these files would miss something."""
        if not written.files or written.format.kind != "parquet":
            return None
        files = self.session.open_lazily(written)
        layout = files.common_layout()
        if layout is None:
            return None
        own, column = {name.lower() for name in layout.schema.names}, self.asset.partition_column
        implied = {(name.lower(), value) for file in written.files for name, value in file.columns}
        if any(name not in own and (name, value) != (column.lower(), self.partition.key) for name, value in implied):
            return None
        constant = None
        if self.asset.partitioning.partitioned and column.lower() not in own:
            constant = (column, self.partition.key, added_key_type(self.asset))
        elif any(name not in own for name, _ in implied):
            return None
        # The disk writes while the gates run.
        self.session.meanwhile(partial(self._blobs.sync, sealed))
        self.session.define_lazily(STAGED, files.with_constant(constant))
        key_column = column if constant else None
        return Content(rows=files.rows, columns=dict(self.columns(STAGED)), files=sealed, key_column=key_column)

    def quarantine(self, conditions: Mapping[str, exp.Expr]) -> Content:
        content = super().quarantine(conditions)
        if self._try:
            self._blobs.parquet(sealed_files(self._blobs, self.partition.key, self.version))
        return content

    def write(self, query: str, part: str) -> tuple[Content, Path]:
        name = f"{self._folder(part)}/{self.version}.parquet"
        with self._blobs.writing(name, self.session.scratch) as local:
            count = write_parquet(self.session, query, local, f"the rows for {self.asset.id}")
        return Content(rows=count, columns={}, files=(StoredFile(path=name, size=local.stat().st_size),)), local

    def discard(self, part: str) -> None:
        self._blobs.delete_folder(self._folder(part))

    def _folder(self, part: str) -> str:
        """Each part has its own folder, so that a reader who is given one sees nothing else."""
        return f"data/{self.partition.key}/{self.version}/{part}{self._try}"


def read_files(rows: FileRows) -> pa.RecordBatchReader:
    """The rows of files that have one layout. A file that is lost meanwhile is an error, and not a short result."""
    first = rows.files[0]
    with _errors():
        file = ParquetFile(first.path, filesystem=rows.filesystem, pre_buffer=True)
        unit = "ns"
        if any(column.physical_type == "INT96" for column in file.schema):
            unit = layout_of(first.path, rows.filesystem, first.path)[0].int96_unit
        open_file = partial(ParquetFile, filesystem=rows.filesystem, pre_buffer=True, coerce_int96_timestamp_unit=unit)
        if unit != "ns":
            file = open_file(first.path)
    if has_intervals(file):
        decoded = _through_duckdb(rows)
        return pa.RecordBatchReader.from_batches(next(decoded).schema, decoded)
    schema, key = schema_of(file), None
    if first.constant:
        name, text, kind = first.constant
        key = pa.scalar(text).cast(pa.date32() if kind == "DATE" else pa.string())
        schema = schema.append(pa.field(name, key.type))

    def batches() -> Iterator[pa.RecordBatch]:
        with _errors():
            for each in chain([file], (open_file(other.path) for other in rows.files[1:])):
                with each:
                    for batch in batches_of(each):
                        added = [] if key is None else [pa.repeat(key, batch.num_rows)]
                        yield pa.record_batch([*batch.columns, *added], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _through_duckdb(rows: FileRows) -> Iterator[pa.RecordBatch]:
    """Arrow takes Parquet's own INTERVAL for twelve bytes. The first batch is empty, and tells the schema."""

    with _errors(), Session("UTC") as session, reading("the stored rows"):
        session.define("stored", rows)
        batches = read_with_durations(session.connection, "stored", session.columns("stored"))
        yield pa.RecordBatch.from_pylist([], batches.schema)
        yield from batches


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, InputError) as error:
        raise StoreError(f"A file of this version cannot be read: {error}. Read again, or publish again.") from None
