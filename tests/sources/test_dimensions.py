"""Dimension tables, the checksum of a table's rows, and inputs that are kept when they change."""

import random
from collections import Counter
from functools import partial

import pytest

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.errors import InputChangedError, SourceError
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing import build as building
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.sql.source import SqlSource
from tests.support.feeds_of_tables import MODES, after_each_call
from tests.support.project import DAY, ORDERS, cli, orders
from tests.support.waiting import outcome, report_on

NAMES = {"name": "names", "conn_id": "shop", "table": "names", "partitioning": "none"}
RESTATED = NAMES | {"on_change": "restate"}
sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)


def create(database):
    database.run("create table names (id integer, name varchar(9))")
    database.run("insert into names values (0, 'ann'), (1, 'bob')")


def fingerprint(dependency=RESTATED, wiring=None):
    return report_on(dependency, wiring=wiring).inputs[0].snapshots[0].fingerprint


def names(contract):
    return sorted(read(contract, DAY).table["name"].to_pylist())


def test_a_dimension_is_ready_when_it_has_rows_and_the_default_follows_the_asset(shop, project):
    create(shop)
    daily = project.contract(dependencies=[NAMES])
    restated = project.contract(name="restated", dependencies=[RESTATED])
    whole = project.contract(
        name="whole", asset={"partitioning": "none"}, dependencies=[NAMES | {"partitioning": None}]
    )
    assets = [(daily, DAY), (restated, DAY), (whole, "all")]
    for change in (
        "update names set name = 'Ann' where id = 0",
        "insert into names values (2, 'cy')",
        "delete from names",
    ):
        assert [publish(*each).status for each in assets] == ["published"] * 3
        assert not any(status(*each).stale for each in assets)
        shop.run(change)
        assert [bool(status(*each).stale) for each in assets] == [False, True, True]
    assert outcome(check(daily, DAY)) == "BLOCK missing"


def check_equal_exactly_for_equal_rows(database, dependency, rounds):
    values = ["null", "''", "'a'", "'A'", "'a '", "'aa'", "''''", "'null'"]
    tables = [
        [("null", "'a'")], [("'a'", "null")], [("''", "'a'")], [("null", "null")], [("null", "null")] * 2,
        [("'a'", "'a'"), ("'A'", "'A'")], [("'a'", "'A'"), ("'A'", "'a'")], [("'A'", "'a'"), ("'a'", "'A'")],
        [("'a'", "'a'")] * 2 + [("''", "''")], [("'aa'", "''")] * 2 + [("''", "''")],
    ]  # fmt: skip
    chance, wiring, seen = random.Random(15), Wiring(), set()
    tables += [[tuple(chance.choices(values, k=2)) for _ in range(chance.randint(1, 2))] for _ in range(rounds)]
    database.run("create table names (a varchar(9), b varchar(9))")
    for rows in tables:
        database.run("delete from names")
        database.run(f"insert into names values {', '.join(f'({a}, {b})' for a, b in rows)}")
        seen.add((frozenset(Counter(rows).items()), fingerprint(dependency, wiring)))
    assert len(seen) == len({rows for rows, _ in seen}) == len({found for _, found in seen}) < len(tables)


def test_two_checksums_are_equal_exactly_when_the_rows_are(shop):
    check_equal_exactly_for_equal_rows(shop, RESTATED, 25)


TYPES = {
    "sqlite": {"real": ("0.1", "0.10000000000000002"), "blob": ("x'00'", "x'0000'"), "": ("1", "'1'")},
    "postgres": {
        "float8": ("0.1", "0.10000000000000002"),
        "bytea": (r"'\x00'", r"'\x0000'"),
        "json": ("'[1]'", "'[2]'"),
        "int[]": ("'{}'", "'{null}'"),
        "timestamptz": ("'2025-11-02 05:30Z'", "'2025-11-02 06:30Z'"),
        "interval": ("'1 month'", "'30 days'"),
        "date": ("'2025-01-02'", "'infinity'"),
        'text collate "C"': ("'a'", "'b'"),
        'text collate "POSIX"': ("'a'", "'b'"),
    },
    "mariadb": {
        "float": ("1.000001", "1.000002"),
        "longblob": ("x'00'", "x'0000'"),
        "json": ("'[1]'", "'[2]'"),
        "bit(9)": ("1", "256"),
        "timestamp(6) null": ("'2025-01-01 00:00:00'", "'2025-01-01 00:00:00.000001'"),
        "point": ("point(1, 2)", "point(1, 3)"),
        "char(2) character set latin1": ("'e'", "'é'"),
        "char(2) character set utf16": ("'e'", "'E'"),
    },
}


