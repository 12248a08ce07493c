"""A publish in OpenLineage's terms. Only the OpenLineage provider's listener imports this module."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import attrs
from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.generated.base import InputDatasetFacet
from openlineage.client.generated.data_quality_assertions_dataset import Assertion, DataQualityAssertionsDatasetFacet
from openlineage.client.generated.data_quality_metrics_input_dataset import DataQualityMetricsInputDatasetFacet
from openlineage.client.generated.dataset_version_dataset import DatasetVersionDatasetFacet
from openlineage.client.generated.output_statistics_output_dataset import OutputStatisticsOutputDatasetFacet

from airflow_readiness_provider.connections import connection
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.sql.drivers import hook_of
from airflow_readiness_provider.sql.names import table_named

Name = tuple[str, str]
"""A dataset's namespace and name, as other producers of lineage write them."""

_STATUSES = {"PASS": "pass", "WARN": "fail", "BLOCK": "fail", "UNKNOWN": "error", "SKIPPED": "skip"}
# Older clients lack these facets.
_SUBSETS = "openlineage.client.generated.base_subset_dataset"
subset = import_module(_SUBSETS) if find_spec(_SUBSETS) else None


def lineage_of(contract: Contract, outcomes: Sequence[Outcome]) -> OperatorLineage[Any, Any]:
    dependencies = {each.name: each for each in contract.dependencies}
    read: dict[Name, list[Snapshot]] = {}
    for pin in (pin for outcome in outcomes for pin in outcome.pins):
        dependency = pin.origin.dependency if pin.origin else dependencies.get(pin.input)
        if dependency and dependency.has_rows:
            read.setdefault(_of_input(dependency), []).extend(pin.snapshots)
    inputs = [_input(name, list(dict.fromkeys(snapshots))) for name, snapshots in read.items()]
    built = [each for each in outcomes if each.version]
    if built:
        inputs += _unpinned(contract, inputs)
        _add_results(inputs, contract, built)
    return OperatorLineage(inputs=[*inputs], outputs=[_output(contract, built)])


def _input(name: Name, snapshots: Sequence[Snapshot]) -> InputDataset:
    versions = [(each.key, each.snapshot_id or each.version or each.fingerprint) for each in snapshots]
    read = {"subset": subset.InputSubsetInputDatasetFacet(_subset(subset, versions))} if subset else {}
    return InputDataset(*name, facets={"version": _version(versions)}, inputFacets=read)


@attrs.define
class UnpinnedDatasetFacet(InputDatasetFacet):
    """Native SQL read the dataset as it was at that moment. Nothing proved it complete, and no version is known."""

    pinned: bool = False


def _unpinned(contract: Contract, pinned: Sequence[InputDataset]) -> list[InputDataset]:
    """A dataset that is pinned as an input, and also read by its own name, is listed once, as unpinned too."""
    conn_id = contract.asset.store.address.conn_id
    added: list[InputDataset] = []
    for table in contract.unpinned_tables:
        name = _of_path(table) if contract.asset.native_engine == "duckdb" else _of_table(conn_id or "", table)
        dataset = next((each for each in (*pinned, *added) if (each.namespace, each.name) == name), None)
        if dataset is None:
            added.append(dataset := InputDataset(*name))
        dataset.inputFacets = (dataset.inputFacets or {}) | {"readiness_unpinned": UnpinnedDatasetFacet()}
    return added


def _add_results(inputs: list[InputDataset], contract: Contract, built: Sequence[Outcome]) -> None:
    """OpenLineage keeps the results of tests on the input that was tested, so the asset becomes one of the inputs."""
    gates = {each.name: each for each in contract.quality_gates.all}
    assertions = [_assertion(check, gates.get(check.name), each) for each in built for check in each.checks]
    rows = sum(each.rows or 0 for each in built)
    name = _of_asset(contract.asset)
    # An asset that reads its own past is there already.
    tested = next((each for each in inputs if (each.namespace, each.name) == name), None)
    if tested is None:
        inputs.append(tested := InputDataset(*name))
    tested.inputFacets = (tested.inputFacets or {}) | {
        "dataQualityAssertions": DataQualityAssertionsDatasetFacet(assertions),
        "dataQualityMetrics": DataQualityMetricsInputDatasetFacet(columnMetrics={}, rowCount=rows),
    }


def _output(contract: Contract, built: Sequence[Outcome]) -> OutputDataset:
    """Only what went live has a version."""
    live = [each for each in built if each.status == "published"]
    facets: dict[str, Any] = {}
    written: dict[str, Any] = {}
    if versions := [(each.partition, each.version or "") for each in live]:
        facets["version"] = _version(versions)
        written["outputStatistics"] = OutputStatisticsOutputDatasetFacet(sum(each.rows or 0 for each in live))
        if subset:
            written["subset"] = subset.OutputSubsetOutputDatasetFacet(_subset(subset, versions))
    return OutputDataset(*_of_asset(contract.asset), facets=facets, outputFacets=written)


def _assertion(check: GateResult, gate: Gate | None, outcome: Outcome) -> Assertion:
    """With as many of the fields as the installed client has."""
    blocks = check.blocks if check.failed or gate is None else gate.on_failure == "block_publish"
    fields: dict[str, Any] = {
        "assertion": check.name,
        "name": check.name,
        "success": check.status == "PASS",
        "status": _STATUSES[check.status],
        "severity": "error" if blocks else "warn",
        "description": check.impact,
        "expected": check.expected,
        "actual": check.actual,
        "params": {"partition": outcome.partition, "dimension": check.dimension, "compared": check.compared},
    }
    return Assertion(**{name: value for name, value in fields.items() if name in attrs.fields_dict(Assertion)})


def _version(versions: Sequence[tuple[str, str]]) -> DatasetVersionDatasetFacet:
    """Partitions of several versions have a hash of them all."""
    distinct = {version for _, version in versions}
    return DatasetVersionDatasetFacet(distinct.pop() if len(distinct) == 1 else digest(versions))


def _subset(module: Any, versions: Sequence[tuple[str, str]]) -> Any:
    return module.PartitionSubsetCondition([module.Partition({"version": each}, key) for key, each in versions])


def _of_input(dependency: Dependency) -> Name:
    if dependency.published_asset:
        return _of_asset(dependency.published_asset)
    return _of_address(dependency.address) or (dependency.kind, dependency.subject)


def _of_asset(asset: AssetRef) -> Name:
    return _of_address(asset.store.address) or (asset.store.kind, asset.id)


def _of_address(address: Address) -> Name | None:
    if address.table:
        return _of_table(address.conn_id or "", address.table)
    return None if address.path is None else _of_path(address.path)


def _of_path(location: str) -> Name:
    if "://" not in location:
        return "file", location.rstrip("/")
    url = urlsplit(location)
    return f"{'s3' if url.scheme in ('s3a', 's3n') else url.scheme}://{url.netloc}", url.path.strip("/") or "/"


def _of_table(conn_id: str, name: str) -> Name:
    hook, found, table = hook_of(conn_id), connection(conn_id), table_named(name)
    if (info := hook.get_openlineage_database_info(found)) is None:
        return f"{found.conn_type}://{found.host}", name
    parts = (table.catalog or info.database, table.db or hook.get_openlineage_default_schema(), table.name)
    return f"{info.scheme}://{info.authority}", ".".join(filter(None, parts))
