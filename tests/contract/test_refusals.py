"""What would be taken wrongly, or would never work, is refused when it is written; its look-alikes are not."""

import pytest

from airflow_readiness_provider import Partitioning, build_dag, publish
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.notifications import Alert
from airflow_readiness_provider.errors import ContractError, PartitionError
from airflow_readiness_provider.partitioning.durations import Duration
from tests.support.project import DAY, ORDERS, cli, orders

TABLE = {"name": "orders", "conn_id": "shop", "table": "orders"}


@pytest.mark.parametrize(
    "condition",
    [
        "max(updated_at) >= partition_end",
        "(MAX(Updated_At)) > (PARTITION_END)",
        'partition_end <= max("updated_at")',
        "max(updated_at) = partition_end",
        "max(updated_at) >= partition_end + interval 1 hour",
        "max(updated_at) - interval 5 minute >= partition_end",
        "max(updated_at) - partition_end >= interval 0 second",
        "max(cast(updated_at as timestamp)) >= partition_end",
        "max(updated_at) filter (where id > 0) >= partition_end",
        "max(updated_at) between partition_end and partition_end + interval 1 day",
        "min(updated_at) < partition_start",
        "min(updated_at) <= partition_start - interval 1 minute",
        "count_if(id > 0 and updated_at >= partition_end) > 0",
        "1 <= count(*) filter (where updated_at >= partition_end)",
        "bool_or(updated_at >= partition_end) = true",
        "violation_count(updated_at < partition_end) > 0",
    ],
)
def test_a_condition_that_needs_a_row_outside_its_span_is_refused(project, condition):
    with pytest.raises(ContractError, match=r"condition: .* can never hold.* - interval 5 minute.*'partition_column'"):
        project.contract(dependencies=[TABLE | {"time_column": "updated_at", "condition": condition}])
    for selecting in ({"time_column": "created_at"}, {"time_column": "updated_at", "partition_column": "dt"}):
        assert project.contract(dependencies=[TABLE | selecting | {"condition": condition}]).dependencies


@pytest.mark.parametrize(
    "condition",
    [
        "max(updated_at) >= partition_end - interval 5 minute",
        "max(updated_at + interval 1 second) >= partition_end",
        "partition_end - max(updated_at) <= interval 1 hour",
        "max(updated_at) - min(updated_at) >= interval 23 hour",
        "min(updated_at) <= partition_start",
        "min(updated_at) < partition_start + interval 1 hour",
        "max(updated_at) > partition_start",
        "count_if(updated_at >= partition_end or id > 5) > 0",
        "count_if(updated_at >= partition_end - interval 1 hour) > 0",
    ],
)
def test_a_condition_that_can_hold_inside_its_span_is_taken(project, condition):
    assert project.contract(dependencies=[TABLE | {"time_column": "updated_at", "condition": condition}]).dependencies


@pytest.mark.parametrize(
    "text",
    [
        "'{{ ds }}'",
        "{{ds_nodash}}",
        "'run of {{ data_interval_start | ds }}'",
        "'{{ macros.ds_add(ds, -1) }}'",
        "'{{ var.value.region }}'",
        "'--{{ params.day }}'",
        "'{partition}'",
        "'{start:%Y%m%d}'",
    ],
)
def test_a_template_in_sql_is_refused_with_what_to_write(project, text):
    query = f"select * from staged where day = {text}"
    with pytest.raises(ContractError) as caught:
        project.contract(
            f"violation_count(day = {text}) = 0",
            {"sql": query},
            asset={"sql": query.replace("staged", "orders")},
            dependencies=[ORDERS],
        )
    lines = str(caught.value).splitlines()
    assert len(lines) == 3
    assert all("is not filled in" in each and "partition_key" in each for each in lines)


@pytest.mark.parametrize(
    ("dependency", "fix"),
    [
        (TABLE | {"partition_column": "dt", "control": "select * from loads where dt = '{{ ds }}'"}, ":partition"),
        (TABLE | {"partition_column": "dt", "condition": "max(day) = '{{ ds }}'"}, "partition_key"),
        (ORDERS | {"path": "landing/{{ ds }}"}, "{partition}"),
    ],
)
def test_jinja_in_a_dependency_is_refused(project, dependency, fix):
    with pytest.raises(ContractError, match=r"dependencies\[0\].* {{ ds }} is not filled in") as caught:
        project.contract(dependencies=[dependency])
    assert f"Write {fix}" in str(caught.value)


