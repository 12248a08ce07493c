"""Writing to a store's tables without holding up their readers, and never on a check made before a wait."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.database import BusyError, Database
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.ledger.ports import Guard, unguarded
from airflow_readiness_provider.retries import retry
from airflow_readiness_provider.sql.names import TableName

PATIENCE_SECONDS = 300
# Readers queue behind a writer that waits for an exclusive lock. So the writer soon gives way, and tries again.
GIVE_WAY = "set local lock_timeout = '20ms'"
Steps = Callable[[Database], object]


def change(database: Database, table: TableName, steps: Steps, guard: Guard = unguarded) -> None:
    """Run `steps` in one transaction, with no other writer changing `table`. They may be run several times.

    `guard` may be slow, so it is asked while no lock is held. After a wait it is asked again, but only once a try
    that is rolled back has shown that the locks can be had.
    """
    rehearse = False

    def run(own: Database, keep: bool) -> None:
        with own.transaction(keep):
            own.execute(f"{GIVE_WAY}; {exclusively(table)}")
            steps(own)

    def attempt(own: Database) -> None:
        nonlocal rehearse
        if rehearse:
            run(own, keep=False)
        rehearse = guard is not unguarded
        guard()
        run(own, keep=True)

    try:
        with closing(database.another()) as own:
            retry(lambda: attempt(own), BusyError, seconds=PATIENCE_SECONDS, pause=0.1, longest=1)
    except BusyError:
        raise StoreError(
            f"{table.plain} has to be altered, and other sessions have used it without a break for "
            f"{PATIENCE_SECONDS} s. Find them in pg_locks, and run again once they have ended."
        ) from None


def write_at_once(database: Database, statements: Sequence[str], guard: Guard) -> bool:
    """Ask `guard`, then write in one round trip, so that a writer who is paused or killed holds no lock.

    Returns False, with nothing written, if that would mean waiting for a lock.
    """
    guard()
    with suppress(BusyError):
        database.execute("; ".join([GIVE_WAY, *statements]))
        return True
    return False


def write_patiently(database: Database, steps: Steps, guard: Guard) -> None:
    """Run `steps` however long they take or wait, then ask `guard`, then commit. They must not lock readers out."""
    with closing(database.another()) as own, own.transaction():
        steps(own)
        # A deferred constraint can wait for a lock too.
        own.execute(
            f"set constraints all immediate; set local idle_in_transaction_session_timeout = '{PATIENCE_SECONDS}s'"
        )
        guard()


def exclusively(table: TableName) -> str:
    """A statement that keeps all other changes and commits away from the table until the transaction ends."""
    return f"select pg_advisory_xact_lock({_lock_of(table)})"


def unchanging(table: TableName) -> str:
    """A statement that keeps `change` away from the table until the transaction ends."""
    return f"select pg_advisory_xact_lock_shared({_lock_of(table)})"


def identify(database: Database, table: TableName) -> None:
    """Let rows be deleted from a table that a publication replicates. With no key, the whole row identifies it."""
    found = database.execute(
        f"select oid::regclass::text from pg_class as c where oid in (select {oid(table)} union "
        f"select relid from pg_partition_tree({oid(table)})) and relreplident = 'd' "
        "and not exists (select from pg_index where indrelid = c.oid and indisprimary)"
    )
    for (name,) in found.rows:
        database.execute(f"alter table {name} replica identity full")


def oid(table: TableName) -> str:
    """SQL for the table's number, which is NULL if there is no such table."""
    return f"to_regclass({quoting.literal(str(table))})"


def exists(database: Database, table: TableName) -> bool:
    return bool(database.execute(f"select {oid(table)} is not null").rows[0][0])


def columns_in(database: Database, table: TableName) -> dict[str, str]:
    """Names and PostgreSQL types, in order. A table that does not exist has none."""
    found = database.execute(
        "select attname, format_type(atttypid, atttypmod) from pg_attribute "
        f"where attrelid = {oid(table)} and attnum > 0 and not attisdropped order by attnum"
    )
    return {row[0]: row[1] for row in found.rows}


def columns_read(database: Database, view: TableName, table: TableName) -> set[str]:
    """The columns of `table` that a view reads."""
    found = database.execute(
        "select attname from pg_rewrite r join pg_depend d on d.classid = 'pg_rewrite'::regclass and "
        "d.objid = r.oid join pg_attribute on (attrelid, attnum) = (d.refobjid, d.refobjsubid) "
        f"where r.ev_class = {oid(view)} and d.refobjid = {oid(table)}"
    )
    return {name for (name,) in found.rows}


def block(body: str) -> str:
    """One statement that runs PL/pgSQL."""
    return f"do {quoting.literal(f'begin {body}; end')}"


def _lock_of(table: TableName) -> str:
    return f"hashtext({quoting.literal(table.name)})"
