"""A DAG whose sensors each defer on one type of input, for whichever release is imported.

The inputs are the same to the byte and the second each time, so the pins of one release hold under another.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from airflow.models.dagrun import DagRun
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseOperator, CronTriggerTimetable, chain, get_current_context
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_readiness_provider import publish
from airflow_readiness_provider.operators import PublishOperator
from airflow_readiness_provider.sensors import (
    ExternalIntervalSensor,
    ReadinessSensor,
    S3ReadinessSensor,
    SqlReadinessSensor,
)
from tests.surface.facts import DAY, attributes, shape

MIDNIGHT = datetime(2025, 9, 14, tzinfo=UTC)
SENSORS = ("files", "table", "runs", "published", "contract")
STATES = dict.fromkeys((*SENSORS, "publish"), "success") | {"late": "skipped"}
CONTROL = "select dt as partition_key, state, version, row_count from loads where dt = :partition"
GATES = {"hard": [{"name": "has_id", "expression": "null_count(id) = 0"}]}
PRICES = {"name": "prices", "contract": "prices.yaml"}
INPUTS = {
    "prices": [],
    "priced": [PRICES],
    "report": [
        {"name": "refunds", "path": "refunds/{partition}", "manifest": "_manifest.json", "format": {"delimiter": ";"}},
        {"name": "orders", "conn_id": "surface", "table": "orders", "partition_column": "dt", "control": CONTROL},
        {"name": "ingest", "external_dag_id": "surface_ingest", "external_schedule": "@daily"},
        PRICES,
    ],
}


@dataclass
class Waits:
    """`store` is the published input as a release wrote it. Without one, the imported release publishes it."""

    airflow: object
    folder: Path
    store: Path | None = None
    deferrals: dict = field(default_factory=dict)
    alerts: list = field(default_factory=list)

    def __post_init__(self):
        for name, inputs in INPUTS.items():
            asset = {"id": f"surface.{name}", "owner": "data", "partitioning": "day", "store": f"store/{name}"}
            if name == "report":
                asset["sql"] = "select * from refunds join orders using (id) join prices using (id)"
            self._write(f"{name}.yaml", json.dumps({"asset": asset, "dependencies": inputs, "quality_gates": GATES}))
        self._sql("create table orders (id integer, dt text); create table loads (dt, state, version, row_count)")
        with DAG("surface_ingest", schedule="@daily", start_date=datetime(2025, 1, 1, tzinfo=UTC)) as ingest:
            EmptyOperator(task_id="load")
        self.airflow.run(ingest, MIDNIGHT)
        self._set_ingest("running")

    def land(self, sensor):
        """Make the input that this sensor waits for complete."""
        if sensor == "files":
            self._write(f"events/{DAY}/part-0.csv", "id\n1\n2\n")
            self._write(f"events/{DAY}/_SUCCESS", "")
        elif sensor == "table":
            self._sql(f"insert into orders values (1, '{DAY}'), (2, '{DAY}')")
            self._sql(f"insert into loads values ('{DAY}', 'COMPLETE', 'v1', 2)")
        elif sensor == "runs":
            self._set_ingest("success")
        elif sensor == "published" and self.store:
            shutil.copytree(self.store, self.folder / "store/prices")
        elif sensor == "published":
            publish(self.folder / "prices.yaml", DAY, source=self._write(f"{DAY}.csv", "id,price\n1,5\n2,7\n"))
        else:
            self._write(f"refunds/{DAY}/part-0.csv", "id;refund\n1;3\n2;4\n")
            manifest = {"partition": DAY, "state": "COMPLETE", "version": "v1", "rows": 2}
            self._write(f"refunds/{DAY}/_manifest.json", json.dumps(manifest))

    @contextmanager
    def connected(self):
        connection = json.dumps({"conn_type": "sqlite", "host": str(self.folder / "shop.db")})
        with patch.dict(os.environ, AIRFLOW_CONN_SURFACE=connection):
            yield

    def run(self, swap=None):
        """Run the sensors and a publish. `swap` may give the trigger and the method that a sensor defers with."""
        defer, resume = BaseOperator.defer, BaseOperator.resume_execution

        def defer_and_land(task, *, trigger, method_name, **others):
            assert task.task_id not in self.deferrals, "The trigger woke the task too soon."
            classpath, kwargs = trigger.serialize()
            state = get_current_context()["task_state_store"].get("readiness_wait")
            stored = {"classpath": classpath, "kwargs": kwargs, "method": method_name, "state": state}
            self.deferrals[task.task_id] = stored
            self.land(task.task_id)
            if swap:
                trigger, method_name = swap(task.task_id)
            defer(task, trigger=trigger, method_name=method_name, **others)

        def note_event(task, next_method, next_kwargs, context):
            self.deferrals[task.task_id]["event"] = next_kwargs["event"]
            return resume(task, next_method, next_kwargs, context)

        with self.airflow.dag(default_args={"timeout": 20, "poke_interval": 0.1}) as dag:
            chain(*self._tasks())
        with self.connected(), patch.multiple(BaseOperator, defer=defer_and_land, resume_execution=note_event):
            return self.airflow.run(dag)

    def facts(self, run):
        """The keys of the XComs, of the asset event, of an alert, and of what a deferred task keeps."""
        for name in (*SENSORS, "publish"):
            yield from shape(run.xcom(name), f"XCom of {name}")
        yield from (f"XCom of files under {key}" for key in run.xcom("files") if run.xcom("files", key) is not None)
        yield from shape(run.events, "asset events")
        yield from attributes(self.alerts, "on_alert")
        for each in self.deferrals.values():
            yield from shape(each["state"], "state of a wait")
            yield from shape(each["event"], "trigger event")

    def _tasks(self):
        path, report = f"{self.folder}/events/{{partition}}", self.folder / "report.yaml"
        yield S3ReadinessSensor(task_id="files", path=path, marker="_SUCCESS", on_late="previous", max_age="2d")
        yield SqlReadinessSensor(
            task_id="table", conn_id="surface", table="orders", partition_column="dt", condition="row_count > 1"
        )
        daily = CronTriggerTimetable("0 0 * * *", timezone="UTC")
        yield ExternalIntervalSensor(
            task_id="runs", external_dag_id="surface_ingest", external_schedule=daily, partitioning="day"
        )
        yield ReadinessSensor(task_id="published", contract=self.folder / "priced.yaml")
        yield (wait := ReadinessSensor(task_id="contract", contract=report))
        yield PublishOperator(task_id="publish", contract=report, inputs=wait.output)
        late = {"timeout": 0, "soft_fail": True, "on_alert": lambda context: self.alerts.append(context["alert"])}
        yield S3ReadinessSensor(task_id="late", path=path, marker="_NEVER", **late)

    def _write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (MIDNIGHT.timestamp(),) * 2)
        return path

    def _sql(self, script):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database:
            database.executescript(script)

    def _set_ingest(self, state):
        with create_session() as session:
            session.execute(update(DagRun).filter_by(dag_id="surface_ingest").values(state=state))
