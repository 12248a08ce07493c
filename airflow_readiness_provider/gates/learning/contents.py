"""What the texts and keys of a table hold: how many distinct values, of which shapes, and the commonest ones.

One query answers for many columns. It counts each value's rows first, so a pattern is tried once for each value.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, cast

from sqlglot import exp, parse_one

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import QueryError
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.schema.types import Columns, family

SAMPLE_ROWS, WIDE_SAMPLE_ROWS = 100_000, 10_000
MAX_LISTED = 200
TEXTS = ("text", "uuid")
LISTED = (*TEXTS, "integer", "boolean")
"""The families whose values can be categories."""
WHOLE_ROWS = ""
"""In place of a column's name, it stands for the rows as a whole."""
_COLUMNS_IN_A_QUERY = 50
_COLUMNS_IN_A_ROW = 50
_STEPS = 16**6
_SEARCHED_CHARACTERS = 1000
_LISTED_CHARACTERS = 60
_LONGEST_FORM = 40
_PLACEHOLDERS: tuple[str, ...] = ("", "-", "--", "?", "n/a", "na", "nan", "nat", "nil", "none", "null", "\\n", "#n/a")
_PLACEHOLDERS += ("undefined", "unknown", "0000-00-00", "1900-01-01", "1970-01-01", "9999-12-31")
# What a later byte of a UTF-8 character becomes.
_FOLLOWER = "[\x80-\xbf\u0152-\u0192\u02c6\u02dc\u2013-\u2122]"


@dataclass(frozen=True)
class Shape:
    """A trait of a text `t`, with the words that follow "3% of the values" in a finding."""

    words: str
    sql: str


def _matches(pattern: str) -> str:
    return f"regexp_matches(t, {quoting.literal(pattern)})"


SHAPES = {
    "placeholder": Shape(
        "are empty, or a stand-in such as N/A", f"lower(trim(t)) in ({', '.join(map(quoting.literal, _PLACEHOLDERS))})"
    ),
    # UTF-8 that was read as Latin-1 or Windows-1252, the replacement character, and escapes that were left in.
    "garbled": Shape(
        "look wrongly encoded",
        _matches(f"[\xc2-\xdf]{_FOLLOWER}|[\xe0-\xf0]{_FOLLOWER}{_FOLLOWER}|\ufffd|\\\\[xu][0-9a-fA-F]{{2}}"),
    ),
    "padded": Shape("begin or end with a space", "t <> trim(t)"),
    "iso_date": Shape("begin with a date as YYYY-MM-DD", _matches("^[0-9]{4}-[0-9]{2}-[0-9]{2}")),
    "digit": Shape("hold a digit", _matches("[0-9]")),
    "capital": Shape("hold a capital letter", _matches("[A-Z]")),
    "small": Shape("hold a small letter", _matches("[a-z]")),
    "space": Shape("hold a space", "contains(t, ' ')"),
    "sign": Shape("hold a punctuation mark", _matches("[!-/:-@]")),
    "markup": Shape("hold HTML, JSON or a backslash", _matches("</?[a-z]+[ />]|&[a-z]+;|&#[0-9]|\\\\|^[[{][\"{']")),
    "not_ascii": Shape("hold a character outside ASCII", _matches("[^\t\r\n -~]")),
}


@dataclass
class Contents:
    """One column among the rows that were looked at. `rows` are those with a value.

    A form is a text with `a` for each word and `9` for each number. `forms` and `values` count the rows of the
    commonest values, and `length` and `length_squares` add up the logarithms of the lengths.
    """

    rows: int = 0
    distinct: int = 0
    length: float = 0
    length_squares: float = 0
    shapes: Counter[str] = field(default_factory=Counter)
    forms: Counter[str] = field(default_factory=Counter)
    values: Counter[str] = field(default_factory=Counter)


def sample_size(columns: Columns) -> int:
    return SAMPLE_ROWS if len(columns) <= _COLUMNS_IN_A_QUERY else WIDE_SAMPLE_ROWS


def contents_of(engine: Engine, names: Sequence[str], hidden: frozenset[str], rows: int) -> dict[str, Contents]:
    """The contents of these staged columns. Of `hidden` ones, only counts leave the engine.

    Above `sample_size`, a hash of each row picks about so many. It keeps equal rows together, so where most rows are
    equal to others, it picks too few kinds of row, and all are read.
    """
    columns = engine.columns(STAGED)
    size, hashed = sample_size(columns), row_columns(columns)
    if rows > size and hashed and names:
        kept, asked = _STEPS * size // rows, list(dict.fromkeys([*names, WHOLE_ROWS]))
        try:
            found = _contents(
                engine, asked, hidden, f"hash({', '.join(map(quoting.name, hashed))}) % {_STEPS} < {kept}"
            )
        except QueryError:
            # Only DuckDB has this faster hash.
            found = _contents(engine, asked, hidden, f"left({_row_text(hashed)}, 6) < '{kept:06x}'")
        if found[WHOLE_ROWS].distinct >= size // 20:
            return {name: found[name] for name in names}
    return _contents(engine, names, hidden, "true")


