"""DuckDB expressions that convert a value exactly, or stop the query with a refusal.

A refusal is raised only if a query reads the value, so a column that nothing uses is never in the way.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING

from airflow_readiness_provider import quoting
from airflow_readiness_provider.schema.trees import TypeTree
from airflow_readiness_provider.schema.types import holds

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckDB wraps an error in words of its own. No row can hold this mark, so what stands between two of them is ours.
_MARK = uuid.uuid4().hex[:16]
_DAY = 86_400_000_000

LeafChange = Callable[[str, TypeTree], str]
"""Takes an expression of a plain type and that type, and gives the expression to use in its place."""


def marked(message: str) -> str:
    """A refusal's text in a form that `refusal_in` finds again in DuckDB's error."""
    return f"{_MARK}{message}{_MARK}"


def refusal_in(error: Exception) -> str | None:
    without_excerpt = str(error).partition("\n\nLINE ")[0]
    found = re.search(f"{_MARK}(.*?){_MARK}", without_excerpt, re.DOTALL)
    return found[1] if found else None


def refusal(message: str) -> str:
    return f"error({quoting.literal(marked(message))})"


def refused_if(condition: str, message: str, value: str) -> str:
    return f"case when {condition} then {refusal(message)} else {value} end"


def is_refused(connection: DuckDBPyConnection, value: str, table: str) -> bool:
    """Whether the expression `value` stops with a refusal in any row of the table."""
    import duckdb

    try:
        connection.execute(f"select max(hash({value})) from {table}").fetchall()
    except duckdb.Error as error:
        if refusal_in(error) is None:
            raise
        return True
    return False


def each_leaf(value: str, kind: TypeTree, change: LeafChange, depth: int = 0) -> str:
    """`value` with each plain value in it changed. They are visited in the order of `kind.leaves()`."""
    if not kind.parts:
        return change(value, kind)
    item = f"_item{depth}"
    if kind.name == "LIST":
        parts = [item]
    elif kind.name == "MAP":
        parts = [f"{item}.key", f"{item}.value"]
    else:
        parts = [f"struct_extract_at({value}, {place})" for place in range(1, len(kind.parts) + 1)]
    changed = [each_leaf(part, own, change, depth + 1) for part, own in zip(parts, kind.parts, strict=True)]
    if changed == parts:
        return value
    if kind.name == "LIST":
        return f"list_transform({value}, lambda {item}: {changed[0]})"
    if kind.name == "MAP":
        entry = f"struct_pack(key := {changed[0]}, value := {changed[1]})"
        return f"map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))"
    if kind.name == "TUPLE":
        return f"case when {value} is not null then row({', '.join(changed)}) end"
    fields = (f"{quoting.name(name)} := {part}" for name, part in zip(kind.field_names, changed, strict=True))
    return f"case when {value} is not null then struct_pack({', '.join(fields)}) end"


def exactly(value: str, found: TypeTree, target: TypeTree, message: str) -> str:
    """`value` in the type `target`. One that would not come back from there unchanged is refused with `message`."""
    if found == target:
        return value
    targets = found.places_in(target)

    def convert(leaf: str, own: TypeTree) -> str:
        to = next(targets)
        if holds(str(to), str(own)):
            return leaf
        there = f"try_cast({leaf} as {to})"
        if to.name == "TIMESTAMP_NS":
            # Before DuckDB 2.0, try_cast fails for a time that is out of range.
            there = f"try_cast(case when coalesce(abs(epoch_us({leaf})), 0) <= {2**63 // 1000} then {leaf} end as {to})"
        back = f"try_cast({there} as {own})"
        if own.name == "DECIMAL" and to.name == "DOUBLE":
            # The float stands for the decimal if it prints as it. Through text, it is also the nearest float.
            there = f"cast({leaf}::varchar as double)"
            back = f"try_cast({there}::varchar as {own})"
        return refused_if(f"{back} is distinct from {leaf}", message, there)

    return f"cast({each_leaf(value, found, convert)} as {target})"


def interval_of(microseconds: str) -> str:
    """A duration as days of 24 hours and a time, which is how `finish - start` gives it."""
    return f"(to_days(cast({microseconds} // {_DAY} as integer)) + to_microseconds({microseconds} % {_DAY}))"
