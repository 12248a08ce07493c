"""Evidence on tables, and their rows, on SQLite, PostgreSQL and MariaDB."""

from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product

import psycopg2
import pyarrow as pa
import pytest
from airflow.providers.postgres.hooks.postgres import PostgresHook

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import AccessError, ContractError, InputError, SourceError
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.sources.rows import RowSource, source_rows
from airflow_readiness_provider.sql import reading as tables
from airflow_readiness_provider.sql.database import open_database
from airflow_readiness_provider.sql.source import SqlSource
from tests.support.processes import free_port, until
from tests.support.project import DAY
from tests.support.waiting import outcome, report_on

TABLE = {"name": "orders", "conn_id": "shop", "table": "orders", "partition_column": "dt"}
LOADS = "select dt as partition_key, state, version, row_count from loads"
CONTROLLED = TABLE | {"control": f"{LOADS} where dt = :partition", "version_column": "load_id"}
servers = pytest.mark.parametrize("shop", ["postgres", "mariadb"], indirect=True)


@pytest.fixture(autouse=True)
def tables_of_the_shop(shop):
    shop.run(
        "create table orders (id integer, amount decimal(12,2), share double precision, flag varchar(5), "
        "made timestamp null, load_id varchar(9), dt date)"
    )
    shop.run("create table loads (dt date, state varchar(20), version varchar(9), row_count integer)")


def add_orders(shop, count, day=DAY, version="v1", flag="null"):
    rows = (
        f"({index}, 1.10, 0.5, {flag}, '{day} {index % 24:02}:00:00', '{version}', '{day}')" for index in range(count)
    )
    if count:
        shop.run(f"insert into orders values {', '.join(rows)}")


def add_load(shop, day=DAY, state="COMPLETE", version="v1", rows=80):
    shop.run(f"insert into loads values ('{day}', '{state}', '{version}', {rows})")


@pytest.mark.parametrize(
    ("count", "load", "expected"),
    [
        (80, {}, "PASS"),
        (80, {"state": "LOADING"}, "BLOCK incomplete"),
        (50, {}, "BLOCK row_mismatch"),
        (80, {"version": "v2"}, "BLOCK version_mismatch"),
        (80, {"day": "2025-09-12"}, "BLOCK missing"),
        (0, {"rows": "null"}, "UNKNOWN no_expected_rows"),
        (0, {"rows": 0}, "PASS"),
    ],
)
def test_a_control_row_is_held_against_the_rows(shop, count, load, expected):
    add_orders(shop, count)
    add_orders(shop, 3, day="2025-09-12")
    add_load(shop, **load)
    assert outcome(report_on(CONTROLLED)) == expected


def test_a_failed_count_hides_nothing_that_the_control_showed(shop, monkeypatch):
    def fail(*arguments):
        raise SourceError("timed out")

    add_load(shop, day="2025-09-12", state="LOADING")
    monkeypatch.setattr(SqlSource, "ask", fail)
    assert outcome(report_on(TABLE | {"control": LOADS})) == "BLOCK wrong_partition incomplete data_unreadable"
    add_load(shop)
    assert outcome(report_on(CONTROLLED)) == "UNKNOWN data_unreadable"
    assert outcome(report_on(TABLE | {"condition": "row_count > 0"})) == "UNKNOWN data_unreadable"


def test_two_control_rows_for_one_partition_prove_nothing(shop):
    add_load(shop, rows=0)
    add_load(shop, state="LOADING", version="v2")
    assert outcome(report_on(CONTROLLED)) == "UNKNOWN manifest_unreadable"


