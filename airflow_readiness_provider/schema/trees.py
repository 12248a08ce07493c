"""A column type as a tree, so that what holds for a plain column can be asked of each part of a nested one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

# DuckDB's name for the type of a column that holds only NULLs and was given no type.
NO_TYPE = '"NULL"'
TIMESTAMPTZ = "TIMESTAMP WITH TIME ZONE"

# DuckDB's names for the types that sqlglot names otherwise.
_NAMES = {
    "INT": "INTEGER",
    "UINT": "UINTEGER",
    "INT128": "HUGEINT",
    "UINT128": "UHUGEINT",
    "VARBINARY": "BLOB",
    "BINARY": "BLOB",
    "DATETIME": "TIMESTAMP",
    "TIMESTAMPNTZ": "TIMESTAMP",
    "TIMESTAMPTZ": TIMESTAMPTZ,
    "TIMESTAMPLTZ": TIMESTAMPTZ,
    "TIMETZ": "TIME WITH TIME ZONE",
    "NULL": NO_TYPE,
}
_LIST = re.compile(r"(.*)\[(\d*)\]", re.DOTALL)
_CONTAINER = re.compile(r"(STRUCT|UNION|MAP|TUPLE)\s*\((.+)\)", re.DOTALL | re.IGNORECASE)
_FIELD = re.compile(r'("(?:[^"]|"")*"|\S+)\s*(.*)', re.DOTALL)
_NAMED = re.compile(r'("(?:[^"]|"")*+"(?!\[|$)|[^\s("]+\s+(?!WITH TIME ZONE))\s*\S')
_MARK = re.compile(r""""[^"]*"|'[^']*'|[(),]""")


@dataclass(frozen=True)
class TypeTree:
    """A column type, with the types inside it. As text, it is written as DuckDB writes it.

    :param name: `LIST`, `MAP`, `STRUCT`, `UNION`, `TUPLE`, `DECIMAL`, or the whole of any other type
    :param parts: the types of a list's items, of a map's keys and values, or of the fields
    :param labels: the fields' names as they are written in SQL
    :param sizes: a decimal's precision and scale, or the length of a list of fixed length
    """

    name: str
    parts: tuple[TypeTree, ...] = ()
    labels: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()

    def __str__(self) -> str:
        sizes = ",".join(map(str, self.sizes))
        if self.name == "LIST":
            return f"{self.parts[0]}[{sizes}]"
        if self.labels:
            fields = (f"{label} {part}" for label, part in zip(self.labels, self.parts, strict=True))
            return f"{self.name}({', '.join(fields)})"
        if self.parts:
            return f"{self.name}({', '.join(map(str, self.parts))})"
        if self.sizes:
            return f"{self.name}({sizes})"
        return self.name

    @property
    def field_names(self) -> list[str]:
        return [label.removeprefix('"').removesuffix('"').replace('""', '"') for label in self.labels]

    @property
    def fields(self) -> dict[str, TypeTree]:
        """A struct's types by the fields' names with ASCII in lower case, which is how DuckDB matches them."""
        return dict(zip((name.encode().lower().decode() for name in self.field_names), self.parts, strict=False))

    def nodes(self) -> Iterator[TypeTree]:
        yield self
        for part in self.parts:
            yield from part.nodes()

    def leaves(self) -> Iterator[TypeTree]:
        return (node for node in self.nodes() if not node.parts)

    def places_in(self, target: TypeTree) -> Iterator[TypeTree]:
        """For each leaf, the type that takes its values in `target`, which has a place for every one."""
        if not self.parts:
            yield target
        for part, place in self._beside(target):
            yield from part.places_in(place)

    def lacks_fields_of(self, other: TypeTree) -> bool:
        """Whether, at any depth, `other` has a field that this struct lacks."""
        if self.labels and other.fields.keys() - self.fields.keys():
            return True
        return any(part.lacks_fields_of(place) for part, place in self._beside(other))

    def has_fields_like(self, other: TypeTree) -> bool:
        """Whether, at every depth, the structs of both have the same fields in the same order."""
        if list(self.fields) != list(other.fields):
            return False
        return all(part.has_fields_like(place) for part, place in self._beside(other))

    def _beside(self, other: TypeTree) -> list[tuple[TypeTree, TypeTree]]:
        """The parts that both have: fields by name, and others by place."""
        if not self.labels:
            return list(zip(self.parts, other.parts, strict=False))
        places = other.fields
        return [(part, places[name]) for name, part in self.fields.items() if name in places]

    def has(self, *names: str) -> bool:
        """Whether this type, or any part of it, has one of these names."""
        return any(node.name in names for node in self.nodes())

    def with_leaves(self, change: Callable[[TypeTree], TypeTree]) -> TypeTree:
        """The same nesting, with each plain type changed."""
        if not self.parts:
            return change(self)
        return replace(self, parts=tuple(part.with_leaves(change) for part in self.parts))


@lru_cache(maxsize=4096)
def type_tree(text: str) -> TypeTree:
    """Parse a type under any of its names. sqlglot alone lacks some of DuckDB's types, and its way to write them."""
    text = text.strip()
    if listed := _LIST.fullmatch(text):
        sizes = (int(listed[2]),) if listed[2] else ()
        return TypeTree("LIST", (type_tree(listed[1]),), sizes=sizes)
    container = _CONTAINER.fullmatch(text)
    if not container:
        return _plain(text)
    name, items = container[1].upper(), _split(container[2])
    if name == "STRUCT" and not _NAMED.match(items[0]):
        # So DuckDB writes a tuple's type before release 2.0.
        name = "TUPLE"
    if name in ("MAP", "TUPLE"):
        return TypeTree(name, tuple(map(type_tree, items)))
    fields = [field for item in items if (field := _FIELD.fullmatch(item))]
    return TypeTree(name, tuple(type_tree(field[2]) for field in fields), tuple(field[1] for field in fields))


def _plain(text: str) -> TypeTree:
    if text.startswith(("ENUM(", "GEOMETRY(")):
        return TypeTree(text)
    try:
        parsed = exp.DataType.build(text, dialect="duckdb")
    except (SqlglotError, ValueError):
        return TypeTree(text.upper())
    if parsed.is_type("array", "map", "struct") and parsed.expressions:
        return type_tree(parsed.sql("duckdb"))
    if parsed.is_type("decimal"):
        precision, scale, *_ = [*(int(each.name) for each in parsed.expressions), 0]
        return TypeTree("DECIMAL", sizes=(precision, scale))
    if parsed.is_type(*exp.DataType.TEXT_TYPES):
        return TypeTree("VARCHAR")
    if parsed.is_type("enum"):
        return TypeTree(parsed.sql("duckdb"))
    if isinstance(parsed.this, exp.Interval):
        return TypeTree("INTERVAL")
    return TypeTree(_NAMES.get(parsed.this.name, parsed.this.name))


def _split(text: str) -> list[str]:
    """The items between those commas that are in no brackets and no quotes."""
    items, start, depth = [], 0, 0
    for mark in _MARK.finditer(text):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == "," and depth == 0:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*items, text[start:].strip()]
