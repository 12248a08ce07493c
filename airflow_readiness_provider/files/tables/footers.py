"""What a table needs to know of a version's files. All but a doubtful partition column comes from their footers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.parquet import FileMetaData, ParquetFile

from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.tables import columns
from airflow_readiness_provider.files.tables.columns import MisfitError, naming_column
from airflow_readiness_provider.files.tables.ports import Bounds, TableFile, TableFormat
from airflow_readiness_provider.formats.arrow_types import leaf_types, with_leaves
from airflow_readiness_provider.formats.parquet_layouts import schema_of
from airflow_readiness_provider.schema.rows import PASSED, ROWS, Content, RowFile, StoredFile
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import find

_FILES_AT_ONCE = 8
_EPOCH = date(1970, 1, 1)
_DAYS = range((date.min - _EPOCH).days, (date.max - _EPOCH).days + 1)
_MICROSECONDS_A_DAY = 86_400_000_000
_MICROSECONDS = {"ms": 1000, "us": 1}


@dataclass(frozen=True)
class _Footer:
    """`one_value` is the partition column's only value, as text, if its statistics prove that it has only one."""

    source: RowFile
    file: TableFile
    one_value: str | None


class Footers:
    """The files of one version that have rows. Raises InputError if the table's format cannot show one exactly."""

    def __init__(self, blobs: Blobs, content: Content, partition_column: str, table: TableFormat) -> None:
        self._content, self._table = content, table
        self._column = find(partition_column, content.columns)
        self._schemas: dict[tuple[bytes, tuple[bool, ...]], pa.Schema] = {}
        rows = blobs.parquet(content.files)
        self._filesystem = rows.filesystem
        with _errors(), ThreadPoolExecutor(_FILES_AT_ONCE, "readiness-footer") as threads:
            self._footers = [each for each in threads.map(self._read, content.files, rows.files) if each]

    @property
    def files(self) -> list[TableFile]:
        return [each.file for each in self._footers]

    @property
    def fields(self) -> list[pa.Field]:
        """The columns in the table's types. One whose type differs between files is there with each."""
        fields = [field for schema in self._schemas.values() for field in schema]
        if name := self._content.key_column:
            fields.append(pa.field(name, pa.date32() if self._content.columns[name] == "DATE" else pa.string()))
        return fields

    def has_only(self, key: str) -> bool:
        """Whether the partition column, of dates or texts, is `key` in every row."""
        if self._content.key_column:
            return True
        doubtful = [each.source for each in self._footers if each.one_value != key]
        with _errors(), ThreadPoolExecutor(_FILES_AT_ONCE, "readiness-footer") as threads:
            return all(threads.map(lambda source: self._reads_as_only(source, key), doubtful))

    def _reads_as_only(self, source: RowFile, key: str) -> bool:
        with ParquetFile(source.path, filesystem=self._filesystem) as file:
            batches = file.iter_batches(columns=[self._column])
            return all(pc.unique(batch[0]).cast(pa.string()).to_pylist() == [key] for batch in batches)

    def _read(self, stored: StoredFile, source: RowFile) -> _Footer | None:
        with ParquetFile(source.path, filesystem=self._filesystem) as file:
            metadata, own = file.metadata, schema_of(file)
            is_int96 = tuple(column.physical_type == "INT96" for column in file.schema)
        if not metadata.num_rows:
            return None
        layout = own.remove_metadata().serialize().to_pybytes(), is_int96
        if layout not in self._schemas:
            self._schemas[layout] = self._table_schema(own, iter(is_int96), _is_rewrite_of_job(stored))
        bounds = one_value = None
        leaves = ((field, leaf) for field in own for leaf in leaf_types(field.type))
        for index, (field, leaf) in enumerate(leaves):
            is_key = field.name == self._column and not types.is_nested(field.type)
            is_time = types.is_date(leaf) or types.is_timestamp(leaf)
            if is_int96[index] or not (is_key or is_time):
                continue
            low, high, is_whole = _range_of(metadata, index)
            if is_time and low is not None:
                low, high = self._within_calendar(field.name, leaf, low, high)
            if is_key and is_whole:
                if is_time or types.is_signed_integer(leaf):
                    bounds = Bounds(field.name, low, high)
                one_value = _as_text(low, leaf) if low == high else None
        return _Footer(source, TableFile(stored.path, stored.size, metadata.num_rows, bounds), one_value)

    def _table_schema(self, own: pa.Schema, is_int96: Iterator[bool], is_rewrite: bool) -> pa.Schema:
        rules, fields = self._table.rules, []

        def table_type(leaf: pa.DataType) -> pa.DataType:
            if next(is_int96):
                return rules.int96
            kind = rules.table_type(leaf)
            # What was INT96 in the job's files has no zone in the rewritten one.
            return columns.LIKELY_WALL_TIME if is_rewrite and kind == columns.WALL_TIME else kind

        for field in own:
            with naming_column(field.name, self._table):
                rules.check_field(field)
                if type_tree(self._content.columns.get(field.name, "TIMESTAMP")).has("TIMESTAMP_NS"):
                    # Only the values of an INT96 column, which the gates' reader has seen, tell its unit.
                    rules.table_type(pa.timestamp("ns"))
                fields.append(pa.field(field.name, with_leaves(columns.plain(field.type), table_type)))
        return pa.schema(fields)

    def _within_calendar(self, name: str, leaf: pa.DataType, low: int, high: int) -> tuple[int, int]:
        """The range in days or in microseconds. DuckDB writes infinity as a number that others take for a time."""
        unit, day = 1, 1
        if types.is_timestamp(leaf):
            unit, day = _MICROSECONDS[leaf.unit], _MICROSECONDS_A_DAY
        with naming_column(name, self._table):
            if low * unit // day not in _DAYS or high * unit // day not in _DAYS:
                raise MisfitError("it has a time that is infinite or outside the years 1 to 9999. Make that NULL.")
        return low * unit, high * unit


def _range_of(metadata: FileMetaData, column: int) -> tuple[Any, Any, bool]:
    """Bounds of the row groups that give any, and whether they cover every row. Texts' bounds may be cut short."""
    lows, highs, is_whole = [], [], True
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if not group.num_rows:
            continue
        found = group.column(column).statistics
        if found is None or not found.has_min_max:
            is_whole = False
            continue
        lows.append(found.min_raw)
        highs.append(found.max_raw)
        is_whole = is_whole and found.has_null_count and found.null_count == 0
    return min(lows, default=None), max(highs, default=None), is_whole


def _as_text(value: Any, leaf: pa.DataType) -> str | None:
    if types.is_date(leaf):
        return str(date.fromordinal(_EPOCH.toordinal() + value))
    return value.decode(errors="replace") if isinstance(value, bytes) else None


def _is_rewrite_of_job(file: StoredFile) -> bool:
    """A job's own files have tags, and the rows that no job wrote lie in folders of just these names."""
    return file.tag is None and file.path.split("/")[-2] not in (ROWS, PASSED)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"A file of this version cannot be read: {error}. Run again, or publish again.") from None
