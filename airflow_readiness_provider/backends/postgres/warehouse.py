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
from airflow_readiness_provider.backends.postgres.shortcuts import PostgresShortcuts
from airflow_readiness_provider.backends.postgres.translate import PostgresTranslator
from airflow_readiness_provider.backends.postgres.types import is_array, to_duckdb, to_postgres
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.expressions.terms import Measured, Term
from airflow_readiness_provider.formats.conversions import each_leaf
from airflow_readiness_provider.formats.libraries import KEEPS_JSON_DIGITS
from airflow_readiness_provider.gates.ports import Engine
from airflow_readiness_provider.schema.rows import FAILED_GATES
from airflow_readiness_provider.schema.trees import TypeTree, type_tree
from airflow_readiness_provider.schema.types import MAX_DIGITS, TIMES, Columns, family, is_nested, storable
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.texts import loadable, text_schema
from airflow_readiness_provider.sql.store.versions import is_unbounded
from airflow_readiness_provider.sql.store.warehouse import Relation, Result, resolved, table_of, with_tables

OWN_COLUMNS = ("_partition", "_version", "_part", stored_name(FAILED_GATES, "VARCHAR"))

TEMPORARY = ("pg_temp",)
IN_PLACE = "not materialized "

# Zeros at the end of a number count for its scale only up to here, to leave room before the point.
_MAX_PADDED_SCALE = 20


class PostgresWarehouse:
    """A `Warehouse` on one PostgreSQL connection."""

    def __init__(self, database: Database) -> None:
        self.database, self._beside = database, database.another()
        unicode = "select coalesce(to_regcollation('\"und-x-icu\"')::text, '\"default\"')"
        self.translator = PostgresTranslator(cache(lambda: str(database.execute(unicode).rows[0][0])))

    def execute(self, sql: str) -> Result:
        return self.database.execute(sql)

    def read(self, sql: str, tables: Mapping[str, str]) -> Result:
        return self.execute(f"set local transaction_read_only = on; {with_tables(tables, sql, IN_PLACE)}")

    def shortcuts(self, engine: Engine, rows: Relation, count: int, terms: Sequence[Term]) -> Mapping[Term, Measured]:
        return PostgresShortcuts(engine, rows, count, self._beside).answer(terms)

    def pinned(self, query: exp.Query) -> Relation:
        return _in_duckdb_types(self.execute, *self._described(query), table_of(query).sql("postgres"))

    def unchanged(self, query: exp.Query) -> Relation:
        return self._described(query)[0]

    def copied(self, query: exp.Query) -> exp.Query:
        # Errors about a value name this table.
        name = f"readiness_{uuid.uuid4().hex[:8]}_copy_of_{table_of(query).name}"
        table = exp.table_(name, TEMPORARY[0], quoted=True)
        spelled = table.sql("postgres")
        self.execute(f"create table {spelled} as {self.unchanged(query).sql}; analyze {spelled}")
        return exp.select("*").from_(table)

    def _described(self, query: exp.Query) -> tuple[Relation, Sequence[str]]:
        """The rows of a source's query, and PostgreSQL's types for their columns."""
        found = self.execute(f"select * from {table_of(query).sql('postgres')} limit 0")
        sql = resolved(query, found.names).sql("postgres")
        names = self.execute("select " + ", ".join(f"format_type({each})" for each in found.types)).rows[0]
        return Relation(sql, dict(zip(found.names, map(to_duckdb, names), strict=True))), names

    def prepare(self, versions: TableName, key: str, columns: Columns, dated: bool) -> TableName:
        """Create a table for rows with these stored columns."""
        types = ("date not null" if dated else "text not null", 'text collate "C" not null', "text not null", "text")
        items = [f"{name} {kind}" for name, kind in zip(OWN_COLUMNS, types, strict=True)]
        items += [f"{quoting.name(name)} {to_postgres(kind)}" for name, kind in columns.items()]
        self.database.execute(
            f"create table {versions} ({', '.join(items)}); alter table {versions} replica identity full"
        )
        return versions

    def refresh_statistics(self, table: TableName) -> None:
        """Without statistics the planner takes a new version for empty, and joins it by nested loops."""
        try:
            # A longer wait would make PostgreSQL cancel an autovacuum of the table.
            self.database.execute(f"set local lock_timeout = '500ms'; analyze {table} (_partition, _version, _part)")
        except BusyError:
            self.database.execute("set enable_nestloop = off")

    def scratch(self, beside: TableName, columns: Columns) -> TableName:
        table = TableName(TEMPORARY, f"readiness_{uuid.uuid4().hex}")
        self.execute(f"create table {table} ({', '.join(f'{n} {to_postgres(kind)}' for n, kind in columns.items())})")
        return table

    def load(self, table: TableName, fixed: Mapping[str, str], columns: Columns, session: Session, query: str) -> int:
        values = (_for_copy(f"c{index}", kind) for index, kind in enumerate(columns.values()))
        items = ", ".join([*map(quoting.literal, fixed.values()), *values])
        path, names = session.scratch / "copy.csv", ", ".join(map(quoting.name, [*fixed, *columns]))
        # Unquoted and alone in a line, the text \. would end the COPY.
        options = "format csv, header false" + ("" if fixed else ", force_quote *")
        with reading("the rows to publish"):
            rows = f"select {items} from {loadable(session, query, table, columns, _beyond_postgres)}"
            session.connection.execute(f"copy ({rows}) to {quoting.literal(str(path))} ({options})")
        count = self.database.copy_in(f"copy {table} ({names}) from stdin (format csv)", path)
        path.unlink()
        if table.place == TEMPORARY:
            self.execute(f"analyze {table}")
        return count

    def unload(self, rows: Relation) -> Iterator[pyarrow.RecordBatch]:
        """The rows wait in a temporary file, so that a slow reader holds nothing open in the database."""
        schema = text_schema(rows.columns)
        items = ", ".join(map(_for_duckdb, schema.names, rows.columns, rows.columns.values()))
        with scratch_folder() as folder:
            path = folder / "rows.csv"
            self.database.copy_out(f"copy (select {items} from {rows.named()}) to stdout (format csv)", path)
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
        self.database.cancel()
        self._beside.cancel()

    def close(self) -> None:
        self.database.close()


