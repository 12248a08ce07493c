"""The S3 and SQL sensors in DAGs that have no contract."""

from datetime import UTC, datetime

import pytest

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.operators import PublishOperator, VerifyPinsOperator
from airflow_readiness_provider.sensors import ReadinessSensor, S3ReadinessSensor, SqlReadinessSensor
from tests.support.names import DAG, BaseNotifier, task
from tests.support.project import DAY

JUNE_11 = datetime(2025, 6, 11, 6, tzinfo=UTC)
SENT = []


class Pager(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text):
        super().__init__()
        self.text = text

    def notify(self, context):
        SENT.append(self.text)


def events(lake, task_id="events", **arguments):
    defaults = {"path": lake.path, "manifest": "_manifest.json", "aws_conn_id": "lake", "timeout": 0}
    return S3ReadinessSensor(task_id=task_id, **defaults | arguments)


def test_the_fallback_is_the_newest_complete_day_within_max_age(airflow, lake):
    SENT.clear()
    lake.land("2025-06-09", state="LOADING")
    for key in ("2025-06-07", "2025-06-08", "2025-06-11"):
        lake.land(key)
    with airflow.dag() as dag:
        pager = Pager("{{ alert.partition }} {{ alert.cause }}")
        events(lake, on_late="previous", max_age="2d", on_alert=pager)
        events(lake, "too_old", on_late="previous", max_age="1d")
        events(lake, "too_old_soft", on_late="previous", max_age="1d", soft_fail=True)
    run = airflow.run(dag, JUNE_11)

    assert run.states == {"events": "success", "too_old": "failed", "too_old_soft": "skipped"}
    location = lake.path.format(partition="2025-06-08")
    expected = {"partition": "2025-06-10", "key": "2025-06-08", "location": location, "locations": [location]}
    assert run.xcom("events").items() >= (expected | {"degraded": True}).items()
    assert "readiness-secret" not in str(run.xcom("events"))
    assert SENT == ["2025-06-10 degraded"]


def test_broken_inputs_fail_even_under_soft_fail(airflow, lake, minio, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WRONG", minio.connection(password="not-the-secret"))
    for hour in range(23):
        lake.put(f"events/dt={DAY}T{hour:02}/_manifest.json", b"{half")
    alerts = []
    with airflow.dag() as dag:
        events(lake, "denied", aws_conn_id="wrong", soft_fail=True, timeout=3600)
        partial = {"on_late": "partial", "min_share": 0.01, "input_partitioning": "hour"}
        events(lake, "unreadable", soft_fail=True, on_alert=lambda context: alerts.append(context["alert"]), **partial)
    assert airflow.run(dag).states == {"denied": "failed", "unreadable": "failed"}
    assert [(each.cause, each.severity) for each in alerts] == [("broken", "critical")]


def test_templates_are_rendered_and_one_folder_cannot_prove_a_week(airflow, lake):
    lake.land("2025-09-14")
    lake.put("events/dt=2025-09-14/_SUCCESS")
    path = "s3://{{ params.bucket }}/events/dt={{ ds }}"
    with airflow.dag(params={"bucket": lake.bucket}) as dag:
        events(lake, path=path, manifest=None, marker="_SUCCESS", partition="{{ ds }}")
        events(lake, "week", path=path, manifest=None, marker="_SUCCESS", lookback="6d")
    run = airflow.run(dag)
    assert run.states == {"events": "success", "week": "failed"}
    assert run.xcom("events", "key") == "2025-09-14"


@pytest.mark.parametrize("shop", ["mariadb"], indirect=True)
def test_a_deferred_sql_sensor_wakes_and_verify_sees_an_outside_jobs_input_change(airflow, shop, lake, meanwhile):
    shop.run("create table orders (id integer, dt date)")
    lake.land()
    meanwhile.append(lambda: shop.run(f"insert into orders values (1, '{DAY}'), (2, '{DAY}')"))
    with airflow.dag(params={"least": 1}) as dag:
        table = {"conn_id": "shop", "table": "orders", "partition_column": "dt", "poke_interval": 0.1}
        orders = SqlReadinessSensor(task_id="orders", condition="row_count > {{ params.least }}", timeout=120, **table)
        both = [orders.output, events(lake).output]

        @task
        def rewrite():
            shop.run(f"insert into orders values (3, '{DAY}')")

        (
            VerifyPinsOperator(task_id="before", inputs=both)
            >> rewrite()
            >> VerifyPinsOperator(task_id="after", inputs=both)
        )
    run = airflow.run(dag)
    assert (run.states["before"], run.states["after"], meanwhile) == ("success", "failed", [])
    assert run.xcom("orders")["snapshots"][0].items() >= {"rows": 2, "verified": False}.items()


def test_a_contracts_pins_are_verified_only_with_that_contract(airflow, lake, project):
    lake.land()
    contract = project.contract(dependencies=[lake.input(name="events")])
    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract, timeout=0)
        VerifyPinsOperator(task_id="with", inputs=wait.output, contract=contract)
        VerifyPinsOperator(task_id="without", inputs=wait.output)
    assert airflow.run(dag).states == {"wait": "success", "with": "success", "without": "failed"}


