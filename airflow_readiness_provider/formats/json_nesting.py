"""The nesting that JSON objects share, and their values as texts in that nesting."""

import json
from collections import defaultdict
from functools import cached_property
from types import NoneType
from typing import Any

import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.formats.json_rows import MAX_DEPTH, TOO_DEEP
from airflow_readiness_provider.formats.text_types import ITEM, SCALARS, STRINGS, steps
from airflow_readiness_provider.schema.trees import TypeTree

_encode = json.JSONEncoder(ensure_ascii=False).encode
_MAX_FIELDS = 1000
# The time that DuckDB takes to plan a query doubles with each list inside a list.
_MAX_LISTS = 6


class JsonNode:
    """What all rows hold at one place: in a column, under a key of it, or as the items of a list."""

    def __init__(self) -> None:
        self.files: dict[type, str] = {}
        """Each kind of value, with the first file that has it here. Numbers are `bytes`."""
        self.parts: dict[str, JsonNode] = defaultdict(JsonNode)
        self.form = "VARCHAR"

    def note(self, values: list[Any], file: str, declared: TypeTree | None, depth: int = 0) -> None:
        kinds = set(map(type, values)) - {NoneType}
        self.files = dict.fromkeys(kinds, file) | self.files
        if not kinds & {dict, list} or (declared and not declared.parts):
            return
        if depth == MAX_DEPTH:
            raise InputError(f"{file} {TOO_DEEP}.")
        inner: dict[str, list[Any]] = defaultdict(list)
        for value in values:
            if isinstance(value, list):
                inner[ITEM] += value
            elif isinstance(value, dict):
                for key, item in value.items():
                    inner[ITEM if declared and declared.name == "MAP" else key].append(item)
        wanted = {key.lower(): part for key, part in steps(declared).items()} if declared else {}
        for key, items in inner.items():
            self.parts[key].note(items, file, wanted.get(key.lower()), depth + 1)

    def settle(self, path: tuple[str, ...], declared: TypeTree | None) -> tuple[TypeTree, pa.DataType]:
        """Decides the form, and gives it as types with texts as leaves. What no struct or list can hold is JSON."""
        kinds, keys = set(self.files), {key.lower() for key in self.parts}
        if declared and declared.parts and kinds - {str}:
            self.form = declared.name
            odd = kinds - {list if declared.name == "LIST" else dict}
            if odd or len(keys) < len(self.parts) or not keys <= set(declared.fields or [ITEM]):
                raise InputError(
                    f"{self.files[(odd or kinds).pop()]}: column '{path[0]}' has keys or values that its type in "
                    "format.types has no place for. Correct the type, or declare JSON."
                )
            own_keys = {key.lower(): key for key in self.parts}
            names = [own_keys.get(name.lower(), name) for name in declared.field_names] or [ITEM]
            self.parts = {name: self.parts[name] for name in names}
        elif declared:
            self.form = "JSON" if declared.name == "JSON" and kinds - {str} else "VARCHAR"
        elif kinds == {list}:
            self.form = "LIST" if path.count(ITEM) < _MAX_LISTS else "JSON"
            self.parts = {ITEM: self.parts[ITEM]}
        elif kinds == {dict} and (keys or path[1:]):
            self.form = "STRUCT" if 0 < len(keys - {"", ITEM}) == len(self.parts) <= _MAX_FIELDS else "JSON"
        elif len(kinds) > 1 and path[1:]:
            self.form = "JSON"
        if self.form == "JSON":
            return TypeTree("JSON"), pa.string()
        if self.form == "VARCHAR":
            return STRINGS if kinds == {str} else SCALARS, pa.string()
        wanted = declared.parts[-len(self.parts) :] if declared else [None] * len(self.parts)
        settled = (
            part.settle((*path, key), each) for (key, part), each in zip(self.parts.items(), wanted, strict=True)
        )
        trees, types = zip(*settled, strict=True)
        if self.form == "LIST":
            return TypeTree("LIST", trees), pa.list_(types[0])
        if self.form == "MAP":
            return TypeTree("MAP", (TypeTree("VARCHAR"), *trees)), pa.map_(pa.string(), types[0])
        labels = tuple(map(quoting.name, self.parts))
        return TypeTree("STRUCT", trees, labels), pa.struct(zip(self.parts, types, strict=True))

    @cached_property
    def _is_text(self) -> bool:
        """Whether Arrow takes the values here as they are."""
        if self.form in ("STRUCT", "LIST"):
            return all(part._is_text for part in self.parts.values())
        return self.form == "VARCHAR" and self.files.keys() <= {str, bytes}

    def texts(self, value: Any) -> Any:
        if value is None or self._is_text:
            return value
        if self.form == "STRUCT":
            return {key: self.parts[key].texts(item) for key, item in value.items()}
        if self.form == "LIST":
            return [self.parts[ITEM].texts(item) for item in value]
        if self.form == "MAP":
            return [(key, self.parts[ITEM].texts(item)) for key, item in value.items()]
        if isinstance(value, bool):
            return "true" if value else "false"
        return value if self.form == "VARCHAR" and isinstance(value, str | bytes) else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(key)}:{_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return value.decode() if isinstance(value, bytes) else _encode(value)
