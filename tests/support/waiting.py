"""Inputs to wait for: objects on MinIO, another DAG's runs, and a way to act while a sensor waits."""

import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from airflow_readiness_provider.compat.version import AIRFLOW
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.check import InputRequirements, check
from tests.support.project import DAY, orders


def parquet(count):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(orders(count)) if count else pa.table({"id": []}), buffer := io.BytesIO())
    return buffer.getvalue()


def needs_of(*inputs, partitioning="day"):
    dependencies = tuple(Dependency(**{"name": f"input{index}"} | each) for index, each in enumerate(inputs))
    return InputRequirements(partitioning=Partitioning.model_validate(partitioning), dependencies=dependencies)


def report_on(*inputs, key=DAY, partitioning="day", wiring=None):
    needs = needs_of(*inputs, partitioning=partitioning)
    return check(needs, needs.partitioning.parse(key), wiring or Wiring(), datetime.now(UTC))


def outcome(report):
    """The verdict, and then every reason's code."""
    reasons = (reason for each in report.inputs for finding in each.findings for reason in finding.reasons)
    return " ".join([report.verdict, *(reason.code for reason in reasons)])


@dataclass
class Lake:
    """A bucket whose `events/dt=KEY` folders the connection `lake` reaches."""

    client: object
    bucket: str

    @property
    def path(self):
        return f"s3://{self.bucket}/events/dt={{partition}}"

    def input(self, **fields):
        proof = {} if "marker" in fields else {"manifest": "_manifest.json"}
        return {"path": self.path, "conn_id": "lake"} | proof | fields

    def put(self, name, content=b""):
        body = json.dumps(content).encode() if isinstance(content, dict) else content
        self.client.put_object(Bucket=self.bucket, Key=name, Body=body)

    def delete(self, name):
        self.client.delete_object(Bucket=self.bucket, Key=name)

    def land(self, key=DAY, count=80, **manifest):
        self.put(f"events/dt={key}/part-0.parquet", parquet(count))
        fields = {"partition": key, "state": "COMPLETE", "version": "v1", "rows": count} | manifest
        self.put(f"events/dt={key}/_manifest.json", {name: each for name, each in fields.items() if each is not ...})


@pytest.fixture
def lake(minio, bucket):
    return Lake(minio.client, bucket)


def dated(date):
    """A run's dates, under this Airflow's names."""
    return {"logical_date": date, "run_after": date} if AIRFLOW >= (3,) else {"execution_date": date}


def set_runs(dag_id, dates, state="success", **tasks):
    """Give a DAG that the inline Airflow knows a run in `state` at each logical date, with its tasks in `tasks`."""
    from airflow.models.dagrun import DagRun
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.utils import types
    from airflow.utils.session import create_session

    with create_session() as session:
        dag = SerializedDagModel.get_dag(dag_id, session=session)
        for date in dates:
            run_id = f"scheduled__{date.isoformat()}"
            run = next(iter(DagRun.find(dag_id=dag_id, run_id=run_id, session=session)), None) or dag.create_dagrun(
                run_id=run_id,
                data_interval=(date, date),
                run_type=types.DagRunType.SCHEDULED,
                state="running",
                session=session,
                **dated(date),
                **({"triggered_by": types.DagRunTriggeredByType.TEST} if AIRFLOW >= (3,) else {}),
            )
            run.state = state
            for task in run.get_task_instances(session=session) if tasks else ():
                given = tasks.get(task.task_id.rpartition(".")[2])
                task.state = given[task.map_index] if isinstance(given, list) else given


@pytest.fixture
def meanwhile(monkeypatch):
    """Append functions to it. Each time that a sensor has looked and must wait, the next one runs."""
    from airflow_readiness_provider.sensors.base import BaseReadinessSensor

    actions, pause = [], BaseReadinessSensor._pause

    def act_and_pause(self, *arguments):
        if actions:
            actions.pop(0)()
        pause(self, *arguments)

    monkeypatch.setattr(BaseReadinessSensor, "_pause", act_and_pause)
    return actions
