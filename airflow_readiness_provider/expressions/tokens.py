"""Native SQL as tokens. It is never parsed, so whatever its engine knows can stand in it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, cast

from airflow_readiness_provider import quoting
from airflow_readiness_provider.expressions.syntax import MAX_CHARACTERS
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning

Engine = Literal["duckdb", "postgres", "trino"]
Kind = Literal["word", "name", "string", "parameter", "mark"]
Edit = tuple[int, int, str]
"""Where a piece of a text starts and ends, and what takes its place."""

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n\r]*)
    |(?P<comment>/\*)
    |(?P<string>[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+'|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag))
    |(?P<name>"(?:[^"]|"")*+")
    |(?P<open>[eE]?'|"|\$(?:[^\W\d]\w*)?\$)
    |(?P<word>\w[\w$]*)
    # In a[1:start] the colon follows a value, and is no parameter's.
    |(?P<parameter>(?<![\w)\]'"]):(?i:partition|start|end)(?![\w$]))
    |(?P<mark>::|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_NOT_CLOSED = "the SQL has a quote or a comment that is not closed. Close it."


@dataclass(frozen=True)
class Token:
    """`value` is a word in lower case, a quoted name without its quotes, or else the text itself."""

    kind: Kind
    value: str
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "name")

    @property
    def key(self) -> str:
        """The value, if the token could be a keyword or is a mark."""
        return self.value if self.kind in ("word", "mark") else ""


def tokens_of(sql: str, engine: Engine) -> list[Token]:
    """All but spaces and comments. Raises ValueError if the text is too long, or ends within a quote or a comment."""
    if len(sql) > MAX_CHARACTERS:
        raise ValueError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return list(scan(sql, engine))


def scan(sql: str, engine: Engine) -> Iterator[Token]:
    place = 0
    while found := _TOKEN.match(sql, place):
        kind, text, place = found.lastgroup, found[0], found.end()
        if kind == "open":
            raise ValueError(_NOT_CLOSED)
        if kind == "comment":
            place = _after_comment(sql, place, nests=engine != "trino")
        elif kind == "name":
            name = text[1:-1].replace('""', '"')
            yield Token("name", name if engine == "postgres" else name.lower(), found.start(), place)
        elif kind != "space":
            yield Token(cast(Kind, kind), text if kind == "string" else text.lower(), found.start(), place)


def _after_comment(sql: str, place: int, nests: bool) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, place):
        if edge[0] == "*/":
            depth -= 1
        elif nests:
            depth += 1
        if not depth:
            return edge.end()
    raise ValueError(_NOT_CLOSED)


def edited(sql: str, edits: Iterable[Edit]) -> str:
    """The text with these edits. One that lies within another is left out."""
    pieces, place = [], 0
    for start, end, text in sorted(edits, key=lambda each: (each[0], -each[1])):
        if start >= place:
            pieces += [sql[place:start], text]
            place = end
    return "".join([*pieces, sql[place:]])


def bound(sql: str, engine: Engine, partition: Partition, partitioning: Partitioning) -> str:
    """`sql` with `:partition`, `:start` and `:end` filled in, and otherwise to the letter as it was written."""

    def value(name: str) -> str:
        if name == ":partition":
            return quoting.literal(partition.key)
        instant = partition.start if name == ":start" else partition.end
        text = instant.astimezone(partitioning.zone).isoformat(" ")
        return f"cast({quoting.literal(text)} as timestamp with time zone)"

    parameters = (each for each in scan(sql, engine) if each.kind == "parameter")
    return edited(sql, [(each.start, each.end, value(each.value)) for each in parameters])


def with_tolerances(sql: str, engine: Engine, tolerances: Mapping[str, Decimal]) -> str:
    """A gate's `sql` with each `tolerances.NAME` filled in. Raises ValueError for a name that there is not."""
    tokens, edits = list(scan(sql, engine)), []
    for first, dot, last in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if (first.key, dot.key) != ("tolerances", "."):
            continue
        name = sql[last.start : last.end].strip('"')
        if name not in tolerances:
            raise ValueError(f"quality_gates.tolerances has no '{name}'. {suggest(name, tolerances)}")
        edits.append((first.start, last.end, f"({tolerances[name]:f})"))
    return edited(sql, edits)


def names_in(sql: str, engine: Engine) -> set[str]:
    """Every word and quoted name, in lower case. No table that the SQL names is missing from them."""
    return {each.value.lower() for each in scan(sql, engine) if each.is_name}
