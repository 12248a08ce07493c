"""`dialect: native`: SQL that runs in the store's engine as it is written."""

import json
import random
from datetime import date
from decimal import Decimal

import pytest
from openlineage.client.serde import Serde

from airflow_readiness_provider import publish, stage
from airflow_readiness_provider.backends.postgres.store import PostgresStore
from airflow_readiness_provider.errors import ConflictError, ContractError, InputError, UsageError
from airflow_readiness_provider.expressions.tokens import bound
from airflow_readiness_provider.runtime.lineage import lineage_of
from airflow_readiness_provider.testing import run_contract
from tests.support.project import DAY, ORDERS, cli, orders

BEFORE = "2025-09-12"
SHOP = f"""create schema shop; create schema mart; create type mood as enum ('sad', 'ok');
    create table shop.orders (id int, city text, amount numeric, mood mood, tags jsonb, ip inet, dt date);
    insert into shop.orders values (1, 'new york', 1.5, 'ok', '{{"a": 1}}', '10.0.0.1', '{DAY}'),
        (2, 'oslo', 2.25, 'sad', '{{"b": 2}}', '10.0.0.2', '{DAY}'), (3, 'rome', 9, 'ok', '{{}}', '::1', '{BEFORE}');
    create table shop.rates as select 2 as rate;
    create function shop.twice(numeric) returns numeric language sql as 'select $1 * 2'"""
INPUT = {"name": "orders", "conn_id": "warehouse", "table": "shop.orders", "partition_column": "dt"}
INPUT["condition"] = "row_count > 0"
SALES = f"""create table mart.sales (n serial, id int not null, city varchar(20), total numeric(8, 2), dt date,
        primary key (id, dt));
    insert into mart.sales (id, city, total, dt) values (1, 'Old', 10, '{BEFORE}'), (7, 'Stale', 70, '{DAY}');
    create view mart.report as select id, city, total, dt from mart.sales"""
REPLACE = "delete from mart.sales where dt = :partition;"
FILL = "insert into mart.sales (id, city, total, dt) select id, city, amount, dt from orders"


def on(*kinds):
    return pytest.mark.parametrize("backend", kinds, indirect=True)


def native(project, sql, *gates, dependencies=(INPUT,), **asset):
    store = {"conn_id": "warehouse", "table": "mart.sales", "mode": "table"}
    settings = {"store": store, "dialect": "native", "sql": sql} | asset
    return project.contract(*gates, asset=settings, dependencies=dependencies)


@pytest.fixture
def shop(database):
    database.run(f"{SHOP}; {SALES}")
    return database


def report(database, table="mart.report"):
    return database.run(f"select id, city, total, dt from {table} order by dt, id")


@on("postgres", "postgres_table")
def test_a_select_and_its_gates_run_as_written(stored_asset, database, project):
    database.run(SHOP)
    project.land([{"id": 1, "Code": "x"}, {"id": 2, "Code": "y"}])
    sql = """-- not bound: :start; and it's a comment
        select id, initcap(city) as city, to_char(:start, 'YYYY/MM/DD HH24') || $x$ 100% :end; $x$ as label,
            (tags ->> 'a')::int as a, tags ? 'b' as has_b, shop.twice(amount) * rate as doubled, id % 2 as odd,
            mood, ip, (array[5, 6])[1:start] as head, "Code" /* nested /* :end */ ; */, :end - :start as span
        from orders join codes using (id), shop.rates, (select 1 as start) as s where dt = :partition;"""
    gates = [
        {"sql": "select * from staged where mood < 'ok' and ip << '10/8' and doubled > tolerances.most"},
        {"sql": "select id from orders where dt = :partition::date except select id from staged;"},
    ]
    options = {"asset": {"dialect": "native", "sql": sql}, "dependencies": [INPUT, ORDERS | {"name": "codes"}]}
    strict = stored_asset(*gates, "sum(doubled) = 15", **options, settings={"tolerances": {"most": 5}})
    assert strict.contract.unpinned_tables == ("shop.rates",)
    first, *others = publish(strict.contract, DAY).checks
    assert (first.status, first.samples[0]["city"], [each.status for each in others]) == ("BLOCK", "Oslo", ["PASS"] * 2)

    asset = stored_asset(*gates, **options, settings={"tolerances": {"most": 9}})
    assert publish(asset.contract, DAY).status == "published"
    assert database.run(
        'select city, label, a, has_b, doubled::text, odd, head, "Code", span::text from daily order by id'
    ) == [
        ("New York", "2025/09/13 00 100% :end; ", 1, False, "6.0", 1, [5], "x", "1 day"),
        ("Oslo", "2025/09/13 00 100% :end; ", None, True, "9.00", 0, [5], "y", "1 day"),
    ]
    replayed = asset.cli("replay", "--json").json["versions"]
    assert [(each["before"], each["after"]) for each in replayed] == [("blocked", "passed"), ("passed", "passed")]
    drilled = asset.cli("drill", "-p", DAY, "--json", "--fault", "empty_load").json
    assert drilled["untestable"] == ["g0", "g1"]


