"""A version as Parquet files: writing them, gating exactly them, and reading them back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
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
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.formats.intervals import read_with_durations
from airflow_readiness_provider.formats.parquet_layouts import batches_of, has_intervals, schema_of
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import (
    PASSED,
    QUARANTINE,
    ROWS,
    Content,
    FileRows,
    RowFile,
    Rows,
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
    """Builds one version as Parquet files."""

    def __init__(self, asset: AssetRef, partition: Partition, blobs: Blobs, session: Session) -> None:
        super().__init__(asset, partition, session)
        self._blobs = blobs

    def attach(self, entry: Entry) -> None:
        self.session.define(STAGED, self._blobs.parquet(entry.content.files if entry.content else ()))

    def write(self, query: str, part: str) -> tuple[Content, Path]:
        name = f"{self._folder(part)}/{self.version}.parquet"
        with self._blobs.writing(name, self.session.scratch) as local:
            count = write_parquet(self.session, query, local, f"the rows for {self.asset.id}")
        return Content(rows=count, columns={}, files=(StoredFile(path=name, size=local.stat().st_size),)), local

    def discard(self, part: str) -> None:
        self._blobs.delete_folder(self._folder(part))

    def _folder(self, part: str) -> str:
        """Each part has its own folder, so that a reader who is given one sees nothing else."""
        return f"data/{self.partition.key}/{self.version}/{part}"


def read_files(rows: FileRows) -> pa.RecordBatchReader:
    """All files are opened before the first row is given, so a lost one is an error and not a short result."""
    with _errors():
        files = [ParquetFile(file.path, filesystem=rows.filesystem, pre_buffer=True) for file in rows.files]
    if any(map(has_intervals, files)):
        decoded = _through_duckdb(rows)
        return pa.RecordBatchReader.from_batches(next(decoded).schema, decoded)

    def batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            with _errors(), file:
                yield from batches_of(file)

    return pa.RecordBatchReader.from_batches(schema_of(files[0]), batches())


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
