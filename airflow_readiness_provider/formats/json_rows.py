"""The objects of a JSON Lines file. DuckDB's parser would round their long numbers, and drop repeated keys."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.messages import may_quote_rows
from airflow_readiness_provider.schema.formats import MAX_ROW

MAX_DEPTH = 64
TOO_DEEP = f"nests values more than {MAX_DEPTH} deep. Have them written flatter, or as text"
_TOO_LONG = f"has an object past the limit of 16 MB ({MAX_ROW:,} characters). Have it written as several"
_BROKEN = (
    "is not one whole JSON object. JSON Lines has one object a line and no list around them; the file may also be "
    "cut short"
)
_NEXT = re.compile(r"\S|\Z")


class _RepeatedKeyError(Exception):
    """An object has a key twice."""


def json_rows(text: IO[str], file: str, *, check_keys: bool = True) -> Iterator[dict[str, Any]]:
    """The file's objects, with numbers as their bytes. They need no line break between them: Firehose writes none.

    Without `check_keys`, no error quotes anything from the file.
    """
    hook = _with_unique_keys if check_keys else None
    exact = str.encode
    decode = json.JSONDecoder(
        parse_int=exact, parse_float=exact, parse_constant=exact, object_pairs_hook=hook
    ).raw_decode
    line, rest = 1, ""
    try:
        while piece := text.readline(MAX_ROW):
            rest, end = rest + piece, 0
            while (found := _NEXT.search(rest, end)) and found[0] == "{":
                try:
                    row, end = decode(rest, found.start())
                except ValueError:
                    break
                if end - found.start() > MAX_ROW:
                    raise InputError(f"{file}, line {line}, {_TOO_LONG}.")
                yield row
            rest, ended = rest[end:].lstrip(), piece.endswith(("\n", "\r"))
            if rest and (ended or len(rest) > MAX_ROW):
                break
            line += ended
    except RecursionError:
        raise InputError(f"{file}, line {line}, {TOO_DEEP}.") from None
    except _RepeatedKeyError as key:
        raise InputError(f"{file}, line {line}, has the key {key} twice in one object. Rename one.") from None
    if rest:
        raise InputError(f"{file}, line {line}, {_TOO_LONG if rest[0] == '{' and rest[MAX_ROW:] else _BROKEN}.")


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise _RepeatedKeyError(may_quote_rows(f"{key!r:.60}"))
    return found
