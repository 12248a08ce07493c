"""The ledger's entries in `NAME__ledger`, and the two tables that tell when some are lost.

`NAME__heads` has the highest number of each log, and `NAME__current` the entry that made each live version live.
Both are written in the transaction of the entry that they name.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from airflow_readiness_provider.backends.postgres import carried
from airflow_readiness_provider.backends.postgres.changes import block, change, exists, oid
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.errors import AccessError, DamagedLedgerError, StoreError
from airflow_readiness_provider.ledger.entries import Entry, decode
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.versions import rows_in
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

_NO_ROWS = "(select ''::text as log, ''::text as partition, 0 as number, {} as entry where false)"
# PostgreSQL's JSON functions stop at an escaped NUL anywhere in the text.
_AS_JSON = r"replace(l.entry, '\u0000', '\u0020')::json"


class Logs:
    """Reading creates nothing, so a role that may only select can ask for a status."""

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
        found = self._read(
            lambda ledger, heads, current: f"select number from {ledger} as l where log = {literal(log)}"
        )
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
        texts = ", ".join(map(literal, (live.partition, live.version or "", live.at.isoformat())))
        return (
            f"insert into {self._current} values ({texts}, {live.number}, {live.degraded}, "
            f"{rows_in(live)}) on conflict (partition) do update set (version, published_at, entry, degraded, rows) = "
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


def _highest(log: str, ledger: str, heads: str, current: str) -> str:
    own = literal(log)
    return (
        f"greatest(0, (select max(l.number) from {ledger} as l where l.log = {own}), (select h.number from {heads} "
        f"as h where h.log = {own}), (select c.entry from {current} as c where c.partition = {own}))"
    )


@dataclass(frozen=True)
class PostgresDetails:
    """The table is made when the first text is written to it."""

    table: TableName
    database: Database

    def write(self, key: str, version: str, name: str, text: str) -> None:
        values = ", ".join(map(literal, (key, version, name, text)))
        insert = f"insert into {self.table} values ({values}) on conflict do nothing"
        with reraise_as(StoreError, f"Cannot write to {self.table.plain}"):
            try:
                self.database.execute(insert)
            except NoTableError:
                change(self.database, self.table, self._create)
                self.database.execute(insert)

    def read(self, key: str, version: str, name: str) -> str | None:
        found = self._if_made(f"select details from {self.table} where {_of(key, version)} and name = {literal(name)}")
        return str(found[0][0]) if found else None

    def versions(self, key: str) -> list[str]:
        found = self._if_made(f"select distinct version from {self.table} where partition = {literal(key)}")
        return [str(version) for (version,) in found]

    def delete(self, key: str, version: str) -> None:
        self._if_made(f"delete from {self.table} where {_of(key, version)}")

    def _create(self, database: Database) -> None:
        database.execute(
            f"create table if not exists {self.table} (partition text, version text, name text, details text not null, "
            "primary key (partition, version, name))"
        )
        ledger = replace(self.table, name=self.table.name.removesuffix("details") + "ledger")
        for statement in carried.owner(database, ledger, self.table):
            database.execute(statement)

    def _if_made(self, sql: str) -> Sequence[Sequence[Any]]:
        with reraise_as(StoreError, f"Cannot use {self.table.plain}"):
            try:
                return self.database.execute(sql).rows
            except NoTableError:
                return ()


def _of(key: str, version: str) -> str:
    return f"partition = {literal(key)} and version = {literal(version)}"
