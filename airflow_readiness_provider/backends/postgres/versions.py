"""Where a version's rows lie in PostgreSQL.

All partitions share the one table `NAME__versions`, so a query takes the same few locks however many there are. A
version that brings a column which that table lacks is staged apart, in a table of its own, and is taken in only when
it goes live: PostgreSQL counts a table's dropped columns toward its limit for ever.

Release 0.1 made `NAME__versions` a partitioned table, with a child for each partition. Those children stay in use, and
all later partitions share one default child.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres import carried
from airflow_readiness_provider.backends.postgres.changes import change, columns_in, exists, oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.warehouse import (
    OWN_COLUMNS,
    PostgresWarehouse,
    indexing,
    within_digits,
)
from airflow_readiness_provider.errors import InputError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.schema.types import Columns
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.versions import Versions, is_unbounded, label_of, stored
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

# With fewer rows than this, no plan is slow enough to be worth new statistics.
FEW_ROWS = 200
MAX_COLUMNS = 1600


@dataclass(frozen=True)
class PostgresVersions(Versions):
    """The shared table of versions, and the tables of those that are staged apart."""

    database: Database

    @classmethod
    def on(cls, table: TableName, database: Database) -> PostgresVersions:
        return cls(table, PostgresWarehouse(database), database)

    def prepare(self, key: str, version: str, columns: Columns, dated: bool) -> Versions:
        found = columns_in(self.database, self.table)
        if not found:
            change(self.database, self.table, lambda own: self._create(own, dated))
        if found.keys() >= stored(columns).keys():
            self._make_room(key)
            return self
        apart = self.table.apart(key, version)
        with self.database.transaction():
            self.warehouse.prepare(apart, key, stored(columns), dated)
            steps = [f"comment on table {apart} is {quoting.literal(version)}", *self._access(apart, stored(columns))]
            self.database.execute("; ".join(steps))
        return Versions(apart, self.warehouse)

    def refresh_statistics(self, key: str, version: str, rows: int) -> None:
        if rows > FEW_ROWS:
            self.warehouse.refresh_statistics(self._leaf(key))

    def readable(self, name: str, kind: str) -> str:
        value = super().readable(name, kind)
        if is_unbounded(kind):
            return within_digits(value, kind, f"Column '{name}' of {self.table.plain}")
        return value

    def holders(self, versions: Sequence[tuple[str, str]]) -> list[TableName]:
        tables = [self.table.apart(key, version) for key, version in versions]
        numbers = ", ".join(map(oid, tables))
        found = self.database.execute(f"select each is not null from unnest(array[{numbers}]::regclass[]) as each").rows
        return [table if is_apart else self.table for table, (is_apart,) in zip(tables, found, strict=True)]

    def labels(self, key: str) -> list[str]:
        prefix = self.table.apart_prefix(key)
        found = self._if_made(
            "select obj_description(oid, 'pg_class') from pg_class where relkind = 'r' and relname between "
            f"{quoting.literal(prefix)} and {quoting.literal(prefix + '~')} "
            f"and relnamespace = (select relnamespace from pg_class where oid = {oid(self.table)})"
        )
        return sorted({*(str(version) for (version,) in found), *super().labels(key)})

    def delete_label(self, key: str, label: str, part: str | None = None) -> None:
        apart = self.table.apart(key, label)
        with reraise_as(StoreError, f"Cannot use {self.table.plain}"):
            if part is None and exists(self.database, apart):
                change(self.database, apart, lambda own: own.execute(f"drop table if exists {apart}"))
            self._identify(key)
        super().delete_label(key, label, part)

    def take_in(self, entry: Entry, filtered: Sequence[str] = ()) -> None:
        """Move a version that is about to go live into the shared table, if it was staged apart.

        :param filtered: stored columns that get an index, if this is the first version
        """
        apart = self.table.apart(entry.partition, label_of(entry))
        columns = columns_in(self.database, apart)
        if not columns:
            return
        if not columns_in(self.database, self.table).keys() >= columns.keys():
            if self._is_unused(self.database):
                # Nobody reads the table yet, so the time that this takes holds nobody up.
                change(self.database, self.table, lambda own: self._replace_by(own, apart, filtered))
            change(self.database, self.table, lambda own: self._add_columns(own, apart))
        self._make_room(entry.partition)
        names = [quoting.name(name) for name in columns if name != "_partition"]
        values = ", ".join([quoting.literal(entry.partition), *names])
        # Another writer may have moved the version, or gc have dropped it. Then the ledger decides.
        with suppress(NoTableError):
            self.database.execute(
                f"lock table {apart}; insert into {self.table} (_partition, {', '.join(names)}) "
                f"select {values} from {apart}; drop table {apart}"
            )
        self.refresh_statistics(entry.partition, label_of(entry), entry.rows)

    def _create(self, database: Database, dated: bool) -> None:
        if not exists(database, self.table):
            PostgresWarehouse(database).prepare(self.table, "", {}, dated)
            database.execute(indexing(self.table))

    def _access(self, apart: TableName, columns: Columns) -> list[str]:
        """Whoever may read the shared table may read this one, unless policies decide which rows they see."""
        if self.database.execute(f"select from pg_class where oid = {oid(self.table)} and relrowsecurity").count:
            return carried.access(self.database, apart, apart) + carried.owner(self.database, self.table, apart)
        return carried.access(self.database, self.table, apart, [*OWN_COLUMNS, *columns])

    def _is_unused(self, database: Database) -> bool:
        """Whether the shared table has never held a version, and nothing of the user's is built on it."""
        return bool(
            database.execute(
                f"select from pg_class as c where oid = {oid(self.table)} and relkind = 'r' and not relrowsecurity "
                f"and relnatts = {len(OWN_COLUMNS)} and not exists (select from pg_depend where refobjid = c.oid and "
                "classid not in ('pg_class'::regclass, 'pg_type'::regclass, 'pg_statistic_ext'::regclass, "
                "'pg_constraint'::regclass))"
            ).count
        )

    def _replace_by(self, database: Database, apart: TableName, filtered: Sequence[str]) -> None:
        """The first version's own table becomes the shared one, which saves copying it."""
        columns = columns_in(database, apart)
        if not columns or not self._is_unused(database):
            return
        table = self.table
        grants = database.execute(
            f"select distinct {carried.ROLE} from pg_class, aclexplode(relacl) "
            f"where oid = {oid(apart)} and grantee <> relowner"
        )
        steps = [
            *(f"revoke all on {apart} from {role}" for (role,) in grants.rows),
            f"comment on table {apart} is null",
            f"drop table {table}",
            f"alter table {apart} rename to {quoting.name(table.name)}",
            indexing(table),
            *(f"create index on {table} ({quoting.name(name)})" for name in filtered),
            *carried.access(database, table, table, OWN_COLUMNS),
            *carried.comments(database, "table", table, OWN_COLUMNS),
        ]
        database.execute("; ".join(steps))

    def _add_columns(self, database: Database, apart: TableName) -> None:
        found = columns_in(database, self.table)
        lacking = {name: kind for name, kind in columns_in(database, apart).items() if name not in found}
        if lacking:
            additions = ", ".join(f"add column {quoting.name(name)} {kind}" for name, kind in lacking.items())
            self._check_room(database, len(lacking))
            database.execute(f"alter table {self.table} {additions}")

    def _check_room(self, database: Database, count: int) -> None:
        ((used,),) = database.execute(f"select relnatts from pg_class where oid = {oid(self.table)}").rows
        if used + count > MAX_COLUMNS:
            raise InputError(
                f"This version has {count:,} new columns or types, and {self.table.plain} has used {used:,} of "
                f"PostgreSQL's {MAX_COLUMNS:,}. Select fewer. If release 0.1 began this store, `readiness gc` and then "
                "`readiness upgrade` free those of rejected versions."
            )

    def _leaf(self, key: str) -> TableName:
        """The table in which the partition's rows really lie."""
        child, rest = self.table.beside(key), self.table.beside("rest")
        ((partitioned, has_child),) = self.database.execute(
            f"select relkind = 'p', {oid(child)} is not null from pg_class where oid = {oid(self.table)}"
        ).rows or [(False, False)]
        if not partitioned:
            return self.table
        return child if has_child else rest

    def _make_room(self, key: str) -> None:
        leaf = self._leaf(key)

        def steps(own: Database) -> None:
            if not exists(own, leaf):
                # CREATE TABLE … PARTITION OF would lock out the readers of every partition. This does not.
                create = [
                    f"create table {leaf} (like {self.table})",
                    f"alter table {leaf} replica identity full",
                    indexing(leaf),
                    *carried.owner(own, self.table, leaf),
                    f"alter table {self.table} attach partition {leaf} default",
                ]
                own.execute("; ".join(create))

        if leaf != self.table and not exists(self.database, leaf):
            change(self.database, self.table, steps)

    def _identify(self, key: str) -> None:
        """Release 0.1 gave its tables no replica identity, without which a publication forbids deleting from them."""
        lacking = self.database.execute(
            f"select oid::regclass::text from pg_class where oid in ({oid(self.table)}, {oid(self.table.beside(key))}) "
            "and relreplident = 'd' and exists (select from pg_publication where pubdelete) order by relkind"
        )
        steps = "; ".join(f"alter table {name} replica identity full" for (name,) in lacking.rows)
        if steps:
            change(self.database, self.table, lambda own: own.execute(steps))
