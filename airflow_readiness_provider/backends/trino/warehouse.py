"""Gets rows into Iceberg tables and out of them, through Trino alone."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.backends.trino.translate import TrinoTranslator
from airflow_readiness_provider.backends.trino.types import format_type, to_duckdb, to_trino
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.errors import QueryError, ReadinessError, StoreError
from airflow_readiness_provider.schema.rows import FAILED_GATES
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ, TypeTree, type_tree
from airflow_readiness_provider.schema.types import TIMES, Columns, family, is_nested
from airflow_readiness_provider.sql.column_types import in_microseconds
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.texts import in_statements, loadable, text_schema
from airflow_readiness_provider.sql.store.warehouse import (
    NoTableError,
    Relation,
    Result,
    resolved,
    table_of,
    with_tables,
)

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
            if found:
                for each in lacking:
                    trino.execute(f"alter table {table} add column if not exists {each}")
            else:
                trino.execute(f"create table if not exists {table} ({', '.join(lacking)}) with ({properties})")
        except (QueryError, StoreError):
            # Of two writers that make the same change at once, one is refused in spite of IF NOT EXISTS.
            if not attempts_left:
                raise
    return columns_in(trino, table)


class IcebergWarehouse:
    """A `Warehouse` on one Trino session."""

    def __init__(self, trino: Trino) -> None:
        self._trino = trino
        self._scratch: list[TableName] = []
        self.translator = TrinoTranslator(trino.timezone)

    def execute(self, sql: str) -> Result:
        return self._trino.execute(sql)

    def read(self, sql: str, tables: Mapping[str, str]) -> Result:
        """On Trino, no query writes."""
        return self.execute(with_tables(tables, sql))

    def unchanged(self, query: exp.Query) -> Relation:
        return self.pinned(query)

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
        values = [*map(quoting.literal, fixed.values()), *(_from_text(f"r[{i}]", k) for i, k in enumerate(kinds, 1))]
        start = f"insert into {table} ({', '.join(map(quoting.name, [*fixed, *columns]))}) select {', '.join(values)}"
        texts = ", ".join(_as_text(f"c{index}", kind) for index, kind in enumerate(kinds))
        with reading("the rows to publish"):
            checked = loadable(session, query, table, columns, _beyond_iceberg)
            cursor = session.connection.execute(f"select to_json([{texts}]) from {checked}")
            rows = (row.replace("'", "''") for some in iter(lambda: cursor.fetchmany(2048), []) for (row,) in some)
            return sum(
                self.execute(f"{start} from unnest(cast(json '[{each}]' as array(array(varchar)))) as t(r)").count
                for each in in_statements(rows, MAX_STATEMENT - len(start))
            )

    def unload(self, rows: Relation) -> Iterator[pa.RecordBatch]:
        schema = text_schema(rows.columns)
        items = ", ".join(map(_for_duckdb, schema.names, rows.columns.values()))
        for some in self._trino.stream(f"select {items} from {rows.named()}"):
            yield pa.record_batch(list(zip(*some, strict=True)), schema=schema)

    def cancel(self) -> None:
        self._trino.cancel()

    def close(self) -> None:
        while self._scratch:
            with suppress(ReadinessError):
                self.execute(f"drop table if exists {self._scratch.pop()}")
        self._trino.close()


def _beyond_iceberg(value: str, kind: TypeTree) -> tuple[str, str] | None:
    """The condition under which a value of a plain type cannot be sent to Trino, and what to say then."""
    if family(kind.name) in TIMES:
        far = "holds infinity or a date before the year 1, which cannot be sent to Trino. Make it NULL, or text."
        first = "'0001-01-01 00:00:00+00'" if kind.name == TIMESTAMPTZ else "'0001-01-01'"
        return f"isinf({value}) or {value} < {first}", far
    if kind.name == "TIME":
        return f"{value} = time '24:00:00'", "holds the time 24:00:00, which Iceberg lacks. Cast it to text."
    return None


def _as_text(value: str, kind: str) -> str:
    """A DuckDB expression whose text `_from_text` reads as the value."""
    tree = type_tree(kind)
    texts = _with_texts(value, tree)
    return f"to_json({texts})::varchar" if tree.parts else texts


def _with_texts(value: str, kind: TypeTree, depth: int = 0) -> str:
    """Fields travel by their places. By name, Trino would leave one NULL if its name has a capital letter."""
    item = f"_item{depth}"
    if kind.name == "LIST":
        return f"list_transform({value}, lambda {item}: {_with_texts(item, kind.parts[0], depth + 1)})"
    if kind.name == "MAP":
        key = _with_texts(f"{item}.key", kind.parts[0], depth + 1)
        entry = f"struct_pack(key := {key}, value := {_with_texts(f'{item}.value', kind.parts[1], depth + 1)})"
        return f"map_from_entries(list_transform(map_entries({value}), lambda {item}: {entry}))"
    if kind.parts:
        # Before release 2.0, DuckDB's JSON for row() is an object with empty keys, and not an array.
        parts = enumerate(kind.parts, 1)
        fields = (_with_texts(f"struct_extract_at({value}, {place})", part, depth + 1) for place, part in parts)
        return f"case when {value} is not null then json_array({', '.join(fields)}) end"
    return _leaf_as_text(value, kind)


def _leaf_as_text(value: str, kind: TypeTree) -> str:
    if family(kind.name) == "float":
        return f"replace(regexp_replace({value}::varchar, '-?nan', 'NaN'), 'inf', 'Infinity')"
    if kind.name == TIMESTAMPTZ:
        return f"make_timestamp(epoch_us({value}))::varchar || ' UTC'"
    return f"hex({value})" if kind.name == "BLOB" else f"{value}::varchar"


def _from_text(text: str, kind: str) -> str:
    if is_nested(kind):
        texts = type_tree(kind).with_leaves(lambda leaf: TypeTree("VARCHAR"))
        text = f"cast(json_parse({text}) as {format_type(texts)})"
    return f"from_hex({text})" if kind == "BLOB" else f"cast({text} as {to_trino(kind)})"


def _for_duckdb(value: str, kind: str) -> str:
    """A Trino expression whose text DuckDB reads as the value."""
    tree = type_tree(kind)
    return f"json_format({_as_json(value, tree)})" if tree.parts else _leaf_for_duckdb(value, tree)


def _leaf_for_duckdb(value: str, kind: TypeTree) -> str:
    if kind.name == TIMESTAMPTZ:
        value = f"at_timezone({value}, 'UTC')"
    if kind.name == "FLOAT":
        # As text, a REAL has too few digits to be read back.
        value = f"cast({value} as double)"
    return f"to_hex({value})" if kind.name == "BLOB" else f"cast({value} as varchar)"


def _as_json(value: str, kind: TypeTree, depth: int = 0) -> str:
    """Trino's own cast would put the names of fields in lower case, where DuckDB would not find them."""
    key, item = f"key{depth}", f"item{depth}"
    if kind.name == "JSON":
        return f"json_parse({value})"
    if kind.name == "LIST":
        plain = f"transform({value}, {item} -> {_as_json(item, kind.parts[0], depth + 1)})"
    elif kind.name == "MAP":
        keyed = f"transform_keys({value}, ({key}, {item}) -> {_leaf_for_duckdb(key, kind.parts[0])})"
        plain = f"transform_values({keyed}, ({key}, {item}) -> {_as_json(item, kind.parts[1], depth + 1)})"
    elif kind.name == "STRUCT":
        fields = (_as_json(f"{value}[{place}]", part, depth) for place, part in enumerate(kind.parts, 1))
        plain = f"if({value} is not null, map(array{quoting.literals(kind.field_names)}, array[{', '.join(fields)}]))"
    else:
        plain = _leaf_for_duckdb(value, kind)
    return f"cast({plain} as json)"
