"""One whole publish of a Parquet file, or a bare copy of it, with the process's peak memory."""

import json
import os
import sys
import tempfile
import time

import duckdb

from airflow_readiness_provider import publish
from benchmarks.gates.ours import DAY, contract
from benchmarks.gates.workload import peak_mb


def publish_file(path, folder):
    outcome = publish(contract(f"{folder}/store"), DAY, source={"path": path, "whole": True})
    return {"status": outcome.status, "gates": outcome.seconds["gates"]}


def copy_file(path, folder):
    """Read, write and sync, which is the least that staging a version can cost."""
    duckdb.connect().read_parquet(path).write_parquet(f"{folder}/copy.parquet")
    with open(f"{folder}/copy.parquet", "rb") as file:
        os.fsync(file.fileno())
    return {}


path, warm_up, mode = sys.argv[1:4]
for file in (warm_up, path):
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        started = time.perf_counter()
        found = (publish_file if mode == "publish" else copy_file)(file, folder)
        found["seconds"] = time.perf_counter() - started
print(json.dumps(found | {"peak_mb": peak_mb()}))
