"""Parquet files as one query, in which every value is as its file has it."""

import glob
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats.arrow_types import (
    check_names,
    is_misread_in_slices,
    leaf_types,
    unsliced,
    with_leaves,
)
from airflow_readiness_provider.formats.conversions import each_leaf, exactly, interval_of, refusal, refused_if
from airflow_readiness_provider.formats.file_sets import check_columns, download
from airflow_readiness_provider.formats.libraries import copy_rows, describe, distrust_statistics, guarded
from airflow_readiness_provider.formats.parquet_copies import SparseCopies
from airflow_readiness_provider.formats.parquet_layouts import Layout, Schemas, layout_of, narrowed
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from airflow_readiness_provider.schema.trees import NO_TYPE, TypeTree, type_tree
from airflow_readiness_provider.schema.types import nearest_type

# Up to this size a remote file is fetched in one request. Of a larger one, only the columns in use are read.
COPY_BYTES = 32 * 1024 * 1024
_COPIES_AT_ONCE = 8
# DuckDB plans a union of many scans slowly. Past this many, files of one layout share a scan wherever they stand.
_MAX_SCANS_IN_ORDER = 64
# DuckDB's time to write rows in order grows with the square of the files that fill a row group. So this many files,
# with this few rows in each, are gathered in a table first.
_MANY_FILES = 200
_FEW_ROWS = 1000
_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}


@dataclass(frozen=True)
class _File:
    """One Parquet file and its layout. `path` is where to read it: on `filesystem`, or locally if that is None."""

    given: RowFile
    path: str
    filesystem: Any
    layout: Layout
    rows: int

    @property
    def by_arrow(self) -> bool:
        return self.filesystem is not None or self.layout.needs_arrow

    @property
    def scan_key(self) -> object:
        """Equal for files that can share a scan. Only DuckDB's own reader tells from which file a row comes."""
        folders = self.given.columns if self.by_arrow else tuple(name for name, _ in self.given.columns)
        return self.layout, self.filesystem is None, folders, self.given.constant


@dataclass(frozen=True)
class _Scan:
    """Files that are read together: a query, the types of its columns, and what errors call the files."""

    query: str
    columns: dict[str, TypeTree]
    origin: str


def parquet_query(
    connection: duckdb.DuckDBPyConnection,
    rows: FileRows,
    type_folders: Callable[[str, Sequence[RowFile]], str] | None = None,
) -> str:
    """A query for the files' rows. Copies of remote files go to the connection's temporary folder.

    :param type_folders: gives types to the columns from folders' names, which are text in the query that it takes
    """
    scratch = Path(connection.execute("select current_setting('temp_directory')").fetchall()[0][0])
    files = _opened(rows, scratch)
    query = _query(connection, files, in_order=True)
    if type_folders:
        return type_folders(query, [file.given for file in files])
    return query


@dataclass(frozen=True)
class LazyFiles:
    """Parquet files of which the footers have been read. A remote file's column has to be loaded before it is read.

    The names of folders give no columns here.
    """

    files: Sequence[_File]
    copies: SparseCopies | None = None

    @classmethod
    def open(cls, rows: FileRows, scratch: Path) -> Self:
        """Remote files that could take over a quarter of the free disk are read in place, anew by each query."""
        given = [replace(file, columns=()) for file in rows.files]
        if rows.filesystem is None or sum(file.size or 0 for file in given) > shutil.disk_usage(scratch).free // 4:
            return cls(_opened(replace(rows, files=tuple(given)), scratch))
        copies, schemas = SparseCopies(given, rows.filesystem, scratch), Schemas()
        files = (
            _File(file, path, None, *layout_of(path, None, file.path, schemas, partial(copies.load, only=index)))
            for index, (file, path) in enumerate(zip(given, copies.paths, strict=True))
        )
        return cls(_checked(files), copies)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def local_paths(self) -> list[str] | None:
        """None if a file has no local footer."""
        if any(file.filesystem is not None for file in self.files):
            return None
        return [file.path for file in self.files]

    @property
    def whole(self) -> bool:
        """Whether every column can be read."""
        return self.copies is None or self.copies.whole

    def common_layout(self) -> Layout | None:
        """None if the files' columns differ, or one cannot be read exactly."""
        first = self.files[0].layout
        for layout in {file.layout for file in self.files}:
            if layout.refusals or layout.serialized != first.serialized or layout.has_intervals != first.has_intervals:
                return None
        return first

    def with_constant(self, constant: tuple[str, str, str] | None) -> Self:
        return replace(self, files=[replace(file, given=replace(file.given, constant=constant)) for file in self.files])

    def load(self, columns: Collection[str] | None = None) -> None:
        """Make the `columns` readable, or else all. Names of no column are passed over."""
        if self.copies is None:
            return
        if columns is not None:
            own = {name.lower() for layout in {file.layout for file in self.files} for name in layout.schema.names}
            columns = own.intersection(map(str.lower, columns))
        self.copies.load(columns)

    def query(self, connection: duckdb.DuckDBPyConnection, *, in_order: bool = False) -> str:
        """A query for the rows. With `in_order`, all columns are loaded, and the rows are quick to write in order."""
        if in_order or any(map(_is_copied, {file.layout for file in self.files})):
            self.load()
        return _query(connection, self.files, in_order)