SCRIPTS = [
    f"BEGIN; {REPLACE} {FILL}; ANALYZE mart.sales; COMMIT;",
    # A running total reads the other partitions, and a test for doubles sees the DELETE.
    f"""{REPLACE} INSERT INTO "mart"."sales" (id, city, total, dt)
        SELECT o.id, initcap(o.city), o.amount / 7 + coalesce(sum(mart.sales.total), 0), :partition FROM orders o
        LEFT JOIN mart.sales ON sales.id = o.id WHERE NOT EXISTS (SELECT FROM ONLY mart.sales s WHERE s.id = 7)
        GROUP BY 1, 2, o.amount""",
    f"""delete from mart.sales s using orders o where s.id = o.id and s.dt = o.dt returning s.id; {FILL};
        update mart.sales set total = total * rate, city = (id is distinct from 2)::text from shop.rates
        where dt >= :start and dt < :end""",
    """set search_path = mart, public; drop table if exists big; create temp table big as table orders;
        create index on big (id); analyze big; delete from big where id = 1;
        select * into temp old from (table sales) t; delete from sales where dt = :partition;
        with sales as (select sum(total) + (select count(*) from old) as total from sales)
        insert into sales (id, total, dt) select id, total, dt from big, sales""",
    """insert into mart.sales as t (id, total, dt) select id + 5, amount, dt from orders
        on conflict (id, dt) do update set total = t.total + excluded.total""",
    """merge into mart.sales using (select id + 5 as id, amount, dt from orders) o
        on sales.id = o.id and sales.dt = o.dt
        when matched then delete when not matched then insert (id, total, dt) values (o.id, o.amount, o.dt)""",
    f"{FILL} where not exists (select from mart.sales s where s.id = orders.id)",
    f"""set transaction isolation level read committed; savepoint a;
        with ids(id) as (values (7)), gone as (delete from mart.sales where id in (table ids) returning *),
        none as (update mart.sales s set total = 0 from gone where s.id = gone.id + 1) {FILL}""",
]


@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_a_script_gives_what_it_gives_on_the_table_itself(project, shop, script):
    contract, before = native(project, script), report(shop)
    partitioning = contract.asset.partitioning
    with shop.connect(autocommit=False) as direct:
        direct.execute(f"set timezone = 'UTC'; create temp view orders as select * from shop.orders where dt = '{DAY}'")
        text = bound(script, "postgres", partitioning.parse(DAY), partitioning)
        direct.execute(text.replace("BEGIN;", "").replace("COMMIT;", ""))
        expected = direct.execute("select id, city, total, dt from mart.report order by dt, id").fetchall()
        direct.rollback()
    assert publish(native(project, script, "row_count > 99"), DAY).status == "blocked"
    assert report(shop) == before != expected
    assert publish(contract, DAY).status == "published"
    assert report(shop) == expected


