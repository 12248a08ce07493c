"""Two Airflow DAGs: an hourly one in UTC, and a daily one that needs the 23, 24 or 25 runs of a New York day.

A backfill of `hourly_ingest` over a day provides them.
"""

import os

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task

from airflow_readiness_provider.sensors import ExternalIntervalSensor

with DAG(
    "hourly_ingest", schedule="@hourly", start_date=pendulum.datetime(2025, 1, 1), is_paused_upon_creation=True
) as hourly:
    EmptyOperator(task_id="ingest")

with DAG(
    "daily_rollup",
    schedule="0 6 * * *",
    start_date=pendulum.datetime(2025, 1, 1, tz="America/New_York"),
    is_paused_upon_creation=True,
) as daily:
    hours = ExternalIntervalSensor(
        task_id="hours",
        external_dag_id="hourly_ingest",
        external_schedule="@hourly",
        external_timezone="UTC",
        partitioning={"grain": "day", "timezone": "America/New_York"},
        poke_interval=float(os.environ.get("EXAMPLES_POKE_SECONDS", 60)),
        timeout=7200,
    )

    @task
    def roll_up(day, runs):
        return f"{day} from {len(runs)} hourly runs"

    roll_up(hours.output["partition"], hours.output["locations"])
