"""Makes a list of Parquet, CSV or JSON Lines files a query."""

from __future__ import annotations

import codecs
import re
import shutil
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from airflow_readiness_provider.engine import quoting
from airflow_readiness_provider.engine.counting import count_rows, not_parquet
from airflow_readiness_provider.engine.csv_layout import MAX_FIELD, Layout, layout_of, open_text
from airflow_readiness_provider.engine.text_types import ORIGIN, TextTable, declared_types
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.gates.schema import family, is_numeric
from airflow_readiness_provider.model.formats import FileFormat
from airflow_readiness_provider.model.rows import FileRows, RowFile

_SCALARS = ("integer", "float", "text", "boolean", "date", "timestamp", "timestamptz", "json", "uuid", "time")


def new_name() -> str:
    return f"_readiness_{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class FileReader:
    """`scratch` is a folder for temporary files. Errors never show a value of the `hidden` columns."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path
    hidden: frozenset[str] = frozenset()

    def query(self, rows: FileRows, known: dict[str, str]) -> str | None:
        """A query for the rows, or None if there are none and nothing names their columns."""
        try:
            kinds = {rows.format.kind_of(file.path) for file in rows.files}
            if len(kinds) > 1:
                raise InputError(
                    f"The files beside {rows.files[0].path} mix {' and '.join(sorted(kinds))}. Keep one kind."
                )
            if kinds == {"parquet"}:
                return self._parquet(rows)
            files = [self._local(file, rows) for file in rows.files]
            table = self._csv(files, rows.format) if kinds == {"csv"} else self._json(files, rows.format)
        except OSError as error:
            raise InputError(f"Cannot read an input file: {error}. Check the path and its permissions.") from None
        if table:
            return table.typed(known)
        columns = known | declared_types(rows.format)
        nulls = ", ".join(f"null::{kind} as {quoting.name(name)}" for name, kind in columns.items())
        return f"select {nulls} where false" if columns else None

    def _local(self, file: RowFile, rows: FileRows) -> RowFile:
        if rows.filesystem is None:
            return file
        copy = self.scratch / new_name() / file.path.rpartition("/")[2]
        copy.parent.mkdir()
        with rows.filesystem.open_input_stream(file.path, compression=None) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return RowFile(str(copy), file.columns)

    def _parquet(self, rows: FileRows) -> str:
        footers = {file.path: _footer(file.path, rows) for file in rows.files}
        _check_columns((path, footer.schema.names) for path, footer in footers.items())
        parts = []
        for (folders, schema), group in groupby(rows.files, lambda file: (file.columns, footers[file.path].schema)):
            paths = [file.path for file in group]
            # Other writers leave NaN out of a column's bounds, by which DuckDB would then skip the rows that hold it.
            nan = not all(footers[path].own for path in paths)
            source = f"read_parquet({quoting.paths(paths)}, hive_partitioning = false, can_have_nan = {nan})"
            if rows.filesystem is not None:
                from pyarrow.dataset import dataset

                self.connection.register(
                    source := new_name(), dataset(paths, format="parquet", filesystem=rows.filesystem)
                )
            parts.append((paths[0], schema, f"select *{_folder_columns(folders, schema.names)} from {source}"))
        if parts[1:]:
            self._check_types(parts)
        return " union all by name ".join(query for _, _, query in parts)

    def _check_types(self, parts: Sequence[tuple[str, pa.Schema, str]]) -> None:
        """DuckDB would turn a column that is a number in one file and text in another into text."""
        seen: dict[str, tuple[str, str]] = {}
        for path, schema, query in parts:
            nulls = {field.name for field in schema if pa.types.is_null(field.type)}
            for name, kind, *_ in self.connection.execute(f"describe {query}").fetchall():
                if name in nulls:
                    continue
                first, other = seen.setdefault(name.lower(), (kind, path))
                if family(first) != family(kind) and not (is_numeric(first) and is_numeric(kind)):
                    raise InputError(f"Column '{name}' is {first} in {other} and {kind} in {path}. Write both alike.")

    def _csv(self, files: Sequence[RowFile], options: FileFormat) -> TextTable | None:
        layouts = {file: layout for file in files if (layout := layout_of(file.path, options)).names}
        if not layouts:
            return None
        _check_columns((file.path, layout.names) for file, layout in layouts.items())
        names = _union([*filter(None, layout.names), *dict(file.columns)] for file, layout in layouts.items())
        table = new_name()
        self.connection.execute(
            f"create table {table} ({', '.join(f'{quoting.name(n)} varchar' for n in (*names, ORIGIN))})"
        )
        for file, layout in layouts.items():
            if layout.rows:
                self._load_csv(table, file, layout, options)
        commas = any(layout.delimiter != ";" for layout in layouts.values())
        return TextTable(self.connection, table, names, names, options, comma_separated=commas, hidden=self.hidden)

    def _load_csv(self, table: str, file: RowFile, layout: Layout, options: FileFormat) -> None:
        fields = [f"f{index}" for index in range(len(layout.names))]
        self.connection.register(raw := new_name(), _open_csv(file.path, layout, options, fields))
        items = [
            f"{f'ltrim({field})' if layout.spaced else field} as {quoting.name(name)}"
            for field, name in zip(fields, layout.names, strict=True)
            if name
        ]
        unnamed = [field for field, name in zip(fields, layout.names, strict=True) if not name]
        lost = (
            f"case when trim(concat({', '.join(unnamed)})) <> '' then error('unnamed column') else true end"
            if unnamed
            else "true"
        )
        try:
            (loaded,) = self.connection.execute(
                f"insert into {table} by name select {', '.join(items)}{_folder_columns(file.columns, layout.names)}, "
                f"{quoting.literal(file.path)} as {ORIGIN} from {raw} "
                f"where regexp_matches(concat({', '.join(fields)}), '\\S') and {lost}"
            ).fetchall()[0]
        except duckdb.InvalidInputException as error:
            if "unnamed column" not in str(error):
                raise
            raise InputError(f"{file.path} has values in a column that the header does not name. Name it.") from None
        if loaded != layout.rows:
            raise InputError(f"{file.path} gave {loaded:,} rows after {layout.rows:,} were counted. Check its quotes.")

    def _json(self, files: Sequence[RowFile], options: FileFormat) -> TextTable | None:
        files = [self._plain_lines(file) for file in files if count_rows(file.path, options)]
        if not files:
            return None
        common = f"format = 'newline_delimited', hive_partitioning = false, maximum_object_size = {MAX_FIELD}"
        whole = (
            "sample_size = -1, union_by_name = true, records = true, "
            "map_inference_threshold = -1, field_appearance_threshold = 0"
        )
        described = self.connection.execute(
            f"describe from read_json({quoting.paths(f.path for f in files)}, {common}, {whole})"
        )
        found = {row[0]: row[1] for row in described.fetchall()}
        text = [name for name, kind in found.items() if family(kind) in _SCALARS or kind == '"NULL"']
        kinds = ", ".join(
            f"{quoting.literal(n)}: {quoting.literal('VARCHAR' if n in text else k)}" for n, k in found.items()
        )
        parts = (
            f"select *{_folder_columns(file.columns, found)}, {quoting.literal(file.path)} as {ORIGIN} "
            f"from read_json({quoting.paths([file.path])}, {common}, columns = {{{kinds}}})"
            for file in files
        )
        self.connection.execute(f"create table {(table := new_name())} as {' union all by name '.join(parts)}")
        names = _union([*found, *dict(file.columns)] for file in files)
        strings = frozenset(name for name, kind in found.items() if family(kind) in ("text", "uuid", "time"))
        untyped = tuple(name for name in names if name in text or name not in found)
        return TextTable(self.connection, table, names, untyped, options, strings, hidden=self.hidden)

    def _plain_lines(self, file: RowFile) -> RowFile:
        """DuckDB's JSON reader refuses a byte order mark, and lines that end in a bare carriage return."""
        with open(file.path, "rb") as raw:
            start = raw.read(65_536)
        if not start.startswith(codecs.BOM_UTF8) and not (start.startswith(b"{") and re.search(rb"\r[^\n]", start)):
            return file
        copy = self.scratch / f"{new_name()}-{Path(file.path).name}"
        with open_text(file.path) as source, copy.open("w", encoding="utf-8") as target:
            target.writelines(line.rstrip() + "\n" for line in source)
        return RowFile(str(copy), file.columns)