def test_a_script_fills_a_view_from_the_declared_columns_and_never_adds_to_its_earlier_rows(project, database):
    database.run(SHOP)
    store, columns = {"conn_id": "warehouse", "table": "mart.sales"}, {"id": "INT", "total": "DECIMAL(8,2)"}
    sql = "insert into mart.sales (id, total) select id, amount / 3 from orders"
    with pytest.raises(ContractError, match=r"does not exist yet\. Declare asset\.columns"):
        publish(native(project, sql, store=store), DAY)
    for key in (BEFORE, DAY, DAY):
        assert publish(native(project, sql, store=store, columns=columns), key).message == "no gate failed"
    assert database.run("select id, total from mart.sales order by id") == [
        (1, Decimal("0.50")),
        (2, Decimal("0.75")),
        (3, Decimal("3.00")),
    ]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("delete from shop.rates", "writes to shop.rates"),
        ("insert into other.sales values (1)", "writes to other.sales"),
        ("with gone as (delete from shop.rates returning *) select * from gone", "writes to shop.rates"),
        ("with a as (select 1) update shop.rates r set rate = 1", "writes to shop.rates"),
        ("select 1 into copy", "writes to copy"),
        ("truncate mart.sales, shop.rates", "writes to shop.rates"),
        ("drop table mart.sales", "more than the rows"),
        ("create index on mart.sales (id)", "more than the rows"),
        ("create table copy as select 1", "could change more"),
        ("do $$ begin delete from shop.rates; end $$", "could change more"),
        ("call tidy()", "could change more"),
        ("set role admin", "could change more"),
        ("rollback to a", "cannot roll back"),
        ("merge into mart.sales using orders on true when not matched by source then delete", "every partition"),
        ("select '{{ ds }}'", "Write :partition"),
        ("select (1", "brackets"),
        ("select $a$ open", "not closed"),
    ],
)
def test_a_script_that_would_write_elsewhere_is_refused_at_load(project, statement, message):
    with pytest.raises(ContractError, match=message):
        native(project, f"{REPLACE} {FILL}; {statement}")


def test_what_only_the_database_can_tell_is_refused_with_nothing_changed(project, shop):
    shop.run(
        "create table public.sales (id int); create table shop.spare (); create view outer_view as table mart.report; "
        "create function total() returns numeric language sql as 'select sum(total) from mart.sales'; "
        "create function run(text) returns int language plpgsql as $$ begin execute $1; return 1; end $$"
    )
    before = report(shop)
    for sql, message in {
        f"delete from mart.sales; {FILL}": "DELETE would change rows",
        f"truncate mart.sales; {FILL}": "TRUNCATE would change rows",
        f"{FILL}; update mart.sales set total = 0 where id = 1": "UPDATE would change rows",
        f"with gone as (delete from mart.sales where id = 1) {FILL}": "DELETE would change rows",
        f"""{FILL}; create temp table t as with a as (delete from mart.sales where id = 7 returning id - 6 as id),
            b(n) as (update mart.sales s set total = 0 from a where s.id = a.id returning 1) table b""": "UPDATE would",
        """merge into mart.sales s using orders o join shop.rates on true on s.id = case when true then o.id end
            when not matched then insert (id, dt) values (o.id, o.dt)""": "MERGE would match rows",
        f"{REPLACE} {FILL} where id not in (select id from outer_view)": "through outer_view",
        f"{REPLACE} {FILL} where amount < total()": "through a function",
        "insert into sales values (1)": "is not mart.sales",
        f"{REPLACE} {FILL} where run('delete from mart.sales') = 1": "wrote to mart.sales",
        "select run('drop table shop.spare') as id": "wrote to shop.spare",
        "select 1 as id, 1 / 3.0 as total": "Column 'total'",
    }.items():
        with pytest.raises((InputError, ContractError), match=message):
            publish(native(project, sql), DAY)
    gate = {"sql": "select from staged where run('delete from shop.rates') = 0"}
    (check,) = publish(native(project, f"{REPLACE} {FILL}", gate), DAY).checks
    assert (check.status, "read-only" in check.actual) == ("UNKNOWN", True)
    assert report(shop) == before
    assert shop.run("select count(*), (select count(*) from shop.spare, sales) from shop.rates") == [(1, 0)]


def test_an_insert_that_reads_the_target_and_would_double_its_rows_is_refused(project, shop):
    before = report(shop)
    sql = """create temp table earlier as select max(total) as most from mart.sales where dt < :partition;
        insert into mart.sales (id, total) select (random() * 1e9)::int, most from earlier"""
    with pytest.raises(ContractError, match="again each time"):
        publish(native(project, sql), DAY)
    assert report(shop) == before


