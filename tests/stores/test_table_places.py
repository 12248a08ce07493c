"""The tables that PostgreSQL, Iceberg and MySQL hand to a job."""

import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import count

import psycopg
import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, stage
from airflow_readiness_provider.errors import ConflictError, InputError, ReadinessError, UsageError
from airflow_readiness_provider.recovery.gc import Retention, gc
from airflow_readiness_provider.schema.rows import SealedRows
from airflow_readiness_provider.testing.faults import Fault
from tests.stores.taps import TAPS
from tests.support.processes import until
from tests.support.project import DAY

NEXT_DAY = "2025-09-14"
DECLARED = {"columns": {"id": "BIGINT", "amount": "DECIMAL(12,2)"}}
QUARANTINE = {"expression": "null_count(amount) = 0", "on_failure": "quarantine", "max_share": 0.5}
# With READINESS_EVERY_FAULT set, no statement is passed over.
STRIDE = 1 if os.environ.get("READINESS_EVERY_FAULT") else 9


def on(*kinds):
    return pytest.mark.parametrize("backend", kinds, indirect=True)


on_postgres = on("postgres", "postgres_table")


def run(backend, sql):
    return (backend.trino if backend.kind == "iceberg" else backend.database).run(sql)


def fill(asset, *ids, key=DAY):
    """Stage a place and write to it. An id above 90 has no amount."""
    place = stage(asset.contract, key)
    rows = ", ".join(f"({id}, {'null' if id > 90 else '1.25'}, date '{key}')" for id in ids)
    run(asset.backend, f"insert into {place.table} (id, amount, dt) values {rows}")
    return place


def places(backend):
    schema = backend.trino.schema if backend.kind == "iceberg" else backend.database.database
    names = run(
        backend, f"select table_name from information_schema.tables where table_schema in ('{schema}', 'public')"
    )
    return [name for (name,) in names if "__job_" in name]


def role(database, grants):
    name = f"r{uuid.uuid4().hex[:8]}"
    database.run(f"create role {name} login password '{database.password}'; {grants.format(name)}")
    return replace(database, user=name)


@on("postgres", "postgres_table", "iceberg", "mysql")
def test_a_rejected_version_is_gated_again_from_the_rows_of_the_job(stored_asset, backend):
    strict = stored_asset(QUARANTINE, "row_count > 5", asset=DECLARED)
    place = fill(strict, 1, 2, 91)
    assert re.fullmatch(r"[a-z0-9_.]+", place.table)
    assert publish(strict.contract, DAY, staged=place).status == "blocked"
    with pytest.raises(Exception, match=r"not exist|n't exist"):
        run(backend, f"insert into {place.table} (id) values (7)")
    context, partition = strict.open()
    with pytest.raises(UsageError, match="sealed"):
        context.store.places.empty(partition, place.version)
    assert strict.ids() == []

    lenient = stored_asset("row_count > 1", asset=DECLARED)
    outcome = publish(lenient.contract, DAY, staged=place)
    assert (outcome.status, outcome.quarantined, lenient.ids()) == ("published", 0, [1, 2, 91])
    assert (places(backend), lenient.stored()) == ([], {place.version})
    assert run(backend, "select count(*) from daily__versions") == [(3,)]


@on("postgres", "iceberg", "mysql")
def test_a_place_is_only_a_name_until_there_are_columns_and_gc_collects_it(stored_asset, backend):
    asset = stored_asset()
    place = stage(asset.contract, DAY)
    with pytest.raises(InputError, match="has not created it"):
        publish(asset.contract, DAY, staged=place)
    run(backend, f"create table {place.table}__tmp as select 1 as id")
    run(backend, f"alter table {place.table}__tmp rename to {place.table.rpartition('.')[2]}")
    assert publish(asset.contract, DAY, staged=place).status == "published"

    abandoned = stage(asset.contract, DAY)
    run(backend, f"insert into {abandoned.table} (id) values (2)")
    run(backend, f"create table {abandoned.table}__tmp as select 3 as id")
    context, partition = asset.open()
    context.store.places.empty(partition, abandoned.version)
    assert run(backend, f"select count(*) from {abandoned.table}") == [(0,)]
    assert asset.stored() == {place.version, abandoned.version}
    gc(*asset.open(shift=timedelta(days=2)), Retention())
    assert (places(backend), asset.stored(), asset.ids()) == ([], {place.version}, [1])


