"""The manual's back end, installed as another package would be, works with no change to this one."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from jsonschema import Draft202012Validator

from airflow_readiness_provider import Contract, Dependency, publish
from airflow_readiness_provider.errors import ContractError, InputChangedError
from airflow_readiness_provider.sql import reading
from tests.support.project import DAY, ORDERS, orders
from tests.test_docs import ROOT, blocks

WAIT = f"""
import asyncio, json
from airflow_readiness_provider import Contract
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.triggers import ReadinessTrigger

needs = InputRequirements.of(Contract.load("signed.yaml")).model_dump(mode="json", exclude_defaults=True)
trigger = ReadinessTrigger(needs=needs, partitions=["{DAY}"], ends_at="2999-01-01T00:00Z", poke_interval=0.01)
stored = json.loads(json.dumps(trigger.serialize()[1]))
assert asyncio.run(anext(ReadinessTrigger(**stored).run())).payload["ready"]
"""
BROKEN = """
import pytest
from airflow_readiness_provider import Contract, ReadinessError
from airflow_readiness_provider.scaffold.schema import contract_schema

with pytest.raises(ReadinessError, match="signed.yaml:.*MESSAGE"):
    Contract.load("signed.yaml")
assert "path" in contract_schema()["$defs"]["Dependency"]["properties"]
"""


@pytest.fixture
def python(project):
    """Runs Python in a folder that has the page's files, and the metadata that installing them would leave."""
    page = (ROOT / "docs/back-ends.md").read_text()
    for _, block in blocks(page, "python", "text"):
        project.write(re.match(r"# (\S+)", block)[1], block)
    ((_, declared),) = blocks(page, "toml")
    groups = tomllib.loads(declared)["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {value}\n" for group, own in groups.items() for name, value in own.items()]
    project.write("acme-1.dist-info/entry_points.txt", "".join(lines))
    project.write("acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")

    def run(*arguments, exits=0):
        env = os.environ | {"PYTHONPATH": str(project.root)}
        done = subprocess.run([sys.executable, *arguments], cwd=project.root, env=env, capture_output=True, text=True)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    return run


def test_its_types_check_wait_publish_and_go_stale(python, project):
    def readiness(name, *more, exits=0):
        arguments = (name, "signed.yaml", "-p", DAY, "--json", *more)
        return json.loads(python("-m", "airflow_readiness_provider.cli", *arguments, exits=exits))

    assert readiness("check", exits=3)["verdict"] == "UNKNOWN"
    project.write("signoffs.json", "{}")
    assert readiness("check", exits=1)["verdict"] == "BLOCK"
    project.write("signoffs.json", json.dumps({DAY: "controller"}))
    python("-c", WAIT)
    assert readiness("publish", "--from", str(project.write("rows.csv", orders(2))))["status"] == "published"
    assert (project.root / f"tenants/acme/current/{DAY}.json").exists()
    project.write("signoffs.json", json.dumps({DAY: "auditor"}))
    assert readiness("status")["stale"] is True
    schema = Draft202012Validator(json.loads(python("-m", "airflow_readiness_provider.cli", "schema")))
    contract = (project.root / "signed.yaml").read_text()
    assert schema.is_valid(yaml.safe_load(contract))
    assert not schema.is_valid(yaml.safe_load(contract.replace("tenant: acme", "tenent: acme")))


def test_the_kit_passes_its_store_and_fails_one_that_never_moves_its_readers(python, project):
    chosen = (
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        "readers_never or publish-lost_reply or rollback-kill",
    )
    assert "3 passed" in python(*chosen)
    with (project.root / "acme_readiness.py").open("a") as file:
        file.write("Folder.point = lambda *arguments: None\n")
    assert "3 failed" in python(*chosen, exits=1)


@pytest.mark.parametrize(
    ("asset", "dependency", "message"),
    [
        ({"store": {"type": "mysq", "table": "t"}}, {}, r"asset.store.type: .*Did you mean 'mysql'"),
        ({"store": {"type": "mysql", "table": "t"}}, {}, "needs its 'conn_id'"),
        ({"store": {"type": "mysql", "conn_id": "c", "table": "t", "mode": "view"}}, {}, "store.mode: .* no meaning"),
        ({"store": {"type": "iceberg", "conn_id": "c", "table": "t"}}, {}, "store.ledger: this key is required"),
        ({"store": {"type": "s3", "path": "folder"}}, {}, "is no S3 prefix"),
        ({}, {"type": "file"}, r"dependencies\[0\].type: .*Did you mean 'files'"),
        ({}, {"type": "runs"}, "'path' has no meaning for the type 'runs'"),
        ({}, {"type": "files", "pth": "x"}, "Did you mean 'path'"),
    ],
)
def test_a_wrong_type_or_key_names_its_fix(project, asset, dependency, message):
    with pytest.raises(ContractError, match=message):
        project.contract(asset=asset, dependencies=[ORDERS | dependency])


def test_a_type_that_is_written_out_changes_nothing(project):
    plain = project.contract(dependencies=[ORDERS])
    store = {"type": "Folder", "path": "warehouse/daily"}
    typed = project.contract(dependencies=[ORDERS | {"type": "files"}], asset={"store": store})
    assert typed == plain == Contract.load(plain.file)
    assert Contract.model_validate(plain.model_dump()).model_dump() == plain.model_dump()


def test_a_dependency_still_answers_for_the_keys_of_the_other_types():
    dependency = Dependency(**ORDERS, table=None)
    assert (isinstance(dependency, Dependency), dependency.kind, dependency.table) == (True, "files", None)
    assert not hasattr(dependency, "tabel")


def test_a_subclass_of_dependency_still_supplies_its_defaults():
    class Landed(Dependency):
        marker: str | None = "_SUCCESS"

    assert Landed(name="x", path="{partition}") == Dependency(name="x", path="{partition}", marker="_SUCCESS")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("def (", "cannot be loaded"),
        ("del Signoff", "cannot be loaded"),
        ("Signoff.kind = 'other'", "with that `kind`"),
    ],
)
def test_a_broken_plug_in_is_named_and_spares_the_other_types(python, project, damage, message):
    with (project.root / "acme_readiness.py").open("a") as file:
        file.write(damage)
    python("-c", BROKEN.replace("MESSAGE", message))


def test_an_input_that_delivers_fewer_rows_than_were_proven_is_not_published(project, shop, monkeypatch):
    shop.run("create table t (id int)")
    shop.run("insert into t values (1), (2)")
    table = {"conn_id": "shop", "table": "t", "condition": "row_count > 1", "partitioning": "none"}
    contract, read_all = project.contract(dependencies=[{"name": "t", **table}]), reading._reader
    monkeypatch.setattr(reading, "_reader", lambda *given: read_all(*given).read_all().slice(1).to_reader())
    with pytest.raises(InputChangedError, match="proven with 2 rows, and 1 were read"):
        publish(contract, DAY)
