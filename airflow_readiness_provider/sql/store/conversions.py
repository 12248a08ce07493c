"""Whether the values in a database come back unchanged from another type."""

from collections.abc import Sequence

from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.errors import InputError, QueryError
from airflow_readiness_provider.formats.conversions import exactly, is_refused
from airflow_readiness_provider.schema.trees import type_tree
from airflow_readiness_provider.schema.types import family, find, holds, is_nested, nearest_type
from airflow_readiness_provider.sql.store.texts import typed_value
from airflow_readiness_provider.sql.store.warehouse import Relation, Warehouse


def changes(warehouse: Warehouse, rows: Relation, name: str, target: str) -> bool:
    """Whether any value of a column would change in the type `target`, which is spelled as DuckDB spells it."""
    if holds(target, rows.columns[name]):
        return False
    if is_nested(target):
        return _changes_in_duckdb(warehouse, rows, name, target)
    return changes_in(warehouse, rows, name, warehouse.translator.type(target))


def _changes_in_duckdb(warehouse: Warehouse, rows: Relation, name: str, target: str) -> bool:
    """PostgreSQL keeps nested values as JSON, whatever their type, so a cast there would show nothing."""

    kind = rows.columns[name]
    converted = exactly(typed_value("c0", kind), type_tree(kind), type_tree(target), "The value would change.")
    column = Relation(f"select {_column(rows, name)} from {rows.named()}", {name: kind})
    with Session("UTC") as session, reading("the stored rows"):
        for batch in warehouse.unload(column):
            session.connection.register("texts", batch)
            if is_refused(session.connection, converted, "texts"):
                return True
    return False


def changes_in(warehouse: Warehouse, rows: Relation, name: str, own_type: str) -> bool:
    """Whether any value of a column would change in a type that is spelled as the database spells it."""
    value = _column(rows, name)
    back = warehouse.translator.cast(f"cast({value} as {own_type})", rows.columns[name])
    try:
        return _any_row(warehouse, rows, f"{back} is distinct from {value}")
    except QueryError:
        return True


def united(warehouse: Warehouse, place: str, versions: Sequence[tuple[str, Relation]]) -> dict[str, str]:
    """The columns in which these versions, each with a label, can be read as one table with no value changed.

    A name keeps its first place and its first spelling. Where a version holds only NULLs, its type does not count.
    """
    names: dict[str, str] = {}
    for _, rows in versions:
        for name in rows.columns:
            names.setdefault(name.lower(), name)
    return {name: _united_type(warehouse, place, name, versions) for name in names.values()}


def _united_type(warehouse: Warehouse, place: str, name: str, versions: Sequence[tuple[str, Relation]]) -> str:
    holders = [(label, rows, own) for label, rows in versions if (own := find(name, rows.columns))]
    if len({rows.columns[own] for _, rows, own in holders}) > 1:
        filled = [each for each in holders if _any_row(warehouse, each[1], f"{_column(*each[1:])} is not null")]
        holders = filled or holders[:1]
    labels = {rows.columns[own]: label for label, rows, own in holders}
    listed = " and ".join(f"{kind} in {label}" for kind, label in labels.items())
    refusal = InputError(
        f"Column '{name}' of {place} is {listed}, and no one type holds all their values. Cast it to one type in "
        "that asset's sql, and publish those partitions again."
    )
    target, *others = labels
    for kind in others:
        nearest = _nearest(target, kind)
        # Trino casts a struct's fields by their places, whatever their names.
        if nearest is None or not type_tree(target).has_fields_like(type_tree(kind)):
            raise refusal
        target = nearest
    if any(changes(warehouse, rows, own, target) for _, rows, own in holders):
        raise refusal
    return target


def _nearest(first: str, second: str) -> str | None:
    """Beside timestamps, a date is its midnight."""
    for date, other in ((first, second), (second, first)):
        if family(date) == "date" and family(other) in ("timestamp", "timestamptz"):
            return other
    return nearest_type(first, second)


def _column(rows: Relation, name: str) -> str:
    return f"c{list(rows.columns).index(name)}"


def _any_row(warehouse: Warehouse, rows: Relation, condition: str) -> bool:
    return bool(warehouse.execute(f"select 1 from {rows.named()} where {condition} limit 1").rows)
