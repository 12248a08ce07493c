"""PostgreSQL as a warehouse: makes the tables for versions, and moves rows in and out by COPY."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

import pyarrow
from pyarrow import csv
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.database import BusyError, Database
from airflow_readiness_provider.backends.postgres.translate import PostgresTranslator
from airflow_readiness_provider.backends.postgres.types import (
    beyond_postgres,
    for_copy,
    for_duckdb,
    to_duckdb,
    to_postgres,
)
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.schema.rows import FAILED_GATES
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import MAX_DIGITS, Columns
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.texts import loadable, text_schema
from airflow_readiness_provider.sql.store.warehouse import Relation, Result, resolved, table_of

OWN_COLUMNS = ("_partition", "_version", "_part", stored_name(FAILED_GATES, "VARCHAR"))

_TEMPORARY = ("pg_temp",)

# Zeros at the end of a number count for its scale only up to here, to leave room before the point.
_MAX_PADDED_SCALE = 20


class Layout:
    """The part of a warehouse that makes tables ready for a version."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def prepare(self, versions: TableName, key: str, columns: Columns, dated: bool) -> TableName:
        """Create a table for rows with these stored columns."""
        types = ("date not null" if dated else "text not null", 'text collate "C" not null', "text not null", "text")
        items = [f"{name} {kind}" for name, kind in zip(OWN_COLUMNS, types, strict=True)]
        items += [f"{quoting.name(name)} {to_postgres(kind)}" for name, kind in columns.items()]
        self._database.execute(
            f"create table {versions} ({', '.join(items)}); alter table {versions} replica identity full"
        )
        return versions

    def refresh_statistics(self, table: TableName) -> None:
        """Without statistics the planner takes a new version for empty, and joins it by nested loops."""
        try:
            # A longer wait would make PostgreSQL cancel an autovacuum of the table.
            self._database.execute(f"set local lock_timeout = '500ms'; analyze {table} (_partition, _version, _part)")
        except BusyError:
            self._database.execute("set enable_nestloop = off")


def indexing(table: TableName) -> str:
    """Statements that let one version be found among all. The planner is told that a version has one partition."""
    return (
        f"create index on {table} (_partition, _version); "
        f"create statistics if not exists {table.beside('keys')} (dependencies) on _partition, _version from {table}"
    )


class PostgresWarehouse(Layout):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        unicode = "select coalesce(to_regcollation('\"und-x-icu\"')::text, '\"default\"')"
        self.translator = PostgresTranslator(cache(lambda: str(database.execute(unicode).rows[0][0])))

    def execute(self, sql: str) -> Result:
        return self._database.execute(sql)

    def pinned(self, query: exp.Query) -> Relation:
        found = self.execute(f"select * from {table_of(query).sql('postgres')} limit 0")
        sql = resolved(query, found.names).sql("postgres")
        names = self.execute("select " + ", ".join(f"format_type({each})" for each in found.types)).rows[0]
        rows = Relation(sql, dict(zip(found.names, map(to_duckdb, names), strict=True)))
        return in_duckdb_types(self.execute, rows, names, table_of(query).sql("postgres"))

    def scratch(self, beside: TableName, columns: Columns) -> TableName:
        table = TableName(_TEMPORARY, f"readiness_{uuid.uuid4().hex}")
        self.execute(f"create table {table} ({', '.join(f'{n} {to_postgres(kind)}' for n, kind in columns.items())})")
        return table

    def load(self, table: TableName, fixed: Mapping[str, str], columns: Columns, session: Session, query: str) -> int:

        values = (for_copy(f"c{index}", kind) for index, kind in enumerate(columns.values()))
        items = ", ".join([*map(quoting.literal, fixed.values()), *values])
        path, names = session.scratch / "copy.csv", ", ".join(map(quoting.name, [*fixed, *columns]))
        # Unquoted and alone in a line, the text \. would end the COPY.
        options = "format csv, header false" + ("" if fixed else ", force_quote *")
        with reading("the rows to publish"):
            rows = f"select {items} from {loadable(session, query, table, columns, beyond_postgres)}"
            session.connection.execute(f"copy ({rows}) to {quoting.literal(str(path))} ({options})")
        count = self._database.copy_in(f"copy {table} ({names}) from stdin (format csv)", path)
        path.unlink()
        if table.place == _TEMPORARY:
            self.execute(f"analyze {table}")
        return count

    def unload(self, rows: Relation) -> Iterator[pyarrow.RecordBatch]:
        """The rows wait in a temporary file, so that a slow reader holds nothing open in the database."""

        schema = text_schema(rows.columns)
        items = ", ".join(map(for_duckdb, schema.names, rows.columns.values()))
        with scratch_folder() as folder:
            path = folder / "rows.csv"
            self._database.copy_out(f"copy (select {items} from {rows.named()}) to stdout (format csv)", path)
            if not path.stat().st_size:
                return
            yield from csv.open_csv(
                path,
                csv.ReadOptions(column_names=schema.names, block_size=1 << 24),
                csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types=schema, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
                ),
            )

    def cancel(self) -> None:
        self._database.cancel()

    def close(self) -> None:
        self._database.close()