def test_conditions(shop):
    add_orders(shop, 24, flag="'0'")
    add_orders(shop, 50, day="2025-09-12")
    expected = {
        "row_count > 23": "PASS",
        "row_count > 24": "BLOCK condition_false",
        "sum(AMOUNT) between 26.39 and 26.41": "PASS",
        "violation_count(share >= 0 and flag like '%0') = 0": "PASS",
        "violation_count(id % 2 = 0) = 0": "BLOCK condition_false",
        "violation_count(made >= partition_start) = 0": "PASS",
        "count(distinct id) filter (where id < 5) = 5": "PASS",
        "duplicate_count(id) + null_count(id, dt) = 0": "PASS",
        "max(made) >= partition_end - interval 1 hour": "PASS",
        "max(flag) > 0": "BLOCK condition_false",
        "max(flag) != 1": "BLOCK condition_false",
        "max(nullif(id, id)) >= 0": "BLOCK condition_false",
    }
    wiring = Wiring()
    assert {each: outcome(report_on(TABLE | {"condition": each}, wiring=wiring)) for each in expected} == expected


def test_no_rows_are_never_ready_by_a_condition():
    found = [outcome(report_on(TABLE | {"condition": each})) for each in ("null_count(id) = 0", "row_count < 5")]
    assert found == ["BLOCK missing", "UNKNOWN unproven_empty"]


def test_values_are_bound_and_the_rest_of_the_text_stays(shop):
    hostile = "x'; drop table orders; -- %s :partition"
    sql = "select :partition as a, ':partition 100%s' as b, 7 % 4 as c, :partition as d /* :start? */"
    answer = open_database(Wiring(), "shop").query(sql, {"partition": hostile, "start": ""}, 30)
    assert answer.rows == [(hostile, ":partition 100%s", 3, hostile)]


def test_a_slow_query_is_stopped_on_the_server_and_is_unknown(shop):
    slow = {
        "sqlite": "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n",
        "postgres": "select pg_sleep(900)",
        "mariadb": "select count(*) from seq_1_to_900000000000 where seq % 7 = 9",
    }
    report = report_on(TABLE | {"control": slow[shop.kind], "query_timeout": "1s"})
    assert outcome(report).startswith("UNKNOWN manifest_unreadable")
    running = {"postgres": "select query from pg_stat_activity where state = 'active'", "mariadb": "show processlist"}
    if shop.kind in running:
        until(lambda: slow[shop.kind] not in str(shop.run(running[shop.kind])), "the query to end", 30)


@pytest.mark.parametrize(
    "fields", [{"table": "absent"}, {"partition_column": "absent"}, {"control": "selec 1"}, {"conn_id": "absent"}]
)
def test_what_waiting_cannot_mend_is_an_error(fields):
    with pytest.raises(AccessError):
        report_on(CONTROLLED | fields)


def test_a_condition_on_an_unknown_column_suggests_the_right_one():
    with pytest.raises(ContractError, match="Did you mean 'amount'"):
        report_on(TABLE | {"condition": "sum(amont) > 0"})


