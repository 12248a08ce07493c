"""A real scheduler and triggerer of whichever Airflow is installed, watched through its database.

Each version has another API, but these few tables are alike in all.
"""

import json
import subprocess
import sys
from contextlib import contextmanager

import psycopg
from psycopg.rows import dict_row

from airflow_readiness_provider.compat.version import AIRFLOW, HAS_API_SERVER
from tests.support import cluster
from tests.support.processes import is_listening, until


class Scheduler(cluster.Cluster):
    def __init__(self, home, database, settings):
        address = database.url.replace("postgresql:", "postgresql+psycopg2:")
        options = {"DATABASE__SQL_ALCHEMY_CONN": address, "CORE__EXECUTOR": "LocalExecutor"}
        if AIRFLOW < (3,):
            options |= {"SCHEDULER__MIN_FILE_PROCESS_INTERVAL": 3600, "SCHEDULER__JOB_HEARTBEAT_SEC": 1}
        super().__init__(home, options | settings)
        self.database = database
        del self.env["AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS"]

    def command(self, *arguments, program=cluster.AIRFLOW):
        command = [program, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, f"{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done.stdout

    def python(self, code):
        return self.command("-c", code, program=sys.executable)

    def rows(self, sql, *values):
        with psycopg.connect(self.database.url, row_factory=dict_row) as connection:
            return connection.execute(sql, values).fetchall()

    def add_connection(self, conn_id, connection):
        fields = json.loads(connection)
        fields |= {"conn_id": conn_id, "extra": json.dumps(fields.get("extra", {}))}
        fields |= {"is_encrypted": False, "is_extra_encrypted": False}
        marks = ", ".join(["%s"] * len(fields))
        self.rows(f"insert into connection ({', '.join(fields)}) values ({marks}) returning id", *fields.values())

    def runs(self, dag_id):
        return self.rows("select * from dag_run where dag_id = %s", dag_id)

    def tasks(self, dag_id, run_id, task_id):
        """Those of all runs, since most DAGs here have one."""
        assert not (errors := self.rows("select stacktrace from import_error")), errors[0]["stacktrace"]
        return self.rows("select * from task_instance where dag_id = %s and task_id = %s", dag_id, task_id)

    def reached(self, dag_id, task_id, state):
        return self.wait_for(dag_id, None, task_id, state)

    def result(self, dag_id, task_id):
        """The XCom of a task, once it has succeeded."""
        self.reached(dag_id, task_id, "success")
        (value,) = self.xcoms(dag_id, task_id)
        return value

    def xcoms(self, dag_id, task_id):
        query = "select value from xcom where dag_id = %s and task_id = %s and key = 'return_value'"
        values = (each["value"] for each in self.rows(query, dag_id, task_id))
        return [json.loads(value) if isinstance(value, bytes) else value for value in values]

    def events(self, dag_id):
        table = "asset_event" if AIRFLOW >= (3,) else "dataset_event"
        return [each["extra"] for each in self.rows(f"select extra from {table} where source_dag_id = %s", dag_id)]

    @contextmanager
    def running(self):
        try:
            if HAS_API_SERVER:
                self.start("api-server")
                self.start("dag-processor")
                until(lambda: is_listening(self.port), lambda: (self.home / "api-server.log").read_text()[-2000:], 240)
            self.start("scheduler")
            self.start("triggerer")
            yield self
        finally:
            for component in list(self.processes):
                self.kill(component)
