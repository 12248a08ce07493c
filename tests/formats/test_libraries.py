"""What an older DuckDB, Arrow or PostgreSQL provider would change without a word."""

import json
from contextlib import closing
from datetime import date
from decimal import Decimal
from random import Random

import duckdb
import psycopg2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.engine.session import Session
from airflow_readiness_provider.errors import AccessError, InputError, StoreError
from airflow_readiness_provider.formats import libraries
from airflow_readiness_provider.schema.rows import FileRows, RowFile
from airflow_readiness_provider.schema.trees import type_tree
from tests.support import arrow_values as values
from tests.support.project import DAY

BEFORE = "2025-09-12"
on_postgres = pytest.mark.parametrize("backend", ["postgres"], indirect=True)


def assert_same(found, given, places):
    for name in given.column_names:
        back, sent = ([values.meaning(table[name][place]) for place in places] for table in (found, given))
        assert back == sent, given[name].type


def test_slices_of_long_nested_columns_read_back_exactly(project):
    """DuckDB takes 2,048 rows at a time, and reads a slice at its offset."""
    random, rows = Random(0), 2060
    kinds = [values.BYTES[0], values.BYTES[1], (pa.timestamp("s"), values.between(-(10**9), 10**9))]
    columns = [values.nested(random, *kind, 2, rows) for kind in kinds * 4]
    absent = pa.array([place % 5 == 4 for place in range(rows)])
    for kind in kinds:
        inner = pa.StructArray.from_arrays([values.column(random, *kind, rows)], ["a"], mask=absent)
        columns += [inner, pa.StructArray.from_arrays([inner], ["b"])]
    seconds = values.column(random, *kinds[-1], 8 * rows)
    columns.append(pa.ListArray.from_arrays(range(0, 8 * rows + 1, 8), seconds))
    table = pa.table({"id": range(rows)} | {f"v{place}": each for place, each in enumerate(columns)}).slice(3)
    publish(contract := project.contract(), DAY, frame=table)
    assert_same(read(contract, DAY).table, table, [*range(10), *range(2040, table.num_rows)])


@pytest.mark.parametrize("way", ["frame", "parquet"])
@pytest.mark.parametrize("kind", [pa.timestamp("ns", "UTC"), pa.time64("ns")], ids=str)
def test_nanoseconds_are_kept_or_refused_with_the_release_that_keeps_them(project, kind, way):
    contract = project.contract()

    def round_trip(nanoseconds):
        table = pa.table({"id": [1], "x": pa.array([[nanoseconds]], pa.list_(kind))})
        if way == "frame":
            publish(contract, DAY, frame=table)
        else:
            pq.write_table(table, project.write(f"{DAY}.parquet", b""))
            publish(contract, DAY, source=f"{project.root}/{{partition}}.parquet")
        assert_same(read(contract, DAY).table, table, [0])

    round_trip(5000)
    if libraries.KEEPS_NANOSECONDS:
        round_trip(5001)
        return
    with pytest.raises(InputError, match=r"^Column 'x' .* DuckDB 2.0 keeps nanoseconds"):
        round_trip(5001)


def test_a_column_without_a_type_takes_that_of_the_next_version(project):
    daily = project.contract(name="daily")
    publish(daily, BEFORE, frame=pa.table({"id": [1], "later": [None], "tags": [[]]}))
    publish(daily, DAY, frame=pa.table({"id": [2], "later": [date(2025, 1, 1)], "tags": [["a"]]}))
    assert read(daily, BEFORE).table.schema.field("later").type == pa.null()
    upstream = {"name": "daily", "contract": "daily.yaml", "lookback": "1d"}
    week = project.contract(name="week", dependencies=[upstream], asset={"sql": "select id, later, tags from daily"})
    publish(week, DAY)
    rows = read(week, DAY).table.sort_by("id")
    assert (rows["later"].to_pylist(), rows["tags"].to_pylist()) == ([None, date(2025, 1, 1)], [[], ["a"]])


def test_an_older_duckdbs_mark_for_such_a_column_holds_only_in_its_own_file(project):
    stored, copy = project.write(f"{BEFORE}.parquet", b""), project.write(f"{DAY}.parquet", b"")
    with duckdb.connect() as connection:
        mark = "kv_metadata {'readiness:untyped': '1'}"
        connection.execute(f"copy (select 1 as id, null::int as x) to '{stored}' (format parquet, {mark})")
    footer = pq.read_metadata(stored).metadata
    pq.write_table(pa.table({"id": [1], "x": pa.array([7], pa.int32())}).replace_schema_metadata(footer), copy)
    contract = project.contract()
    for day, expected in ((BEFORE, pa.nulls(1)), (DAY, pa.array([7], pa.int32()))):
        publish(contract, day, source=f"{project.root}/{{partition}}.parquet")
        assert read(contract, day).table["x"].combine_chunks() == expected


