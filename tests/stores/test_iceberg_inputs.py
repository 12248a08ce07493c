"""Iceberg tables as inputs: pinned by snapshot, and read at that snapshot."""

import re
import runpy
from datetime import date, datetime
from pathlib import Path

import pytest
from sqlglot import parse_one
from trino.dbapi import Cursor as TrinoCursor

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.errors import InputChangedError, InputError
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pinned import open_inputs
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
    (pinned,) = open_inputs(InputRequirements.of(contract), pins, context.adapters)
    assert sorted(pinned.rows.fetch().read_all()["amount"].to_pylist()) == [5, 6]
    with context.store.workspace(day, [pinned], {}) as workspace:
        assert workspace.fetch(parse_one("select sum(amount) as total from events")) == [{"total": 11}]
    gone = pins.inputs[0].snapshots[0].model_copy(update={"snapshot_id": "1"})
    expired = pins.model_copy(update={"inputs": (pins.inputs[0].model_copy(update={"snapshots": (gone,)}),)})
    with pytest.raises(InputChangedError, match="has expired"):
        open_inputs(InputRequirements.of(contract), expired, context.adapters)


def test_only_a_change_of_our_partitions_rows_makes_the_output_stale(project, lakehouse, events, after_gates):
    contract = project.contract(dependencies=[EVENTS])
    after_gates(lambda: lakehouse.run("insert into events values (3, 7, date '2025-09-14')"))
    assert publish(contract, DAY).rows == 2
    assert not status(contract, DAY).stale
    lakehouse.run(f"insert into events values (4, 7, date '{DAY}')")
    after_gates(lambda: lakehouse.run("alter table events execute optimize"))
    assert publish(contract, DAY).rows == 3
    assert lakehouse.run("select count(*) from \"events$snapshots\" where operation = 'replace'")[0][0] == 1
    lakehouse.run("update events set amount = 100 where id = 1")
    lakehouse.run("alter table events execute optimize")
    assert status(contract, DAY).stale


def test_a_table_of_another_connector_is_a_plain_input(project, lakehouse):
    nodes = {"name": "nodes", "conn_id": "lakehouse", "table": "system.runtime.nodes", "condition": "row_count > 0"}
    report = check(project.contract(dependencies=[nodes | {"partitioning": {"grain": "none"}}]), DAY)
    assert (report.ready, report.pins.inputs[0].snapshots[0].snapshot_id) == (True, None)


@pytest.mark.parametrize("conn_id", ["lakehouse", "other"])
def test_times_finer_than_microseconds_are_exact_or_refused(project, lakehouse, monkeypatch, conn_id):
    """No catalog of the test server holds such times, so a query stands in for the table on its way to Trino."""
    monkeypatch.setenv("AIRFLOW_CONN_OTHER", lakehouse.connection())
    execute, digits = TrinoCursor.execute, "123456000"

    def with_fine_times(cursor, sql, *arguments):
        time = f"timestamp '2025-09-13 23:59:59.{digits}'"
        rows = f"select date '{DAY}' as dt, {time} as seen"
        if sql.startswith("describe fine"):
            return execute(cursor, "values ('dt', 'date'), ('seen', 'timestamp(9)')")
        return execute(cursor, re.sub(r"(?i)from fine\b", f"from ({rows})", sql), *arguments)

    monkeypatch.setattr(TrinoCursor, "execute", with_fine_times)
    contract = project.contract("row_count = 1", asset={"store": STORE})
    publish(contract, DAY, source={"conn_id": conn_id, "table": "fine"})
    digits = "123456789"
    with pytest.raises(InputError, match="Column 'seen' of fine holds a time that is finer than a microsecond"):
        publish(contract, DAY, source={"conn_id": conn_id, "table": "fine"})
    assert read(contract, DAY).table["seen"].to_pylist() == [datetime(2025, 9, 13, 23, 59, 59, 123456)]


def test_nested_values_from_another_connection_are_json_or_refused(project, lakehouse):
    values = "cast(row(1, 'it''s') as row(n int, t varchar)) as pair, array[decimal '0.10'] as amounts"
    lakehouse.run(f"create table nested as select date '{DAY}' as dt, {values}")
    lakehouse.run(f"create table blobs as select date '{DAY}' as dt, array[x'00ff'] as parts")
    contract = project.contract("row_count = 1")
    publish(contract, DAY, source={"conn_id": "lakehouse", "table": "nested"})
    with pytest.raises(InputError, match="In the table blobs, column 'parts' holds a value that does not fit"):
        publish(contract, DAY, source={"conn_id": "lakehouse", "table": "blobs"})
    (row,) = read(contract, DAY).table.to_pylist()
    assert (row["pair"], row["amounts"]) == ("""[1, "it's"]""", '["0.10"]')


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
        patch.setattr("airflow_readiness_provider.sql.reading._reader", None)
        run = airflow.run(runpy.run_path(str(EXAMPLE.parents[1] / "sessions_daily.py"))["dag"])
    assert (run.states["publish"], max(sizes) < 10) == (["success"], True)
    served = read(EXAMPLE, DAY)
    assert (served.status.state, served.table["seconds"].to_pylist()) == ("normal", [450] * 50)


def _open(contract):
    context = open_asset(contract)
    return context, context.asset.partitioning.parse(DAY)
