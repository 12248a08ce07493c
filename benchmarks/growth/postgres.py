"""A PostgreSQL store with many partitions, beside a plain table: python -m benchmarks.growth.postgres

The server has its default settings. Times are CPU milliseconds of this process and the server together.
"""

import argparse
import time
from contextlib import suppress
from datetime import date, datetime, timedelta

import psutil
import psycopg
import pyarrow as pa

from benchmarks.stores.places import place
from tests.support.postgres_stores import clone, clone_as_0_1, restore_0_1

ROWS = 20
REPEATS = 10


class Meter:
    """CPU time, with that of the server's processes, living or ended."""

    def __init__(self, database):
        with database.connect() as connection:
            self._server = psutil.Process(connection.info.backend_pid).parent()

    def milliseconds(self, work, repeats=REPEATS):
        before = self._used()
        for turn in range(repeats):
            work(turn)
        return 1000 * (self._used() - before) / repeats

    def _used(self):
        # A session that has just been closed is counted once it has ended.
        time.sleep(0.3)
        used = time.process_time() + sum(self._server.cpu_times()[:4])
        for each in self._server.children():
            with suppress(psutil.NoSuchProcess):
                used += sum(each.cpu_times()[:2])
        return used


def query_cost(database, meter, sql, repeats):
    """Each run is planned anew, in a session that has run the query before."""
    with database.connect(autocommit=False) as reader:
        try:
            reader.execute(sql)
        except psycopg.errors.OutOfMemory:
            return "out of shared memory"
        (locks,) = reader.execute("select count(*) - 2 from pg_locks where pid = pg_backend_pid()").fetchone()
        spent = meter.milliseconds(lambda turn: reader.execute(sql, prepare=False).fetchall(), repeats)
    return f"{spent:.1f} ms, {locks:,} locks"


def report(label, database, meter, table, key, publish=None):
    database.run("vacuum analyze")
    cells = [
        query_cost(database, meter, f"select * from {table} limit 5", 30),
        query_cost(database, meter, f"select * from {table} where dt = '{key}'", 200),
        query_cost(database, meter, f"select sum(amount) from {table}", 3),
        f"{meter.milliseconds(publish):.0f} ms" if publish else "",
    ]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def publisher(asset, keys):
    """Publishes the next of `keys` at each call."""
    frame, left = pa.table({"id": pa.arange(0, ROWS), "amount": pa.arange(0, ROWS)}), iter(keys)

    def publish(turn=0):
        outcome = asset.publish(frame, next(left))
        assert outcome.status == "published", outcome.message

    return publish


def hourly(project, backend, meter, count):
    from airflow_readiness_provider.testing.project import Published

    name = f"hours_{count}"
    settings = {"store": backend.store(name), "partitioning": {"grain": "hour"}}
    asset = Published(project.contract(name=name, asset=settings), backend)
    keys = [f"{datetime(2020, 1, 1) + timedelta(hours=each):%Y-%m-%dT%H}" for each in range(count + REPEATS)]
    publish = publisher(asset, [keys[0], *keys[count:]])
    publish()
    clone(backend.database, name, keys[0], keys[1:count])
    report(f"The view, {count:,} hours", backend.database, meter, name, keys[count // 2], publish)
    return name, keys[count // 2]


def begun_by_0_1(project, backend, meter, count):
    from airflow_readiness_provider.testing.project import Published

    database, asset = backend.database, Published(project.contract(asset={"store": backend.store("daily")}), backend)
    keys = [str(date(1990, 1, 1) + timedelta(each)) for each in range(count + 2 * REPEATS)]
    restore_0_1(database)
    clone_as_0_1(database, keys[: count - 1])
    publish = publisher(asset, keys[count:])
    report(f"Begun by 0.1, {count:,} days", database, meter, "daily", keys[0], publish)
    spent = meter.milliseconds(lambda turn: asset.open()[0].store.upgrade(), 1)
    report(f"The same after `upgrade` ({spent / 1000:.1f} s)", database, meter, "daily", keys[0], publish)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=43_800)
    parser.add_argument("--old-days", type=int, default=876, help="partitions of the store that release 0.1 began")
    arguments = parser.parse_args()
    with place("postgres") as (project, backend):
        database, meter = backend.database, Meter(backend.database)
        print("| Store | `limit 5` | One partition | Sum of all | Publish a new one |\n|---|---|---|---|---|")
        hourly(project, backend, meter, 438)
        view, key = hourly(project, backend, meter, arguments.hours)
        database.run(f"create table plain as select * from {view} order by dt; create index on plain (dt)")
        report("A plain table of the same rows", database, meter, "plain", key)
        begun_by_0_1(project, backend, meter, arguments.old_days)


if __name__ == "__main__":
    main()
