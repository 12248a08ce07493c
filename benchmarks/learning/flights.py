"""`anomaly_count() = 0` on the flights and the weather of New York, with nothing set."""

from collections import Counter

import duckdb

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.backends.folder import FolderSettings
from airflow_readiness_provider.governance.drill import drill
from benchmarks.learning.assets import contract, judged

INCIDENTS = {"flights": ["2013-02-08", "2013-02-09"], "weather": ["2013-02-12"]}
CALM = 0.08
SAMPLE, SEEDS = 30, 3
# Every ninth calm day is drilled, which gives other weekdays in turn.
DRILLED = 9
# In 30 rows, the other faults change one or two.
GROSS = ("lost_rows", "join_inflation", "empty_load", "unit_change", "shifted_date")


def by_day(connection, table, seed=None):
    days = f"select *, make_date(year, month, day)::varchar as key from {table} t"
    if seed is not None:
        days += f" qualify row_number() over (partition by key order by hash(t, {seed})) <= {SAMPLE}"
    connection.execute(f"create or replace table days as {days}")
    keys = [key for (key,) in connection.sql("select distinct key from days order by 1").fetchall()]
    return {key: connection.sql(f"select * exclude key from days where key = '{key}'").to_arrow_table() for key in keys}


def drilled(loaded, keys, folder):
    """How many tries of each kind of fault there were, and the columns in which one was missed."""
    context, tries, missed = open_asset(loaded), Counter(), Counter()
    sandbox = context.adapters.store(context.asset.model_copy(update={"store": FolderSettings(path=str(folder))}))
    for key in keys:
        for fault in drill(context, context.partition(key), sandbox).faults:
            tries[fault.fault] += fault.tries
            missed.update((fault.fault, name) for name in fault.missed_columns or [""] * (fault.caught is False))
    return tries, missed


def f1(tries, missed, false_alarms, kinds):
    lost = sum(count for (kind, _), count in missed.items() if kind in kinds)
    caught = sum(tries[kind] for kind in kinds) - lost
    return f"{2 * caught / (2 * caught + lost + false_alarms):.3f} ({caught} of {caught + lost})"


def run(folder, options):
    connection = duckdb.connect()
    for table in INCIDENTS:
        connection.read_csv(str(options.data / f"{table}.csv.gz"), na_values="NA", sample_size=-1).create(table)
    cancelled = "select make_date(year, month, day)::varchar, avg((dep_time is null)::int) from flights group by 1"
    calm = {key for key, share in connection.sql(cancelled).fetchall() if share < CALM}
    print("| Rows | Incident days caught | Calm days warned | F1, all faults | F1, gross faults |\n" + "|---" * 5 + "|")
    for table, seed in [("flights", None), ("weather", None), *((t, s) for t in INCIDENTS for s in range(SEEDS))]:
        name = table if seed is None else f"{table}, {SAMPLE} rows, seed {seed}"
        loaded, frames = contract(folder / name, "anomaly_count() = 0", options), by_day(connection, table, seed)
        results = judged(loaded, frames)
        # A sample of the weather may lack the one bad row.
        incidents = [
            k
            for k in INCIDENTS[table]
            if table == "flights" or max(filter(None, frames[k]["wind_speed"].to_pylist())) > 1000
        ]
        quiet = [key for key in results if key in calm and key not in INCIDENTS[table]]
        warned = [key for key in quiet if results[key].failed]
        days = [key for key in quiet if key not in warned][DRILLED // 2 :: DRILLED] if not seed else []
        tries, missed = drilled(loaded, days, folder / "sandbox")
        scores = " | ".join(f1(tries, missed, len(warned), kinds) if days else "" for kinds in (tries, GROSS))
        caught = sum(results[key].failed for key in incidents)
        print(f"| {name} | {caught} of {len(incidents)} | {len(warned)} of {len(quiet)} | {scores} |", flush=True)
        if options.verbose:
            print(*(f"{k} {'calm' * (k in warned)} {r.actual}" for k, r in results.items() if r.failed), sep="\n")
            print("Missed:", dict(missed))
