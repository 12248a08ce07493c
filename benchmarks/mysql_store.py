"""A publish to MariaDB, beside the driver's own load of the same rows with no gate and no version."""

import os
import statistics
import tempfile
import time

import duckdb

from airflow_readiness_provider import Contract, publish
from tests.support.mariadb import mariadb_server

ROWS = duckdb.sql("select range as id, random() as x, md5(range::varchar) as s from range(200000)").to_arrow_table()


def seconds(work):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def plain_load():
    from airflow_readiness_provider.connections import sql_hook

    with sql_hook("maria").get_conn() as connection, connection.cursor() as cursor:
        cursor.execute("delete from plain")
        for batch in ROWS.to_batches(10_000):
            cursor.executemany(
                "insert into plain values (%s, %s, %s)", list(zip(*batch.to_pydict().values(), strict=True))
            )
        connection.commit()


with tempfile.TemporaryDirectory() as home, mariadb_server() as server:
    database = server.new_database()
    os.environ |= {"AIRFLOW_HOME": home, "AIRFLOW_CONN_MARIA": database.connection()}
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "WARNING"
    database.run("create table plain (id bigint, x double, s longtext)")
    store = {"type": "mysql", "conn_id": "maria", "table": "daily"}
    contract = Contract(
        asset={"id": "daily", "owner": "data", "partitioning": "day", "store": store},
        quality_gates={"hard": [{"name": "unique", "expression": "duplicate_count(id) = 0"}]},
    )
    print(f"DELETE and executemany: {seconds(plain_load):.1f} s")
    print(f"publish: {seconds(lambda: publish(contract, '2025-09-13', frame=ROWS)):.1f} s")
