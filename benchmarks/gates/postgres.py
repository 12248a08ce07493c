"""The twenty gates on a job's rows in PostgreSQL, beside the same twenty as dbt tests of a table of those rows."""

import json
import os
import statistics
import subprocess
import sys
import time
from datetime import datetime

import duckdb

from airflow_readiness_provider import publish, stage
from benchmarks.gates import ours
from benchmarks.gates import workload as w
from benchmarks.gates.files import data
from benchmarks.stores.places import place

ROUNDS = 3
# As in dbt's own guides. The default of a profile that says nothing is 1.
THREADS = 4
COLUMNS = (
    "customer_id bigint, status text, country text, sku text, quantity integer, amount float8, discount float8, "
    "created_at timestamp, shipped_at timestamp"
)
ORDERS = "{{ source('job', 'orders') }}"
ROW_TESTS = [
    *(f"{name} between {low} and {high}" for name, (low, high) in w.RANGES.items()),
    "{} ~ '{}'".format(*w.PATTERN),
    "{} >= {}".format(*w.PAIR),
]
TOTAL_TESTS = ["count(*) > 0", f"sum({w.SUM}) > 0", "avg({}) between {} and {}".format(*w.MEAN)]


def write_project(root, database):
    """dbt's built-in tests where it has one, and else the query that dbt_utils would make."""
    tests = {name: ["not_null"] for name in w.NOT_NULL}
    tests[w.KEY].append("unique")
    for name, values in w.SETS.items():
        tests[name].append({"accepted_values": {"arguments": {"values": values}}})
    table = {"name": "orders", "columns": [{"name": name, "data_tests": each} for name, each in tests.items()]}
    target = {"type": "postgres", "host": "127.0.0.1", "port": database.port, "dbname": database.database}
    target |= {"user": database.user, "password": database.password, "schema": "public", "threads": THREADS}
    files = {
        "dbt_project.yml": json.dumps({"name": "orders", "profile": "orders"}),
        "profiles.yml": json.dumps({"orders": {"target": "local", "outputs": {"local": target}}}),
        "models/sources.yml": json.dumps({"sources": [{"name": "job", "schema": "public", "tables": [table]}]}),
    }
    queries = [f"select 1 from {ORDERS} where not ({each})" for each in ROW_TESTS]
    queries += [f"select 1 from {ORDERS} having not ({each})" for each in TOTAL_TESTS]
    files |= {f"tests/check_{index}.sql": query for index, query in enumerate(queries)}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def load(database, path, key):
    """Vacuumed and analysed, which is the best that dbt could find."""
    text = path.with_suffix(".csv")
    if not text.exists():
        duckdb.connect().execute("set enable_progress_bar = false").read_parquet(str(path)).write_csv(str(text))
    kind = "bigint" if key == "integer" else "text"
    with database.connect() as connection, text.open("rb") as file:
        connection.execute(f"drop table if exists orders; create table orders (id {kind}, {COLUMNS})")
        with connection.cursor().copy("copy orders from stdin (format csv, header)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        connection.execute("vacuum analyze orders")


def by_dbt(program, root):
    """The number of failed tests, the seconds from the first test's start to the last one's end, and all seconds."""
    results = root / "target" / "run_results.json"
    results.unlink(missing_ok=True)
    quiet, started = os.environ | {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}, time.perf_counter()
    done = subprocess.run([program, "test", "--profiles-dir", root], cwd=root, env=quiet, capture_output=True)
    seconds = time.perf_counter() - started
    found = json.loads(results.read_text())["results"] if results.exists() else []
    if len(found) != w.CHECKS or any(each["status"] not in ("pass", "fail") for each in found):
        sys.exit(f"dbt did not make the same checks:\n{done.stdout.decode()[-3000:]}")
    steps = [step for each in found for step in each["timing"] if step["name"] == "execute"]
    first, last = min(step["started_at"] for step in steps), max(step["completed_at"] for step in steps)
    testing = (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()
    return sum(each["status"] == "fail" for each in found), testing, seconds


def by_gates(backend, name):
    """The number of failed gates, their seconds, and those of the whole publish."""
    contract = ours.contract(backend.store(name))
    staged = stage(contract, ours.DAY)
    backend.database.run(f"drop table if exists {staged.table}; create table {staged.table} as select * from orders")
    backend.database.run("checkpoint")
    outcome = publish(contract, ours.DAY, staged=staged)
    backend.database.run("checkpoint")
    return sum(each.failed for each in outcome.checks), outcome.seconds["gates"], outcome.seconds["total"]


def compare(folder, rows, keys):
    print("| Key | Our gates, s | dbt's tests, s | Share | dbt's start-up, s | Our whole publish, s |")
    print("|---|---|---|---|---|---|")
    for key in keys:
        with place("postgres") as (project, backend):
            from tests.support.processes import SERVERS, program

            dbt, root = program("dbt", SERVERS / "dbt/bin", package="dbt-postgres"), project.root / "dbt"
            write_project(root, backend.database)
            load(backend.database, data(folder, 1000, key, faulty=True), key)
            if (by_gates(backend, "faulty")[0], by_dbt(dbt, root)[0]) != (2, 2):
                sys.exit("The faults in the small table were not found.")
            load(backend.database, data(folder, rows, key), key)
            rounds = [(*by_dbt(dbt, root), *by_gates(backend, f"round_{index}")) for index in range(ROUNDS)]
        if any(each[0] or each[3] for each in rounds):
            sys.exit("A check failed on the sound rows.")
        _, tests, whole, _, gates, total = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {key} | {gates:.2f} | {tests:.2f} | {gates / tests:.2f} | {whole - tests:.1f} | {total:.1f} |")