def _open_csv(path: str, layout: Layout, options: FileFormat, fields: Sequence[str]) -> pa.RecordBatchReader:
    """Every field as text. `layout_of` has refused each ragged row that holds anything, so the rest are blank."""
    return pyarrow.csv.open_csv(
        pa.input_stream(path, compression="gzip" if path.lower().endswith(".gz") else None),
        pyarrow.csv.ReadOptions(
            column_names=fields, skip_rows=layout.skip, encoding=options.encoding, block_size=MAX_FIELD
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=lambda row: "skip"
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(fields, pa.string())),
    )


class _Footer(NamedTuple):
    schema: pa.Schema
    own: bool
    """Whether DuckDB wrote the file."""


def _footer(path: str, rows: FileRows) -> _Footer:
    try:
        found = pyarrow.parquet.read_metadata(path, filesystem=rows.filesystem)
        return _Footer(found.schema.to_arrow_schema().remove_metadata(), found.created_by.startswith("DuckDB"))
    except pa.ArrowInvalid:
        raise not_parquet(path) from None


def _check_columns(files: Iterable[tuple[str, Sequence[str]]]) -> None:
    """A later file may add columns. One that lacks a column would fill it with NULLs unnoticed."""
    seen: dict[str, str] = {}
    for path, names in files:
        own = {name.lower() for name in names if name}
        if lacking := next((name for name in seen if name not in own), None):
            raise InputError(f"{path} lacks the column '{lacking}', which {seen[lacking]} has. Write both alike.")
        seen = dict.fromkeys(sorted(own), path) | seen


def _union(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in (name for names in lists for name in names):
        first.setdefault(name.lower(), name)
    return tuple(first.values())


def _folder_columns(folders: Sequence[tuple[str, str]], own: Iterable[str]) -> str:
    """A value in the rows outranks the name of a folder."""
    present = {name.lower() for name in own}
    return "".join(
        f", nullif({quoting.literal(value)}, '__HIVE_DEFAULT_PARTITION__') as {quoting.name(name)}"
        for name, value in folders
        if name.lower() not in present
    )
