"""Iceberg tables as inputs: pinned by snapshot, and read at that snapshot."""

import runpy
from datetime import date
from pathlib import Path

import pytest
from sqlglot import parse_one

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.errors import InputChangedError
from airflow_readiness_provider.model.needs import Needs
from airflow_readiness_provider.stores.iceberg.trino import Trino
from airflow_readiness_provider.workflows.pinned import open_inputs
from demo import seed
from tests.support.project import DAY

EVENTS = {
    "name": "events",
    "conn_id": "lakehouse",
    "table": "events",
    "partition_column": "dt",
    "condition": "row_count > 1",
}
STORE = {"conn_id": "lakehouse", "table": "daily", "ledger": "ledger"}
EXAMPLE = Path(__file__).parents[2] / "dags" / "lakehouse" / "sessions_daily.yaml"


@pytest.fixture
def events(lakehouse):
    lakehouse.run(
        f"""create table events with (partitioning = array['dt']) as
        select * from (values (1, 5, date '{DAY}'), (2, 6, date '{DAY}')) as t(id, amount, dt)"""
    )


def test_a_pin_names_the_snapshot_and_is_read_there_by_every_store(project, lakehouse, events):
    contract = project.contract(dependencies=[EVENTS], asset={"store": STORE})
    pins, (context, day) = check(contract, DAY).pins, _open(contract)
    ((snapshot,),) = lakehouse.run('select snapshot_id from "events$refs"')
    assert pins.inputs[0].snapshots[0].snapshot_id == str(snapshot)
    lakehouse.run("update events set amount = 100 where id = 1")
    (pinned,) = open_inputs(Needs.of(contract), pins, context.adapters)
    assert sorted(pinned.rows.fetch().read_all()["amount"].to_pylist()) == [5, 6]
    with context.store.workspace(day, [pinned], {}) as workspace:
        assert workspace.fetch(parse_one("select sum(amount) as total from events")) == [{"total": 11}]
    gone = pins.inputs[0].snapshots[0].model_copy(update={"snapshot_id": "1"})
    expired = pins.model_copy(update={"inputs": (pins.inputs[0].model_copy(update={"snapshots": (gone,)}),)})
    with pytest.raises(InputChangedError, match="has expired"):
        open_inputs(Needs.of(contract), expired, context.adapters)


def test_only_a_commit_to_our_partition_makes_the_output_stale(project, lakehouse, events, after_gates):
    contract = project.contract(dependencies=[EVENTS])
    after_gates(lambda: lakehouse.run("insert into events values (3, 7, date '2025-09-14')"))
    assert publish(contract, DAY).rows == 2
    assert not status(contract, DAY).stale
    lakehouse.run("update events set amount = 100 where id = 1")
    assert status(contract, DAY).stale


def test_a_table_of_another_connector_is_a_plain_input(project, lakehouse):
    nodes = {"name": "nodes", "conn_id": "lakehouse", "table": "system.runtime.nodes", "condition": "row_count > 0"}
    report = check(project.contract(dependencies=[nodes | {"partitioning": {"grain": "none"}}]), DAY)
    assert (report.ready, report.pins.inputs[0].snapshots[0].snapshot_id) == (True, None)


def test_the_example_is_built_and_gated_on_trino_and_only_aggregates_come_back(airflow, lakehouse, minio, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection())
    minio.client.create_bucket(Bucket="lake")
    seed.page_views(date.fromisoformat(DAY))
    sizes, execute = [], Trino.execute

    def counted(self, sql):
        result = execute(self, sql)
        sizes.append(len(result.rows))
        return result

    with monkeypatch.context() as patch:
        patch.setattr(Trino, "execute", counted)
        patch.setattr(Trino, "stream", None)
        patch.setattr("airflow_readiness_provider.sources.tables._reader", None)
        run = airflow.run(runpy.run_path(str(EXAMPLE.parents[1] / "sessions_daily.py"))["dag"])
    assert (run.states["publish"], max(sizes) < 10) == (["success"], True)
    served = read(EXAMPLE, DAY)
    assert (served.status.state, served.table["seconds"].to_pylist()) == ("normal", [450] * 50)


def _open(contract):
    context = open_asset(contract)
    return context, context.asset.partitioning.parse(DAY)
