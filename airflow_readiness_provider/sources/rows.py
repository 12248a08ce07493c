"""Rows that another task wrote, as `source=` names them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Protocol

from pydantic import Field, field_validator, model_validator
from sqlglot import exp

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.files.finding import files_at
from airflow_readiness_provider.models import ACCEPTS_PATHS, Spec, mistake
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import StoredRows
from airflow_readiness_provider.sources.files import open_files
from airflow_readiness_provider.sql.database import Database, open_database
from airflow_readiness_provider.sql.names import table_named

_CLOCK_CHANGE = timedelta(hours=2)


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class ArrowScan(Protocol):
    def to_batches(self) -> object: ...


class LazyFrame(Protocol):
    def collect(self) -> object: ...


class Relation(Protocol):
    def sql_query(self) -> str: ...


Frame = ArrowStream | ArrowScan | LazyFrame | Relation
"""An Arrow table, stream or dataset, a pandas or Polars frame, or a DuckDB relation."""
SourceLike = str | os.PathLike[str] | Mapping[str, object]
"""A path, or the keys of a `RowSource`."""


class RowSource(Spec):
    """Files or a table. A plain string stands for `{path: …}`."""

    path: Annotated[str | None, ACCEPTS_PATHS] = Field(None, description="A file, a folder or a pattern with *.")
    table: str | None = None
    conn_id: str | None = Field(None, description="The table's connection, or the one for files on S3.")
    format: FileFormat = Field(default_factory=FileFormat)
    whole: bool = Field(False, description="Take all rows as this partition, although nothing ties them to it.")

    @model_validator(mode="before")
    @classmethod
    def _accept_path_alone(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str | os.PathLike) else data

    @field_validator("path", "table")
    @classmethod
    def _check_placeholders(cls, template: str) -> str:
        paths.placeholders(template)
        return template

    @model_validator(mode="after")
    def _check_choices(self) -> RowSource:
        if bool(self.path) == bool(self.table):
            raise mistake("give either 'path' or 'table'.")
        if self.table and not self.conn_id:
            raise mistake("a table needs its 'conn_id'.")
        return self

    def name(self, partition: Partition, partitioning: Partitioning) -> str:
        return paths.render(self.path or self.table or "", partition, partitioning.zone)

    def is_tied(self, partition: Partition, partitioning: Partitioning) -> bool:
        """Whether the name alone says that the rows are this partition's. Jinja may have filled the key in already."""
        if self.whole or not partitioning.partitioned:
            return True
        name = self.name(partition, partitioning)
        # A clock that is set back repeats the names of the hours before.
        nearby = partitioning.overlapping(partition.start - _CLOCK_CHANGE, partition.end + _CLOCK_CHANGE)
        others = {partitioning.shift(partition, -1), partitioning.shift(partition, 1), *nearby} - {partition}
        is_own = all(self.name(each, partitioning) != name for each in others)
        return is_own or _spells_key(self.path or self.table or "", partition, partitioning)


def _spells_key(name: str, partition: Partition, partitioning: Partitioning) -> bool:
    """Whether the key stands in the name by itself, and not within a longer number or a shorter partition's key."""
    if partitioning.grain == "month":
        # Its first day stands for a month, as in Airflow's `ds`.
        ending = r"(?:[-_/]?01(?:\d{6})?)?(?![-_/]\d\d(?!\d))"
    elif partitioning.minutes is None:
        # A day may bear the time of its export, but not be an hour's key.
        ending = r"(?:\d{6})?(?!T\d\d(?:\d\d)?(?![\d:]))"
    else:
        ending = r"(?:00){0,2}"
    spellings = (re.escape(partition.key.replace("-", mark)) for mark in ("-", "", "_", "/"))
    return re.search(rf"(?<!\d)(?:{'|'.join(spellings)}){ending}(?!\d)", name) is not None


def source_rows(source: RowSource, asset: AssetRef, partition: Partition) -> StoredRows:
    name, tied = source.name(partition, asset.partitioning), source.is_tied(partition, asset.partitioning)
    if source.table and source.conn_id:
        return _table_rows(open_database(Wiring(), source.conn_id), name, asset, None if tied else partition)
    location = paths.anchored(name, os.getcwd())
    return replace(files_at(open_files(Wiring(), location, source.conn_id), location, source.format), tied=tied)


def _table_rows(database: Database, name: str, asset: AssetRef, partition: Partition | None) -> StoredRows:
    """The rows of one partition of the table, or all of them."""

    from airflow_readiness_provider.sql.column_types import declared_types
    from airflow_readiness_provider.sql.partitions import SCAN_SECONDS, TablePartitions
    from airflow_readiness_provider.sql.reading import reading_table, rows_in

    table = table_named(name)
    if partition is None:
        return rows_in(database, exp.select("*").from_(table))
    with reading_table():
        columns = declared_types(database, table, SCAN_SECONDS)
        partitions = TablePartitions(database, table, columns, asset.partition_column, asset.partitioning, SCAN_SECONDS)
    return partitions.rows(partition)
