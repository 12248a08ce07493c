"""What the OpenLineage provider's own listener sends for a publish."""

import json
import os
import subprocess
import sys

from openlineage.client.serde import Serde

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.runtime.lineage import lineage_of
from tests.support.demo_run import ROOT
from tests.support.project import DAY, ORDERS, orders

# The listener is set up once in a process, and the other tests run without it.
RUNS = """
import sys
from airflow.utils.db import initdb
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow_readiness_provider.operators import PublishOperator
from tests.support.inline import InlineAirflow

initdb()
DagBundlesManager().sync_bundles_to_db()
airflow = InlineAirflow()
with airflow.dag() as dag:
    for day in ("12", "13"):
        PublishOperator(task_id=f"day_{day}", contract=sys.argv[1], partition=f"2025-09-{day}")
airflow.run(dag)
"""


def test_events_name_the_versions_and_the_gates_results(project):
    soft = ["row_count > 100", "within_band(row_count, 'recent', 0.1)"]
    contract = project.contract("row_count > 2", soft=soft, dependencies=[ORDERS])
    project.land(orders(1), "2025-09-12")
    project.land(orders(3), version="load-7")
    events = project.root / "events.jsonl"
    settings = {
        "AIRFLOW_HOME": str(project.write("airflow/dags/.keep", "").parents[1]),
        "AIRFLOW__OPENLINEAGE__DISABLED": "false",
        "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": "file", "log_file_path": str(events), "append": True}),
    }
    command = [sys.executable, "-c", RUNS, contract.file]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr[-3000:]
    sent = {(each["job"]["name"][-6:], each["eventType"]): each for each in map(json.loads, events.open())}

    (read, tested), (written,) = sent["day_13", "COMPLETE"]["inputs"], sent["day_13", "COMPLETE"]["outputs"]
    assert (read["namespace"], read["name"]) == ("file", str(project.root / "landing/orders"))
    assert read["facets"]["version"]["datasetVersion"] == "load-7"
    assert read["inputFacets"]["subset"]["inputCondition"]["partitions"][0]["identifier"] == DAY
    assert written["facets"]["version"]["datasetVersion"] == status(contract, DAY).serving.version
    assert written["outputFacets"]["outputStatistics"]["rowCount"] == 3
    assert (tested["name"], tested["inputFacets"]["dataQualityMetrics"]["rowCount"]) == (written["name"], 3)
    assert results(tested) == [
        ("g0", True, "pass", "error"),
        ("s0", False, "fail", "warn"),
        ("s1", False, "skip", "warn"),
    ]

    (_, tested), (rejected,) = sent["day_12", "FAIL"]["inputs"], sent["day_12", "FAIL"]["outputs"]
    assert ("version" in rejected["facets"], results(tested)[0]) == (False, ("g0", False, "fail", "error"))


def results(dataset):
    listed = dataset["inputFacets"]["dataQualityAssertions"]["assertions"]
    return [(each["name"], each["success"], each["status"], each["severity"]) for each in listed]


def test_any_client_serializes_the_facets_and_the_results_are_on_an_input(project):
    project.land(orders(3), version="load-7")
    contract = project.contract("row_count > 2", soft=["row_count > 100"], dependencies=[ORDERS])
    outcome = publish(contract, DAY)
    found = lineage_of(contract, [outcome])
    read, tested, written = map(Serde.to_dict, (*found.inputs, *found.outputs))
    assert [each["facets"]["version"]["datasetVersion"] for each in (read, written)] == ["load-7", outcome.version]
    listed = tested["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert [(each["assertion"], each["success"]) for each in listed] == [("g0", True), ("s0", False)]
    assert (tested["name"], list(written["facets"])) == (written["name"], ["version"])


def test_tables_and_prefixes_have_the_names_that_other_producers_give_them(project, database, bucket):
    project.land(orders(3))
    publish(
        project.contract(dependencies=[ORDERS], asset={"store": {"path": f"s3://{bucket}/a/b", "conn_id": "lake"}}), DAY
    )
    store = {"conn_id": "warehouse", "table": "report"}
    report = project.contract(
        name="report", dependencies=[{"name": "daily", "contract": "daily.yaml"}], asset={"store": store}
    )
    found = lineage_of(report, [publish(report, DAY)])
    assert [(each.namespace, each.name) for each in (found.inputs[0], *found.outputs)] == [
        (f"s3://{bucket}", "a/b"),
        (f"postgres://127.0.0.1:{database.port}", f"{database.database}.public.report"),
    ]
