"""One Trino session. Every statement goes through `execute`, or `stream` if its rows are many."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from trino import exceptions

from airflow_readiness_provider import quoting
from airflow_readiness_provider.errors import AccessError, QueryError, ReadinessError, StoreError
from airflow_readiness_provider.messages import may_quote_rows
from airflow_readiness_provider.retries import retry
from airflow_readiness_provider.sql.errors import may_quote_a_value
from airflow_readiness_provider.sql.store.warehouse import NoTableError, Result

MAX_TRIES = 10
BATCH_ROWS = 20_000
# Iceberg raises these only when it is sure that nothing was committed.
_CONFLICTS = (
    "org.apache.iceberg.exceptions.CommitFailedException",
    "org.apache.iceberg.exceptions.ValidationException",
)
_NO_PLACE = ("CATALOG_NOT_FOUND", "SCHEMA_NOT_FOUND", "MISSING_CATALOG_NAME", "MISSING_SCHEMA_NAME")
_STOPPED = (
    "USER_CANCELED",
    "ADMINISTRATIVELY_KILLED",
    "ADMINISTRATIVELY_PREEMPTED",
    "ABANDONED_QUERY",
    "QUERY_REJECTED",
)


class LostRaceError(StoreError):
    """Another change to the table came first, and this statement changed nothing."""


class Trino:
    """A session that connects when first used."""

    def __init__(self, conn_id: str, connect: Callable[[], Any], timezone: str) -> None:
        self._conn_id, self._connect, self.timezone = conn_id, connect, timezone
        self._connection: Any = None
        self._running: set[Any] = set()

    def another(self) -> Trino:
        return Trino(self._conn_id, self._connect, self.timezone)

    def execute(self, sql: str) -> Result:
        """A statement that loses a commit to another writer is run again, up to `MAX_TRIES` times."""

        def run() -> Result:
            with self._cursor() as cursor:
                rows, columns = cursor.execute(sql).fetchall(), cursor.description or ()
                return Result(rows, cursor.rowcount, [c.name for c in columns], [c.type_code for c in columns])

        try:
            return retry(run, LostRaceError, tries=MAX_TRIES, pause=0.3)
        except LostRaceError as lost:
            raise StoreError(
                f"Other writers committed first {MAX_TRIES} times ({lost}). Run fewer at once on this table."
            ) from None

    def stream(self, sql: str) -> Iterator[Sequence[Sequence[Any]]]:
        with self._cursor() as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield rows

    def cancel(self) -> None:
        for cursor in list(self._running):
            self._running.discard(cursor)
            with suppress(exceptions.Error, exceptions.HttpError):
                cursor.cancel()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        """Whatever ends the block early, such as a task's timeout, also ends the query."""
        try:
            self._running.add(cursor := self._opened().cursor())
            try:
                yield cursor
                # The client may end a cancelled query as if it had no more rows.
                if cursor not in self._running:
                    raise StoreError(f"Trino's query {cursor.query_id} was cancelled.")
            finally:
                self._running.discard(cursor)
                with suppress(exceptions.Error, exceptions.HttpError):
                    cursor.cancel()
        except (exceptions.Error, exceptions.HttpError, OSError) as error:
            raise self._explained(error) from None

    def _opened(self) -> Any:
        if self._connection is None:
            connection = self._connect()
            if connection.isolation_level.name != "AUTOCOMMIT":
                raise AccessError(
                    f"Trino writes to Iceberg only in autocommit. Remove 'isolation_level' from '{self._conn_id}'."
                )
            connection.cursor().execute(f"set time zone {quoting.literal(self.timezone)}").fetchall()
            self._connection = connection
        return self._connection

    def _explained(self, error: Exception) -> ReadinessError:
        if not isinstance(error, exceptions.TrinoQueryError):
            if isinstance(error, exceptions.TrinoAuthError) or str(error).startswith(("error 401", "error 403")):
                return AccessError(f"Trino refused the login of the connection '{self._conn_id}'. Correct it.")
            return StoreError(f"Trino at '{self._conn_id}' failed: {error!s:.300}.")
        name, message = error.error_name, " ".join(error.message.split())[:500]
        message = message.partition(": ")[2] if message.startswith("line ") else message
        if name == "PERMISSION_DENIED":
            return AccessError(f"Trino denied the user of '{self._conn_id}': {message}. Grant that.")
        if name in _NO_PLACE:
            return AccessError(f"On Trino at '{self._conn_id}': {message}. Write the table as catalog.schema.table.")
        if name == "TABLE_NOT_FOUND":
            return NoTableError(message)
        if name == "MERGE_TARGET_ROW_MULTIPLE_MATCHES":
            # Our one MERGE matches each row with one distinct group, so this is never true.
            return StoreError(
                f"Trino at '{self._conn_id}' refused the swap with {name}, which its releases 478 to 483 are known to "
                "report falsely. Readers keep the previous version. Run again, or use another release of Trino."
            )
        if any(map(_is_lost_race, _causes(error.failure_info))):
            return LostRaceError(message[:200])
        if may_quote_a_value(error):
            message = may_quote_rows(message)
        if error.error_type == "USER_ERROR" and name not in _STOPPED:
            return QueryError(f"{name}: {message}")
        return StoreError(f"Trino at '{self._conn_id}' failed in query {error.query_id}: {name}: {message}.")


def _is_lost_race(failure: dict[str, Any]) -> bool:
    """A column that is added just as a write starts makes Trino's writer fail, long before it would commit."""
    in_writer = any("IcebergPageSink" in each or "IcebergMergeSink" in each for each in failure.get("stack") or ())
    kind = failure.get("type", "")
    return kind in _CONFLICTS or (
        in_writer and kind.endswith(("IndexOutOfBoundsException", "IllegalArgumentException"))
    )


def _causes(failure: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    while failure:
        yield failure
        failure = failure.get("cause")
