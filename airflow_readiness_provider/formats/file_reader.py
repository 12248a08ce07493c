"""Makes a list of files a query. Parquet is read in place, and CSV and JSON Lines go through a table of texts."""

import errno
import marshal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import duckdb
import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.formats.counting import as_text
from airflow_readiness_provider.formats.csv_files import CsvRows, Layout, read_layout
from airflow_readiness_provider.formats.file_sets import check_columns, download
from airflow_readiness_provider.formats.json_nesting import JsonNode
from airflow_readiness_provider.formats.json_rows import TOO_DEEP, json_rows
from airflow_readiness_provider.formats.parquet_files import parquet_query
from airflow_readiness_provider.formats.text_types import FIELDS, FOLDERS, TextTable, declared_types
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from airflow_readiness_provider.schema.trees import TypeTree, type_tree

# Ends the name under which the type of a folder's column is remembered for Parquet, whose other columns are not.
_FOLDER = "="
# What a folder's name has after the = for NULL.
_NULL_FOLDERS = ("__HIVE_DEFAULT_PARTITION__", "")
_BATCH = 5000
_Objects = list[dict[str, Any]]


@dataclass(frozen=True)
class FileReader:
    """Reads files into DuckDB, with temporary ones in `scratch`. Errors never show a value of the `hidden` columns."""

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
            with file_errors():
                if "parquet" in kinds:
                    return parquet_query(self.connection, rows, partial(_type_folders, loader, known))
                table = loader.csv(rows.files) if "csv" in kinds else loader.json(rows.files)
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


