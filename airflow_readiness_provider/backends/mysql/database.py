"""One connection to MySQL or MariaDB, through any of the drivers that Airflow's hook offers."""

import math
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import AccessError, InputError, ReadinessError, StoreError
from airflow_readiness_provider.messages import may_quote_rows
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.retries import retry
from airflow_readiness_provider.schema.types import find
from airflow_readiness_provider.sql.database import close_all
from airflow_readiness_provider.sql.errors import is_lasting, may_quote_a_value, mysql_number, primary_message
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.reading import MYSQL_ALL_ROWS, streaming_cursor
from airflow_readiness_provider.sql.store.warehouse import NoTableError

PATIENCE_SECONDS = 300
_SETTINGS = (
    "set names utf8mb4",
    "set autocommit = 1, character_set_results = binary, sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES'",
    f"set {MYSQL_ALL_ROWS}",
    "set session transaction isolation level read committed",
)
_DUPLICATE_KEY, _NO_TABLE, _LOCK_TIMEOUT = 1062, 1146, 1205
# A name, a number of columns or a size that MySQL does not take, or a constraint that a row breaks.
_UNFIT = (1005, 1048, 1059, 1060, 1117, 1118, 1136, 1166, 1300, 1364, 1406, 1451, 1452, 1644, 3819, 4025)
TABLE_OPTIONS = "engine InnoDB character set utf8mb4 collate utf8mb4_bin"


class DuplicateKeyError(InputError):
    """A row with this key exists."""


class BusyError(StoreError):
    """A lock could not be had."""


def literal(text: str) -> str:
    """In hex, which no driver and no SQL mode reads differently."""
    return f"_utf8mb4 x'{text.encode().hex()}'"


class Database:
    """A session. It connects when first used, after an error, and after `idle` seconds, lest the server hung up."""

    def __init__(self, conn_id: str, connect: Callable[[], Any], idle: float = 5) -> None:
        self._conn_id, self._connect, self._idle, self._used = conn_id, connect, idle, 0.0
        self._open: list[Any] = []
        weakref.finalize(self, close_all, self._open)

    def another(self) -> "closing[Database]":
        return closing(Database(self._conn_id, self._connect, math.inf))

    def close(self) -> None:
        """This also rolls back."""
        close_all(self._open)
        self._open.clear()

    def execute(self, sql: str) -> list[Any]:
        found = (row for rows in self.stream(sql) for row in rows)
        return [[each.decode() if isinstance(each, bytes | bytearray) else each for each in row] for row in found]

    def if_made(self, sql: str) -> list[Any]:
        """A table that does not exist reads as empty."""
        with suppress(NoTableError):
            return self.execute(sql)
        return []

    def stream(self, sql: str) -> Iterator[list[Any]]:
        """The rows in batches, with texts as bytes."""
        if time.monotonic() - self._used > self._idle:
            self.close()
        self._used = time.monotonic()
        with self._errors():
            if not self._open:
                self._open.append(self._connect())
                for setting in _SETTINGS:
                    self._open[0].cursor().execute(setting)
            cursor = streaming_cursor(self._open[0], "mysql")
            cursor.execute(sql.encode())
            while cursor.description and (rows := cursor.fetchmany(20_000)):
                yield rows

    def columns(self, table: TableName) -> dict[str, str]:
        """Names and types. The comment UTC is part of a type, since it tells instants from wall-clock times."""
        found = self.if_made(f"show full columns from {table}")
        return {row[0]: row[1] + " comment 'UTC'" * (row[-1] == "UTC") for row in found}

    def ensure(self, table: TableName, own: str, columns: Mapping[str, str]) -> None:
        """Create the table with its `own` columns and keys, and add those of `columns` that it lacks."""

        def statement(database: Database) -> str | None:
            found = database.columns(table)
            lacking = [f"{quoting.name(name)} {kind}" for name, kind in columns.items() if not find(name, found)]
            if not found:
                return f"create table {table} ({', '.join([*lacking, own])}) {TABLE_OPTIONS}"
            return f"alter table {table} add ({', '.join(lacking)})" if lacking else None

        def change() -> None:
            with self.another() as database:
                # Readers queue behind an ALTER that waits, so it soon gives way and tries again.
                database.execute("set lock_wait_timeout = 1")
                database.execute(f"do get_lock({literal(digest(table.plain))}, {PATIENCE_SECONDS})")
                if sql := statement(database):
                    database.execute(sql)

        if statement(self):
            retry(change, BusyError, seconds=PATIENCE_SECONDS, pause=1, longest=5)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ReadinessError:
            raise
        except Exception as error:
            number, message = mysql_number(error), primary_message(error)[:400]
            if number == _NO_TABLE:
                raise NoTableError(message) from None
            self.close()
            message = f"MySQL at '{self._conn_id}': {may_quote_rows(message) if may_quote_a_value(error) else message}."
            if is_lasting(error):
                raise AccessError(f"{message} Check the connection, its grants and the store's table.") from None
            if number in (_DUPLICATE_KEY, *_UNFIT):
                kind = DuplicateKeyError if number == _DUPLICATE_KEY else InputError
                raise kind(f"{message} Change the rows or their columns, or the table's constraint.") from None
            raise (BusyError if number == _LOCK_TIMEOUT else StoreError)(message) from None
