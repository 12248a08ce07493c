"""The ledger in PostgreSQL. An entry that makes a version live moves the readers in its transaction.

The entries are in `NAME__ledger`, and two more tables tell when some are lost. `NAME__heads` has the highest number of
each log, and `NAME__current` the entry that made each live version live. Both are written in the transaction of the
entry that they name.
"""

import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Protocol

from airflow_readiness_provider.backends.postgres import carried, changes
from airflow_readiness_provider.backends.postgres.changes import block, change, exists, oid
from airflow_readiness_provider.backends.postgres.database import BusyError, Database, NoIdentityError
from airflow_readiness_provider.backends.postgres.versions import PostgresVersions
from airflow_readiness_provider.errors import AccessError, DamagedLedgerError, InputError, QueryError, StoreError
from airflow_readiness_provider.ledger.entries import Entry, decode
from airflow_readiness_provider.ledger.ports import Guard, unguarded
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.sql.names import MAX_BYTES, TableName
from airflow_readiness_provider.sql.store.versions import columns_of, label_of
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

_NO_ROWS = "(select ''::text as log, ''::text as partition, 0 as number, {} as entry where false)"
# PostgreSQL's JSON functions stop at an escaped NUL anywhere in the text.
_AS_JSON = r"replace(l.entry, '\u0000', '\u0020')::json"

# A commit that copies more rows than this is too slow to rest on a check made before it.
MANY_ROWS = 50_000


