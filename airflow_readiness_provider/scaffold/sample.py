"""What a sample tells: where partitions land, from its path, and what its columns hold, read as a publish would."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.finding import row_file
from airflow_readiness_provider.schema.formats import FileFormat, is_data
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from airflow_readiness_provider.schema.types import NO_TYPE, family, is_numeric

if TYPE_CHECKING:
    from airflow_readiness_provider.engine.session import Session

_DAY = r"(?P<Y>(?:19|20)\d\d)(?:-|_|/(?:month=)?|)(?P<m>\d\d)(?:-|_|/(?:day=)?|)(?P<d>\d\d)"
_FOLDER = re.compile(rf"/(?:\w+=)?(?P<time>{_DAY}(?:(?:T|/(?:hr=|hour=)?)(?P<H>\d\d))?)$")
_FILE = re.compile(rf"(?<!\d)(?P<time>{_DAY}(?:T(?P<H>\d\d))?)(?!\d)(?=[^/]*$)")
MANIFEST, MARKER = "_manifest.json", "_SUCCESS"
MAX_COLUMNS = 1000
MAX_CHOICES = 8


@dataclass(frozen=True)
class Landing:
    """Where partitions land: templates for their `path` and `proof`. `start` is the local time in the sample's path."""

    name: str
    path: str
    proof: str = MARKER
    start: datetime | None = None
    hourly: bool = False


def landing_of(sample: Path, name: str | None = None) -> Landing:
    """The layout that a dated folder or a date in the sample's name shows. Any other sample gets the usual one."""
    folder = sample if sample.is_dir() else sample.parent
    for pattern, place in ((_FOLDER, folder), (_FILE, sample)):
        text = str(place).replace("{", "{{").replace("}", "}}")
        if not (found := pattern.search(text)) or not (start := _start(found)):
            continue
        before, after = text[: found.start("time")], text[found.end("time") :]
        path, hourly = before + _placeholder(found) + after, bool(found["H"])
        if place == folder:
            own = Path(text[: found.start()]).name if pattern is _FOLDER else before.rpartition("/")[2]
            proof = MANIFEST if (folder / MANIFEST).exists() else MARKER
            return Landing(name or _word(own), path, proof, start, hourly)
        own = (before.rpartition("/")[2] + after).partition(".")[0].strip("_- ") or folder.name
        # One marker for the whole folder would vouch for every day's file.
        return Landing(name or _word(own), path, f"_{path.rpartition('/')[2]}.done", start, hourly)
    name = name or _word(sample.name.partition(".")[0])
    return Landing(name, f"landing/{name}/dt={{partition}}")


def _start(found: re.Match[str]) -> datetime | None:
    with suppress(ValueError):
        return datetime(int(found["Y"]), int(found["m"]), int(found["d"]), int(found["H"] or 0))
    return None


def _placeholder(found: re.Match[str]) -> str:
    pattern, at = "", found.start("time")
    for part in filter(found.group, "YmdH"):
        pattern, at = f"{pattern}{found.string[at : found.start(part)]}%{part}", found.end(part)
    return f"{{start:{pattern}}}"


def _word(text: str) -> str:
    """A name that serves for a file, a table and a DAG alike."""
    word = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:60] or "data"
    return f"data_{word}" if word[0].isdigit() or word in ("staged", "tolerances") else word


@dataclass(frozen=True)
class ColumnProfile:
    """What one column holds. `choices` lists a text's or date's few values. `lowest` is None if a number is NaN."""

    name: str
    type: str
    filled: int
    distinct: int
    lowest: Any = None
    highest: Any = None
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    """What a sample holds."""

    rows: int
    columns: tuple[ColumnProfile, ...]


def profile(sample: Path, options: FileFormat, timezone: str) -> Profile:
    """Profile a file, or the folder of one partition."""
    from airflow_readiness_provider.engine.session import Session, reading

    with Session(timezone) as session:
        session.define("sample", FileRows(_files(sample), options))
        types = session.columns("sample")
        if len(types) > MAX_COLUMNS:
            raise InputError(f"{sample} has {len(types):,} columns, past the limit of {MAX_COLUMNS:,} for a sample.")
        with reading(str(sample)):
            rows = session.connection.execute('select count(*) from "sample"').fetchall()[0][0] if types else 0
            if not rows:
                raise InputError(f"{sample} has no rows to learn from. Give a typical partition.")
            return Profile(rows, tuple(_column(session, name, kind) for name, kind in types.items()))


def _files(sample: Path) -> tuple[RowFile, ...]:
    if sample.is_dir():
        return tuple(row_file(str(sample), each) for each in LocalFiles().list(str(sample)) if is_data(each.path))
    if not sample.is_file():
        raise InputError(f"There is no file {sample}. Give a local Parquet, CSV or JSON Lines file, or a folder.")
    return (RowFile(str(sample)),)


def _column(session: Session, name: str, kind: str) -> ColumnProfile:
    """One query for each column, so that only one set of distinct values is in memory at a time."""
    column, bounds = quoting.name(name), "null, null"
    if kind == NO_TYPE:
        return ColumnProfile(name, "VARCHAR", filled=0, distinct=0)
    if is_numeric(kind):
        bounds = f"if(bool_or(isnan({column}::double)), null, min({column})), max({column})"
    elif family(kind) in ("timestamp", "timestamptz"):
        bounds = f"epoch(min({column})::timestamptz), epoch(max({column})::timestamptz)"
    query = f'select count({column}), count(distinct {column}), {bounds} from "sample"'
    filled, distinct, lowest, highest = session.connection.execute(query).fetchall()[0]
    choices: tuple[str, ...] = ()
    if family(kind) in ("text", "date") and distinct <= MAX_CHOICES:
        query = f'select distinct {column}::varchar from "sample" where {column} is not null order by 1'
        choices = tuple(value for (value,) in session.connection.execute(query).fetchall())
    return ColumnProfile(name, kind, filled, distinct, lowest, highest, choices)
