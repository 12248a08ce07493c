"""What a sample's columns hold, read exactly as a publish would read them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.source import row_file
from airflow_readiness_provider.schema.formats import FileFormat, is_data
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from airflow_readiness_provider.schema.types import NO_TYPE, family, is_numeric

if TYPE_CHECKING:
    from airflow_readiness_provider.engine.session import Session

MAX_COLUMNS = 1000
MAX_CHOICES = 8


@dataclass(frozen=True)
class ColumnProfile:
    """`choices` lists the values of a text or date column that has few. `lowest` is None if a number is NaN."""

    name: str
    type: str
    filled: int
    distinct: int
    lowest: Any = None
    highest: Any = None
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: tuple[ColumnProfile, ...]


def profile(sample: Path, options: FileFormat, timezone: str) -> Profile:
    """`sample` is a file, or the folder of one partition."""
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