@on("postgres", "postgres_table", "mysql")
@pytest.mark.parametrize("mode", ["outage", "pause"])
def test_a_publish_that_dies_or_is_overtaken_at_any_statement_shows_each_row_once(stored_asset, backend, mode):
    asset = stored_asset(QUARANTINE, asset=DECLARED)
    tap, before = TAPS[backend.kind.removesuffix("_table")], []
    for at in count(1, STRIDE * (3 if mode == "pause" and STRIDE > 1 else 1)):
        place, others = fill(asset, 0, -at, 91), []
        with ThreadPoolExecutor() as pool:

            def overtake(place=place, others=others, pool=pool):
                others.append(pool.submit(publish, asset.contract, DAY, staged=place))
                # The paused one may hold a lock.
                wait(others, timeout=2)

            fault = Fault(mode, at, overtake)
            with fault.injected(tap, asset.contract), suppress(ReadinessError):
                publish(asset.contract, DAY, staged=place)
        assert [each.result().status for each in others] in ([], ["published"])
        assert asset.ids() in (before, [-at, 0])
        outcome, before = publish(asset.contract, DAY, staged=place), [-at, 0]
        assert (outcome.status, outcome.quarantined, asset.ids(), places(backend)) == ("published", 1, before, [])
        if not fault.fired:
            break
    assert at > STRIDE


@on("postgres", "mysql")
def test_a_slower_attempt_neither_adds_to_the_live_rows_nor_takes_any(stored_asset, after_gates):
    asset = stored_asset(QUARANTINE, asset=DECLARED)
    place = fill(asset, 1, 2, 91)
    after_gates(lambda: publish(stored_asset("row_count = 3", asset=DECLARED).contract, DAY, staged=place))
    assert publish(asset.contract, DAY, staged=place).quarantined == 0
    assert asset.ids() == [1, 2, 91]
    context, partition = asset.open()
    with pytest.raises(ConflictError, match="is gone"), context.store.workspace(partition, [], {}) as workspace:
        workspace.stage(place.version, SealedRows())
    assert asset.ids() == [1, 2, 91]


@on("postgres")
def test_the_seal_waits_for_a_writer_and_shuts_out_the_next(stored_asset, database):
    asset = stored_asset(asset=DECLARED)
    place = stage(asset.contract, DAY)

    def waiting(number):
        until(lambda: database.run("select count(*) from pg_locks where not granted") == [(number,)], "a wait")

    with ThreadPoolExecutor() as pool, database.connect(autocommit=False) as writer:
        writer.execute(f"insert into {place.table} (id) values (1)")
        publishing = pool.submit(publish, asset.contract, DAY, staged=place)
        waiting(1)
        late = pool.submit(database.run, f"insert into {place.table} (id) values (3)")
        waiting(2)
        writer.execute(f"insert into {place.table} (id) values (2)")
        writer.commit()
    assert isinstance(late.exception(), psycopg.errors.UndefinedTable)
    assert (publishing.result().status, asset.ids()) == ("published", [1, 2])


@on("postgres_table")
def test_writers_of_the_target_may_fill_the_place_and_readers_cannot_see_it(stored_asset, database):
    database.run(
        "create table daily (n int generated always as identity, s serial, id int not null, dt date not null, "
        "note text default 'none', twice int generated always as (id * 2) stored, primary key (n))"
    )
    reader = role(database, "grant select on daily to {0}; alter default privileges grant select on tables to {0}")
    writer = role(database, "grant select, insert on daily to {0}; grant usage on daily_s_seq to {0}")
    database.run("create publication everything for all tables")
    asset = stored_asset()
    for key, id in ((DAY, 1), (NEXT_DAY, 2)):
        place = stage(asset.contract, key)
        writer.run(f"delete from {place.table} where dt = '{key}'; insert into {place.table} (id) values ({id})")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            reader.run(f"select * from {place.table}")
        assert database.run("select * from pg_publication_tables where strpos(tablename, '__job_') > 0") == []
        assert publish(asset.contract, key, staged=place).status == "published"
        # From now on the writer may number the rows itself.
        database.run(f"grant usage on daily_n_seq to {writer.user}")
    assert reader.run("select * from daily order by id") == [
        (1, 1, 1, date(2025, 9, 13), "none", 2),
        (2, 2, 2, date(2025, 9, 14), "none", 4),
    ]


