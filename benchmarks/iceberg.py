"""Our own memory, and the scans that 20 gates cost, on a Trino coordinator with a separate worker process.

python -m benchmarks.iceberg [--rows 1000000 10000000]
"""

import argparse
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

DAY = "2025-09-13"
GATES = [
    "row_count = events.row_count",
    *(f"null_count({each}) = 0" for each in ("id", "customer", "amount", "country", "happened_at")),
    "null_rate(note) < 0.6",
    "duplicate_count(id) = 0",
    "violation_count(amount >= 0) = 0",
    "violation_count(amount < 1000) = 0",
    "violation_count(country in ('DE', 'FR', 'US')) = 0",
    "violation_count(happened_at >= partition_start and happened_at < partition_end) = 0",
    "violation_rate(length(note) < 20) < 0.01",
    "violation_count(regexp_full_match(country, '[A-Z]{2}')) = 0",
    "min(id) = 1",
    "avg(amount) between 400 and 600",
    "stddev(amount) < 400",
    "count(distinct country) = 3",
    "within_band(sum(amount), 'recent', 0.2)",
    "distribution_shift(country) < 0.2",
]
EVENTS = """
create table {table} with (partitioning = array['dt']) as
select id, id % 9973 as customer, cast(id % 1000 as double) as amount, array['DE', 'FR', 'US'][id % 3 + 1] as country,
  date_add('second', id % 86400, timestamp '{day} 00:00:00.000000 UTC') as happened_at,
  if(id % 2 = 0, 'gift') as note, date '{day}' as dt
from (select a * 1000 + b as id from unnest(sequence(0, {thousands} - 1)) t(a), unnest(sequence(1, 1000)) u(b))
"""


def publish_once(path):
    """In a process of its own, so that the peak is that of one publish."""
    from trino.dbapi import Cursor

    from airflow_readiness_provider import publish
    from airflow_readiness_provider.sql.store.workspace import TableWorkspace

    queries, gate_queries, fetchall, fetch = [], [], Cursor.fetchall, TableWorkspace.fetch

    def recorded(cursor):
        rows = fetchall(cursor)
        queries.append((cursor.query, cursor.stats["processedRows"], len(rows)))
        return rows

    def for_gates(workspace, query):
        before, rows = len(queries), fetch(workspace, query)
        gate_queries.extend(queries[before:])
        return rows

    with patch.object(Cursor, "fetchall", recorded), patch.object(TableWorkspace, "fetch", for_gates):
        outcome = publish(path, DAY)
    assert (outcome.status, len(outcome.checks)) == ("published", len(GATES)), outcome.message
    staged = sum(read for sql, read, _ in gate_queries if "__versions" in sql)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    seconds = " / ".join(f"{outcome.seconds[each]:.0f}" for each in ("stage", "gates", "total"))
    returned = sum(count for *_, count in queries)
    return f"| {outcome.rows:,} | {peak:.0f} MB | {staged / outcome.rows:.2f} | {returned} | {seconds} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000], help="multiples of 1,000")
    sizes = parser.parse_args().rows
    # These settings keep Airflow's and AWS's clients away from everything but the servers below.
    import_module("tests.conftest")
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "ERROR"
    from tests.support.minio import minio_server
    from tests.support.postgres import postgres_server
    from tests.support.project import Project
    from tests.support.trino import trino_server

    with (
        tempfile.TemporaryDirectory(prefix="readiness-benchmark-") as root,
        postgres_server() as postgres,
        minio_server() as minio,
        trino_server(postgres, minio, workers=1, heap="4G", quick_start=False) as server,
    ):
        trino = server.new_schema()
        os.environ["AIRFLOW_CONN_LAKEHOUSE"] = trino.connection()
        print("| Rows | Our peak memory | Scans of the staged rows | Rows returned | Seconds: stage / gates / all |")
        print("|---|---|---|---|---|", flush=True)
        for rows in sizes:
            trino.run(EVENTS.format(table=f"events_{rows}", day=DAY, thousands=rows // 1000))
            events = {"name": "events", "conn_id": "lakehouse", "table": f"events_{rows}", "partition_column": "dt"}
            events |= {"condition": "row_count > 0", "query_timeout": "10m"}
            store = {"conn_id": "lakehouse", "table": "daily", "ledger": "ledger"}
            contract = Project(Path(root)).contract(*GATES, dependencies=[events], asset={"store": store})
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                print(child.submit(publish_once, contract.file).result(), flush=True)


if __name__ == "__main__":
    main()
