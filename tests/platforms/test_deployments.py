"""Places where a store would vanish, and the setting that gives it a home."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from airflow_readiness_provider import Contract, build_dag, publish, read
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.testing import run_contract
from tests.support.project import DAY, ORDERS, Project, orders

ROOT = "AIRFLOW__READINESS__STORE_ROOT"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Gives the folder of one commit of a git bundle."""
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH", str(tmp_path / "bundles"))

    def of(commit):
        (folder := tmp_path / "bundles/team/versions" / commit).mkdir(parents=True, exist_ok=True)
        return Project(folder)

    return of


def mount(monkeypatch, kinds):
    listed = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in kinds.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)


def published(project, **asset):
    contract = project.contract(dependencies=[ORDERS], asset=asset)
    project.land(orders(3))
    assert publish(contract, DAY).status == "published"
    return contract


@pytest.mark.parametrize(
    "store", ["warehouse/orders", "../../shared", {"conn_id": "trino", "table": "a.b.c", "ledger": "ledgers/orders"}]
)
def test_a_store_in_a_bundle_is_refused_with_its_line_and_the_fix(checkout, store):
    with pytest.raises(ContractError, match=r"daily.yaml:6: asset.store: .* DAG bundle.* store_root"):
        checkout("abc").contract(asset={"store": store})


def test_a_link_into_a_bundle_or_a_git_sync_checkout_hides_nothing(checkout, tmp_path):
    synced = Project(tmp_path).write(f"sync/.worktrees/{'a' * 40}/.git", "gitdir: ../../.git/worktrees/a").parent
    for name, target in {"DAG bundle": checkout("abc").root, "git-sync": synced}.items():
        (link := tmp_path / name).symlink_to(target)
        with pytest.raises(ContractError, match=f"lies in .*{name}"):
            Project(link).contract()


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_with_a_store_root_every_commit_finds_the_same_store(checkout, tmp_path, monkeypatch, request, place):
    monkeypatch.setenv(ROOT, str(tmp_path / "stores"))
    if place == "s3":
        monkeypatch.setenv(ROOT, f"s3://{request.getfixturevalue('bucket')}/stores/")
        monkeypatch.setenv("AIRFLOW__READINESS__STORE_CONN_ID", "lake")
    first = published(checkout("abc"))
    second = checkout("def").contract(dependencies=[ORDERS])
    reader = checkout("def").contract(name="reader", dependencies=[{"name": "daily", "contract": "daily.yaml"}])

    assert first.asset.store.path == f"{os.environ[ROOT].rstrip('/')}/warehouse/daily"
    assert read(second, DAY).table.num_rows == 3
    assert publish(reader, DAY).rows == 3
    assert list(tmp_path.glob("bundles/**/warehouse")) == []


def test_a_store_that_is_already_in_a_bundle_is_read_but_not_written_and_can_move(checkout, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH")
        file = published(checkout("abc")).file
    assert read(file, DAY).table.num_rows == 3
    with pytest.raises(ContractError, match="Nothing is written"):
        publish(file, DAY)

    monkeypatch.setenv(ROOT, str(tmp_path / "stores"))
    with pytest.raises(ContractError, match="holds a ledger"):
        Contract.load(file)
    (tmp_path / "stores").mkdir()
    (checkout("abc").root / "warehouse").rename(tmp_path / "stores/warehouse")
    assert read(file, DAY).table.num_rows == 3


@pytest.mark.parametrize(
    ("executor", "refused"),
    [
        ("LocalExecutor", False),
        ("airflow.executors.local_executor.LocalExecutor", False),
        ("CeleryExecutor", True),
        ("LocalExecutor, big:airflow.providers.amazon.aws.executors.ecs.AwsEcsExecutor", True),
        ("LocalExecutor;team=KubernetesExecutor", True),
    ],
)
def test_under_remote_workers_a_new_relative_store_is_refused(project, monkeypatch, executor, refused, caplog):
    mount(monkeypatch, {"/": "ext4"})
    shared = published(project, store="shared/by/all")
    new = project.contract(name="new", dependencies=[ORDERS]).file
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", executor)

    assert read(shared.file, DAY).table.num_rows == 3
    assert ("Unless all machines share" in caplog.text) == refused
    assert project.contract(name="absolute", asset={"store": str(project.root / "volume")})
    assert run_contract(new, DAY, inputs={"orders": orders(2)}).status == "published"
    if refused:
        with pytest.raises(ContractError, match="each worker would keep a store of its own"):
            build_dag(new)
    else:
        assert build_dag(new).dag_id == "mart.new"


def test_under_remote_workers_neither_a_shipped_ledger_nor_a_home_folder_will_do(project, monkeypatch):
    file = published(project).file
    mount(monkeypatch, {"/": "overlay"})
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor")
    with pytest.raises(ContractError, match="each worker"):
        Contract.load(file)
    with pytest.raises(ContractError, match="each worker"):
        project.contract(asset={"store": "~/no/such/store"})


def test_variables_combine_with_a_store_root(project, monkeypatch):
    for name, value in {ROOT: "s3://lake/stores", "LAKE": "lake", "LANDING": "s3://landing/"}.items():
        monkeypatch.setenv(name, value)
    store = {"path": "${STORE:-warehouse/orders}", "conn_id": "${LAKE:-}"}
    arguments = {"asset": {"store": store}, "dependencies": [ORDERS | {"path": "${LANDING}/orders/{partition}"}]}
    contract = project.contract(**arguments)
    assert (contract.asset.store.path, contract.asset.store.conn_id) == ("s3://lake/stores/warehouse/orders", "lake")
    assert contract.dependencies[0].path == "s3://landing/orders/{partition}"
    monkeypatch.setenv("LANDING", "s3://landing\n")
    with pytest.raises(ContractError, match="LANDING holds a line break"):
        project.contract(**arguments)


def test_in_a_tasks_pod_a_store_must_lie_on_a_volume(project, monkeypatch):
    mount(monkeypatch, {"/": "overlay", str(project.root / "volume"): "nfs4"})
    monkeypatch.setenv("AIRFLOW_IS_K8S_EXECUTOR_POD", "True")
    published(project, store="volume/orders")
    with pytest.raises(ContractError, match="lies on no volume"):
        project.contract(asset={"store": str(project.root / "elsewhere")})


@pytest.mark.parametrize(
    ("root", "store", "said"),
    [("stores", "a", "Make it an absolute"), ("gs://b", "a", "s3:// prefix"), ("/s", "a/../../b", "no folder below")],
)
def test_a_store_root_that_cannot_hold_the_store(project, monkeypatch, root, store, said):
    monkeypatch.setenv(ROOT, root)
    with pytest.raises(ContractError, match=said):
        project.contract(asset={"store": store})


def test_the_command_line_finds_the_store_root_in_airflow_cfg(project):
    file = project.contract(dependencies=[ORDERS]).file
    project.land(orders(3))
    project.write("home/airflow.cfg", "[readiness]\nstore_root = ${AIRFLOW_HOME}/100%%\n")
    command = [Path(sys.executable).with_name("readiness"), "publish", file, "-p", DAY, "--json"]
    output = subprocess.check_output(command, env=os.environ | {"AIRFLOW_HOME": str(project.root / "home")})
    assert json.loads(output)["status"] == "published"
    assert (project.root / "home/100%/warehouse/daily/ledger").is_dir()