def test_a_publish_after_a_skip_keeps_the_previous_day_and_a_later_one_knows_its_input(airflow, lake, project):
    contract = project.contract(fallback={"max_age": "2d"})
    source = {"path": lake.path, "conn_id": "lake"}
    lake.land("2025-09-12")
    publish(contract, "2025-09-12", source=source)

    def run():
        with airflow.dag() as dag:
            inputs = events(lake, soft_fail=True).output
            PublishOperator(
                task_id="publish", contract=contract, inputs=inputs, source=source, trigger_rule="none_failed"
            )
        return airflow.run(dag).states["publish"]

    assert run() == "skipped"
    found = status(contract, DAY)
    assert (found.state, found.serving.partition) == ("degraded", "2025-09-12")
    assert "waiting for its inputs" in found.message

    lake.land()
    assert (run(), status(contract, DAY).stale) == ("success", False)
    lake.land(version="v2")
    assert status(contract, DAY).stale


def test_a_kept_input_leaves_what_was_published_from_it_sound(airflow, lake, project):
    contract, source = project.contract(), {"path": lake.path, "conn_id": "lake"}
    lake.land()
    with airflow.dag() as dag:
        inputs = events(lake, on_change="keep").output
        PublishOperator(task_id="publish", contract=contract, inputs=inputs, source=source)
    assert airflow.run(dag).states["publish"] == "success"
    lake.land(version="v2")
    assert not status(contract, DAY).stale


FILES = {"path": "s3://lake/dt={partition}", "marker": "_SUCCESS"}
TABLE = {"conn_id": "shop", "table": "orders", "partition_column": "dt"}


@pytest.mark.parametrize(
    ("sensor", "arguments", "said"),
    [
        (S3ReadinessSensor, {"path": "s3://{{ params.bucket }}/x"}, "give a proof"),
        (S3ReadinessSensor, FILES | {"path": "s3://lake/latest"}, "no placeholder"),
        (S3ReadinessSensor, FILES | {"path": "s3://lake/{partiton}"}, "Did you mean 'partition'"),
        (S3ReadinessSensor, FILES | {"path": "s3://key:secret@lake/{partition}"}, "Use 'conn_id'"),
        (S3ReadinessSensor, FILES | {"on_late": "previous"}, "needs 'max_age'"),
        (S3ReadinessSensor, FILES | {"deadline": "soon"}, "not a duration"),
        (SqlReadinessSensor, TABLE, "give a proof"),
        (SqlReadinessSensor, TABLE | {"condition": "max(flag)"}, "one comparison"),
        (SqlReadinessSensor, TABLE | {"condition": "row_count >= 0"}, "does not depend on the rows"),
        (SqlReadinessSensor, TABLE | {"control": "select * from loads where dt = '{partition}'"}, "bound, not pasted"),
        (SqlReadinessSensor, TABLE | {"condition": "row_count > 0", "partition_column": None}, "nothing selects"),
    ],
)
def test_mistakes_are_refused_when_the_dag_is_parsed(sensor, arguments, said):
    with DAG("d", schedule="@daily"), pytest.raises(ContractError, match=said):
        sensor(task_id="wait", **arguments)


@pytest.mark.parametrize("schedule", ["@hourly", "0 6 * * 1-5", None])
def test_only_a_daily_dag_may_leave_partitioning_out(schedule):
    with DAG("d", schedule=schedule):
        S3ReadinessSensor(task_id="told", partitioning="day", **FILES)
        with pytest.raises(ContractError, match="needs partitioning="):
            S3ReadinessSensor(task_id="untold", **FILES)