def test_braces_that_are_data_are_published_as_written(project):
    texts = ['{"a":{"ds":1}}', "^[0-9]{2}{3,4}$", "{{1,2},{3,4}}", "{{ts,ds},{a,b}}", "Dear {{ name }}", "{%", "{end}"]
    columns = ", ".join(f"'{text}' as c{index}" for index, text in enumerate(texts))
    sql = f"select id, {columns}, {{'a': {{'b': 1}}}} as s -- was '{{{{ ds }}}}'\nfrom orders /* {{partition}} */"
    project.land(orders(1))
    contract = project.contract(
        *(f"violation_count(c{index} = '{text}') = 0" for index, text in enumerate(texts)),
        asset={"sql": sql},
        dependencies=[ORDERS],
    )
    assert publish(contract, DAY).status == "published"


@pytest.mark.parametrize(
    "store",
    [
        "warehouse/dt={partition}",
        "s3://lake/orders/{start:%Y}",
        "warehouse/{{ ds }}",
        {"conn_id": "warehouse", "table": "mart.orders_{partition}"},
        {"conn_id": "lakehouse", "table": "lake.mart.orders", "ledger": "ledgers/{partition}"},
        {"path": "s3://lake/orders", "glue": {"database": "mart", "table": "orders_{partition}"}},
    ],
)
def test_a_placeholder_in_the_store_is_refused(project, store):
    with pytest.raises(ContractError, match=r"asset.store.* is not filled in here, since one store holds all"):
        project.contract(asset={"store": store})


@pytest.mark.parametrize("text", ["6M", "6 M", "1w6M"])
def test_a_capital_m_is_ambiguous_in_every_duration(project, text):
    path = project.contract().file
    for arguments in (("gc", "--retention"), ("waive", "--gate", "g0", "--reason", "sale", "--until")):
        result = cli(arguments[0], path, *arguments[1:], text)
        assert (result.code, "could be months or minutes" in result.err) == (2, True)
    with pytest.raises(ContractError, match="could be months or minutes"):
        project.contract(asset={"sla": text})


def test_a_grain_of_one_capital_m_is_not_a_minute(project):
    with pytest.raises(ContractError, match="could be months or minutes"):
        project.contract(asset={"partitioning": {"grain": "1M"}})


def test_other_capitals_in_a_duration_are_plain():
    found = [str(Duration.parse(each)) for each in ("6m", "2H", "1D", "6MIN", "6 Minutes", "1H30M")]
    assert found == ["6m", "2h", "1d", "6m", "6m", "1h30m"]


def test_an_input_under_a_schema_is_named_as_it_was_written(project):
    with pytest.raises(ContractError, match=r"it reads 'dim.orders', .* no schema before its name: write 'orders'"):
        project.contract(asset={"sql": "select * from dim.orders"}, dependencies=[ORDERS])


@pytest.mark.parametrize(
    ("argument", "name"),
    [
        ("sensor_args", "partition"),
        ("sensor_args", "task_id"),
        ("sensor_args", "poke_intervall"),
        ("publish_args", "partition"),
        ("publish_args", "inputs"),
        ("publish_args", "task_id"),
    ],
)
def test_build_dag_names_an_argument_that_it_cannot_pass_on(project, argument, name):
    with pytest.raises(ContractError, match=rf"(?s)^{argument}: .*'{name}'"):
        build_dag(project.contract(dependencies=[ORDERS]), **{argument: {name: "x"}})


def test_a_range_past_the_limit_is_refused_without_a_walk_through_it(monkeypatch):
    calls, containing = [], Partitioning.containing
    monkeypatch.setattr(Partitioning, "containing", lambda *arguments: calls.append(1) or containing(*arguments))
    with pytest.raises(PartitionError, match="more than 100,000 partitions"):
        Partitioning(grain="hour").parse_range("2000-01-01T00..2012-01-01T00")
    assert len(calls) < 10


def test_an_alerts_message_names_the_partition_and_does_not_repeat_the_title():
    alert = Alert(subject="mart.daily", partition=DAY, cause="blocked", severity="critical", reason="g0 found 4")
    assert alert.message.splitlines()[:2] == [f"Partition: {DAY} of mart.daily", "Reason: g0 found 4"]
    assert str(alert).splitlines() == [alert.title, *alert.message.splitlines()]
    assert "Alert: closed" in alert.model_copy(update={"stage": "closed"}).message


def test_contracts_beside_a_folder_named_ledger_are_found_and_stores_are_not_entered(project):
    project.land(orders(1))
    text = project.root.joinpath(project.contract(dependencies=[ORDERS]).file).read_text()
    publish(project.root / "daily.yaml", DAY)
    project.write("warehouse/daily/data/_details/stray.yaml", text)
    project.write("finance/budget.yaml", text.replace("mart.daily", "budget"))
    project.write("finance/ledger/2025/entries.yaml", text.replace("mart.daily", "entries"))
    assert set(Catalog.load(project.root).whole().contracts) == {"mart.daily", "budget", "entries"}
