"""An Airflow DAG whose build, gates and swap all run on Trino, from one Iceberg table into another.

It needs the extra `trino`, the Trino connection `lakehouse`, and the AWS connection `lake` for its ledger.
"""

from airflow_readiness_provider import build_dag

dag = build_dag(
    "lakehouse/sessions_daily.yaml",
    timeout=4 * 3600,
    publish_args={"max_active_tis_per_dag": 1},
    is_paused_upon_creation=True,
)