def row_columns(columns: Columns) -> list[str]:
    """The columns by which rows are told apart."""
    plain = ("text", "uuid", "integer", "decimal", "float", "boolean", "date", "timestamp", "timestamptz")
    return [name for name, kind in columns.items() if family(kind) in plain][:_COLUMNS_IN_A_ROW]


def _row_text(names: Sequence[str]) -> str:
    texts = ", ".join(f"coalesce(cast({quoting.name(name)} as text), '~')" for name in names)
    return f"md5(concat_ws('|', {texts}))"


def _contents(engine: Engine, names: Sequence[str], hidden: frozenset[str], picked: str) -> dict[str, Contents]:
    found = {name: Contents() for name in names}
    for first in range(0, len(names), _COLUMNS_IN_A_QUERY):
        some = names[first : first + _COLUMNS_IN_A_QUERY]
        for row in engine.fetch(_query(engine.columns(STAGED), some, hidden, picked)):
            _add(found[some[row["k"]]], row)
    return found


def _add(contents: Contents, row: Mapping[str, Any]) -> None:
    rows = int(row["n"])
    contents.rows += rows
    contents.distinct += int(row["d"])
    contents.length += row["length"] or 0
    contents.length_squares += row["squares"] or 0
    contents.shapes += Counter({name: int(row[f"is_{name}"] or 0) for name in SHAPES})
    if row["form"] is not None:
        contents.forms[row["form"]] += rows
    if row["listed"] is not None:
        contents.values[row["listed"]] += rows


def _query(columns: Columns, names: Sequence[str], hidden: frozenset[str], picked: str) -> exp.Query:
    """One row for each of a column's commonest values, or else forms, and one for all the rest. `k` is the column."""

    def among(numbers: Sequence[int]) -> str:
        return f"k in ({', '.join(map(str, numbers))})" if numbers else "k < 0"

    texts = [_row_text(row_columns(columns)) if name == WHOLE_ROWS else quoting.name(name) for name in names]
    is_text = among([k for k, name in enumerate(names) if name and family(columns[name]) in TEXTS])
    shown = [k for k, name in enumerate(names) if name and name.lower() not in hidden]
    is_shown, is_listed = among(shown), among([k for k in shown if family(columns[names[k]]) in LISTED])
    sums = ["n", "d", "length", "squares", *(f"is_{name}" for name in SHAPES)]
    word = quoting.literal("[^\t\r\n -@[-`{-~]+")
    sql = f"""
        with looked_at as (
            select {", ".join(f"cast({text} as text) as c{k}" for k, text in enumerate(texts))}
            from {STAGED} where {picked}
        ), cells as (
            select k, case k {" ".join(f"when {k} then c{k}" for k in range(len(names)))} end as v
            from looked_at cross join (values {", ".join(f"({k})" for k in range(len(names)))}) as numbers(k)
        ), counted as (
            select k, v, count(*) as n, count(*) over (partition by k) as kinds,
                case when {is_text} then left(v, {_SEARCHED_CHARACTERS}) end as t
            from cells where v is not null group by k, v
        ), described as (
            select k, n, t, case when t is not null then ln(cast(length(v) + 1 as double)) end as size,
                case when {is_listed} and kinds <= {MAX_LISTED} then case when length(v) <= {_LISTED_CHARACTERS} then v
                    else left(v, {_LISTED_CHARACTERS}) || '…' || left(md5(v), 8) end end as listed,
                case when not {is_shown} then null when length(t) > {_LONGEST_FORM} then 'a long text'
                    else regexp_replace(regexp_replace(t, {word}, 'a', 'g'), '[0-9]+', '9', 'g') end as form
            from counted
        ), grouped as (
            select k, listed, form, sum(n) as n, count(*) as d, sum(n * size) as length,
                sum(n * size * size) as squares,
                {", ".join(f"sum(case when {each.sql} then n end) as is_{name}" for name, each in SHAPES.items())},
                row_number() over (partition by k order by sum(n) desc, listed, form) <= {MAX_LISTED} as is_common
            from described group by k, listed, form
        )
        select k, case when is_common then listed end as listed, case when is_common then form end as form,
            {", ".join(f"sum({each}) as {each}" for each in sums)}
        from grouped group by 1, 2, 3
    """
    return _parsed(sql)


@lru_cache(maxsize=32)
def _parsed(sql: str) -> exp.Query:
    return cast(exp.Query, parse_one(sql, "duckdb"))
