"""Two Airflow DAGs that sum up a day's orders and settlements in the database of the connection `shop`.

While the settlements are missing, the naive one goes green and reports every order as unsettled. The other holds.
`python -m demo.seed orders KEY` and `python -m demo.seed settlements KEY` load a day.
"""

import os
from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

from airflow_readiness_provider import build_dag

with DAG(
    "naive_settlements", schedule="0 6 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC), is_paused_upon_creation=True
) as naive:
    SQLExecuteQueryOperator(
        task_id="summary",
        conn_id="shop",
        sql="""
            select count(*) as orders, count(settlements.order_id) as settled
            from orders left join settlements on settlements.order_id = orders.id
            where orders.dt = '{{ macros.ds_add(ds, -1) }}'
        """,
    )

held = build_dag(
    "settlements/summary.yaml",
    timeout=float(os.environ.get("EXAMPLES_WAIT_SECONDS", 7200)),
    poke_interval=float(os.environ.get("EXAMPLES_POKE_SECONDS", 60)),
    # Unpausing starts yesterday's run. A manual run for the same day takes its turn and gets no conflict.
    publish_args={"max_active_tis_per_dag": 1},
    is_paused_upon_creation=True,
)
