"""Short forms of the commonest gates. Each becomes an ordinary expression when its contract loads."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from sqlglot.dialects.duckdb import DuckDB

from airflow_readiness_provider import quoting
from airflow_readiness_provider.expressions.terms import CONSTANTS
from airflow_readiness_provider.models import digest, mistake

LONG_FORMS = ("expression", "sql", "source")
_TESTS_OF_A_COLUMN = ("accepted_values", "min", "max", "pattern", "references")
KEYS = ("columns", "unique", "column", *_TESTS_OF_A_COLUMN)
_LONGEST_NAME = 60
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?", re.ASCII)
# DuckDB reserves these, and sqlglot does not know them as keywords.
_RESERVED = {"check", "group", "order", "primary", "foreign", "to", "do", "only", "both", "cast", "leading", "trailing"}
_OPERATORS = {"<=": "at_most", ">=": "at_least", "<>": "is_not", "!=": "is_not", "<": "below", ">": "above", "=": "is"}
_OPERATORS |= {"+": "plus", "-": "minus", "/": "over"}


@dataclass(frozen=True)
class _Expansion:
    """What a short form stands for. The gate's own `name` and `dimension` come first."""

    name: str
    dimension: str
    expression: str


def expanded(given: Mapping[str, Any]) -> dict[str, Any]:
    """A gate's keys, with any short form written out as an `expression`, and a name where one can be derived."""
    if "not_null" in given:
        raise mistake("for no NULLs, write 'columns: [a, b]'.", "not_null")
    short = {key: given[key] for key in KEYS if key in given}
    others = {key: value for key, value in given.items() if key not in short}
    if not short:
        if "name" not in given and isinstance(given.get("expression"), str):
            return {"name": _name_of_expression(given["expression"]), **others}
        return others
    if long := next((key for key in LONG_FORMS if key in given), None):
        raise mistake(f"'{next(iter(short))}' and '{long}' are two tests. Make a gate for each.", long)
    return vars(_expansion(short)) | others


def identifier(name: str) -> str:
    """A column's name for an expression, in quotes only where SQL or the gates' own words need them."""
    is_keyword = name.upper() in DuckDB.Tokenizer.KEYWORDS or name.upper() in DuckDB.Parser.NO_PAREN_FUNCTION_PARSERS
    if is_keyword or name.lower() in (*_RESERVED, *CONSTANTS, "row_count"):
        return quoting.name(name)
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else quoting.name(name)


def _expansion(short: Mapping[str, Any]) -> _Expansion:
    tests = [key for key in short if key != "column" and not (key == "max" and "min" in short)]
    if not tests:
        raise mistake(
            "say what to test in it: add 'accepted_values', 'min', 'max', 'pattern' or 'references'. For no NULLs, "
            "write 'columns: NAME'.",
            "column",
        )
    test = tests[0]
    if test == "columns" and tests[1:] and tests[1] in _TESTS_OF_A_COLUMN:
        raise mistake(f"'{tests[1]}' tests one 'column', and 'columns' is a gate of its own, for NULLs.", "columns")
    if tests[1:]:
        raise mistake(f"'{test}' and '{tests[1]}' are two tests. Make a gate for each.", tests[1])
    if test in ("columns", "unique"):
        if "column" in short:
            raise mistake(f"'{test}' names its columns itself, as in '{test}: [a, b]'. Leave out 'column'.", "column")
        return _of_columns(test, _texts(short[test], test))
    if "column" not in short:
        raise mistake(f"'{test}' needs the 'column' that it tests. Add it.", test)
    column = _text(short["column"], "column")
    _check_name(column, "column")
    expansions: dict[str, Callable[[str, Mapping[str, Any]], _Expansion]] = {
        "accepted_values": _accepted_values,
        "min": _range,
        "max": _range,
        "pattern": _pattern,
        "references": _references,
    }
    return expansions[test](column, short)


def _of_columns(test: str, names: Sequence[str]) -> _Expansion:
    for index, name in enumerate(names):
        _check_name(name, test, index)
    listed = ", ".join(map(identifier, names))
    if test == "unique":
        return _Expansion(_name(names, "unique"), "uniqueness", f"duplicate_count({listed}) = 0")
    return _Expansion(_name(names, "not_null"), "completeness", f"null_count({listed}) = 0")


def _accepted_values(column: str, short: Mapping[str, Any]) -> _Expansion:
    # A text in SQL takes the type of the column beside it, so '007' stays 007 for a text and is 7 for a number.
    values = ", ".join(map(quoting.literal, _texts(short["accepted_values"], "accepted_values")))
    expression = f"violation_count({identifier(column)} in ({values})) = 0"
    return _Expansion(_name([column], "accepted"), "validity", expression)