def indexing(table: TableName) -> str:
    """Statements that let one version be found among all. The planner is told that a version has one partition."""
    return (
        f"create index on {table} (_partition, _version); "
        f"create statistics if not exists {table.beside('keys')} (dependencies) on _partition, _version from {table}"
    )


def _in_duckdb_types(execute: Callable[[str], Result], rows: Relation, types: Sequence[str], table: str) -> Relation:
    """`rows` cast to DuckDB's types. `types` are PostgreSQL's own, as `format_type` writes them.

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
            value = within_digits(value, columns[name], place)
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


def within_digits(value: str, kind: str, place: str) -> str:
    """A number, or an array of them, that ends the query if DuckDB's type `kind` would change it."""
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


def _for_copy(value: str, kind: str) -> str:
    """A DuckDB expression whose text PostgreSQL reads as the value."""
    if is_array(kind):
        escaped = """'"' || replace(replace(item::varchar, '\\', '\\\\'), '"', '\\"') || '"'"""
        items = f"list_transform({value}, lambda item: coalesce({escaped}, 'NULL'))"
        return f"case when {value} is not null then '{{' || coalesce(array_to_string({items}, ','), '') || '}}' end"
    if is_nested(kind):
        return f"to_json({each_leaf(value, type_tree(kind), _for_json)})"
    return f"{quoting.literal(chr(92) + 'x')} || hex({value})" if kind == "BLOB" else f"cast({value} as {kind})"


def _for_json(value: str, kind: TypeTree) -> str:
    """JSON has no number for NaN or infinity, and jsonb drops the sign of zero."""
    if kind.name == "DECIMAL" and kind.sizes[0] == kind.sizes[1] and not KEEPS_JSON_DIGITS:
        # It would be written without the zero before its point.
        digits = kind.sizes[0]
        return f"cast({value} as {'varchar' if digits == MAX_DIGITS else f'decimal({digits + 1},{digits})'})"
    if family(kind.name) != "float":
        return value
    is_number = f"isfinite({value}) and not ({value} = 0 and signbit({value}))"
    return f"case when {is_number} then to_json({value}) else to_json({value}::varchar) end"


def _beyond_postgres(value: str, kind: TypeTree) -> tuple[str, str] | None:
    """The condition under which PostgreSQL cannot hold a value of a plain type, and what to say then."""
    nul = "holds a NUL character, which PostgreSQL's text cannot. Remove it with replace(), or cast it to BLOB."
    if kind.name == "VARCHAR":
        return f"contains({value}, chr(0))", nul
    if kind.name == "JSON":
        return rf"regexp_matches({value}, '(^|[^\\])(\\\\)*\\u0000')", nul
    if family(kind.name) in TIMES:
        far = "holds a date outside PostgreSQL's years, 4713 BC to 5874897. Correct it, or cast it to text."
        after = f" or {value} > date '5874897-12-31'" if kind.name == "DATE" else ""
        return f"isfinite({value}) and ({value} < '4713-01-01 (BC)'{after})", far
    return None


def _for_duckdb(value: str, name: str, kind: str) -> str:
    """A PostgreSQL expression whose text DuckDB reads as the value."""
    if is_unbounded(kind):
        bounded = to_postgres(storable(kind))
        value = f"cast({within_digits(value, kind, f'Column {name!r}')} as {bounded})"
    if kind == "BLOB":
        return f"encode({value}, 'hex')"
    if kind in ("FLOAT[]", "DOUBLE[]"):
        # As a number of JSON, -0 would be read as a whole one, which has no sign.
        return f"to_json({value}::text[])"
    return f"to_json({value})" if is_nested(kind) else value