@on("postgres")
def test_an_unlogged_place_that_a_crash_has_emptied_is_not_published(stored_asset, database):
    database.run("create publication everything for all tables")
    asset = stored_asset(asset=DECLARED | {"allow_empty": True})
    place = fill(asset, 1)
    for (name,) in database.run("select relname from pg_class where relpersistence = 'u' and relkind = 'r'"):
        database.run(f"truncate {name}")
    with pytest.raises(InputError, match="crashed"):
        publish(asset.contract, DAY, staged=place)


TYPES = """create type mood as enum ('sad', 'ok'); create type pair as (a int, b text);
    create domain cents as numeric(12, 2) check (value >= 0); create domain code as text check (value <> '')"""
VALUES = {
    "json": ["""'{"b": 1,  "a": 1.50, "a": 2}'""", "'[ ]'"],
    "jsonb": ["""'{"n": 12345678901234567890.120}'""", "'null'"],
    "numeric": ["1.5", "1.500", "(select avg(n) from generate_series(1, 4) as n)", "100"],
    "numeric ": ["1e-30 / 3", "1e30 / 3", "'NaN'", "'infinity'"],
    "numeric(50, 10)": ["1e39", "0.1"],
    "numeric(12, 2)": ["1.5", "'NaN'"],
    "numeric[]": ["'{1.0, 2.345}'", "'{}'"],
    "varchar(5)": ["'a b  '", "''"],
    "char(4)": ["'ab'", "''"],
    "mood": ["'ok'"],
    "mood[]": ["'{ok,NULL}'"],
    "pair": ["(1, 'a \"b')"],
    "cents": ["1.5"],
    "code": ["'x'"],
    "int[]": ["'{{1,2},{3,4}}'", "'[0:1]={5,6}'"],
    "varchar(3)[]": ["""'{"a,b",NULL}'"""],
    "json[]": ["""array['{ "a":1}'::json]"""],
    "bytea": [r"'\x00ff'"],
    "bytea[]": [r"array['\x00'::bytea]"],
    "inet": ["'10.0.0.1'", "'::1/64'"],
    "cidr": ["'10.0.0.0/8'"],
    "int4range": ["'[1,5]'", "'empty'"],
    "tstzrange": ["'[2025-01-01 10:00+02,)'"],
    "interval": ["'1 mon -2 days 25:00:00.000001'"],
    "interval day to second(3)": ["'1 day 0.123 s'"],
    "timestamptz": ["'2025-09-13 01:02:03.456789+05:45'", "'infinity'", "'0044-03-15 BC'"],
    "timestamp(3)": ["'2025-09-13 01:02:03.456'"],
    "timetz": ["'24:00+02'"],
    "real": ["0.1", "'-0'", "'NaN'"],
    "float8": ["0.1::float8 + 0.2"],
    "money": ["1.25"],
    "bit(3)": ["b'101'"],
    "xml": ["'<a  b=\"1\"/>'"],
    "point": ["'(0.1,2)'"],
    "tsvector": ["to_tsvector('simple', 'a b')"],
    "uuid": ["gen_random_uuid()"],
}