@servers
def test_a_wrong_password_is_an_error_and_a_server_that_is_down_is_unknown(shop, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", shop.connection(password="not-the-secret"))
    with pytest.raises(AccessError) as caught:
        report_on(CONTROLLED)
    assert "not-the-secret" not in str(caught.value)
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", shop.connection(port=free_port()))
    assert outcome(report_on(CONTROLLED)) == "UNKNOWN manifest_unreadable data_unreadable"


@servers
def test_one_connection_serves_every_look_sees_new_loads_and_is_replaced_when_killed(shop):
    wiring, own_id = Wiring(), {"postgres": "pg_backend_pid()", "mariadb": "connection_id()"}[shop.kind]
    database = open_database(wiring, "shop")
    ((first,),) = database.query(f"select {own_id}", {}, 30).rows
    assert outcome(report_on(CONTROLLED, wiring=wiring)) == "BLOCK missing"
    add_load(shop, rows=0)
    assert outcome(report_on(CONTROLLED, wiring=wiring)) == "PASS"
    assert database.query(f"select {own_id}", {}, 30).rows == [(first,)]
    shop.run(f"select pg_terminate_backend({first}, 30000)" if shop.kind == "postgres" else f"kill {first}")
    assert outcome(report_on(CONTROLLED, wiring=wiring)) == "PASS"


def test_a_pinned_table_is_read_by_sql_and_gates_and_a_reload_makes_the_output_stale(shop, project):
    add_orders(shop, 80)
    add_orders(shop, 3, day="2025-09-12")
    add_load(shop)
    contract = project.contract("sum(amount) = sum(orders.amount)", dependencies=[CONTROLLED])
    assert publish(contract, DAY).rows == 80
    assert sum(read(contract, DAY).table["amount"].to_pylist()) == Decimal("88.00")
    shop.run("update loads set version = 'v2'")
    assert status(contract, DAY).stale


def test_a_time_column_alone_selects_a_partitions_rows(shop, project):
    add_orders(shop, 24)
    add_orders(shop, 24, day="2025-09-14")
    hourly = {"time_column": "made", "partitioning": "hour", "condition": "row_count = 1", "partition_column": None}
    assert publish(project.contract(dependencies=[TABLE | hourly]), DAY).rows == 24


def fetch(day):
    asset = AssetRef(id="orders", partitioning="day", store="unused", partition_column="DT")
    return source_rows(RowSource(conn_id="shop", table="orders"), asset, asset.partitioning.parse(day)).fetch()


def test_rows_stream_in_batches_whose_types_do_not_depend_on_the_values(shop, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 2)
    shop.run(f"insert into orders (dt) values ('{DAY}'), ('{DAY}')")
    add_orders(shop, 3)
    batches, empty = list(fetch(DAY)), fetch("2001-01-01").read_all()
    kinds = [pa.int64(), pa.decimal128(12, 2), pa.float64(), pa.string(), pa.timestamp("us"), pa.string(), pa.date32()]
    assert [batch.num_rows for batch in batches] == [2, 2, 1]
    assert all(each.schema.types == kinds for each in (*batches, empty))
    last = [2, Decimal("1.10"), 0.5, None, datetime(2025, 9, 13, 2), "v1", date(2025, 9, 13)]
    assert list(batches[-1].to_pylist()[0].values()) == last


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_a_value_that_does_not_fit_its_column_is_never_cut(shop, project):
    shop.run(f"insert into orders (id, dt) values (1.5, '{DAY}')")
    with pytest.raises(InputError, match=r"(^|: )In the table orders, column 'id' holds a value .* casts it\.$"):
        publish(project.contract(), DAY, source={"conn_id": "shop", "table": "orders"})


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_types_that_arrow_lacks_come_as_text(shop):
    shop.run("alter table orders add u uuid, add j jsonb, add a int[], add n numeric, add t timestamptz, add b boolean")
    values = f"""'{"0" * 32}', '{{"k": 1}}', '{{1,2}}', 1.5, '{DAY} 02:00+02', true, '{DAY}'"""
    shop.run(f"insert into orders (u, j, a, n, t, b, dt) values ({values})")
    (row,) = fetch(DAY).read_all().to_pylist()
    assert [row[each] for each in "ujanb"] == ["00000000-0000-0000-0000-000000000000", '{"k": 1}', [1, 2], 1.5, True]
    assert row["t"].isoformat() == f"{DAY}T00:00:00+00:00"


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_the_driver_neither_rounds_json_nor_counts_a_month_as_days(shop):
    shop.run("alter table orders add j jsonb, add i interval")
    shop.run(f"insert into orders (j, i, dt) values ('[0.1234567890123456789]', '1 month 2 days 3 seconds', '{DAY}')")
    (row,) = fetch(DAY).read_all().to_pylist()
    assert (row["j"], tuple(row["i"])) == ("[0.1234567890123456789]", (1, 2, 3_000_000_000))


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
def test_what_a_condition_found_in_a_row_is_shown_but_not_recorded(shop, project):
    add_orders(shop, 1, version="ann@x.org")
    contract = project.contract(dependencies=[TABLE | {"condition": "max(load_id) = 'v1'"}])
    assert "ann@x.org" in str(check(contract, DAY).to_json())
    assert publish(contract, DAY).status == "not_ready"
    recorded = "".join(each.read_text() for each in (project.root / "warehouse").rglob("*.json"))
    assert ("max(load_id)" in recorded, "ann@x.org" in recorded) == (True, False)


@pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("sensitive", "shown"), [("Load_ID", False), ("id", True)])
def test_a_condition_does_not_show_a_sensitive_value(shop, project, sensitive, shown):
    add_orders(shop, 1, version="ann@x.org")
    orders = TABLE | {"condition": "max(load_id) = 'v1'"}
    report = str(check(project.contract(dependencies=[orders], asset={"sensitive": [sensitive]}), DAY).to_json())
    assert ("max(load_id)" in report, "ann@x.org" in report) == (True, shown)


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_arrays_and_domains_keep_their_values(shop):
    shop.run("create type date_kind as enum ('ok', 'a,b'); create domain term as interval; create domain doc as jsonb")
    month, number = pa.MonthDayNano([1, 2, 3_000_000_000]), "0.1234567890123456789"
    columns = {
        "date_kind": ("'ok'", "ok"),
        "date_kind[]": ("array['ok', null, 'a,b']::date_kind[]", ["ok", None, "a,b"]),
        "term": ("'1 month 2 days 3 seconds'", month),
        "interval[]": ("array[null, interval '1 month 2 days 3 seconds']", [None, month]),
        "interval(3)[]": ("'{}'", []),
        "doc": (f"'{number}'", number),
        "bytea[]": (r"array['\x00ff'::bytea, null]", [b"\x00\xff", None]),
        "jsonb[]": (f"'{{{number}}}'", [number]),
    }
    shop.run("alter table orders " + ", ".join(f'add "{kind}" {kind}' for kind in columns))
    names = ", ".join(f'"{kind}"' for kind in columns)
    shop.run(f"insert into orders (dt, {names}) values ('{DAY}', {', '.join(sql for sql, _ in columns.values())})")
    shop.run(f"insert into orders (dt) values ('{DAY}')")
    filled, empty = fetch(DAY).read_all().select(list(columns)).to_pylist()
    assert filled == {kind: value for kind, (_, value) in columns.items()}
    assert empty == dict.fromkeys(columns)

    shop.run("""update orders set "interval[]" = '{{1 day}, {2 days}}' """)
    with pytest.raises(InputError, match=r"column 'interval\[\]' holds a value that does not fit"):
        fetch(DAY).read_all()


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
@pytest.mark.parametrize("driver", ["the hook's", "psycopg2"])
def test_times_are_exact_in_any_session_and_those_that_python_lacks_are_refused(shop, driver, monkeypatch):
    if driver == "psycopg2":
        url = PostgresHook("shop").get_uri().replace("+psycopg:", ":")
        monkeypatch.setattr(PostgresHook, "get_conn", lambda self: psycopg2.connect(url))
    monkeypatch.setenv("PGTZ", "Asia/Kolkata")
    shop.run("alter table orders add ends date, add paid timestamptz")
    times = [datetime.min, datetime(1850, 1, 2, 3, 4, 5, 600), datetime.max]
    for time in times:
        shop.run(f"insert into orders (dt, made, ends, paid) values ('{DAY}', '{time}', '{time.date()}', '{time}Z')")
    found = fetch(DAY).read_all().sort_by("made").select(["made", "ends", "paid"]).to_pylist()
    assert found == [{"made": time, "ends": time.date(), "paid": time.replace(tzinfo=UTC)} for time in times]

    for column, value in product(["made", "ends", "paid"], ["infinity", "-infinity", "0044-03-15 BC", "12000-01-01"]):
        shop.run(f"update orders set made = null, ends = null, paid = null; update orders set {column} = '{value}'")
        with pytest.raises(InputError, match=f"column '{column}' holds a value that does not fit"):
            fetch(DAY).read_all()


def test_a_hook_keeps_the_connection_that_it_was_opened_with(shop, monkeypatch):
    database = open_database(Wiring(), "shop")
    monkeypatch.delenv("AIRFLOW_CONN_SHOP")
    assert database.query("select count(*) from orders", {}, 5).rows == [(0,)]
