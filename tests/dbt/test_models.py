"""Each kind of model, on real dbt-postgres. A call of dbt takes seconds, so each test proves several things."""

from datetime import date

import pytest

from airflow_readiness_provider import status
from tests.support.project import DAY, cli

SOURCES = {"sources": [{"name": "raw", "tables": [{"name": "orders", "config": {"event_time": "at"}}]}]}
# As in many projects, this takes no notice of the target's schema in production.
OWN_SCHEMA_NAMES = """
{% macro generate_schema_name(custom, node) -%}
  {{ custom if custom and target.name == 'prod' else target.schema }}
{%- endmacro %}
{% macro generate_alias_name(custom=none, node=none) -%}
  {{ 'fct_' ~ node.name if node.name == 'orders' else custom or node.name }}
{%- endmacro %}
"""


def outcome_of(run):
    return (run.xcom("orders") or {"outcomes": run.xcom("orders", "outcomes")})["outcomes"][-1]


def statuses(run):
    return {each["name"]: each["status"] for each in outcome_of(run)["checks"]}


def actual(run, gate):
    return next(each["actual"] for each in outcome_of(run)["checks"] if each["name"] == gate)


def named(name, kind, arguments=None, **config):
    return {kind: {"name": name, "config": config, **({"arguments": arguments} if arguments else {})}}


