"""Makes a list of Parquet, CSV or JSON Lines files a query."""

from __future__ import annotations

import shutil
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

import duckdb

from airflow_readiness_provider.engine import quoting
from airflow_readiness_provider.engine.parquet_files import parquet_query
from airflow_readiness_provider.engine.text_files import TextLoader
from airflow_readiness_provider.engine.text_types import declared_types
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.model.rows import FileRows, RowFile


@dataclass(frozen=True)
class FileReader:
    """`scratch` is a folder for temporary files. Errors never show a value of the `hidden` columns."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path
    hidden: frozenset[str] = frozenset()

    def query(self, rows: FileRows, known: dict[str, str]) -> str | None:
        """A query for the rows, or None if there are none and nothing names their columns."""
        kinds = {rows.format.kind_of(file.path) for file in rows.files}
        if len(kinds) > 1:
            raise InputError(f"The files beside {rows.files[0].path} mix {' and '.join(sorted(kinds))}. Keep one kind.")
        try:
            query = parquet_query(self.connection, rows) if "parquet" in kinds else self._text(rows, kinds, known)
        except OSError as error:
            raise InputError(f"Cannot read an input file: {error}. Check the path and its permissions.") from None
        if query:
            return query
        columns = known | declared_types(rows.format)
        nulls = ", ".join(f"null::{kind} as {quoting.name(name)}" for name, kind in columns.items())
        return f"select {nulls} where false" if columns else None

    def _text(self, rows: FileRows, kinds: Set[str], known: dict[str, str]) -> str | None:
        loader = TextLoader(self.connection, self.scratch, self.hidden)
        files = [self._local(file, rows) for file in rows.files]
        try:
            table = (loader.csv if "csv" in kinds else loader.json)(files, rows.format)
            return table.typed(known) if table else None
        except InputError as error:
            message = str(error)
            for copy, file in zip(files, rows.files, strict=True):
                message = message.replace(copy.path, file.path)
            raise InputError(message) from None

    def _local(self, file: RowFile, rows: FileRows) -> RowFile:
        if rows.filesystem is None:
            return file
        copy = self.scratch / quoting.new_name() / file.path.rpartition("/")[2]
        copy.parent.mkdir()
        with rows.filesystem.open_input_stream(file.path, compression=None) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return RowFile(str(copy), file.columns)
