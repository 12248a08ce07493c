"""What is particular to Iceberg on Trino: the guarded MERGE, the tables that it refuses, and killed tasks."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, retries, status
from airflow_readiness_provider.backends.trino import warehouse
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.connections import sql_hook
from airflow_readiness_provider.errors import AccessError, ContractError, InputError, StoreError
from airflow_readiness_provider.testing.faults import Call, Fault, attempt
from airflow_readiness_provider.testing.scenarios import GATE, Witness, collect, publish_batch, roll_back
from tests.support.processes import until
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["iceberg"], indirect=True)
NEXT_DAY = "2025-09-14"
NO_ROWS = pa.Table.from_pylist(orders(1)).slice(0, 0)


def merge_tap(patch, contract):
    def lost():
        return StoreError("The connection was lost.")

    return [Call(Trino, "execute", lost, lambda trino, sql: sql.startswith("merge") or None)]


@pytest.fixture
def statements(monkeypatch):
    sent, execute = [], Trino.execute
    monkeypatch.setattr(Trino, "execute", lambda self, sql: sent.append(sql) or execute(self, sql))
    return sent


def merges(statements):
    return [each for each in statements if each.startswith("merge")]


def test_the_gap_between_the_commit_and_the_merge_is_mended_by_the_next_run(stored_asset):
    asset = stored_asset(GATE)
    context, _ = asset.open()
    witness = Witness(asset, context)
    first = publish_batch(context, key=DAY, batch=1)
    witness.check_settled(first)

    assert attempt(context, merge_tap, partial(publish_batch, key=DAY, batch=2), Fault("kill", 1)) is None
    assert (witness.check(), witness.ids[witness.served[-1]]) == ([10, 11, 12], [20, 21, 22])
    assert publish_batch(context, key=DAY, batch=-1).status == "blocked"
    assert witness.check() == [20, 21, 22]

    assert attempt(context, merge_tap, partial(roll_back, key=DAY, version=first.version), Fault("kill", 1)) is None
    assert witness.check() == [20, 21, 22]
    witness.check_settled(collect(context, key=DAY))
    assert context.store.versions(DAY) == [first.version]

    for batch, mode in [(3, "error"), (4, "lost_reply")]:
        fault = Fault(mode, 1)
        witness.check_settled(attempt(context, merge_tap, partial(publish_batch, key=DAY, batch=batch), fault))
        assert (fault.fired, witness.check()[0]) == (True, 10 * batch)


def test_a_late_merge_never_moves_readers_back_from_a_newer_or_an_empty_version(stored_asset, lakehouse, statements):
    asset = stored_asset(asset={"allow_empty": True})
    for rows, ids in [(orders(2), [0, 1]), (NO_ROWS, []), (orders(1, start=5), [5])]:
        asset.publish(rows)
        for late in merges(statements):
            lakehouse.run(late)
        assert asset.ids() == ids
    assert lakehouse.run("select id from daily") == [(5,)]


def test_merges_that_race_end_on_the_latest_version(stored_asset, lakehouse, monkeypatch):
    asset, held, execute = stored_asset(), [], Trino.execute
    with monkeypatch.context() as patch:
        patch.setattr(Trino, "execute", lambda t, sql: held.append(sql) if sql.startswith("merge") else execute(t, sql))
        for start in (10, 20, 30):
            with pytest.raises(StoreError, match="does not hold exactly"):
                asset.publish(orders(2, start=start))
    racers = list(dict.fromkeys(held))
    assert len(racers) == 3
    connect = sql_hook("lakehouse").get_conn
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sql: Trino("lakehouse", connect, "UTC").execute(sql), [*racers, racers[-1]]))
    assert asset.ids() == [30, 31]


def test_a_commit_conflict_is_retried_within_a_bound(lakehouse, monkeypatch, backend):
    from trino.exceptions import TrinoExternalError

    trino, tries = Trino("lakehouse", sql_hook("lakehouse").get_conn, "UTC"), []
    trino.execute("select 1")

    def fail(cursor, sql):
        tries.append(sql)
        raise TrinoExternalError({"message": "Failed", "failureInfo": {"cause": {"type": f"{package}.{sql}"}}})

    package = "org.apache.iceberg.exceptions"
    monkeypatch.setattr("trino.dbapi.Cursor.execute", fail)
    monkeypatch.setattr(retries, "sleep", lambda seconds: None)
    for cause in ("CommitFailedException", "CommitStateUnknownException"):
        with pytest.raises(StoreError):
            trino.execute(cause)
    assert tries == ["CommitFailedException"] * 10 + ["CommitStateUnknownException"]


def test_a_table_that_would_break_the_swap_is_refused_before_anything_is_staged(stored_asset, lakehouse):
    tables = {
        "flat": ("date", "format_version = 2", "partitioned by nothing"),
        "monthly": ("date", "partitioning = array['month(dt)']", r"partitioned by month\(dt\)"),
        "timed": ("timestamp(6)", "partitioning = array['day(dt)']", "one value for each partition"),
        "old": ("date", "format_version = 1, partitioning = array['dt']", "format 1"),
        "loose": ("date", "partitioning = array['dt']", "isolation-level = snapshot"),
    }
    for name, (kind, properties, _) in tables.items():
        lakehouse.run(f"create table {name} (id bigint, dt {kind}) with ({properties})")
    with lakehouse.pyiceberg() as catalog, catalog.load_table((lakehouse.schema, "loose")).transaction() as change:
        change.set_properties({"write.delete.isolation-level": "snapshot"})
    for name, (_, _, reason) in tables.items():
        asset = stored_asset(name=name)
        with pytest.raises(ContractError, match=reason):
            asset.publish(orders(1))
        assert asset.kinds() == []


def test_an_existing_table_is_adopted_in_place_gains_columns_and_keeps_its_types(stored_asset, lakehouse, statements):
    lakehouse.run(
        f"""create table daily with (partitioning = array['dt']) as
        select * from (values (1, 5, date '{DAY}'), (2, 6, date '{NEXT_DAY}')) as t(id, amount, dt)"""
    )
    asset = stored_asset()
    source = {"conn_id": "lakehouse", "table": "daily"}
    assert publish(asset.contract, DAY, source=source).rows == 1
    assert not any("json" in each for each in statements)
    asset.publish([{"id": 3, "amount": 7, "note": "new"}])
    with pytest.raises(InputError, match=r"'amount' is DOUBLE .* integer"):
        asset.publish([{"id": 4, "amount": 0.5}])
    assert asset.kinds()[-1] == "failed"
    assert lakehouse.run("select id, amount, note from daily order by id") == [(2, 6, None), (3, 7, "new")]
    moved = asset.contract.asset.store.model_dump(exclude_none=True) | {"ledger": "elsewhere"}
    with pytest.raises(ContractError, match="does not know"):
        stored_asset(asset={"store": moved}).publish(orders(1))


def test_gc_rewrites_the_partition_and_drops_what_a_killed_task_left(stored_asset, lakehouse, monkeypatch):
    asset = stored_asset()
    asset.publish(orders(1))
    monkeypatch.setattr(warehouse, "MAX_STATEMENT", 400)
    assert asset.publish(orders(20)).rows == 20
    young = f"daily__scratch_{int(time.time())}_0123abcd"
    for name in ("daily__scratch_1000_0123abcd", young):
        lakehouse.run(f"create table {name} (c0 bigint)")
    assert asset.cli("gc", "--retention", "0s").code == 0
    assert sorted(name for (name,) in lakehouse.run("show tables")) == ["daily", young, "daily__versions"]
    assert lakehouse.run('select sum(record_count) from "daily$files" where content = 0') == [(20,)]
    assert asset.ids() == list(range(20))


def test_a_killed_task_cancels_its_query(stored_asset, lakehouse):
    from airflow_readiness_provider.operators import PublishOperator
    from airflow_readiness_provider.publishing.publish import Request
    from airflow_readiness_provider.publishing.publish import publish as run

    lakehouse.run("create table numbers as select n from unnest(sequence(1, 10000)) as t(n)")
    numbers = {"name": "numbers", "conn_id": "lakehouse", "table": "numbers", "condition": "row_count > 0"}
    sql = "select max(a.n + b.n * c.n + 424242) as id from numbers a, numbers b, numbers c"
    asset = stored_asset(dependencies=[numbers | {"partitioning": {"grain": "none"}}], asset={"sql": sql})
    task, (context, partition), errors = PublishOperator(task_id="publish", contract=asset.contract), asset.open(), []
    task._running = context

    def work():
        with pytest.raises(StoreError) as caught:
            run(context, partition, Request())
        errors.append(caught.value)

    def states():
        ours = f"query like 'insert%{lakehouse.schema}%424242%'"
        return lakehouse.run(f"select state, error_code from system.runtime.queries where {ours}")

    (worker := threading.Thread(target=work)).start()
    try:
        until(lambda: states() == [("RUNNING", None)] or not worker.is_alive(), "the query to run")
    finally:
        task.on_kill()
        worker.join()
    assert (states(), len(errors)) == ([("FAILED", "USER_CANCELED")], 1)
    assert status(asset.contract, DAY).serving is None


def test_a_wrong_setting_names_itself(stored_asset, lakehouse, monkeypatch):
    for table, message in [("absent.mart.daily", "Catalog 'absent'"), ("absent.daily", "Schema 'absent'")]:
        store = {"conn_id": "lakehouse", "table": table, "ledger": "ledger"}
        with pytest.raises(AccessError, match=message):
            stored_asset(asset={"store": store}).publish(orders(1))
    monkeypatch.setattr("airflow_readiness_provider.sql.settings.find_spec", lambda name: None)
    assert "pip install '.[trino]'" in stored_asset().cli("status", "-p", DAY).err


def test_the_ledger_can_lie_on_s3(stored_asset, backend, bucket, minio):
    ledger = {"path": f"s3://{bucket}/daily", "conn_id": "lake"}
    asset = stored_asset(asset={"store": backend.store("daily") | {"ledger": ledger}})
    asset.publish(orders(1))
    assert asset.ids() == [0]
    assert minio.client.head_object(Bucket=bucket, Key=f"daily/ledger/{DAY}/0000000002.json")


def test_a_merge_that_loses_a_row_is_an_error_until_a_later_run_has_redone_it(stored_asset, lakehouse, monkeypatch):
    asset, execute = stored_asset(), Trino.execute

    def faulty(trino, sql):
        result = execute(trino, sql)
        if sql.startswith("merge"):
            lakehouse.run("delete from daily where id = 1")
        return result

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="does not hold exactly the 2 rows"):
        patch.setattr(Trino, "execute", faulty)
        asset.publish(orders(2))
    asset.open()[0].store.sync_readers(DAY)
    assert asset.ids() == [0, 1]


def test_an_existing_table_whose_key_does_not_cover_the_partition_is_refused(stored_asset, lakehouse):
    lakehouse.run("create table daily with (partitioning = array['dt']) as select 1 as id, 20250909 as dt")
    weekly = stored_asset(asset={"partitioning": {"grain": "week"}})
    with pytest.raises(ContractError, match="rows within 2025-09-08 under other values"):
        weekly.publish([{"id": 2, "dt": 20250908}], "2025-09-08")
    with pytest.raises(InputError, match="must have its key"):
        weekly.publish([{"id": 2, "dt": 20250916}], "2025-09-15")
    assert lakehouse.run("select id, dt from daily") == [(1, 20250909)]