def test_every_test_of_a_table_model_is_a_gate_and_nothing_else_is_touched(shop, contract_for, run_dbt, caplog):
    database = shop.database
    database.run(
        "create schema raw; create table raw.orders (id int, customer text, dt date); "
        "insert into raw.orders values (1, 'ada', '2025-09-12'); create table audit (note text)"
    )
    known = {"to": "ref('customers')", "field": "name"}
    only_ada = {"values": ["ada"]}
    tests = [
        named("known_customer", "relationships", known, store_failures=True),
        named("soft", "accepted_values", only_ada, severity="warn"),
        named("below_error_if", "accepted_values", only_ada, error_if=">5"),
        named("below_warn_if", "accepted_values", only_ada, error_if=">5", warn_if=">5"),
    ]
    columns = [{"name": "id", "data_tests": ["unique"]}, {"name": "customer", "data_tests": tests}]
    points_here = [named("of_customers", "relationships", {"to": "ref('orders')", "field": "customer"})]
    given = [{"input": "source('raw', 'orders')", "rows": [{"id": 7}]}, {"input": "ref('customers')", "rows": []}]
    shop.write(
        {
            "macros/names.sql": OWN_SCHEMA_NAMES,
            "models/customers.sql": "select 'ada' as name",
            "models/orders.sql": "{{ config(materialized='table', schema='marts', post_hook='analyze {{ this }}') }} "
            "select o.* from {{ source('raw', 'orders') }} o left join {{ ref('customers') }} on name = customer",
            # Selecting `orders` by its bare name would build this model too.
            "models/orders/report.sql": "{{ config(materialized='table') }} select count(*) from {{ ref('orders') }}",
            "models/all.yml": SOURCES
            | {
                "models": [
                    {"name": "orders", "columns": columns},
                    {"name": "customers", "columns": [{"name": "name", "data_tests": points_here}]},
                ],
                "unit_tests": [
                    {"name": "keeps_id", "model": "orders", "given": given, "expect": {"rows": [{"id": 7}]}}
                ],
            },
            "tests/of_report.sql": "select 1 from {{ ref('orders') }}, {{ ref('report') }}",
            "models/positive.sql": "{{ config(materialized='ephemeral') }} "
            "select id from {{ ref('orders') }} where id > 0",
            "tests/all_positive.sql": "select id from {{ ref('orders') }} except select id from {{ ref('positive') }}",
            "tests/only_through.sql": "{{ config(severity='warn') }} select id from {{ ref('positive') }} where id = 2",
            "dbt_packages/audit/dbt_project.yml": {"name": "audit", "on-run-end": "insert into audit values ('p')"},
        }
    )
    shop.run("run")
    shop.configure(**{"on-run-start": "insert into audit values ('start')"})
    shop.write(
        {
            "tests/broken.sql": "{{ config(severity='warn') }} select from {{ ref('orders') }} where customer::int > 0",
            "tests/one_day.sql": "select 1 from {{ ref('orders') }} where dt <> '{{ var('day') }}'",
        }
    )
    database.run(
        "create index by_id on marts.fct_orders (id); create view reader as select id, dt from marts.fct_orders; "
        "insert into raw.orders values (-1, 'ada', '2025-09-13'), (2, 'a-private-name', '2025-09-13'), "
        "(3, 'ada', '2025-09-14'); truncate audit"
    )
    contract, files = contract_for("marts.fct_orders"), shop.files()
    # An inherited setting must not make the tests pass on no rows.
    arguments = {"vars": {"day": "{start:%Y-%m-%d}"}, "env": shop.env | {"DBT_EMPTY": "true"}}

    bad = run_dbt(contract, **arguments)
    assert (bad.states, bad.events) == ({"orders": "failed"}, [])
    assert statuses(bad) == {
        **dict.fromkeys(["g0", "unique_orders_id", "below_warn_if", "keeps_id"], "PASS"),
        **dict.fromkeys(["soft", "below_error_if", "only_through", "one_day"], "WARN"),
        **dict.fromkeys(["known_customer", "all_positive"], "BLOCK"),
        "broken": "UNKNOWN",
    }
    assert actual(bad, "one_day") == "1 failing rows, due to other partitions alone"
    assert outcome_of(bad)["notes"][-1].endswith("read another model: of_customers, of_report.")
    assert database.run("select * from reader") == [(1, date(2025, 9, 12))]
    assert all(name in cli("status", contract.file, "-p", DAY, "--json").out for name in ("known_customer", "broken"))

    def waive(gate):
        return cli("waive", contract.file, "--gate", gate, "--reason", "known", "--until", "1d")

    assert "Did you mean 'known_customer'" in waive("known_custmer").err
    assert [waive(gate).code for gate in ("known_customer", "all_positive", "broken")] == [0, 0, 0]
    good = run_dbt(contract, **arguments)
    assert good.events[0]["partitions"] == [DAY]
    assert database.run("select id, extract(day from dt) from reader order by 2, 1") == [(1, 12), (-1, 13), (2, 13)]
    assert status(contract, DAY).serving.version == outcome_of(good)["version"]
    replayed = cli("replay", contract.file, "-p", DAY, "--json").lines[0]
    assert [(each["flipped"], each["changes"]) for each in replayed["versions"]] == [(False, [])] * 2

    ledger = str(database.run("select entry from marts.fct_orders__ledger"))
    assert "below_error_if" in ledger
    assert "a-private-name" not in ledger + str(outcome_of(bad))
    assert database.password not in caplog.text + ledger + str(outcome_of(good))
    assert database.run("select to_regclass('marts.by_id') is not null, (table analytics.report)") == [(True, 1)]
    assert database.run("table audit") == []
    assert database.run("select 1 from pg_class where relname = 'known_customer'") == []
    assert (shop.files(), shop.scratch_schemas()) == (files, [])


def test_an_incremental_model_sees_the_table_as_it_stood_before_its_partition(shop, contract_for, run_dbt):
    """dbt's role is another than the store's, and only a macro reads `this`."""
    database = shop.database
    role = f"dbt_{database.database}"
    database.run(
        f"create role {role}; create schema raw authorization {role}; create schema analytics authorization {role}; "
        f"grant create on database {database.database} to {role}; set role {role}; "
        "create table raw.orders (id int, amount int, dt date); "
        "insert into raw.orders values (2, 10, '2025-09-13'), (3, 100, '2025-09-13'), (4, 1000, '2025-09-14'); "
        "create table analytics.orders (id int, dt date, opening bigint); "
        "insert into analytics.orders values (1, '2025-09-12', 5), (2, '2025-09-13', 0), (4, '2025-09-14', 0)"
    )
    profiles = (shop.root / "profiles.yml").read_text().replace("type: postgres", f"type: postgres\n      role: {role}")
    shop.write(
        {
            "profiles.yml": profiles,
            "macros/past.sql": "{% macro past(what) %}(select {{ what }} from {{ this }}){% endmacro %}",
            "models/sources.yml": SOURCES,
            "models/orders.sql": "{{ config(materialized='incremental', unique_key='id') }} "
            "select id, dt, {% if is_incremental() %}{{ past('sum(opening)') }}{% else %}0{% endif %} as opening "
            "from {{ source('raw', 'orders') }} {% if is_incremental() %}where dt > {{ past('max(dt)') }}{% endif %}",
        }
    )
    run = run_dbt(contract_for())
    assert statuses(run) == {"g0": "PASS"}
    assert outcome_of(run)["notes"] == [
        "dbt also built 1 rows of other partitions. They go live when those are run.",
        "The model orders has no dbt tests.",
    ]
    assert database.run("select id, opening from analytics.orders order by id") == [(1, 5), (2, 5), (3, 5), (4, 0)]


