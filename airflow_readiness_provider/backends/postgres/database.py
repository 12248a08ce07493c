"""One connection. Every statement, COPY and commit goes through `execute`, `copy_in` or `copy_out`."""

from __future__ import annotations

import selectors
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors
from psycopg.rows import tuple_row

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import AccessError, ConflictError, QueryError, ReadinessError, StoreError
from airflow_readiness_provider.messages import may_quote_rows
from airflow_readiness_provider.sql.errors import is_lasting, may_quote_a_value, primary_message
from airflow_readiness_provider.sql.store.warehouse import NoTableError, Result

Connection = psycopg.Connection[Any]
# By SQLSTATE class: too many values, not supported, bad data, a broken constraint or dependency, a mistake in the
# statement, a limit such as the number of columns, and an error that a trigger raised. Also a gate's try to write.
_STATEMENT_FAULTS = ("21", "0A", "22", "23", "25006", "2B", "42", "54", "P0")
# The SQLSTATE with which the store's own PL/pgSQL raises a ConflictError.
CONFLICT = "RD001"


class DependedOnError(QueryError):
    """Other objects are built on the one that was to be dropped."""


class NoIdentityError(StoreError):
    """A publication replicates the table's deletes, and the table has no replica identity."""


class BusyError(StoreError):
    """A lock could not be had."""


class Database:
    """A session that connects when first used, and after a lost connection. A text of several statements is atomic."""

    def __init__(self, conn_id: str, connect: Callable[[], Any], timezone: str) -> None:
        self._conn_id, self._connect, self._timezone = conn_id, connect, timezone
        self._connection: Connection | None = None
        self._in_transaction = False
        self._turn = threading.RLock()

    def another(self) -> Database:
        return Database(self._conn_id, self._connect, self._timezone)

    def execute(self, sql: str) -> Result:
        """The result of the last statement."""
        with self._cursor() as cursor:
            cursor.execute(sql.encode(), prepare=False)
            while cursor.nextset():
                pass
            if cursor.description is None or cursor.pgresult is None:
                return Result(count=cursor.rowcount)
            found, places = cursor.pgresult, range(len(cursor.description))
            types = [f"{found.ftype(each)}, {found.fmod(each)}" for each in places]
            return Result(cursor.fetchall(), cursor.rowcount, [each.name for each in cursor.description], types)

    def copy_in(self, sql: str, path: Path) -> int:
        with self._cursor() as cursor, path.open("rb") as file:
            with cursor.copy(sql.encode()) as copy:
                while block := file.read(1 << 18):
                    copy.write(block)
            return cursor.rowcount

    def copy_out(self, sql: str, path: Path) -> None:
        with self._cursor() as cursor, path.open("wb") as file, cursor.copy(sql.encode()) as copy:
            file.writelines(copy)

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """The server ends the transaction of a writer that is paused in it, so that its locks hold nobody up.

        :param keep: whether to commit, or else to roll back
        """
        try:
            self.execute("begin isolation level read committed; set local idle_in_transaction_session_timeout = '10s'")
            self._in_transaction = True
            yield
            self.execute("commit" if keep else "rollback")
        except BaseException:
            self.close()
            raise
        finally:
            self._in_transaction = False

    def cancel(self) -> None:
        with suppress(psycopg.Error):
            if self._connection:
                self._connection.cancel_safe(timeout=5)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _cursor(self) -> Iterator[psycopg.Cursor[Any]]:
        try:
            with self._turn, self._opened().cursor(row_factory=tuple_row) as cursor:
                yield cursor
        except psycopg.Error as error:
            raise self._explained(error) from None
        except OSError as error:
            raise StoreError(f"Cannot use a temporary file: {error}. Free some space, then run again.") from None

    def _opened(self) -> Connection:
        if self._connection is None or (not self._in_transaction and _is_lost(self._connection)):
            self.close()
            connection = _with_psycopg_3(self._connect)
            weakref.finalize(self, connection.close)
            connection.autocommit = True
            connection.execute(
                f"set timezone = {quoting.literal(self._timezone)}; set client_encoding = 'UTF8'; set datestyle = ISO; "
                "set intervalstyle = postgres; set extra_float_digits = 1; set standard_conforming_strings = on; "
                # Compiling the hundreds of expressions of a scan for gates takes longer than the scan.
                "set default_transaction_isolation = 'read committed'; set jit = off".encode()
            )
            self._connection = connection
        return self._connection

    def _explained(self, error: psycopg.Error) -> ReadinessError:
        message, state = primary_message(error), error.sqlstate or ""
        if state == CONFLICT:
            return ConflictError(message)
        if state.startswith("28") or (not state and is_lasting(error)):
            return AccessError(f"PostgreSQL refused the connection '{self._conn_id}': {message}. Correct it.")
        if isinstance(error, errors.InsufficientPrivilege):
            return AccessError(
                f"PostgreSQL denied the role of '{self._conn_id}': {message}. It needs USAGE and CREATE on the "
                "store's schema, SELECT on its inputs, and to own the store's tables."
            )
        if isinstance(error, errors.InvalidSchemaName):
            return AccessError(f"In the database of '{self._conn_id}', {message}. Create it.")
        if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
            return BusyError(f"PostgreSQL at '{self._conn_id}' is busy: {message}.")
        if isinstance(error, errors.OutOfMemory) and "max_locks_per_transaction" in (error.diag.message_hint or ""):
            return StoreError(
                f"PostgreSQL at '{self._conn_id}' has no room for more locks. If release 0.1 began this store, run "
                "`readiness upgrade`. Otherwise raise max_locks_per_transaction."
            )
        if error.diag.source_function == "CheckCmdReplicaIdentity":
            return NoIdentityError(f"In the database of '{self._conn_id}', {message}. Give it one with ALTER TABLE.")
        if isinstance(error, errors.DependentObjectsStillExist):
            return DependedOnError("; ".join((error.diag.message_detail or message).splitlines()))
        if isinstance(error, errors.UndefinedTable):
            return NoTableError(message)
        if may_quote_a_value(error):
            message = f"{type(error).__name__}: {may_quote_rows(message)}"
        if state.startswith(_STATEMENT_FAULTS) or (not state and isinstance(error, psycopg.DataError)):
            return QueryError(message)
        return StoreError(f"PostgreSQL at '{self._conn_id}' failed: {message}.")


def _with_psycopg_3(connect: Callable[[], Any]) -> Connection:
    """Where Airflow's hook gives a connection of psycopg2, another is opened with all that the hook put into it."""
    try:
        given = connect()
    except Exception as error:
        if type(error).__module__.startswith("psycopg2"):
            raise psycopg.OperationalError(str(error)) from None
        raise
    if isinstance(given, psycopg.Connection):
        return given
    with closing(given):
        # In `dsn` the password is masked. It may be a token that the hook has just fetched.
        options, password = given.dsn, given.info.password or ""
    return psycopg.connect(options, password=password)


def _is_lost(connection: Connection) -> bool:
    """A server speaks to an idle connection only to end it, as at a restart or an idle timeout."""
    if connection.closed:
        return True
    with selectors.DefaultSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))
