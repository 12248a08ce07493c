"""Runs the example DAG through Airflow on five days of real flights, then shows what happened and why."""

import os
import shutil
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

import airflow_readiness_provider as readiness
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.details import with_details
from demo.flights import DAYS, lay_out_dags, publish_history, run_days
from demo.ui import environment

_COLOURS = {"normal": "green", "warning": "yellow", "degraded": "dark_orange"}


def empty(home: Path) -> None:
    if home.exists() and any(home.iterdir()) and not (home / "demo.log").exists():
        sys.exit(f"{home} holds something other than an earlier demo. Name an empty folder.")
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    (home / "demo.log").touch()


def summary(contract: readiness.Contract) -> Table:
    """Everything in the table is read back from the ledger."""
    table = Table("Day", "Weather", "Outcome", "Readers get", "Why", show_lines=True)
    context = open_asset(contract)
    for day in DAYS:
        entry, status = context.log(contract.asset.partitioning.parse(day)).head(), readiness.status(contract, day)
        if entry is None or entry.content is None or status.serving is None:
            sys.exit(f"{day} was not built: {status.message} See demo.log.")
        entry = with_details(context, entry)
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
    home = Path(sys.argv[1] if sys.argv[1:] else ".demo").absolute()
    console = Console(width=None if sys.stdout.isatty() else 150)
    empty(home)
    path = lay_out_dags(home)
    publish_history(path, console)
    run_days(home, environment(home), console)
    console.print(summary(readiness.Contract.load(path)))
    status = f".venv/bin/readiness status {os.path.relpath(path)} -p 2013-02-07..2013-02-12"
    console.print(f"Look closer with `make ui`, or with: {status}", soft_wrap=True)


if __name__ == "__main__":
    main()
