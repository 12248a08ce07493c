"""`NAME__versions`: the rows of every version, under `_partition`, `_version` and `_part`.

`_version` holds a label: the version's id, with `~2` after it for the second attempt to publish a job's rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import LostRowsError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.schema.rows import FAILED_GATES, PASSED, QUARANTINE, ROWS
from airflow_readiness_provider.schema.types import Columns, family, find, nearest_type
from airflow_readiness_provider.sql.names import TableName, stored_name
from airflow_readiness_provider.sql.store.conversions import united
from airflow_readiness_provider.sql.store.warehouse import NoTableError, Relation, Warehouse, reraise_as

# A decimal under this name of its type is stored with all its digits, each value in its own scale. The precision and
# the scale are only those with which DuckDB reads it.
UNBOUNDED = "NUMERIC"


def is_unbounded(kind: str) -> bool:
    return kind.startswith(f"{UNBOUNDED}(")


def stored(columns: Columns) -> dict[str, str]:
    return {stored_name(name, kind): kind for name, kind in columns.items()}


def columns_of(entry: Entry) -> Columns:
    return entry.content.columns if entry.content else {}


def label(version: str, attempt: int) -> str:
    return version if attempt == 1 else f"{version}~{attempt}"


def label_of(entry: Entry) -> str:
    return label(entry.version or "", entry.content.attempt if entry.content else 1)


def version_of(label: str) -> str:
    return label.partition("~")[0]


@dataclass(frozen=True)
class Part:
    """The rows that a version serves, or those that it set aside. `version` is their label."""

    key: str
    version: str
    name: str
    columns: Columns
    rows: int = 0

    @classmethod
    def of(cls, entry: Entry, quarantined: bool = False) -> Self:
        key, version, columns = entry.partition, label_of(entry), columns_of(entry)
        aside = entry.content.quarantined if entry.content else 0
        if quarantined:
            return cls(key, version, QUARANTINE, {**columns, FAILED_GATES: "VARCHAR"}, aside)
        return cls(key, version, PASSED if aside else ROWS, columns, entry.rows)

    def check_count(self, count: int, table: TableName) -> None:
        if count != self.rows:
            raise LostRowsError(
                f"Version {self.version} of {self.key} has {count:,} of its {self.rows:,} rows in {table.plain}. "
                "Read again, or publish again."
            )


@dataclass(frozen=True)
class Versions:
    """The table of versions in one session."""

    table: TableName
    warehouse: Warehouse

    def prepare(self, key: str, version: str, columns: Columns, dated: bool) -> Versions:
        """Where to stage a version with these columns.

        :param dated: whether the partition column holds the key as a DATE
        """
        return Versions(self.warehouse.prepare(self.table, key, stored(columns), dated), self.warehouse)

    def refresh_statistics(self, key: str, version: str, rows: int) -> None:
        """So many rows of the version were written, and are about to be queried."""
        self.warehouse.refresh_statistics(self.table)

    def holders(self, versions: Sequence[tuple[str, str]]) -> list[TableName]:
        """The table that holds each of these versions, which are given as a partition's key and an id."""
        return [self.table] * len(versions)

    def part(self, key: str, version: str, part: str, columns: Columns) -> Relation:
        items = ", ".join(map(quoting.name, stored(columns)))
        (table,) = self.holders([(key, version)])
        return Relation(f"select {items} from {table} where {_holding(key, version, part)}", columns)

    def readable(self, name: str, kind: str) -> str:
        """SQL for a stored column as a value of DuckDB's type `kind`."""
        return quoting.name(stored_name(name, kind))

    def of(self, entry: Entry, quarantined: bool = False) -> Relation:
        part = Part.of(entry, quarantined)
        return self.part(part.key, part.version, part.name, part.columns)

    def union(self, entries: Sequence[Entry]) -> Relation:
        """The versions as one table, with columns matched by name. Raises InputError if a value would change in it."""
        # An empty version may lack the columns that its neighbours have.
        entries = [each for each in entries if each.rows] or entries[-1:]
        scans = self._scans(entries)
        with reraise_as(StoreError, f"Cannot read {self.table.plain}"):
            columns = united(self.warehouse, self.table.plain, scans)
        selects = []
        for _, rows in scans:
            items = (self._converted(rows, name, kind) for name, kind in columns.items())
            selects.append(f"select {', '.join(items)} from {rows.named()}")
        return Relation(" union all ".join(selects), columns)

    def _scans(self, entries: Sequence[Entry]) -> list[tuple[str, Relation]]:
        """Versions with the same columns share one scan. Each is labelled with one of its partitions."""
        scans = []
        for table, held in self._by_table(entries).items():
            alike: dict[tuple[tuple[str, str], ...], list[Entry]] = {}
            for entry in held:
                alike.setdefault(tuple(columns_of(entry).items()), []).append(entry)
            for group in alike.values():
                columns = columns_of(group[0])
                items = ", ".join(self.readable(name, kind) for name, kind in columns.items())
                rows = Relation(f"select {items} from {table} where {_any_of(group, False)}", columns)
                scans.append((group[0].partition, rows))
        return scans

    def _converted(self, rows: Relation, name: str, kind: str) -> str:
        """A column of `rows` in the union's type. If there is no way to that type, it was found to hold only NULLs."""
        own = find(name, rows.columns)
        if own is None or not _converts(rows.columns[own], kind):
            return self.warehouse.translator.cast("null", kind)
        return self.warehouse.translator.cast(f"c{list(rows.columns).index(own)}", kind)

    def _by_table(self, entries: Sequence[Entry]) -> dict[TableName, list[Entry]]:
        tables = self.holders([(each.partition, label_of(each)) for each in entries])
        found: dict[TableName, list[Entry]] = {}
        for table, entry in zip(tables, entries, strict=True):
            found.setdefault(table, []).append(entry)
        return found

    def check_whole(self, entries: Sequence[Entry], quarantined: bool = False) -> None:
        """Raise LostRowsError unless each version has the rows that the ledger records."""
        if not entries:
            return
        for table, held in self._by_table(entries).items():
            counts = f"select cast(_partition as varchar), _version, count(*) from {table}"
            rows = self._if_made(f"{counts} where {_any_of(held, quarantined)} group by _partition, 2")
            found = Counter({(key, version): count for key, version, count in rows})
            for entry in held:
                Part.of(entry, quarantined).check_count(found[entry.partition, label_of(entry)], self.table)

    def insert(self, key: str, version: str, part: str, rows: Relation) -> int:
        """The rows never leave the database."""
        names = ", ".join(map(quoting.name, stored(rows.columns)))
        values = (self.warehouse.translator.cast(f"c{index}", kind) for index, kind in enumerate(rows.columns.values()))
        items = ", ".join([*map(quoting.literal, (key, version, part)), *values])
        into = f"insert into {self.table} (_partition, _version, _part, {names})"
        return self.warehouse.execute(f"{into} select {items} from {rows.named()}").count

    def labels(self, key: str) -> list[str]:
        found = self._if_made(f"select distinct _version from {self.table} where _partition = {quoting.literal(key)}")
        return sorted(str(version) for (version,) in found)

    def delete_label(self, key: str, label: str, part: str | None = None) -> None:
        self._if_made(f"delete from {self.table} where {_holding(key, label, part)}")

    def _if_made(self, sql: str) -> Sequence[Sequence[Any]]:
        with reraise_as(StoreError, f"Cannot use {self.table.plain}"):
            try:
                return self.warehouse.execute(sql).rows
            except NoTableError:
                return ()


def _converts(found: str, target: str) -> bool:
    is_midnight = family(found) == "date" and family(target) in ("timestamp", "timestamptz")
    return is_midnight or nearest_type(found, target) is not None


def _holding(key: str, version: str, part: str | None) -> str:
    values = {"_partition": key, "_version": version, "_part": part}
    return " and ".join(f"{name} = {quoting.literal(value)}" for name, value in values.items() if value is not None)


def _any_of(entries: Sequence[Entry], quarantined: bool) -> str:
    return " or ".join(
        f"({_holding(each.partition, label_of(each), Part.of(each, quarantined).name)})" for each in entries
    )
