"""Runs the example DAG in this process for each given day, as the run of the morning after."""

import runpy
import sys
from pathlib import Path

import pendulum
from airflow import settings
from airflow.utils.db import initdb

initdb()
dag = runpy.run_path(str(Path(settings.DAGS_FOLDER) / "flights_daily.py"))["dag"]
for day in sys.argv[1:]:
    dag.test(logical_date=pendulum.parse(f"{day}T06:00", tz="America/New_York").add(days=1))