def check_each_type_counts(database, types, dependency):
    columns = [f"c{index}" for index in range(len(types))]
    database.run(f"create table names ({', '.join(map(' '.join, zip(columns, types, strict=True)))})")
    database.run(f"insert into names values ({', '.join(first for first, _ in types.values())})")
    wiring = Wiring()
    found = [fingerprint(dependency, wiring)]
    for column, (_, second) in zip(columns, types.values(), strict=True):
        database.run(f"update names set {column} = {second}")
        found.append(fingerprint(dependency, wiring))
    assert len(set(found)) == len(found)
    return found[-1]


def test_the_least_change_of_any_type_counts_and_a_rewrite_or_a_setting_does_not(shop, request, monkeypatch):
    last = check_each_type_counts(shop, TYPES[shop.kind], RESTATED)
    shop.run("update names set c0 = c0")
    odd = "`it's :end %s`" if shop.kind == "mariadb" else '"it\'s :end %s"'
    shop.run(f"alter table names add {odd} integer")
    shop.run({"sqlite": "vacuum", "postgres": "vacuum full names", "mariadb": "optimize table names"}[shop.kind])
    if shop.kind == "postgres":
        settings = (
            "timezone=Asia/Tokyo datestyle=German intervalstyle=iso_8601 extra_float_digits=0 bytea_output=escape"
        )
        monkeypatch.setenv("PGOPTIONS", " ".join(f"-c {each}" for each in settings.split()))
    assert fingerprint() == last
    shop.run(f"update names set {odd} = 0")
    assert fingerprint() != last


@sqlite
def test_a_checksum_in_the_worker_ends_with_the_query_timeout(shop):
    shop.run("create view names as with recursive n(i) as (select 1 union all select i + 1 from n) select i from n")
    assert outcome(report_on(RESTATED | {"query_timeout": "1s"})) == "UNKNOWN data_unreadable"


CONTROL = "select :partition as partition_key, 'COMPLETE' as state, 'v1' as version, 2 as row_count"


@pytest.mark.parametrize(
    ("fields", "stored"),
    [
        ({"condition": "row_count > 0"}, "24227028f5989317de06"),
        ({"control": CONTROL}, "3dc72ccc419e058f7f30"),
        ({"control": CONTROL, "partitioning": "day", "partition_column": "dt"}, "43af448d1416439e1445"),
    ],
)
@sqlite
def test_a_proof_of_release_0_1_keeps_its_fingerprint_until_a_checksum_is_asked_for(shop, project, fields, stored):
    create(shop)
    shop.run(f"alter table names add dt date default '{DAY}'")
    as_before = project.contract(dependencies=[NAMES | fields])
    summed = project.contract(name="summed", dependencies=[RESTATED | fields])
    assert fingerprint(NAMES | fields) == stored
    for each in (as_before, summed):
        publish(each, DAY)
    shop.run("update names set name = 'cy' where id = 1")
    assert [bool(status(each, DAY).stale) for each in (as_before, summed)] == [False, True]
    shop.run("insert into names (id) values (2)")
    assert status(as_before, DAY).stale
    shop.run("delete from names")
    assert status(summed, DAY).stale


@sqlite
def test_keep_pays_for_no_checksum_and_reads_no_emptied_table(shop, project, asked, monkeypatch):
    create(shop)
    contract = project.contract(dependencies=[NAMES])
    publish(contract, DAY)
    assert ["count(*)" in each for each in asked] == [True, True]
    status(contract, DAY)
    assert len(asked) == 2
    after_each_call(monkeypatch, SqlSource, "inspect", lambda: shop.run("delete from names"))
    with pytest.raises(SourceError, match="was ready at all, and is not now"):
        publish(contract, DAY)
    assert names(contract) == ["ann", "bob"]


def check_read_once_as_it_is_then(database, stored_asset, monkeypatch, dependency, expected, **asset):
    """The table grows after it is pinned, and again between the staging and the gates."""
    create(database)
    gate = {"sql": "select id from names except select id from staged"}
    contract = stored_asset("row_count = names.row_count", gate, dependencies=[dependency], asset=asset).contract
    grow = [partial(database.run, f"insert into names values ({each}, 'new')") for each in (2, 3)]
    left = [
        after_each_call(monkeypatch, publishing, "_pin", grow[0]),
        after_each_call(monkeypatch, building, "history_of", grow[1]),
    ]
    assert (publish(contract, DAY).status, left) == ("published", [[], []])
    assert (read(contract, DAY).table.num_rows, status(contract, DAY).stale) == (expected, False)


