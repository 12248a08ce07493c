"""What keeps a staged build out of production, and what a try leaves behind."""

import threading
from contextlib import closing
from dataclasses import replace

import pytest

from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.backends.postgres.database import Database
from airflow_readiness_provider.dbt.build import DbtBuild
from airflow_readiness_provider.dbt.command import Dbt
from airflow_readiness_provider.dbt.hooks import hooks_to_skip, is_confined
from airflow_readiness_provider.dbt.scratch import new_schema_name, scratch_schema
from airflow_readiness_provider.dbt.settings import DbtSettings
from airflow_readiness_provider.engine.scratch import abandon_scratch
from airflow_readiness_provider.errors import ContractError, QueryError, SourceError, StoreError
from airflow_readiness_provider.operators import DbtPublishOperator
from airflow_readiness_provider.readiness.pins import Pin, Pins, Snapshot
from airflow_readiness_provider.sql.names import TableName
from tests.support.processes import until
from tests.support.project import DAY

ONE_ROW = "{{ config(materialized='table') }} select 1 as id, date '{{ var('partition') }}' as dt"


@pytest.fixture
def build(shop, contract_for):
    """Build and test a model, with no task and no publish."""

    def build(pins=None, sensitive=(), **changes):
        contract = contract_for(sensitive=list(sensitive))
        given = {"profiles_dir": None, "profile": None, "vars": {}, "hooks": "check", "full_refresh": False}
        settings = DbtSettings(str(shop.root), "orders", shop.executable, target="prod", env=shop.env, **given)
        partition = contract.asset.partitioning.parse(DAY)
        with closing(DbtBuild(open_asset(contract), replace(settings, **changes), partition, pins, "never")) as built:
            built.rows()

    return build


def test_a_macro_that_writes_to_production_is_undone_and_recorded(shop, contract_for, run_dbt):
    shop.database.run("create schema analytics; create table analytics.orders as select 7 as id, date '2025-09-12' dt")
    shop.write({"models/orders.sql": "{% do run_query('delete from analytics.orders') %}" + ONE_ROW})
    assert run_dbt(contract_for(), hooks="run").states == {"orders": "failed"}
    assert shop.database.run("select id from analytics.orders") == [(7,)]
    assert "wrote to production, which was undone" in str(shop.database.run("table analytics.orders__ledger"))
    assert shop.scratch_schemas() == []


def test_a_model_whose_relation_is_not_the_store_is_refused(shop, build):
    shop.write({"models/orders.sql": ONE_ROW})
    with pytest.raises(ContractError, match=r"reads \w+\.dev\.orders, but the contract's store is \w+\.analytics\.ord"):
        build(target="dev")


def test_a_package_that_names_its_own_schemas_is_refused(shop, build):
    own_names = "{% macro generate_schema_name(custom, node) %}analytics{% endmacro %}"
    files = {"dbt_project.yml": {"name": "kit"}, "models/orders.sql": ONE_ROW, "macros/names.sql": own_names}
    shop.write({f"dbt_packages/kit/{name}": content for name, content in files.items()})
    with pytest.raises(ContractError, match="to the schema 'analytics' and not to a scratch schema"):
        build()


def test_a_fallback_that_the_model_would_not_follow_is_refused(shop, build):
    shop.write({"models/orders.sql": ONE_ROW})
    earlier = Snapshot(input="raw", key="2025-09-12", version=None, rows=1, fingerprint="", location="raw.orders")
    pins = Pins(partition=DAY, inputs=[Pin(input="raw", snapshots=[earlier], fallback="previous", shift=1)])
    with pytest.raises(ContractError, match="2025-09-12 stands in, but the model would read the late rows"):
        build(pins=pins)


def test_dbts_error_shows_no_value_of_a_sensitive_asset(shop, build, caplog):
    shop.database.run("create table people as select 'a-private-name' as name")
    shop.write({"models/orders.sql": ONE_ROW + " from public.people where name::int > 0"})
    with pytest.raises(QueryError, match="did not build the model orders") as raised:
        build(sensitive=["name"])
    assert "1 of 1 ERROR" in caplog.text
    assert "a-private-name" not in caplog.text + str(raised.value)


def test_a_task_that_is_ended_cancels_dbts_query_and_drops_its_schema(shop, build):
    shop.write({"models/orders.sql": ONE_ROW + " from pg_sleep(60)"})
    asleep = "select 1 from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"

    def end_the_task():
        until(lambda: shop.database.run(asleep), "dbt's query")
        abandon_scratch()

    ender = threading.Thread(target=end_the_task)
    ender.start()
    with pytest.raises(SourceError, match="ended"):
        build()
    ender.join()
    assert (shop.database.run(asleep), shop.scratch_schemas()) == ([], [])


