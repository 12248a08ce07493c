"""How long `readiness check` takes on local files, from start to exit, beside a Python that only starts."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from airflow_readiness_provider import publish
from demo.landing import lay_out


def seconds(*command):
    times = []
    for _ in range(7):
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


with tempfile.TemporaryDirectory() as folder:
    contract = lay_out(Path(folder))
    publish(contract.with_name("airports.yaml"))
    check = [Path(sys.executable).with_name("readiness"), "check", contract, "-p", "2013-02-07"]
    print(f"python, doing nothing: {seconds(sys.executable, '-c', ''):.2f} s")
    print(f"check, 25 CSV files: {seconds(*check):.2f} s")
    for part in Path(folder).glob("landing/weather/dt=2013-02-0[78]/*/*.csv"):
        duckdb.read_csv(str(part)).write_parquet(str(part.with_suffix(".parquet")))
        part.unlink()
        part.with_name("_SUCCESS").touch()
    print(f"check, 24 of them Parquet: {seconds(*check):.2f} s")