@pytest.mark.parametrize("items", ["1, 'a'", "null, 1", "1.5, 2", "now(), 1", "[null], {'a b': 1}", "{'a': 1}, (1, 2)"])
def test_a_tuple_is_told_from_a_struct(items):
    with duckdb.connect() as connection:
        kinds = libraries.describe(connection, f"""select ({items}) as a, {{'"x" y': ({items}), 'time': 1}} as b""")
    assert (type_tree(kinds["a"]).name, len(type_tree(kinds["a"]).parts)) == ("TUPLE", 2)
    assert type_tree(kinds["b"]).field_names == ['"x" y', "time"]


def test_a_tuple_is_stored_with_names_or_refused(project):
    contract = project.contract(asset={"sql": "select 1 as id, (1, 'a') as x"})
    if libraries.STORES_TUPLES:
        publish(contract, DAY)
        assert read(contract, DAY).table["x"].to_pylist() == [{"element1": 1, "element2": "a"}]
        return
    with pytest.raises(InputError, match=r"^Column 'x' .* no names\. Give them names"):
        publish(contract, DAY)


def test_a_filter_keeps_nan_in_a_file_that_arrow_reads(project):
    """Arrow reads a file with a wide decimal, as it does a large remote one."""
    floats = [float("nan"), 1.0, 7.0]
    wide = pa.array([Decimal(1)] * 3, pa.decimal256(50, 0))
    table = pa.table({"id": range(3), "x": floats, "s": [{"x": each} for each in floats], "wide": wide})
    pq.write_table(table, path := project.write("a.parquet", b""))
    with Session("UTC") as session:
        session.define("given", FileRows((RowFile(str(path)),)))
        for column in ("x", "s.x"):
            assert session.connection.execute(f"select id from given where {column} > 5").fetchall() == [(0,), (2,)]


def test_a_wide_number_from_another_connection_is_kept_or_refused(project):
    contract = project.contract()
    with duckdb.connect() as connection:
        frame = connection.sql("select 1 as id, 7::uhugeint as x")
        if libraries.LOST_IN_ARROW:
            with pytest.raises(InputError, match=r"^Column 'x' of the frame is UHUGEINT, .* since release 2.0"):
                publish(contract, DAY, frame=frame)
            return
        publish(contract, DAY, frame=frame)
    assert read(contract, DAY).table["x"].to_pylist() == [7]


@on_postgres
def test_digits_in_nested_values_survive_a_table(stored_asset):
    asset, long = stored_asset(), "1234567890123456789012345.5"
    row = {"wide": Decimal(long), "part": Decimal("-0." + "1" * 38), "text": 'a "1.5", \\', "n": 2}
    asset.publish([{"id": 1, "x": row}])
    assert read(asset.contract, DAY).table["x"].to_pylist() == [row]

    def round_trip(number):
        contract = stored_asset(name="documents").contract
        with duckdb.connect() as connection:
            sql = f"""select 1 as id, {{'j': '["{long}", {number}]'::json}} as x"""
            connection.execute("set arrow_lossless_conversion = true")
            publish(contract, DAY, frame=connection.sql(sql))
        (found,) = read(contract, DAY).table["x"].to_pylist()
        assert json.loads(found["j"], parse_float=Decimal) == [long, Decimal(number)]

    round_trip("2.5")
    if libraries.KEEPS_JSON_DIGITS:
        round_trip("0.30000000000000004")
        round_trip(2**63 - 1)
    with pytest.raises(InputError, match=r"^Column 'x' .* more than 15 digits that DuckDB may change"):
        round_trip(long)


@on_postgres
def test_the_store_honours_the_options_of_its_connection(stored_asset, database, monkeypatch):
    asset = stored_asset()
    database.run("create table seen (name text)")
    asset.publish([{"id": 1}], BEFORE)
    database.run(
        """create function note() returns trigger language plpgsql as
        $$ begin insert into seen values (current_setting('application_name')); return null; end $$;
        create trigger note after insert on daily__ledger execute function note()"""
    )
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(extra={"application_name": "it's me"}))
    asset.publish([{"id": 1}])
    assert database.run("select distinct name from seen") == [("it's me",)]
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection(extra={"sslmode": "require"}))
    with pytest.raises(StoreError, match="SSL was required"):
        asset.publish([{"id": 2}])


def test_a_connection_of_psycopg2_is_opened_again_with_its_password_and_options(database):
    password = "it's \\ secret"
    role = f"r_{database.database}"
    database.run(f"create role {role} login password 'it''s \\ secret'")

    def opened(**options):
        return closing(Database("warehouse", lambda: psycopg2.connect(database.url, user=role, **options), "UTC"))

    with opened(password=password, options="-c search_path=mine") as session:
        assert session.execute("select current_user::text, current_setting('search_path')").rows == [(role, "mine")]
    with opened(password="wrong") as session, pytest.raises(AccessError, match="password authentication failed"):
        session.execute("select 1")
