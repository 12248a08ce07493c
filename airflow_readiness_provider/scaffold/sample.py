"""What a sample's columns hold, read as a publish would."""

from __future__ import annotations

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.folder.files import LocalFiles
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.commits import Surroundings
from airflow_readiness_provider.files.finding import row_file
from airflow_readiness_provider.files.survey import survey
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.readiness.evidence import Fault
from airflow_readiness_provider.scaffold.landing import Landing
from airflow_readiness_provider.schema.formats import FileFormat, FileKind
from airflow_readiness_provider.schema.rows import FileRows, FrameRows, RowFile
from airflow_readiness_provider.schema.types import NO_TYPE, family, is_numeric
from airflow_readiness_provider.sources.files import FilesDependency

if TYPE_CHECKING:
    from airflow_readiness_provider.engine.session import Session

MAX_COLUMNS = 1000
MAX_CHOICES = 8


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


def profile(sample: str, given: FileRows | FrameRows, timezone: str) -> Profile:
    """Profile the rows that are `given`. Messages call them `sample`."""
    from airflow_readiness_provider.engine.session import Session, reading

    with Session(timezone) as session:
        session.define("sample", given)
        types = session.columns("sample")
        if len(types) > MAX_COLUMNS:
            raise InputError(f"{sample} has {len(types):,} columns, past the limit of {MAX_COLUMNS:,} for a sample.")
        with reading(sample):
            rows = session.connection.execute('select count(*) from "sample"').fetchall()[0][0] if types else 0
            if not rows:
                raise InputError(f"{sample} has no rows to learn from. Give a typical partition.")
            return Profile(rows, tuple(_column(session, name, kind) for name, kind in types.items()))


def files_of(landing: Landing, partitioning: Partitioning, partition: Partition) -> tuple[RowFile, ...]:
    """The sample's files that the drafted input would read."""
    dependency = validated(FilesDependency, {"name": "sample", "path": landing.path, **landing.proof.keys}, "init")
    files = LocalFiles()
    found = survey(dependency, files, InputPartition(partition, landing.sample, (partition.key,), partitioning))
    if isinstance(found.files, Fault):
        raise InputError(found.files.message)
    if found.listing:
        Surroundings(files).refuse_tables(found.listing)
    return tuple(row_file(found.folder, each) for each in found.files)


def with_kind(options: FileFormat, files: tuple[RowFile, ...]) -> FileFormat:
    """The options, with the kind that the content shows if the files' names have no ending, as Firehose's lack one."""
    if options.kind or not files or any(Path(each.path.removesuffix(".gz")).suffix for each in files):
        return options
    path = files[0].path
    try:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as file:
            start = file.read(100).lstrip()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Give a typical partition.") from None
    kind: FileKind = "csv"
    if start.startswith(b"PAR1"):
        kind = "parquet"
    elif start.startswith(b"{"):
        kind = "jsonl"
    return options.model_copy(update={"kind": kind})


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