def _query(connection: duckdb.DuckDBPyConnection, files: Sequence[_File], in_order: bool) -> str:
    if not all(file.layout.by_duckdb for file in files):
        distrust_statistics(connection)
    scans = [_scan(connection, group, in_order) for group in _grouped(files)]
    if len(scans) == 1:
        return scans[0].query
    targets = _united_types(scans)
    return " union all by name ".join(_converted(scan, targets) for scan in scans)


def _opened(rows: FileRows, scratch: Path) -> list[_File]:
    copies: dict[str, str] = {}
    schemas = Schemas()
    if rows.filesystem is not None:
        scratch.mkdir(exist_ok=True)
        copies = _copies(list(_small_files(rows.files, scratch)), rows.filesystem, scratch)

    def opened(file: RowFile) -> _File:
        path = copies.get(file.path, file.path)
        filesystem = None if file.path in copies else rows.filesystem
        layout, count = layout_of(path, filesystem, file.path, schemas)
        if filesystem is not None and layout.has_intervals:
            path, filesystem = _copies([file], filesystem, scratch)[file.path], None
        return _File(_without_shadowed_folders(file, layout), path, filesystem, layout, count)

    return _checked(map(opened, rows.files))


def _checked(opened: Iterator[_File]) -> list[_File]:
    """The files, if their columns go together. Those of equal layouts share one object."""
    layouts: dict[Layout, Layout] = {}
    files = []
    for file in opened:
        if file.layout not in layouts:
            check_names(file.layout.schema, file.given.path)
        files.append(replace(file, layout=layouts.setdefault(file.layout, file.layout)))
    runs = (next(run) for _, run in groupby(files, lambda file: file.layout))
    check_columns((file.given.path, file.layout.schema.names) for file in runs)
    return files


def _without_shadowed_folders(file: RowFile, layout: Layout) -> RowFile:
    """A column in the file outranks the name of a folder."""
    if not file.columns:
        return file
    present = {name.lower() for name in layout.schema.names}
    return replace(file, columns=tuple(each for each in file.columns if each[0].lower() not in present))


def _small_files(files: Sequence[RowFile], scratch: Path) -> Iterator[RowFile]:
    """The files to copy, which take at most a quarter of the free disk."""
    room = shutil.disk_usage(scratch).free // 4
    for file in files:
        if file.size is not None and file.size <= min(COPY_BYTES, room):
            room -= file.size
            yield file


def _copies(files: Sequence[RowFile], filesystem: Any, scratch: Path) -> dict[str, str]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    targets = [folder / f"{index}.parquet" for index in range(len(files))]
    with ThreadPoolExecutor(_COPIES_AT_ONCE, "readiness-copy") as threads:
        list(threads.map(lambda file, target: download(file, filesystem, target), files, targets))
    return {file.path: str(target) for file, target in zip(files, targets, strict=True)}


