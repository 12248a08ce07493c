"""A job of the user's between `StageOperator` and `PublishOperator`."""

import os
import runpy
import uuid
from pathlib import Path

import pytest

from airflow_readiness_provider import Contract, gated_job, publish, read, stage, status
from airflow_readiness_provider.compat.sdk import AirflowFailException, AirflowSkipException, BaseOperator
from airflow_readiness_provider.errors import ContractError, UnavailableError
from airflow_readiness_provider.operators import PublishOperator, StageOperator
from airflow_readiness_provider.sensors import ReadinessSensor
from tests.support.jobs import guide_blocks, parquet
from tests.support.names import EmptyOperator, task
from tests.support.project import DAY, ORDERS, orders


def write(location, rows):
    Path(location, f"{uuid.uuid4().hex}.parquet").write_bytes(parquet(rows))


def ids(contract, key=DAY):
    return sorted(read(contract, key, allow_degraded=False).table["id"].to_pylist())


class Job(BaseOperator):
    """Adds two files under new names, and can end otherwise after the first."""

    template_fields = ("location",)

    def __init__(self, *, location, first_try_ends=None, **kwargs):
        super().__init__(**kwargs)
        self.location, self.first_try_ends = location, first_try_ends

    def execute(self, context):
        write(self.location, orders(2))
        if self.first_try_ends and context["ti"].try_number == 1:
            raise self.first_try_ends("half way")
        write(self.location, orders(2, start=2))


def test_a_job_that_dies_half_way_and_is_retried_publishes_each_row_once(airflow, project):
    contract, calls = project.contract(dependencies=[ORDERS]), []
    project.land(orders(4))
    with airflow.dag() as dag:
        wait = ReadinessSensor(task_id="wait", contract=contract)
        staging = StageOperator(task_id="stage", contract=contract, inputs=wait.output)
        retried = {"first_try_ends": OSError, "retries": 1, "retry_delay": 0, "pre_execute": lambda _: calls.append(1)}
        job = Job(task_id="job", location=staging.output["location"], **retried)
        job >> PublishOperator(task_id="publish", contract=contract, staged=staging.output)
    run = airflow.run(dag)

    assert set(run.states.values()) == {"success"}
    assert (ids(contract), calls) == ([0, 1, 2, 3], [1, 1])
    assert run.xcom("publish")["version"] == run.xcom("stage", "version")
    assert [event["partitions"] for event in run.events] == [[DAY]]


@pytest.mark.parametrize(
    ("ends", "rule", "state"),
    [(AirflowFailException, "all_done", "failed"), (AirflowSkipException, "none_failed", "skipped")],
)
def test_no_trigger_rule_lets_half_a_job_through(airflow, project, ends, rule, state):
    contract = project.contract()
    with airflow.dag() as dag, gated_job(contract, publish_args={"trigger_rule": rule}) as gated:
        Job(task_id="job", location=gated.location, first_try_ends=ends)
    assert airflow.run(dag).states["publish_mart_daily"] == state
    with pytest.raises(UnavailableError):
        read(contract, DAY)


def test_a_publish_that_does_not_wait_for_its_job_fails(airflow, project):
    contract = project.contract()
    with airflow.dag() as dag:
        staging = StageOperator(task_id="stage", contract=contract)
        Job(task_id="job", location=staging.output["location"])
        PublishOperator(task_id="publish", contract=contract, staged=staging.output)
    assert airflow.run(dag).states["publish"] == "failed"


def test_a_job_cannot_start_on_a_version_that_is_sealed(airflow, project):
    contract = project.contract()

    @task
    def publish_early(place):
        write(place["location"], orders(1))
        publish(contract, DAY, staged=place["version"])

    with airflow.dag() as dag, gated_job(contract) as gated:
        publish_early(gated.stage.output) >> Job(task_id="job", location=gated.location)
    run = airflow.run(dag)
    assert run.states["job"] == "failed"
    assert len(os.listdir(run.xcom("stage_mart_daily", "location"))) == 1


@task(retries=1, retry_delay=0)
def flaky(location, start=0, ti=None):
    write(location, orders(1, start))
    assert ti.try_number > 1


@task
def steady(location):
    write(location, orders(1, start=9))


def after_another_task(contract):
    with gated_job(contract) as job:
        EmptyOperator(task_id="start") >> task(lambda: None, task_id="prepare")() >> flaky(f"{job.location}")


def after_another_writer(contract):
    with gated_job(contract) as job:
        steady(job.location) >> flaky(job.location)


def beside_another_writer(contract):
    with gated_job(contract) as job:
        steady(job.location), flaky(job.location)