def in_duckdb_types(execute: Callable[[str], Result], rows: Relation, types: Sequence[str], table: str) -> Relation:
    """`rows` cast to DuckDB's types. `types` are PostgreSQL's own, as `format_type` spells them.

    A query that reads a value which would change fails. One that leaves out its column does not.
    """
    columns, items = dict(rows.columns), []
    for index, (name, own) in enumerate(zip(rows.columns, types, strict=True)):
        value, place = f"c{index}", f"Column '{name}' of {table}"
        if own.endswith("[]"):
            message = f"{place} holds an array of arrays. Read it through a view that makes it jsonb"
            value = _failing_if(f"array_ndims({value}) > 1", message, value, own)
        if type_tree(columns[name]).has("DECIMAL"):
            if _may_be_wider(own):
                columns[name] = f"DECIMAL({MAX_DIGITS},{_scale(execute, rows, value)})"
            value = _checked(value, columns[name], place)
        items.append(f"cast({value} as {to_postgres(columns[name])})")
    return Relation(f"select {', '.join(items)} from {rows.named()}", columns)


def _may_be_wider(own: str) -> bool:
    found = re.fullmatch(r"numeric\((\d+),\d+\)", own)
    return own == "numeric" or bool(found and int(found[1]) > MAX_DIGITS)


def _scale(execute: Callable[[str], Result], rows: Relation, value: str) -> int:
    """The values tell how to share the digits between the two sides of the point."""
    measures = f"max(scale({value})), max(min_scale({value})), max(length(ltrim(trunc(abs({value}))::text, '0')))"
    padded, needed, whole = (each or 0 for each in execute(f"select {measures} from {rows.named()}").rows[0])
    return int(max(min(max(needed, min(padded, _MAX_PADDED_SCALE)), MAX_DIGITS - whole), 0))


def _checked(value: str, kind: str, place: str) -> str:
    tree = type_tree(kind)
    number = next(tree.leaves())
    precision, scale = number.sizes
    item = "item" if tree.parts else value
    # NaN is larger than any number.
    changes = f"abs({item}) >= 1e{precision - scale} or round({item}, {scale}) <> {item}"
    if tree.parts:
        changes = f"exists (select from unnest({value}) as item where {changes})"
    message = (
        f"{place} holds NaN, or a number that {number} cannot hold. Read it through a view that rounds or casts it"
    )
    return _failing_if(changes, message, value, "numeric[]" if tree.parts else "numeric")


def _failing_if(condition: str, message: str, value: str, own: str) -> str:
    """SQL cannot raise an error, but a cast of the message fails with it. The value keeps the planner from trying."""
    failure = f"cast({quoting.literal(message)} || left({value}::text, 0) as {own})"
    return f"case when {condition} then {failure} else {value} end"
