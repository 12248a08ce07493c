"""Regular expressions in DuckDB's syntax, taken apart so that another engine can read them alike."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, takewhile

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


@dataclass(frozen=True)
class Pattern:
    """`options` holds the letters that were given beside the pattern or at its start."""

    tokens: tuple[str, ...]
    options: str

    @classmethod
    def parse(cls, text: str, options: str) -> Pattern:
        if leading := re.match(r"\(\?([ims]+)\)", text):
            return cls(tuple(_TOKEN.findall(text[leading.end() :])), options + leading[1])
        return cls(tuple(_TOKEN.findall(text)), options)

    def spelled(self, own: Mapping[str, str]) -> str:
        """The pattern with its classes written out. `own` gives an engine's spelling of single tokens."""
        return "".join(own.get(token) or _portable(token) for token in self.tokens)

    def matches_nothing(self) -> bool:
        """Whether a match may hold no letter."""
        try:
            return re.fullmatch(self.spelled({r"\z": "$"}), "") is not None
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
