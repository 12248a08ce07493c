"""An Airflow DAG from a contract: wait for a New York day's flights and weather, gate them, and publish."""

import os

from airflow_readiness_provider import build_dag

# The demo sets a few seconds, since the weather that it waits for has been missing since 2013.
WAIT_SECONDS = float(os.environ.get("FLIGHTS_WAIT_SECONDS", 7200))

dag = build_dag("flights/flights_daily.yaml", timeout=WAIT_SECONDS, poke_interval=min(60, WAIT_SECONDS / 4))
