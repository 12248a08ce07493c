"""Which contracts the API server knows, from its folder and from the DAGs that Airflow has parsed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow.models.serialized_dag import SerializedDagModel
from airflow.sdk import task
from airflow.timetables.trigger import CronTriggerTimetable
from fastapi import HTTPException

from airflow_readiness_provider import Contract, build_dag
from airflow_readiness_provider.compat.serialized_dags import current_dags, task_fields
from airflow_readiness_provider.operators import (
    PromoteOperator,
    PublishOperator,
    RecomputeOperator,
    StageOperator,
    SweepOperator,
)
from airflow_readiness_provider.runtime.described import FIELD, ContractTask
from airflow_readiness_provider.sensors import ReadinessSensor
from airflow_readiness_provider.web import catalog as module
from airflow_readiness_provider.web.catalog import builders, catalog
from tests.support.catalog import remove_dags
from tests.support.project import DAY, ORDERS, gates, orders


@pytest.fixture(autouse=True)
def folder(fresh_catalog, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__READINESS__CONTRACTS_FOLDER", str(project.root))
    monkeypatch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "0")
    monkeypatch.setattr("airflow.settings.MIN_SERIALIZED_DAG_UPDATE_INTERVAL", 0, raising=False)
    monkeypatch.chdir(project.root)


def python(name, *dependencies, **asset):
    settings = {"id": name, "owner": "data", "partitioning": "day", "store": f"warehouse/{name}", "sql": "select 1"}
    return Contract(asset=settings | asset, dependencies=dependencies, quality_gates={"hard": gates("row_count > 1")})


def test_only_publish_tasks_build_and_every_task_shows_its_contract(airflow):
    class Own(PublishOperator):
        pass

    with airflow.dag() as dag:
        Own(task_id="own", contract=python("own"), doc_json="[]")
        StageOperator(task_id="stage", contract=python("staged"))
        ReadinessSensor(task_id="wait", contract=python("awaited", ORDERS))
        PromoteOperator(task_id="promote", contract=python("promoted"))
        SweepOperator(task_id="sweep", contracts=[python("swept")])
        RecomputeOperator(task_id="recompute", contracts=python("recomputed"))
        Own.partial(task_id="mapped", contract=python("mapped")).expand(partition=[DAY])
        SweepOperator.partial(task_id="sweeps", contracts=[python("each_swept")]).expand(lookback=["1d"])
        Own.partial(task_id="unknown", contract="written_later.yaml").expand(partition=[DAY])

        @task.publish(contract=python("decorated"))
        def rows(day=None):
            """Its own words."""

        rows()
        rows.override(task_id="each", contract=python("overridden")).expand(day=[DAY])
    airflow.register(dag)
    built = {"own", "mapped", "decorated", "overridden"}
    others = {"staged", "awaited", "promoted", "swept", "recomputed", "each_swept"}
    assert {each: builders(each) for each in catalog().contracts} == (
        {each: [dag.dag_id] for each in built} | {each: [] for each in others}
    )
    stored = SerializedDagModel.get_dag(dag.dag_id)
    assert (stored.get_task("rows").doc_md, stored.get_task("own").doc_json) == ("Its own words.", "[]")
    remove_dags(dag.dag_id)
    assert (catalog().contracts, builders("own")) == ({}, [])


def test_a_mapped_task_runs_with_the_field_among_its_arguments(airflow, project):
    contract = project.contract(dependencies=[ORDERS])
    project.land(orders(2))
    with airflow.dag() as dag:
        PublishOperator.partial(task_id="plain", contract=contract.file).expand(partition=[DAY])

        @task.publish(contract=project.contract(name="other", dependencies=[ORDERS]))
        def decorated(orders, size):
            return orders.limit(size)

        decorated.expand(size=[1])
    assert airflow.run(dag).states == {"plain": ["success"], "decorated": ["success"]}
    assert builders("mart.daily") == [dag.dag_id]
    airflow.register(build_dag(python("next_version"), dag_id=dag.dag_id))
    assert (builders("mart.daily"), builders("next_version")) == ([], [dag.dag_id])


def test_a_python_contract_is_linked_to_its_upstream_and_parsing_again_changes_nothing(airflow, project):
    file = project.contract(name="in_folder").file

    def parse(callback):
        runs = {
            "name": "r",
            "external_dag_id": "d",
            "external_schedule": CronTriggerTimetable("@daily", timezone="UTC"),
        }
        inputs = {"name": "a", "contract": python("raw")}, {"name": "b", "contract": file}
        dag = build_dag(python("report", *inputs, runs), dag_id="catalog_report")
        PublishOperator.partial(task_id="m", dag=dag, contract=python("m", on_publish=callback)).expand(force=[True])
        airflow.register(dag)
        return current_dags()

    callbacks = [lambda swap: None for _ in range(2)]
    stored, first = parse(callbacks[0]), catalog()
    report = first.contracts["report"]
    assert report.upstream(report.dependencies[0]) is first.contracts["raw"]
    assert report.upstream(report.dependencies[1]) is first.contracts["mart.in_folder"]
    assert report.dependencies[2].schedule().timetable.summary == "0 0 * * *"
    assert parse(callbacks[1]) == stored
    assert catalog() is first


def test_a_file_wins_then_the_builder_and_the_others_are_errors(airflow, project):
    with airflow.dag() as sweep:
        SweepOperator(task_id="sweep", contracts=[python("shared", owner="old"), python("mart.daily", owner="old")])
    sweep.dag_id = "a_catalog_sweep"
    airflow.register(sweep)
    airflow.register(build_dag(python("shared"), dag_id="catalog_b"))
    airflow.register(build_dag(python("shared"), dag_id="catalog_c"))
    project.contract()
    assert {each.asset.owner for each in catalog().contracts.values()} == {"data"}
    assert list(catalog().errors) == ["DAG a_catalog_sweep: shared"]
    assert builders("shared") == ["catalog_b", "catalog_c"]

    before = catalog()
    airflow.register(build_dag(python("shared", owner="new"), dag_id="catalog_b"))
    assert catalog().contracts["shared"].asset.owner == "new"
    assert catalog().contracts["mart.daily"] is before.contracts["mart.daily"]


def test_a_description_that_does_not_load_harms_no_other(airflow, monkeypatch):
    airflow.register(build_dag(python("sound"), dag_id="catalog_sound"))
    lacking = '{"contracts": [{"asset_id": "x", "settings": {"asset": {"store": {"type": "absent"}}}}]}'
    for dag_id, text in (("catalog_lacking", lacking), ("catalog_garbled", "garbled")):
        monkeypatch.setattr(ContractTask, FIELD, text)
        airflow.register(build_dag(python("x"), dag_id=dag_id))
    assert list(catalog().contracts) == ["sound"]
    assert "no installed package has the type 'absent'" in catalog().errors["DAG catalog_lacking: x"]
    assert "same release" in catalog().errors["DAG catalog_garbled"]


def test_a_large_sweep_is_stored_small(airflow):
    with airflow.dag() as dag:
        SweepOperator(task_id="sweep", contracts=[python(f"swept_{number}") for number in range(60)])
    airflow.register(dag)
    ((_, [text]),) = task_fields(current_dags(), FIELD)
    assert len(text) < 2000
    assert len(catalog().contracts) == 60


def test_the_folder_is_needed_only_when_no_dag_holds_a_contract(airflow, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__READINESS__CONTRACTS_FOLDER", str(project.root / "absent"))
    with pytest.raises(HTTPException, match="contracts_folder"):
        catalog()
    airflow.register(build_dag(project.contract(dependencies=[ORDERS]), dag_id="catalog_elsewhere"))
    assert (list(catalog().contracts), catalog().errors) == (["mart.daily"], {})


def test_callers_that_come_together_share_one_load(monkeypatch):
    loads, together = [], threading.Barrier(4)
    monkeypatch.setattr(module, "RELOAD_SECONDS", 60)
    monkeypatch.setattr(module, "current_dags", lambda: loads.append(threading.Event().wait(0.05)) or [])

    def call(_):
        together.wait()
        return catalog()

    with ThreadPoolExecutor(4) as pool:
        assert len({id(each) for each in list(pool.map(call, range(4)))}) == 1
    assert len(loads) == 1
