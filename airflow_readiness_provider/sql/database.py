"""A SQL database behind a common-sql hook: bound values, bounded queries, and connections that are used again."""

import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from airflow_readiness_provider.errors import AccessError, ReadinessError, SourceError
from airflow_readiness_provider.messages import may_quote_rows
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.retries import with_timeout
from airflow_readiness_provider.sql import drivers
from airflow_readiness_provider.sql.errors import is_lasting, may_quote_a_value, primary_message

T = TypeVar("T")
MAX_ROWS = 5_000
# The server's own limit comes first, since it frees the server too. Ours covers a server that has gone quiet.
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Answer:
    """The result of a query for evidence."""

    names: list[str]
    rows: list[tuple[Any, ...]]

    @property
    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.rows]


@dataclass
class _Attempt:
    """One query's driver, and what it has to give up if it runs out of time."""

    handles: list[Any] = field(default_factory=list)
    driver: str = ""
    abandoned: bool = False


class Database:
    """An input's database, which threads may share. Methods raise AccessError, or SourceError if waiting may help."""

    def __init__(self, conn_id: str, hook: Any) -> None:
        self.conn_id = conn_id
        self.dialect = drivers.dialect_of(hook)
        self._hook = hook
        self._password = hook.connection.password
        self._placeholder = hook.placeholder
        self._idle: list[Any] = []
        weakref.finalize(self, close_all, self._idle)

    def connect(self) -> Any:
        return drivers.connect(self._hook)

    def query(self, sql: str, values: Mapping[str, Any], seconds: float, *, setup: str | None = None) -> Answer:
        """`sql` is in the database's dialect, with `:name` for each of `values`. Nothing is ever committed.

        :param setup: a statement that runs first, in the same transaction
        """

        def answer(cursor: Any, attempt: _Attempt) -> Answer:
            if setup:
                cursor.execute(setup)
            cursor.execute(*drivers.bound(sql, values, self.dialect, self._placeholder, attempt.driver))
            rows = cursor.fetchmany(MAX_ROWS + 1) if cursor.description or self.dialect == "trino" else []
            if len(rows) > MAX_ROWS:
                raise SourceError(f"the query returned more than the limit of {MAX_ROWS:,} rows")
            return Answer([column[0] for column in cursor.description or ()], list(map(_plain, rows)))

        return self._within(seconds, answer)

    def scan(self, sql: str, consume: Callable[[Iterator[Sequence[Any]]], T], seconds: float) -> T:
        """What `consume` makes of a query's rows, however many. The time limit covers both."""

        def rows(cursor: Any, attempt: _Attempt) -> Iterator[Sequence[Any]]:
            cursor.execute(*drivers.bound(sql, {}, self.dialect, self._placeholder, attempt.driver))
            while not attempt.abandoned and (batch := cursor.fetchmany(MAX_ROWS)):
                yield from map(_plain, batch)

        return self._within(seconds, lambda cursor, attempt: consume(rows(cursor, attempt)))

    def _within(self, seconds: float, work: Callable[[Any, _Attempt], T]) -> T:
        attempt = _Attempt()
        with self.errors():
            try:
                return with_timeout(lambda: self._on_any_connection(attempt, work, seconds), seconds + _GRACE_SECONDS)
            except TimeoutError:
                attempt.abandoned = True
                with suppress(TimeoutError):
                    with_timeout(lambda: _cancel(attempt.handles), _GRACE_SECONDS)
                raise SourceError(f"'{self.conn_id}' did not answer within the query timeout of {seconds:g}s") from None

    def _on_any_connection(self, attempt: _Attempt, work: Callable[[Any, _Attempt], T], seconds: float) -> T:
        connection = self._idle_connection() or self.connect()
        try:
            with closing(connection.cursor()) as cursor:
                attempt.handles, attempt.driver = [cursor, connection], type(connection).__module__
                self._limit(connection, cursor, seconds)
                return work(cursor, attempt)
        finally:
            self._release(connection, attempt)

    def _idle_connection(self) -> Any:
        """One that the server has not closed meanwhile."""
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                with suppress(Exception), closing(connection.cursor()) as cursor:
                    cursor.execute("select 1" if self.dialect != "oracle" else "select 1 from dual")
                    cursor.fetchall()
                    return connection
                close_all([connection])
        return None

    def _release(self, connection: Any, attempt: _Attempt) -> None:
        """The rollback also ends the snapshot, which would hide every later load."""
        # A SQLite connection belongs to its thread, and costs nothing.
        if not attempt.abandoned and self.dialect != "sqlite":
            with suppress(Exception):
                if self.dialect not in drivers.WITHOUT_TRANSACTIONS:
                    connection.rollback()
                self._idle.append(connection)
                return
        close_all([connection])

    def _limit(self, connection: Any, cursor: Any, seconds: float) -> None:
        milliseconds = int(seconds * 1000)
        if self.dialect == "postgres":
            cursor.execute(f"set local statement_timeout = {milliseconds}")
        elif self.dialect == "mysql":
            # Each of MariaDB and MySQL runs its own comment, and passes over the other.
            cursor.execute(
                f"set @readiness = 1 /*M!100101 , max_statement_time = {seconds} */ "
                f"/*!50708 , max_execution_time = {milliseconds} */"
            )
        elif self.dialect == "sqlite":
            end = time.monotonic() + seconds
            connection.set_progress_handler(lambda: time.monotonic() > end, 10_000)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except ReadinessError:
            raise
        except Exception as error:
            text = primary_message(error)
            text = (text.replace(self._password, "***") if self._password else text)[:400]
            if may_quote_a_value(error):
                text = may_quote_rows(text)
            if is_lasting(error):
                raise AccessError(
                    f"The database of '{self.conn_id}' refused: {text}. Check the connection, its grants, and the "
                    "names and SQL that this input gives."
                ) from None
            raise SourceError(f"The query on '{self.conn_id}' failed: {text}") from None


def _plain(row: Any) -> tuple[Any, ...]:
    return tuple(row.values() if isinstance(row, Mapping) else row)


def _cancel(handles: list[Any]) -> None:
    for handle in handles:
        with suppress(Exception):
            handle.cancel()


def close_all(connections: list[Any]) -> None:
    for connection in connections:
        with suppress(Exception):
            connection.close()


def open_database(wiring: Wiring, conn_id: str) -> Database:
    return wiring.shared(("sql", conn_id), lambda: Database(conn_id, drivers.hook_of(conn_id)))