def test_only_an_abandoned_scratch_schema_is_collected(shop):
    first, second, third = (Database("warehouse", shop.database.connect, "UTC") for _ in range(3))
    shop.database.run("create schema readiness_dbt_mine")
    with (
        scratch_schema(first, new_schema_name(), "*****") as running,
        scratch_schema(second, new_schema_name(), shop.database.user) as killed,
    ):
        second.close()
        until(lambda: len(first.execute("select from pg_locks where locktype = 'advisory'").rows) == 1, "its end")
        with scratch_schema(third, new_schema_name(), shop.database.user) as new:
            assert set(shop.scratch_schemas()) == {running.name, new.name, "readiness_dbt_mine"}
        running.check_kept()
        with pytest.raises(StoreError, match="was dropped while dbt used it"):
            killed.check_kept()
    assert shop.scratch_schemas() == ["readiness_dbt_mine"]


@pytest.mark.parametrize(
    ("hook", "confined"),
    [
        ("grant select on {{ this }} to reporter; analyze {{this}};", True),
        ('create unique index if not exists "{{ this.name }}_id" on {{ this }} (id)', True),
        ("{% if is_incremental() %}delete from {{ this }} where dt = '{{ var('partition') }}'{% endif %}", True),
        ("insert into {{ this }} select * from {{ ref('extra') }}", True),
        ("alter table {{ this }} add primary key (id)", True),
        ("alter table {{ this }} set schema marts", False),
        ("analyze {{ this }}; delete from marts.orders", False),
        ("truncate {{ this }} , marts.other", False),
        ("truncate {{ this }}{% if is_incremental() %}, marts.other{% endif %}", False),
        ("insert into audit select count(*) from {{ this }}", False),
        ("delete from {{ this }}_archive", False),
        ("delete from {{ ref('other') }}", False),
        ("delete from {{ this }} where {{ condition() }}", False),
        ("{{ log_run() }}", False),
    ],
)
def test_a_hook_runs_unasked_only_if_it_changes_its_own_table_alone(hook, confined):
    assert is_confined(hook) == confined


def test_hooks_that_could_reach_production_are_refused_skipped_or_run():
    def to_skip(hook, choice):
        model = {"name": "orders", "config": {"pre-hook": [{"sql": "analyze {{ this }}"}, {"sql": hook}]}}
        return hooks_to_skip(model, choice, TableName(("db", "marts"), "orders"))

    audit = "insert into marts.orders_audit values (1)"
    assert (to_skip(audit, "skip"), to_skip(audit, "run")) == ([audit], [])
    with pytest.raises(ContractError, match=r"may change production.*hooks='skip'"):
        to_skip(audit, "check")
    with pytest.raises(ContractError, match=r"names db\.marts\.orders"):
        to_skip('delete from "marts".ORDERS', "run")


def test_another_calls_results_do_not_count_and_secrets_are_masked(tmp_path, caplog):
    """A program that fails stands in for dbt."""
    for folder in ("project", "target"):
        (tmp_path / folder).mkdir()
    left = '{"metadata": {"env": {"READINESS_CALL": "earlier"}}, "results": [{"unique_id": "t", "status": "pass"}]}'
    (tmp_path / "target/run_results.json").write_text(left)
    program = tmp_path / "dbt"
    program.write_text('#!/bin/sh\necho "cannot use $PGPASSWORD"\nexit 2\n')
    program.chmod(0o755)
    call = Dbt(str(program), tmp_path, [], {"PGPASSWORD": "open-sesame"}).call("test")
    assert (call.code, call.results, call.complaint) == (2, None, "«cannot use ***»")
    assert "open-sesame" not in caplog.text
    with pytest.raises(ContractError, match="There is no program"):
        Dbt(str(tmp_path / "absent"), tmp_path, [], {}).call("test")


def test_arguments_that_cannot_work_are_refused_when_the_dag_is_parsed(project, contract_for):
    aside = {"expression": "null_count(id) = 0", "on_failure": "quarantine", "max_share": 0.1}
    for contract, arguments, complaint in [
        (project.contract(), {}, "that relation on PostgreSQL"),
        (contract_for(sql="select 1 as id"), {}, "takes its rows from dbt"),
        (contract_for("orders", aside), {}, "after dbt's tests have judged them"),
        (contract_for(), {"model": "orders+"}, "not the name of one model"),
        (contract_for(), {"hooks": "yes"}, "is not one of"),
    ]:
        with pytest.raises(ContractError, match=complaint):
            DbtPublishOperator(task_id="t", contract=contract, **{"project_dir": "shop", "model": "orders"} | arguments)
