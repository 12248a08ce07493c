"""The flights example in an Airflow home: its files, a month of history, and five days that are run through Airflow."""

import shutil
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import track

import airflow_readiness_provider as readiness
from demo.landing import CONTRACTS, lay_out

DAYS = ("2013-02-07", "2013-02-08", "2013-02-12", "2013-02-21", "2013-03-10")
# What the warehouse already holds: the baselines, and the day that stands in for the blocked one.
HISTORY = ("2013-01-11..2013-02-06", "2013-02-09..2013-02-11", "2013-02-13..2013-02-20")


def lay_out_dags(home: Path, *, every_example: bool = False) -> Path:
    """Returns the flights contract's path."""
    path = lay_out(home / "dags" / "flights")
    if every_example:
        shutil.copytree(CONTRACTS.parent, home / "dags", dirs_exist_ok=True)
    else:
        shutil.copy(CONTRACTS.parent / "flights_daily.py", home / "dags")
    (home / "dags" / ".airflowignore").write_text("landing\nwarehouse\n")
    return path


def publish_history(path: Path, console: Console) -> None:
    readiness.publish(path.with_name("airports.yaml"))
    contract = readiness.Contract.load(path)
    days = [day for keys in HISTORY for day in contract.asset.partitioning.parse_range(keys)]
    for day in track(days, "Publishing a month of history", console=console, transient=True):
        readiness.publish(contract, day.key, past_deadline=True)


def run_days(home: Path, environment: dict[str, str], console: Console) -> None:
    log = home / "demo.log"
    with log.open("w") as output, console.status(f"Running {len(DAYS)} days through Airflow"):
        command = [sys.executable, "-m", "demo.runs", *DAYS]
        done = subprocess.run(command, env=environment, stdout=output, stderr=output, cwd=CONTRACTS.parents[1])
    if done.returncode:
        sys.exit(f"Airflow failed. Its log is {log}.")
