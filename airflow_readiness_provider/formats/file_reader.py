"""Makes a list of Parquet, CSV or JSON Lines files a query."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import duckdb

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.formats.counting import as_text
from airflow_readiness_provider.formats.file_sets import download
from airflow_readiness_provider.formats.parquet_files import parquet_query
from airflow_readiness_provider.formats.text_files import TextLoader
from airflow_readiness_provider.formats.text_types import declared_types
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.schema.rows import FileRows, RowFile

# Ends the name under which the type of a folder's column is remembered for Parquet, whose other columns are not.
_FOLDER = "="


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
        copies: dict[RowFile, Path] = {}
        loader = TextLoader(self.connection, self.scratch, self.hidden, rows.format, partial(self._open, rows, copies))
        try:
            if "parquet" in kinds:
                return parquet_query(self.connection, rows, partial(_type_folders, loader, known))
            table = loader.csv(rows.files) if "csv" in kinds else loader.json(rows.files)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
                raise StoreError(f"Cannot write to disk: {error}. Free some space, then run again.") from None
            raise InputError(f"Cannot read an input file: {error}. Check the path and its permissions.") from None
        finally:
            for copy in copies.values():
                copy.unlink(missing_ok=True)
        if table is None:
            columns = {name: kind for name, kind in known.items() if not name.endswith(_FOLDER)}
            columns |= declared_types(rows.format)
            nulls = ", ".join(f"null::{kind} as {quoting.name(name)}" for name, kind in columns.items())
            return f"select {nulls} where false" if columns else None
        present = {name.lower() for name in table.columns}
        if absent := next((name for name in rows.format.types if name.lower() not in present), None):
            raise InputError(f"format.types names '{absent}', which the files lack. {suggest(absent, table.columns)}")
        return f"select {_items(table.typed(known))} from {table.table}"

    @contextmanager
    def _open(self, rows: FileRows, copies: dict[RowFile, Path], file: RowFile) -> Iterator[IO[str]]:
        if rows.filesystem is not None and file not in copies:
            copies[file] = self.scratch / quoting.new_name()
            download(file, rows.filesystem, copies[file])
        with open(copies.get(file, file.path), "rb") as raw, as_text(raw, file.path, rows.format.encoding) as text:
            yield text


def _type_folders(loader: TextLoader, known: dict[str, str], query: str, files: Sequence[RowFile]) -> str:
    """Gives the columns that folders add to Parquet files the types that they would have beside CSV files."""
    if not any(file.columns for file in files):
        return query
    table = loader.folders(files)
    earlier = known | {name.removesuffix(_FOLDER): kind for name, kind in known.items() if name.endswith(_FOLDER)}
    columns = table.typed(earlier)
    known |= {name + _FOLDER: earlier[name] for name in columns if name in earlier}
    return f"select * replace ({_items(columns)}) from ({query})"


def _items(columns: dict[str, str]) -> str:
    return ", ".join(f"{value} as {quoting.name(name)}" for name, value in columns.items())
