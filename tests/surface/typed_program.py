"""A user's program, for mypy to check and not to run. Each `type: ignore` marks a mistake that mypy must refuse."""

from datetime import date, timedelta
from pathlib import Path

import duckdb
from airflow.sdk import CronTriggerTimetable, task

from airflow_readiness_provider import (
    Asset,
    Contract,
    Dependency,
    FileFormat,
    Gate,
    Partitioning,
    QualityGates,
    Reported,
    Swap,
    build_dag,
    publish,
)
from airflow_readiness_provider.operators import PromoteOperator, PublishOperator, VerifyPinsOperator
from airflow_readiness_provider.sensors import ExternalIntervalSensor, ReadinessSensor, S3ReadinessSensor


def refresh(swap: Swap) -> None: ...


@task
def folder() -> str:
    return "s3://lake/events"


asset = Asset(id="a", owner="b", partitioning="day", store="s3://lake/a", sla="8h", on_publish=[refresh, "team:warm"])
inputs = [
    Dependency(name="x", path="in/{partition}", marker="_SUCCESS", format=FileFormat(null_values=["NA"])),
    Dependency(name="y", contract=Contract.load("y.yaml"), lookback=timedelta(days=2)),
    Dependency(name="z", type="kafka", topic="orders"),
]
gates = QualityGates(hard=[Gate(name="has_id", expression="null_count(id) = 0")], tolerances={"drift": 0.1})
contract = Contract(asset=asset, dependencies=inputs, quality_gates=gates, fallback={"max_age": "2d"})
build_dag(contract, deadline="8h", publish_args={"on_blocked": "skip"})

wait = ReadinessSensor(task_id="a", contract=Path("a.yaml"), partition="{{ ds }}", timeout=60, soft_fail=True)
files = S3ReadinessSensor(task_id="b", path=folder(), marker="_SUCCESS", partitioning=Partitioning(grain="hour"))
hourly = CronTriggerTimetable("0 * * * *", timezone="UTC")
ExternalIntervalSensor(task_id="c", external_dag_id="ingest", external_schedule=hourly, on_late="partial")
PublishOperator(task_id="d", contract=contract, inputs=wait.output, source=folder(), results=["dbt.json", folder()])
PublishOperator(task_id="e", contract=contract, source={"conn_id": "db", "table": "t"}, partition=[date.today()])
VerifyPinsOperator(task_id="f", inputs=[wait.output, files.output])
publish(contract, date.today(), frame=duckdb.sql("select 1"), results=lambda staged: [Reported(source="a", name="b")])
publish(contract, "2025-09-13", source=Path("a.csv"), results=[Reported(source="a", name="b", passed=True), "a.json"])

Dependency(name="x", path="in/{partition}", markr="_SUCCESS")  # type: ignore[call-overload]
Dependency(name="x", path="in/{partition}", marker=True)  # type: ignore[call-overload]
Asset(id="a", owner="b", partitioning="day", store="a", on_publish=[3])  # type: ignore[list-item]
PublishOperator(task_id="g", contract=contract, inputs=wait)  # type: ignore[arg-type]
PromoteOperator(task_id="h", contract=contract, partition=20250913)  # type: ignore[arg-type]
S3ReadinessSensor(task_id="i", path="a", on_late="prev")  # type: ignore[arg-type]
ExternalIntervalSensor(task_id="j", external_dag_id="a", external_schedule=timedelta(1))  # type: ignore[arg-type]
publish(contract, frame=[{"id": 1}])  # type: ignore[arg-type]
