"""The README's example and its neighbours, on a real scheduler and triggerer of whichever Airflow is installed.

All DAGs start together. The data lands once every sensor has deferred.
"""

import re
import shutil
import sys
from pathlib import Path

import httpx
import pytest

from airflow_readiness_provider.compat.version import AIRFLOW, HAS_API_SERVER
from tests.platforms.scheduler import Scheduler
from tests.support.metrics import statsd_server
from tests.support.processes import until
from tests.support.project import DAY, Project, orders
from tests.support.waiting import Lake

pytestmark = pytest.mark.xdist_group("platform")
README = (Path(__file__).parents[2] / "README.md").read_text()
READINESS = str(Path(sys.executable).with_name("readiness"))
ON_REQUEST = """
from airflow_readiness_provider.operators import PublishOperator

with DAG("on_request", schedule=None):
    PublishOperator(task_id="publish", contract="on_request.yaml")
"""


def write_dags(project, bucket):
    """The README's DAG, whose job's first try here dies half way, and `build_dag` of the same contract with SQL."""
    contract, dag = (re.search(rf"```{kind}\n(.*?)```", README, re.DOTALL)[1] for kind in ("yaml", "python"))
    project.write("by_job.yaml", contract.replace("mart.orders", "mart.by_job").replace("house/orders", "house/by_job"))
    project.write("orders.yaml", contract.replace("  owner:", '  sql: from orders\n  schedule: "0 6 * * *"\n  owner:'))
    logical = f"datetime(2025, 9, {14 if AIRFLOW >= (3,) else 13}, 6)"
    one_run = f"start_date={logical}, end_date={logical}, catchup=True"
    changes = {
        '* * *"': f'* * *", {one_run}',
        'orders.yaml"': 'by_job.yaml", poke_interval=1',
        "import gated_job": "import build_dag, gated_job",
        "@task": "@task(retries=1, retry_delay=0)",
        "target):": "target, ti=None):",
        'orders.parquet")': '{ti.try_number}.parquet")\n    assert ti.try_number > 1',
    }
    if AIRFLOW < (3,):
        changes["airflow.sdk import DAG, task"] = "airflow import DAG\nfrom airflow.decorators import task"
    for old, new in changes.items():
        assert old in dag
        dag = dag.replace(old, new)
    built = f'built = build_dag("orders.yaml", {one_run}, poke_interval=1)'
    project.contract(name="on_request", dependencies=[{"name": "orders", "contract": "orders.yaml"}])
    project.write("orders.py", f"from datetime import datetime\n{dag}{built}{ON_REQUEST}")
    project.contract(
        name="totals",
        soft=["row_count > 5"],
        asset={"store": {"path": f"s3://{bucket}/totals", "conn_id": "lake"}, "sql": None},
        dependencies=[{"name": "orders", "contract": "orders.yaml"}],
    )
    shutil.copy(Path(__file__).with_name("waits_dag.py"), project.root)


@pytest.fixture(scope="module")
def statsd():
    with statsd_server() as server:
        yield server


@pytest.fixture(scope="module")
def landed(tmp_path_factory, postgres, minio, statsd):
    home, lake, warehouse = (
        tmp_path_factory.mktemp("airflow"),
        Lake(minio.client, minio.new_bucket()),
        postgres.new_database(),
    )
    settings = {"READINESS__STORE_ROOT": home / "stores", "READINESS__CONTRACTS_FOLDER": home / "dags"}
    airflow = Scheduler(home, postgres.new_database(), settings | statsd.settings)
    airflow.env |= {"EVENTS": lake.path, "READINESS": READINESS}
    write_dags(project := Project(home / "dags"), lake.bucket)
    airflow.command("db", "migrate")
    airflow.add_connection("lake", minio.connection())
    airflow.add_connection("warehouse", warehouse.connection())
    warehouse.run("create table loads (dt date)")
    lake.land("2025-09-11")
    with airflow.running():
        airflow.reached("mart.orders", "wait", "deferred")
        airflow.reached("orders", "wait_mart_by_job", "deferred")
        for task in ("events", "table", "run", "group", "by_asset"):
            airflow.reached("waits", task, "deferred")
        airflow.reached("burst", "emit__2", "success")
        assert airflow.runs("consumer") == []
        until(lambda: [run["state"] for run in airflow.runs("hourly")] == ["success"] * 4, "the hourly runs")
        six = "dag_id = 'hourly' and data_interval_end = '2025-09-14T06:00Z'"
        assert airflow.rows(f"update dag_run set state = 'failed' where {six} returning id")
        project.land(orders(80), marker=True)
        lake.land()
        warehouse.run("insert into loads values (%s)", [DAY])
        yield airflow


