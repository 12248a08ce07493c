"""Appending to the ledger. An entry that makes a version live moves the readers in its transaction."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from airflow_readiness_provider.backends.postgres.changes import (
    block,
    change,
    exclusively,
    exists,
    identify,
    oid,
    unchanging,
    write_at_once,
    write_patiently,
)
from airflow_readiness_provider.backends.postgres.database import BusyError, Database, NoIdentityError
from airflow_readiness_provider.backends.postgres.logs import Logs
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.backends.postgres.view_columns import filtered_columns
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import InputError, QueryError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.ports import Guard, unguarded
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.sql.names import MAX_BYTES, TableName
from airflow_readiness_provider.sql.store.versions import columns_of, rows_in
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

# A commit that copies more rows than this is too slow to rest on a check made before it.
MANY_ROWS = 50_000


class ReaderRelation(Protocol):
    """What readers query: the store's view, or a real table."""

    copies_rows: ClassVar[bool]
    """Whether a swap takes longer the more rows the version has."""

    def check_publish(self, database: Database, partition: Partition) -> None:
        """Raise ContractError if it could take no version of this partition."""

    def is_ready(self, database: Database, entry: Entry) -> bool:
        """Whether it exists, and has the columns of this version."""

    def is_intact(self, database: Database, entry: Entry) -> bool:
        """Whether it still shows this live version, given that the pointer is right."""

    def make_ready(self, database: Database, entry: Entry) -> None: ...

    def swap(self, database: Database, entry: Entry) -> list[str]:
        """The statements that show this version, besides the move of the pointer."""


class PostgresLedger(Logs):
    def __init__(self, asset: AssetRef, name: TableName, versions: PostgresVersions, readers: ReaderRelation) -> None:
        super().__init__(name, versions.database)
        self.readers, self._asset, self._versions = readers, asset, versions

    def append(self, log: str, number: int, text: str) -> bool:
        record = self.recording(log, number, text)

        def write() -> None:
            if not write_at_once(self.database, record, unguarded):
                write_patiently(self.database, lambda own: own.execute("; ".join(record)), unguarded)

        with reraise_as(StoreError, f"Cannot write to {self._table.plain}"):
            return self._write(log, number, write)

    def commit(self, entry: Entry, guard: Guard) -> bool:
        """Append the entry, and move the readers in its transaction."""
        record = [*self.recording(entry.partition, entry.number, entry.model_dump_json()), self.pointing(entry)]
        try:
            return self._write(entry.partition, entry.number, lambda: self._show(entry, record, guard))
        except QueryError as error:
            raise InputError(f"{self.name.plain} does not take version {entry.version}: {error}.") from None

    def _write(self, log: str, number: int, write: Callable[[], None]) -> bool:
        """Whether `write` worked. False if it failed because another writer took the number."""
        try:
            self._with_tables(write)
        except QueryError:
            if self.entry(log, number) is not None:
                return False
            if (highest := self.highest_known(log)) >= number:
                raise self.damaged(log, number, f"the log has reached entry {highest}") from None
            raise
        return True

    def sync_readers(self, live: Entry) -> None:
        """Only a person can part the readers from the ledger, as by dropping the view or changing the mode."""
        later = f"select from {self._current} where partition = {literal(live.partition)} and entry > {live.number}"

        def steps(own: Database) -> None:
            if not own.execute(later).count:
                self._make_ready(own, live)
                own.execute("; ".join([self.pointing(live), *self.readers.swap(own, live)]))

        try:
            if self.shown(live.partition) >= live.number and self.readers.is_intact(self.database, live):
                return
            self._versions.check_whole([live])
            self._with_tables(lambda: change(self.database, self.name, steps))
        except (QueryError, InputError) as error:
            raise StoreError(f"Cannot mend {self.name.plain}: {error}") from None

    def _with_tables(self, write: Callable[[], None]) -> None:
        """Run `write`, and once more if it failed for want of a table or of a replica identity."""
        if not self._has_every_table:
            self.create()
        try:
            write()
            return
        except NoTableError:
            self.create()
        except NoIdentityError:
            change(self.database, self.name, lambda own: identify(own, self.name))
        write()

    def _show(self, live: Entry, record: list[str], guard: Guard) -> None:
        if long := next((name for name in columns_of(live) if len(name.encode()) > MAX_BYTES), None):
            raise InputError(f"The column name '{long}' is longer than PostgreSQL's {MAX_BYTES} bytes. Shorten it.")
        database, readers = self.database, self.readers

        def change_and_commit(own: Database) -> None:
            self._make_ready(own, live)
            own.execute("; ".join([*record, *readers.swap(own, live)]))

        def create_and_commit(own: Database) -> None:
            own.execute(exclusively(self.name))
            change_and_commit(own)

        def commit(own: Database) -> None:
            own.execute(unchanging(self.name))
            if not readers.is_ready(own, live):
                raise BusyError(f"{self.name.plain} was altered while this commit waited. Run again.")
            own.execute("; ".join([*record, *readers.swap(own, live)]))

        as_seen = self._same_view()
        ready = readers.is_ready(database, live)
        self._versions.take_in(live, [] if readers.copies_rows else filtered_columns(self._asset, live))
        if not readers.copies_rows or rows_in(live) <= MANY_ROWS:
            if not ready:
                change(database, self.name, change_and_commit, guard)
                return
            statements = [unchanging(self.name), as_seen, *record, *readers.swap(database, live)]
            if not write_at_once(database, statements, guard):
                write_patiently(database, commit, guard)
        elif not exists(database, self.name):
            write_patiently(database, create_and_commit, guard)
        else:
            if not ready:
                # An added column locks readers out until its transaction ends, so the rows follow in another.
                change(database, self.name, lambda own: readers.make_ready(own, live), guard)
            write_patiently(database, commit, guard)

    def _make_ready(self, database: Database, live: Entry) -> None:
        is_new = not exists(database, self.name)
        self.readers.make_ready(database, live)
        if is_new:
            identify(database, self.name)

    def _same_view(self) -> str:
        """A statement that fails as a wait does if the view has been defined anew, perhaps with other types."""
        stamp = f"(select xmin::text from pg_rewrite where ev_class = {oid(self.name)} and rulename = '_RETURN')"
        seen = self.database.execute(f"select coalesce({stamp}, '')").rows[0][0]
        return block(f"if coalesce({stamp}, '') <> {literal(seen)} then raise lock_not_available; end if")