@dataclass(frozen=True)
class TextLoader:
    """Loads CSV or JSON Lines files into a table of texts. Methods give None if no file names a column."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path
    hidden: frozenset[str]
    options: FileFormat
    open_text: Callable[[RowFile], AbstractContextManager[IO[str]]]

    def csv(self, files: Sequence[RowFile]) -> TextTable | None:
        layouts = {}
        for file in files:
            with self.open_text(file) as text:
                layouts[file] = read_layout(text, file.path, self.options)
        layouts = {file: layout for file, layout in layouts.items() if layout.names}
        if not layouts:
            return None
        own = {file: [name for name in layout.names if name] for file, layout in layouts.items()}
        check_columns((file.path, names) for file, names in own.items())
        table, columns = self._create(own, dict.fromkeys(_all_columns(own.values()), (FIELDS, pa.string())))
        counts = [(file.path, self._insert_csv(table, file, layout)) for file, layout in layouts.items()]
        delimiters = frozenset(layout.delimiter for layout in layouts.values())
        return TextTable(self.connection, table, columns, counts, self.options, self.hidden, delimiters)

    def _insert_csv(self, table: str, file: RowFile, layout: Layout) -> int:
        copy, rows, longest = self.scratch / quoting.new_name(), 0, 1 << 16
        with self.open_text(file) as text, copy.open("wb") as target:
            for block, count in CsvRows(file.path, layout, self.options).blocks(text):
                rows, longest = rows + count, max(longest, target.write(block.encode()))
        fields = ", ".join(f"f{place}: 'varchar'" for place in range(len(layout.names)))
        value = "nullif(ltrim(f{}), '')" if layout.spaced else "f{}"
        items = ", ".join(f"{value.format(n)} as {quoting.name(name)}" for n, name in enumerate(layout.names) if name)
        quote = quoting.literal(self.options.quote_mark)
        # Threads would have to guess where a row starts, which a value with line breaks can mislead.
        source = (
            f"read_csv({quoting.paths([str(copy)])}, columns = {{{fields}}}, auto_detect = false, header = false, "
            f"delim = {quoting.literal(layout.delimiter)}, quote = {quote}, escape = {quote}, new_line = '\\n', "
            f"max_line_size = {longest + 2}, buffer_size = {2 * longest}, parallel = false, hive_partitioning = false)"
        )
        query = f"insert into {table} by name select {items}{_folder_columns(file.columns, layout.names)} from {source}"
        (loaded,) = self.connection.execute(query).fetchall()[0]
        copy.unlink()
        if loaded != rows:
            raise InputError(f"{file.path} gave {loaded:,} rows after {rows:,} were counted. Check its quotes.")
        return rows

    def json(self, files: Sequence[RowFile]) -> TextTable | None:
        with tempfile.TemporaryFile() as spool:
            return self._json(files, spool)

    def _json(self, files: Sequence[RowFile], spool: IO[bytes]) -> TextTable | None:
        """The objects wait in `spool` until all have been seen, and the nesting that they share is known."""
        declared = {name.lower(): type_tree(kind) for name, kind in declared_types(self.options).items()}
        nodes: dict[str, JsonNode] = defaultdict(JsonNode)
        first_names: dict[str, str] = {}
        own: dict[RowFile, dict[str, None]] = {}
        sizes: dict[RowFile, list[int]] = defaultdict(list)
        for file in dict.fromkeys(files):
            for batch in self._batches(file, first_names):
                sizes[file].append(spool.write(marshal.dumps(batch)))
                names = dict.fromkeys(chain.from_iterable(batch))
                own.setdefault(file, {}).update(names)
                for name in names:
                    nodes[name].note([row.get(name) for row in batch], file.path, declared.get(name.lower()))
        if not own:
            return None
        if unnamed := next((file for file, names in own.items() if "" in names or not names), None):
            raise InputError(f"{unnamed.path} has an empty key, or no key at all. Give each value a name.")
        # Some writers leave out a key whose value is null.
        optional = [name for name in nodes if name.lower() in declared]
        advice = "Write both alike, or declare it in format.types if a file may lack it."
        check_columns(((file.path, [*names, *optional]) for file, names in own.items()), advice)
        forms = {name: place.settle((name,), declared.get(name.lower())) for name, place in nodes.items()}
        table, columns = self._create({file: list(names) for file, names in own.items()}, forms)
        counts = []
        spool.seek(0)
        for file, names in own.items():
            schema = pa.schema((name, forms[name][1]) for name in names)
            spooled = (marshal.loads(spool.read(size)) for size in sizes[file])
            rows = sum(self._insert_json(table, file, batch, nodes, schema) for batch in spooled)
            counts.append((file.path, rows))
        return TextTable(self.connection, table, columns, counts, self.options, self.hidden)

    def _insert_json(
        self, table: str, file: RowFile, rows: _Objects, nodes: Mapping[str, JsonNode], schema: pa.Schema
    ) -> int:
        try:
            columns = [[nodes[name].texts(row.get(name)) for row in rows] for name in schema.names]
            texts = pa.table(columns, schema=schema)
        except RecursionError:
            raise InputError(f"{file.path} {TOO_DEEP}.") from None
        except UnicodeError:
            raise InputError(f"{file.path} has a \\u escape that is half a character. Have it written whole.") from None
        self.connection.register(name := quoting.new_name(), texts)
        folders = _folder_columns(file.columns, schema.names)
        self.connection.execute(f"insert into {table} by name select *{folders} from {name}")
        self.connection.unregister(name)
        return len(rows)

    def folders(self, files: Sequence[RowFile]) -> TextTable:
        """One row for each file, with the values that its folders' names give."""
        names = _all_columns(list(dict(file.columns)) for file in files)
        rows = [{name.lower(): value for name, value in file.columns if value not in _NULL_FOLDERS} for file in files]
        texts = pa.table({name: pa.array((row.get(name.lower()) for row in rows), pa.string()) for name in names})
        self.connection.from_arrow(texts).create(table := quoting.new_name())
        counts = [(file.path, 1) for file in files]
        return TextTable(self.connection, table, dict.fromkeys(names, FOLDERS), counts, self.options, self.hidden)

    def _batches(self, file: RowFile, first_names: dict[str, str]) -> Iterator[_Objects]:
        """The file's objects. Keys that differ only in letter case are one column, which keeps its first name."""
        with self.open_text(file) as text:
            rows = json_rows(text, file.path)
            while batch := list(islice(rows, _BATCH)):
                for key in dict.fromkeys(chain.from_iterable(batch)):
                    name = first_names.setdefault(key.lower(), key)
                    if key == name:
                        continue
                    for row in (row for row in batch if key in row):
                        if name in row:
                            raise InputError(
                                f"{file.path} has column '{name}' twice in one object, also as '{key}'. Rename one."
                            )
                        row[name] = row.pop(key)
                yield batch

    def _create(
        self, own: Mapping[RowFile, Sequence[str]], forms: Mapping[str, tuple[TypeTree, pa.DataType]]
    ) -> tuple[str, dict[str, TypeTree]]:
        """An empty table for the files' `own` columns and those of their folders, and its columns' nesting."""
        names = _all_columns([*names, *dict(file.columns)] for file, names in own.items())
        lower = {name.lower(): form for name, form in forms.items()}
        found = {name: lower.get(name.lower(), (FOLDERS, pa.string())) for name in names}
        empty = pa.schema((name, kind) for name, (_, kind) in found.items()).empty_table()
        self.connection.from_arrow(empty).create(table := quoting.new_name())
        return table, {name: tree for name, (tree, _) in found.items()}


@contextmanager
def file_errors() -> Iterator[None]:
    """Tells a full disk from a file that cannot be read."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise StoreError(f"Cannot write to disk: {error}. Free some space, then run again.") from None
        raise InputError(f"Cannot read an input file: {error}. Check the path and its permissions.") from None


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


def _all_columns(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in (name for names in lists for name in names):
        first.setdefault(name.lower(), name)
    return tuple(first.values())


def _folder_columns(folders: Sequence[tuple[str, str]], own: Iterable[str]) -> str:
    """The SELECT items that `name=value` folders add. A column in the rows outranks a folder's name."""
    present = {name.lower() for name in own}
    return "".join(
        f", {'null::varchar' if value in _NULL_FOLDERS else quoting.literal(value)} as {quoting.name(name)}"
        for name, value in folders
        if name.lower() not in present
    )
