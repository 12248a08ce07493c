"""`asset_id:` finds the contract that `contract:` would name, from wherever it is loaded."""

import json
import os
import runpy
from collections import Counter

import pytest

from airflow_readiness_provider import Contract, build_dag, publish
from airflow_readiness_provider.contract import lookup
from airflow_readiness_provider.contract.catalog import Catalog, contracts_of
from airflow_readiness_provider.contract.documents import Document
from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.testing import run_contract
from tests.support.project import DAY, ORDERS, cli, orders

CONTRACT = """\
asset:
  id: {id}
  owner: data
  partitioning: day
  store: warehouse/{store}
  sql: select 1 as id
  columns:
    id: {{type: BIGINT}}
dependencies: {dependencies}
quality_gates: {{hard: [{{name: rows, expression: null_count(id) = 0}}]}}
"""


@pytest.fixture
def write(project):
    def write(path, asset_id, reads=None, **keys):
        dependencies = json.dumps([{"name": "source", "asset_id": reads, **keys}] if reads else [])
        store = os.path.basename(path).partition(".")[0]
        return project.write(path, CONTRACT.format(id=asset_id, store=store, dependencies=dependencies))

    return write


def found(contract):
    loaded = Contract.of(contract)
    return loaded.upstream(loaded.dependencies[0]).file


def refusal(path):
    with pytest.raises(ContractError) as raised:
        Contract.load(path)
    return str(raised.value)


def test_it_is_the_same_input_as_by_path(project):
    project.contract(name="orders", dependencies=[ORDERS], asset={"columns": {"id": "BIGINT", "amount": "DOUBLE"}})
    by_path = project.contract(name="a", dependencies=[{"name": "orders", "contract": "orders.yaml"}])
    by_id = project.contract(name="b", dependencies=[{"name": "orders", "asset_id": "mart.orders"}])
    # This is what a trigger, an XCom, the page and the ledger get.
    assert by_id.dependencies[0].model_dump() == by_path.dependencies[0].model_dump()
    assert build_dag(by_id).timetable == build_dag(by_path).timetable
    assert Catalog.load(project.root).downstream("mart.orders") == ["mart.a", "mart.b"]
    assert isinstance(run_contract(by_id.file, DAY, inputs={"orders": orders(1)}).rows[0]["amount"], float)

    assert cli("check", by_id.file, "-p", DAY).code == 1
    project.land(orders(2))
    assert [publish(project.root / f"{each}.yaml", DAY).rows for each in ("orders", "a", "b")] == [2, 2, 2]
    project.land(orders(3), version="v2")
    stale = {each["asset_id"] for each in cli("impact", project.root, "--json").lines}
    assert stale == {"mart.orders", "mart.a", "mart.b"}
    assert [each["asset_id"] for each in cli("recompute", by_id.file, "--json").lines] == ["mart.orders", "mart.b"]


@pytest.mark.parametrize(
    ("root", "sign"),
    [
        ("repo", ".git/HEAD"),
        ("repo", "pyproject.toml"),
        ("repo", ".airflowignore"),
        ("dags", None),
        ("repo", "AIRFLOW__CORE__DAGS_FOLDER"),
        ("repo", "AIRFLOW__READINESS__CONTRACTS_FOLDER"),
        ("repo", "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"),
        ("bundles/main/versions/abc", None),
        ("bundles/main/tracking_repo", None),
        ("bundles/main", None),
    ],
)
def test_a_sibling_team_is_found_and_nothing_beyond_the_project(project, write, monkeypatch, root, sign):
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH", str(project.root / "bundles"))
    if sign and sign.startswith("AIRFLOW"):
        value = str(project.root / root)
        monkeypatch.setenv(sign, json.dumps([{"kwargs": {"path": value}}]) if sign.endswith("LIST") else value)
    elif sign:
        project.write(f"{root}/{sign}", "")
    upstream = write(f"{root}/shop/contracts/orders.yaml", "mart.orders")
    write(f"{root}2/orders.yaml", "mart.orders")
    write(f"{root}2/other.yaml", "mart.other")
    project.write(f"{root}/finance/pyproject.toml", "")
    start = str(project.root / root / "finance")
    assert lookup.find_contract("mart.orders", start).path == upstream
    with pytest.raises(ContractError, match=f"no contract in {project.root / root}.* publishes 'mart.other'"):
        lookup.find_contract("mart.other", start)


def test_without_a_project_the_folder_that_was_given_serves_for_the_whole_chain(project, write, monkeypatch):
    first, second = write("all/a/x.yaml", "a"), write("all/b/x.yaml", "b", reads="a")
    third = write("all/c/x.yaml", "c", reads="b")
    assert "no contract in" in refusal(third)
    last = Catalog.load(project.root / "all").whole().contracts["c"]
    assert [each.file for each in Catalog.of([last]).upstream_first()] == [str(first), str(second), str(third)]
    assert len(contracts_of([third.parent, second.parent, first.parent])) == 3
    monkeypatch.chdir(project.root / "all")
    assert found("c/x.yaml") == str(second)


def test_the_own_project_comes_before_the_pages_checkout(project, write, monkeypatch):
    monkeypatch.setenv("AIRFLOW__READINESS__CONTRACTS_FOLDER", str(project.root / "page"))
    own, only = write("own/below/a.yaml", "a"), write("page/b.yaml", "b")
    write("page/a.yaml", "a")
    assert found(write("own/x.yaml", "x", reads="a")) == str(own)
    assert found(write("own/y.yaml", "y", reads="b")) == str(only)
    own.write_text(own.read_text() + "  : [")
    assert f"{own}:11: this is not valid YAML" in refusal(project.root / "own/x.yaml")