class Logs:
    """The ledger's three tables. Reading creates nothing, so a role that may only select can ask for a status."""

    def __init__(self, name: TableName, database: Database) -> None:
        self.name, self.database = name, database
        self._table, self._heads, self._current = map(name.beside, ("ledger", "heads", "current"))
        self._has_every_table = False

    def head(self, log: str) -> str | None:
        own = literal(log)
        ((number, text, highest, shown, emptied),) = self._read(
            lambda ledger, heads, current: (
                f"select coalesce(number, 0), entry, (select number from {heads} as h where log = {own}), "
                f"(select entry from {current} as c where partition = {own}), "
                f"case when number is null then (select min(log) from {ledger} as l) is null "
                f"and (select min(partition) from {current} as c) is not null end from (select) as one left join "
                f"(select number, entry from {ledger} as l where log = {own} order by number desc limit 1) as e on true"
            )
        )
        for witness, named in ((self._heads, highest), (self._current, shown)):
            if named is not None and named > number:
                raise self.damaged(log, named, f"{witness.plain} names it")
        if emptied:
            raise self.damaged(log, 1, f"{self._current.plain} names live versions, and the ledger has no entry at all")
        return str(text) if number else None

    def entry(self, log: str, number: int) -> str | None:
        where = f"log = {literal(log)} and number = {number:d}"
        found = self._read(lambda ledger, heads, current: f"select entry from {ledger} as l where {where}")
        return str(found[0][0]) if found else None

    def logs(self) -> list[str]:
        found = self._read(
            lambda ledger, heads, current: (
                f"select distinct log from {ledger} as l union select log from {heads} as h "
                f"union select partition from {current} as c"
            )
        )
        return sorted(log for (log,) in found)

    def marks(self) -> dict[str, Hashable]:
        found = self._read(
            lambda ledger, heads, current: (
                f"select log, count(*), sum(number) from (select log, number from {ledger} as l union all select log, "
                f"number from {heads} as h union all select partition, entry from {current} as c) as e group by log"
            )
        )
        return {log: (count, total) for log, count, total in found}

    def without_pointer(self) -> list[str]:
        found = self._read(
            lambda ledger, heads, current: (
                f"select array(select distinct log from {ledger} as l union select log from {heads} as h "
                f"except select partition from {current} as c order by 1)"
            )
        )
        return list(found[0][0])

    def live(self, key: str) -> Entry | None:
        """The entry that describes the partition's live version."""
        text = self.head(key)
        live = decode(Entry, text, key).live if text else None
        if live is None:
            return None
        if (text := self.entry(key, live.entry)) is None:
            raise self.damaged(key, live.entry, "it describes the live version")
        return decode(Entry, text, key)

    def live_columns(self, excluding: str) -> list[tuple[str, str]]:
        """The names and types that the live versions of all partitions but one have, oldest first."""
        return self._columns(
            lambda ledger, heads, current: (
                f"select ({_AS_JSON} -> 'content' -> 'columns')::text from {current} as c join {ledger} as l "
                f"on (l.log, l.number) = (c.partition, c.entry) where c.rows > 0 "
                f"and c.partition <> {literal(excluding)} group by 1 order by min(c.published_at)"
            )
        )

    def stored_columns(self) -> list[tuple[str, str]]:
        """The names and types that the versions have which gc has not collected."""
        return self._columns(
            lambda ledger, heads, current: (
                f"with e as (select {_AS_JSON} as entry from {ledger} as l), "
                "gone as (select json_array_elements_text(entry -> 'collected') as version from e) "
                "select distinct (entry -> 'content' -> 'columns')::text from e "
                "where not exists (select from gone where version = entry ->> 'version')"
            )
        )

    def _columns(self, query: Callable[[str, str, str], str]) -> list[tuple[str, str]]:
        shapes = (json.loads(text or "{}") for (text,) in self._read(query))
        return list(dict.fromkeys(pair for shape in shapes for pair in shape.items()))

    def numbers(self, log: str) -> list[int]:
        """The entries that exist."""
        where = f"log = {literal(log)}"
        found = self._read(lambda ledger, heads, current: f"select number from {ledger} as l where {where}")
        return sorted(number for (number,) in found)

    def highest_known(self, log: str) -> int:
        """The highest number that any entry or witness names, or 0."""
        return int(self._read(lambda *tables: f"select {_highest(log, *tables)}")[0][0])

    def shown(self, key: str) -> int:
        """The number of the entry that the partition's pointer names, or 0."""
        where = f"partition = {literal(key)}"
        found = self._read(lambda ledger, heads, current: f"select entry from {current} as c where {where}")
        return int(found[0][0]) if found else 0

    def damaged(self, log: str, number: int, witness: str) -> DamagedLedgerError:
        return DamagedLedgerError.of(f"{log} in {self._table.plain}", number, witness)

    def recording(self, log: str, number: int, text: str) -> list[str]:
        """The statements that write an entry. They fail if this number, or a higher one, was ever written."""
        key = f"{literal(log)}, {number:d}"
        highest = _highest(log, str(self._table), str(self._heads), str(self._current))
        return [
            block(f"if {highest} >= {number:d} then raise 'the number of the entry is taken'; end if"),
            f"insert into {self._table} values ({key}, {literal(text)})",
            f"insert into {self._heads} as h values ({key}) "
            "on conflict (log) do update set number = greatest(h.number, excluded.number)",
        ]

    def pointing(self, live: Entry) -> str:
        """The statement that moves a partition's pointer."""
        texts = ", ".join(map(literal, (live.partition, label_of(live), live.at.isoformat())))
        return (
            f"insert into {self._current} values ({texts}, {live.number}, {live.degraded}, "
            f"{live.rows}) on conflict (partition) do update set (version, published_at, entry, degraded, rows) = "
            "(excluded.version, excluded.published_at, excluded.entry, excluded.degraded, excluded.rows)"
        )

    def create(self) -> None:
        """Make the tables that are lacking."""
        tables = " and ".join(f"{oid(each)} is not null" for each in (self._table, self._heads, self._current))
        if not self.database.execute(f"select {tables}").rows[0][0]:
            change(self.database, self.name, self._create)

    def _create(self, database: Database) -> None:
        if not exists(database, self._table):
            database.execute(
                f"create table {self._table} (log text, number bigint, entry text not null, primary key (log, number))"
            )
        if not exists(database, self._current):
            create = (
                f'create table {self._current} (partition text primary key, version text collate "C" not null, '
                "published_at timestamptz not null, entry bigint not null, degraded boolean not null, "
                "rows bigint not null)"
            )
            database.execute("; ".join([create, *carried.owner(database, self._table, self._current)]))
        if not exists(database, self._heads):
            steps = [
                f"create table {self._heads} (log text primary key, number bigint not null)",
                f"insert into {self._heads} select log, max(number) from (select log, number from {self._table} "
                f"union all select partition, entry from {self._current}) as known group by log",
                *carried.access(database, self._table, self._heads),
                # Whoever may read the ledger must notice its damage. This table tells only the logs' names and lengths.
                f"grant select on {self._heads} to public",
            ]
            database.execute("; ".join(steps))

    def _read(self, query: Callable[[str, str, str], str]) -> Sequence[Sequence[Any]]:
        """`query` is given the ledger, the heads and the pointers. One statement sees all three at one moment."""
        with reraise_as(StoreError, f"Cannot read {self._table.plain}"):
            if self._has_every_table:
                try:
                    return self.database.execute(query(str(self._table), str(self._heads), str(self._current))).rows
                except (NoTableError, AccessError):
                    self._has_every_table = False
            return self.database.execute(query(*self._readable())).rows

    def _readable(self) -> tuple[str, str, str]:
        """A table that does not exist reads as empty, and so does a witness that the role may not read."""
        # The ledger is looked for last, so that a store which is just being created does not seem to have lost it.
        ((heads, current, ledger),) = self.database.execute(
            f"select has_table_privilege({oid(self._heads)}, 'select'), "
            f"has_table_privilege({oid(self._current)}, 'select'), {oid(self._table)} is not null"
        ).rows
        self._has_every_table = bool(ledger and heads and current)
        return (
            str(self._table) if ledger else _NO_ROWS.format("''::text"),
            str(self._heads) if heads else _NO_ROWS.format(0),
            str(self._current) if current else _NO_ROWS.format(0),
        )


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

    def filtered_columns(self, entry: Entry) -> list[str]:
        """The stored columns that a reader's filter on the partition column reads, other than `_partition`."""

    def make_ready(self, database: Database, entry: Entry) -> None: ...

    def swap(self, database: Database, entry: Entry) -> list[str]:
        """The statements that show this version, besides the move of the pointer."""


