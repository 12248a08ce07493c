"""Rows as CSV, with every value exact: also one that Python has no type for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TextIO

import numpy
import pyarrow as pa

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats.arrow_types import leaf_types

_NEEDS_QUOTES = re.compile('[",\r\n]|^$')
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class CsvPrinter:
    """Prints one header, then the rows of any number of versions. NULL is an empty field, and an empty text is `""`."""

    def __init__(self, target: TextIO) -> None:
        self._names: list[str] = []
        self._target = target

    def print(self, batches: pa.RecordBatchReader) -> None:
        names = batches.schema.names
        if not self._names:
            self._names = names
            self._target.write(_line(names))
        for batch in batches:
            if added := [name for name in names if name not in self._names]:
                raise InputError(
                    f"It has the column '{added[0]}', which the partitions before it lack. Read it by itself."
                )
            empty = [None] * batch.num_rows
            columns = (_values(batch[name]) if name in names else empty for name in self._names)
            self._target.writelines(map(_line, zip(*columns, strict=True)))


def _line(values: Iterable[object]) -> str:
    """Readers pass over a blank line, so a lone NULL is quoted."""
    return (",".join(map(_field, values)) or '""') + "\n"


def _field(value: object) -> str:
    if value is None:
        return ""
    text = str(value)
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _values(array: pa.Array) -> list[object]:
    if any(map(pa.types.is_temporal, leaf_types(array.type))):
        return [_value(each) for each in array]
    return list(array.to_pylist())


def _value(scalar: Any) -> object:
    """As `as_py()`, but with text for the dates and times that it would cut or fail on."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {name: _value(each) for name, each in scalar.items()}
    if pa.types.is_map(kind):
        return [(_value(entry[0]), _value(entry[1])) for entry in scalar.values]
    if isinstance(scalar, pa.ListScalar):
        return [_value(each) for each in scalar.values]
    if pa.types.is_interval(kind):
        months, days, nanoseconds = scalar.as_py()
        return f"{months} months {days} days {nanoseconds // 1000} microseconds"
    if pa.types.is_time(kind):
        return _time(scalar)
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return _moment(scalar)
    return scalar.as_py()


def _time(scalar: Any) -> object:
    seconds, fraction = divmod(scalar.value * (10**9 // _PER_SECOND[scalar.type.unit]), 10**9)
    if seconds == 86_400:
        return "24:00:00"
    if fraction % 1000:
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"
    return scalar.as_py()


def _moment(scalar: Any) -> object:
    kind, count = scalar.type, scalar.value
    if abs(count) >= 2 ** (kind.bit_width - 1) - 1:
        return "infinity" if count > 0 else "-infinity"
    unit, zone = getattr(kind, "unit", "D"), getattr(kind, "tz", None)
    if unit != "ns" or count % 1000 == 0:
        with suppress(OverflowError, ValueError):
            return (scalar.cast(pa.timestamp("us", zone)) if unit == "ns" else scalar).as_py()
    text = str(numpy.array(count).astype(f"datetime64[{unit}]")).replace("T", " ")
    return f"{text}+00:00" if zone else text
