"""Reads an Iceberg table's data files by their field ids.

PyIceberg's own scan would change values: it makes a NULL list or map of structs an empty one, and wraps INT96 times
outside of 1678 to 2261.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import _read_deletes, pyarrow_to_schema, schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from airflow_readiness_provider.errors import InputError

_BY_ENGINE = "Read the table through Trino, with 'table' and 'conn_id'"
_KEPT_DELETE_FILES = 100


class FileReader:
    """Reads some `columns` of a table's files, as they are in `schema`."""

    def __init__(self, table: Table, schema: Schema, columns: Sequence[str]) -> None:
        by_name = {each.name: each for each in schema.fields}
        self._table, self._wanted = table, StructType(*(by_name[each] for each in columns))
        self._deletes = lru_cache(_KEPT_DELETE_FILES)(partial(_read_deletes, table.io))

    def read(self, task: FileScanTask) -> Iterator[pa.RecordBatch]:
        path = task.file.file_path
        if task.file.file_format != FileFormat.PARQUET:
            raise InputError(f"{path} is not Parquet. {_BY_ENGINE}.")
        kept, start = self._kept(task), 0
        fields = enumerate(self._table.specs()[task.file.spec_id].fields)
        constants = {
            each.source_id: task.file.partition[position]
            for position, each in fields
            if isinstance(each.transform, IdentityTransform)
        }
        with self._table.io.new_input(path).open() as stream:
            parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=True)
            found = pyarrow_to_schema(parquet.schema_arrow, self._table.name_mapping(), True)
            wanted = {each.field_id for each in self._wanted.fields}
            stored = {
                name: each
                for name, each in zip(parquet.schema_arrow.names, found.fields, strict=True)
                if each.field_id in wanted
            }
            for batch in parquet.iter_batches(columns=list(stored)):
                columns = {stored[name].field_id: (batch[name], stored[name]) for name in stored}
                rows = pa.record_batch(
                    _fields(columns, self._wanted, batch.num_rows, constants),
                    names=[each.name for each in self._wanted.fields],
                )
                yield rows if kept is None else rows.filter(pa.array(kept[start : start + batch.num_rows]))
                start += batch.num_rows

    def _kept(self, task: FileScanTask) -> Any:
        """For each of the file's rows, whether it is not deleted. None if no file deletes from it."""
        if not task.delete_files:
            return None
        kept = numpy.ones(task.file.record_count, bool)
        for file in task.delete_files:
            if file.content == DataFileContent.EQUALITY_DELETES:
                raise InputError(
                    f"{file.file_path} deletes rows by equality, which PyIceberg cannot apply. {_BY_ENGINE}, or "
                    "compact the table first."
                )
            if (positions := self._deletes(file).get(task.file.file_path)) is not None:
                kept[positions.to_numpy()] = False
        return kept


def arrow_schema(schema: Schema) -> pa.Schema:
    """The columns as `FileReader` gives them."""
    return pa.schema((each.name, _arrow_type(each.field_type)) for each in schema.fields)


def _fields(
    stored: Mapping[int, tuple[pa.Array, NestedField]], wanted: StructType, count: int, constants: Mapping[int, Any]
) -> list[pa.Array]:
    """A field that the file lacks has its partition's value, or else its default."""
    arrays = []
    for field in wanted.fields:
        if field.field_id in stored:
            array, found = stored[field.field_id]
            arrays.append(_projected(array, found.field_type, field, constants))
        elif (value := constants.get(field.field_id, field.initial_default)) is not None:
            arrays.append(pa.repeat(pa.scalar(value, _arrow_type(field.field_type)), count))
        else:
            arrays.append(pa.nulls(count, _arrow_type(field.field_type)))
    return arrays


def _projected(array: pa.Array, found: Any, field: NestedField, constants: Mapping[int, Any]) -> pa.Array:
    """An array whose type in the file is `found`, in the field's type."""
    wanted = field.field_type
    if isinstance(wanted, StructType):
        stored = {each.field_id: (array.field(index), each) for index, each in enumerate(found.fields)}
        names = [each.name for each in wanted.fields]
        return pa.StructArray.from_arrays(_fields(stored, wanted, len(array), constants), names, mask=array.is_null())
    if isinstance(wanted, ListType):
        lists = array.cast(pa.large_list(array.type.value_field))
        values = _projected(lists.values, found.element_type, wanted.element_field, constants)
        return _with_values(lists, pa.large_list(values.type), values)
    if isinstance(wanted, MapType):
        keys = _projected(array.keys, found.key_type, wanted.key_field, constants)
        items = _projected(array.items, found.value_type, wanted.value_field, constants)
        kind = pa.map_(keys.type, items.type)
        pairs = pa.StructArray.from_arrays([keys, items], fields=[kind.key_field, kind.item_field])
        return _with_values(array, kind, pairs)
    try:
        return array.cast(_arrow_type(wanted))
    except pa.ArrowException:
        raise InputError(
            f"A file has values of '{field.name}' as {array.type}, which the table's type {wanted} cannot hold "
            "unchanged. Write that file again."
        ) from None


def _with_values(array: pa.Array, kind: pa.DataType, values: pa.Array) -> pa.Array:
    """A list or a map with its own NULLs and lengths, and other values."""
    return pa.Array.from_buffers(kind, len(array), array.buffers()[:2], offset=array.offset, children=[values])


def _arrow_type(kind: IcebergType) -> pa.DataType:
    """With no field ids, and nothing required but a map's keys."""
    if isinstance(kind, StructType):
        return pa.struct((each.name, _arrow_type(each.field_type)) for each in kind.fields)
    if isinstance(kind, ListType):
        return pa.large_list(_arrow_type(kind.element_type))
    if isinstance(kind, MapType):
        return pa.map_(_arrow_type(kind.key_type), _arrow_type(kind.value_type))
    return schema_to_pyarrow(kind, include_field_ids=False)
