"""The schema in which one try builds its model. A session's lock on its name tells it from one that was abandoned."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.errors import AccessError, ReadinessError, StoreError
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.sql.names import TableName

log = logging.getLogger("airflow.task.readiness")
_PREFIX = "readiness_dbt_"


def new_schema_name() -> str:
    return _PREFIX + uuid.uuid4().hex[:16]


@dataclass(frozen=True)
class Scratch:
    """A schema that exists, and that dbt's role owns."""

    database: Database
    name: str
    owner: str
    oid: int

    def create_table(self, table: TableName, query: str) -> int:
        """Make a table that dbt may use as its own, and count its rows."""
        count = self.database.execute(f"create table {table} as {query}").count
        self.database.execute(f"alter table {table} owner to {quoting.name(self.owner)}; analyze {table}")
        return count

    def check_kept(self) -> None:
        """If the lock's session is lost, another try may collect the schema, and dbt then makes an empty one."""
        if not self.database.execute(f"select from pg_namespace where oid = {self.oid}").count:
            raise StoreError(f"The scratch schema {self.name} was dropped while dbt used it. Run the task again.")


@contextmanager
def scratch_schema(database: Database, name: str, role: str) -> Iterator[Scratch]:
    """A new schema for dbt's `role`, which is dropped when the block ends."""
    _collect(database)
    # dbt masks a role that came from a secret. It is then taken for the connection's own.
    known = f"select rolname::text from pg_roles where rolname = {literal(role)}"
    ((owner,),) = database.execute(f"select coalesce(({known}), current_user::text)").rows
    database.execute(f"select pg_advisory_lock({_lock(name)})")
    try:
        database.execute(f"create schema {name} authorization {quoting.name(owner)}")
    except AccessError:
        raise AccessError(
            f"The store's connection cannot create a scratch schema for dbt's role '{owner}'. Connect as that role or "
            "as a member of it, with the CREATE privilege on the database."
        ) from None
    try:
        ((oid,),) = database.execute(f"select oid from pg_namespace where nspname = {literal(name)}").rows
        yield Scratch(database, name, owner, oid)
    finally:
        _drop(database, name, "5s")


def _collect(database: Database) -> None:
    ours = f"nspname ~ '^{_PREFIX}[0-9a-f]{{16}}$' and pg_has_role(nspowner, 'usage')"
    for (name,) in database.execute(f"select nspname::text from pg_namespace where {ours}").rows:
        if database.execute(f"select pg_try_advisory_lock({_lock(name)})").rows[0][0]:
            _drop(database, name, "100ms")
            database.execute(f"select pg_advisory_unlock({_lock(name)})")


def _drop(database: Database, name: str, patience: str) -> None:
    """A query can outlive the dbt that sent it, and hold the schema's tables."""
    try:
        database.execute(f"set local lock_timeout = '{patience}'; drop schema if exists {name} cascade")
    except ReadinessError as error:
        log.warning("The scratch schema %s stays until a later run collects it: %s", name, error)


def _lock(name: str) -> str:
    return f"hashtextextended({literal(name)}, 0)"
