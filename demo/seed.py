"""Lands one day of made-up data for the example DAGs: `python -m demo.seed WHAT [KEY]`, by default yesterday.

`events` go to the bucket EXAMPLES_BUCKET (default: lake) of the connection `lake`, `orders` and `settlements` to the
connection `shop`, and `page_views` to the Trino connection `lakehouse`.
"""

import argparse
import os
import uuid
from datetime import UTC, date, datetime, timedelta
from functools import partial

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.connections import sql_hook

ROWS = 20
TABLES = {"orders": "id", "settlements": "order_id"}


def events(day: date) -> None:
    client, bucket = Aws("lake").s3, os.environ.get("EXAMPLES_BUCKET", "lake")
    lines = "".join(f'{{"id": {index}, "kind": "click"}}\n' for index in range(ROWS))
    client.put_object(Bucket=bucket, Key=f"events/dt={day}/part-0.jsonl", Body=lines.encode())
    client.put_object(Bucket=bucket, Key=f"events/dt={day}/_SUCCESS", Body=b"")


def load(table: str, day: date) -> None:
    """Replace the day's rows and its control row, in one transaction."""
    hook = sql_hook("shop")
    for name, key in TABLES.items():
        hook.run(f"create table if not exists {name} ({key} integer, amount decimal(12,2), dt date)")
    hook.run(
        "create table if not exists loads "
        "(name varchar(20), dt date, state varchar(20), version varchar(40), row_count integer)"
    )
    rows = ", ".join(f"({day.toordinal() * ROWS + index}, {10 + index}.50, '{day}')" for index in range(ROWS))
    hook.run(
        [
            f"delete from {table} where dt = '{day}'",
            f"delete from loads where name = '{table}' and dt = '{day}'",
            f"insert into {table} values {rows}",
            f"insert into loads values ('{table}', '{day}', 'COMPLETE', '{uuid.uuid4().hex}', {ROWS})",
        ]
    )


def page_views(day: date) -> None:
    """500 views in 50 sessions. The control row is gone while they are replaced."""
    statements = [
        *(f"create schema if not exists lake.{name}" for name in ("raw", "mart")),
        "create table if not exists lake.raw.loads (dt varchar, state varchar, version varchar, row_count bigint)",
        """create table if not exists lake.raw.page_views
        (session_id bigint, user_id bigint, viewed_at timestamp(6) with time zone, dt date)
        with (partitioning = array['dt'])""",
        f"delete from lake.raw.loads where dt = '{day}'",
        f"delete from lake.raw.page_views where dt = date '{day}'",
        f"""insert into lake.raw.page_views select n % 50, n % 50 % 7,
        date_add('second', n, timestamp '{day} 00:00:00 UTC'), date '{day}' from unnest(sequence(1, 500)) t(n)""",
        f"insert into lake.raw.loads values ('{day}', 'COMPLETE', '{uuid.uuid4().hex}', 500)",
    ]
    sql_hook("lakehouse").run(statements, autocommit=True, handler=lambda cursor: cursor.fetchall())


def yesterday() -> date:
    return datetime.now(UTC).date() - timedelta(days=1)


if __name__ == "__main__":
    loaders = {"events": events, "page_views": page_views} | {table: partial(load, table) for table in TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=loaders)
    parser.add_argument("day", nargs="?", type=date.fromisoformat, default=yesterday())
    given = parser.parse_args()
    loaders[given.what](given.day)
