"""Arrow's types and values as DuckDB takes them, which would otherwise round or rename some without a word."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats import libraries
from airflow_readiness_provider.schema.types import MAX_DIGITS, narrowed_decimal

_KNOWN_TO_DUCKDB = ("arrow.bool8", "arrow.uuid")
_LISTS = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The same nesting with each plain type changed, from the first to the last."""

    def field(old: pa.Field) -> pa.Field:
        return old.with_type(with_leaves(old.type, change))

    if pa.types.is_struct(kind):
        return pa.struct([field(each) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        items = field(kind.value_field)
        if pa.types.is_dictionary(items.type):
            # Here DuckDB would take the indexes for the values.
            items = items.with_type(items.type.value_type)
        return pa.list_(items, kind.list_size)
    if type(kind) in _LISTS:
        return _LISTS[type(kind)](field(kind.value_field))
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, with_leaves(kind.value_type, change), kind.ordered)
    if pa.types.is_run_end_encoded(kind):
        return pa.run_end_encoded(kind.run_end_type, with_leaves(kind.value_type, change))
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name not in _KNOWN_TO_DUCKDB:
        storage = with_leaves(kind.storage_type, change)
        return kind if storage == kind.storage_type else storage
    return change(kind)


def leaf_types(kind: pa.DataType) -> list[pa.DataType]:
    found = []

    def note(leaf: pa.DataType) -> pa.DataType:
        found.append(leaf)
        return leaf

    with_leaves(kind, note)
    return found


def leaf_arrays(array: pa.Array) -> Iterator[pa.Array]:
    """The plain values in an array of any type."""
    kind = array.type
    if pa.types.is_struct(kind):
        parts = array.flatten()
    elif pa.types.is_map(kind):
        parts = [array.cast(pa.list_(kind.field(0)))]
    elif pa.types.is_fixed_size_list(kind) or type(kind) in _LISTS:
        parts = [array.flatten()]
    elif pa.types.is_dictionary(kind):
        parts = [array.dictionary_decode()]
    else:
        yield array
        return
    for part in parts:
        yield from leaf_arrays(part)


def readable_leaf(leaf: pa.DataType) -> pa.DataType:
    """The type to cast to before DuckDB sees the values. Arrow's cast fails where one would change."""
    if pa.types.is_float16(leaf):
        return pa.float32()
    if pa.types.is_fixed_size_binary(leaf):
        # After a NULL struct, DuckDB would give each row the bytes of the row before.
        return pa.binary()
    if pa.types.is_binary_view(leaf) and not libraries.READS_ALL_BINARIES:
        return pa.binary()
    if is_too_fine(leaf):
        return pa.time64("us") if pa.types.is_time(leaf) else pa.timestamp("us", leaf.tz)
    if pa.types.is_date64(leaf):
        return pa.date32()
    if pa.types.is_duration(leaf):
        return pa.duration("us")
    if pa.types.is_timestamp(leaf) and leaf.tz and leaf.unit in ("s", "ms"):
        return pa.timestamp("us", leaf.tz)
    if pa.types.is_decimal256(leaf) or (pa.types.is_decimal(leaf) and not 0 <= leaf.scale <= leaf.precision):
        return pa.decimal128(*narrowed_decimal(leaf.precision, leaf.scale))
    return leaf


def cast_array(array: pa.Array, target: pa.DataType) -> pa.Array:
    """Arrow's checked cast, which is kept from parts that need none: it cuts short a nested column of NULLs."""
    if array.type == target:
        return array
    if isinstance(array, pa.ExtensionArray):
        return cast_array(array.storage, target)
    if isinstance(target, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(target, cast_array(array, target.storage_type))
    if pa.types.is_null(target) and array.null_count == len(array):
        return pa.nulls(len(array))
    if pa.types.is_struct(target):
        parts = [cast_array(part, field.type) for part, field in zip(array.flatten(), target, strict=True)]
        # Older releases of Arrow abort the process if a map's entries have a mask, even one that hides nothing.
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(parts, fields=list(target), mask=mask)
    if type(target) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType):
        # Alone, a slice would bring the items of all its neighbours.
        array = pa.concat_arrays([array])
        items = cast_array(array.values, target.field(0).type)
        buffers = array.buffers()[: target.num_buffers]
        return pa.Array.from_buffers(target, len(array), buffers, children=[items])
    return array.cast(target)


def is_misread_in_slices(kind: pa.DataType) -> bool:
    """Whether this DuckDB must be given arrays of the type only through `unsliced`."""
    if libraries.READS_ALL_SLICES:
        return False
    if isinstance(kind, pa.BaseExtensionType):
        return is_misread_in_slices(kind.storage_type)
    parts = [kind.field(index).type for index in range(kind.num_fields)]
    if pa.types.is_struct(kind) and any(pa.types.is_struct(getattr(part, "storage_type", part)) for part in parts):
        return True
    return any(map(is_misread_in_slices, parts))


def unsliced(batches: pa.RecordBatchReader) -> pa.RecordBatchReader:
    """The rows, with a copy of each array that DuckDB could misread."""

    def copied(array: pa.Array) -> pa.Array:
        return pa.concat_arrays([array]) if is_misread_in_slices(array.type) else array

    copies = (pa.record_batch(list(map(copied, each.columns)), schema=each.schema) for each in batches)
    return pa.RecordBatchReader.from_batches(batches.schema, copies)


def is_wide_decimal(leaf: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(leaf) and leaf.precision > MAX_DIGITS)


def is_too_fine(leaf: pa.DataType) -> bool:
    """Whether this DuckDB would cut off the type's nanoseconds."""
    if libraries.KEEPS_NANOSECONDS:
        return False
    return bool(leaf == pa.time64("ns") or (pa.types.is_timestamp(leaf) and leaf.tz and leaf.unit == "ns"))


def why_narrowed(kind: pa.DataType) -> str:
    """For a refusal: a sentence about the release of DuckDB, if that is why the type has to be narrowed."""
    return f" {libraries.FOR_NANOSECONDS}." if any(map(is_too_fine, leaf_types(kind))) else ""


def check_names(schema: pa.Schema, origin: str) -> None:
    """Raise InputError for a column or a field that DuckDB would give another name."""
    check_distinct(schema.names, origin, "column")
    for field in schema:
        _check_fields(field.type, f"column '{field.name}' of {origin}")


def _check_fields(kind: pa.DataType, place: str) -> None:
    if pa.types.is_struct(kind):
        check_distinct((each.name for each in kind), place, "field")
    for index in range(kind.num_fields):
        _check_fields(kind.field(index).type, place)


def check_distinct(names: Iterable[str], place: str, what: str) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        # DuckDB knows the letter case of ASCII only.
        folded = name.encode().lower()
        if not name:
            raise InputError(f"There is a {what} without a name in {place}. Give it one.")
        if folded in seen:
            raise InputError(
                f"There are the {what}s '{seen[folded]}' and '{name}' in {place}, which SQL cannot tell apart. "
                "Rename one."
            )
        seen[folded] = name