def _range(column: str, short: Mapping[str, Any]) -> _Expansion:
    bounds = {key: _bound(short[key], key) for key in ("min", "max") if key in short}
    if len(bounds) == 1:
        ((key, (sql, _)),) = bounds.items()
        condition = f"{'>=' if key == 'min' else '<='} {sql}"
    else:
        (low_sql, low), (high_sql, high) = bounds.values()
        if type(low) is not type(high):
            raise mistake("give two numbers or two dates as 'min' and 'max'.", "max")
        if low > high:
            raise mistake(f"it is below 'min', {low_sql}, so no value could pass. Swap them.", "max")
        condition = f"between {low_sql} and {high_sql}"
    expression = f"violation_count({identifier(column)} {condition}) = 0"
    return _Expansion(_name([column], "in_range"), "accuracy", expression)


def _bound(value: Any, key: str) -> tuple[str, Any]:
    """A bound as SQL, and as a value by which to order it."""
    text = _text(value, key)
    if _NUMBER.fullmatch(text):
        return text.replace("_", "").removeprefix("+"), Decimal(text)
    try:
        if _DATE.fullmatch(text):
            instant = datetime.fromisoformat(text)
            return quoting.literal(text), instant.replace(tzinfo=instant.tzinfo or UTC)
    except ValueError:
        pass
    raise mistake(
        f"give a number, a date or a time such as 2025-09-13 06:00:00, not {text!r:.60}. For any other bound, write "
        "an expression such as violation_count(a <= b) = 0.",
        key,
    )


def _pattern(column: str, short: Mapping[str, Any]) -> _Expansion:
    pattern = quoting.literal(_text(short["pattern"], "pattern"))
    expression = f"violation_count(regexp_full_match({identifier(column)}, {pattern})) = 0"
    return _Expansion(_name([column], "matches"), "validity", expression)


def _references(column: str, short: Mapping[str, Any]) -> _Expansion:
    table, _, other = _text(short["references"], "references").partition(".")
    if not table or not other:
        raise mistake("write INPUT.COLUMN, as in customers.id, where INPUT is a dependency's name.", "references")
    expression = f"orphan_count({identifier(column)}, {identifier(table)}.{identifier(other)}) = 0"
    return _Expansion(_name([column], f"in_{_words(table)}"), "consistency", expression)


def _texts(value: Any, key: str) -> list[str]:
    """One text stands for a list of one."""
    if isinstance(value, set | frozenset):
        # A set's order differs between processes, and the rule version must not.
        value = sorted(value, key=str)
    if not isinstance(value, list | tuple):
        return [_text(value, key)]
    if not value:
        raise mistake("the list is empty. Give at least one, as in [a, b].", key)
    return [_text(each, key, index) for index, each in enumerate(value)]


def _text(value: Any, *place: str | int) -> str:
    """The loader keeps numbers and dates as they were written. What YAML has already changed is refused."""
    if isinstance(value, bool):
        words = "yes and on" if value else "no and off"
        raise mistake(
            f"this is read as the boolean {str(value).lower()}, as YAML reads {words}. Put quotes around it.", *place
        )
    if value is None:
        raise mistake(
            "this is read as NULL, which only 'columns' tests. Leave it out, or put quotes around a text.", *place
        )
    if isinstance(value, str):
        # `str` would give the name of an enum's member, and not its value.
        return str.__str__(value)
    if not isinstance(value, int | float | Decimal | date):
        raise mistake(f"expected one text or number, not {value!r:.60}. Put quotes around a text.", *place)
    return str(value)


def _check_name(name: str, *place: str | int) -> None:
    if not name:
        raise mistake("a column's name cannot be empty. Give one.", *place)


def _name(columns: Sequence[str], ending: str) -> str:
    """Bounds and values take no part, so that a gate keeps its waivers and its trend when they change."""
    return f"{_shortened(_words('_'.join(columns)) or digest(*columns)[:6])}_{ending}"


def _name_of_expression(expression: str) -> str:
    operators = "|".join(map(re.escape, _OPERATORS))
    spelt = re.sub(operators, lambda found: f" {_OPERATORS[found[0]]} ", expression.lower())
    return _shortened(_words(spelt)) or "gate"


def _words(text: str) -> str:
    return "_".join(re.findall(r"\w+", text))


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 7].rpartition('_')[0] or name[: _LONGEST_NAME - 7]}_{digest(name)[:6]}"
