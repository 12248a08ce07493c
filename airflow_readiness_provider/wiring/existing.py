"""The partitions that an existing folder or table holds, for `adopt`."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from typing import Any

from sqlglot import exp

from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import InputError, PartitionError, UsageError
from airflow_readiness_provider.model import paths
from airflow_readiness_provider.model.asset import AssetRef
from airflow_readiness_provider.model.base import suggest
from airflow_readiness_provider.model.clocks import start_of
from airflow_readiness_provider.model.partitions import Partition, Partitioning
from airflow_readiness_provider.model.rows import FileRows, FrameRows, RowFile, Rows
from airflow_readiness_provider.model.source import RowSource
from airflow_readiness_provider.sources.column_types import declared_types
from airflow_readiness_provider.sources.database import Database
from airflow_readiness_provider.sources.outputs import files_at
from airflow_readiness_provider.sources.sql_text import spell, table_named
from airflow_readiness_provider.sources.tables import column_in, rows_in
from airflow_readiness_provider.wiring.sources import Clients, source_rows
from airflow_readiness_provider.workflows.adopt import Existing

Found = dict[Partition, Existing]
_WHOLE = "existing"
_CATALOG_SECONDS = 60


@contextmanager
def existing_partitions(source: RowSource, asset: AssetRef, wanted: Sequence[Partition]) -> Iterator[Found]:
    """With nothing `wanted`, all of the source must belong to some partition, so that none of it is left behind."""
    partitioning, name, clients = asset.partitioning, source.path or source.table or "", Clients()
    used, every = paths.placeholders(name), not wanted
    if not partitioning.partitioned or (used and wanted):
        yield dict(_by_name(source, asset, wanted or [partitioning.parse("all")], clients))
    elif used == {"partition"} and source.path:
        yield dict(_by_name(source, asset, _keys_in_paths(source, asset, clients), clients))
    elif used:
        raise UsageError(f"The partitions of '{name}' cannot be listed. Name them, as in -p FIRST..LAST.")
    elif source.table:
        yield _in_table(clients.database(source.conn_id or ""), name.format(), asset, every=every)
    else:
        rows = _files(source, name.format(), clients)
        with Session(partitioning.timezone, hidden=asset.hidden_columns) as session:
            yield _in_folders(rows, asset, every=every) or _in_rows(session, rows, asset, every=every)


def _files(source: RowSource, name: str, clients: Clients) -> FileRows:
    location = paths.anchored(name, os.getcwd())
    return files_at(clients.files(location, source.conn_id), location, source.format)


def _by_name(
    source: RowSource, asset: AssetRef, partitions: Iterable[Partition], clients: Clients
) -> Iterator[tuple[Partition, Existing]]:
    for partition in partitions:
        if source.table:
            yield partition, Existing(partial(source_rows, source, asset, partition))
            continue
        rows = partial(_files, source, source.name(partition, asset.partitioning), clients)
        # Nothing is read yet, so the one thing that can be wrong with the files is that there are none.
        with suppress(InputError):
            rows()
            yield partition, Existing(rows)


def _keys_in_paths(source: RowSource, asset: AssetRef, clients: Clients) -> list[Partition]:
    template = source.path or ""
    files = _files(source, template.format(partition="*"), clients).files
    # The paths of files on S3 have no scheme.
    spelled = paths.anchored(template, os.getcwd(), template=True).rpartition("://")[2].rstrip("/")
    pattern = re.escape(spelled.format(partition="\0")).replace("\0", "([^/]+)").replace(r"\*", ".*") + "(?:/|$)"
    keys = {match[1] for file in files if (match := re.search(pattern, file.path))}
    return sorted(_group(keys, asset, every=True))


def _in_folders(rows: FileRows, asset: AssetRef, *, every: bool) -> Found:
    """Files below `dt=KEY` folders are sorted into partitions without being opened."""
    files: dict[str | None, list[RowFile]] = defaultdict(list)
    for file in rows.files:
        files[{name.lower(): value for name, value in file.columns}.get(asset.partition_column.lower())].append(file)
    if None in files:
        return {}

    def rows_of(values: list[Any]) -> Rows:
        return replace(rows, files=tuple(file for value in values for file in files[value]))

    return {each: Existing(partial(rows_of, values)) for each, values in _group(files, asset, every=every).items()}


def _in_rows(session: Session, rows: FileRows, asset: AssetRef, *, every: bool) -> Found:
    session.define(_WHOLE, rows)
    if asset.partition_column.lower() not in map(str.lower, columns := session.columns(_WHOLE)):
        raise InputError(
            f"Nothing ties the source's rows to partitions: they have no column '{asset.partition_column}', and the "
            f"path has no {{partition}}. {suggest(asset.partition_column, columns)}"
        )

    def read(query: exp.Query) -> Rows:
        return FrameRows(session.stream(query.sql("duckdb")))

    whole, column = exp.select("*").from_(_WHOLE), exp.column(asset.partition_column, quoted=True)
    return _by_column(whole, column, session.fetch(_census(whole, column)), read, asset, every)


def _in_table(database: Database, name: str, asset: AssetRef, *, every: bool) -> Found:
    table = table_named(name)
    columns = declared_types(database, table, _CATALOG_SECONDS)
    whole, column = exp.select("*").from_(table), column_in(columns, asset.partition_column, name)
    with database.errors(), closing(database.connect()) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(spell(_census(whole, column), database.dialect))
        census = [row if isinstance(row, dict) else {"label": row[0], "n": row[1]} for row in cursor.fetchall()]
    return _by_column(whole, column, census, partial(rows_in, database), asset, every)


def _census(whole: exp.Select, column: exp.Column) -> exp.Query:
    return whole.select(exp.alias_(column, "label"), "count(*) as n", append=False).group_by(column.copy())


def _by_column(
    whole: exp.Select,
    column: exp.Column,
    census: Sequence[dict[str, Any]],
    read: Callable[[exp.Query], Rows],
    asset: AssetRef,
    every: bool,
) -> Found:
    counts = {row["label"]: int(row["n"]) for row in census}
    return {
        partition: Existing(
            partial(read, whole.where(column.between(_literal(min(values)), _literal(max(values))))),
            sum(counts[each] for each in values),
        )
        for partition, values in _group(counts, asset, every=every).items()
    }


def _literal(value: object) -> exp.Expr:
    if isinstance(value, datetime):
        return exp.cast(exp.Literal.string(value.isoformat(" ")), "timestamptz" if value.tzinfo else "timestamp")
    return exp.cast(exp.Literal.string(value), "date") if isinstance(value, date) else exp.convert(value)


def _group(values: Iterable[Any], asset: AssetRef, *, every: bool) -> dict[Partition, list[Any]]:
    grouped = defaultdict(list)
    for value in values:
        try:
            grouped[_partition_of(value, asset.partitioning)].append(value)
        except PartitionError:
            if every:
                raise InputError(
                    f"The source has rows under {'NULL' if value is None else repr(str(value)[:60])}, which is no "
                    f"partition of {asset.id}, so they would be left behind. Correct them, or name the partitions to "
                    "adopt with -p."
                ) from None
    return grouped


def _partition_of(value: object, partitioning: Partitioning) -> Partition:
    if isinstance(value, datetime):
        key = partitioning.containing(value if value.tzinfo else value.replace(tzinfo=partitioning.zone)).key
    elif isinstance(value, date):
        key = partitioning.containing(start_of(value, partitioning.zone)).key
    elif isinstance(value, int) and (parts := re.fullmatch(r"(\d{4})(\d\d)(\d\d)?(\d\d)?", str(value))):
        key = "-".join(filter(None, parts.groups()[:3])) + (f"T{parts[4]}" if parts[4] else "")
    else:
        key = str(value)
    return partitioning.parse(key)
