"""An Airflow DAG that looks after the settlements summary between its daily runs.

Every quarter of an hour it rebuilds what a restatement has made stale, alerts on missed SLAs, escalates alerts that
nobody has acknowledged, and emits the asset events for swaps that were made on the command line.
"""

from datetime import UTC, datetime
from pathlib import Path

from airflow.sdk import DAG

from airflow_readiness_provider.operators import SweepOperator

with DAG(
    "readiness_sweep",
    schedule="*/15 * * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    max_active_runs=1,
    is_paused_upon_creation=True,
) as dag:
    SweepOperator(task_id="sweep", contracts=Path(__file__).with_name("settlements"), lookback="7d", heal=True)
