"""An Airflow DAG that deletes the old versions of the settlements assets, once a night.

A replaced or rejected version is kept for 30 days, so a rollback can go back that far. A live one is never deleted.
"""

from datetime import UTC, datetime
from pathlib import Path

from airflow import DAG

from airflow_readiness_provider.operators import CleanupOperator

with DAG(
    "readiness_cleanup",
    schedule="0 3 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=True,
) as dag:
    CleanupOperator(task_id="cleanup", contracts=Path(__file__).with_name("settlements"), retention="30d")
