"""Runs the example DAG through Airflow on five days of real flights, then shows what happened and why."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

import airflow_readiness_provider as readiness
from airflow_readiness_provider.api import open_asset
from demo.landing import CONTRACTS, lay_out

DAYS = ("2013-02-07", "2013-02-08", "2013-02-12", "2013-02-21", "2013-03-10")
# What the warehouse already holds: the baselines, and the day that stands in for the blocked one.
HISTORY = ("2013-01-11..2013-02-06", "2013-02-09..2013-02-11")
_COLOURS = {"normal": "green", "warning": "yellow", "degraded": "dark_orange"}


def environment(home: Path) -> dict[str, str]:
    """Airflow's settings for the demo. Those of an Airflow that the user already has are left out."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return kept | {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "FLIGHTS_WAIT_SECONDS": "4"}


def prepare(home: Path, console: Console) -> readiness.Contract:
    if home.exists() and any(home.iterdir()) and not (home / "demo.log").exists():
        sys.exit(f"{home} holds something other than an earlier demo. Name an empty folder.")
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    (home / "demo.log").touch()
    path = lay_out(home / "dags" / "flights")
    shutil.copy(CONTRACTS.parent / "flights_daily.py", home / "dags")
    (home / "dags" / ".airflowignore").write_text("landing\nwarehouse\n")
    readiness.publish(path.with_name("airports.yaml"))
    contract = readiness.Contract.load(path)
    days = [day for keys in HISTORY for day in contract.asset.partitioning.parse_range(keys)]
    for day in track(days, "Publishing a month of history", console=console, transient=True):
        readiness.publish(contract, day.key, past_deadline=True)
    return contract


def run_airflow(home: Path, console: Console) -> None:
    log = home / "demo.log"
    with log.open("w") as output, console.status(f"Running {len(DAYS)} days through Airflow"):
        command = [sys.executable, "-m", "demo.runs", *DAYS]
        done = subprocess.run(command, env=environment(home), stdout=output, stderr=output, cwd=CONTRACTS.parents[1])
    if done.returncode:
        sys.exit(f"Airflow failed. Its log is {log}.")


def summary(contract: readiness.Contract) -> Table:
    """Everything in the table is read back from the ledger."""
    table = Table("Day", "Weather", "Outcome", "Readers get", "Why", show_lines=True)
    context = open_asset(contract)
    for day in DAYS:
        entry, status = context.log(contract.asset.partitioning.parse(day)).head(), readiness.status(contract, day)
        if entry is None or entry.content is None or status.serving is None:
            sys.exit(f"{day} was not built: {status.message} See demo.log.")
        weather = next(pin for pin in entry.pins if pin.input == "weather")
        hours = f"{len(weather.snapshots)} of {len(weather.snapshots) + len(weather.missing)} hours"
        why = [f"The sensor waited for weather hour {key}, which never came." for key in weather.missing]
        for result in (each for each in entry.results if each.failed):
            example = next(iter(result.samples[0].items())) if result.samples else None
            why.append(result.describe() + (f"; for instance {example[0]} = {example[1]:,.0f}." if example else "."))
        outcome = "blocked" if entry.kind == "rejected" else f"{entry.kind}, {entry.content.rows} rows"
        serving = Text(f"{status.serving.partition}, {status.state}", _COLOURS[status.state])
        table.add_row(day, hours, outcome, serving, Text(" ".join(why) or "No gate failed."))
    return table


def main() -> None:
    home, console = (
        Path(sys.argv[1] if sys.argv[1:] else ".demo").absolute(),
        Console(width=None if sys.stdout.isatty() else 150),
    )
    contract = prepare(home, console)
    run_airflow(home, console)
    console.print(summary(contract))
    path = os.path.relpath(contract.file or "")
    console.print(f"Look closer: .venv/bin/readiness status {path} -p 2013-02-07..2013-02-12", soft_wrap=True)


if __name__ == "__main__":
    main()