def test_a_script_never_undoes_what_another_session_wrote_meanwhile(project, shop, monkeypatch):
    sql, commit = f"{FILL} on conflict do nothing", PostgresStore.commit
    for write in (
        f"insert into mart.sales (id, dt) values (50, '{DAY}')",
        "update mart.sales set total = 77 where id = 7",
        "delete from mart.sales where id = 50",
    ):
        with monkeypatch.context() as patch:
            patch.setattr(
                PostgresStore, "commit", lambda *given, guard, write=write: shop.run(write) or commit(*given, guard)
            )
            with pytest.raises(ConflictError, match="changed since the sql read them"):
                publish(native(project, sql), DAY)
    assert report(shop)[1:] == [(7, "Stale", 77, date(2025, 9, 13))]

    elsewhere = f"update mart.sales set total = 11 where dt = '{BEFORE}'"
    with monkeypatch.context() as patch:
        patch.setattr(PostgresStore, "commit", lambda *given, guard: shop.run(elsewhere) or commit(*given, guard))
        assert publish(native(project, sql), DAY).rows == 3
    kept, contract = report(shop), native(project, f"{REPLACE} {FILL}")
    assert publish(contract, DAY).rows == 2
    # Neither a rollback nor a repair expects the rows from which its version started.
    cli("rollback", contract.file, "-p", DAY, "--reason", "wrong")
    assert report(shop) == kept
    assert publish(contract, DAY).rows == 2
    shop.run("drop table mart.sales cascade")
    cli("gc", contract.file)
    assert [row[0] for row in report(shop, "mart.sales")] == [1, 2]


def test_a_trigger_may_fill_in_a_null_and_neither_changes_gated_values_nor_runs_for_kept_rows(project, shop):
    shop.run(
        """create function tidy() returns trigger language plpgsql as
        $$ begin new.city := coalesce(lower(new.city), 'none'); return new; end $$;
        create trigger tidy before insert or update on mart.sales for each row execute function tidy()"""
    )
    before = report(shop)
    for sql, message in {
        f"delete from mart.sales where id = 2; {FILL}": "may keep rows .* trigger 'tidy'",
        f"{REPLACE} {FILL} on conflict (id, dt) do update set total = 0": "trigger 'tidy' would not run",
        "select id, initcap(city) as city from orders": 'change values of the column "city"',
    }.items():
        with pytest.raises((InputError, ContractError), match=message):
            publish(native(project, sql), DAY)
    contract = project.contract(asset={"store": {"conn_id": "warehouse", "table": "mart.sales", "mode": "table"}})
    place = stage(contract, DAY)
    shop.run(f"insert into {place.table} (id, city) values (1, 'Oslo'), (2, 'oslo'), (3, null)")
    with pytest.raises(InputError, match='change values of the column "city"'):
        publish(contract, DAY, staged=place.version)
    assert report(shop) == before

    # In DuckDB's dialect, a trigger may still change values.
    assert publish(native(project, "select id, upper(city) as city from orders", dialect="duckdb"), DAY).rows == 2
    assert [row[1] for row in report(shop)] == ["Old", "new york", "oslo"]
    assert (
        publish(
            native(project, f"{REPLACE} {FILL.replace('id, city, amount', 'id, nullif(city, $$oslo$$), 1')}"), DAY
        ).rows
        == 2
    )
    assert [row[1] for row in report(shop)] == ["Old", "new york", "none"]


def test_no_search_path_leads_past_an_input_or_the_store(project, shop):
    shop.run("create table public.flat (id int, share float8, tags jsonb, dt date); create table shop.flat (like flat)")
    options = {"store": {"conn_id": "warehouse", "table": "flat", "mode": "table"}}
    options["dependencies"] = [INPUT | {"name": "Orders"}]
    sql = """select set_config('search_path', 'shop, pg_temp', false);
        insert into public.flat (id, dt) select id, :partition from orders
        where id not in (select id from public.flat)"""
    assert publish(native(project, sql, **options), DAY).rows == 2
    assert shop.run("select count(*) from pg_tables where schemaname = 'shop' and tablename like 'flat%'") == [(1,)]

    contract = native(project, 'select id, 1 / 3.0 as share, tags::json from "Orders" where id = 1', **options)
    assert (publish(contract, DAY).rows, contract.unpinned_tables) == (1, ())
    assert shop.run("select id, share, tags from flat") == [(1, 1 / 3, {"a": 1})]


