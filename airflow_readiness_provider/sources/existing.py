"""The partitions that an existing folder or table holds, for `adopt`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sqlglot import exp

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import InputError, UsageError
from airflow_readiness_provider.files.finding import NoFilesError, files_at
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.column import Keys, PartitionColumn, only_partition_at, partitions_at
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing.adopt import Existing
from airflow_readiness_provider.schema.rows import FileRows, FrameRows, RowFile, Rows
from airflow_readiness_provider.sources.files import open_files
from airflow_readiness_provider.sources.rows import RowSource, source_rows
from airflow_readiness_provider.sql.column_types import declared_types
from airflow_readiness_provider.sql.database import Database, open_database
from airflow_readiness_provider.sql.names import table_named
from airflow_readiness_provider.sql.partitions import SCAN_SECONDS, TablePartitions
from airflow_readiness_provider.sql.reading import column_in, to_dialect

Found = dict[Partition, Existing]
_WHOLE = "existing"


@contextmanager
def existing_partitions(source: RowSource, asset: AssetRef, wanted: Sequence[Partition]) -> Iterator[Found]:
    """The source's rows by partition. With nothing `wanted`, every row must have one, so that none is left behind."""
    partitioning, name, wiring = asset.partitioning, source.path or source.table or "", Wiring()
    used = paths.placeholders(name)
    if not partitioning.partitioned or (used and wanted):
        yield dict(_by_name(source, asset, wanted or [partitioning.parse("all")], wiring))
    elif used == {"partition"} and source.path:
        yield dict(_by_name(source, asset, _keys_in_paths(source, asset, wiring), wiring))
    elif used:
        raise UsageError(f"The partitions of '{name}' cannot be listed. Name them, as in -p FIRST..LAST.")
    elif source.table:
        yield _in_table(open_database(wiring, source.conn_id or ""), name.format(), asset, wanted)
    else:
        rows = _files(source, name.format(), wiring)
        with Session(partitioning.timezone, hidden=asset.hidden_columns) as session:
            yield _in_folders(rows, asset, wanted) or _in_rows(session, rows, asset, wanted)


def _files(source: RowSource, name: str, wiring: Wiring) -> FileRows:
    location = paths.anchored(name, os.getcwd())
    return files_at(open_files(wiring, location, source.conn_id), location, source.format)


def _by_name(
    source: RowSource, asset: AssetRef, partitions: Iterable[Partition], wiring: Wiring
) -> Iterator[tuple[Partition, Existing]]:
    for partition in partitions:
        if source.table:
            yield partition, Existing(partial(source_rows, source, asset, partition))
            continue
        rows = partial(_files, source, source.name(partition, asset.partitioning), wiring)
        with suppress(NoFilesError):
            rows()
            yield partition, Existing(rows)


def _keys_in_paths(source: RowSource, asset: AssetRef, wiring: Wiring) -> list[Partition]:
    template = source.path or ""
    files = _files(source, template.format(partition="*"), wiring).files
    # The paths of files on S3 have no scheme.
    location = paths.anchored(template, os.getcwd(), template=True).rpartition("://")[2].rstrip("/")
    pattern = re.escape(location.format(partition="\0")).replace("\0", "([^/]+)").replace(r"\*", ".*") + "(?:/|$)"
    keys = {match[1] for file in files if (match := re.search(pattern, file.path))}
    return sorted(_group(keys, Keys(exp.column(asset.partition_column), asset.partitioning).partition_of, asset, ()))


def _in_folders(rows: FileRows, asset: AssetRef, wanted: Sequence[Partition]) -> Found:
    """Files below `dt=KEY` folders are sorted into partitions without being opened."""
    files: dict[str | None, list[RowFile]] = defaultdict(list)
    for file in rows.files:
        files[{name.lower(): value for name, value in file.columns}.get(asset.partition_column.lower())].append(file)
    if None in files:
        return {}

    def rows_of(values: list[Any]) -> Rows:
        return replace(rows, files=tuple(file for value in values for file in files[value]))

    grouped = _group(files, partial(only_partition_at, partitioning=asset.partitioning), asset, wanted)
    return {partition: Existing(partial(rows_of, values)) for partition, values in grouped.items()}


def _in_rows(session: Session, rows: FileRows, asset: AssetRef, wanted: Sequence[Partition]) -> Found:
    session.define(_WHOLE, rows)
    columns = session.columns(_WHOLE)
    name = next((each for each in columns if each.lower() == asset.partition_column.lower()), None)
    if name is None:
        raise InputError(
            f"Nothing ties the source's rows to partitions: they have no column '{asset.partition_column}', and the "
            f"path has no {{partition}}. {suggest(asset.partition_column, columns)}"
        )
    whole = exp.select("*").from_(_WHOLE)
    key = PartitionColumn.of(exp.column(name, quoted=True), columns[name], asset.partitioning)

    def read(partition: Partition) -> Rows:
        return FrameRows(session.stream(whole.where(key.holds(partition)).sql("duckdb")))

    return _by_column(session.fetch(_count_by_value(whole, key.column)), key.partition_of, read, asset, wanted)


def _in_table(database: Database, name: str, asset: AssetRef, wanted: Sequence[Partition]) -> Found:
    table = table_named(name)
    columns = declared_types(database, table, SCAN_SECONDS)
    partitions = TablePartitions(database, table, columns, asset.partition_column, asset.partitioning, SCAN_SECONDS)
    query = _count_by_value(exp.select("*").from_(table), column_in(columns, asset.partition_column, name))
    with database.errors(), closing(database.connect()) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(to_dialect(query, database.dialect))
        counts = [row if isinstance(row, dict) else {"label": row[0], "n": row[1]} for row in cursor.fetchall()]
    return _by_column(counts, partitions.partition_of, partitions.rows, asset, wanted)


def _count_by_value(whole: exp.Select, column: exp.Expr) -> exp.Query:
    return whole.select(exp.alias_(column, "label"), "count(*) as n", append=False).group_by(column.copy())


def _by_column(
    counted: Sequence[dict[str, Any]],
    partition_of: Callable[[Any], Partition | None],
    read: Callable[[Partition], Rows],
    asset: AssetRef,
    wanted: Sequence[Partition],
) -> Found:
    counts = {row["label"]: int(row["n"]) for row in counted}
    return {
        partition: Existing(partial(read, partition), sum(counts[each] for each in values))
        for partition, values in _group(counts, partition_of, asset, wanted).items()
    }


def _group(
    values: Iterable[Any], partition_of: Callable[[Any], Partition | None], asset: AssetRef, wanted: Sequence[Partition]
) -> dict[Partition, list[Any]]:
    """Raises InputError for a value that has no single partition, unless it lies outside all that are `wanted`."""
    grouped, named = defaultdict(list), set(wanted)
    for value in values:
        if partition := partition_of(value):
            grouped[partition].append(value)
            continue
        possible = partitions_at(value, asset.partitioning)
        if named and named.isdisjoint(possible):
            continue
        shown = _shown(value, asset)
        if possible:
            raise InputError(
                f"The source has rows whose '{asset.partition_column}' is {shown}, which does not say in which "
                f"partition of {asset.id} they lie. Give the column the partition's key, or a time with a zone."
            )
        raise InputError(
            f"The source has rows under {shown}, which is no partition of {asset.id}, so they would be left behind. "
            "Correct them, or name the partitions to adopt with -p."
        )
    return grouped


def _shown(value: object, asset: AssetRef) -> str:
    if value is None:
        return "NULL"
    return "a sensitive value" if asset.partition_column.lower() in asset.hidden_columns else repr(str(value)[:60])
