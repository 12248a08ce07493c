"""The common part of a store whose database only keeps the rows. DuckDB reads them back to run the gates."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.engine.staging import write_parquet
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.files.workspace import LocalWorkspace, read_files
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.ports import KnownTypes, Workspace
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import Content, FileRows, Input, RowFile, Rows, SealedRows, TableRows
from airflow_readiness_provider.schema.types import storable
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.places import TablePlaces
from airflow_readiness_provider.sql.store.texts import text_schema, typed_items
from airflow_readiness_provider.sql.store.versions import Part, label


class DownloadingStore(ABC):
    """Stages and reads versions in `NAME__versions`. A subclass moves the rows, and has the ledger and the swap."""

    places: TablePlaces

    def __init__(self, asset: AssetRef, table: str) -> None:
        self.asset, self.name = asset, TableName.parse(table)
        self.versions_table = self.name.beside("versions")

    @abstractmethod
    def upload(self, session: Session, query: str, part: Part) -> int:
        """Write the rows of DuckDB's `query`, and count them. Raises InputError for a value that would change."""

    @abstractmethod
    def unload(self, part: Part) -> Iterator[Sequence[Sequence[object]]]:
        """The rows in batches. DuckDB must read each value's text as that value, and a BLOB comes as bytes."""

    @abstractmethod
    def count(self, part: Part) -> int: ...

    @abstractmethod
    def copy_sealed(self, partition: Partition, version: str, label: str) -> Part:
        """Copy the table that a job has filled into the table of versions, with the partition column."""

    @abstractmethod
    def delete_label(self, key: str, label: str, part: str | None = None) -> None: ...

    def versions(self, key: str) -> list[str]:
        return self.places.all_versions(key)

    def delete(self, key: str, version: str) -> None:
        self.places.delete_version(key, version)

    @contextmanager
    def workspace(self, partition: Partition, inputs: Sequence[Input], known_types: KnownTypes) -> Iterator[Workspace]:
        with Session(self.asset.partitioning.timezone, inputs, known_types, self.asset.hidden_columns) as session:
            yield _Workspace(self, partition, session)

    def check_whole(self, entry: Entry) -> None:
        Part.of(entry).check_count(self.count(Part.of(entry)), self.versions_table)

    def rows(self, entries: Sequence[Entry]) -> TableRows:
        for entry in entries:
            self.check_whole(entry)
        # An empty version may lack the columns that its neighbours have.
        parts = [Part.of(each) for each in entries if each.rows] or [Part.of(entries[-1])]
        return TableRows("", exp.select("*").from_(str(self.name), dialect="duckdb"), lambda: self._read(parts))

    def read(self, entry: Entry, *, quarantined: bool = False) -> pa.RecordBatchReader:
        entry.stored_content(quarantined)
        return self._read([Part.of(entry, quarantined)])

    def download(self, session: Session, part: Part) -> RowFile:
        """The part as a local Parquet file, with its recorded types. Raises LostRowsError unless it is whole."""
        texts, schema = session.scratch / f"{quoting.new_name()}.parquet", text_schema(part.columns)
        with ParquetWriter(texts, schema) as writer:
            for rows in self.unload(part):
                columns = list(map(_texts, zip(*rows, strict=True), part.columns.values()))
                writer.write_batch(pa.record_batch(columns, schema))
        query = f"select {typed_items(part.columns)} from {quoting.literal(str(texts))}"
        count, file = self._to_file(session, f"{part.key}_{part.version}_{part.name}", query)
        texts.unlink()
        part.check_count(count, self.versions_table)
        return file

    def _read(self, parts: Sequence[Part]) -> pa.RecordBatchReader:
        """The reader opens its file at once, so it outlasts the session's folder."""
        with Session("UTC") as session:
            files = FileRows(tuple(self.download(session, each) for each in parts))
            if parts[1:]:
                files = FileRows((self._to_file(session, "all", session.query(files) or "")[1],))
            return read_files(files)

    def _to_file(self, session: Session, name: str, query: str) -> tuple[int, RowFile]:
        path = session.scratch / f"{name}.parquet"
        return write_parquet(session, query, path, f"the rows in {self.versions_table.plain}"), RowFile(str(path))


class _Workspace(LocalWorkspace):
    def __init__(self, store: DownloadingStore, partition: Partition, session: Session) -> None:
        super().__init__(store.asset, partition, session)
        self._store, self._attempt = store, 1

    def stage(self, version: str, rows: Rows) -> Content:
        if not isinstance(rows, SealedRows):
            return super().stage(version, rows)
        self._attempt = self._store.places.next_attempt(self.partition.key, version)
        self.version = label(version, self._attempt)
        part = self._store.copy_sealed(self.partition, version, self.version)
        self.session.define(STAGED, FileRows((self._store.download(self.session, part),)))
        return Content(rows=part.rows, columns=dict(part.columns), attempt=self._attempt)

    def attach(self, entry: Entry) -> None:
        self.session.define(STAGED, FileRows((self._store.download(self.session, Part.of(entry)),)))

    def write(self, query: str, part: str) -> tuple[Content, Path]:
        with reading("the rows to publish"):
            columns = {name: storable(kind) for name, kind in self.session.describe(query).items()}
            empty = Part(self.partition.key, self.version, part, columns)
            count = self._store.upload(self.session, query, empty)
        local = self._store.download(self.session, replace(empty, rows=count))
        return Content(rows=count, columns=columns, attempt=self._attempt), Path(local.path)

    def discard(self, part: str) -> None:
        self._store.delete_label(self.partition.key, self.version, part)


def _texts(values: Sequence[object], kind: str) -> list[str | None]:
    def text(value: object) -> str:
        if isinstance(value, bytes | bytearray):
            return value.hex() if kind == "BLOB" else value.decode()
        return str(value)

    return [None if each is None else text(each) for each in values]