def _grouped(files: Sequence[_File]) -> list[list[_File]]:
    runs = [list(run) for _, run in groupby(files, lambda file: file.scan_key)]
    if len(runs) <= _MAX_SCANS_IN_ORDER:
        return runs
    groups: dict[object, list[_File]] = {}
    for run in runs:
        groups.setdefault(run[0].scan_key, []).extend(run)
    return list(groups.values())


def _scan(connection: duckdb.DuckDBPyConnection, files: Sequence[_File], in_order: bool) -> _Scan:
    layout, origin = files[0].layout, files[0].given.path
    if len(files) > 1:
        origin += f" (and {len(files) - 1:,} more like it)"
    sample = _source(connection, files[:1], in_order)
    kinds = map(type_tree, describe(connection, f"from {sample}").values())
    refusals = dict(layout.refusals)
    values = {}
    for index, (field, kind) in enumerate(zip(layout.schema, kinds, strict=True)):
        value = guarded(f"c{index}", kind) if files[0].by_arrow else f"c{index}"
        if not layout.ordered and not files[0].by_arrow and kind.has("VARCHAR", "BLOB", "JSON", "UUID", "DECIMAL"):
            # DuckDB passes no filter through random(), and so skips no row group by this column's bounds.
            value = f"(case when random() < 2 then {value} end)"
        values[field.name] = _as_written(value, kind, field, origin)
        if field.name in refusals:
            values[field.name] = f"cast({refusal(refusals[field.name])} as {kind})"

    def select(some: Sequence[_File], source: str) -> str:
        items = (f"{value} as {quoting.name(name)}" for name, value in (values | _folder_values(some)).items())
        return f"select {', '.join(items)} from {source}"

    described = describe(connection, select(files[:1], sample))
    columns = {name: type_tree(kind) for name, kind in described.items()}
    return _Scan(select(files, _source(connection, files, in_order) if files[1:] else sample), columns, origin)


def _source(connection: duckdb.DuckDBPyConnection, files: Sequence[_File], in_order: bool) -> str:
    """For a FROM clause, with the columns as c0, c1 and so on."""
    if files[0].by_arrow:
        return _read_by_arrow(connection, files)
    if in_order and len(files) > _MANY_FILES and sum(file.rows for file in files) <= _FEW_ROWS * len(files):
        return _gathered(connection, files)
    return _read_by_duckdb(connection, files)


def _read_by_duckdb(connection: duckdb.DuckDBPyConnection, files: Sequence[_File]) -> str:
    layout, paths = files[0].layout, quoting.paths(file.path for file in files)
    if len(files) > _MANY_FILES:
        # Parsing a list takes about 10 kB for each path.
        name = quoting.new_name()
        connection.execute(f"set variable {name} = ?", [[glob.escape(file.path) for file in files]])
        paths = f"getvariable('{name}')"
    # Other writers leave NaN out of a column's bounds, by which DuckDB would then skip the rows that hold it.
    options = f"hive_partitioning = false, can_have_nan = {not layout.by_duckdb}"
    return f"read_parquet({paths}, {options}) as {_numbered(layout)}"


def _gathered(connection: duckdb.DuckDBPyConnection, files: Sequence[_File]) -> str:
    """A table of the files' rows. Each file that a statement reads takes some memory until its end."""
    table = quoting.new_name()
    for start in range(0, len(files), _MANY_FILES):
        action = f"insert into {table}" if start else f"create table {table} as"
        source = _read_by_duckdb(connection, files[start : start + _MANY_FILES])
        connection.execute(f"{action} select *, file_index + {start} as file_index from {source}")
    return table


def _read_by_arrow(connection: duckdb.DuckDBPyConnection, files: Sequence[_File]) -> str:
    from pyarrow.dataset import ParquetFileFormat, dataset

    layout, name = files[0].layout, quoting.new_name()
    # Under a name that the file lacks, a refused column is all NULL. Else Arrow could fail before the refusal is met.
    names = {column: quoting.new_name() for column, _ in layout.refusals}
    schema = pa.schema((names.get(each.name, each.name), with_leaves(each.type, narrowed)) for each in layout.schema)
    parquet = ParquetFileFormat(coerce_int96_timestamp_unit=layout.int96_unit)
    rows = dataset([file.path for file in files], schema, parquet, files[0].filesystem)
    if any(map(is_misread_in_slices, schema.types)):
        connection.register(name, unsliced(rows.scanner().to_reader()))
        return f"({copy_rows(connection, f'from {name}')[0]}) as {_numbered(layout)}"
    connection.register(name, rows)
    return f"{name} as {_numbered(layout)}"


