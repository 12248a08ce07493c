"""Clean-up as a task."""

import runpy
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.errors import ContractError, StoreError
from airflow_readiness_provider.files.store import FileStore
from airflow_readiness_provider.operators import CleanupOperator, cleanup
from tests.support.project import DAY, orders

BEFORE = "2025-09-12"


def replaced(project, name):
    """An asset with two partitions, each with a live version and a replaced one."""
    contract = project.contract(name=name)
    for key in (BEFORE, DAY, BEFORE, DAY):
        publish(contract, key, frame=pa.Table.from_pylist(orders(2)))
    return contract


def stored(project, name):
    return [len(list((project.root / "warehouse" / name / "data" / key).iterdir())) for key in (BEFORE, DAY)]


@pytest.fixture
def expired(monkeypatch):
    """Gives the folder store snapshots, as Iceberg has them, and lists the calls that expire them."""
    calls = []

    class WithSnapshots(FileStore):
        def compact(self, key):
            pass

        def expire_snapshots(self, age):
            calls.append(self.asset.id)

    monkeypatch.setattr("airflow_readiness_provider.files.settings.FileStore", WithSnapshots)
    return calls


def test_it_deletes_what_is_past_the_retention_and_emits_no_event(airflow, project, monkeypatch, expired):
    contract = replaced(project, "a")
    publish(contract, DAY, frame=pa.Table.from_pylist(orders(1)), shadow=True)
    monkeypatch.setattr(cleanup, "MAX_LISTED", 1)
    with airflow.dag() as dag:
        now = {"contracts": project.root, "retention": timedelta(0)}
        (
            CleanupOperator(task_id="default", contracts=contract)
            >> CleanupOperator(task_id="dry", dry_run=True, shadows=True, expire_snapshots=True, **now)
            >> CleanupOperator(task_id="real", **now)
        )
    run = airflow.run(dag)
    assert [run.xcom(each)["versions"] for each in ("default", "dry", "real")] == [0, 3, 2]
    [listed] = run.xcom("real")["collected"]
    assert (listed["asset_id"], listed["partition"], listed["role"]) == ("mart.a", BEFORE, "replaced")
    assert (stored(project, "a"), read(contract, DAY).table.num_rows) == ([1, 2], 2)
    assert (run.events, expired) == ([], [])


def test_it_goes_on_past_a_failing_partition_and_a_failing_asset(airflow, project, expired):
    contracts = [replaced(project, name) for name in "abc"]
    max((project.root / "warehouse/a/ledger" / BEFORE).glob("0*.json")).write_text("{")
    contracts[1] = project.contract(name="other", asset={"store": "warehouse/b"})
    errors = []
    with airflow.dag() as dag:
        CleanupOperator(
            task_id="cleanup",
            contracts=contracts,
            retention="0s",
            expire_snapshots=True,
            on_failure_callback=lambda context: errors.append(context["exception"]),
        )
    assert airflow.run(dag).states == {"cleanup": "failed"}
    assert [stored(project, name) for name in "abc"] == [[2, 1], [2, 2], [1, 1]]
    assert expired == ["mart.c"]
    with pytest.raises(StoreError, match=f"past 2 failure.*mart.a {BEFORE}: .* mart.other: "):
        raise errors[0]


def test_mistakes_are_refused_when_the_dag_is_parsed(project):
    with pytest.raises(ContractError, match="cleanup: retention: "):
        CleanupOperator(task_id="cleanup", contracts=project.contract(), retention="6M")
    with pytest.raises(ContractError, match="empty list"):
        CleanupOperator(task_id="cleanup", contracts=[])


def test_the_example_runs(airflow, tmp_path):
    dags = Path(__file__).parents[2] / "dags"
    shutil.copytree(dags / "settlements", tmp_path / "settlements")
    example = shutil.copy(dags / "readiness_cleanup.py", tmp_path)
    assert airflow.run(runpy.run_path(example)["dag"]).states == {"cleanup": "success"}
