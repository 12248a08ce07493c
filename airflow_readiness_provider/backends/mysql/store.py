"""A store in MySQL: `NAME` for readers, whose rows change in the transaction that appends to the ledger."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.mysql.database import PATIENCE_SECONDS, Database, literal
from airflow_readiness_provider.backends.mysql.places import MySqlPlaces
from airflow_readiness_provider.backends.mysql.texts import TableTexts
from airflow_readiness_provider.backends.mysql.types import as_literal, beyond_mysql, for_duckdb, takes, to_mysql
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import ContractError, InputError, StoreError
from airflow_readiness_provider.files.ledger import FileDetails, FileLedger, pointer_to
from airflow_readiness_provider.gates.built_in import added_key_type
from airflow_readiness_provider.ledger.asset_log import recorded_keys
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import ROWS
from airflow_readiness_provider.schema.types import find
from airflow_readiness_provider.sql.names import stored_name
from airflow_readiness_provider.sql.store.downloading import DownloadingStore
from airflow_readiness_provider.sql.store.places import gone
from airflow_readiness_provider.sql.store.targets import shown_columns
from airflow_readiness_provider.sql.store.texts import in_statements, loadable
from airflow_readiness_provider.sql.store.versions import Part, stored
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

_KEY = "_readiness_partition"
_OF_READERS = f"_readiness_row bigint auto_increment invisible primary key, {_KEY} varchar(32) invisible, key ({_KEY})"
_OF_VERSIONS = (
    "_row bigint unsigned auto_increment primary key, _partition varchar(32) not null, _version varchar(64) not null, "
    "_part varchar(16) not null, key (_partition, _version, _part)"
)
# A quarter of the smallest max_allowed_packet that a server has by default.
_STATEMENT_BYTES = 1_000_000


class MySqlStore(DownloadingStore):
    """The `Store` port on MySQL and MariaDB."""

    def __init__(self, asset: AssetRef, table: str, connect: Callable[[], Any]) -> None:
        super().__init__(asset, table)
        self._database = Database(asset.store.conn_id or "", connect)
        self._texts = TableTexts(self.name.beside("ledger"), self._database)
        self.ledger, self.details = FileLedger(self._texts), FileDetails(self._texts)

    @property
    def places(self) -> MySqlPlaces:  # type: ignore[override]
        """Not kept, since they refer to the store: in a cycle, its connection would stay open after its last use."""
        return MySqlPlaces(self.asset, self.name, self._texts, self, self._database)

    def shown(self, key: str) -> int:
        return self.ledger.pointed(key)

    def upload(self, session: Session, query: str, part: Part) -> int:
        self._make_room(part)
        values = ", ".join(as_literal(f"c{index}", kind) for index, kind in enumerate(part.columns.values()))
        checked = loadable(session, query, self.versions_table, part.columns, beyond_mysql)
        cursor = session.connection.execute(f"select concat_ws(',', {values}) from {checked}")
        insert = f"insert into {self.versions_table} (_partition, _version, _part, {', '.join(_stored(part))}) values "
        count, labels = 0, _labels(part)
        while rows := cursor.fetchmany(10_000):
            for some in in_statements((f"({labels},{row})" for (row,) in rows), _STATEMENT_BYTES):
                self._database.execute(insert + some)
            count += len(rows)
        return count

    def copy_sealed(self, partition: Partition, version: str, label: str) -> Part:
        asset, sealed = self.asset, self.places.tables(partition.key, version).sealed
        columns = self.places.kinds(sealed)
        if not columns:
            raise gone(partition.key, version)
        values = list(map(quoting.name, columns))
        if asset.partitioning.partitioned and not find(asset.partition_column, columns):
            columns[asset.partition_column] = added_key_type(asset)
            values.append(literal(partition.key))
        part = Part(partition.key, label, ROWS, columns)
        self._make_room(part)
        try:
            with self._database.another() as own:
                # A TIMESTAMP is read in the session's zone, and stored as the time in UTC.
                own.execute("set time_zone = '+00:00'")
                own.execute(
                    f"insert into {self.versions_table} (_partition, _version, _part, {', '.join(_stored(part))}) "
                    f"select {_labels(part)}, {', '.join(values)} from {sealed}"
                )
        except NoTableError:
            raise gone(partition.key, version) from None
        return replace(part, rows=self.count(part))

    def _make_room(self, part: Part) -> None:
        with reraise_as(InputError, f"Cannot write to {self.name.plain}", InputError):
            types = {stored_name(name, kind): to_mysql(name, kind) for name, kind in part.columns.items()}
        self._database.ensure(self.versions_table, _OF_VERSIONS, types)

    def unload(self, part: Part) -> Iterator[list[Any]]:
        items = ", ".join(map(for_duckdb, _stored(part), part.columns.values()))
        with self._database.another() as own, suppress(NoTableError):
            yield from own.stream(f"select {items} {self._holding(part)} order by _row")

    def count(self, part: Part) -> int:
        return sum(count for (count,) in self._database.if_made(f"select count(*) {self._holding(part)}"))

    def labels(self, key: str) -> list[str]:
        sql = f"select distinct _version from {self.versions_table} where _partition = {literal(key)}"
        return sorted(version for (version,) in self._database.if_made(sql))

    def delete_label(self, key: str, label: str, part: str | None = None) -> None:
        where = f"_partition = {literal(key)} and _version = {literal(label)} and _part like {literal(part or '%')}"
        self._database.if_made(f"delete from {self.versions_table} where {where}")

    def commit(self, entry: Entry, guard: Guard) -> bool:
        columns = self._prepare(entry)
        with self._transaction() as texts:
            if not FileLedger(texts).append(entry.partition, entry.number, entry.model_dump_json()):
                return False
            self._show(texts, entry, columns)
            guard()
            texts.database.execute("commit")
        return True

    def sync_readers(self, key: str) -> None:
        """Only a person can part the readers from the ledger, as by dropping the table or deleting from it."""
        for each in [key] if self._database.columns(self.name) else recorded_keys(self.ledger):
            self._restore(each)

    def _restore(self, key: str) -> None:
        live = PartitionLog(self.ledger, self.asset.id, key).live()
        if live is None or self._rows_shown(self._database, key) == live.rows:
            return
        with reraise_as(StoreError, f"Cannot restore {self.name.plain}", InputError):
            columns = self._prepare(live)
            with self._transaction() as texts:
                if json.loads(texts.read(f"current/{key}.json", "for update") or "{}").get("entry", 0) <= live.number:
                    self._show(texts, live, columns)
                    texts.database.execute("commit")

    @contextmanager
    def _transaction(self) -> Iterator[TableTexts]:
        """Rolled back unless it is committed. The server ends that of a writer who is paused, and frees its locks."""
        with self._database.another() as own:
            own.execute(f"set wait_timeout = {PATIENCE_SECONDS}")
            own.execute("begin")
            yield TableTexts(self._texts.table, own)

    def check_version(self, entry: Entry) -> list[str]:
        """Refuse a version that the table could not show exactly. Gives the names of its columns that have values."""
        part, columns = Part.of(entry), self._database.columns(self.name)
        self.check_whole(entry)
        if columns and _KEY not in columns:
            raise ContractError(
                f"{self.name.plain} exists and is not this store's table. Rename it, and take its rows in with "
                "`readiness adopt`."
            )
        items = ", ".join(f"count({each})" for each in _stored(part))
        (counts,) = self._database.execute(f"select {items} {self._holding(part)}")
        filled = [name for name, count in zip(part.columns, counts, strict=True) if count]
        for name in filled:
            own = columns.get(find(name, columns) or "")
            if own and not takes(own, name, part.columns[name]):
                raise InputError(
                    f"Column '{name}' is {part.columns[name]} in this version, and {self.name.plain} has it as {own}, "
                    "which does not hold every such value. Cast it in the contract's sql, or change the table's column."
                )
        return filled

    def _prepare(self, entry: Entry) -> dict[str, str]:
        """Make the table ready, or refuse the version. Gives the value for each column that is to be filled."""
        part, asset = Part.of(entry), self.asset
        # The type of a column of nothing but NULLs is a guess, which must not bind later versions.
        known = {*asset.declared_types, asset.partition_column.lower(), *map(str.lower, self.check_version(entry))}
        shown = {name: kind for name, kind in shown_columns(asset, entry).items() if name.lower() in known}
        wanted = {name: to_mysql(name, kind) for name, kind in (shown or part.columns).items()}
        self._database.ensure(self.name, _OF_READERS, wanted)
        # Another writer may just have made a column of another type.
        filled, columns = self.check_version(entry), self._database.columns(self.name)
        pairs = zip(part.columns, _stored(part), strict=True)
        return {quoting.name(name): own if name in filled else "null" for name, own in pairs if find(name, columns)}

    def _show(self, texts: TableTexts, entry: Entry, columns: dict[str, str]) -> None:
        database, part, key = texts.database, Part.of(entry), literal(entry.partition)
        _, pointer = pointer_to(entry) or (0, "")
        texts.replace(f"current/{part.key}.json", pointer)
        database.execute(f"delete from {self.name} where {_KEY} = {key}")
        database.execute(
            f"insert into {self.name} ({', '.join([_KEY, *columns])}) "
            f"select {', '.join([key, *columns.values()])} {self._holding(part)}"
        )
        part.check_count(self._rows_shown(database, part.key) or 0, self.name)

    def _rows_shown(self, database: Database, key: str) -> int | None:
        found = database.if_made(f"select count(*) from {self.name} where {_KEY} = {literal(key)}")
        return found[0][0] if found else None

    def _holding(self, part: Part) -> str:
        """FROM and WHERE for the part's rows."""
        return f"from {self.versions_table} where (_partition, _version, _part) = ({_labels(part)})"


def _stored(part: Part) -> list[str]:
    return [quoting.name(name) for name in stored(part.columns)]


def _labels(part: Part) -> str:
    return ", ".join(map(literal, (part.key, part.version, part.name)))
