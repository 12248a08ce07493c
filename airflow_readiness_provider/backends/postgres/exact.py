"""Reads a table that a job or native SQL has filled, in types from which every value returns exactly as it is."""

import re
from collections.abc import Mapping

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.changes import columns_in, oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.types import is_array, to_duckdb
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import MAX_DIGITS
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.versions import UNBOUNDED
from airflow_readiness_provider.sql.store.warehouse import Relation

# Where a column's numbers need more than all the digits, so many stay free before the point for a gate's sum.
_ROOM = 9


def written(database: Database, table: TableName, target: TableName, declared: Mapping[str, str]) -> Relation:
    """The table's rows. An identity column that is NULL throughout is left out, for the target to fill."""
    found = database.execute(f"select * from {table} limit 0")
    if not found.names:
        raise InputError(f"{table.plain} has no columns. Give it those that are to be published.")
    # A result names the type on which a domain is built.
    bases = database.execute("select " + ", ".join(f"format_type({each})" for each in found.types)).rows[0]
    unfilled = _unfilled(database, table, target)
    columns = {
        name: _kind(database, table, name, base, declared.get(name.lower()))
        for name, base in zip(found.names, bases, strict=True)
        if name not in unfilled
    }
    own_types = {name: own for name, own in columns_in(database, table).items() if name in columns}
    return Relation(f"select {', '.join(map(quoting.name, columns))} from {table}", columns, own_types)


def _unfilled(database: Database, table: TableName, target: TableName) -> list[str]:
    names = database.execute(
        f"select attname from pg_attribute where attrelid = {oid(target)} and attidentity <> '' and not attisdropped "
        f"intersect select attname from pg_attribute where attrelid = {oid(table)}"
    )
    unfilled = []
    for (name,) in names.rows:
        if database.execute(f"select bool_and({quoting.name(name)} is null) from {table}").rows[0][0]:
            unfilled.append(name)
    return unfilled


def _kind(database: Database, table: TableName, name: str, base: str, declared: str | None) -> str:
    """DuckDB's type for a column. What has none is kept as its text, as `json` is, which jsonb would rewrite."""
    item = base.removesuffix("[]")
    ending = base.removeprefix(item)
    if item == "json":
        return f"VARCHAR{ending}"
    if item.startswith("interval"):
        return f"INTERVAL{ending}"
    bounded = re.fullmatch(r"numeric\((\d+),(\d+)\)", item)
    if item.startswith("numeric") and not (bounded and max(map(int, bounded.groups())) <= MAX_DIGITS):
        value = f"unnest({quoting.name(name)})" if ending else quoting.name(name)
        precision, scale = _digits(database, f"select {value} as n from {table}", declared)
        return f"{UNBOUNDED}({precision},{scale}){ending}"
    kind = to_duckdb(base)
    if ending and not is_array(kind):
        return "VARCHAR"
    return kind


def _digits(database: Database, numbers: str, declared: str | None) -> tuple[int, int]:
    """The precision and scale with which gates compute: as declared if the values fit, and else as these need."""
    measures = "max(scale(n)), max(min_scale(n)), length(ltrim(trunc(max(abs(n)))::text, '0'))"
    found = database.execute(f"select {measures} from ({numbers}) as q where scale(n) is not null").rows[0]
    padded, needed, whole = (int(each or 0) for each in found)
    number = next(type_tree(declared or "VARCHAR").leaves())
    if number.name == "DECIMAL":
        precision, scale = number.sizes
        if needed <= scale and whole <= precision - scale:
            return precision, scale
    roomy = max(min(padded, MAX_DIGITS - whole - _ROOM), 0)
    if whole + needed > MAX_DIGITS:
        return MAX_DIGITS, roomy
    return MAX_DIGITS, max(needed, roomy)
