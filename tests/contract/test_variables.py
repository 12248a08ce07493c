"""`${NAME}` in a contract: one file for development and production."""

import json
import os
import random
from typing import ClassVar

import jsonschema
import pytest
import yaml
from pydantic import ValidationError

from airflow_readiness_provider import Asset, Contract, Dependency, publish, read
from airflow_readiness_provider.contract import types
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.store import StoreSettings
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.plugins import SourcePlugin
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pins import Origin
from airflow_readiness_provider.scaffold.schema import contract_schema

ORDERS = """\
asset:
  id: mart.orders
  owner: shop
  partitioning: day
  store:
    path: ${V_STORE:-warehouse/orders}
    conn_id: ${V_LAKE:-}
    glue: {database: "${V_GLUE:-}", table: "${V_GLUE_TABLE:-}"}
  sql: select id, '${V_ROOT}' as note from orders
dependencies:
  - name: orders
    path: ${V_ROOT}/dt={partition}
    conn_id: ${V_LAKE:-}
    marker: _SUCCESS
quality_gates:
  hard: [{name: noted, expression: "violation_count(note = '${V_ROOT}') = 0"}]
"""
GATES = {"hard": [{"name": "has_id", "expression": "null_count(id) = 0"}]}
ASSET = {"id": "a", "owner": "o", "partitioning": "day"}


@pytest.fixture
def env(monkeypatch):
    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture
def orders(tmp_path):
    (tmp_path / "orders.yaml").write_text(ORDERS)
    return tmp_path / "orders.yaml"


def location(path):
    dependency = Dependency(name="a", path=path, manifest="m.json")
    days = Asset(**ASSET, store="s").partitioning
    return dependency.location_of(days.parse("2025-09-13"), days)


def table(control):
    return Dependency(name="t", conn_id="db", table="t", partition_column="dt", control=control)


def test_one_contract_is_a_folder_in_development_and_s3_in_production(orders, tmp_path, env):
    landed = tmp_path / "in {x} ${V_LAKE}" / "dt=2025-09-13"
    landed.mkdir(parents=True)
    (landed / "a.csv").write_text("id\n1\n")
    (landed / "_SUCCESS").touch()
    env(V_ROOT=landed.parent.name)
    development = Contract.load(orders)
    assert publish(development, "2025-09-13").status == "published"
    assert read(development, "2025-09-13").table["note"].to_pylist() == ["${V_ROOT}"]
    assert (tmp_path / "warehouse/orders/ledger").is_dir()

    env(V_ROOT="s3://in", V_STORE="s3://lake/orders", V_LAKE="aws", V_GLUE="mart", V_GLUE_TABLE="orders")
    production = Contract.load(orders)
    store, [source] = production.asset.store, production.dependencies
    assert (store.kind, store.path, store.conn_id, store.glue.database) == ("s3", "s3://lake/orders", "aws", "mart")
    assert (source.path, source.conn_id) == ("s3://in/dt={partition}", "aws")
    assert production.rule_version == development.rule_version
    jsonschema.validate(yaml.safe_load(ORDERS), contract_schema())


def test_an_unset_or_empty_variable_is_refused_at_its_line(orders, env):
    with pytest.raises(ContractError, match=r"yaml:12: dependencies\[0\].path: .* V_ROOT is not set.*\$\{V_ROOT:-"):
        Contract.load(orders)
    env(V_ROOT="")
    with pytest.raises(ContractError, match="V_ROOT is empty"):
        Contract.load(orders)
    orders.write_text(ORDERS.replace("V_GLUE:-", "V_GLUE"))
    with pytest.raises(ContractError, match=r"yaml:8: asset.store.glue.database: .* V_GLUE is not set.*\n.*yaml:12"):
        Contract.load(orders)
    with pytest.raises(ValidationError, match=r"store: the environment variable V_STORE is not set"):
        Asset(**ASSET, store="${V_STORE}")


def test_every_location_connection_and_table_is_filled_in(tmp_path, env):
    env(V="x", V_S3="s3://b")
    (tmp_path / "x.yaml").write_text(json.dumps({"asset": {**ASSET, "id": "up", "store": "${V_S3}/up"}}))
    store = {"conn_id": "${V}", "table": "${V}.t", "ledger": {"path": "${V_S3}/l", "conn_id": "${V}"}}
    dependencies = [
        {"name": "a", "path": "${V_S3}/{partition}", "manifest": "${V}.json", "conn_id": "${V}"},
        {"name": "b", "path": tmp_path / "${V}/{partition}", "marker": "_${V}"},
        {"name": "c", "contract": f"{tmp_path}/${{V}}.yaml"},
        {"name": "d", "asset": {"id": "d", "partitioning": "day", "store": {"conn_id": "${V}", "table": "${V}"}}},
        {"name": "e", "conn_id": "${V}", "table": "${V}.t", "partition_column": "dt", "control": "from ${V}.loads"},
        {"name": "f", "external_dag_id": "load_${V}", "external_schedule": "@daily"},
    ]
    mapped = Contract(asset={**ASSET, "store": store}, dependencies=dependencies, quality_gates=GATES)
    built = Contract(
        asset=Asset(**ASSET, store=store),
        dependencies=[Dependency(**each) for each in dependencies],
        quality_gates=GATES,
    )
    assert mapped == built
    assert "$" not in built.model_dump_json()
    assert (built.asset.store.ledger.kind, built.dependencies[2].asset.store.path) == ("s3", "s3://b/up")
    assert StoreSettings(path="${V_S3}").kind == "s3"
    assert AssetRef(id="a", partitioning="day", store="${V_S3}").store.kind == "s3"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("${V_UNSET:-in/dt={partition}}/x", "in/dt=2025-09-13/x"),
        ("${V_EMPTY:-${V_UNSET:-${V}}}/a", "x/a"),
        ("${V:-${V_UNSET}}/a", "x/a"),
        ("${V_UNSET:-}a${V}${V}", "axx"),
        ("$${V}/$${/$V", "${V}/${/$V"),
        # These are as release 0.1 read them.
        ("price${partition}/$${partition}", "price$2025-09-13/$$2025-09-13"),
        ("${start:%Y}/${end:%d}/${{V}}", "$2025/$14/${V}"),
    ],
)
def test_the_syntax(path, expected, env):
    env(V="x", V_EMPTY="")
    assert location(path) == expected