@pytest.mark.parametrize(
    ("backend", "dialect"),
    [("folder", None), ("postgres", None), ("postgres_table", "native"), ("mysql", None)],
    indirect=["backend"],
)
def test_a_kept_table_is_read_once_as_it_is_then(backend, dialect, stored_asset, request, monkeypatch):
    database = getattr(backend, "database", None) or request.getfixturevalue("database")
    dependency = NAMES | {"conn_id": "maria" if backend.kind == "mysql" else "warehouse"}
    check_read_once_as_it_is_then(database, stored_asset, monkeypatch, dependency, 3, dialect=dialect)


@sqlite
def test_a_restated_table_that_changes_stops_the_publish(shop, project, after_gates):
    create(shop)
    after_gates(lambda: shop.run("update names set name = 'cy' where id = 1"))
    with pytest.raises(InputChangedError, match="'names'"):
        publish(project.contract(dependencies=[RESTATED]), DAY)


@sqlite
@pytest.mark.parametrize("kind", ["table", "files", "published"])
def test_recompute_replay_and_rollback_with_a_kept_input(shop, project, kind):
    create(shop)
    files = {"name": "names", "path": "landing/names", "marker": "_SUCCESS", "partitioning": "none"}
    upstream = project.contract(name="upstream", asset={"partitioning": "none"})

    def deliver(name):
        shop.run(f"update names set name = '{name}'")
        folder = project.land([{"id": 0, "name": name}], folder="landing/names", marker=True)
        publish(upstream, source=folder)

    deliver("ann")
    project.land(orders(1))
    kept = {"table": NAMES, "files": files, "published": {"name": "names", "contract": "upstream.yaml"}}[kind]
    contract = project.contract(
        {"sql": "select name from staged except select name from names"},
        asset={"sql": "select id, name from orders join names using (id)"},
        dependencies=[ORDERS, kept | {"on_change": "keep"}],
    )
    first = publish(contract, DAY).version
    deliver("anna")
    assert not status(contract, DAY).stale
    assert (cli("recompute", project.root).code, names(contract)) == (0, ["ann"])
    (replayed,) = cli("replay", contract.file, "-p", DAY, "--json").json["versions"]
    assert (replayed["flipped"], replayed["not_replayed"]) == (False, [] if kind == "published" else ["g0"])

    project.land(orders(2)[:1], version="v2")
    assert (cli("recompute", project.root).code, names(contract)) == (0, ["anna"])
    assert cli("rollback", contract.file, "-p", DAY, "--to", first, "--reason", "wrong name").code == 0
    cli("recompute", project.root)
    assert names(contract) == ["ann"]


@sqlite
@pytest.mark.parametrize("mode", MODES)
def test_the_guide_waits_for_tables_that_come_late_in_pieces_and_twice(
    shop, project, airflow, guide, monkeypatch, mode
):
    shop.run("create table customers (customer_id integer, region text)")
    shop.run("create table rates (currency text, rate integer)")
    project.land([{"customer_id": 1, "currency": "EUR", "amount": 5}], folder=f"landing/sales/dt={DAY}", marker=True)
    contract, dag = guide("dimensions.md", "sales_by_region.yaml", mode)

    def load(table, row):
        shop.run(f"delete from {table}")
        shop.run(f"insert into {table} values {row}")

    customers, rates = partial(load, "customers", (1, "north")), partial(load, "rates", ("EUR", 2))
    left = after_each_call(monkeypatch, SqlSource, "_by_rows", customers, rates)
    assert (airflow.run(dag).states, left) == ({"wait": "success", "publish": "success"}, [])
    assert read(contract, DAY).table.select(["region", "amount"]).to_pylist() == [{"region": "north", "amount": 10}]
    rates()
    load("customers", (1, "south"))
    assert not status(contract, DAY).stale
    load("rates", ("EUR", 3))
    assert status(contract, DAY).stale


def test_trino_notices_exchanged_values_and_no_rewrite(lakehouse):
    dependency, wiring, found = RESTATED | {"conn_id": "lakehouse"}, Wiring(), []
    a, b = "real '1.0000001'", "real '1.0000002'"
    for rows in (f"(0, {a}), (1, {b})", f"(1, {b}), (0, {a})", f"(0, {b}), (1, {a})"):
        lakehouse.run(f"create or replace table names (id, rate) as values {rows}")
        found.append(fingerprint(dependency, wiring))
    assert found[0] == found[1] != found[2]
