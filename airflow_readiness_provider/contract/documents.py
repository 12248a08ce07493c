"""A YAML file whose values know their lines, so that a mistake can be shown in its place."""

from __future__ import annotations

import inspect
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.models import Place, format_place, mistakes

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
_TEXT_TAGS = ("tag:yaml.org,2002:timestamp", "tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _Builder(Composer, SafeConstructor, Resolver):
    """Makes values of a parser's events. It leaves numbers and dates as text, since YAML reads 010 as 8 and 1:30 as 90.

    LibYAML could build the nodes too, but knows no limit on their depth, and overflows the stack.
    """

    def __init__(self, parser: Any) -> None:
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        Resolver.__init__(self)
        self.check_event, self.peek_event, self.get_event = parser.check_event, parser.peek_event, parser.get_event
        self.depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"it nests deeper than the limit of {MAX_DEPTH}", problem_mark=self.peek_event().start_mark
            )
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


for _tag in _TEXT_TAGS:
    _Builder.add_constructor(_tag, lambda builder, node: node.value)


def calling_folder() -> Path:
    """The folder of the code that called this package, such as a DAG's file. Relative if that code has no file."""
    frame = inspect.currentframe()
    between = ("airflow", "contextlib", "pydantic", __name__.partition(".")[0])
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in between:
        frame = frame.f_back
    return Path(frame.f_code.co_filename).parent if frame else Path()


def locate(path: Path) -> Path:
    """`path` itself if it exists, or else the same path from the folder of the code that called this package."""
    beside = calling_folder() / path
    return beside if not os.path.exists(path) and os.path.exists(beside) else path


@dataclass(frozen=True)
class Document:
    """A parsed YAML file, with the line of each value. Readers of one text share it, so none may change `data`."""

    path: Path
    data: dict[str, Any]
    lines: dict[Place, int]

    @classmethod
    def read(cls, path: Path) -> Document:
        path = path.absolute()
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ContractError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a contract.")
            return _parsed(path, path.read_bytes())
        except OSError as error:
            raise ContractError(f"Cannot read the contract {path}: {error.strerror}. Check the path.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ContractError(
                f"{path}:{line}: this is not valid YAML: {error.problem}. Indent with spaces, and put quotes "
                "around a value that holds ': ', ',', '{' or '#'."
            ) from None
        except yaml.YAMLError:
            raise ContractError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None

    @property
    def folder(self) -> str:
        return str(self.path.parent)

    def error(self, invalid: ValidationError) -> ContractError:
        return ContractError(
            "\n".join(
                f"{self.path}:{self._line_of(place)}: {format_place(place) or 'contract'}: {message}"
                for place, message in mistakes(invalid)
            )
        )

    def _line_of(self, place: Place) -> int:
        return next(self.lines[place[:size]] for size in range(len(place), -1, -1) if place[:size] in self.lines)


@lru_cache(maxsize=1024)
def _parsed(path: Path, text: bytes) -> Document:
    """A contract is read once more for each that depends on it. LibYAML is quicker, but its errors say less."""
    if yaml.__with_libyaml__:
        with suppress(yaml.YAMLError):
            return _built(path, yaml.CSafeLoader(text))
    return _built(path, yaml.SafeLoader(text))


def _built(path: Path, parser: object) -> Document:
    builder = _Builder(parser)
    root = builder.get_single_node()
    if not isinstance(root, yaml.MappingNode):
        raise ContractError(f"{path} is no contract: it needs the keys 'asset' and 'quality_gates'.")
    lines = _lines(root, path)
    return Document(path, builder.construct_document(root), lines)


def _lines(root: yaml.Node, path: Path) -> dict[Place, int]:
    """The line of each place. Refuses a repeated key, which YAML would drop, and aliases that expand too far."""
    lines: dict[Place, int] = {(): 1}
    todo: list[tuple[Place, yaml.Node]] = [((), root)]
    while todo:
        place, node = todo.pop()
        if len(lines) > MAX_VALUES or len(place) > MAX_DEPTH:
            raise ContractError(f"{path} expands past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(key.value if isinstance(key.value, str) else "?", key, value) for key, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(index, value, value) for index, value in enumerate(node.value)]
        for name, start, value in children:
            below, line = (*place, name), start.start_mark.line + 1
            if below in lines:
                raise ContractError(f"{path}:{line}: '{name}' is also given on line {lines[below]}. Keep one of them.")
            lines[below] = line
            todo.append((below, value))
    return lines