def test_the_readmes_job_is_retried_and_publishes_each_row_once(landed):
    published = landed.result("orders", "publish_mart_by_job")
    assert (published["status"], published["partition"], published["rows"]) == ("published", DAY, 80)
    assert landed.reached("orders", "build_orders", "success")["try_number"] == 2


def test_a_built_dag_publishes_what_lands_and_starts_a_downstream_dag(landed):
    published = landed.result("mart.orders", "publish")
    assert (published["status"], published["partition"], published["rows"]) == ("published", DAY, 80)
    assert (landed.home / "stores/warehouse/orders/ledger" / DAY).is_dir()
    assert not (landed.home / "dags/warehouse").exists()
    assert [each["versions"] for each in landed.events("mart.orders")] == [{DAY: published["version"]}]

    total = landed.result("consumer", "total")
    assert (total["status"], total["partition"], total["rows"]) == ("published", DAY, 1)
    assert landed.result("consumer", "cleanup")["partitions"] == 1
    # The sweep had nothing to announce.
    assert [each["partitions"] for each in landed.events("consumer")] == [[DAY]]


@pytest.mark.parametrize("task", ["events", "table"])
def test_the_trigger_sees_an_input_arrive(landed, task):
    assert landed.result("waits", task)["partition"] == DAY
    log = landed.log("waits", task)
    assert "The trigger saw all inputs ready" in log
    # The trigger's own log is among them: Airflow 3 always keeps its first line, and Airflow 2 its last.
    assert re.search(r"\(ID \d+\) starting|All inputs are ready", log)
    assert "outside TaskInstance" not in log


@pytest.mark.parametrize("task", ["run", "group"])
def test_the_trigger_wakes_the_task_when_another_dag_has_run(landed, task):
    assert landed.result("waits", task)["partition"] == DAY
    assert "outside TaskInstance" not in landed.log("waits", task)


def test_another_dag_is_followed_without_its_schedule(landed):
    assert landed.result("waits", "by_asset")["key"] == "2025-09-13T06:00:00+00:00/2025-09-14T06:00:00+00:00"
    assert landed.result("waits", "rerun")["key"] == "2025-09-14T05:00:00+00:00/2025-09-14T06:00:00+00:00"


def test_events_that_start_no_run_are_not_lost(landed):
    def chosen():
        ended = [each for each in landed.tasks("follower", None, "partitions") if each["state"] == "success"]
        return {key for keys in landed.xcoms("follower", "partitions") for key in keys} if ended[1:] else None

    assert until(chosen, "the follower's second run") == {"2025-09-01", "2025-09-02", "2025-09-03"}


def test_a_timeout_runs_across_a_retry(landed):
    assert landed.reached("waits", "retried", "failed")["try_number"] == 2
    log = landed.log("waits", "retried")
    assert "The inputs are late" in log
    (end, *others) = re.findall(r"Waiting until ([\d :-]+)", log)
    assert set(others) <= {end}


def test_a_rescheduled_sensor_keeps_its_clock_and_falls_back(landed):
    assert landed.result("waits", "fallback")["key"] == "2025-09-11"
    assert landed.rows("select id from task_reschedule")


def test_no_note_of_a_wait_is_left(landed):
    until(lambda: not landed.rows("select 1 from dag_run where state in ('queued', 'running')"), "the runs to end")
    assert landed.rows("select key from variable") == []


