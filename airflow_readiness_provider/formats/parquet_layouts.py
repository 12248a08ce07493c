"""What has to be known about a Parquet file before DuckDB may read it."""

import base64
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from airflow_readiness_provider.formats import arrow_types, libraries
from airflow_readiness_provider.formats.counting import not_parquet
from airflow_readiness_provider.schema.trees import NO_TYPE, type_tree

_BATCH_ROWS = 100_000
_LAST_MICROSECOND = 2**63 // 1000 - 1
_UNTYPED = "readiness:untyped"
# A footer that names its columns' sort orders ends with the last of them, which Arrow does not show.
_ORDERED_ENDS = (b"\x1c\0\0\0", b"\x2c\0\0\0")
Load = Callable[[set[str]], None]


@dataclass(frozen=True)
class Layout:
    """A file's columns, and how to read them exactly. Files with equal layouts can share a scan.

    :param by_duckdb: whether this release of DuckDB wrote the file
    :param ordered: whether the bounds of its texts and bytes are in the order that the format now has
    :param has_intervals: whether it holds Parquet's own INTERVAL, which Arrow takes for bytes
    :param int96_unit: `ns` if an INT96 time has nanoseconds, which DuckDB would cut off
    :param refusals: for each column whose values cannot be read exactly, its name and the message
    """

    schema: pa.Schema = field(compare=False)
    serialized: bytes
    by_duckdb: bool
    ordered: bool
    has_intervals: bool
    int96_unit: str
    refusals: tuple[tuple[str, str], ...]

    @cached_property
    def needs_arrow(self) -> bool:
        """DuckDB's own reader also makes a float of a decimal that has more than 38 digits.

        That of release 1.3 gives a zone to a time of day with nanoseconds.
        """
        leaves = arrow_types.leaf_types(pa.struct(self.schema))
        has_fine_time = any(pa.types.is_time(leaf) and arrow_types.is_too_fine(leaf) for leaf in leaves)
        return self.int96_unit == "ns" or has_fine_time or any(map(arrow_types.is_wide_decimal, leaves))


class Schemas:
    """Works out the schemas of files. Most have that of the file before, and comparing is much quicker."""

    def __init__(self) -> None:
        self._last: tuple[object, pa.Schema, list[pa.Field]] | None = None

    def of(self, file: ParquetFile) -> tuple[pa.Schema, list[pa.Field]]:
        """The schema, and its columns whose types have values that DuckDB cannot hold."""
        footer = file.metadata
        key = footer.created_by, footer.metadata, footer.schema
        if self._last is None or self._last[0] != key:
            schema = schema_of(file)
            self._last = key, schema, _wide_fields(schema)
        return self._last[1:]


def layout_of(
    path: str, filesystem: Any, name: str, schemas: Schemas | None = None, load: Load = lambda columns: None
) -> tuple[Layout, int]:
    """The layout and the number of rows of a file that errors call `name`.

    It reads the footer, and the columns whose values decide how to read them, which it first names to `load`.
    """
    try:
        with (
            filesystem.open_input_file(path) if filesystem else pa.OSFile(path) as source,
            ParquetFile(source, coerce_int96_timestamp_unit="us") as file,
        ):
            footer = file.metadata
            rows = sum(footer.row_group(index).num_rows for index in range(footer.num_row_groups))
            return _layout(file, source, name, schemas or Schemas(), load), rows
    except pa.ArrowInvalid:
        raise not_parquet(name) from None


def _layout(file: ParquetFile, source: pa.NativeFile, name: str, schemas: Schemas, load: Load) -> Layout:
    schema, wide = schemas.of(file)
    by_duckdb = libraries.is_own_writer(file.metadata.created_by)
    int96 = [column.path for column in file.schema if column.physical_type == "INT96"]
    if _is_by_spark(file):
        # Its times have no nanoseconds.
        int96 = []
    if wide or int96:
        load({each.lower() for each in (*int96, *(column.name for column in wide))})
    refusals = {each.name: _too_wide(each, name) for each in wide if not _narrows(file, each)}
    unit = "us"
    if int96:
        with ParquetFile(source, coerce_int96_timestamp_unit="ns") as fine:
            has_nanoseconds, far_columns = _int96_facts(file, fine, int96)
            if has_nanoseconds:
                unit, schema = "ns", schema_of(fine)
                refusals |= {column: _too_far(column, name) for column in far_columns}
    schema = schema.remove_metadata()
    return Layout(
        schema,
        schema.serialize().to_pybytes(),
        by_duckdb=by_duckdb,
        ordered=by_duckdb or _has_ordered_bytes(file, source),
        has_intervals=has_intervals(file),
        int96_unit=unit,
        refusals=tuple(sorted(refusals.items())),
    )


def _is_by_spark(file: ParquetFile) -> bool:
    """Arrow carries a footer's keys over to the files that it writes, so the key alone does not tell."""
    footer = file.metadata
    return footer.created_by.startswith("parquet-mr") and b"org.apache.spark.version" in (footer.metadata or {})


def _has_ordered_bytes(file: ParquetFile, source: pa.NativeFile) -> bool:
    """Old writers compared bytes as signed. Arrow gives no bounds where it knows that, and DuckDB would use them."""
    places = [place for place, column in enumerate(file.schema) if column.physical_type.endswith("BYTE_ARRAY")]
    footer = file.metadata
    for index in range(footer.num_row_groups):
        group = footer.row_group(index)
        for chunk in map(group.column, places):
            found = chunk.statistics
            if found is None or not (found.has_min_max or found.null_count == chunk.num_values):
                return False
    # Arrow itself reads a file that stays remote, so that is spared the request.
    return not places or not isinstance(source, pa.OSFile) or source.read_at(4, source.size() - 12) in _ORDERED_ENDS


