"""What is particular to the PostgreSQL store: its view, its real table, and work that stays in the database."""

import threading
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.backends.postgres import changes
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.errors import AccessError, ContractError, InputError, StoreError
from tests.support.processes import until
from tests.support.project import DAY, ORDERS, orders

pytestmark = pytest.mark.parametrize("backend", ["postgres"], indirect=True)
NEXT_DAY = "2025-09-14"
AS_TABLE = {"store": {"conn_id": "warehouse", "table": "daily", "mode": "table"}}
SALES = {
    "name": "sales",
    "conn_id": "warehouse",
    "table": "sales",
    "partition_column": "dt",
    "condition": "row_count > 0",
}


def with_note(rows):
    return [row | {"note": "new"} for row in rows]


def columns(database, table="daily"):
    listed = "select column_name, data_type from information_schema.columns where table_name = %s"
    return dict(database.run(f"{listed} order by ordinal_position", [table]))


@pytest.fixture
def sales(database):
    database.run(
        f"""create table sales (id integer, "Amount" numeric, region varchar(5), dt date);
        insert into sales values (1, 1.50, 'east', '{DAY}'), (2, 2.255, 'east', '{DAY}'), (3, 4, 'west', '{DAY}'),
        (4, 100, 'east', '{NEXT_DAY}')"""
    )


@pytest.fixture
def rows_moved(monkeypatch):
    """The size of each result that reaches this process, and the COPY statements."""
    moved, execute = [], Database.execute

    def counted(self, sql):
        result = execute(self, sql)
        moved.extend([len(result.rows)] if "pg_attribute" not in sql and "__columns" not in sql else [])
        return result

    monkeypatch.setattr(Database, "execute", counted)
    for name in ("copy_in", "copy_out"):
        monkeypatch.setattr(Database, name, lambda self, sql, path: pytest.fail(f"Rows were moved: {sql}"))
    monkeypatch.setattr("airflow_readiness_provider.sql.reading._reader", lambda *_: pytest.fail("Rows were read."))
    return moved


def test_a_publish_does_not_wait_for_a_reader_and_a_users_view_follows(stored_asset, database, monkeypatch):
    asset = stored_asset()
    asset.publish(orders(2))
    database.run("create view mine as select id from daily")
    monkeypatch.setattr(changes, "PATIENCE_SECONDS", 0)
    with database.connect() as reader:
        reader.execute("begin isolation level repeatable read")
        assert reader.execute("select sum(id) from mine").fetchall() == [(1,)]
        asset.publish(orders(1, start=5))
        asset.publish(orders(1, start=20), NEXT_DAY)
        assert database.run("select sum(id) from mine") == [(25,)]
        assert reader.execute("select sum(id) from mine").fetchall() == [(1,)]


@pytest.mark.parametrize("settings", [{}, AS_TABLE], ids=["view", "table"])
def test_an_added_column_waits_for_a_long_reader_without_holding_up_others(
    stored_asset, database, monkeypatch, settings
):
    asset, tries, explained = stored_asset(asset=settings), [], Database._explained
    asset.publish(orders(2))
    database.run("create view mine as select id from daily; grant select on daily to public")
    monkeypatch.setattr(Database, "_explained", lambda self, error: tries.append(error) or explained(self, error))
    writer = threading.Thread(target=asset.publish, args=(with_note(orders(1, start=5)), NEXT_DAY))
    with database.connect(autocommit=False) as reader:
        reader.execute("select * from mine")
        writer.start()
        until(lambda: database.run("select sum(id) from mine") == [(1,)] and len(tries) > 2, "the writer to give way")
    writer.join()
    assert database.run("select id, note from daily order by id") == [(0, None), (1, None), (5, "new")]
    assert database.run("select count(*), has_table_privilege('public', 'daily', 'select') from mine") == [(3, True)]


def test_a_reader_that_never_ends_is_named_as_the_cause(stored_asset, database, monkeypatch):
    asset = stored_asset()
    asset.publish(orders(2))
    monkeypatch.setattr(changes, "PATIENCE_SECONDS", 0)
    with database.connect(autocommit=False) as reader, pytest.raises(StoreError, match="pg_locks"):
        reader.execute("select * from daily")
        asset.publish(with_note(orders(1)))
    assert asset.ids() == [0, 1]


def test_a_rejected_version_changes_nothing_in_the_view(stored_asset, database):
    asset = stored_asset("duplicate_count(id) = 0")
    asset.publish(orders(1))
    assert asset.publish([{"id": 1, "amount": "n/a", "note": "x"}] * 2).status == "blocked"
    asset.publish([{"id": 2, "amount": None}], NEXT_DAY)
    assert columns(database) == {"id": "bigint", "amount": "bigint", "dt": "date"}
    assert database.run("select id from daily where amount > 5") == [(0,)]


