"""Which columns a table can show exactly, given that its files are never rewritten to fit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from airflow_readiness_provider.errors import InputError

INSTANT, WALL_TIME = pa.timestamp("us", "UTC"), pa.timestamp("us")
# These two stand for times whose file cannot tell whether they have a zone. They fit a column of either kind, and
# differ in the kind of column that they start. No table has nanoseconds, so neither is mistaken for a real type.
LIKELY_INSTANT, LIKELY_WALL_TIME = pa.timestamp("ns", "UTC"), pa.timestamp("ns")
_STARTS = {LIKELY_INSTANT: INSTANT, LIKELY_WALL_TIME: WALL_TIME}
_EVERYWHERE = (
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.binary(), pa.date32()),
)
_UTC = (None, "UTC", "Etc/UTC", "+00:00", "Z")
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


class MisfitError(Exception):
    """Why a column does not fit, and the fix. It follows the column's name in a sentence."""


@contextmanager
def naming_column(name: str, table: object) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise InputError(f"Column '{name}' does not fit {table}: {error}") from None


@dataclass(frozen=True)
class TypeRules:
    """What sets one format's columns apart.

    :param more_types: its plain types, beyond those of every format
    :param widens: whether readers take a narrower number from a file than the column has
    :param small_integers: whether it has integers of 8 and 16 bits
    :param any_name: whether a name may have spaces and punctuation
    :param by_field_id: whether readers find columns by the numbers that a file gives them
    :param any_zone: whether its library reads a file whose times name a zone other than UTC
    :param int96: what it makes of the times that Spark writes by default
    """

    more_types: tuple[pa.DataType, ...] = ()
    widens: bool = False
    small_integers: bool = True
    any_name: bool = False
    by_field_id: bool = False
    any_zone: bool = True
    int96: pa.DataType = LIKELY_INSTANT

    def check_field(self, field: pa.Field) -> None:
        """Check the names and numbers of a file's column, and of all fields inside it."""
        if self.by_field_id and b"PARQUET:field_id" in (field.metadata or {}):
            raise MisfitError(
                "its file gives it a field id, by which readers would take it for another column. Write the file "
                "without field ids."
            )
        if not self.any_name and _NEEDS_COLUMN_MAPPING.search(field.name):
            raise MisfitError(f"the name '{field.name}' has a space or one of ,;{{}}()=. Rename it.")
        if types.is_map(field.type):
            inner = [field.type.key_field, field.type.item_field]
        else:
            inner = [field.type.field(index) for index in range(field.type.num_fields)]
        for each in inner:
            self.check_field(each)

    def table_type(self, leaf: pa.DataType) -> pa.DataType:
        """The table's type for a plain type of a file."""
        leaf = plain(leaf)
        if types.is_timestamp(leaf):
            return self._time_type(leaf)
        if leaf in (pa.int8(), pa.int16()) and not self.small_integers:
            return pa.int32()
        if leaf in _EVERYWHERE or leaf in self.more_types or types.is_decimal128(leaf):
            return leaf
        if types.is_null(leaf):
            raise MisfitError("it holds only NULLs, and so has no type. Cast it to one, or leave it out.")
        if types.is_decimal(leaf):
            raise MisfitError(f"its file calls it {leaf}, which not all readers take. Write it as decimal128.")
        if types.is_unsigned_integer(leaf):
            raise MisfitError(f"the format has no {leaf}. Cast it to BIGINT or DECIMAL(20,0).")
        raise MisfitError(f"the format has no {leaf}. Cast it to text or to a number.")

    def _time_type(self, leaf: pa.TimestampType) -> pa.DataType:
        if leaf.unit == "ns":
            raise MisfitError(
                "it has nanoseconds. Cast it to TIMESTAMP or TIMESTAMPTZ, which have microseconds, or have pandas or "
                "pyarrow write with coerce_timestamps='us'."
            )
        if not self.any_zone and leaf.tz not in _UTC:
            raise MisfitError(f"its file names the zone {leaf.tz}, which PyIceberg cannot read. Write it in UTC.")
        return INSTANT if leaf.tz else WALL_TIME

    def merged(self, known: pa.DataType | None, own: pa.DataType) -> pa.DataType:
        """The type that shows both the files of a column of the type `known`, if there is one, and a file of `own`."""
        if known is not None and (known.num_fields or own.num_fields) and known.id != own.id:
            raise _differs(known, own)
        if types.is_struct(own):
            return self._merged_struct(known, own)
        if types.is_map(own):
            key = self.merged(getattr(known, "key_type", None), own.key_type)
            if known is not None and key != known.key_type:
                raise _differs(known, own)
            return pa.map_(key, self.merged(getattr(known, "item_type", None), own.item_type))
        if types.is_list(own):
            return pa.list_(self.merged(getattr(known, "value_type", None), own.value_type))
        if known is None:
            return _STARTS.get(own, own)
        if known == own or (own in _STARTS and known in (INSTANT, WALL_TIME)):
            return known
        if self.widens and _widens_to(own, known):
            return known
        if self.widens and _widens_to(known, own):
            return own
        raise _differs(known, _STARTS.get(own, own))

    def _merged_struct(self, known: pa.StructType | None, own: pa.StructType) -> pa.DataType:
        fields = {} if known is None else {each.name: each.type for each in known}
        for each in own:
            self.merge_into(fields, each)
        return pa.struct(fields)

    def merge_into(self, fields: dict[str, pa.DataType], own: pa.Field) -> None:
        """Give `own` its place among the fields. Some readers match names exactly, and others in any case."""
        if own.name not in fields:
            for name in fields:
                if name.lower() == own.name.lower():
                    raise MisfitError(f"it has the name '{own.name}', and the table '{name}'. Rename it.")
        fields[own.name] = self.merged(fields.get(own.name), own.type)


def plain(kind: pa.DataType) -> pa.DataType:
    """The type without what only Arrow tells apart, such as the size of offsets, and with every field optional."""
    if types.is_dictionary(kind):
        return plain(kind.value_type)
    if types.is_struct(kind):
        return pa.struct([(each.name, plain(each.type)) for each in kind])
    if types.is_map(kind):
        return pa.map_(plain(kind.key_type), plain(kind.item_type))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.list_(plain(kind.value_type))
    if types.is_large_string(kind) or types.is_string_view(kind):
        return pa.string()
    if types.is_large_binary(kind) or types.is_binary_view(kind):
        return pa.binary()
    return kind


def _widens_to(narrow: pa.DataType, wide: pa.DataType) -> bool:
    if types.is_decimal(narrow) and types.is_decimal(wide):
        return bool(narrow.scale == wide.scale and narrow.precision < wide.precision)
    return (narrow, wide) in ((pa.int32(), pa.int64()), (pa.float32(), pa.float64()))


def _differs(known: pa.DataType, own: pa.DataType) -> MisfitError:
    return MisfitError(
        f"it has {own} where the table has {known}, and the format cannot read both as one. Cast it to the table's "
        "type, or give it a new name."
    )
