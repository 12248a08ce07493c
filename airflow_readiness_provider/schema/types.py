"""Column types, their families, and the conversions between them that lose nothing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from airflow_readiness_provider.schema.trees import NO_TYPE as NO_TYPE
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, TypeTree, type_tree

Columns = Mapping[str, str]
NUMBERS = ("integer", "decimal", "float")
TIMES = ("date", "timestamp", "timestamptz")
MAX_DIGITS = 38
# How many of those a wider decimal keeps after its point, if both sides of it ask for more than they can get.
_WIDE_SCALE = 20
_SIGNED = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_RANGES: dict[str, tuple[int, int]] = {
    name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _SIGNED.items()
}
_RANGES |= {f"U{name}": (0, 2**bits - 1) for name, bits in _SIGNED.items()}
# Up to these, a float has every whole number.
_WHOLE_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}
_TIMESTAMPS = ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS")
# From coarse to fine. Nanoseconds reach only from 1677 to 2262, so they do not hold every coarser timestamp.
_CLOCKS = (_TIMESTAMPS, (TIMESTAMPTZ, "TIMESTAMPTZ_NS"), ("TIME", "TIME_NS"))
_HELD_BY = {
    "FLOAT": ("DOUBLE",),
    "TIMESTAMP_S": ("TIMESTAMP_MS", "TIMESTAMP"),
    "TIMESTAMP_MS": ("TIMESTAMP",),
    "TIME": ("TIME_NS",),
}
_STORED_AS = {"text": "VARCHAR", "timestamp": "TIMESTAMP", "timestamptz": TIMESTAMPTZ}
_STORED_AS |= {"TIME_NS": "TIME", NO_TYPE: "INTEGER"}


@lru_cache(maxsize=512)
def parse_type(text: str) -> exp.DataType:
    if text.strip().upper() == "TIMESTAMPTZ_NS":
        # sqlglot does not know this type of DuckDB's.
        return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="TIMESTAMPTZ_NS")
    try:
        return exp.DataType.build(text[:100_000], dialect="duckdb")
    except (SqlglotError, RecursionError, ValueError):
        raise ValueError(
            f"'{text:.60}' is no SQL type. Use one such as BIGINT, DOUBLE, DECIMAL(12,2), VARCHAR, BOOLEAN, DATE "
            "or TIMESTAMPTZ."
        ) from None


def family(text: str) -> str:
    """The family of a type: one of `NUMBERS` or `TIMES`, `text`, `boolean`, or else the type itself."""
    name = type_tree(text).name
    if name in _RANGES:
        return "integer"
    if name in _WHOLE_UP_TO:
        return "float"
    if name == "VARCHAR" or name.startswith("ENUM"):
        return "text"
    if name in _TIMESTAMPS:
        return "timestamp"
    if name in (TIMESTAMPTZ, "TIMESTAMPTZ_NS"):
        return "timestamptz"
    if name in ("DECIMAL", "BOOLEAN", "DATE"):
        return name.lower()
    try:
        return parse_type(text).sql("duckdb").lower()
    except ValueError:
        return text


def is_numeric(text: str) -> bool:
    return family(text) in NUMBERS


def holds(target: str, found: str) -> bool:
    """Whether every value of the type `found` comes back unchanged from the type `target`."""
    return _holds(type_tree(target), type_tree(found))


def nearest_type(first: str, second: str) -> str | None:
    """The type in which the values of both meet best, or None if they are of different kinds, as text and numbers.

    It holds every value of both, where any type does. Else it holds only some, as a DOUBLE holds only some BIGINTs,
    and those at hand have to be checked.
    """
    found = _nearest(type_tree(first), type_tree(second))
    return str(found) if found else None


def portable(kind: TypeTree) -> TypeTree:
    """The type in which stores take `kind`. None has HUGEINT, which is the type of a sum of integers."""
    return kind.with_leaves(lambda leaf: TypeTree("BIGINT") if leaf.name in ("HUGEINT", "UHUGEINT") else leaf)


def narrowed_decimal(precision: int, scale: int) -> tuple[int, int]:
    """The precision and scale in which to take a decimal of any width. Past 38 digits, values must be checked."""
    whole, scale = max(precision - scale, 0), max(scale, 0)
    if whole + scale <= MAX_DIGITS:
        return whole + scale, scale
    return MAX_DIGITS, max(MAX_DIGITS - whole, min(scale, _WIDE_SCALE))


def fits(found: str, declared: str) -> bool:
    """Whether a reader that expects `declared` can take the values of `found`. Unlike `holds`, it may round them."""
    return _fits(type_tree(found), type_tree(declared))


def same_type(found: str, declared: str) -> bool:
    return _same(type_tree(found), type_tree(declared))


def _holds(target: TypeTree, found: TypeTree) -> bool:
    if found == target or found.name == NO_TYPE:
        return True
    if found.parts:
        return _each_part(target, found, _holds) and target.sizes in ((), found.sizes)
    if found.name in _RANGES:
        low, high = _RANGES[found.name]
        return _has_whole_numbers(target, low, high)
    if found.name == "DECIMAL":
        whole, scale = _digits(found)
        if target.name == "DECIMAL":
            return whole <= _digits(target)[0] and scale <= _digits(target)[1]
        return scale == 0 and _has_whole_numbers(target, 1 - 10**whole, 10**whole - 1)
    if found.name.startswith("ENUM"):
        return target.name == "VARCHAR"
    return target.name in _HELD_BY.get(found.name, ())


def _each_part(target: TypeTree, found: TypeTree, test: Callable[[TypeTree, TypeTree], bool]) -> bool:
    """Whether `target` has a place for each part of `found`, and the two pass the test."""
    if target.name != found.name:
        return False
    if found.labels:
        places = target.fields
        return all(name in places and test(places[name], part) for name, part in found.fields.items())
    return len(target.parts) == len(found.parts) and all(map(test, target.parts, found.parts))


def _has_whole_numbers(target: TypeTree, low: int, high: int) -> bool:
    if target.name in _RANGES:
        return _RANGES[target.name][0] <= low and high <= _RANGES[target.name][1]
    if target.name == "DECIMAL":
        return len(str(max(-low, high))) <= _digits(target)[0]
    return max(-low, high) <= _WHOLE_UP_TO.get(target.name, -1)


def _digits(number: TypeTree) -> tuple[int, int]:
    """How many digits an integer or a decimal has before the point, and after it."""
    if number.name in _RANGES:
        return min(len(str(_RANGES[number.name][1])), MAX_DIGITS), 0
    precision, scale = number.sizes
    return precision - scale, scale


def _nearest(first: TypeTree, second: TypeTree) -> TypeTree | None:
    if _holds(first, second):
        return first
    if _holds(second, first):
        return second
    if first.parts or second.parts:
        return _nearest_nested(first, second)
    families = {family(str(first)), family(str(second))}
    if families <= {"integer", "decimal"}:
        return _nearest_exact_number(first, second)
    if families <= set(NUMBERS):
        return TypeTree("DOUBLE")
    if families == {"text"}:
        return TypeTree("VARCHAR")
    for units in _CLOCKS:
        if first.name in units and second.name in units:
            return TypeTree(max(first.name, second.name, key=units.index))
    return None


def _nearest_exact_number(first: TypeTree, second: TypeTree) -> TypeTree:
    if first.name in _RANGES and second.name in _RANGES:
        for wider in map(TypeTree, ("SMALLINT", "INTEGER", "BIGINT")):
            if _holds(wider, first) and _holds(wider, second):
                return wider
    whole, scale = map(max, _digits(first), _digits(second))
    return TypeTree("DECIMAL", sizes=(min(whole + scale, MAX_DIGITS), scale))


def _nearest_nested(first: TypeTree, second: TypeTree) -> TypeTree | None:
    if first.name != second.name:
        return None
    if first.labels:
        ours, theirs = first.fields, second.fields
        labels = dict(zip(theirs, second.labels, strict=True)) | dict(zip(ours, first.labels, strict=True))
        names = list(ours | theirs)
        absent = TypeTree(NO_TYPE)
        pairs = [(ours.get(name, absent), theirs.get(name, absent)) for name in names]
        first = replace(first, labels=tuple(labels[name] for name in names))
    elif len(first.parts) == len(second.parts):
        pairs = list(zip(first.parts, second.parts, strict=True))
    else:
        return None
    parts = tuple(part for pair in pairs if (part := _nearest(*pair)))
    if len(parts) < len(pairs):
        return None
    return replace(first, parts=parts, sizes=first.sizes if first.sizes == second.sizes else ())


def _fits(found: TypeTree, declared: TypeTree) -> bool:
    if found.parts:
        return len(found.parts) == len(declared.parts) and _each_part(declared, found, lambda to, own: _fits(own, to))
    families = family(str(found)), family(str(declared))
    if families[1] == "float":
        return found.name == "FLOAT" or (declared.name == "DOUBLE" and is_numeric(str(found)))
    if set(families) <= {"integer", "decimal"}:
        (whole, scale), (room, places) = _digits(found), _digits(declared)
        return whole <= room and scale <= places
    return families[0] == families[1]


def _same(found: TypeTree, declared: TypeTree) -> bool:
    if found.parts:
        return list(found.fields) == list(declared.fields) and _each_part(declared, found, _same)
    return family(str(found)) == family(str(declared)) and _fits(found, declared) and _fits(declared, found)


def storable(kind: str) -> str:
    """The type that a version holds for `kind`. Neither engine keeps nanoseconds or a list of allowed texts."""
    return str(portable(type_tree(kind)).with_leaves(_storable_leaf))


def _storable_leaf(leaf: TypeTree) -> TypeTree:
    name = _STORED_AS.get(leaf.name) or _STORED_AS.get(family(str(leaf)))
    return TypeTree(name) if name else leaf


def is_nested(kind: str) -> bool:
    return bool(type_tree(kind).parts)


def digits(kind: str) -> tuple[int, int]:
    """The precision and the scale of a DECIMAL."""
    precision, scale = type_tree(kind).sizes
    return precision, scale


def widened_type(kind: str) -> str:
    """The type for a column that readers see, with room for the later versions of that column."""
    if family(kind) == "integer" and holds("BIGINT", kind):
        return "BIGINT"
    return f"DECIMAL(38,{digits(kind)[1]})" if family(kind) == "decimal" else kind


def find(name: str, columns: Iterable[str]) -> str | None:
    """The column of this name, in any letter case."""
    return next((each for each in columns if each.lower() == name.lower()), None)
