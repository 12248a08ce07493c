"""Random Arrow columns of every type, and a form in which values compare whatever type holds them."""

import json
import math
import struct
import uuid
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa

ARROW = int(pa.__version__.partition(".")[0])
ROWS = 6
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DAY_NS = 86_400 * 10**9
TEXTS = ["", " ", "NULL", 'a "b", \\c', "{1,2}", "é😀", "line\r\nbreak", "\\.", "'; --", "007", "1 BC"]


def integers(kind):
    limits = np.iinfo(kind.to_pandas_dtype())
    return lambda random: random.choice([int(limits.min), int(limits.max), 0, random.randint(limits.min, limits.max)])


def floats(width):
    def draw(random):
        (any_bits,) = struct.unpack(width, random.randbytes(struct.calcsize(width)))
        return random.choice([any_bits, any_bits, math.nan, -0.0, math.inf, -math.inf, 0.5])

    return draw


def decimals(digits, scale):
    return lambda random: Decimal(random.randint(1 - 10**digits, 10**digits - 1)).scaleb(-scale, Context(prec=80))


def between(low, high, step=1):
    return lambda random: random.randint(low, high) * step


def one_of(*values):
    return lambda random: random.choice(values)


INTEGERS = [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
# Every store has to take these, at any depth. Arrow has narrow decimals, and a type for JSON, since release 19.
ORDINARY = [
    *((kind, integers(kind)) for kind in INTEGERS),
    (pa.bool_(), one_of(True, False)),
    (pa.float16(), floats("e")),
    (pa.float32(), floats("f")),
    (pa.float64(), floats("d")),
    (getattr(pa, "decimal32", pa.decimal128)(7, 2), decimals(7, 2)),
    (getattr(pa, "decimal64", pa.decimal128)(18, 18), decimals(18, 18)),
    (pa.decimal128(38, 9), decimals(38, 9)),
    (pa.decimal256(38, 0), decimals(38, 0)),
    (pa.decimal256(76, 38), decimals(20, 9)),
    *((kind, one_of(*TEXTS)) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.date32(), between(-719_162, 2_932_896)),
    (pa.date64(), between(-50_000, 50_000, 86_400_000)),
    (pa.time32("s"), between(0, 86_399)),
    (pa.time32("ms"), between(0, 86_399_999)),
    (pa.time64("us"), between(0, 86_399_999_999)),
    (pa.time64("ns"), between(0, 86_399_999_999, 1000)),
    *(
        (pa.timestamp(unit, zone), between(-9 * 10**18 // step, 9 * 10**18 // step, step // NANOSECONDS[unit]))
        for unit, step in (NANOSECONDS | {"ns": 1000}).items()
        for zone in (None, "Europe/Paris")
    ),
    (pa.timestamp("us", "+05:30"), between(-62 * 10**15, 253 * 10**15)),
    (pa.null(), one_of(None)),
    (pa.uuid(), lambda random: random.randbytes(16)),
    (pa.bool8(), between(0, 1)),
]
BYTES = [
    *((kind, one_of(b"", b"\0\xff\\x41'\"", b"abc")) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
    (pa.binary(3), lambda random: random.randbytes(3)),
]
DURATIONS = [
    (pa.duration("s"), between(-(10**9), 10**9)),
    (pa.duration("ms"), between(-(10**12), 10**12)),
    (pa.duration("us"), between(-(2**62), 2**62)),
    (pa.duration("ns"), between(-(10**15), 10**15, 1000)),
]
# A store may refuse these.
AWKWARD = [
    (pa.decimal256(50, 10), decimals(50, 10)),
    (pa.decimal256(76, 38), decimals(39, 38)),
    (pa.string(), one_of("a\0b")),
    (pa.date32(), between(-2_000_000, -719_163)),
    (pa.date32(), between(2_932_897, 90_000_000)),
    (pa.date32(), one_of(2**31 - 1, 1 - 2**31)),
    (pa.date32(), one_of(-(2**30), 2**31 - 2)),
    (pa.timestamp("us"), between(-2 * 10**17, -63 * 10**15)),
    (pa.timestamp("us", "UTC"), between(-2 * 10**17, -63 * 10**15)),
    (pa.timestamp("us"), between(254 * 10**15, 2**60)),
    (pa.timestamp("us", "UTC"), between(254 * 10**15, 2**60)),
    (pa.timestamp("us", "UTC"), one_of(2**63 - 1, 1 - 2**63)),
    (pa.timestamp("ns"), between(-(10**18), 10**18)),
    (pa.timestamp("ns", "Asia/Tokyo"), between(-(10**18), 10**18)),
    (pa.time64("ns"), between(0, DAY_NS - 1)),
    (pa.duration("ns"), between(-(10**18), 10**18)),
    (pa.duration("s"), between(2**60, 2**62)),
]
# Parquet cannot hold these as they are.
ONLY_IN_FRAMES = [
    (pa.decimal128(5, -2), decimals(5, -2)),
    (pa.date64(), between(1, 86_399_999)),
    (pa.timestamp("ms"), between(2**60, 2**62)),
    (pa.timestamp("s", "UTC"), between(2**60, 2**62)),
    (pa.month_day_nano_interval(), one_of((14, 3, 5 * 10**6), (1, 0, 0))),
    (pa.month_day_nano_interval(), one_of((-14, 3, -5000), (1, 0, 1000))),
    (pa.month_day_nano_interval(), one_of((1, 2, 3))),
]
# Types that one column may have in several files: some values of each fit the others.
RELATED = [
    [(kind, integers(kind)) for kind in INTEGERS],
    [
        (pa.int64(), between(-1000, 1000)),
        (pa.int64(), between(2**60, 2**61)),
        (pa.float32(), floats("f")),
        (pa.float64(), floats("d")),
        (pa.decimal128(38, 20), decimals(38, 20)),
        (pa.null(), one_of(None)),
    ],
    [
        (pa.decimal128(38, 2), decimals(10, 2)),
        (pa.decimal128(38, 2), decimals(38, 2)),
        (pa.decimal128(38, 4), decimals(10, 4)),
        (pa.decimal128(9, 9), decimals(9, 9)),
        (pa.decimal256(60, 3), decimals(10, 3)),
        (pa.uint64(), integers(pa.uint64())),
    ],
    *(
        [
            (pa.timestamp("ms", zone), between(0, 10**12)),
            (pa.timestamp("us", zone), between(0, 253 * 10**15)),
            (pa.timestamp("ns", zone), between(0, 10**15, 1000)),
            (pa.timestamp("ns", zone), between(0, 10**18)),
        ]
        for zone in (None, "UTC")
    ),
    [(pa.string(), one_of(*TEXTS)), (pa.large_string(), one_of(*TEXTS)), (pa.null(), one_of(None))],
    [(pa.int64(), between(0, 9)), (pa.bool_(), one_of(True)), (pa.date32(), between(0, 9)), DURATIONS[0]],
]


def column(random, kind, draw, rows=ROWS):
    """The second value is NULL."""
    values = [None if index == 1 else draw(random) for index in range(rows)]
    if pa.types.is_float16(kind):
        return pa.array(values, pa.float32()).cast(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, pa.array(values, kind.storage_type))
    return pa.array(values, kind)


def nested(random, kind, draw, depth, rows=ROWS, shapes=None):
    """A column of lists, maps and structs, `depth` deep, with an empty one and a NULL at each level.

    Columns whose `shapes` are random generators with one seed nest alike.
    """
    if depth == 0:
        return column(random, kind, draw, rows)
    shapes = shapes or random
    shape = shapes.choice(["list", "large_list", "fixed_list", "struct", "map"])
    absent = pa.array([index == 2 for index in range(rows)])
    if shape == "struct":
        parts = [nested(random, kind, draw, depth - 1, rows, shapes), pa.array(range(rows))]
        return pa.StructArray.from_arrays(parts, ['The "value"', "select"], mask=absent)
    if shape == "fixed_list":
        return pa.FixedSizeListArray.from_arrays(nested(random, kind, draw, depth - 1, rows * 2, shapes), 2)
    offsets = [0, 2, 2, *range(2, 2 * rows - 2, 2)]
    items = nested(random, kind, draw, depth - 1, offsets[-1], shapes)
    if shape == "map":
        keys = shapes.choice([pa.array(range(len(items))), pa.array(f"k {n}" for n in range(len(items)))])
        return pa.MapArray.from_arrays(offsets, keys, items, mask=absent)
    return (pa.ListArray if shape == "list" else pa.LargeListArray).from_arrays(offsets, items, mask=absent)


def encoded(random):
    """Columns whose values are ordinary, in Arrow's other layouts and its extension types."""
    documents = pa.array(['{"b": 1.10, "a": [null]}', "[]", None] * (ROWS // 3))
    return [
        column(random, pa.string(), one_of(*TEXTS)).dictionary_encode(),
        column(random, pa.int64(), between(-3, 3)).dictionary_encode(),
        pa.FixedSizeListArray.from_arrays(pa.array(["a", "b", None] * ROWS).dictionary_encode(), 3),
        pa.array([[1, None], None, []] * (ROWS // 3), pa.list_view(pa.int32())),
        pa.ExtensionArray.from_storage(pa.json_(), documents) if hasattr(pa, "json_") else documents,
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(ROWS * 4.0).reshape(ROWS, 2, 2)),
    ]


def meanings(array):
    return [meaning(each) for each in array]


def meaning(scalar):
    """Equal for two scalars only if they are the same value: 1 and 1.0 are, 0.0 and -0.0 are not."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if kind == pa.uuid():
        return str(uuid.UUID(bytes=scalar.value.as_py()))
    if kind == pa.bool8():
        return ("boolean", scalar.as_py())
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_dictionary(kind):
        return meaning(scalar.value)
    if pa.types.is_struct(kind):
        return {name: meaning(each) for name, each in scalar.items()}
    if pa.types.is_map(kind):
        return {("key", meaning(entry[0])): meaning(entry[1]) for entry in scalar.values}
    if isinstance(scalar, pa.ListScalar):
        return meanings(scalar.values)
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return _temporal(kind, scalar.value)
    # An older Arrow gives numpy's float of 16 bits.
    return _plain(float(scalar.as_py()) if pa.types.is_floating(kind) else scalar.as_py())


def _temporal(kind, count):
    if pa.types.is_date(kind):
        return ("date", count * (DAY_NS if kind == pa.date32() else 10**6))
    return (str(kind).partition("[")[0].rstrip("2346"), bool(getattr(kind, "tz", None)), count * NANOSECONDS[kind.unit])


def _plain(value):
    if isinstance(value, bool):
        return ("boolean", value)
    if isinstance(value, float) and (not math.isfinite(value) or repr(value) == "-0.0"):
        return ("float", repr(value))
    if isinstance(value, int | float | Decimal):
        return Fraction(value)
    if isinstance(value, str) and value.startswith('{"'):
        return ("json", json.loads(value, parse_float=Decimal))
    return value