@on_postgres
@pytest.mark.parametrize("target", ["exists", "is new"])
def test_every_value_reaches_the_target_as_the_job_wrote_it(stored_asset, backend, database, target):
    names = [f"v{index}" for index in range(len(VALUES))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, VALUES, strict=True))
    database.run(f"{TYPES}; create table wrote (id int, amount int, dt date, {columns})")
    for id in range(5):
        row = ", ".join(values[id] if id < len(values) else "null" for values in VALUES.values())
        database.run(f"insert into wrote values ({id}, 1, '{DAY}', {row})")
    asset = stored_asset(QUARANTINE, "sum(v2) > 100")

    def job(key):
        place = stage(asset.contract, key)
        database.run(
            f"drop table if exists {place.table}; create table {place.table} as table wrote; "
            f"insert into {place.table} (id) values (91); update {place.table} set dt = '{key}'"
        )
        outcome = publish(asset.contract, key, staged=place)
        assert (outcome.status, outcome.quarantined) == ("published", 1), outcome.message

    if target == "exists":
        job(NEXT_DAY)
    job(DAY)
    texts = f"select {', '.join(f'{name}::text' for name in names)} from {{}} where dt = '{DAY}' order by id"
    assert database.run(texts.format("daily")) == database.run(texts.format("wrote"))
    if backend.kind == "postgres_table":
        types = (
            "select format_type(atttypid, atttypmod) from pg_attribute where attrelid = '{}'::regclass and attnum > 0"
        )
        assert database.run(types.format("daily")) == database.run(types.format("wrote"))


@on("postgres_table")
@pytest.mark.parametrize(
    ("own", "value"), [("numeric(12, 2)", "1 / 3.0"), ("varchar(2)", "'abc'::text"), ("jsonb", "'[ 1]'::json")]
)
def test_a_value_that_the_target_would_change_is_refused(stored_asset, database, own, value):
    database.run(f"create table daily (id int, v {own}, dt date)")
    asset = stored_asset()
    place = stage(asset.contract, DAY)
    database.run(f"drop table {place.table}; create table {place.table} as select 1 as id, {value} as v")
    with pytest.raises(InputError, match="Column 'v'"):
        publish(asset.contract, DAY, staged=place)
    assert database.run("select * from daily") == []


@on("postgres")
def test_numbers_are_read_back_exactly_or_not_at_all(stored_asset, database):
    asset = stored_asset(asset={"columns": {"id": "TINYINT", "v": "DOUBLE", "j": "JSON"}})

    def read(value):
        place = stage(asset.contract, DAY)
        database.run(
            f"drop table {place.table}; create table {place.table} as "
            f"select 1::smallint as id, 1::float8 as v, '[ ]'::json as j, {value} as n"
        )
        assert publish(asset.contract, DAY, staged=place).status == "published"
        context, partition = asset.open()
        return context.store.read(context.log(partition).live()).read_all()["n"].to_pylist()

    assert read("1 / 3.0") == [Decimal("0." + "3" * 20)]
    with pytest.raises(ReadinessError, match="cannot hold"):
        read("(1 / 3.0) * (1 / 3.0)")


@on("iceberg", "mysql")
def test_a_place_takes_the_declared_types_exactly(stored_asset, backend):
    kinds = {"id": "SMALLINT", "f": "FLOAT", "ok": "BOOLEAN", "at": "TIMESTAMPTZ", "j": "JSON", "u": "UUID"}
    asset, key = stored_asset(asset={"columns": kinds}), "0b1e6a54-7a3c-4a0e-9d57-2f6d1c0a9b11"
    for day in (DAY, NEXT_DAY):
        place = stage(asset.contract, day)
        at, u = "'2025-09-13 01:02:03.456789'", f"'{key}'"
        if backend.kind == "iceberg":
            at, u = f"timestamp {at[:-1]} UTC'", f"uuid {u}"
        run(backend, f"insert into {place.table} values (7, 0.1, true, {at}, '[1]', {u}, date '{day}')")
        outcome = publish(asset.contract, day, staged=place)
        assert (outcome.status, outcome.message) == ("published", "no gate failed")
        context, partition = asset.open(day)
        (row,) = context.store.read(context.log(partition).live()).read_all().to_pylist()
        instant, single = datetime(2025, 9, 13, 1, 2, 3, 456789, UTC), pa.scalar(0.1, pa.float32()).as_py()
        assert (row["id"], row["f"], row["ok"], row["at"], row["j"], str(row["u"])) == (
            7,
            single,
            True,
            instant,
            "[1]",
            key,
        )