def test_the_table_numbers_new_rows_for_a_role_that_may_not_use_its_sequence(project, shop, monkeypatch):
    role = f"{shop.database}_writer"
    shop.run(
        f"""alter table mart.sales drop n, drop constraint sales_pkey, add unique (id, dt),
            add n int generated always as identity primary key;
        create role {role} login password '{shop.password}'; grant usage, create on schema mart, shop to {role};
        grant select, insert, delete on mart.sales, shop.orders to {role}"""
    )
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", shop.connection(login=role))
    assert publish(native(project, f"{FILL} on conflict (id, dt) do nothing"), DAY).status == "published"
    assert shop.run("select n, id = 7 from mart.sales order by n") == [(1, False), (2, True), (3, False), (4, False)]


def test_an_input_is_clipped_and_a_published_one_keeps_its_types(project, shop):
    shop.run("create table shop.events as select *, dt + id * interval '11 hours' as at from shop.orders")
    events = {"name": "events", "conn_id": "warehouse", "table": "shop.events", "time_column": "at"}
    events |= {"condition": "row_count > 0"}
    store = {"conn_id": "warehouse", "table": "mart.moods"}
    first = native(project, "select id, mood from events", dependencies=[events], store=store, id="mart.moods")
    assert publish(first, DAY).rows == 3
    upstream = project.root / "moods.yaml"
    (project.root / "daily.yaml").rename(upstream)
    second = native(
        project, "select id from moods where mood < 'ok'", dependencies=[{"name": "moods", "contract": upstream.name}]
    )
    assert publish(second, DAY).status == "published"
    assert shop.run(f"select id from mart.sales where dt = '{DAY}'") == [(2,)]


def test_the_lineage_names_what_was_read_unpinned(project, shop):
    contract = native(project, f"{REPLACE} {FILL} where id <= (select rate from shop.rates)")
    outcome = publish(contract, DAY)
    inputs = {each.name.partition(".")[2]: Serde.to_dict(each) for each in lineage_of(contract, [outcome]).inputs}
    unpinned = {name: each["inputFacets"].get("readiness_unpinned", {}).get("pinned") for name, each in inputs.items()}
    assert unpinned == {"shop.orders": None, "shop.rates": False, "mart.sales": None}


def test_a_replay_does_not_judge_by_rows_that_would_be_set_aside(project, shop):
    sql, gate = f"{REPLACE} {FILL}", {"sql": "select from staged where total > 2"}
    assert publish(native(project, sql, gate), DAY).status == "blocked"
    aside = {"expression": "violation_count(total <= 2) = 0", "on_failure": "quarantine", "max_share": 0.5}
    (replayed,) = cli("replay", native(project, sql, gate, aside).file, "--json").json["versions"]
    assert replayed["not_replayed"] == ["g0"]


@pytest.mark.parametrize(
    "sql", ["select id, city as contact from orders", "insert into mart.sales (id, dt) select id, dt from orders"]
)
def test_no_sample_shows_what_native_sql_makes_of_a_sensitive_column(project, shop, sql):
    if sql.startswith("insert"):
        shop.run("alter table mart.sales add contact text")
        sql = sql.replace("dt)", "dt, contact)").replace("dt from", "dt, city from")
    gates = ["violation_count(id < 0) = 0", {"sql": "select to_jsonb(staged) from staged"}, "min(contact) = 'a'"]
    outcome = publish(native(project, sql, *gates, sensitive=["city"]), DAY)
    assert [each.status for each in outcome.checks] == ["BLOCK"] * 3
    assert "york" not in json.dumps(outcome.to_json())


@on("folder")
def test_on_files_the_engine_is_duckdb(stored_asset, project):
    project.land(orders(2))
    rates = project.write("rates.csv", [{"rate": 3}])
    sql = f"from orders, '{rates}' select id, amount * rate as total, {{'k':id}}.k as k where :start < :end; -- done"
    gate = {"sql": "from staged anti join orders using (id) where dt = :partition"}
    asset = stored_asset(gate, asset={"dialect": "native", "sql": sql}, dependencies=[ORDERS])
    assert publish(asset.contract, DAY).status == "published"
    assert [row["total"] for row in asset.backend.outside(asset.contract, DAY)] == [30, 33]
    assert asset.contract.unpinned_tables == (str(rates),)
    assert run_contract(asset.contract, DAY, inputs={"orders": orders(1)}).status == "published"


