"""An Airflow DAG that loads a day of events from S3, with no contract.

On time, it loads them. Late, it waits until three hours after the day's end. Later than that, it loads the newest
complete day of the two before, and raises an alert. `python -m demo.seed events KEY` lands a day.
"""

import logging
import os
from datetime import UTC, datetime

from airflow.sdk import DAG, task

from airflow_readiness_provider.operators import VerifyPinsOperator
from airflow_readiness_provider.sensors import S3ReadinessSensor

BUCKET = os.environ.get("EXAMPLES_BUCKET", "lake")
POKE_SECONDS = float(os.environ.get("EXAMPLES_POKE_SECONDS", 60))


def page(context):
    """Any Airflow notifier can take this function's place."""
    logging.getLogger("airflow.task").warning("Paging the person on call: %s", context["alert"].title)


with DAG(
    "late_events", schedule="0 1 * * *", start_date=datetime(2025, 1, 1, tzinfo=UTC), is_paused_upon_creation=True
) as dag:
    events = S3ReadinessSensor(
        task_id="events",
        path=f"s3://{BUCKET}/events/dt={{partition}}",
        marker="_SUCCESS",
        aws_conn_id="lake",
        poke_interval=POKE_SECONDS,
        deadline="3h",
        on_late="previous",
        max_age="2d",
        on_alert=page,
    )

    @task
    def load(location, degraded):
        """Stands for an outside job, such as Spark, which needs only a location."""
        return f"loaded {location}" + (" in place of the day that is late" if degraded else "")

    loaded = load(events.output["location"], events.output["degraded"])
    loaded >> VerifyPinsOperator(task_id="verify", inputs=events.output)
