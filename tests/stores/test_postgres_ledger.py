"""The PostgreSQL ledger: commits that wait for a lock, and tables or entries that are lost."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from airflow_readiness_provider import read
from airflow_readiness_provider.backends.postgres import ledger as ledger_module
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.backends.postgres.ledger import PostgresLedger
from airflow_readiness_provider.errors import DamagedLedgerError, FrozenError, LostRowsError
from tests.support.postgres_stores import AS_TABLE, restore_0_1
from tests.support.processes import until
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["postgres"], indirect=True)
NEXT_DAY, THIRD_DAY = "2025-09-14", "2025-09-15"


@pytest.fixture
def guard_commits(monkeypatch):
    """Gives each entry that makes a version live this guard, which is passed the ledger."""
    commit = PostgresLedger.commit

    def install(guard):
        monkeypatch.setattr(PostgresLedger, "commit", lambda self, entry, _: commit(self, entry, partial(guard, self)))

    return install


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize(
    ("settings", "lock", "row"),
    [
        ({}, "select from daily__current for update", {}),
        ({}, "select pg_advisory_xact_lock(hashtext('daily'))", {}),
        (AS_TABLE, "select from daily for update", {}),
        (AS_TABLE, "lock table daily in share mode", {}),
        (AS_TABLE, "select from daily", {"note": "x"}),
    ],
    ids=["pointer", "advisory", "row", "table", "column"],
)
def test_the_guard_is_asked_again_after_a_wait(
    stored_asset, database, guard_commits, monkeypatch, settings, lock, row, frozen
):
    asset, calls, released, waits, explained = stored_asset(asset=settings), [], [], [], Database._explained
    asset.publish(orders(1))
    monkeypatch.setattr(Database, "_explained", lambda self, error: waits.append(error) or explained(self, error))

    def guard(ledger):
        assert ledger.highest_known(DAY) == 3, "the guard must not see the entry that it guards"
        assert database.run("set lock_timeout = '1s'; select count(*) from daily") is None
        calls.append(bool(released))
        if released and frozen:
            raise FrozenError("It is on hold.")

    guard_commits(guard)
    with ThreadPoolExecutor(1) as pool, database.connect(autocommit=False) as other:
        other.execute(lock)
        publishing = pool.submit(asset.publish, [{"id": 5, "amount": 1} | row])
        until(lambda: waits, "the commit to meet the lock")
        time.sleep(0.2)
        released.append(True)
        other.commit()
        assert isinstance(publishing.exception(), FrozenError if frozen else type(None))
    assert (calls, asset.ids()) == ([False, True], [0] if frozen else [5])
    assert len(database.run("select * from daily")[0]) == 3 + (0 if frozen else len(row))


def test_a_hold_that_is_placed_while_the_commit_waits_stops_it(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(1))
    waiting = "select 1 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    with ThreadPoolExecutor(1) as pool, database.connect(autocommit=False) as other:
        other.execute("select from daily__current for update")
        publishing = pool.submit(asset.publish, orders(2))
        until(lambda: database.run(waiting), "the commit to wait")
        assert asset.cli("hold", "--reason", "test").code == 0
        other.commit()
        assert isinstance(publishing.exception(), FrozenError)
    assert asset.ids() == [0]


def test_with_no_wait_the_guard_is_asked_once(stored_asset, guard_commits):
    asset, calls = stored_asset(), []
    guard_commits(calls.append)
    for rows in (orders(1), orders(2), [{"id": 1, "note": "x"}]):
        asset.publish(rows)
    assert len(calls) == 3


def test_a_long_copy_is_guarded_at_its_end_and_locks_no_reader_out(stored_asset, database, guard_commits, monkeypatch):
    asset, seen = stored_asset(asset=AS_TABLE), []
    monkeypatch.setattr(ledger_module, "MANY_ROWS", 0)
    asset.publish(orders(1))
    held = "select array_agg(mode) from pg_locks where relation = 'daily'::regclass and mode like '%Exclusive%'"
    guard_commits(lambda ledger: seen.append(database.run(held)[0][0]))
    asset.publish([row | {"note": "x"} for row in orders(2)])
    assert (seen[-1], asset.ids()) == (["RowExclusiveLock"], [0, 1])


def test_whichever_entries_are_lost_the_head_is_right_or_an_error(stored_asset, database):
    ledger, chance = stored_asset().open()[0].store.ledger, random.Random(11)
    for log in ["_asset", *(f"log{each}" for each in range(25))]:
        count = chance.randint(1, 5)
        for number in range(1, count + 1):
            assert ledger.append(log, number, f"entry {number}")
        lost = chance.sample(range(1, count + 1), chance.randint(1, count))
        database.run("delete from daily__ledger where log = %s and number = any(%s)", [log, lost])
        if count in lost:
            with pytest.raises(DamagedLedgerError, match=f"entry {count} of {log} in public.daily__ledger is gone"):
                ledger.head(log)
        else:
            assert ledger.head(log) == f"entry {count}"
        with pytest.raises(DamagedLedgerError):
            ledger.append(log, lost[0], "in a gap")
        assert ledger.numbers(log) == sorted({*range(1, count + 1)} - {*lost})
        assert (log in ledger.logs(), ledger.highest_known(log)) == (True, count)
        assert ledger.append(log, count + 1, "repaired")
        assert (ledger.append(log, count + 1, "again"), ledger.head(log)) == (False, "repaired")


@pytest.mark.parametrize(
    "damage", ["delete from daily__ledger where number >= 14", "truncate daily__ledger", "drop table daily__ledger"]
)
def test_in_a_store_of_0_1_the_pointer_is_the_witness(stored_asset, database, damage):
    restore_0_1(database)
    database.run(damage)
    asset, rows = stored_asset(), database.run("select * from daily__versions")
    for command in (("status", "-p", DAY), ("gc", "--retention", "0s"), ("rollback", "-p", DAY)):
        result = asset.cli(*command)
        assert (result.code, "damaged" in result.out + result.err) == (3, True)
    assert database.run("select * from daily__versions") == rows
    ledger = asset.open()[0].store.ledger
    assert (DAY in ledger.logs(), ledger.highest_known(DAY), ledger.append(DAY, 15, "repaired")) == (True, 14, True)


def test_a_role_that_may_read_only_the_ledger_notices_too(stored_asset, database, monkeypatch):
    role = f"watcher_{database.database}"
    restore_0_1(database)
    database.run(f"create role {role} login password 'x'; grant select on daily__ledger, daily__versions to {role}")
    asset = stored_asset()
    asset.publish(orders(1), NEXT_DAY)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(login=role, password="x"))
    assert read(asset.contract, DAY).table.num_rows == 3
    database.run(f"delete from daily__ledger where log = '{DAY}' and number = 17")
    with pytest.raises(DamagedLedgerError, match="entry 17"):
        read(asset.contract, DAY)


@pytest.mark.parametrize(
    "damage",
    [
        "drop table daily__current cascade",
        "truncate daily__current",
        "drop table daily__columns",
        "delete from daily__columns where stored = 'DOUBLE'",
        "drop view daily; truncate daily__columns",
        "drop table daily__heads",
    ],
)
def test_the_next_publish_brings_the_whole_view_back(stored_asset, database, damage):
    asset = stored_asset()
    asset.publish([{"id": 1, "x": 7, "first": "a"}])
    asset.publish([{"id": 2, "x": 1.5}], NEXT_DAY)
    database.run(damage)
    asset.publish([{"id": 3, "x": 8, "last": "z"}], THIRD_DAY)
    found = database.run("select id, x, first, last from daily order by id")
    assert found == [(1, 7, "a", None), (2, 1.5, None, None), (3, 8, None, "z")]


def test_no_view_is_made_that_would_lack_a_partition(stored_asset, database):
    asset = stored_asset()
    for key in (DAY, NEXT_DAY):
        asset.publish(orders(1), key)
    database.run(f"drop table daily__current cascade; delete from daily__ledger where log = '{DAY}'")
    with pytest.raises(DamagedLedgerError, match=DAY):
        asset.open()[0].store.sync_readers(NEXT_DAY)
    assert database.run("select to_regclass('daily')") == [(None,)]


@pytest.mark.parametrize("damage", ["drop table daily__versions cascade", "truncate daily__versions"])
def test_lost_rows_are_an_error_until_they_are_published_again(stored_asset, database, damage):
    asset = stored_asset()
    asset.publish([{"id": 1, "note": "x"}])
    database.run(damage)
    context, partition = asset.open()
    with pytest.raises(LostRowsError, match="has 0 of its 1 rows"):
        context.store.read(context.log(partition).live())
    asset.publish([{"id": 2}], NEXT_DAY)
    asset.publish([{"id": 1, "note": "y"}])
    assert database.run("select id, note from daily order by id") == [(1, "y"), (2, None)]
