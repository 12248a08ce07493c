"""The type in which the view shows a column: one in which every live value reads as it was published."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.changes import columns_in
from airflow_readiness_provider.backends.postgres.types import to_duckdb, to_postgres
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.schema.trees import TIMESTAMPTZ
from airflow_readiness_provider.schema.types import TIMES, family, find, holds, nearest_type
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.versions import columns_of
from airflow_readiness_provider.sql.store.warehouse import Relation


@dataclass(frozen=True)
class Column:
    """A column of the view. `type` is PostgreSQL's, and `stored` are DuckDB's types of the versions that it shows."""

    name: str
    type: str
    stored: tuple[str, ...]

    def is_key(self, asset: AssetRef) -> bool:
        """Whether it is the partition column, and can hold nothing but the key."""
        if not asset.partitioning.partitioned or self.name.lower() != asset.partition_column.lower():
            return False
        keys = {"VARCHAR", "DATE"} if asset.partitioning.grain == "day" else {"VARCHAR"}
        return keys >= {to_duckdb(self.type), *self.stored}

    def converted(self, value: str, kind: str) -> str:
        """SQL for a stored value of the type `kind` in the column's type."""
        if _only_if_empty(self.type, kind):
            return f"case when cardinality({value}) = 0 then cast('{{}}' as {self.type}) end"
        return f"cast({value} as {self.type})"


@dataclass(frozen=True)
class ColumnResolver:
    """Finds the view's columns for what is live once `entry` is: its own rows, and those of the other partitions.

    `live_rows` gives the view's FROM and WHERE for a type of `_partition`.
    """

    asset: AssetRef
    view: TableName
    versions: PostgresVersions
    entry: Entry
    live_rows: Callable[[str], str]

    def with_own(self, column: Column | None, name: str, shown: str) -> Column:
        """The column once it shows the entry's column `name`. `shown` is the type that this asks for."""
        kind = columns_of(self.entry)[name]
        if column and kind in column.stored and not _depends_on_values(column.type, kind):
            return column
        if column and not self.has_own_values(name):
            return column
        if column is None:
            column = Column(name, view_type(shown), ())
        return self._fitted(column, kind, shown, self._own(name))

    def with_others(self, column: Column | None, name: str, kind: str, shown: str) -> Column:
        """The column once it shows what other partitions hold as `kind`."""
        if column is None:
            return Column(name, view_type(shown), (kind,))
        if kind in column.stored or not self._has_values(self._others(name, kind)):
            return column
        return self._fitted(column, kind, shown, self._others(name, kind))

    def has_own_values(self, name: str) -> bool:
        """A column that holds only NULLs says nothing about the type of one that the view already has."""
        return bool(self.entry.rows) and self._has_values(self._own(name))

    def _fitted(self, column: Column, kind: str, shown: str, rows: Relation) -> Column:
        """The first of these that shows all values: the column as it is, widened, and in the type of `rows`."""
        joined = replace(column, stored=tuple(dict.fromkeys([*column.stored, kind])))
        if joined.is_key(self.asset) or self._shows(column.type, rows):
            return joined
        others = [self._others(column.name, each) for each in column.stored]
        others = [each for each in others if self._has_values(each)]
        for wanted in dict.fromkeys([_widened(column.type, shown), view_type(shown), view_type(kind)]):
            if wanted is None or not self._shows(wanted, rows):
                continue
            # Digits that an earlier release has turned into text must not turn back.
            if others and column.type == "text":
                continue
            if all(self._shows(wanted, each, strictly=True) for each in others):
                # A reader's filter can be run on rows that are not live, so no cast may be left that could fail.
                stored = tuple(each for each in joined.stored if _can_show(wanted, each))
                return Column(column.name, wanted, stored)
        raise InputError(
            f"Column '{column.name}' is {column.type} in the view {self.view.plain} and {kind} in this version, and "
            "no type shows both its values and the other partitions' unchanged. Cast it to the view's type in the "
            "contract's sql, or publish it under a new name."
        )

    def _shows(self, target: str, rows: Relation, strictly: bool = False) -> bool:
        """Whether the values of a relation's one column are unchanged in PostgreSQL's type `target`.

        :param strictly: 19.99 keeps its digits as a float, but those who read it as a decimal would see a change
        """
        (kind,) = rows.columns.values()
        if _holds(target, kind):
            return True
        if _only_if_empty(target, kind):
            return not self._any(rows, "cardinality(c0) > 0")
        if not _can_show(target, kind):
            return False
        if kind.endswith("[]"):
            items = Relation(f"select unnest(c0) from {rows.named()}", {"item": kind[:-2]})
            return self._shows(target.removesuffix("[]"), items, strictly)
        if target != "double precision":
            return False
        if family(kind) == "decimal" and not strictly:
            return not self._any(rows, "cast(cast(cast(c0 as double precision) as text) as numeric) <> c0")
        # A double has every number that becomes a whole one of 53 bits when it is doubled once for each decimal place.
        scaled = "c0 * power(2::numeric, scale(trim_scale(c0)))" if family(kind) == "decimal" else "c0"
        return not self._any(rows, f"{scaled} % 1 <> 0 or {scaled} not between -{2**53} and {2**53}")

    def _own(self, name: str) -> Relation:
        own = find(name, columns_of(self.entry)) or name
        whole = self._whole
        return Relation(f"select c{list(whole.columns).index(own)} from {whole.named()}", {own: whole.columns[own]})

    def _others(self, name: str, kind: str) -> Relation:
        source = stored_name(name, kind)
        if source not in self._held:
            return Relation(f"select cast(null as {to_postgres(kind)}) where false", {name: kind})
        rows = f"{self.live_rows(self._held['_partition'])} and c.partition <> {quoting.literal(self.entry.partition)}"
        return Relation(f"select v.{quoting.name(source)} {rows}", {name: kind})

    @cached_property
    def _whole(self) -> Relation:
        return self.versions.of(self.entry)

    @cached_property
    def _held(self) -> dict[str, str]:
        return columns_in(self.versions.database, self.versions.table)

    def _has_values(self, rows: Relation) -> bool:
        return self._any(rows, "c0 is not null")

    def _any(self, rows: Relation, condition: str) -> bool:
        return bool(self.versions.database.execute(f"select from {rows.named()} where {condition} limit 1").count)


