"""One DuckDB connection in which the pinned inputs are tables."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import duckdb
import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider import errors, quoting
from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.engine.clipping import clip_condition
from airflow_readiness_provider.engine.footers import Footers
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.engine.shortcuts import ParquetShortcuts, columns_in
from airflow_readiness_provider.errors import InputChangedError, InputError, QueryError, StoreError
from airflow_readiness_provider.expressions.syntax import parse_sql
from airflow_readiness_provider.expressions.terms import Measured, Term
from airflow_readiness_provider.formats.conversions import refusal_in
from airflow_readiness_provider.formats.file_reader import FileReader, file_errors
from airflow_readiness_provider.formats.frames import frame_query
from airflow_readiness_provider.formats.libraries import arrow_reader, copy_rows, describe
from airflow_readiness_provider.formats.parquet_files import LazyFiles
from airflow_readiness_provider.messages import may_quote_rows, without_columns
from airflow_readiness_provider.schema.rows import (
    SOURCE,
    BuiltRows,
    Clip,
    FileRows,
    FrameRows,
    Input,
    QueryRows,
    Rows,
    SealedRows,
    TableRows,
)

_MACHINE_FAULT = re.compile(r"No space left|File too large|Disk quota|Could not write|Read-only file system")
# Of our own error in the read of a remote file, Arrow hands DuckDB only the traceback's text.
_READ_FAULT = re.compile(r"^airflow_readiness_provider\.errors\.(AccessError|SourceError|StoreError): (.*)", re.M)
# Each thread holds a row group of its own, which cannot spill.
_BYTES_PER_THREAD = 230_000_000
# The first letters of bytes, KiB, MiB and so on, in which DuckDB shows its memory limit.
_UNITS = "BKMGTPE"
# These errors speak of the query or the machine, and never of a value.
_WITHOUT_VALUES = (duckdb.BinderException, duckdb.ParserException, duckdb.CatalogException, duckdb.OutOfMemoryException)
_NEVER_FROM_HOLES = (*_WITHOUT_VALUES, duckdb.ConversionException, duckdb.InterruptException)


class Session:
    """A DuckDB connection that reads inputs when a query first names them, and spills past its memory limit.

    :param known_types: by input, the types that its text files had before; updated with those that are read
    :param hidden: sensitive columns, in lower case, whose values stay out of error messages
    """

    def __init__(
        self,
        timezone: str,
        inputs: Sequence[Input] = (),
        known_types: dict[str, dict[str, str]] | None = None,
        hidden: frozenset[str] = frozenset(),
    ) -> None:
        self._resources = ExitStack()
        self.scratch = self._resources.enter_context(scratch_folder(lambda: self.connection.interrupt()))
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                # It would fill the memory with local files, and keep the holes of a copy that has since been filled.
                "enable_external_file_cache": False,
                "memory_limit": setting("readiness", "memory_limit") or "1GB",
                "temp_directory": str(self.scratch / "spill"),
            }
        )
        self.connection.execute(f"set timezone = {quoting.literal(timezone)}; set enable_progress_bar = false")
        self._limit_threads()
        self._reader = FileReader(self.connection, self.scratch, hidden)
        self._inputs = {each.name.lower(): each for each in inputs}
        self._known = {} if known_types is None else known_types
        self._columns: dict[str, dict[str, str]] = {}
        # The local paths of the tables that are whole Parquet files and nothing else.
        self._paths: dict[str, list[str]] = {}
        self._lazy: dict[str, LazyFiles] = {}
        self._awaited: list[Future[None]] = []

    def _limit_threads(self) -> None:
        settings = "select current_setting('threads'), current_setting('memory_limit')"
        ((threads, memory),) = self.connection.execute(settings).fetchall()
        amount, unit = memory.split()
        affordable = int(float(amount) * 1024 ** _UNITS.index(unit[0].upper())) // _BYTES_PER_THREAD
        self.connection.execute(f"set threads = {max(1, min(threads, affordable))}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object = None, *error: object) -> None:
        with self._resources:
            # After an error from a signal handler the query still runs, and closing would wait for it.
            self.connection.interrupt()
            self.connection.close()
        if kind is None:
            for work in self._awaited:
                work.result()

    def meanwhile(self, work: Callable[[], None]) -> None:
        """Start `work` on a thread. A session that ends well first waits for it, and raises its error."""
        thread = ThreadPoolExecutor(1, "readiness-meanwhile")
        done = thread.submit(work)
        thread.shutdown(wait=False)
        self._awaited.append(done)

    def define(self, table: str, rows: Rows, clip: Clip | None = None, proven: int | None = None) -> None:
        """Make `rows` a table that can be read more than once. A stream must have the `proven` number of rows."""
        query = self.query(rows, table)
        self._columns[table.lower()] = {}
        self._paths.pop(table.lower(), None)
        self._lazy.pop(table.lower(), None)
        if query is None:
            return
        with reading(f"input '{table}'"):
            if not isinstance(rows, FileRows):
                query, count = copy_rows(self.connection, query)
                if proven not in (None, count):
                    raise InputChangedError(
                        f"Input '{table}' was proven with {proven:,} rows, and {count:,} were read. Clear the sensor, "
                        "and check that nothing limits or hides the rows of its connection."
                    )
            elif clip is None and _is_local_parquet(rows):
                self._paths[table.lower()] = [file.path for file in rows.files]
            self._create_view(table, self._clipped(table, query, clip) if clip else query)

    def open_lazily(self, rows: FileRows) -> LazyFiles:
        """Read the footers of Parquet files."""
        with file_errors():
            return LazyFiles.open(rows, self.scratch)

    def define_lazily(self, table: str, files: LazyFiles) -> None:
        """Make Parquet files a table of which `fetch` and `shortcuts` download only the columns that they read.

        Any other reader calls `load` first.
        """
        self._lazy[table.lower()] = files
        self._paths[table.lower()] = files.local_paths or []
        with reading(f"input '{table}'"), file_errors():
            self._create_view(table, files.query(self.connection))

    def load(self, table: str) -> None:
        """Make all of a table readable through the connection."""
        if files := self._lazy.get(table.lower()):
            with reading(f"input '{table}'"), file_errors():
                self._create_view(table, files.query(self.connection, in_order=True))
            del self._lazy[table.lower()]

    def _load_columns(self, table: str, columns: Collection[str] | None) -> None:
        if files := self._lazy.get(table.lower()):
            with file_errors():
                files.load(columns)

    def _create_view(self, table: str, query: str) -> None:
        self.connection.execute(f"create or replace view {quoting.name(table)} as {query}")
        self._columns[table.lower()] = self.describe(query)

    def _relation(self, table: str) -> duckdb.DuckDBPyRelation:
        """Before DuckDB 2.0, `table()` does not find a quoted name."""
        return self.connection.sql(f"from {quoting.name(table)}").set_alias(table)

    def query(self, rows: Rows, name: str = SOURCE) -> str | None:
        """A query for `rows`, good for one reading. None if there are no rows, and nothing names their columns."""
        if isinstance(rows, BuiltRows):
            visible = (each.name for each in self._inputs.values() if not each.reference)
            tables = {each: self._relation(each) if self.columns(each) else None for each in visible}
            rows = FrameRows(rows.build(tables))
        with reading("the rows to publish" if name == SOURCE else f"input '{name}'"):
            if isinstance(rows, FileRows):
                return self._reader.query(rows, self._known.setdefault(name, {}))
            if isinstance(rows, QueryRows):
                return self._result_of(rows.sql)
            assert not isinstance(rows, SealedRows)
            frame = rows.fetch() if isinstance(rows, TableRows) else rows.frame
            return frame_query(self.connection, frame, origin_of(rows))

    def _result_of(self, sql: str) -> str:
        tree, query = parse_sql(sql), f"from ({sql}\n)"
        self._open_tables(tree, InputError)
        if not tree.find(exp.Pivot):
            return query
        # A PIVOT's columns come from its values, so DuckDB runs it as several statements, which nothing can wrap.
        self.connection.execute(f"create table {(table := quoting.new_name())} as {query}")
        return f"from {table}"

    def _clipped(self, table: str, query: str, clip: Clip) -> str:
        within = clip_condition(
            table,
            self.describe(query),
            clip,
            format_name=quoting.name,
            cast=lambda value, kind: f"cast({value} as {kind})",
            measure=lambda items: self.connection.execute(f"select {items} from ({query})").fetchall()[0],
        )
        return f"from ({query}) where {within}"

    def describe(self, query: str) -> dict[str, str]:
        return describe(self.connection, query)

    def columns(self, table: str) -> Mapping[str, str]:
        if table.lower() not in self._columns:
            pinned = self._inputs[table.lower()]
            self.define(pinned.name, pinned.rows, pinned.clip, pinned.proven)
        return self._columns[table.lower()]

    def _open_tables(self, query: exp.Expr, error: type[Exception]) -> None:
        for name in {table.name.lower() for table in query.find_all(exp.Table)} & self._inputs.keys():
            if not self.columns(name):
                raise error(without_columns(name))

    def fetch(self, query: exp.Query) -> list[dict[str, Any]]:
        self._open_tables(query, QueryError)
        partial_tables = [name for name, files in self._lazy.items() if not files.whole]
        for table in partial_tables:
            self._load_columns(table, _named_columns(query))
        try:
            cursor = self.connection.execute(query.sql("duckdb"))
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
        except duckdb.Error as error:
            if not partial_tables or isinstance(error, _NEVER_FROM_HOLES):
                raise machine_fault(error) or QueryError(summary(error)) from None
        # SQL has many ways to read a column without naming it.
        for table in partial_tables:
            self._load_columns(table, None)
        return self.fetch(query)

    def shortcuts(self, table: str, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        paths = self._paths.get(table.lower())
        if not paths:
            return {}
        named = columns_in(terms)
        footers = Footers.read(paths, {name: kind for name, kind in self.columns(table).items() if name in named})
        load = partial(self._load_columns, table)
        return ParquetShortcuts(self.connection, table, footers, self.scratch, load).answer(terms)

    def stream(self, query: str) -> pa.RecordBatchReader:
        with reading("the rows"):
            return arrow_reader(self.connection.sql(query))


def _is_local_parquet(rows: FileRows) -> bool:
    return rows.filesystem is None and all(rows.format.kind_of(file.path) == "parquet" for file in rows.files)


def _named_columns(query: exp.Query) -> set[str]:
    """Every name in the query that could be a column's."""
    return {each.name for each in query.find_all(exp.Identifier)}


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns DuckDB's errors into one of ours, which tells bad rows from a machine in trouble."""
    try:
        yield
    except duckdb.Error as error:
        message = refusal_in(error) or f"Cannot read {what}: {summary(error)}"
        raise machine_fault(error) or InputError(message) from None


