"""Benchmarks of twenty gates: python -m benchmarks.gates WHAT

peers     the gates on one Parquet file, beside other tools
scale     whole publishes by source= of 10M and 100M rows, beside a bare copy
jobs      publishes of a job's files, beside their gates alone and a rewrite
memory    the same, with ten times the rows and with up to 10,000 files
traffic   the bytes that such a publish moves to and from S3
postgres  the gates in PostgreSQL, beside dbt's tests

Each peer is installed into its own environment. Data and environments stay in --folder for the next run.
"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.gates import jobs, postgres, workload
from benchmarks.gates.files import data

ROOT = Path(__file__).parents[2]
PEERS = {
    "Soda 4.28 on DuckDB": ("peer_soda", ["soda-duckdb==4.28.0", "duckdb==2.0.1"]),
    "Airflow's SQL checks on DuckDB": (
        "peer_airflow",
        ["apache-airflow==3.3.2", "apache-airflow-providers-common-sql==3.2.0", "duckdb==2.0.1"],
    ),
    "pandera 0.37 on Polars": ("peer_pandera", ["pandera[polars]==0.37.1", "polars==2.2.0"]),
    "Great Expectations 1.25 on pandas": (
        "peer_gx",
        ["great-expectations==1.25.0", "pandas==3.1.2", "pyarrow==27.0.0"],
    ),
}
QUIET = {"SODA_CORE_TELEMETRY_ENABLED": "false", "GX_ANALYTICS_ENABLED": "false"}


def environment(folder, module, requirements):
    home, uv = folder / module, Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, home], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", home, *requirements], check=True)
    return home / "bin" / "python"


def measure(python, module, path, key, *arguments):
    command = [python, "-m", f"benchmarks.gates.{module}", path, data(path.parent, 1000, key, faulty=True), *arguments]
    settings = os.environ | QUIET | {"AIRFLOW_HOME": str(path.parent / "airflow")}
    done = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{module} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def peers(folder, rows, keys):
    contenders = {
        "This package": (sys.executable, "ours"),
        "This package, one plain query": (sys.executable, "ours", "plain"),
    }
    contenders |= {name: (environment(folder, module, needs), module) for name, (module, needs) in PEERS.items()}
    print("| Key | Contender | Seconds | Peak MB | Times ours |\n|---|---|---|---|---|")
    for key in keys:
        ours = None
        for name, (python, module, *more) in contenders.items():
            found = measure(python, module, data(folder, rows, key), key, "1" if module == "peer_gx" else "3", *more)
            if (found["checks"], found["passed"], found["caught"]) != (workload.CHECKS, workload.CHECKS, 2):
                sys.exit(f"{name} did not make the same checks: {found}")
            ours = ours or found["seconds"]
            print(
                f"| {key} | {name} | {found['seconds']:.2f} | {found['peak_mb']:,.0f} | {found['seconds'] / ours:.1f} |"
            )


def scale(folder, rows, keys):
    print("| Key | Rows | Publish, s | Its gates, s | Peak MB | Bare copy, s |\n|---|---|---|---|---|---|")
    for key in keys:
        for count in (rows, rows * 10):
            path = data(folder, count, key)
            ours, copy = (measure(sys.executable, "whole_publish", path, key, mode) for mode in ("publish", "copy"))
            if ours["status"] != "published":
                sys.exit(f"The publish of {path} was {ours['status']}.")
            times = f"{ours['seconds']:.1f} | {ours['gates']:.2f}"
            print(f"| {key} | {count:,} | {times} | {ours['peak_mb']:,.0f} | {copy['seconds']:.1f} |")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("what", choices=["peers", "scale", "jobs", "memory", "traffic", "postgres"])
parser.add_argument("--rows", type=int, default=10_000_000)
parser.add_argument("--key", choices=["integer", "uuid"], action="append")
parser.add_argument("--store", choices=jobs.STORES, action="append", help="for jobs and memory")
parser.add_argument("--folder", type=Path, default=ROOT / ".venv" / "benchmarks")
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)
commands = {
    "peers": peers,
    "scale": scale,
    "jobs": partial(jobs.speed, stores=options.store or jobs.STORES),
    "memory": partial(jobs.memory, stores=options.store or jobs.STORES),
    "traffic": jobs.traffic,
    "postgres": postgres.compare,
}
commands[options.what](options.folder.absolute(), options.rows, options.key or ["integer", "uuid"])
