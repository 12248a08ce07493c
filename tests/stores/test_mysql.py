"""What is particular to the store on MySQL and MariaDB. The kit's suites run on it too."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.errors import AccessError, ContractError, DamagedLedgerError, InputError
from tests.stores.test_values import assert_reads_back, publish_what_is_taken, table_of
from tests.support import arrow_values as values
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["mysql"], indirect=True)
NEXT_DAY = "2025-09-14"


@pytest.mark.parametrize("seed", range(3))
def test_every_value_reads_back_exactly_or_is_refused(stored_asset, seed):
    random, asset = Random(seed), stored_asset(asset={"partitioning": {"grain": "day", "timezone": "Asia/Kolkata"}})
    kinds = values.ORDINARY + values.BYTES + random.sample(values.AWKWARD + values.DURATIONS, 6)
    table = table_of(values.column(random, *each) for each in kinds)
    assert len(publish_what_is_taken(asset, asset.publish, table)) < len(kinds) / 2


def test_floats_keep_every_digit_and_texts_every_character(stored_asset, backend):
    asset, random = stored_asset(), Random(1)
    floats = [-2.2250738585072014e-308, 5e-324, 1.7976931348623157e308]
    floats += [random.uniform(-1, 1) * 10.0 ** random.randint(-300, 300) for _ in range(200)]
    texts = ["a ", "\\", "'; -- %s", "\0😀", "DELIMITER //", ""]
    rows = [{"id": n, "x": x, 'Odd `%s" name': texts[n % len(texts)]} for n, x in enumerate(floats)]
    asset.publish(rows)
    assert_reads_back(asset, pa.Table.from_pylist(rows))
    outside = sorted(backend.outside(asset.contract, DAY), key=lambda row: row["id"])
    assert [{name: row[name] for name in rows[0]} for row in outside] == rows


@pytest.mark.parametrize(
    ("first", "then", "is_taken"),
    [
        (Decimal("1.25"), 7, True),
        (None, "text", True),
        (1, None, True),
        (1, 1.5, False),
        (1.5, 2**53 + 1, False),
        (Decimal("1.2"), Decimal("1.25"), False),
        ("text", 1, False),
        (datetime(2025, 1, 1), datetime(2025, 1, 1, tzinfo=UTC), False),
    ],
)
def test_a_column_takes_another_type_only_if_no_value_can_change(stored_asset, backend, first, then, is_taken):
    asset = stored_asset()
    asset.publish([{"id": 1, "x": first}])
    if is_taken:
        asset.publish([{"id": 2, "x": then}], NEXT_DAY)
        assert [row["x"] for day in (DAY, NEXT_DAY) for row in backend.outside(asset.contract, day)] == [first, then]
        return
    with pytest.raises(InputError, match=r"Column 'x' is .* Cast it"):
        asset.publish([{"id": 2, "x": then}], NEXT_DAY)
    assert (asset.ids(NEXT_DAY), asset.stored(NEXT_DAY)) == ([], set())


def test_a_polling_reader_sees_whole_versions_while_other_partitions_commit(stored_asset, backend):
    asset, seen = stored_asset(), set()
    asset.publish(orders(300))
    with ThreadPoolExecutor(2) as pool:
        days = [
            pool.submit(lambda day: [asset.publish(orders(500), day) for _ in range(3)], d) for d in (DAY, NEXT_DAY)
        ]
        while not all(each.done() for each in days):
            seen.add(len(backend.outside(asset.contract, DAY)))
            time.sleep(0.005)
    assert {outcome.status for each in days for outcome in each.result()} == {"published"}
    assert seen == {300, 500}


def test_another_asset_reads_several_partitions_with_other_types(stored_asset, project):
    asset = stored_asset()
    asset.publish([{"id": 1, "amount": Decimal("1.25")}], "2025-09-12")
    asset.publish([{"id": 2, "amount": 2**53 + 1}])
    dependency = {"name": "daily", "contract": "daily.yaml", "lookback": "1d"}
    both = project.contract(name="both", dependencies=[dependency], asset={"sql": "select id, amount from daily"})
    assert publish(both, DAY).status == "published"
    assert sorted(read(both, DAY).table["amount"].to_pylist()) == [Decimal("1.25"), 2**53 + 1]


def test_a_dropped_table_is_restored_and_lost_rows_and_entries_are_noticed(stored_asset, backend):
    asset, run = stored_asset(), backend.database.run
    asset.publish(orders(2))
    run("drop table daily")
    assert (asset.cli("gc").code, asset.ids()) == (0, [0, 1])
    run("delete from daily__versions limit 1")
    assert status(asset.contract, DAY).state == "unavailable"
    run(f"delete from daily__ledger where folder = 'ledger/{DAY}' and name = '0000000002.json'")
    with pytest.raises(DamagedLedgerError):
        status(asset.contract, DAY)


def test_a_constraint_that_a_version_breaks_leaves_the_previous_one(stored_asset, backend):
    asset = stored_asset()
    asset.publish(orders(2))
    backend.database.run("alter table daily add unique (id)")
    with pytest.raises(InputError, match="Duplicate entry"):
        asset.publish(orders(1) * 2)
    assert (asset.ids(), asset.kinds()[-1]) == ([0, 1], "failed")


def test_a_wrong_setting_names_itself(stored_asset, backend, monkeypatch):
    asset = stored_asset()
    backend.database.run("create table daily (id int)")
    with pytest.raises(ContractError, match="is not this store's table"):
        asset.publish(orders(1))
    monkeypatch.setenv("AIRFLOW_CONN_MARIA", backend.database.connection(password="not-the-secret"))
    with pytest.raises(AccessError, match="Access denied") as caught:
        asset.publish(orders(1))
    assert "secret" not in str(caught.value)


def test_a_refused_version_leaves_the_table_as_it_was(stored_asset):
    asset = stored_asset()
    asset.publish([{"id": 1, "x": 1}])
    for row, message in (({"x": 1.5, "y": "text"}, "Column 'x'"), ({"_readiness_row": 5}, "for itself")):
        with pytest.raises(InputError, match=message):
            asset.publish([{"id": 1, **row}])
    assert asset.publish([{"id": 2, "x": 1, "y": 5}]).status == "published"


def test_a_new_table_gets_every_partition_and_a_default_fills_no_null(stored_asset, backend):
    asset = stored_asset()
    asset.publish(orders(2))
    backend.database.run("drop table daily")
    asset.publish(orders(1), NEXT_DAY)
    assert asset.ids() == [0, 1]
    backend.database.run("alter table daily alter amount set default 0")
    asset.publish([{"id": 1, "amount": None}])
    assert [row["amount"] for row in backend.outside(asset.contract, DAY)] == [None]


@contextmanager
def server_setting(backend, name, value):
    ((before,),) = backend.database.run(f"select @@global.{name}")
    backend.database.run(f"set global {name} = {value}")
    try:
        yield
    finally:
        backend.database.run(f"set global {name} = {before}")


def test_a_long_value_is_not_lost_to_a_lower_packet_limit(stored_asset, backend):
    asset, long = stored_asset(), b"x" * 700_000
    asset.publish([{"id": 1, "bytes": long}])
    with server_setting(backend, "max_allowed_packet", 2**20):
        assert read(asset.contract, DAY).table["bytes"].to_pylist() == [long]


def test_a_table_of_the_server_is_read_whole_and_exactly_or_refused(stored_asset, backend):
    asset, run = stored_asset(), backend.database.run
    run("create table old (id int, f float, t time, d date, at datetime(6))")
    run("insert into old select seq, 16777216, '-25:00:01', '2020-05-01', '2020-05-01 01:02:03.000004' from seq_1_to_9")
    source = {"conn_id": "maria", "table": "old", "whole": True}
    with server_setting(backend, "sql_select_limit", 7):
        assert publish(asset.contract, DAY, source=source).rows == 9
    row = read(asset.contract, DAY).table.to_pylist()[0]
    assert (row["f"], row["t"], row["at"]) == (16777216, "-25:00:01", datetime(2020, 5, 1, 1, 2, 3, 4))
    run("update old set d = '2020-05-00' where id = 1")
    with pytest.raises(InputError, match="column 'd' holds a value that does not fit"):
        publish(asset.contract, DAY, source=source)
