"""Where a feed's partitions land, as the dates in its paths tell."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

_DAY = r"(?P<Y>(?:19|20)\d\d)(?:-|_|/(?:month=)?|)(?P<m>\d\d)(?:-|_|/(?:day=)?|)(?P<d>\d\d)"
_FOLDER = re.compile(rf"/(?:\w+=)?(?P<time>{_DAY}(?:(?:T|-|/(?:hr=|hour=)?)(?P<H>\d\d))?)$")
# A time of day may follow the date without a break.
_FILE = re.compile(rf"(?<!\d)(?P<time>{_DAY}(?:T(?P<H>\d\d)(?!\d))?)(?=(?:\d{{4}}|\d{{6}})?(?!\d))(?=[^/]*$)")


@dataclass(frozen=True)
class Proof:
    """The `keys` of a dependency that prove a partition complete, and a line on `why` and on what they miss."""

    keys: Mapping[str, object]
    why: str


@dataclass(frozen=True)
class Landing:
    """Where partitions land, and what proves them complete.

    :param path: the template for all partitions; None for a table that a catalog finds
    :param sample: where the one that is profiled lies, which may be a pattern
    :param start: that partition's local time, if its place tells
    :param neighbours: the local times of the partitions around it
    """

    name: str
    path: str | None
    proof: Proof
    sample: str
    start: datetime | None = None
    grain: str = "day"
    neighbours: tuple[datetime, ...] = ()


@dataclass(frozen=True)
class Dated:
    """A path with a date: the text `before` it, the date as it is `written`, its `format`, and the text `after` it."""

    before: str
    written: str
    format: str
    after: str
    start: datetime

    @classmethod
    def folder(cls, path: Path) -> Dated | None:
        return cls._of(_FOLDER.search(str(path)))

    @classmethod
    def file(cls, path: Path) -> Dated | None:
        return next(filter(None, map(cls._of, _FILE.finditer(str(path)))), None)

    @classmethod
    def _of(cls, found: re.Match[str] | None) -> Dated | None:
        if found is None:
            return None
        text, pattern, at = found.string, "", found.start("time")
        for part in filter(found.group, "YmdH"):
            pattern, at = f"{pattern}{text[at : found.start(part)]}%{part}", found.end(part)
        with suppress(ValueError):
            start = datetime(int(found["Y"]), int(found["m"]), int(found["d"]), int(found["H"] or 0))
            return cls(text[: found.start("time")], found["time"], pattern, text[at:], start)
        return None

    @property
    def path(self) -> Path:
        return Path(self.before + self.written + self.after)

    @property
    def grain(self) -> str:
        return "hour" if "%H" in self.format else "day"

    def template(self, text: str) -> str:
        """The text, with a placeholder where it last has this date, and for a folder of its year or month above."""
        before, date, after = text.rpartition(self.written)
        if not date:
            return literal(text)
        above = re.search(rf"/(?:\w+=)?({self.start:%Y})(?:(/(?:\w+=)?|-|){self.start:%m})?(?=/[^/]*$)", before)
        head = literal(before)
        if above:
            month = "" if above[2] is None else f"{above[2]}%m"
            head = f"{literal(before[: above.start(1)])}{{start:%Y{month}}}{literal(before[above.end() :])}"
        return f"{head}{{start:{self.format}}}{literal(after)}"


def usual_path(name: str) -> str:
    """The layout for a sample whose own path has no date."""
    return f"landing/{name}/dt={{partition}}"


def literal(text: str) -> str:
    """The text as a template without placeholders."""
    return text.replace("{", "{{").replace("}", "}}")


def word(text: str) -> str:
    """A name that serves for a file, a table and a DAG alike."""
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:60] or "data"
    return f"data_{name}" if name[0].isdigit() or name in ("staged", "tolerances") else name