class PostgresLedger(Logs):
    """The ledger with its writes, which keep what readers query in step with it."""

    def __init__(self, name: TableName, versions: PostgresVersions, readers: ReaderRelation) -> None:
        super().__init__(name, versions.database)
        self.readers, self._versions = readers, versions

    def append(self, log: str, number: int, text: str) -> bool:
        record = self.recording(log, number, text)

        def write() -> None:
            if not changes.write_at_once(self.database, record, unguarded):
                changes.write_patiently(self.database, lambda own: own.execute("; ".join(record)), unguarded)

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
                # Unlike the commit, this does not expect to find the rows from which the version was built.
                repair = live.model_copy(update={"kind": "repaired"})
                own.execute("; ".join([self.pointing(live), *self.readers.swap(own, repair)]))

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
            change(self.database, self.name, lambda own: changes.identify(own, self.name))
        write()

    def _show(self, live: Entry, record: list[str], guard: Guard) -> None:
        if long := next((name for name in columns_of(live) if len(name.encode()) > MAX_BYTES), None):
            raise InputError(f"The column name '{long}' is longer than PostgreSQL's {MAX_BYTES} bytes. Shorten it.")
        database, readers = self.database, self.readers

        def change_and_commit(own: Database) -> None:
            self._make_ready(own, live)
            own.execute("; ".join([*record, *readers.swap(own, live)]))

        def create_and_commit(own: Database) -> None:
            own.execute(changes.exclusively(self.name))
            change_and_commit(own)

        def commit(own: Database) -> None:
            own.execute(changes.unchanging(self.name))
            if not readers.is_ready(own, live):
                raise BusyError(f"{self.name.plain} was altered while this commit waited. Run again.")
            own.execute("; ".join([*record, *readers.swap(own, live)]))

        as_seen = self._same_view()
        ready = readers.is_ready(database, live)
        self._versions.take_in(live, readers.filtered_columns(live))
        if not readers.copies_rows or live.rows <= MANY_ROWS:
            if not ready:
                change(database, self.name, change_and_commit, guard)
                return
            statements = [changes.unchanging(self.name), as_seen, *record, *readers.swap(database, live)]
            if not changes.write_at_once(database, statements, guard):
                changes.write_patiently(database, commit, guard)
        elif not exists(database, self.name):
            changes.write_patiently(database, create_and_commit, guard)
        else:
            if not ready:
                # An added column locks readers out until its transaction ends, so the rows follow in another.
                change(database, self.name, lambda own: readers.make_ready(own, live), guard)
            changes.write_patiently(database, commit, guard)

    def _make_ready(self, database: Database, live: Entry) -> None:
        is_new = not exists(database, self.name)
        self.readers.make_ready(database, live)
        if is_new:
            changes.identify(database, self.name)

    def _same_view(self) -> str:
        """A statement that fails as a wait does if the view has been defined anew, perhaps with other types."""
        stamp = f"(select xmin::text from pg_rewrite where ev_class = {oid(self.name)} and rulename = '_RETURN')"
        seen = self.database.execute(f"select coalesce({stamp}, '')").rows[0][0]
        return block(f"if coalesce({stamp}, '') <> {literal(seen)} then raise lock_not_available; end if")


def _highest(log: str, ledger: str, heads: str, current: str) -> str:
    own = literal(log)
    return (
        f"greatest(0, (select max(l.number) from {ledger} as l where l.log = {own}), (select h.number from {heads} "
        f"as h where h.log = {own}), (select c.entry from {current} as c where c.partition = {own}))"
    )
