"""Changing a store's tables without holding up their readers."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from contextlib import closing

from airflow_readiness_provider.engine import quoting
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.stores.postgres.database import BusyError, Database
from airflow_readiness_provider.stores.tables.names import TableName

PATIENCE_SECONDS = 300
# Readers queue behind a writer that waits for an exclusive lock. So the writer soon gives way, and tries again.
GIVE_WAY = "set local lock_timeout = '20ms'"


def change(database: Database, table: TableName, steps: Callable[[Database], object]) -> None:
    """Run `steps` in one transaction, with no other writer changing `table`. They may be run several times."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
    with closing(database.another()) as own:
        while True:
            try:
                with own.transaction():
                    own.execute(f"select pg_advisory_xact_lock(hashtext({quoting.literal(table.name)})); {GIVE_WAY}")
                    steps(own)
                return
            except BusyError:
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"{table.plain} has to be altered, and other sessions have used it without a break for "
                        f"{PATIENCE_SECONDS} s. Find them in pg_locks, and run again once they have ended."
                    ) from None
            time.sleep(random.uniform(pause, 2 * pause))
            pause = min(2 * pause, 0.5)


def oid(table: TableName) -> str:
    """SQL for the table's number, which is NULL if there is no such table."""
    return f"to_regclass({quoting.literal(str(table))})"


def columns_in(database: Database, table: TableName) -> dict[str, str]:
    """Names and PostgreSQL types, in order. A table that does not exist has none."""
    found = database.execute(
        "select attname, format_type(atttypid, atttypmod) from pg_attribute "
        f"where attrelid = {oid(table)} and attnum > 0 and not attisdropped order by attnum"
    )
    return {row[0]: row[1] for row in found.rows}