def _is_copied(layout: Layout) -> bool:
    """Whether making a query for a local file may read all of it."""
    return layout.needs_arrow and any(map(is_misread_in_slices, layout.schema.types))


def _numbered(layout: Layout) -> str:
    return f"t({', '.join(f'c{index}' for index in range(len(layout.schema)))})"


def _as_written(value: str, kind: TypeTree, field: pa.Field, origin: str) -> str:
    """Parquet holds a duration and a one-byte boolean as numbers, and may hold a UUID as bytes. The footer tells."""
    written = leaf_types(field.type)
    if not any(pa.types.is_duration(leaf) or leaf in (pa.bool8(), pa.uuid(), pa.null()) for leaf in written):
        return value
    remaining = iter(written)

    def restore(number: str, found: TypeTree) -> str:
        leaf = next(remaining)
        if leaf == pa.null() and found.name != NO_TYPE:
            return f"cast({number} as {NO_TYPE})"
        if leaf == pa.uuid() and found.name == "BLOB":
            return f"cast(hex({number}) as uuid)"
        if leaf == pa.bool8():
            return f"cast({number} as boolean)"
        if not pa.types.is_duration(leaf):
            return number
        message = (
            f"Column '{field.name}' of {origin} holds a duration that is no whole number of microseconds, or is "
            "longer than 292,000 years. Have it rounded, or written as a number."
        )
        if leaf.unit == "ns":
            return refused_if(f"{number} % 1000 <> 0", message, interval_of(f"({number} // 1000)"))
        factor = _MICROSECONDS[leaf.unit]
        too_long = f"abs({number}::hugeint) > {(2**63 - 1) // factor}"
        return refused_if(too_long, message, interval_of(f"({number} * {factor})"))

    return each_leaf(value, kind, restore)


def _folder_values(files: Sequence[_File]) -> dict[str, str]:
    """The columns that `name=value` folders add, as text, and the files' constant."""
    found = {}
    if constant := files[0].given.constant:
        found[constant[0]] = f"cast({quoting.literal(constant[1])} as {constant[2]})"
    for place, (name, _) in enumerate(files[0].given.columns):
        texts = [file.given.columns[place][1] for file in files]
        value = quoting.literal(texts[0])
        if len(set(texts)) > 1:
            value = f"{quoting.literals(texts)}[file_index::bigint + 1]"
        found[name] = f"nullif({value}, '__HIVE_DEFAULT_PARTITION__')"
    return found


def _united_types(scans: Sequence[_Scan]) -> dict[str, tuple[TypeTree, str]]:
    """By the column's name in lower case, its type in the union, and the files that first asked for that type."""
    targets: dict[str, tuple[TypeTree, str]] = {}
    for scan in scans:
        for name, kind in scan.columns.items():
            earlier, origin = targets.setdefault(name.lower(), (kind, scan.origin))
            nearest = nearest_type(str(earlier), str(kind))
            # As with columns, a later file may add a field, and one that lacks a field would fill it with NULLs.
            if nearest is None or kind.lacks_fields_of(earlier):
                raise InputError(
                    f"Column '{name}' is {earlier} in {origin} and {kind} in {scan.origin}. Write both alike."
                )
            if type_tree(nearest) != earlier:
                targets[name.lower()] = type_tree(nearest), scan.origin
    return targets


def _converted(scan: _Scan, targets: dict[str, tuple[TypeTree, str]]) -> str:
    items = []
    for name, kind in scan.columns.items():
        target, other = targets[name.lower()]
        message = (
            f"Column '{name}' is {kind} in {scan.origin}, with a value that would change as {target}, which it has "
            f"to be beside {other}. Write both alike."
        )
        items.append(f"{exactly(quoting.name(name), kind, target, message)} as {quoting.name(name)}")
    return f"select {', '.join(items)} from ({scan.query})"
