"""The table that a job fills on PostgreSQL.

Beside it lies `PLACE_note`, which the job never touches. Its comment is the version, and its one row counts the
attempts to publish. Where a publication would replicate them, both are unlogged. A crash empties such tables, and the
lack of that row then shows that the job's rows are lost.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres import carried, exact
from airflow_readiness_provider.backends.postgres.changes import PATIENCE_SECONDS, columns_in, exclusively, exists, oid
from airflow_readiness_provider.backends.postgres.database import BusyError, Database
from airflow_readiness_provider.backends.postgres.native import NativeBuild
from airflow_readiness_provider.backends.postgres.types import to_postgres
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.backends.postgres.warehouse import TEMPORARY, PostgresWarehouse
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import STAGE_AGAIN, InputError, StoreError
from airflow_readiness_provider.ledger.ports import Ledger, Place
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.schema.types import family, find, storable
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.places import (
    PlaceTables,
    SealsTables,
    already_sealed,
    gone,
    not_written,
    prefix_of,
)
from airflow_readiness_provider.sql.store.warehouse import NoTableError, Relation, Warehouse, reraise_as

_NOTE = "note"


class PostgresPlaces(SealsTables):
    """The `Places` port on PostgreSQL."""

    def __init__(self, asset: AssetRef, name: TableName, ledger: Ledger, versions: PostgresVersions) -> None:
        super().__init__(asset, name, ledger, versions)
        self._database = versions.database

    def open(self, partition: Partition, version: str) -> Place:
        tables = self.tables(partition.key, version)
        note = tables.beside(_NOTE)
        with self._changing(tables) as database:
            if exists(database, tables.sealed):
                raise already_sealed(partition, version)
            self._drop(database, tables)
            kind = "unlogged table" if self._is_published(database) else "table"
            database.execute(
                f"create {kind} {note} as select 0 as attempts; comment on table {note} is {literal(version)}"
            )
            self._keep_private(database, note)
            if self._create_like_target(database, kind, tables.open, partition):
                self._keep_private(database, tables.open)
                self._let_writers_in(database, tables.open)
            ((schema,),) = database.execute(
                f"select relnamespace::regnamespace::text from pg_class where oid = {oid(note)}"
            ).rows
        return Place(table=f"{schema}.{tables.open.name}")

    def empty(self, partition: Partition, version: str) -> None:
        self.open(partition, version)

    def count(self, partition: Partition, version: str) -> int:
        table = self.tables(partition.key, version).open
        with reraise_as(StoreError, f"Cannot read {table.plain}"):
            if not exists(self._database, table):
                return 0
            return int(self._database.execute(f"select count(*) from {table}").rows[0][0])

    def seal(self, partition: Partition, version: str) -> None:
        tables = self.tables(partition.key, version)
        with self._changing(tables) as database:
            if exists(database, tables.sealed):
                return
            if not exists(database, tables.beside(_NOTE)):
                raise gone(partition.key, version)
            try:
                # This waits for the transactions that use the table, and those that queue behind it find none.
                database.execute(f"alter table {tables.open} rename to {tables.sealed.name}")
            except NoTableError:
                raise not_written(tables.open) from None
            is_table = f"select from pg_class where oid = {oid(tables.sealed)} and relkind in ('r', 'p')"
            if not database.execute(is_table).count:
                raise InputError(
                    f"{tables.open.plain} is no table, so its rows could change. Let the job make a table."
                )
            if not database.execute(f"select from {tables.beside(_NOTE)}").count:
                raise _lost(tables)
            self._revoke_all(database, tables.sealed)

    def is_sealed(self, partition: Partition, version: str) -> bool:
        with reraise_as(StoreError, f"Cannot use {self.name.plain}"):
            return exists(self._database, self.tables(partition.key, version).sealed)

    def next_attempt(self, key: str, version: str) -> int:
        tables = self.tables(key, version)
        try:
            found = self._database.execute(
                f"update {tables.beside(_NOTE)} set attempts = attempts + 1 returning attempts"
            )
        except NoTableError:
            raise gone(key, version) from None
        if not found.rows:
            raise _lost(tables)
        return int(found.rows[0][0])

    def written(self, warehouse: Warehouse, table: TableName) -> Relation:
        assert isinstance(warehouse, PostgresWarehouse)
        return exact.written(warehouse.database, table, self.name, self.asset.declared_types)

    def built(self, warehouse: Warehouse, partition: Partition, sql: str, inputs: Mapping[str, str]) -> Relation:
        assert isinstance(warehouse, PostgresWarehouse)
        database = warehouse.database

        def create(table: TableName, indexed: bool) -> bool:
            return self._create_like_target(database, "table", table, partition, indexed)

        build = NativeBuild(database, self.asset, self.name, partition, inputs)
        rows = self.written(warehouse, build.run(sql, create))
        return replace(rows, replaces=build.replaces)

    def versions(self, key: str) -> list[str]:
        with reraise_as(StoreError, f"Cannot use {self.name.plain}"):
            found = self._named_like(self._database, prefix_of(self.name, key))
        return [comment for name, _, comment in found if comment and name == self._note_of(key, comment)]

    def drop(self, key: str, version: str) -> None:
        tables = self.tables(key, version)
        with reraise_as(StoreError, f"Cannot use {self.name.plain}"):
            found = self._named_like(self._database, tables.open.name)
        if found:
            with self._changing(tables) as database:
                self._drop(database, tables)

    def _create_like_target(
        self, database: Database, kind: str, table: TableName, partition: Partition, indexed: bool = False
    ) -> bool:
        """Create a table with the target's columns and the declared ones. False if there are none.

        It has no constraints, but for the unique ones if it is `indexed`: judging the rows is for the gates.
        """
        existing = columns_in(database, self.name)
        added = {name: to_postgres(each) for name, each in self.declared(existing).items()}
        if not existing and not added:
            return False
        like = f"like {self.name} including defaults including generated{' including indexes' * indexed}"
        items = [like] if existing else []
        items += [f"{quoting.name(name)} {each}" for name, each in added.items()]
        database.execute(f"create {kind} {table} ({', '.join(items)})")
        keys = f"select conname, pg_get_constraintdef(oid) from pg_constraint where conrelid = {oid(table)}"
        for name, text in database.execute(f"{keys} and contype = 'p'").rows:
            # An identity column may have to stay NULL until the swap.
            unique = text.replace("PRIMARY KEY", "unique", 1)
            database.execute(f"alter table {table} drop constraint {quoting.name(name)}, add {unique}")
        if changes := list(self._adjustments(database, table, partition)):
            database.execute(f"alter table {table} {', '.join(changes)}")
        return True

    def _adjustments(self, database: Database, table: TableName, partition: Partition) -> Iterator[str]:
        is_view = database.execute(f"select from pg_class where oid = {oid(self.name)} and relkind = 'v'").count
        found = database.execute(
            "select attname, format_type(atttypid, atttypmod), attnotnull, atthasdef from pg_attribute "
            f"where attrelid = {oid(table)} and attnum > 0"
        )
        key = find(self.asset.partition_column, [row[0] for row in found.rows])
        for name, own, required, has_default in found.rows:
            alter, declared = f"alter {quoting.name(name)}", self.asset.declared_types.get(name.lower())
            if required:
                yield f"{alter} drop not null"
            if is_view and own == "numeric" and declared and family(declared) == "decimal":
                # The view shows every decimal as a plain numeric, and the first place had the declared type.
                yield f"{alter} type {to_postgres(storable(declared))}"
            if name == key and not has_default and self._holds_key(own):
                yield f"{alter} set default {literal(partition.key)}"
        for name, sequence in self._identities(database, shared=table.place != TEMPORARY):
            yield f"alter {quoting.name(name)} set default nextval({literal(sequence)})"

    def _holds_key(self, own: str) -> bool:
        partitioning = self.asset.partitioning
        return partitioning.partitioned and (own == "text" or (own == "date" and partitioning.grain in ("day", "week")))

    def _identities(self, database: Database, shared: bool) -> list[tuple[str, str]]:
        """The target's identity columns, with their sequences, if all who may fill the table may use those.

        :param shared: whether the target's writers may fill it, besides this role
        """
        found = database.execute(
            "select attname, sequence from pg_attribute, pg_get_serial_sequence(attrelid::regclass::text, attname) "
            f"as sequence where attrelid = {oid(self.name)} and attidentity <> '' and not attisdropped "
            "and has_sequence_privilege(sequence, 'usage') and not exists "
            f"(select from ({self._writers()}) as w "
            f"where {shared} and (grantee = 0 or not has_sequence_privilege(grantee, sequence, 'usage')))"
        )
        return [(name, sequence) for name, sequence in found.rows]

    def _writers(self) -> str:
        """A query for the roles that may insert into the target, as `grantee`. 0 stands for every role."""
        lists = (
            f"select coalesce(relacl, acldefault('r', relowner)) as acl from pg_class where oid = {oid(self.name)} "
            f"union all select attacl from pg_attribute where attrelid = {oid(self.name)}"
        )
        return f"select distinct grantee from ({lists}) as lists, aclexplode(acl) where privilege_type = 'INSERT'"

    def _let_writers_in(self, database: Database, table: TableName) -> None:
        """A writer may read the place, as a DELETE with a WHERE has to, if it may read all of the target."""
        reads = (
            "case when grantee <> 0 then has_table_privilege(grantee, c.oid, 'select') "
            "and (not relrowsecurity or grantee = relowner) end"
        )
        found = database.execute(
            f"select {carried.ROLE}, {reads} from ({self._writers()}) as w, pg_class as c "
            f"where c.oid = {oid(self.name)}"
        )
        for role, may_read in found.rows:
            privileges = "insert" if role == "public" else "insert, update, delete, truncate"
            database.execute(f"grant {privileges}{', select' * bool(may_read)} on {table} to {role}")

    def _keep_private(self, database: Database, table: TableName) -> None:
        self._revoke_all(database, table)
        owner = carried.owner(database, self.name.beside("ledger"), table)
        database.execute("; ".join([f"alter table {table} replica identity full", *owner]))

    def _revoke_all(self, database: Database, table: TableName) -> None:
        found = database.execute(
            f"select distinct {carried.ROLE} from pg_class, aclexplode(relacl) "
            f"where oid = {oid(table)} and grantee <> relowner"
        )
        for (role,) in found.rows:
            database.execute(f"revoke all on {table} from {role} cascade")

    def _is_published(self, database: Database) -> bool:
        """Whether a publication takes every new table of the store's schema."""
        ((everything, by_schema),) = database.execute(
            "select exists (select from pg_publication where puballtables), "
            "to_regclass('pg_publication_namespace') is not null"
        ).rows
        if everything or not by_schema:
            return bool(everything)
        return bool(database.execute(f"select from pg_publication_namespace where pnnspid = {self._schema()}").count)

    def _schema(self) -> str:
        """SQL for the number of the schema in which the store makes its tables."""
        if self.name.place:
            return f"to_regnamespace({literal(quoting.name(self.name.place[-1]))})"
        return "to_regnamespace(quote_ident(current_schema()))"

    def _note_of(self, key: str, version: str) -> str:
        return self.tables(key, version).beside(_NOTE).name

    def _named_like(self, database: Database, prefix: str) -> list[tuple[str, str, str | None]]:
        """The tables and views whose names begin so, views first: each name, its kind in SQL, and its comment."""
        found = database.execute(
            "select relname, case relkind when 'v' then 'view' when 'm' then 'materialized view' else 'table' end, "
            "obj_description(oid, 'pg_class') from pg_class where relkind in ('r', 'p', 'v', 'm') and relname between "
            f"{literal(prefix)} and {literal(prefix + '~')} and relnamespace = {self._schema()} "
            "order by relkind in ('r', 'p')"
        )
        return [(name, kind, comment) for name, kind, comment in found.rows]

    def _drop(self, database: Database, tables: PlaceTables) -> None:
        for name, kind, _ in self._named_like(database, tables.open.name):
            database.execute(f"drop {kind} if exists {replace(tables.open, name=name)}")

    @contextmanager
    def _changing(self, tables: PlaceTables) -> Iterator[Database]:
        """One transaction, during which nobody else opens, seals or drops this place."""
        try:
            with (
                reraise_as(StoreError, f"Cannot change {tables.open.plain}"),
                closing(self._database.another()) as database,
                database.transaction(),
            ):
                database.execute(f"set local lock_timeout = '{PATIENCE_SECONDS}s'; {exclusively(tables.open)}")
                yield database
        except BusyError:
            raise StoreError(
                f"Another session still uses {tables.open.plain}, perhaps an earlier try of the job. Find it in "
                "pg_locks, and run again once it has ended."
            ) from None


def _lost(tables: PlaceTables) -> InputError:
    return InputError(
        f"PostgreSQL has crashed or failed over since {tables.open.plain} was made, and emptied it: the table is "
        f"unlogged, to keep it out of a publication. {STAGE_AGAIN}"
    )
