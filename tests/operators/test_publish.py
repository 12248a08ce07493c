import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from airflow_readiness_provider import read, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.operators import PublishOperator
from airflow_readiness_provider.sensors import ReadinessSensor
from tests.support.names import task
from tests.support.project import DAY, ORDERS, orders


def kinds(contract, key=DAY):
    return [each.kind for each in open_asset(contract).log(contract.asset.partitioning.parse(key)).entries()]


def test_publishes_the_pinned_input_and_emits_an_event_with_its_key(airflow, project):
    contract = project.contract(dependencies=[ORDERS])
    folder = project.land(orders(4))
    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract)
        PublishOperator(task_id="publish", contract=contract, inputs=wait.output)
    run = airflow.run(dag)

    assert run.states == {"wait": "success", "publish": "success"}
    assert run.xcom("wait", "location") == str(folder)
    assert [event["partitions"] for event in run.events] == [[DAY]]
    entry = open_asset(contract).log(contract.asset.partitioning.parse(DAY)).live()
    assert (entry.author.dag_id, entry.author.logical_date.day, entry.content.rows) == (dag.dag_id, 14, 4)


@pytest.mark.parametrize(("on_blocked", "state"), [("fail", "failed"), ("skip", "skipped")])
def test_a_blocked_publish_alerts_emits_nothing_and_is_not_retried(airflow, project, on_blocked, state):
    contract = project.contract("row_count > 10", dependencies=[ORDERS], asset={"consumers": ["finance"]})
    project.land(orders(4))
    alerts = []

    def broken(context):
        raise RuntimeError("the pager is down")

    with airflow.dag() as dag:
        on_alert = [broken, lambda context: alerts.append(context["alert"])]
        PublishOperator(
            task_id="publish", contract=contract, on_blocked=on_blocked, on_alert=on_alert, retries=2, retry_delay=0
        )
    run = airflow.run(dag)

    assert (run.states, run.events) == ({"publish": state}, [])
    assert kinds(contract) == ["staged", "rejected"]
    (alert,) = alerts
    assert all(
        fact in alert.message for fact in ("g0 found 4", "finance", "Readers get: nothing", "readiness incident")
    )


def test_an_input_rewritten_after_the_sensor_publishes_nothing(airflow, project):
    contract = project.contract(dependencies=[ORDERS])
    project.land(orders(4))
    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract)
        rewrite = task(lambda: project.land(orders(5), version="v2") and None, task_id="rewrite")()
        wait >> rewrite >> PublishOperator(task_id="publish", contract=contract, inputs=wait.output)

    assert airflow.run(dag).states["publish"] == "failed"
    assert status(contract, DAY).state == "unavailable"


def test_a_templated_source_is_tied_by_the_key_in_its_name(airflow, project):
    contract = project.contract()
    project.write("out/2025-09-14.csv", orders(3))
    with airflow.dag() as dag:
        PublishOperator(
            task_id="publish", contract=contract, partition="{{ ds }}", source=f"{project.root}/out/{{{{ ds }}}}.csv"
        )

    assert airflow.run(dag).states == {"publish": "success"}
    assert read(contract, "2025-09-14").table.num_rows == 3


def test_a_source_that_nothing_ties_to_the_partition_needs_an_opt_in(airflow, project):
    contract = project.contract()
    path = str(project.write("out/latest.csv", orders(3)))
    with airflow.dag() as dag:
        PublishOperator(task_id="untied", contract=contract, source=path)
        PublishOperator(task_id="whole", contract=contract, source={"path": path, "whole": True})

    assert airflow.run(dag).states == {"untied": "failed", "whole": "success"}


@pytest.mark.parametrize(
    "convert",
    [
        lambda relation: relation,
        lambda relation: relation.to_arrow_table(),
        lambda relation: relation.df().set_index("id"),
        lambda relation: pl.from_arrow(relation.to_arrow_table()),
    ],
    ids=["duckdb", "arrow", "pandas", "polars"],
)
def test_a_decorated_function_gets_the_pinned_inputs_and_returns_any_frame(airflow, project, convert):
    contract = project.contract(dependencies=[ORDERS], asset={"sql": None})
    project.land(orders(4))
    with airflow.dag() as dag:

        @task.publish(contract=contract)
        def large(inputs, orders, partition, above, ds=None):
            assert (partition.key, ds, list(inputs)) == (DAY, "2025-09-14", ["orders"])
            return convert(orders.filter(f"amount > {above}"))

        large(ReadinessSensor(task_id="wait", contract=contract).output, above=11)
    run = airflow.run(dag)

    assert run.states == {"wait": "success", "large": "success"}
    assert read(contract, DAY).table["id"].to_pylist() == [2, 3]
    assert len(run.events) == 1


def test_a_decorated_function_that_returns_no_frame_leaves_the_live_version(airflow, project):
    contract = project.contract()
    with airflow.dag() as dag:
        good = task.publish(lambda: pd.DataFrame({"id": [1]}), contract=contract, task_id="good")()
        good >> task.publish(lambda: None, contract=contract, task_id="bad")()

    assert airflow.run(dag).states == {"good": "success", "bad": "failed"}
    assert read(contract, DAY).table["id"] == pa.chunked_array([[1]])


def test_after_a_soft_fail_skip_the_previous_partition_stays_and_the_ledger_says_why(airflow, project):
    from airflow_readiness_provider import publish

    contract = project.contract(dependencies=[ORDERS], fallback={"max_age": "2d"})
    project.land(orders(2), "2025-09-12")
    publish(contract, "2025-09-12")
    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract, timeout=0, soft_fail=True)
        PublishOperator(task_id="publish", contract=contract, inputs=wait.output, trigger_rule="all_done")
    run = airflow.run(dag)

    assert (run.states, run.events) == ({"wait": "skipped", "publish": "skipped"}, [])
    assert kinds(contract) == ["not_ready"]
    assert status(contract, DAY).serving.partition == "2025-09-12"


def test_mistakes_are_refused_when_the_dag_is_parsed(project):
    with pytest.raises(ContractError, match=r"asset\.sql"):
        PublishOperator(task_id="publish", contract=project.contract())
    with pytest.raises(ContractError, match="'fail', 'skip'"):
        PublishOperator(task_id="publish", contract=project.contract(), source="x.csv", on_blocked="ignore")