def test_an_incremental_model_loses_and_doubles_nothing_in_silence(shop, contract_for, run_dbt):
    shop.database.run(
        "create schema raw; create table raw.orders (id int, dt text, loaded int); create schema analytics; "
        "create table analytics.orders (like raw.orders); "
        "insert into analytics.orders values (1, '2025-09-11', 1), (8, '2025-09-13', 1), (9, '2025-09-13', 1), "
        "(7, '2025-09-13', 1), (null, '2025-09-13', 1); "
        # Order 1 has moved, 2 is late, 3 was loaded before the day's last row, and 4 has no day.
        "insert into raw.orders values (1, '2025-09-13', 9), (2, '2025-09-12', 2), (3, '2025-09-14', 5), (4, null, 3)"
    )
    shop.write(
        {
            "models/sources.yml": SOURCES,
            "models/orders.sql": "{{ config(materialized='incremental', unique_key='id') }} "
            "select * from {{ source('raw', 'orders') }} "
            "{% if is_incremental() %}where loaded > (select max(loaded) from {{ this }}){% endif %}",
        }
    )
    run = run_dbt(contract_for())
    assert statuses(run) == {
        "g0": "PASS",
        **dict.fromkeys(["asset.partition_column", "dbt.unique_key", "dbt.later_partitions", "dbt.lost_rows"], "BLOCK"),
        "dbt.earlier_partitions": "WARN",
    }
    assert "rows in 2025-09-11, 2025-09-12," in str(outcome_of(run)["checks"])
    assert shop.database.run("select id from analytics.orders order by id") == [(1,), (7,), (8,), (9,), (None,)]


def test_a_microbatch_model_builds_a_day_of_the_assets_zone_behind_a_view(shop, project, run_dbt):
    """The day on which New York's clocks go back has 25 hours."""
    shop.database.run(
        "create schema raw; create schema analytics; create table raw.orders as select id, timestamptz "
        "'2025-11-02 00:00-04' + id * interval '1 hour' as at from generate_series(-100, 100) as id"
    )
    few = {"name": "at", "data_tests": ["unique"]}
    shop.write(
        {
            "models/all.yml": SOURCES | {"models": [{"name": "orders", "columns": [few]}]},
            "models/orders.sql": "{{ config(materialized='incremental', incremental_strategy='microbatch', "
            "unique_key='id', event_time='at', batch_size='day', begin='2025-01-01') }} "
            "select *, count(*) over () as batch from {{ source('raw', 'orders') }}",
        }
    )
    asset = {
        "partitioning": {"grain": "day", "timezone": "America/New_York"},
        "partition_column": "at",
        "store": {"conn_id": "warehouse", "table": "analytics.orders"},
    }
    contract = project.contract(asset=asset)
    assert run_dbt(contract, "2025-11-02").states == {"orders": "success"}
    # A second delivery takes the place of the first in the source, and is merged with it.
    shop.database.run("delete from raw.orders where id between 0 and 9")
    run = run_dbt(contract, "2025-11-02")
    assert statuses(run) == {"g0": "PASS", "unique_orders_at": "PASS"}
    batches = [24] * 10 + [14] * 10 + [24] * 5
    assert shop.database.run("select id, batch from analytics.orders order by id") == list(enumerate(batches))