@pytest.mark.parametrize("path", ["${V", "${}", "${V-x}", "${V:?x}", "${ V }", "${1}", "${V:-{partition}"])
def test_what_is_nearly_a_variable_is_refused(path):
    with pytest.raises(ValidationError, match="is no variable"):
        location(path)


def test_a_value_may_not_bring_a_placeholder_or_a_password(env):
    env(V="in/{partition}", V_URL="s3://me:secret@bucket")
    with pytest.raises(ValidationError, match=r"V holds \{partition\}, but a value is plain text"):
        location("${V}")
    with pytest.raises(ValidationError, match="a password") as caught:
        location("${V_URL}/a")
    assert "secret" not in str(caught.value)
    with pytest.raises(ValidationError, match="limit of 100 variables"):
        location("${V_UNSET:-" * 2000 + "}" * 2000)


def test_a_value_stays_text_when_settings_are_stored_and_read_in_another_environment(monkeypatch):
    draw = random.Random(13)
    pieces = ["$", "{", "}", "${V}", "${V_OTHER}", "$${", ":-", "a", ": ", " - ", "#", "'", '"', "[", "\\1", "é"]
    for _ in range(200):
        value = "".join(draw.choices(pieces, k=draw.randint(1, 6)))
        monkeypatch.setenv("V", value)
        written = [
            {"name": "a", "path": "/in/${V}/{partition}", "marker": "_OK"},
            {"name": "b", "asset": {"id": "b", "partitioning": "day", "store": "/${V}"}},
            {"name": "c", "conn_id": "${V}", "table": "${V}", "partition_column": "d", "condition": "row_count > 1"},
        ]
        given = [Dependency(**each) for each in written] if draw.random() < 0.5 else written
        contract = Contract(asset={**ASSET, "store": "s"}, dependencies=given, quality_gates=GATES)
        monkeypatch.setenv("V", "another")
        needs = InputRequirements.of(contract)
        again = InputRequirements.model_validate(needs.model_dump(mode="json", exclude_defaults=True))
        files, published, rows = again.dependencies
        days = again.partitioning
        assert files.location_of(days.parse("2025-09-13"), days) == f"/in/{value}/2025-09-13"
        assert (published.asset.store.path, rows.table, rows.conn_id) == (f"/{value}", value, value)
        origin = Origin(partitioning=days, dependency=rows)
        assert Origin.model_validate_json(origin.model_dump_json()) == origin


def test_a_control_query_takes_only_names(env):
    env(V="my-project.raw")
    kept = "select '${V_UNSET}', $${a}$$ /* ${V_UNSET} */ -- ${V_UNSET}\n"
    assert table(kept + "from `${V}.loads`").control == kept + "from `my-project.raw.loads`"
    for value in ("a b", "a;", "a--b", "a'", 'a"', ":partition"):
        env(V=value)
        with pytest.raises(ValidationError, match=r"control: the environment variable V is no name"):
            table("select * from ${V}")


def test_a_sensors_arguments_are_not_filled_in(env):
    """Jinja has rendered them, perhaps from a run's conf, which must not be able to read the worker's environment."""
    env(V="secret")
    with pytest.raises(ContractError, match=r"\$\{V\} is filled in only in a contract"):
        validated(Dependency, {"name": "a", "path": "s3://b/${V}/{partition}", "marker": "_OK"}, "wait")


def test_a_plug_ins_own_keys_are_filled_in_unless_it_keeps_them(env, monkeypatch):
    class Queue(SourcePlugin):
        kind = "queue"
        verbatim_keys: ClassVar = ("query",)

        hosts: tuple[str, ...]
        port: int
        path: str
        query: str

        def open(self, wiring):
            raise AssertionError("Loading opens nothing.")

    load = types._load
    monkeypatch.setattr(types, "_load", lambda group, name: Queue if name == "queue" else load(group, name))
    env(V="{x}", V_PORT="9")
    keys = {"name": "q", "type": "queue", "hosts": ["${V}"], "port": "${V_PORT}", "path": "${V}", "query": "${V}"}
    [queue] = Contract(asset={**ASSET, "store": os.curdir}, dependencies=[keys], quality_gates=GATES).dependencies
    assert (queue.hosts, queue.port, queue.path, queue.query) == (("{x}",), 9, "{x}", "${V}")
    assert Queue(**keys) == queue
