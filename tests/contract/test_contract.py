import subprocess
import sys

import pytest
from pydantic import ValidationError

from airflow_readiness_provider import Contract, Dependency, Gate, Partitioning
from airflow_readiness_provider.errors import ContractError
from demo.landing import CONTRACTS

YAML = """\
asset:
  id: mart.orders
  owner: sales
  partitioning: {grain: day, timezone: Europe/Berlin}
  store: warehouse
  sql: select * from orders
dependencies:
  - name: orders
    path: landing/dt={partition}
    manifest: _manifest.json
quality_gates:
  hard:
    - name: has_id
      expression: null_count(id) = 0
"""


def load(project, text):
    return Contract.load(project.write("orders.yaml", text))


def test_yaml_and_python_give_the_same_contract(project, monkeypatch):
    monkeypatch.chdir(project.root)
    berlin = Partitioning(grain="day", timezone="Europe/Berlin")
    built = Contract(
        asset={
            "id": "mart.orders",
            "owner": "sales",
            "partitioning": berlin,
            "store": "warehouse",
            "sql": "select * from orders",
        },
        dependencies=[Dependency(name="orders", path="landing/dt={partition}", manifest="_manifest.json")],
        quality_gates={"hard": [Gate(name="has_id", expression="null_count(id) = 0")]},
    )
    assert built.model_dump() == load(project, YAML).model_dump()
    assert built.asset.store.path == str(project.root / "warehouse")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  owner:", "  ownr:", r"orders.yaml:3: asset.ownr: unknown key 'ownr'. Did you mean 'owner'\?"),
        ("  owner: sales\n", "", r":1: asset.owner: this key is required"),
        ("Europe/Berlin", "Europe/Berln", r":4: asset.partitioning.timezone: .*Did you mean 'Europe/Berlin'"),
        ("grain: day", "grain: daily", r":4: .*Did you mean 'day'"),
        ("from orders", "from order_lines", r":6: asset.sql: it reads 'order_lines'.*Did you mean 'orders'"),
        ("from orders", "from read_csv('x.csv')", r":6: asset.sql: .*not one of its inputs"),
        ("select * from orders", "drop table orders", r":6: asset.sql: it must be a SELECT"),
        ("{partition}", "{partiton}", r":9: dependencies\[0\].path: .*Did you mean 'partition'"),
        ("    manifest: _manifest.json\n", "", r":8: dependencies\[0\]: give a proof"),
        ("_manifest.json", "m.json\n    on_late: partial", r":11: .*needs 'min_share'"),
        ("_manifest.json", "m.json\n    on_late: previous", r":8: .*needs 'max_age'"),
        ("_manifest.json", "m.json\n    partitioning: {grain: day}", r":8: .*stick out"),
        ("/dt={partition}\n    manifest: _manifest.json", "\n    marker: _SUCCESS", r":8: .*no placeholder"),
        ("null_count(id)", "nul_count(id)", r":14: quality_gates.hard\[0\].expression: .*Did you mean 'null_count'"),
        ("  store: warehouse", "  store: warehouse\n  sla: 8", r":6: asset.sla: '8' is not a duration"),
        ("  store: warehouse", "  store: a\n  store: b", r":6: 'store' is also given on line 5"),
        ("  store:", "\tstore:", r":5: this is not valid YAML"),
        ("mart.orders", "[" * 500, "nests deeper than the limit"),
        ("mart.orders", "x" * 1_000_001, "larger than the limit"),
        (YAML, "- a list", "is no contract"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_reported_with_its_place_and_fix(project, old, new, message):
    with pytest.raises(ContractError, match=message):
        load(project, YAML.replace(old, new))


def test_all_mistakes_in_gates_are_reported_at_once(project):
    with pytest.raises(ContractError) as caught:
        project.contract("1 = 1", "amount > 0", "row_count > 0")
    assert len(str(caught.value).splitlines()) == 2


def test_a_mistake_in_python_names_its_fix_too():
    with pytest.raises(ValidationError, match="Did you mean 'marker'"):
        Dependency(name="x", path="{partition}", markr="_SUCCESS")


def test_aliases_cannot_blow_a_contract_up(project):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(ContractError, match="expands past the limit"):
        load(project, "\n".join(["l0: &l0 [x]", *levels]))


def test_a_file_as_windows_saves_it_is_the_same_contract(project):
    saved = b"\xef\xbb\xbf" + YAML.replace("grain: day", "grain: Day").replace("\n", "\r\n").encode()
    assert load(project, saved).model_dump() == load(project, YAML).model_dump()


def test_a_missing_upstream_contract_is_named_at_its_line(project):
    with pytest.raises(ContractError, match=r"dependencies\[0\].contract: Cannot read the contract .*gone.yaml"):
        project.contract(dependencies=[{"name": "x", "contract": "gone.yaml"}])


def test_braces_in_the_contracts_own_folder_are_not_placeholders(project):
    contract = Contract.load(project.write("{odd}/orders.yaml", YAML))
    partitioning = contract.asset.partitioning
    location = contract.dependencies[0].location_of(partitioning.parse("2025-09-13"), partitioning)
    assert location == f"{project.root}/{{odd}}/landing/dt=2025-09-13"


def test_the_rule_version_follows_the_rules_and_not_their_wording(project):
    version = project.contract("row_count > 1").rule_version
    assert project.contract({"expression": "row_count > 1", "impact": "Reports."}).rule_version == version
    assert project.contract("row_count > 2").rule_version != version


def test_loading_imports_no_engine():
    code = f"""
import sys
from airflow_readiness_provider import Contract
Contract.load({str(CONTRACTS / "flights_daily.yaml")!r})
print([name for name in ("duckdb", "pyarrow", "airflow", "boto3") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