def test_a_wider_type_keeps_the_grants_and_is_refused_under_a_dependent_view(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(1))
    database.run("create view mine as select amount from daily; grant select (id) on daily to public")
    with pytest.raises(InputError, match=r"'amount' is bigint .* needs double precision.* view mine depends"):
        asset.publish([{"id": 5, "amount": 0.5}], NEXT_DAY)
    assert (asset.kinds(NEXT_DAY), asset.stored(NEXT_DAY)) == (["staged", "failed"], set())
    database.run("drop view mine; alter default privileges grant select on tables to public")
    asset.publish([{"id": 5, "amount": 0.5}], NEXT_DAY)
    assert database.run("select amount from daily order by id") == [(10.0,), (0.5,)]
    allowed = "has_column_privilege('public', 'daily', '{}', 'select')"
    assert database.run(f"select {allowed.format('id')}, {allowed.format('amount')}") == [(True, False)]


def test_a_filter_on_the_partition_column_reads_one_partition(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(50_000), NEXT_DAY)
    asset.publish(orders(1), DAY)
    ((plans,),) = database.run(f"explain (analyze, buffers, format json) select * from daily where dt = '{DAY}'")
    assert plans[0]["Plan"]["Actual Rows"] == 1
    assert plans[0]["Plan"]["Shared Hit Blocks"] + plans[0]["Plan"]["Shared Read Blocks"] < 10


def test_a_dropped_view_comes_back_and_missing_rows_are_an_error(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(3))
    database.run("drop view daily; delete from daily__current")
    asset.open()[0].store.sync_readers(DAY)
    assert asset.ids() == [0, 1, 2]
    database.run("delete from daily__versions where id__bigint = 1")
    with pytest.raises(StoreError, match="has 2 of its 3 rows"):
        read(asset.contract, DAY)


def test_the_ledger_row_and_the_pointer_are_one_transaction(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(1))
    database.run("alter table daily__current add check (rows < 2)")
    with pytest.raises(InputError, match="violates check constraint"):
        asset.publish(orders(2))
    assert (asset.kinds(), asset.ids()) == (["staged", "published", "staged", "failed"], [0])


def test_sql_and_gates_run_in_the_database_when_the_inputs_are_there(stored_asset, database, sales, rows_moved):
    sql = "select region, sum(amount) as total, count(*) / 4 as share, max(id) as id from sales group by all"
    gates = ("sum(total) = sum(sales.amount)", "orphan_count(id, sales.id) = 0")
    totals = stored_asset(*gates, name="totals", dependencies=[SALES], asset={"sql": sql})
    assert publish(totals.contract, DAY).status == "published"
    after = stored_asset(dependencies=[{"name": "totals", "contract": "totals.yaml"}])
    assert publish(after.contract, DAY).rows == 2
    assert database.run("select * from daily order by id") == [
        ("east", Decimal("3.755"), 0.5, 2, date(2025, 9, 13)),
        ("west", Decimal(4), 0.25, 3, date(2025, 9, 13)),
    ]
    assert max(rows_moved) == 1


def test_a_source_table_is_filtered_and_staged_in_place(stored_asset, database, sales, rows_moved):
    database.run('alter table sales rename dt to "DT"')
    publish(stored_asset().contract, DAY, source={"conn_id": "warehouse", "table": "sales"})
    assert database.run('select sum("Amount") from daily') == [(Decimal("7.755"),)]


def test_files_join_a_table_in_the_database_and_rows_are_clipped_there(stored_asset, database, project, sales):
    project.land(orders(5))
    whole = {"partition_column": None, "partitioning": {"grain": "none"}, "time_column": "dt"}
    sql = "select id, orders.amount + sales.amount as total from orders join sales using (id)"
    asset = stored_asset(dependencies=[ORDERS, SALES | whole], asset={"sql": sql})
    publish(asset.contract, DAY)
    assert database.run("select sum(total), count(*) from daily") == [(Decimal("43.755"), 3)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select id, amuont from sales", "amuont"),
        ("select id, list_sum([id]) as n from sales", "list_sum"),
        ("select id, cast(region as integer) as n from sales", "invalid input syntax"),
    ],
)
def test_sql_that_the_database_cannot_run_is_one_error_and_leaves_nothing(stored_asset, sales, sql, message):
    asset = stored_asset(dependencies=[SALES], asset={"sql": sql})
    with pytest.raises(InputError, match=message):
        publish(asset.contract, DAY)
    assert asset.stored() == set()


def test_text_keeps_its_order_in_a_column_with_a_language(stored_asset, database, sales):
    database.run(
        """alter table sales alter region type text collate "en-x-icu"; update sales set region = 'Z' where id = 1"""
    )
    assert publish(stored_asset("min(sales.region) = 'Z'", dependencies=[SALES]).contract, DAY).status == "published"


