"""DuckDB's functions of texts and JSON, and its regular expressions, in SQL that PostgreSQL and Trino share."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile
from typing import ClassVar

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.schema.types import NO_TYPE, family, is_nested
from airflow_readiness_provider.sql.dialect.annotate import kind_of, type_of
from airflow_readiness_provider.sql.dialect.builder import SqlBuilder, constant_of

_TOKEN = re.compile(
    r"\\[pPx]\{[^}]*}|\\.|\[\^?]?(?:\[:\^?\w+:]|\\.|[^]])*]|\(\?(?:P?<\w+>|[\w-]*[:)])|(?:[*+?]|\{\d+,?\d*})\??|.", re.S
)
# DuckDB's classes hold only ASCII. Those of the engines may hold every script.
_CLASSES = {r"\d": "0-9", r"\w": "0-9A-Za-z_", r"\s": r" \t\n\f\r"}
_CLASSES |= {"[:digit:]": "0-9", "[:alpha:]": "A-Za-z", "[:alnum:]": "0-9A-Za-z", "[:word:]": "0-9A-Za-z_"}
_CLASSES |= {"[:upper:]": "A-Z", "[:lower:]": "a-z", "[:space:]": r" \t-\r", "[:blank:]": r" \t"}
_CLASSES |= {"[:punct:]": r"!-/:-@\[-`{-~", "[:print:]": " -~", "[:graph:]": "!-~"}
_IN_CLASS = re.compile(r"\[:\w+:]|\\.|[\[&]")
_WORD = "[0-9A-Za-z_]"
_EDGES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}

_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_JSON_STEP = re.compile(r'\.(?:"([^"\\]*)"|([^.\["*]+))|\[(?:#(?=-))?(-?\d+)]')
# Combining marks, joiners, flags and line ends make one letter with their neighbours.
_JOINED = (
    "[\u0300-\u036f\u0483-\u1dff\u200d\u20d0-\u20ff\u3099\u309a\ufe00-\ufe2f\U0001f1e6-\U0001f1ff\U0001f3fb-\U0001f3ff]"
)


@dataclass(frozen=True)
class Pattern:
    """A regular expression of DuckDB's as tokens. `options` are the letters given beside it or at its start."""

    tokens: tuple[str, ...]
    options: str

    @classmethod
    def parse(cls, text: str, options: str) -> Pattern:
        if leading := re.match(r"\(\?([ims]+)\)", text):
            return cls(tuple(_TOKEN.findall(text[leading.end() :])), options + leading[1])
        return cls(tuple(_TOKEN.findall(text)), options)

    def format(self, own: Mapping[str, str]) -> str:
        """The pattern with its classes written out. `own` gives an engine's own form of single tokens."""
        return "".join(own.get(token) or _portable(token) for token in self.tokens)

    def matches_nothing(self) -> bool:
        """Whether a match may hold no letter."""
        try:
            return re.fullmatch(self.format({r"\z": "$"}), "") is not None
        except re.error:
            return False

    def prefers_shorter(self) -> bool:
        """Whether DuckDB, which takes the first match that it finds, may take another than the longest."""
        repeats = [token for token in self.tokens if token[0] in "*+?" or (token[0] == "{" and token[1:])]
        lazy = [token[1:].endswith("?") for token in repeats]
        if any(lazy) and not all(lazy):
            return True
        return any(
            _may_hide(first, second) and _may_hide(first + after, second + after)
            for choice, after in self._choices()
            for first, second in combinations(choice, 2)
        )

    def _choices(self) -> list[tuple[list[list[str]], list[str]]]:
        """For the pattern and each group in it: the tokens of each alternative, and those that must follow."""
        closed: list[tuple[list[list[str]], list[str]]] = []
        opened: list[list[list[str]]] = [[[]]]
        for place, token in enumerate(self.tokens, 1):
            if token == "|":
                opened[-1].append([])
            elif token == ")" and opened[1:]:
                after = takewhile(lambda each: each[0] not in "(|)", self.tokens[place:])
                closed.append((opened.pop(), list(after)))
            else:
                opened[-1][-1].append(token)
                if token.startswith("(") and not token.endswith(")"):
                    opened.append([[]])
        return closed + [(each, []) for each in opened]


def _portable(token: str) -> str:
    if token in _EDGES:
        return _EDGES[token]
    if token.startswith("\\") and token.lower() in _CLASSES:
        return f"[{'^' * token[1].isupper()}{_CLASSES[token.lower()]}]"
    if token.startswith("[") and token[1:]:
        return "[" + _IN_CLASS.sub(_in_class, token[1:])
    if token.startswith("(?") and token.endswith(">"):
        return "("
    return token


def _in_class(found: re.Match[str]) -> str:
    if found[0] in "[&":
        return "\\" + found[0]
    return _CLASSES.get(found[0], found[0])


