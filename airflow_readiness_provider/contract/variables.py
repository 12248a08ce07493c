"""`${NAME}` and `${NAME:-default}`: environment variables in a contract's locations, connections and table names.

They are filled in once, where a user's text comes in: in a `Contract`, and in the constructors of its parts.
`model_validate` of a part fills nothing in, since triggers, XComs and the ledger use it to read settings back.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from airflow_readiness_provider.contract.templates import template_in
from airflow_readiness_provider.models import Place, Spec, mistake

# `${{` and `${partition}` are a dollar sign before a path's own brace or placeholder.
_OPENING = re.compile(r"\$?\$\{(?!\{|(?:partition|start|end)[:}])")
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-(.*))?\}", re.DOTALL)
_STRING_OR_COMMENT = re.compile(r"'[^']*'|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*.*?\*/", re.DOTALL)
_SQL_NAME = re.compile(r"(?:[\w.]|(?<=\w)-(?=\w))+")
_MAX_REFERENCES = 100
_STANDING_IN = ContextVar("standing_in", default=False)

Quote = Callable[[str], str]
"""Gives a value as it must be written to stay text. Raises ValueError with the end of a sentence if it cannot."""


class WithVariables(Spec):
    """Settings whose constructor fills in environment variables."""

    @classmethod
    def expanded(cls, data: Any, place: Place = ()) -> Any:
        """What a user wrote for these settings, with its variables filled in. Mistakes are put below `place`."""
        raise NotImplementedError

    if not TYPE_CHECKING:

        def __init__(self, /, **data: Any) -> None:
            try:
                filled = self.expanded(data)
            except PydanticCustomError as error:
                details = [{"type": error, "input": None}]
                raise ValidationError.from_exception_data(type(self).__name__, details, hide_input=True) from None
            super().__init__(**filled)

        # Without this mark, pydantic would also send `model_validate` through the constructor.
        __init__.__pydantic_base_init__ = True


@contextmanager
def standing_in() -> Iterator[None]:
    """Load contracts whose locations will not be opened. The name of an unset variable stands in for its value."""
    token = _STANDING_IN.set(True)
    try:
        yield
    finally:
        _STANDING_IN.reset(token)


def is_standing_in() -> bool:
    return _STANDING_IN.get()


def expand_value(value: Any, place: Place, expand_text: Callable[[str], str]) -> Any:
    """A text, or each text in a list or a mapping. What its variables leave empty becomes None, as if left out."""
    if isinstance(value, list | tuple):
        return [expand_value(each, (*place, index), expand_text) for index, each in enumerate(value)]
    if isinstance(value, Mapping):
        filled = {key: expand_value(each, (*place, key), expand_text) for key, each in value.items()}
        emptied = filled != value and all(each is None for each in filled.values())
        return None if emptied else filled
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or "${" not in text:
        return value
    try:
        return expand_text(text) or None
    except ValueError as error:
        raise mistake(str(error), *place) from None


def expand(text: str, quote: Quote = str) -> str:
    """The text with its variables filled in. A default is part of the text, so it may hold more; a value is not."""
    if text.count("${") > _MAX_REFERENCES:
        raise ValueError(f"it has more than the limit of {_MAX_REFERENCES} variables. Use fewer.")
    parts, position = [], 0
    while opening := _OPENING.search(text, position):
        parts.append(text[position : opening.start()])
        position = _end_of(text, opening)
        written = text[opening.start() : position]
        if written.startswith("$$"):
            parts.append(quote(written[1:]))
        else:
            value = _value_of(written, quote)
            # On S3, `a//b` is another place than `a/b`.
            doubled = text.startswith("/", position) and not value.endswith("://")
            parts.append(value.rstrip("/") if doubled else value)
    return "".join([*parts, text[position:]])


def expand_template(text: str) -> str:
    """`expand` for a location with placeholders, in which a value's braces stay braces."""
    return expand(text, _in_template)


def expand_query(sql: str) -> str:
    """`expand` for the names in a query. Its strings and comments stay as they are."""
    parts, position = [], 0
    for kept in _STRING_OR_COMMENT.finditer(sql):
        parts += [expand(sql[position : kept.start()], _in_query), kept[0]]
        position = kept.end()
    return "".join([*parts, expand(sql[position:], _in_query)])


def _end_of(text: str, opening: re.Match[str]) -> int:
    """The position after the brace that closes this one or, if none does, after the opening itself."""
    depth = 1
    for position in range(opening.end(), len(text)):
        depth += {"{": 1, "}": -1}.get(text[position], 0)
        if not depth:
            return position + 1
    return opening.end()


def _value_of(written: str, quote: Quote) -> str:
    reference = _REFERENCE.fullmatch(written)
    if reference is None:
        raise ValueError(
            f"'{written:.60}' is no variable. Write ${{NAME}} or ${{NAME:-default}}, or $${{ to mean ${{ itself."
        )
    name, default = reference.groups()
    if value := os.environ.get(name):
        try:
            if not value.isprintable():
                raise ValueError("holds a line break or another control character. Remove it.")
            return quote(value)
        except ValueError as error:
            raise ValueError(f"the environment variable {name} {error}") from None
    if default is not None:
        return expand(default, quote)
    if is_standing_in():
        return name
    state = "empty" if name in os.environ else "not set"
    raise ValueError(
        f"the environment variable {name} is {state}. Set it wherever this contract is loaded, "
        f"or give a default, as in ${{{name}:-value}}."
    )


def _in_template(value: str) -> str:
    quoted = value.replace("{", "{{").replace("}", "}}")
    if placeholder := template_in(value) or template_in(quoted):
        raise ValueError(f"holds {placeholder}, but a value is plain text. Write placeholders in the contract.")
    return quoted


def _in_query(value: str) -> str:
    if not _SQL_NAME.fullmatch(value):
        raise ValueError("is no name. In a query, a value may hold only letters, digits, '_', '.' and single hyphens.")
    return value
