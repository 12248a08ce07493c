"""The PostgreSQL store's tables: their number, their columns, publications, and those that release 0.1 made."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from airflow_readiness_provider import read, status
from airflow_readiness_provider.backends.postgres import changes, upgrade
from airflow_readiness_provider.errors import InputError
from tests.support.postgres_stores import AS_TABLE, clone, clone_as_0_1, restore_0_1
from tests.support.processes import until
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["postgres"], indirect=True)
NEXT_DAY = "2025-09-14"
EARLIER = [str(date(2025, 1, 1) + timedelta(each)) for each in range(12)]
UNIQUE = "duplicate_count(id) = 0"
SET_ASIDE = {"expression": "violation_count(amount < 13) = 0", "on_failure": "quarantine", "max_share": 0.5}
GC = ("gc", "--retention", "0s")


def locks_of(database, query):
    with database.connect(autocommit=False) as reader:
        reader.execute(query)
        return reader.execute("select count(*) from pg_locks where pid = pg_backend_pid()").fetchone()[0]


def catalog(database):
    """Every table with the number of columns that it has ever had."""
    tables = "select relname, relnatts from pg_class where relnamespace = 'public'::regnamespace"
    return dict(database.run(f"{tables} and relkind in ('r', 'p', 'v') and relname <> 'daily__details'"))


def junk(prefix, count=797):
    return [{"id": 1} | {f"{prefix}{index}": index for index in range(count)}] * 2


@pytest.mark.parametrize("begun_by_0_1", [False, True])
def test_new_partitions_add_no_table_and_no_lock(stored_asset, database, begun_by_0_1):
    if begun_by_0_1:
        restore_0_1(database)
    asset = stored_asset()
    asset.publish(orders(1), NEXT_DAY)
    before = catalog(database), locks_of(database, "select * from daily limit 5")
    for key in EARLIER[:3]:
        asset.publish(orders(2), key)
    assert (catalog(database), locks_of(database, "select * from daily limit 5")) == before
    assert asset.ids(EARLIER[0]) == [0, 1]


def test_a_filter_on_a_partition_column_of_times_is_cheap_too(stored_asset, database):
    asset = stored_asset(asset={"partition_column": "at"})
    asset.publish([{"id": 1, "at": datetime(2025, 9, 13, 5, tzinfo=UTC)}])
    asset.publish([{"id": each, "at": datetime(2025, 9, 14, tzinfo=UTC)} for each in range(30_000)], NEXT_DAY)
    database.run("analyze daily__versions")
    plan = str(database.run(f"explain select * from daily where at < '{NEXT_DAY} 00:00+00'"))
    assert "Index Cond: (at__timestamptz <" in plan


def test_the_planner_knows_the_size_of_a_new_version_among_many(stored_asset, database):
    asset = stored_asset()
    asset.publish(orders(100))
    clone(database, "daily", DAY, [str(date(2020, 1, 1) + timedelta(each)) for each in range(500)])
    version = asset.publish(orders(2000), NEXT_DAY).version
    rows = f"select from daily__versions where _partition = '{NEXT_DAY}' and _version = '{version}' and _part = 'rows'"
    assert database.run(f"explain (format json) {rows}")[0][0][0]["Plan"]["Plan Rows"] > 1000


@pytest.mark.parametrize("start", ["junk", "good", "0.1"])
def test_rejected_columns_block_nothing_and_leave_no_trace(stored_asset, database, start):
    if start == "0.1":
        restore_0_1(database)
    asset = stored_asset(UNIQUE)
    if start == "good":
        asset.publish(orders(1))
    rejected = [asset.publish(junk(prefix), NEXT_DAY) for prefix in "abc"[: 3 if start == "good" else 1]]
    assert {each.status for each in rejected} == {"blocked"}
    assert asset.stored(NEXT_DAY) == {each.version for each in rejected}
    assert asset.cli("read", "-p", NEXT_DAY, "--version", rejected[0].version).out.count("a796") == 1
    asset.publish([{"id": 7, "amount": 1, "note": "x"}], NEXT_DAY)
    assert asset.cli(*GC).code == 0
    assert asset.ids(NEXT_DAY) == [7]
    assert max(catalog(database).values()) == catalog(database)["daily__versions"] == 8
    assert all(
        name.startswith(("daily__versions", "daily__c", "daily__l", "daily__h"))
        for name in catalog(database)
        if name != "daily"
    )


def test_a_shadow_with_a_new_column_is_read_under_the_same_grants_and_promoted(stored_asset, database, monkeypatch):
    asset, watcher = stored_asset(SET_ASIDE), f"watcher_{database.database}"
    asset.publish(orders(1), shadow="always")
    database.run(
        f"create role {watcher} login password 'x'; grant select on daily__ledger, daily__versions to {watcher}"
    )
    asset.publish(orders(1))
    shadow = asset.publish([row | {"note": "x"} for row in orders(4)], shadow="always").version
    with monkeypatch.context() as patch:
        patch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(login=watcher, password="x"))
        assert read(asset.contract, DAY).table.num_rows == 1
        assert len(asset.cli("read", "-p", DAY, "--version", shadow).out.splitlines()) == 4
    assert asset.cli("promote", "-p", DAY, "--version", shadow, "--reason", "test").code == 0
    assert database.run("select id, note from daily order by id") == [(0, "x"), (1, "x"), (2, "x")]
    assert len(asset.cli("read", "-p", DAY, "--quarantined").out.splitlines()) == 2


def test_what_an_administrators_run_creates_stays_open_to_the_publisher(stored_asset, database, monkeypatch):
    role = f"writer_{database.database}"
    database.run(f"create role {role} login password 'x'; grant create on schema public to {role}")
    restore_0_1(database)
    for name in catalog(database):
        database.run(f'alter table "{name}" owner to {role}')
    asset = stored_asset()
    asset.publish([{"id": 5, "note": "x"}], NEXT_DAY)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(login=role, password="x"))
    asset.publish([{"id": 6, "other": "x"}], NEXT_DAY)
    assert asset.ids(NEXT_DAY) == [6]


@pytest.mark.parametrize(
    ("dump", "settings", "via_root"),
    [(None, {}, False), (None, AS_TABLE, False), ("postgres.sql", {}, True), ("postgres_table.sql", AS_TABLE, False)],
    ids=["view", "table", "0.1 view", "0.1 table"],
)
def test_everything_works_under_a_publication_of_all_tables(stored_asset, database, dump, settings, via_root):
    if dump:
        restore_0_1(database, dump)
    database.run(f"create publication everything for all tables with (publish_via_partition_root = {via_root})")
    asset = stored_asset(SET_ASIDE, asset=settings)
    for key in (NEXT_DAY, DAY):
        for count in (4, 5):
            assert asset.publish(orders(count), key).status == "published"
    assert asset.cli("rollback", "-p", DAY, "--reason", "test").code == 0
    assert asset.cli(*GC).code == 0
    assert (asset.ids(), len(asset.stored()), len(asset.stored(NEXT_DAY))) == ([0, 1, 2], 1, 1)
    assert database.run("select relreplident from pg_class where relname = 'daily__versions'") == [("f",)]


@pytest.fixture
def old_store(stored_asset, database):
    restore_0_1(database)
    clone_as_0_1(database, EARLIER)
    return stored_asset()


def test_reading_a_store_of_0_1_creates_nothing(old_store, database):
    before = catalog(database)
    assert (status(old_store.contract, DAY).serving.rows, old_store.ids()) == (3, [0, 1, 2])
    assert old_store.cli("history", "-p", DAY).code == 0
    assert catalog(database) == before


def test_an_upgrade_merges_the_tables_while_readers_see_every_row(old_store, database, monkeypatch):
    monkeypatch.setattr(upgrade, "BATCH", 5)
    old_store.publish(orders(3), NEXT_DAY)
    database.run(
        """create view mine as select id from daily; alter view daily set (security_barrier = true);
        grant select on daily__versions to public; create index on daily__versions (amount__bigint);
        alter table daily__versions add junk__bigint bigint, add unknown__bigint bigint;
        update daily__versions set unknown__bigint = 1 where _partition = '2025-01-09'"""
    )
    stored, seen, done = old_store.stored(), set(), threading.Event()

    def poll():
        with database.connect() as reader:
            while not done.wait(0.005):
                seen.add(reader.execute("select count(*) from mine").fetchone()[0])

    with ThreadPoolExecutor(3) as pool, database.connect() as early:
        early.execute("begin isolation level repeatable read; select 1")
        polling, upgrading = pool.submit(poll), pool.submit(old_store.open()[0].store.upgrade)
        try:
            until(lambda: "daily__versions__new" in catalog(database), "the copy")
            publishing = pool.submit(old_store.publish, orders(3, start=5), NEXT_DAY)
            until(
                lambda: database.run("select 1 from pg_locks where not granted and mode = 'RowExclusiveLock'"),
                "a writer",
            )
            assert early.execute("select count(*) from mine").fetchall() == [(42,)]
            assert not upgrading.done()
            early.execute("commit")
            assert (upgrading.result(), publishing.result().status) == (14, "published")
        finally:
            early.close()
            done.set()
        polling.result()
    assert seen == {42}
    assert [name for name in catalog(database) if "versions" in name] == ["daily__versions"]
    assert list(database.run("select unknown__bigint from daily__versions where unknown__bigint = 1 limit 1")) == [(1,)]
    assert catalog(database)["daily__versions"] == 8
    assert database.run(
        """select has_table_privilege('public', 'daily__versions', 'select'), reloptions,
        to_regclass('daily__versions__new_amount__bigint_idx') is not null from pg_class where relname = 'daily'"""
    ) == [(True, ["security_barrier=true"], True)]
    assert (old_store.stored(), old_store.ids(NEXT_DAY)) == (stored, [5, 6, 7])
    assert old_store.cli("rollback", "-p", NEXT_DAY, "--reason", "test").code == 0
    assert old_store.cli("upgrade", "--json").json == {"asset_id": "mart.daily", "merged": 0}


def test_an_upgrade_frees_the_columns_that_0_1_gave_to_rejected_versions(stored_asset, database):
    restore_0_1(database)
    database.run("alter table daily__versions " + ", ".join(f"add a{each}__bigint bigint" for each in range(1593)))
    asset, rows = stored_asset(), [{"id": 5, "note": "x"}]
    with pytest.raises(InputError, match=r"has used 1,600 .* `readiness upgrade`"):
        asset.publish(rows, NEXT_DAY)
    assert asset.cli("upgrade").code == 0
    asset.publish(rows, NEXT_DAY)
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([0, 1, 2], [5])


def test_an_upgrade_that_cannot_end_changes_nothing_and_can_be_run_again(old_store, database, monkeypatch):
    database.run("create view raw as select * from daily__versions")
    refused = old_store.cli("upgrade")
    assert (refused.code, "view raw" in refused.err) == (2, True)
    database.run("drop view raw")
    with database.connect() as reader, monkeypatch.context() as patch:
        patch.setattr(changes, "PATIENCE_SECONDS", 0)
        reader.execute("begin isolation level repeatable read; select 1")
        assert "is as it was" in old_store.cli("upgrade").err
    old_store.publish(orders(1), EARLIER[0])
    assert old_store.cli("upgrade", "--json").json["merged"] == 13
    assert (old_store.ids(EARLIER[0]), old_store.ids()) == ([0], [0, 1, 2])