def test_an_incremental_model_without_partitions_keeps_its_past_and_a_shadow_stays_unseen(shop, contract_for, run_dbt):
    shop.database.run(
        "create schema analytics; create table analytics.orders as "
        "select id, 'old' as state from generate_series(1, 2) id"
    )
    shop.write(
        {
            "models/orders.sql": "{{ config(materialized='incremental', unique_key='id', post_hook=["
            "\"update {{ this }} set state = upper(state)\", 'delete from analytics.orders']) }} "
            "select id, 'new' as state from generate_series(2, 3) id"
        }
    )
    contract = contract_for(partitioning="none")
    run = run_dbt(contract, "all", hooks="skip", shadow=True)
    assert (outcome_of(run)["status"], run.events) == ("shadow", [])
    assert shop.database.run("table analytics.orders order by id") == [(1, "old"), (2, "old")]
    assert cli("promote", contract.file, "-p", "all", "--reason", "checked").code == 0
    assert shop.database.run("table analytics.orders order by id") == [(1, "OLD"), (2, "NEW"), (3, "NEW")]


DELIVERIES = "create schema raw; create table raw.orders (id int, price int, dt date); insert into raw.orders values "
PRICES = "select id, price, price as first_price, dt from raw.orders"
SINCE = " {% if is_incremental() %}where dt >= (select max(dt) from {{ this }}){% endif %}"
CLEAR_DAY = "delete from {{ this }} where dt = '2025-09-13'"


@pytest.mark.parametrize(
    ("config", "query", "first_day"),
    [
        ("unique_key='id'", PRICES, "2025-09-12"),
        ("unique_key='id', incremental_strategy='merge', merge_exclude_columns=['first_price']", PRICES + SINCE, DAY),
        (
            "unique_key=['id'], incremental_strategy='merge', merge_update_columns=['price'], "
            'pre_hook="delete from {{ this }} where id = 2"',
            PRICES + SINCE,
            "2025-09-12",
        ),
        (f'pre_hook=before_begin("{CLEAR_DAY}")', PRICES, "2025-09-12"),
    ],
    ids=["by_key", "excluded_columns", "updated_columns", "append_after_a_hook"],
)
def test_a_second_delivery_leaves_what_plain_dbt_leaves(shop, contract_for, run_dbt, config, query, first_day):
    """The source holds only the latest delivery. `twin` is the same model, which plain dbt builds."""
    database = shop.database
    database.run(
        f"{DELIVERIES} (3, 99, '{DAY}'), (4, 40, '{DAY}'), (5, 50, '{DAY}'); create schema analytics; "
        "create table analytics.orders (id int, price int, first_price int, dt date); insert into analytics.orders "
        f"values (0, 1, 1, '{first_day}'), (1, 10, 10, '{DAY}'), (2, 20, 20, '{DAY}'), (3, 30, 30, '{DAY}'); "
        "create table analytics.twin as table analytics.orders"
    )
    model = f"{{{{ config(materialized='incremental', {config}) }}}} {query}"
    shop.write({"models/orders.sql": model, "models/twin.sql": model})
    shop.run("run", "--select=twin")
    assert statuses(run_dbt(contract_for())) == {"g0": "PASS"}
    assert database.run("table analytics.orders order by id") == database.run("table analytics.twin order by id")


def test_an_incremental_model_that_does_not_read_itself_is_held_to_the_live_table(shop, contract_for, run_dbt, caplog):
    database, contract = shop.database, contract_for()
    database.run(
        f"{DELIVERIES} (1, 10, '2025-09-11'), (2, 20, '2025-09-12'), (4, 40, '{DAY}'); create schema analytics; "
        "create table analytics.orders (like raw.orders); "
        f"insert into analytics.orders values (1, 10, '2025-09-11'), (3, 30, '{DAY}'), (4, 40, '{DAY}')"
    )

    def run_as(config, columns="*", **arguments):
        model = f"{{{{ config(materialized='incremental', {config}) }}}} select {columns} from raw.orders"
        shop.write({"models/orders.sql": model})
        return run_dbt(contract, **arguments)

    assert run_as("on_schema_change='fail'", "id, price as price_eur, dt").states == {"orders": "failed"}
    assert "schemas on this incremental model are out of sync" in caplog.text
    late = {"g0": "PASS", "dbt.earlier_partitions": "WARN"}
    appended = run_as("unique_key=none")
    assert statuses(appended) == late | {"dbt.lost_rows": "BLOCK"}
    assert "rows in 2025-09-12, which" in actual(appended, "dbt.earlier_partitions")
    assert statuses(run_as("unique_key='id', incremental_predicates=['price < 0']")) == late | {
        "dbt.unique_key": "BLOCK"
    }
    assert database.run("select id from analytics.orders order by id") == [(1,), (3,), (4,)]
    assert statuses(run_as("unique_key='id'", full_refresh=True)) == late | {"dbt.fewer_rows": "WARN"}
    assert database.run("select id from analytics.orders order by id") == [(1,), (4,)]


