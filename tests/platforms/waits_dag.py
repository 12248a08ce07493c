"""The DAGs of test_scheduled.py, which every supported Airflow must run. Most have one scheduled run."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow_readiness_provider import Partitioning, build_dag
from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.dag import PartitionsOperator
from airflow_readiness_provider.operators import CleanupOperator, SweepOperator
from airflow_readiness_provider.sensors import ExternalIntervalSensor, S3ReadinessSensor, SqlReadinessSensor

if AIRFLOW >= (3,):
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sdk import DAG, Asset, get_current_context, task
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.python import get_current_context
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator

HERE = Path(__file__).parent
EVENTS = {"path": os.environ["EVENTS"], "manifest": "_manifest.json", "aws_conn_id": "lake", "poke_interval": 1}
# The run at 06:00 on the 14th, whose logical date is a day earlier on Airflow 2.
LOGICAL = datetime(2025, 9, 14 if AIRFLOW >= (3,) else 13, 6, tzinfo=UTC)
ONE_RUN = {"schedule": "0 6 * * *", "start_date": LOGICAL, "end_date": LOGICAL, "catchup": True}


class FailsOnce(S3ReadinessSensor):
    def defer(self, **arguments):
        if get_current_context()["ti"].try_number == 1:
            raise ConnectionError("The worker lost its network.")
        super().defer(**arguments)


with DAG("consumer", schedule=[Asset("mart.orders")], start_date=LOGICAL, catchup=False) as consumer:

    @task.publish(contract=HERE / "totals.yaml")
    def total(orders):
        return orders.aggregate("count(*) as id")

    sweep = SweepOperator(task_id="sweep", contracts=HERE / "totals.yaml")
    total() >> sweep >> CleanupOperator(task_id="cleanup", contracts=HERE / "totals.yaml")

with DAG("waits", **ONE_RUN) as waits:
    late = EVENTS | {"path": f"{EVENTS['path']}/never"}
    FailsOnce(task_id="retried", timeout=25, retries=3, retry_delay=timedelta(0), **late)
    S3ReadinessSensor(task_id="events", **EVENTS)
    S3ReadinessSensor(
        task_id="fallback",
        timeout=8,
        mode="reschedule",
        on_late="previous",
        max_age="1d",
        offset=-1,
        **EVENTS | {"poke_interval": 8},
    )
    table = SqlReadinessSensor(
        task_id="table",
        conn_id="warehouse",
        table="loads",
        partition_column="dt",
        condition="row_count > 0",
        poke_interval=1,
    )
    upstream = {"external_dag_id": "mart.orders", "external_schedule": "0 6 * * *", "poke_interval": 1}
    ExternalIntervalSensor(task_id="run", **upstream)
    ExternalIntervalSensor(task_id="group", external_task_group_id="partition", **upstream)
    ExternalIntervalSensor(task_id="by_asset", external_dag_id="consumer", poke_interval=1)
    again = TriggerDagRunOperator(task_id="again", trigger_dag_id="hourly", logical_date="2025-09-14T06:30:00+00:00")
    hour = {"partitioning": "hour", "partition": "2025-09-14T05", "poke_interval": 1}
    table >> again >> ExternalIntervalSensor(task_id="rerun", external_dag_id="hourly", **hour)
    BashOperator(
        task_id="command",
        bash_command='"$READINESS" gc "$CONTRACT"; echo "code $?"',
        env={"CONTRACT": str(HERE / "totals.yaml")},
        append_env=True,
    )

# The test fails the run for 05:00 to 06:00.
FOUR_HOURS = {"start_date": datetime(2025, 9, 14, 4, tzinfo=UTC), "end_date": datetime(2025, 9, 14, 7, tzinfo=UTC)}
with DAG("hourly", schedule="@hourly", catchup=True, **FOUR_HOURS) as hourly:
    EmptyOperator(task_id="work")

# The follower's first run waits for the data, so the second and the third event find its next run queued.
with DAG("burst", **ONE_RUN) as burst:

    @task(outlets=[Asset("burst")])
    def emit(key, outlet_events=None):
        outlet_events[Asset("burst")].extra = {"partitions": [key]}

    emit("2025-09-01") >> emit("2025-09-02") >> emit("2025-09-03")

with DAG("follower", schedule=[Asset("burst")], start_date=LOGICAL, catchup=False, max_active_runs=1) as follower:
    PartitionsOperator(task_id="partitions", partitioning=Partitioning(grain="day"))
    S3ReadinessSensor(task_id="hold", partitioning="day", partition="2025-09-13", **EVENTS)

history = build_dag(HERE / "orders.yaml", dag_id="history", is_paused_upon_creation=True)