def origin_of(rows: Rows) -> str:
    """What an error calls these rows."""
    if isinstance(rows, FileRows) and len(rows.files) > 1:
        return f"{rows.files[0].path} or a file beside it"
    if isinstance(rows, FileRows) and rows.files:
        return rows.files[0].path
    if isinstance(rows, TableRows) and (table := rows.query.find(exp.Table)):
        return f"the table {table.sql()}"
    return "the result of the contract's sql" if isinstance(rows, QueryRows) else "the frame"


def machine_fault(error: duckdb.Error) -> Exception | None:
    if found := _READ_FAULT.search(str(error)):
        fault: Exception = getattr(errors, found[1])(found[2])
        return fault
    if isinstance(error, duckdb.OutOfMemoryException):
        return StoreError(f"DuckDB ran out of memory: {summary(error)} Raise AIRFLOW__READINESS__MEMORY_LIMIT.")
    if _MACHINE_FAULT.search(str(error)):
        return StoreError(f"Cannot write to disk: {summary(error)}. Free some space, then run again.")
    return None


def summary(error: Exception) -> str:
    """The message without the excerpt of generated SQL that DuckDB adds."""
    if refused := refusal_in(error):
        return refused
    text = " ".join(str(error).split("\n\n")[0].split("\n\tCandidate functions")[0].split())[:500]
    if isinstance(error, _WITHOUT_VALUES):
        return text
    return f"{type(error).__name__}: {may_quote_rows(text)}"
