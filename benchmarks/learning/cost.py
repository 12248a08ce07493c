"""What `anomaly_count()` costs on a tall table, and on a wide one."""

import statistics
import sys
import time
from datetime import date, timedelta
from unittest import mock

import duckdb

from airflow_readiness_provider import publish
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.engine import shortcuts
from benchmarks.gates import ours, workload
from benchmarks.learning.assets import contract

ROWS, HISTORY = 10_000_000, 8
WIDE_COLUMNS, WIDE_ROWS = 1000, 5000


def days(count):
    return [str(date.fromisoformat(ours.DAY) - timedelta(days=back)) for back in range(count)][::-1]


def published(loaded, key, path):
    """The gate's result, and the partition's ledger entry."""
    outcome, context = publish(loaded, key, source={"path": str(path), "whole": True}), open_asset(loaded)
    return outcome.checks[0], context.log(context.partition(key)).live()


def plain_query(path):
    with mock.patch.object(shortcuts, "MIN_ROWS", sys.maxsize):
        started = time.perf_counter()
        assert all(ours.run(str(path)))
        return time.perf_counter() - started


def tall(folder, options):
    print(
        "| Key | `anomaly_count()`, s | 20 gates as a plain query, s | Times | Ledger entry, KB |\n" + "|---" * 5 + "|"
    )
    for key in ("integer", "uuid"):
        path, loaded = folder / f"{key}.parquet", contract(folder / key, "anomaly_count() = 0", options, zone="UTC")
        duckdb.sql(workload.rows_query(ROWS, key)).write_parquet(str(path))
        # The rows' times are those of the last day, so no day has any from before it.
        found = [published(loaded, day, path) for day in days(HISTORY + 2)][-3:]
        assert [result.status for result, _ in found] == ["PASS"] * 3, found
        own = statistics.median(entry.seconds["gates"] for _, entry in found)
        plain = statistics.median(plain_query(path) for _ in range(3))
        size = len(found[-1][1].model_dump_json()) / 1000
        print(f"| {key} | {own:.2f} | {plain:.2f} | {own / plain:.2f} | {size:.1f} |", flush=True)


def wide(folder, options):
    """On the last day, one column changes its unit."""
    kinds = ["(h % 1000)::int", "h % 100000 / 100", "'c' || h % 8", "'AB-' || h % 100000", "nullif(h % 20, 0)::int"]
    loaded, path, keys = contract(folder / "store", "anomaly_count() = 0", options), folder / "wide.parquet", days(21)
    print("| Day | Gates, s | Ledger entry, KB | Result |\n|---|---|---|---|")
    for number, day in enumerate(keys):
        values = [kinds[c % len(kinds)].replace("h %", f"hash(hash(i, {c}, {number})) %") for c in range(WIDE_COLUMNS)]
        values[501] += " * 100" if day == keys[-1] else ""
        columns = ", ".join(f"{value} as c{c}" for c, value in enumerate(values))
        duckdb.sql(f"select {columns} from range({WIDE_ROWS}) numbers(i)").write_parquet(str(path))
        result, entry = published(loaded, day, path)
        size = len(entry.model_dump_json()) / 1000
        print(f"| {number + 1} | {entry.seconds['gates']:.1f} | {size:.0f} | {result.actual} |", flush=True)
