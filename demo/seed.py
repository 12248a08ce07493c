"""Lands one day of made-up data for the example DAGs: `python -m demo.seed events|orders|settlements KEY`.

Events go to the bucket EXAMPLES_BUCKET (default: lake) of the connection `lake`, and the rest to the connection `shop`.
"""

import argparse
import os
import uuid
from datetime import date

from airflow_readiness_provider.wiring.aws import Aws
from airflow_readiness_provider.wiring.connections import sql_hook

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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["events", *TABLES])
    parser.add_argument("day", type=date.fromisoformat)
    given = parser.parse_args()
    if given.what == "events":
        events(given.day)
    else:
        load(given.what, given.day)