def has_intervals(file: ParquetFile) -> bool:
    return any(column.converted_type == "INTERVAL" for column in file.schema)


def untyped_mark(columns: Mapping[str, str]) -> dict[str, str]:
    """For the footer of a file in which DuckDB makes INTEGER of what has no type: which of its plain columns do so."""
    leaves = (leaf for kind in columns.values() for leaf in type_tree(kind).leaves())
    places = [str(place) for place, leaf in enumerate(leaves) if leaf.name == NO_TYPE]
    return {_UNTYPED: ",".join(places)} if places else {}


def schema_of(file: ParquetFile) -> pa.Schema:
    """Arrow's schema, whichever releases wrote and read the file.

    An older Arrow takes a UUID for bytes, and inside a map passes over the types that the footer gives.
    """
    footer, untyped = file.metadata.metadata or {}, []
    # Arrow carries a footer's keys over to the files that it makes of the rows, whose columns may be others.
    if file.metadata.created_by.startswith("DuckDB"):
        untyped = footer.get(_UNTYPED.encode(), b"").split(b",")
    columns, written = enumerate(file.schema), _written_leaves(footer, len(file.schema))

    def restore(leaf: pa.DataType) -> pa.DataType:
        place, column = next(columns)
        if str(place).encode() in untyped:
            return pa.null()
        if column.logical_type.type == "UUID":
            return pa.uuid()
        own = written.get(place, leaf)
        if pa.types.is_duration(own) and leaf == pa.int64():
            return own
        return own if own in (pa.bool8(), pa.uuid()) and leaf == own.storage_type else leaf

    found, fields = file.schema_arrow, []
    for each in found:
        kind = arrow_types.with_leaves(each.type, restore)
        is_same = arrow_types.leaf_types(kind) == arrow_types.leaf_types(each.type)
        fields.append(each if is_same else each.with_type(kind))
    return pa.schema(fields, found.metadata)


def _written_leaves(footer: Mapping[bytes, bytes], count: int) -> dict[int, pa.DataType]:
    """By their place, the plain types of the schema that Arrow left in a footer, if it fits the file."""
    if b"ARROW:schema" not in footer:
        return {}
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer[b"ARROW:schema"])))
    leaves = arrow_types.leaf_types(pa.struct(schema))
    return dict(enumerate(leaves)) if len(leaves) == count else {}


def batches_of(file: ParquetFile) -> Iterator[pa.RecordBatch]:
    """The file's rows in that schema. A row group's columns are fetched together, and only one group is held."""
    schema = schema_of(file)
    for group in range(file.num_row_groups):
        for batch in file.iter_batches(row_groups=[group]):
            yield pa.record_batch(list(map(arrow_types.cast_array, batch.columns, schema.types)), schema=schema)


def _wide_fields(schema: pa.Schema) -> list[pa.Field]:
    """The columns whose types have values that DuckDB cannot hold."""
    return [each for each in schema if any(map(_is_wide, arrow_types.leaf_types(each.type)))]


def _is_wide(leaf: pa.DataType) -> bool:
    return arrow_types.is_wide_decimal(leaf) or arrow_types.is_too_fine(leaf)


def narrowed(leaf: pa.DataType) -> pa.DataType:
    """The type in which Arrow hands a value to DuckDB. A duration is a number, as it is for DuckDB's own reader."""
    if pa.types.is_duration(leaf):
        return pa.int64()
    return arrow_types.readable_leaf(leaf.storage_type if leaf == pa.uuid() else leaf)


def _narrows(file: ParquetFile, column: pa.Field) -> bool:
    target = arrow_types.with_leaves(column.type, narrowed)
    for batch in file.iter_batches(_BATCH_ROWS, columns=[column.name]):
        try:
            arrow_types.cast_array(batch[column.name], target)
        except pa.ArrowInvalid:
            return False
    return True


def _int96_facts(coarse: ParquetFile, fine: ParquetFile, paths: list[str]) -> tuple[bool, set[str]]:
    """Whether any time has nanoseconds, and the columns with a time that is out of the range of nanoseconds."""
    has_nanoseconds, far_columns = False, set()
    batches = (file.iter_batches(_BATCH_ROWS, columns=paths) for file in (coarse, fine))
    for in_micros, in_nanos in zip(*batches, strict=True):
        for name in in_micros.schema.names:
            leaves = (arrow_types.leaf_arrays(batch[name]) for batch in (in_micros, in_nanos))
            for micros, nanos in zip(*leaves, strict=True):
                if micros.type == nanos.type:
                    continue
                micros, nanos = micros.cast(pa.int64()), nanos.cast(pa.int64())
                # Out of range, both sides overflow alike.
                has_nanoseconds |= bool(pc.any(pc.not_equal(pc.multiply(micros, 1000), nanos)).as_py())
                if pc.any(pc.greater(pc.abs(micros), _LAST_MICROSECOND)).as_py():
                    far_columns.add(name)
    return has_nanoseconds, far_columns


def _too_wide(column: pa.Field, name: str) -> str:
    target = arrow_types.with_leaves(column.type, narrowed)
    why = arrow_types.why_narrowed(column.type)
    return (
        f"Column '{column.name}' of {name} is {column.type}, with a value that {target} cannot hold.{why} Have it "
        f"written with {'microseconds' if why else 'at most 38 digits'} or as text, or leave it out in the contract's "
        "sql."
    )


def _too_far(column: str, name: str) -> str:
    return (
        f"Column '{column}' of {name} has INT96 times outside the years 1678 to 2261, in a file whose times have "
        "nanoseconds. No type holds both. Have the file written with microseconds."
    )