def test_a_backfill_builds_each_shadow_on_the_one_before(shop, contract_for, run_dbt):
    database, contract, days = shop.database, contract_for(), f"2025-09-12..{DAY}"
    database.run(f"{DELIVERIES} (1, 100, '2025-09-12'), (2, 1, '{DAY}'), (3, 1, '2025-09-14'); create schema analytics")
    shop.write(
        {
            "models/orders.sql": "{{ config(materialized='incremental', unique_key='dt') }} "
            "select dt, 1 as id, sum(price) "
            "{% if is_incremental() %}+ (select total from {{ this }} order by dt desc limit 1){% endif %} as total "
            "from raw.orders where dt = '{{ var('partition') }}' group by 1"
        }
    )
    run_dbt(contract, days)
    database.run("update raw.orders set price = 200 where id = 1")
    assert statuses(run_dbt(contract, days, backfill=True)) == {"g0": "PASS"}
    assert database.run("select total from analytics.orders order by dt") == [(100,), (101,)]
    # This day would go live at once, on a day that is about to be replaced.
    assert statuses(run_dbt(contract, "2025-09-14", backfill=True))["dbt.earlier_shadows"] == "BLOCK"
    assert f"that {DAY}, 2025-09-14 and" in actual(run_dbt(contract, "2025-09-12", backfill=True), "dbt.build_order")
    assert cli("promote", contract.file, "-p", days, "--reason", "checked").code == 0
    assert database.run("select total from analytics.orders order by dt") == [(200,), (201,)]


def test_tests_judge_the_table_as_it_will_stand(shop, contract_for, run_dbt):
    """Order 2 moves to the next day. Order 1 has always lacked its parent, and that of order 3 is earlier."""
    database, contract = shop.database, contract_for()
    database.run(
        "create schema raw; create table raw.orders (id int, parent int, dt date); create schema analytics; "
        "insert into raw.orders values (1, 99, '2025-09-12'), (2, null, '2025-09-12'); "
        f"create table analytics.orders as table raw.orders; update raw.orders set dt = '{DAY}' where id = 2; "
        f"insert into raw.orders values (3, 1, '{DAY}'), (4, 99, '{DAY}')"
    )
    itself = {"to": "ref('orders')", "field": "id"}
    parents = [named("parents", "relationships", itself), named("of_3", "relationships", itself, where="id = 3")]
    columns = [{"name": "id", "data_tests": ["unique"]}, {"name": "parent", "data_tests": parents}]
    shop.write(
        {
            "models/orders.sql": "{{ config(materialized='table') }} select * from raw.orders",
            "models/orders.yml": {"models": [{"name": "orders", "columns": columns}]},
        }
    )
    moved = run_dbt(contract)
    assert statuses(moved) == {
        **dict.fromkeys(["g0", "of_3"], "PASS"),
        **dict.fromkeys(["unique_orders_id", "dbt.moved_rows", "parents"], "BLOCK"),
        "dbt.earlier_partitions": "WARN",
    }
    assert "run its old partition again first" in actual(moved, "unique_orders_id")
    database.run("delete from analytics.orders where id = 2; delete from raw.orders where id = 4")
    assert statuses(run_dbt(contract)) == dict.fromkeys(["g0", "of_3", "unique_orders_id"], "PASS") | {
        "parents": "WARN"
    }
    assert database.run("select id from analytics.orders order by id") == [(1,), (2,), (3,)]