def test_a_command_in_a_task_reads_a_connection_or_says_why_not(landed):
    code = landed.result("waits", "command")
    log = landed.log("waits", "command")
    assert (code, "such as CleanupOperator" in log) == (("code 3", True) if AIRFLOW >= (3,) else ("code 0", False))
    assert "Traceback" not in log


def test_python_and_the_command_line_see_the_connections_in_the_database(landed):
    landed.reached("consumer", "total", "success")
    contract = landed.home / "dags/totals.yaml"
    code = f"from airflow_readiness_provider import read; print(read('{contract}', '{DAY}').table['id'].to_pylist())"
    assert landed.python(code).splitlines()[-1] == "[80]"
    assert landed.command("status", contract, "-p", DAY, "--json", program=READINESS).startswith("{")


def test_metrics_reach_statsd(landed, statsd):
    counted = {
        *("wait.ready.mart_orders.wait", "wait.late.waits.retried", "wait.degraded.waits.fallback"),
        *("fallback.previous.waits.fallback.fallback", "publish.published.mart_orders", "gate.warn.mart_totals.s0"),
    }
    until(lambda: counted <= set(statsd.values()), lambda: str(counted - set(statsd.values())))
    values = statsd.values()
    assert {name: values[name] for name in counted} == {name: [1] for name in counted}
    assert values["publish.published"] == [1, 1, 1]
    assert values["wait.duration.waits.retried"][0] >= 25_000
    assert values["publish.lateness.mart_orders"][0] > 86_400_000


if AIRFLOW < (3,):

    def test_the_backfill_command_of_airflow_2_writes_a_shadow(landed):
        """It has a scheduler of its own. That of Airflow 3 is the usual one, and tests/live has its backfill."""
        landed.reached("mart.orders", "publish", "success")
        dates = ("-s", "2025-09-13T06:00", "-e", "2025-09-13T06:00")
        landed.command("dags", "backfill", "history", *dates)
        assert landed.result("history", "publish")["status"] == "shadow"


def test_the_api_answers_where_airflow_can_host_it(landed):
    landed.reached("mart.orders", "publish", "success")
    if not HAS_API_SERVER:
        (stored,) = landed.rows("select data::text from serialized_dag where dag_id = 'waits'")
        assert "UpstreamDagLink" in stored["data"]
        assert "ReadinessLink" not in stored["data"]
        return
    url = f"{landed.url}/readiness/api/v1/assets/mart.orders/partitions/{DAY}"
    assert httpx.get(url, trust_env=False, timeout=60).status_code == 401
    found = httpx.get(url, headers={"Authorization": f"Bearer {landed.token()}"}, trust_env=False, timeout=60)
    assert found.json()["serving"]["rows"] == 80


if HAS_API_SERVER:

    def test_the_console_starts_a_run_holds_its_partition_and_clears_the_run(landed):
        """It comes last, since an earlier test counts the publishes."""
        landed.reached("mart.orders", "publish", "success")
        login = {"Authorization": f"Bearer {landed.token()}"}
        with httpx.Client(base_url=f"{landed.url}/readiness/api/v1", headers=login, trust_env=False, timeout=60) as api:

            def take(action):
                route = "/assets/mart.on_request/actions"
                offers = api.get(route, params={"partition": DAY}).raise_for_status().json()["offers"]
                seen = next(each["seen"] for each in offers if each["action"] == action)
                done = api.post(route, json={"action": action, "partition": DAY, "seen": seen, "reason": "a test"})
                assert done.is_success, done.text
                return done.json()

            def wait_for_try(number):
                assert landed.reached("on_request", "publish", "success")["try_number"] == number
                until(lambda: [run["state"] for run in landed.runs("on_request")] == ["success"], "the run to end")

            run_id = take("start_run")["run_id"]
            wait_for_try(1)
            assert take("hold")["by"] == "admin"
            assets = api.get("/overview", params={"state": "held", "wait": 60}).json()["assets"]
            assert [each["asset_id"] for each in assets] == ["mart.on_request"]
            assert take("clear_run")["run_id"] == run_id
            wait_for_try(2)