def test_a_real_table_keeps_its_own_rules_and_other_partitions(stored_asset, database):
    database.run(
        f"""create table daily (id integer check (id < 50), amount numeric(6,2), dt text, loaded date default now(),
        twice integer generated always as (2 * id) stored);
        insert into daily (id, dt) values (30, '{DAY}'), (40, '{NEXT_DAY}')"""
    )
    asset = stored_asset(asset=AS_TABLE)
    asset.publish(orders(2))
    asset.publish([{"id": 3, "amount": 0.25}])
    for rows, message in [(orders(1, start=50), "check constraint"), ([{"id": 1, "amount": 0.125}], "cannot hold")]:
        with pytest.raises(InputError, match=message):
            asset.publish(rows)
    found = database.run("select id, amount, twice, loaded is not null from daily order by id")
    assert found == [(3, Decimal("0.25"), 6, True), (40, None, 80, True)]
    assert asset.cli("rollback", "-p", DAY, "--reason", "test").code == 0
    assert asset.ids() == [0, 1]


def test_a_real_table_is_created_and_an_empty_version_empties_its_partition(stored_asset):
    asset = stored_asset(asset=AS_TABLE | {"allow_empty": True})
    nothing = pa.table({"id": pa.array([], pa.string())})
    for rows, key in [(nothing, DAY), (orders(2), DAY), (orders(1), NEXT_DAY), (nothing, DAY)]:
        assert asset.publish(rows, key).status == "published"
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([], [0])


def test_after_a_change_of_mode_gc_puts_every_partition_back(stored_asset, database):
    for key, start in [(DAY, 1), (NEXT_DAY, 2)]:
        stored_asset().publish(orders(1, start=start), key)
    database.run("drop view daily")
    assert stored_asset(asset=AS_TABLE).cli("gc").code == 0
    assert database.run("select id from only daily order by id") == [(1,), (2,)]


def test_a_table_that_is_in_the_views_place_is_left_alone(stored_asset, database):
    database.run("create table daily as select 1 as id")
    with pytest.raises(ContractError, match="mode: table"):
        stored_asset().publish(orders(1))
    assert database.run("select * from daily") == [(1,)]


def test_the_documented_privileges_are_enough_and_each_is_needed(stored_asset, database, sales, monkeypatch):
    writer, reader, watcher = (f"{role}_{database.database}" for role in ("writer", "reader", "watcher"))
    roles = "".join(f"create role {each} login password 'secret';" for each in (writer, reader, watcher))
    database.run(f"{roles} create schema mart; revoke all on database {database.database} from public")
    database.run(f"grant connect on database {database.database} to {writer}, {reader}, {watcher}")
    asset = stored_asset(dependencies=[SALES], asset={"store": {"conn_id": "warehouse", "table": "mart.daily"}})
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(login=writer, password="secret"))
    for needed in ("usage on schema mart", "select on sales", "create on schema mart"):
        with pytest.raises(AccessError, match="denied"):
            publish(asset.contract, DAY)
        database.run(f"grant {needed} to {writer}")
    assert [publish(asset.contract, DAY).status for _ in range(2)] == ["published"] * 2
    assert asset.cli("rollback", "-p", DAY, "--reason", "test").code == 0

    database.run(f"grant usage on schema mart to {reader}, {watcher}; grant select on mart.daily to {reader}")
    with database.connect() as connection:
        connection.execute(f"set role {reader}")
        assert connection.execute("select count(*) from mart.daily").fetchall() == [(3,)]
    database.run(f"grant select on mart.daily__ledger, mart.daily__versions, sales to {watcher}")
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(login=watcher, password="secret"))
    assert (status(asset.contract, DAY).state, read(asset.contract, DAY).table.num_rows) == ("normal", 3)


@pytest.mark.parametrize(
    ("changed", "table", "error", "message"),
    [
        ({"password": "wrong-secret"}, "daily", AccessError, "authentication failed"),
        ({"schema": "absent"}, "daily", AccessError, '"absent" does not exist'),
        ({"conn_type": "trino"}, "daily", AccessError, "add 'ledger'"),
        ({}, "absent.daily", AccessError, 'schema "absent" does not exist'),
        ({}, "x" * 60, ContractError, "longer than 53 bytes"),
        ({}, "daily; drop table sales", ContractError, "no table name"),
    ],
)
def test_a_wrong_setting_names_itself(stored_asset, database, monkeypatch, changed, table, error, message):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(**changed))
    with pytest.raises(error, match=message) as caught:
        stored_asset(asset={"store": {"conn_id": "warehouse", "table": table}}).publish(orders(1))
    assert "secret" not in str(caught.value)


def test_a_missing_extra_names_itself(stored_asset, monkeypatch):
    monkeypatch.setattr("airflow_readiness_provider.sql.settings.find_spec", lambda name: None)
    result = stored_asset().cli("status", "-p", DAY)
    assert (result.code, "pip install '.[postgres]'" in result.err) == (2, True)


def test_a_store_outlives_its_connection(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(1))
    context, partition = asset.open()
    assert context.log(partition).head().number == 2
    others = "select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database()"
    database.run(f"{others} and pid <> pg_backend_pid()")
    assert context.log(partition).head().number == 2
