"""Gets rows into Iceberg tables and out of them, through Trino alone."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import pyarrow
import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.backends.trino.translate import TrinoTranslator
from airflow_readiness_provider.backends.trino.types import (
    as_text,
    beyond_iceberg,
    for_duckdb,
    from_text,
    to_duckdb,
    to_trino,
)
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.errors import QueryError, ReadinessError, StoreError
from airflow_readiness_provider.schema.rows import FAILED_GATES
from airflow_readiness_provider.schema.types import Columns, family
from airflow_readiness_provider.sql.column_types import in_microseconds
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.texts import loadable, text_schema
from airflow_readiness_provider.sql.store.warehouse import NoTableError, Relation, Result, resolved, table_of

# Trino's query.max-length is 1,000,000 characters by default.
MAX_STATEMENT = 900_000
SCRATCH = "__scratch_"


def columns_in(trino: Trino, table: object) -> dict[str, str]:
    """Names and Trino types, in order. A table that does not exist has none."""
    try:
        found = trino.execute(f"select * from {table} limit 0")
    except NoTableError:
        return {}
    return {name: kind.replace(", ", ",") if kind.startswith("decimal") else kind for name, kind in _pairs(found)}


def _pairs(found: Result) -> Iterable[tuple[str, str]]:
    return zip(found.names, found.types, strict=True)


def ensure(trino: Trino, table: TableName, columns: Mapping[str, str], partitioning: list[str]) -> dict[str, str]:
    """Create the table, or add the columns that it lacks. Returns all of its columns."""
    for attempts_left in (2, 1, 0):
        found = columns_in(trino, table)
        lacking = [f"{quoting.name(name)} {kind}" for name, kind in columns.items() if name.lower() not in found]
        if not lacking:
            return found
        properties = f"format_version = 2, partitioning = array{quoting.literals(partitioning)}"
        try:
            if not found:
                trino.execute(f"create table if not exists {table} ({', '.join(lacking)}) with ({properties})")
            for each in lacking if found else ():
                trino.execute(f"alter table {table} add column if not exists {each}")
        except (QueryError, StoreError):
            # Of two writers that make the same change at once, one is refused in spite of IF NOT EXISTS.
            if not attempts_left:
                raise
    return columns_in(trino, table)


class IcebergWarehouse:
    def __init__(self, trino: Trino) -> None:
        self._trino = trino
        self._scratch: list[TableName] = []
        self.translator = TrinoTranslator(trino.timezone)

    def execute(self, sql: str) -> Result:
        return self._trino.execute(sql)

    def pinned(self, query: exp.Query) -> Relation:

        found = self.execute(f"select * from {table_of(query).sql('trino')} limit 0")
        columns = {name: to_duckdb(kind) for name, kind in _pairs(found)}
        rows = resolved(query, found.names)
        for test in list(rows.find_all(exp.EQ, exp.In)):
            kind = columns.get(test.this.name, "VARCHAR") if isinstance(test.this, exp.Column) else "VARCHAR"
            for key in [each for each in test.iter_expressions() if each.is_string and family(kind) != "text"]:
                # Trino compares no date with a text. Casting the key, and not the column, lets it skip partitions.
                key.replace(exp.Var(this=self.translator.cast(key.sql("trino"), kind)))
        for cast in rows.find_all(exp.Cast):
            cast.set("to", exp.Var(this=to_trino(cast.to.sql("duckdb"))))
        table = table_of(query).name
        items = (
            in_microseconds(f"c{index}", kind, f"Column '{name}' of {table}")
            for index, (name, kind) in enumerate(_pairs(found))
        )
        return Relation(f"select {', '.join(items)} from {Relation(rows.sql('trino'), columns).named()}", columns)

    def prepare(self, versions: TableName, key: str, columns: Columns, dated: bool) -> TableName:
        keys = ["_partition", "_version", "_part"]
        own = dict.fromkeys(keys, "varchar") | {name: to_trino(kind) for name, kind in columns.items()}
        ensure(self._trino, versions, own | {stored_name(FAILED_GATES, "VARCHAR"): "varchar"}, keys)
        return versions

    def refresh_statistics(self, table: TableName) -> None:
        """Iceberg keeps its statistics as it writes."""

    def scratch(self, beside: TableName, columns: Columns) -> TableName:
        """The name says when it was made, so that `gc` can tell what a killed task left behind."""
        table = replace(beside, name=f"{beside.name}{SCRATCH}{int(time.time())}_{uuid.uuid4().hex[:8]}")
        self._scratch.append(table)
        self.execute(f"create table {table} ({', '.join(f'{n} {to_trino(kind)}' for n, kind in columns.items())})")
        return table

    def load(self, table: TableName, fixed: Mapping[str, str], columns: Columns, session: Session, query: str) -> int:
        """Trino takes no upload, so rows travel in statements. One JSON text is planned far sooner than VALUES."""

        kinds = list(columns.values())
        values = [*map(quoting.literal, fixed.values()), *(from_text(f"r[{i}]", k) for i, k in enumerate(kinds, 1))]
        start = f"insert into {table} ({', '.join(map(quoting.name, [*fixed, *columns]))}) select {', '.join(values)}"
        texts = ", ".join(as_text(f"c{index}", kind) for index, kind in enumerate(kinds))
        with reading("the rows to publish"):
            checked = loadable(session, query, table, columns, beyond_iceberg)
            cursor = session.connection.execute(f"select to_json([{texts}]) from {checked}")
            rows = (row.replace("'", "''") for some in iter(lambda: cursor.fetchmany(2048), []) for (row,) in some)
            return sum(
                self.execute(f"{start} from unnest(cast(json '[{each}]' as array(array(varchar)))) as t(r)").count
                for each in _joined(rows, MAX_STATEMENT - len(start))
            )

    def unload(self, rows: Relation) -> Iterator[pyarrow.RecordBatch]:

        schema = text_schema(rows.columns)
        items = ", ".join(map(for_duckdb, schema.names, rows.columns.values()))
        for some in self._trino.stream(f"select {items} from {rows.named()}"):
            yield pa.record_batch(list(zip(*some, strict=True)), schema=schema)

    def cancel(self) -> None:
        self._trino.cancel()

    def close(self) -> None:
        while self._scratch:
            with suppress(ReadinessError):
                self.execute(f"drop table if exists {self._scratch.pop()}")
        self._trino.close()


def _joined(rows: Iterable[str], limit: int) -> Iterator[str]:
    """Sizes are in bytes, since Trino counts some characters twice."""
    held: list[str] = []
    size = 0
    for row in rows:
        if held and size + len(row.encode()) >= limit:
            yield ",".join(held)
            held, size = [], 0
        held.append(row)
        size += len(row.encode()) + 1
    if held:
        yield ",".join(held)