@on("iceberg")
def test_on_iceberg_the_engine_is_trino(stored_asset, backend, project):
    project.land(orders(2))
    sql = "select id, format_datetime(:start, 'yyyy/MM') || format('%03d', amount) as label from orders"
    gate = {"sql": "select * from staged where dt = date :partition and levenshtein_distance(label, '2025/09010') = 1"}
    asset = stored_asset(soft=[gate], asset={"dialect": "native", "sql": sql}, dependencies=[ORDERS])
    (check,) = publish(asset.contract, DAY).checks
    assert (check.samples, asset.ids()) == (({"id": 1, "label": "2025/09011", "dt": DAY},), [0, 1])


@pytest.mark.parametrize(
    ("asset", "gate", "message"),
    [
        ({"store": {"type": "mysql", "conn_id": "maria", "table": "t"}}, None, "Remove 'dialect'"),
        ({"store": "warehouse/t"}, None, "give one SELECT"),
        ({"store": {"conn_id": "lake", "table": "mart.sales", "ledger": "l"}}, None, "give one SELECT"),
        ({"store": {"conn_id": "lake", "table": "t", "ledger": {"path": "l", "delta": True}}}, None, "give a folder"),
        ({}, "with gone as (delete from t returning *) select * from staged", "cannot write"),
        ({}, "select * from orders", "does not read 'staged'"),
        ({}, "select * from staged where false", "cannot fail"),
        ({}, "select * from staged where id > tolerances.most", "has no 'most'"),
    ],
)
def test_what_cannot_run_is_refused_at_load(project, asset, gate, message):
    with pytest.raises(ContractError, match=message):
        native(project, FILL, *([{"sql": gate}] if gate else []), **asset)


def test_sql_for_a_database_is_never_run_in_duckdb_instead(project, monkeypatch):
    monkeypatch.setenv("SCHEMA", "mart")
    store = {"conn_id": "warehouse", "table": "${SCHEMA}.sales"}
    path = native(project, FILL, {"sql": "select * from staged where 1 / 2 > 0"}, store=store).file
    monkeypatch.delenv("SCHEMA")
    with pytest.raises(UsageError, match="only in its store's database"):
        run_contract(path, DAY, inputs={"orders": orders(1)})
    result = run_contract(path, DAY, inputs={"orders": orders(1)}, rows=orders(1))
    assert [each.status for each in result.outcome.checks] == ["UNKNOWN"]


def test_only_a_native_dialect_is_part_of_the_rules(project):
    plain = project.contract()
    assert plain.rules == {"gates": {"g0": {"expression": "null_count(id) = 0", "on_failure": "block_publish"}}}
    assert project.contract(asset={"dialect": "duckdb"}).rule_version == plain.rule_version
    assert project.contract(asset={"dialect": "native"}).rule_version != plain.rule_version


def test_the_tables_that_are_read_unpinned_are_told_from_all_other_names(project):
    sql = """with rates as (select * from rates), a(n) as not materialized (table "Odd"),
        b as (with recursive c as (select * from c) table c)
        select extract(year from at), x is distinct from y, substring(s from t), at::timestamp with time zone, f(u, v)
        from (one join two using (k, l)) left join lateral (select from a, db.s.three) q on array[m, n] = o, four,
        unnest(p) with ordinality, orders, shop.orders, rates
        where z in (select w from five order by g, h) for update"""
    gate = {"sql": "select from staged join six on true"}
    expected = ("rates", '"Odd"', "one", "two", "db.s.three", "four", "shop.orders", "five", "six")
    assert native(project, sql, gate).unpinned_tables == expected


def test_parameters_are_bound_where_postgres_sees_no_text_or_comment(project, database):
    partitioning, chance = native(project, FILL).asset.partitioning, random.Random(14)
    pieces = [":partition", ":start", ";", "--", "$$", "\\", '"', "'", "\n", "%s", "$b$", "e", " "]
    with database.connect() as connection:
        for _ in range(200):
            text = "".join(chance.choices(pieces, k=6))
            escaped = text.replace("\\", "\\\\").replace("'", "\\'")
            forms = [f"""'{text.replace("'", "''")}'""", f"E'{escaped}'", f"$a${text}$a$"]
            name, line = text.replace('"', '""'), text.replace("\n", "")
            sql = f'select {", ".join(forms)} as "{name}" /* /* */ {text} */, -- {line}\n:partition::date'
            cursor = connection.execute(bound(sql, "postgres", partitioning.parse(DAY), partitioning).encode())
            assert (cursor.fetchone(), cursor.description[2].name) == ((text, text, text, date(2025, 9, 13)), text)
