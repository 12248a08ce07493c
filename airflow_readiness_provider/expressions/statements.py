"""The statements of native SQL, and the tables that each reads and writes, as far as its tokens tell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from airflow_readiness_provider import quoting
from airflow_readiness_provider.expressions.tokens import Engine, Token, scan

_QUERIES = ("select", "with", "values", "table", "(", "from", "pivot", "unpivot")
_CLAUSES = "select where group having window qualify order limit offset fetch for returning set values conflict"
_AFTER_TABLE = "on using join inner left right full cross natural tablesample with table default overriding when"
_END_OF_FROM = frozenset([*_CLAUSES.split(), "union", "intersect", "except"])
_NO_ALIAS = _END_OF_FROM | frozenset(_AFTER_TABLE.split())
_WRITES = {"insert": "into", "merge": "into", "delete": "from", "update": None}
TEMPORARY = ("temp", "temporary")
_NOTHING = Token("mark", "", 0, 0)


@dataclass(frozen=True)
class Reference:
    """A table's name in a statement. It spans the tokens from `first` up to `after`, with any ONLY before it.

    :param verb: `read`, or the word that writes: `insert`, `update`, `delete`, `merge`, or `into` after a SELECT
    """

    parts: tuple[str, ...]
    verb: str
    first: int
    after: int
    aliased: bool = False

    def __str__(self) -> str:
        return ".".join(each if re.fullmatch(r"[a-z_][a-z0-9_]*", each) else quoting.name(each) for each in self.parts)


@dataclass
class _Brackets:
    """What is known within one pair of brackets. `defines` is the name that a WITH clause gives to their query."""

    in_from: bool = False
    wants_table: bool = False
    is_query: bool = False
    in_with: bool = False
    recursive: bool = False
    defines: str | None = None
    pending: str | None = None
    names: set[str] = field(default_factory=set)


class Statement:
    """One statement, without its semicolon. `files` are the paths that DuckDB would read."""

    def __init__(self, text: str, engine: Engine) -> None:
        self.text, self.tokens = text, list(scan(text, engine))
        self.references: list[Reference] = []
        self.files: list[str] = []
        self.depths: list[int] = []
        self._open = [_Brackets()]
        for index in range(len(self.tokens)):
            self.depths.append(len(self._open) - 1)
            self._visit(index)

    @property
    def writes(self) -> list[Reference]:
        return [each for each in self.references if each.verb != "read"]

    @property
    def is_query(self) -> bool:
        return self.key(0) in _QUERIES and not self.writes

    def token(self, index: int) -> Token:
        return self.tokens[index] if 0 <= index < len(self.tokens) else _NOTHING

    def key(self, index: int) -> str:
        """The keyword or mark at this place. After a dot or AS, a word is a name."""
        key, before = self.token(index).key, self.token(index - 1).key
        if before == "." or (before == "as" and key not in _QUERIES[:5]):
            return ""
        return key

    def past(self, index: int, *optional: str) -> int:
        """The first place from `index` on that holds none of these words."""
        while self.key(index) in optional:
            index += 1
        return index

    def name_at(self, first: int, verb: str) -> Reference | None:
        index, parts = self.past(first, "only"), []
        while self.token(index).is_name:
            parts.append(self.token(index).value)
            index += 1
            if self.token(index).key != ".":
                following = self.token(index)
                aliased = following.is_name and following.key not in _NO_ALIAS
                return Reference(tuple(parts), verb, first, index, aliased)
            index += 1
        return None

    def _visit(self, index: int) -> None:
        here, key = self._open[-1], self.key(index)
        if here.wants_table and key != "lateral":
            here.wants_table = False
            if key == "(":
                self._open.append(_Brackets(in_from=True, wants_table=True))
                return
            if key not in _QUERIES:
                self._read(index)
        if key in ("(", "[", "{"):
            self._enter(index)
        elif key in (")", "]", "}"):
            if len(self._open) > 1 and (name := self._open.pop().defines):
                self._open[-1].names.add(name)
        elif here.in_with and self.key(index - 1) in ("with", "recursive", ","):
            here.recursive |= key == "recursive"
            here.pending = self.token(index).value
        else:
            self._keyword(index, key, here)

    def _enter(self, index: int) -> None:
        here, inner = self._open[-1], _Brackets()
        if here.in_with and here.pending and self.token(index - 1).key in ("as", "materialized"):
            inner.defines = here.pending
            if here.recursive:
                here.names.add(here.pending)
        self._open.append(inner)

    def _keyword(self, index: int, key: str, here: _Brackets) -> None:
        before = self.key(index - 1)
        if key == "with" and self.key(index + 1) not in ("time", "ordinality", "ties", "data", "no", "("):
            here.in_with, here.in_from = True, False
        elif key in _WRITES and before in ("", "(", ")") and self._write(index, key):
            here.is_query, here.in_with, here.in_from = True, False, False
        elif key == "into" and before not in _WRITES:
            self._add(self.name_at(self.past(index + 1, *TEMPORARY, "unlogged", "table"), "into"))
        elif key == "table" and (before in ("(", ")", "as", "all", "union", "intersect", "except") or not index):
            here.wants_table = True
        elif key in _END_OF_FROM:
            here.in_from, here.in_with = False, False
            here.is_query |= key == "select"
        elif self._starts_tables(index, key, here):
            here.in_from = here.wants_table = True
            here.in_with = False

    def _starts_tables(self, index: int, key: str, here: _Brackets) -> bool:
        before = self.key(index - 1)
        if key == "from":
            compares = before == "distinct" and self.key(index - 2) in ("is", "not")
            begins = not index or before == "(" or here.in_with
            # Within EXTRACT or SUBSTRING, no query has begun.
            return (here.is_query or begins) and not compares and before != "delete"
        if key == "using":
            return here.is_query and not here.in_from and bool(self.writes)
        return key == "join" or (key == "," and here.in_from)

    def _write(self, index: int, verb: str) -> bool:
        word = _WRITES[verb]
        if word and self.key(index + 1) != word:
            return False
        found = self.name_at(index + 1 + bool(word), verb)
        if found and verb == "update" and "set" not in map(self.key, range(found.after, found.after + 3)):
            return False
        self._add(found)
        return found is not None

    def _read(self, index: int) -> None:
        found = self.name_at(index, "read")
        if found is None or self.key(found.after) == "(":
            is_reader = found and re.match(r"read_|.*_scan$", found.parts[-1])
            path = self.token(self.past(found.after, "(", "[") if found else index)
            if path.value.startswith("'") and (found is None or is_reader):
                self.files.append(path.value[1:-1].replace("''", "'"))
            return
        is_defined = len(found.parts) == 1 and any(found.parts[0] in each.names for each in self._open)
        if not is_defined and found.parts != ("rows",):
            self._add(found)

    def _add(self, found: Reference | None) -> None:
        if found:
            self.references.append(found)


def statements_of(sql: str, engine: Engine) -> list[Statement]:
    return [Statement(text, engine) for text in _texts(sql, engine)]


def is_one_query(statements: list[Statement]) -> bool:
    return len(statements) == 1 and statements[0].is_query


def _texts(sql: str, engine: Engine) -> Iterator[str]:
    """Each from its first token to its last, so that none ends in a comment."""
    held: list[Token] = []
    for token in (*scan(sql, engine), Token("mark", ";", 0, 0)):
        if token.key != ";":
            held.append(token)
        elif held:
            yield sql[held[0].start : held[-1].end]
            held = []