def mapped(contract):
    with gated_job(contract) as job:
        flaky.partial(location=job.location).expand(start=[0, 1])


def left_out(contract):
    staging = StageOperator(task_id="stage", contract=contract)
    first = steady(staging.output["location"])
    first >> [flaky(staging.output["location"]), PublishOperator(task_id="p", contract=contract, staged=staging.output)]


@pytest.mark.parametrize("shape", [after_another_task, after_another_writer, beside_another_writer, mapped, left_out])
def test_no_shape_of_a_job_doubles_a_row_or_publishes_half(airflow, project, shape):
    contract = project.contract()
    with airflow.dag() as dag:
        shape(contract)
    run = airflow.run(dag)
    if shape is after_another_task:
        assert ids(contract) == [0]
        return
    assert status(contract, DAY).serving is None
    assert "failed" in str(run.states["p" if shape is left_out else "flaky"])


@pytest.mark.parametrize("how", ["reattach_on_restart", "empty_on_retry"])
def test_a_task_that_picks_up_its_work_keeps_what_it_wrote(airflow, project, how):
    contract = project.contract()
    with airflow.dag() as dag, gated_job(contract, stage_args={"empty_on_retry": how != "empty_on_retry"}) as job:
        flaky(job.location).operator.reattach_on_restart = how == "reattach_on_restart"
    airflow.run(dag)
    assert ids(contract) == [0, 0]


def test_a_backfill_writes_a_shadow_and_a_sensor_that_gives_up_keeps_the_previous_version(airflow, project):
    contract = project.contract(dependencies=[ORDERS])
    folder = project.land(orders(1))
    publish(contract, DAY)
    lenient = {"trigger_rule": "none_failed"}

    def run(**options):
        sensor = {"soft_fail": True, "deferrable": False}
        with airflow.dag() as dag, gated_job(contract, timeout=0, sensor_args=sensor, publish_args=lenient) as gated:
            Job(task_id="job", location=gated.location)
        return airflow.run(dag, **options)

    shadowed = run(backfill=True)
    assert (status(contract, DAY).shadow, shadowed.events) == (shadowed.xcom("stage_mart_daily", "version"), [])
    (folder / "_manifest.json").unlink()
    assert set(run().states.values()) == {"skipped"}
    assert ids(contract) == [0]


def test_one_job_fills_the_places_of_several_days(airflow, project):
    contract = project.contract()

    @task
    def build(places):
        for place in places:
            write(place["location"], orders(1, start=int(place["partition"][-2:])))

    days = "{{ macros.ds_add(ds, -3) }}..{{ macros.ds_add(ds, -1) }}"
    with airflow.dag() as dag, gated_job(contract, partition=days) as gated:
        build(gated["places"])
    airflow.run(dag)
    assert [ids(contract, f"2025-09-{day}") for day in (11, 12, 13)] == [[11], [12], [13]]


def test_a_version_from_elsewhere_is_published(airflow, project):
    contract = project.contract()
    place = stage(contract, DAY)
    write(place.location, orders(1))
    with airflow.dag() as dag:
        PublishOperator(task_id="publish", contract=contract, staged="{{ dag_run.conf.version }}")
    airflow.run(dag, run_conf={"version": place.version})
    assert ids(contract) == [0]


def test_mistakes_show_when_the_dag_is_parsed(airflow, project):
    contract = project.contract()
    with airflow.dag():
        with pytest.raises(ContractError, match="has no job"), gated_job(contract):
            pass
        with pytest.raises(ContractError, match="both staged= and source="):
            PublishOperator(task_id="publish", contract=contract, staged="v", source="a.csv")


def test_the_guide_rewrites_three_days_and_a_bad_one_keeps_its_version(airflow, project, monkeypatch):
    monkeypatch.chdir(project.root)
    contract = Contract.load(project.write("recent_orders.yaml", *guide_blocks("last-three-days.md", "yaml")))
    dag = runpy.run_path(project.write("recent.py", *guide_blocks("last-three-days.md", "python")))["dag"]
    days = [f"2025-09-{day}" for day in (11, 12, 13)]
    for day, late in zip(days, (orders(2), orders(1) * 2, orders(3)), strict=True):
        project.land(orders(1), day, marker=True)
        publish(contract, day, source=f"landing/orders/dt={day}")
        project.land(late, day, marker=True)

    assert airflow.run(dag).states["publish_mart_recent_orders"] == ["success", "failed", "success"]
    assert [ids(contract, day) for day in days] == [[0, 1], [0], [0, 1, 2]]