def recorded_type(shown: Sequence[str]) -> str:
    """The type of a column that `NAME__columns` lists in these types. Only release 0.1 listed differing ones."""
    found = view_type(shown[0])
    families = {family(each) for each in shown}
    if len(families) > 1 and families <= set(TIMES):
        return to_postgres(TIMESTAMPTZ if "timestamptz" in families else "TIMESTAMP")
    for kind in shown[1:]:
        found = _widened(found, kind) or "text"
    return found


def view_type(kind: str) -> str:
    """PostgreSQL's plain numeric takes every decimal, so a change of scale does not change the view."""
    return "numeric" if family(kind) == "decimal" else to_postgres(kind)


def _holds(target: str, kind: str) -> bool:
    if target == "numeric":
        return family(kind) in ("integer", "decimal")
    return target == to_postgres(kind) or holds(to_duckdb(target), kind)


def _widened(target: str, kind: str) -> str | None:
    """The type in which the values of PostgreSQL's `target` and DuckDB's `kind` meet best."""
    if _holds(target, kind):
        return target
    found = nearest_type(to_duckdb(target), kind)
    return view_type(found) if found else None


def _only_if_empty(target: str, kind: str) -> bool:
    """Whether both are lists, and only an empty one of `kind` is also one of `target`."""
    return target.endswith("[]") and to_postgres(kind).endswith("[]") and _widened(target, kind) != target


def _can_show(target: str, kind: str) -> bool:
    """Whether some or all values of `kind` have a place in `target`."""
    return _widened(target, kind) == target or _only_if_empty(target, kind)


def _depends_on_values(target: str, kind: str) -> bool:
    return _can_show(target, kind) and not _holds(target, kind)
