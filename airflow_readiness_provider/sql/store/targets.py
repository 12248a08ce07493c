"""Fitting a version into a real table that readers query, whose columns keep their types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from airflow_readiness_provider import quoting
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import (
    family,
    find,
    fits,
    holds,
    is_nested,
    is_numeric,
    storable,
    widened_type,
)
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.conversions import changes_in
from airflow_readiness_provider.sql.store.versions import Versions, columns_of, is_unbounded


def shown_columns(asset: AssetRef, entry: Entry) -> dict[str, str]:
    """The types in which readers first see a version's columns: as declared, or else as staged and with room."""
    declared, columns = asset.declared_types, dict(columns_of(entry))
    if not entry.rows:
        # Without a value, the type of a column is a guess, which must not bind the versions that follow.
        known = {*declared, asset.partition_column.lower()}
        columns = {name: kind for name, kind in columns.items() if name.lower() in known} or columns
    return {name: _shown(kind, declared.get(name.lower())) for name, kind in columns.items()}


def _shown(kind: str, declared: str | None) -> str:
    """A column declared as a float is one even while its numbers are whole. Their values are checked against it."""
    if declared and (holds(storable(declared), kind) or (family(declared) == "float" and fits(kind, declared))):
        return storable(declared)
    return widened_type(kind)


@dataclass(frozen=True)
class Target:
    """A real table that readers query. `columns` has the engine's own types, and `to_duckdb` translates one."""

    table: TableName
    columns: Mapping[str, str]
    to_duckdb: Callable[[str], str]

    def values(self, entry: Entry) -> dict[str, str]:
        """By column of the table, SQL for its value in a row of the version's `Relation.named`."""
        places = enumerate(columns_of(entry))
        found = ((index, find(name, self.columns)) for index, name in places)
        return {quoting.name(name): f"cast(c{index} as {self.columns[name]})" for index, name in found if name}

    def check_takes(self, versions: Versions, entry: Entry) -> None:
        """Raise InputError if a value would not come back from its column as it went in."""
        rows, warehouse = versions.of(entry), versions.warehouse
        if not entry.rows:
            return
        for name, kind in rows.columns.items():
            own = self.columns.get(find(name, self.columns) or "")
            if own is None or own == warehouse.translator.type(kind) or _surely_holds(self.to_duckdb(own), kind):
                continue
            if _keeps_fields(self.to_duckdb(own), kind) and not changes_in(warehouse, rows, name, own):
                continue
            written = (entry.stored_content(False).own_types or {}).get(name, kind)
            raise InputError(
                f"Column '{name}' is {written} in this version, with values that {self.table.plain} cannot hold in its "
                f"column of the type {own}. Cast it in the contract's sql, or change the table's column."
            )


def _keeps_fields(own: str, kind: str) -> bool:
    """Trino casts a struct's fields by their places, so a value would come back from the wrong field unnoticed."""
    return not is_nested(own) or type_tree(own).has_fields_like(type_tree(kind))


def _surely_holds(own: str, kind: str) -> bool:
    """Only for numbers: a text can have a limit of length, and a time one of precision, which DuckDB's types lack."""
    return is_numeric(kind) and not is_unbounded(kind) and holds(own, kind)
