"""Soda Core on DuckDB."""

import json
import tempfile

import duckdb
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

from benchmarks.gates import workload as w

checks = {name: [] for name in (*w.NOT_NULL, *w.RANGES)}
for name in w.NOT_NULL:
    checks[name].append({"missing": {}})
checks[w.KEY].append({"duplicate": {}})
for name, (low, high) in w.RANGES.items():
    checks[name].append({"invalid": {"valid_min": low, "valid_max": high}})
for name, values in w.SETS.items():
    checks[name].append({"invalid": {"valid_values": values}})
checks[w.PATTERN[0]].append({"invalid": {"valid_format": {"name": "pattern", "regex": w.PATTERN[1]}}})
checks[w.SUM].append({"aggregate": {"function": "sum", "threshold": {"must_be_greater_than": 0}}})
between = {"greater_than_or_equal": w.MEAN[1], "less_than_or_equal": w.MEAN[2]}
checks[w.MEAN[0]].append({"aggregate": {"function": "avg", "threshold": {"must_be_between": between}}})
CONTRACT = {
    "dataset": "files/main/orders",
    "columns": [{"name": name, "checks": listed} for name, listed in checks.items()],
    "checks": [{"row_count": {}}, {"failed_rows": {"expression": "{} < {}".format(*w.PAIR)}}],
}


def run(path):
    with duckdb.connect() as connection, tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        json.dump(CONTRACT, file)
        file.flush()
        connection.read_parquet(path).create_view("orders")
        source = DuckDBDataSource.from_existing_cursor(connection.cursor(), name="files")
        result = verify_contract_locally(data_sources=[source], contract_file_path=file.name)
        return [each.is_passed for each in result.contract_verification_results[0].check_results]


w.report(run)
