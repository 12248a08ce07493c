"""A contract that is described and restored is the same contract, and a reloaded folder keeps what has not changed."""

from pathlib import Path

import pytest

from airflow_readiness_provider import Contract
from airflow_readiness_provider.contract import reloading
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.contract.descriptions import Description, describe
from airflow_readiness_provider.contract.reloading import FolderLoader
from airflow_readiness_provider.errors import ContractError
from tests.support.project import ORDERS, Project, gates

ASSET = {"id": "a", "owner": "data", "partitioning": {"grain": "hour", "timezone": "Asia/Kolkata"}, "store": "/w/a"}
STORES = [
    "${ROOT}/$${KEPT}",
    {"path": "s3://lake/a", "conn_id": "lake", "delta": True},
    {"path": "s3://lake/a", "glue": {"database": "d", "table": "t"}},
    {"path": "a", "iceberg": {"catalog": "lake", "table": "n.t"}},
    {"conn_id": "c", "table": "n.t", "mode": "table"},
    {"conn_id": "c", "table": "n.t", "ledger": "ledgers/a"},
]


def restored(contract):
    return Description.model_validate_json(describe([contract], repr)[0].model_dump_json()).restore()


def assert_same(copy, contract):
    assert (copy.model_dump_json(), copy.rule_version) == (contract.model_dump_json(), contract.rule_version)
    assert (copy.asset.store, copy.file) == (contract.asset.store, contract.file)
    assert list(map(type, copy.dependencies)) == list(map(type, contract.dependencies))


@pytest.mark.parametrize("store", STORES, ids=str)
def test_it_is_the_same_under_another_environment(store, monkeypatch, tmp_path):
    monkeypatch.setenv("ROOT", "/first")
    columns = {"z": "BIGINT", "a": {"type": "VARCHAR", "sensitive": True}}
    contract = Contract(
        asset=ASSET | {"store": store, "columns": columns, "calendar": {"sale": ["2025-11-28"]}, "sla": "1d2h"},
        fallback={},
        dependencies=[
            {"name": "f", "path": "${ROOT}/$${{KEPT}}/{partition}", "marker": "m", "format": {"types": {"a": "INT"}}},
            {"name": "t", "conn_id": "c", "table": "t", "partition_column": "dt", "condition": "row_count > 0"},
            {"name": "own", "asset_id": "a", "offset": -1},
        ],
        quality_gates={"hard": gates("null_rate(z) < tolerances.low"), "tolerances": {"low": "0.010"}},
    )
    monkeypatch.setenv("ROOT", "/second")
    monkeypatch.setenv("AIRFLOW__READINESS__STORE_ROOT", str(tmp_path))
    assert_same(restored(contract), contract)


def test_the_example_contracts_are_the_same():
    contracts = Catalog.load(Path(__file__).parents[2] / "dags").contracts
    assert contracts
    for contract in contracts.values():
        assert_same(restored(contract), contract)


def test_callbacks_keep_their_names_and_cannot_run():
    callbacks = ["builtins:print", lambda swap: None, lambda swap: None]
    contract = Contract(asset=ASSET | {"on_publish": callbacks}, quality_gates={"hard": gates("row_count > 1")})
    copy = restored(contract)
    assert list(copy.asset.callbacks) == list(contract.asset.callbacks)
    with pytest.raises(ContractError, match="runs only where"):
        copy.asset.callbacks["builtins:print"](None)


def test_an_upstream_file_is_followed_only_where_it_exists(project):
    upstream = project.contract(name="raw")
    copy = restored(project.contract(dependencies=[{"name": "raw", "asset_id": "mart.raw"}]))
    assert copy.upstream(copy.dependencies[0]) == upstream
    Path(upstream.file).unlink()
    assert copy.upstream(copy.dependencies[0]) is None


def test_a_reload_parses_what_changed_and_what_reads_it(tmp_path, monkeypatch):
    inside, outside = Project(tmp_path / "in"), Project(tmp_path / "out")
    inside.root.mkdir()
    outside.root.mkdir()
    inside.contract(name="raw")
    inside.contract(name="apart", dependencies=[ORDERS])
    inside.contract(name="by_id", dependencies=[{"name": "raw", "asset_id": "mart.raw"}])
    inside.contract(name="by_path", dependencies=[{"name": "far", "contract": outside.contract(name="far").file}])
    loader, parsed, load = FolderLoader(str(inside.root)), [], reloading.load_in
    last = loader.load()
    monkeypatch.setattr(reloading, "load_in", lambda folder, path: parsed.append(path.stem) or load(folder, path))

    def reload():
        """The files that were parsed, and the contracts that are new objects."""
        nonlocal last
        parsed.clear()
        before, last = last, loader.load()
        assert last == Catalog.load(inside.root)
        return sorted(parsed), [
            name[5:] for name, each in last.contracts.items() if before.contracts.get(name) is not each
        ]

    assert reload() == ([], [])
    inside.contract("row_count > 5", name="raw")
    assert reload() == (["by_id", "raw"], ["raw"])
    outside.contract(name="far", asset={"store": "moved"})
    assert reload() == (["by_path"], ["by_path"])
    twin = inside.contract(name="twin", asset={"id": "mart.raw"})
    assert (reload(), len(last.errors)) == ((["by_id", "twin"], []), 2)
    assert reload() == ([], [])
    Path(twin.file).unlink()
    assert reload() == (["by_id"], ["by_id"])
    inside.contract(name="apart", dependencies=[ORDERS], asset={"on_publish": "team:refresh"})
    assert reload() == (["apart"], ["apart"])
