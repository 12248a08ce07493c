"""The guide's DAGs for Delta and Iceberg inputs, in each mode, while commits come late, in pieces and twice."""

import runpy
from datetime import UTC, datetime, timedelta

import pytest

from airflow_readiness_provider import Contract, read, status
from airflow_readiness_provider.files.lakes import source
from airflow_readiness_provider.readiness.check import InputRequirements
from tests.support.feeds_of_tables import after_each_call
from tests.support.jobs import guide_blocks
from tests.support.lake_inputs import NEXT_DAY, events
from tests.support.project import DAY

MODES = {"poke": {"deferrable": False}, "reschedule": {"mode": "reschedule"}, "deferred": {"deferrable": True}}
QUICKLY = "timeout=120, poke_interval=0.05"


@pytest.mark.parametrize(("format", "mode"), [*(("delta", each) for each in MODES), ("iceberg", "deferred")])
def test_the_contracts_dag(airflow, project, producer, monkeypatch, format, mode):
    monkeypatch.chdir(project.root)
    table, ((text,), (code, _)) = (
        producer(format, s3=True),
        (guide_blocks("lake-inputs.md", each) for each in ("yaml", "python")),
    )
    text = text.replace("s3://lake/events", table.root)
    if format == "iceberg":
        text = text.replace("table_format: delta", "catalog: lake").replace(
            f"path: {table.root}", f"table: {table.name}"
        )
    contract = Contract.load(project.write("daily_events.yaml", text))
    code = code.replace('deadline="12h"', f"{QUICKLY}, sensor_args={MODES[mode]}")
    seen, report = [], InputRequirements.report

    def note(*arguments):
        found = report(*arguments)
        seen.append([reason.code for reason in found.findings[0].reasons])
        return found

    monkeypatch.setattr(InputRequirements, "report", note)
    left = after_each_call(
        monkeypatch,
        InputRequirements,
        "report",
        lambda: table.append(events(9, day=NEXT_DAY)),
        lambda: table.append(events(1, 2)),
        lambda: (table.append(events(3)), table.append(events(3))),
        lambda: monkeypatch.setattr(source, "utc_now", lambda: datetime.now(UTC) + timedelta(minutes=11)),
    )
    assert airflow.run(runpy.run_path(project.write("guide.py", code))["dag"]).run.state == "success"
    assert (left, seen[:2], ["not_quiet"] in seen) == ([], [["missing"]] * 2, True)
    assert sorted(read(contract, DAY).table["id"].to_pylist()) == [1, 2, 3]
    table.compact()
    assert not status(contract, DAY).stale
    table.append(events(4))
    assert status(contract, DAY).stale


def test_a_job_reads_the_pinned_version_and_verify_sees_what_came_later(airflow, project, producer, monkeypatch):
    table = producer("delta")
    table.append(events(1, 2))
    _, code = guide_blocks("lake-inputs.md", "python")
    code = code.replace("/data/lake/events", table.root).replace('deadline="12h"', QUICKLY)
    after_each_call(monkeypatch, InputRequirements, "report", lambda: table.append(events(3)))
    run = airflow.run(runpy.run_path(project.write("guide.py", code))["dag"])
    assert (run.xcom("count"), run.states["verify"]) == (2, "failed")
    assert run.xcom("wait")["location"] == f"delta:{table.root}#{DAY}@1"
