"""The partitions that an existing folder or table holds, for `adopt`."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
from airflow_readiness_provider.model.rows import FileRows, FrameRows, RowFile, Rows, TableRows
from airflow_readiness_provider.model.source import RowSource
from airflow_readiness_provider.wiring.sources import source_rows
from airflow_readiness_provider.workflows.adopt import Existing

Found = dict[Partition, Existing]
_WHOLE = "existing"


@contextmanager
def existing_partitions(source: RowSource, asset: AssetRef, wanted: Sequence[Partition]) -> Iterator[Found]:
    """With nothing `wanted`, all of the source must belong to some partition, so that none of it is left behind."""
    partitioning, name = asset.partitioning, source.path or source.table or ""
    used = paths.placeholders(name)
    if not partitioning.partitioned or (used and wanted):
        yield dict(_by_name(source, asset, wanted or [partitioning.parse("all")]))
    elif used == {"partition"} and source.path:
        yield dict(_by_name(source, asset, _keys_in_paths(source, asset)))
    elif used:
        raise UsageError(f"The partitions of '{name}' cannot be listed. Name them, as in -p FIRST..LAST.")
    else:
        rows = _whole(source, asset)
        with Session(partitioning.timezone, hidden=asset.hidden_columns) as session:
            if isinstance(rows, TableRows):
                yield _in_table(rows, asset, every=not wanted)
            else:
                yield _in_folders(rows, asset, every=not wanted) or _in_rows(session, rows, asset, every=not wanted)


def _whole(source: RowSource, asset: AssetRef) -> FileRows | TableRows:
    any_partition = asset.partitioning.last_ended(datetime.now().astimezone())
    return source_rows(source.model_copy(update={"whole": True}), asset, any_partition)


def _by_name(
    source: RowSource, asset: AssetRef, partitions: Iterable[Partition]
) -> Iterator[tuple[Partition, Existing]]:
    for partition in partitions:
        # Nothing is read yet, so the one thing that can be wrong with files is that there are none.
        with suppress(InputError):
            source_rows(source, asset, partition)
            yield partition, Existing(partial(source_rows, source, asset, partition))


def _keys_in_paths(source: RowSource, asset: AssetRef) -> list[Partition]:
    template = source.path or ""
    rows = _whole(source.model_copy(update={"path": template.replace("{partition}", "*")}), asset)
    assert isinstance(rows, FileRows)
    # The paths of files on S3 have no scheme.
    spelled = paths.anchored(template.format(partition="\0"), os.getcwd()).rpartition("://")[2].rstrip("/")
    pattern = re.escape(spelled).replace("\0", "([^/]+)").replace(r"\*", ".*") + "(?:/|$)"
    keys = {match[1] for file in rows.files if (match := re.search(pattern, file.path))}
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


def _in_table(rows: TableRows, asset: AssetRef, *, every: bool) -> Found:
    from airflow_readiness_provider.sources.tables import table_rows
    from airflow_readiness_provider.wiring.connections import sql_hook

    assert isinstance(rows.query, exp.Select)
    read, column = partial(table_rows, rows.conn_id, sql_hook(rows.conn_id)), exp.column(asset.partition_column)
    census = read(_census(rows.query, column)).fetch().read_all().to_pylist()
    return _by_column(rows.query, column, census, read, asset, every)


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