def _may_hide(first: list[str], second: list[str]) -> bool:
    """Whether the first alternative may match the start of what the second one matches."""
    for place, (one, other) in enumerate(zip(first, second, strict=False)):
        if ("^" in (one, other) and one != other) or "$" in (one, other):
            return False
        following = first[place + 1 : place + 2] + second[place + 1 : place + 2]
        if any(token[0] in "(*+?{" for token in (one, other)) or any(token[0] in "*?{" for token in following):
            return True
        if not _letters(one) & _letters(other):
            return False
    return len(first) < len(second)


def _letters(token: str) -> set[str]:
    """Those that the token matches, of ASCII and its own."""
    letters = {*map(chr, range(128)), *token}
    try:
        return set(filter(re.compile(_portable(token), re.I).fullmatch, letters)) or letters
    except re.error:
        return letters


class TextRules(SqlBuilder):
    """The rules of a translator for texts, lists and JSON."""

    written_otherwise: ClassVar[tuple[str, ...]]
    """The families of types whose values the engine does not write as DuckDB does, when it joins a list."""

    @abstractmethod
    def without_nulls(self, items: str) -> str:
        """A list without its NULLs."""

    @abstractmethod
    def json_at(self, value: exp.Expr, steps: Sequence[str | int]) -> str:
        """The JSON that keys and places lead to. A negative place counts from the end."""

    @abstractmethod
    def json_text(self, value: str, unquoted: bool) -> str:
        """JSON as text without spaces. With `unquoted`, a string gives its content, and null gives NULL."""

    @abstractmethod
    def regex(self, pattern: Pattern) -> str:
        """The pattern and its options, as the engine reads them."""

    def integer(self, node: exp.Expr) -> str:
        return self.cast(self.sql(node), "INTEGER")

    def on_dpipe(self, node: exp.Expr) -> str | None:
        if type_of(node) == NO_TYPE:
            return "null"
        if kind_of(node) != "text":
            return None
        return f"({self.text(node.this)} || {self.text(node.expression)})"

    def on_concat(self, node: exp.Expr) -> str:
        """DuckDB passes over NULLs."""
        if kind_of(node) != "text":
            raise self.refusal("concat() of lists", "Use list_concat().")
        return "(" + " || ".join(f"coalesce({self.text(each)}, '')" for each in node.expressions) + ")"

    def on_concatws(self, node: exp.Expr) -> str:
        return f"concat_ws({', '.join(map(self.text, node.expressions))})"

    def on_length(self, node: exp.Expr) -> str:
        if is_nested(type_of(node.this)):
            return f"cardinality({self.sql(node.this)})"
        return f"length({self.text(node.this)})"

    def on_arraysize(self, node: exp.Expr) -> str | None:
        if node.expression and constant_of(node.expression) != "1":
            return None
        return self.on_length(node)

    def on_arraytostring(self, node: exp.Expr) -> str:
        """Of a list that holds only NULLs, DuckDB makes NULL."""
        if family(type_of(node.this).removesuffix("[]")) in self.written_otherwise:
            raise self.refusal(f"array_to_string() of a {type_of(node.this)}", "Use string_agg().")
        items = self.sql(node.this)
        has_text = f"cardinality({items}) = 0 or cardinality({self.without_nulls(items)}) > 0"
        return f"(case when {has_text} then {self.plain(node)} end)"

    def on_trim(self, node: exp.Expr) -> str:
        """Without a second argument, DuckDB removes every kind of Unicode space, and no tab."""
        what = self.sql(node.expression) if node.expression else quoting.literal(_SPACES)
        return f"trim({node.text('position') or 'both'} {what} from {self.sql(node.this)})"

    def on_substring(self, node: exp.Expr) -> str:
        """A negative start counts from the end, and a negative length takes the letters before the start."""
        text, start, length = self.sql(node.this), node.args["start"], node.args.get("length")
        first = self.integer(start)
        if _is_at_least(start, 1) and (length is None or _is_at_least(length, 0)):
            return f"substr({text}, {first}" + (f", {self.integer(length)})" if length else ")")
        first = f"(case when {first} < 0 then length({text}) + {first} + 1 else {first} end)"
        if length is None:
            return f"substr({text}, {_at_least(first, 1)})"
        count = self.integer(length)
        begin = _at_least(f"({first} + least({count}, 0))", 1)
        return f"substr({text}, {begin}, {_at_least(f'({first} + {_at_least(count, 0)} - {begin})', 0)})"

    def on_left(self, node: exp.Expr) -> str:
        return f"substr({self.sql(node.this)}, 1, {self._taken(node)})"

    def on_right(self, node: exp.Expr) -> str:
        text = self.sql(node.this)
        return f"substr({text}, {_at_least(f'(length({text}) - {self._taken(node)} + 1)', 1)})"

    def _taken(self, node: exp.Expr) -> str:
        """A negative count says how many letters to leave."""
        count = self.integer(node.expression)
        if _is_at_least(node.expression, 0):
            return count
        rest = _at_least(f"(length({self.sql(node.this)}) + {count})", 0)
        return f"(case when {count} < 0 then {rest} else {count} end)"

    def on_pad(self, node: exp.Expr) -> str:
        name = "lpad" if node.args.get("is_left") else "rpad"
        length = _at_least(self.integer(node.expression), 0)
        return f"{name}({self.sql(node.this)}, {length}, {self.sql(node.args['fill_pattern'])})"

    def on_replace(self, node: exp.Expr) -> str:
        text, old, new = self.sql(node.this), self.sql(node.expression), self.sql(node.args["replacement"])
        if constant_of(node.expression):
            return f"replace({text}, {old}, {new})"
        return f"(case when {old} = '' and {new} is not null then {text} else replace({text}, {old}, {new}) end)"

    def on_reverse(self, node: exp.Expr) -> str:
        text = self.sql(node.this)
        failure = self.failure("reverse() meets a letter that is made of several characters", text, "VARCHAR")
        return f"(case when {self.matches(text, _JOINED)} then {failure} else reverse({text}) end)"

    def on_contains(self, node: exp.Expr) -> str:
        if kind_of(node.this) != "text":
            raise self.refusal("contains() of a list", "Use list_contains().")
        return f"(strpos({self.sql(node.this)}, {self.sql(node.expression)}) > 0)"

    def function_prefix(self, text: exp.Expr, start: exp.Expr) -> str:
        return f"starts_with({self.sql(text)}, {self.sql(start)})"

    def on_endswith(self, node: exp.Expr) -> str:
        return self.function_suffix(node.this, node.expression)

    def function_suffix(self, text: exp.Expr, end: exp.Expr) -> str:
        return f"starts_with(reverse({self.sql(text)}), reverse({self.sql(end)}))"

    def pattern(self, node: exp.Expr, options: exp.Expr | None, allowed: str = "ics") -> Pattern:
        letters = self.required(options, "A regular expression with options") if options else ""
        if set(letters) - set(allowed):
            raise self.refusal(f"A regular expression with the options '{letters}'", "Leave them out.")
        return Pattern.parse(constant_of(node) or "", letters)

    def replacing(self, node: exp.Expr) -> Pattern:
        """The pattern of regexp_replace()."""
        self.required(node.expression, "A regular expression")
        pattern = self.pattern(node.expression, node.args.get("modifiers"), "icsg")
        # The engines find one more such match, right after each other one.
        if "g" in pattern.options and constant_of(node.args["replacement"]) != "" and pattern.matches_nothing():
            raise self.refusal("Replacing each match of a pattern that also matches no letter", "Write + for *.")
        return pattern

    def extracting(self, node: exp.Expr) -> Pattern:
        """The pattern of regexp_extract()."""
        self.required(node.expression, "A regular expression")
        return self.pattern(node.expression, node.args.get("parameters"))

    def searched(self, node: exp.Expr) -> str:
        """The pattern of regexp_matches() or regexp_full_match(). One from a column is left to the engine to read."""
        pattern = self.pattern(node.expression, node.args.get("flag") or node.args.get("options"))
        before, after = ((r"\A", "(?:"), (")", r"\z")) if node.key == "regexpfullmatch" else ((), ())
        if constant_of(node.expression) is not None:
            return quoting.literal(self.regex(Pattern((*before, *pattern.tokens, *after), pattern.options)))
        start = quoting.literal(self.regex(Pattern(before, pattern.options)))
        end = quoting.literal(self.regex(Pattern(after, "")).partition(")")[2])
        return f"({start} || {self.sql(node.expression)} || {end})"

    def on_jsonextract(self, node: exp.Expr) -> str:
        node.meta["extracted"] = True
        return self.cast(self.json_by(node.this, node.expression), "JSON")

    def on_jsonextractscalar(self, node: exp.Expr) -> str:
        return self.json_text(self.json_by(node.this, node.expression), unquoted=True)

    def json_by(self, value: exp.Expr, path: exp.Expr) -> str:
        """The JSON at a key, a place or a path."""
        return self.json_at(value, self.steps(path))

    def steps(self, path: exp.Expr) -> list[str | int]:
        if isinstance(path, exp.JSONPath):
            parts = path.expressions[1:]
            if all(isinstance(each, exp.JSONPathKey | exp.JSONPathSubscript) for each in parts):
                steps = [each.this for each in parts]
                if all(isinstance(each, str | int) for each in steps):
                    return steps
            raise self.refusal(f"The JSON path {path.sql('duckdb')}", "Name one key or place at each step.")
        text = self.required(path, "A JSON path")
        if kind_of(path) == "integer":
            return [int(text)]
        if text.startswith("/") and not re.search(r"/\d+(/|$)", text):
            return [each.replace("~1", "/").replace("~0", "~") for each in text.split("/")[1:]]
        if text.startswith("$") and not _JSON_STEP.sub("", text[1:]):
            return [int(place) if place else quoted or key for quoted, key, place in _JSON_STEP.findall(text)]
        if text[:1] in "$/":
            raise self.refusal(f"The JSON path '{text}'", "Write it as $.key[0], with one key or place at each step.")
        return [text]


def _is_at_least(node: exp.Expr, lowest: int) -> bool:
    value = constant_of(node)
    return value is not None and int(value) >= lowest


def _at_least(value: str, lowest: int) -> str:
    """Unlike greatest(), this keeps a NULL on both engines."""
    return f"(case when {value} < {lowest} then {lowest} else {value} end)"
