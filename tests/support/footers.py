"""Rewrites the statistics in a Parquet footer as other writers may leave them, within what the format allows."""

import io
import math
import struct
from pathlib import Path

# Thrift's compact types.
TRUE, FALSE, BYTE, DOUBLE, BINARY, LIST, STRUCT = 1, 2, 3, 7, 8, 9, 12
# The fields of Parquet's Statistics.
OLD_MAX, OLD_MIN, NULLS, MAX, MIN, MAX_IS_EXACT, MIN_IS_EXACT, NANS = 1, 2, 3, 5, 6, 7, 8, 9
# By physical type, the layout of a number.
NUMBERS = {1: "<i", 2: "<q", 4: "<f", 5: "<d"}
BYTE_ARRAY, FIXED = 6, 7


def _varint(stream):
    number = shift = 0
    while True:
        (byte,) = stream.read(1)
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number


def _read(stream, kind):
    """A struct is {field: (type, value)}, a list is (type, values), and a number stays in its zigzag form."""
    if kind == STRUCT:
        fields, field = {}, 0
        while head := stream.read(1)[0]:
            field = field + (head >> 4) if head >> 4 else _varint(stream) // 2
            fields[field] = (head & 15, None if head & 15 in (TRUE, FALSE) else _read(stream, head & 15))
        return fields
    if kind == LIST:
        size, inner = divmod(stream.read(1)[0], 16)
        return inner, [_read(stream, inner) for _ in range(_varint(stream) if size == 15 else size)]
    if kind == BINARY:
        return stream.read(_varint(stream))
    if kind in (TRUE, FALSE, BYTE, DOUBLE):
        return stream.read(8 if kind == DOUBLE else 1)
    return _varint(stream)


def _written(kind, value):
    if kind == STRUCT:
        fields = (bytes([own]) + _written(0, 2 * key) + _written(own, each) for key, (own, each) in value.items())
        return b"".join(fields) + b"\0"
    if kind == LIST:
        inner, items = value
        return bytes([0xF0 | inner]) + _written(0, len(items)) + b"".join(_written(inner, each) for each in items)
    if kind == BINARY:
        return _written(0, len(value)) + value
    if not isinstance(value, int):
        return value or b""
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _written(0, value >> 7)


def absent(statistics, physical):
    statistics.clear()


def without_null_counts(statistics, physical):
    statistics.pop(NULLS, None)


def without_bounds(statistics, physical):
    for field in (OLD_MAX, OLD_MIN, MAX, MIN, MAX_IS_EXACT, MIN_IS_EXACT):
        statistics.pop(field, None)


def _bounds(statistics):
    return [statistics[field][1] for field in (MIN, MAX) if field in statistics]


def inexact(statistics, physical):
    """Bounds that are no values of the column, and say so."""
    if len(bounds := _bounds(statistics)) < 2:
        return
    if physical == BYTE_ARRAY:
        bounds = [bounds[0][:1].decode(errors="ignore").encode(), bounds[1] + b"z"]
    elif physical in NUMBERS:
        low, high = (struct.unpack(NUMBERS[physical], each)[0] for each in bounds)
        if not 2 <= low <= high <= 100:
            return
        bounds = [struct.pack(NUMBERS[physical], each) for each in (low - 2, high + 2)]
    without_bounds(statistics, physical)
    statistics |= {MIN: (BINARY, bounds[0]), MAX: (BINARY, bounds[1])}
    statistics |= {MIN_IS_EXACT: (FALSE, None), MAX_IS_EXACT: (FALSE, None)}


def inexact_unsaid(statistics, physical):
    """Writers cut bounds short before the format had a field to say so."""
    inexact(statistics, physical)
    statistics.pop(MIN_IS_EXACT, None)
    statistics.pop(MAX_IS_EXACT, None)


def deprecated(statistics, physical):
    """Only the old fields, in which everything is ordered as signed. Right for a chunk of at most two values."""

    def signed(value):
        return struct.unpack(NUMBERS.get(physical, f"{len(value)}b"), value)

    bounds = sorted(_bounds(statistics), key=signed)
    without_bounds(statistics, physical)
    statistics.pop(NANS, None)
    if len(bounds) == 2:
        statistics |= {OLD_MIN: (BINARY, bounds[0]), OLD_MAX: (BINARY, bounds[1])}


def unordered(statistics, physical):
    """The new fields in signed order. They have no meaning in a file that does not name its columns' orders."""
    deprecated(statistics, physical)
    if OLD_MIN in statistics:
        statistics |= {MIN: statistics.pop(OLD_MIN), MAX: statistics.pop(OLD_MAX)}


def nan_as_bound(statistics, physical):
    statistics.pop(NANS, None)
    if physical in (4, 5) and MIN in statistics:
        statistics[MIN] = statistics[OLD_MIN] = (BINARY, struct.pack(NUMBERS[physical], math.nan))


def nan_left_out(statistics, physical):
    """Bounds of the numbers alone, with no count of NaN."""
    statistics.pop(NANS, None)
    if physical in (4, 5) and MAX not in statistics:
        for field, value in ((MIN, -1e9), (MAX, 1e9)):
            statistics[field] = (BINARY, struct.pack(NUMBERS[physical], value))


def ancient(statistics, physical):
    """The old fields, in a file from before the format named any order."""
    deprecated(statistics, physical)


CHANGES = (absent, without_null_counts, without_bounds, inexact, inexact_unsaid, deprecated, unordered, ancient)
CHANGES += (nan_as_bound, nan_left_out)


def rewrite(path, change, target=None, chosen=lambda: True):
    """Apply `change` to the `chosen` column chunks, which lose their page indexes. The file names another writer."""
    content = Path(path).read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer = _read(io.BytesIO(content[start:]), STRUCT)
    for group in footer[4][1][1]:
        for chunk in group[1][1][1]:
            facts = chunk[3][1]
            if 12 in facts and chosen():
                change(facts[12][1], facts[1][1] // 2)
                for page_index in (4, 5, 6, 7):
                    chunk.pop(page_index, None)
    footer[6] = (BINARY, b"another version 1.0.0")
    if change in (unordered, ancient):
        footer.pop(7, None)
    written = _written(STRUCT, footer)
    Path(target or path).write_bytes(content[:start] + written + len(written).to_bytes(4, "little") + b"PAR1")