def test_a_home_folder_and_a_huge_one_are_not_searched(project, write, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    monkeypatch.chdir(project.root)
    project.write(".git/HEAD", "")
    write("other/a.yaml", "a")
    for path in ("x.yaml", "own/x.yaml"):
        assert "no contract in" in refusal(write(path, "x", reads="a"))

    monkeypatch.setattr(lookup, "MAX_FOLDERS", 2)
    write("dags/far/away/a.yaml", "a")
    reader = write("dags/own/x.yaml", "x", reads="a")
    assert "dags was passed over, as it has more than 2 folders" in refusal(reader)
    assert str(write("dags/own/a.yaml", "a")) == found(reader)


def test_a_contract_in_python_looks_around_its_code_and_then_in_the_working_directory(project, write, monkeypatch):
    beside, _ = write("dags/shop/a.yaml", "a"), write("elsewhere/a.yaml", "a")
    monkeypatch.chdir(write("elsewhere/b.yaml", "b").parent)
    code = """if True:
        from airflow_readiness_provider import Contract, Dependency
        contract = Contract(
            asset={"id": "x", "owner": "o", "partitioning": "day", "store": "x"},
            dependencies=[
                Dependency(name="a", asset_id="a"),
                {"name": "b", "asset_id": "b"},
                {"name": "past", "asset_id": "x", "offset": -1},
            ],
            quality_gates={"hard": [{"name": "g", "expression": "null_count(id) = 0"}]},
        )"""
    contract = runpy.run_path(str(project.write("dags/finance/dag.py", code)))["contract"]
    a, b, past = map(contract.upstream, contract.dependencies)
    assert (a.file, b.file, past) == (str(beside), str(project.root / "elsewhere/b.yaml"), contract)
    again = Contract(asset=contract.asset, dependencies=contract.dependencies, quality_gates=contract.quality_gates)
    assert again.dependencies == contract.dependencies


def test_an_asset_may_name_itself_for_its_earlier_partitions(write):
    contract = Contract.load(write("a.yaml", "a", reads="a", offset=-1))
    assert contract.dependencies[0].published_asset == contract.asset.ref
    assert "Add 'offset: -1'" in refusal(write("a.yaml", "a", reads="a"))


@pytest.mark.parametrize(
    "spelling", ["'mart.a'", '"mart\\x2ea"', "&name mart.a", ">-\n    mart.a", "# old: x\n    mart.a", "!!str mart.a"]
)
def test_an_id_is_found_however_yaml_spells_it(write, spelling):
    assert str(write("a.yaml", spelling)) == found(write("x.yaml", "x", reads="mart.a"))


def test_what_is_unrelated_does_no_harm(project, write):
    upstream = write("a.yaml", "mart.a")
    project.write("broken.yaml", "asset: [\n")
    project.write("binary.yaml", b"asset:\n  id: \xff\xfe")
    write("invalid.yaml", "mart.ab", reads="gone")
    project.write("reader.yaml", "asset: {id: r}\ndependencies: [{asset: {id: mart.a}}]")
    project.write("env/pyvenv.cfg", "")
    for copy in ("env/a.yaml", "node_modules/a.yaml", ".trash/a.yaml", "landing/dt=1/a.yaml"):
        write(copy, "mart.a")
    (project.root / "link.yaml").symlink_to(upstream)
    (project.root / "gone.yaml").symlink_to("nowhere")
    assert found(write("x.yaml", "x", reads="mart.a")) == str(upstream)


def test_refusals_name_the_place_and_the_fix(project, write):
    first = write("one/orders.yaml", "mart.orders")
    for wrong in ("mart.ordres", "MART.ORDERS", "warehouse_of_the_shop.orders"):
        message = refusal(write("x.yaml", "x", reads=wrong))
        assert "x.yaml:9: dependencies[0].asset_id: no contract in" in message
        assert "Did you mean 'mart.orders'?" in message
    assert "Remove one" in refusal(write("x.yaml", "x", reads="mart.orders", contract="one/orders.yaml"))
    reader = write("x.yaml", "x", reads="mart.orders")
    assert found(reader) == str(first)
    second = write("two/orders.yaml", "mart.orders")
    assert f"{first} and {second} both publish mart.orders" in refusal(reader)


def test_many_contracts_are_scanned_once_and_only_the_one_that_is_named_is_parsed(project, write, monkeypatch):
    files = [write(f"c{index}.yaml", f"mart.c{index}", reads=index and "mart.c0") for index in range(60)]
    calls, read, scan = Counter(), Document.read, lookup.contract_files
    monkeypatch.setattr(Document, "read", lambda path: calls.update(["read"]) or read(path))
    monkeypatch.setattr(lookup, "contract_files", lambda *given: calls.update(["scan"]) or scan(*given))
    monkeypatch.setattr(lookup, "KEPT_SECONDS", 3600)
    for file in files[1:]:
        Contract.load(file)
    assert calls == {"scan": 1, "read": 2 * 59}
    # A kept scan hides neither a new file nor a moved one.
    assert str(write("new.yaml", "new")) == found(write("x.yaml", "x", reads="new"))
    assert str(files[0].rename(project.root / "moved.yaml")) == found(files[1])
