"""A publish in OpenLineage's terms. Only the OpenLineage provider's listener imports this module."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.generated import base_subset_dataset as subset
from openlineage.client.generated.data_quality_assertions_dataset import Assertion, DataQualityAssertionsDatasetFacet
from openlineage.client.generated.data_quality_metrics_dataset import DataQualityMetricsDatasetFacet
from openlineage.client.generated.dataset_version_dataset import DatasetVersionDatasetFacet
from openlineage.client.generated.output_statistics_output_dataset import OutputStatisticsOutputDatasetFacet

from airflow_readiness_provider.connections import connection, sql_hook
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.publishing.publish import Outcome
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.sql.names import table_named

Name = tuple[str, str]
"""A dataset's namespace and name, as other producers of lineage write them."""

_STATUSES = {"PASS": "pass", "WARN": "fail", "BLOCK": "fail", "UNKNOWN": "error", "SKIPPED": "skip"}


def lineage_of(contract: Contract, outcomes: Sequence[Outcome]) -> OperatorLineage[Any, Any]:
    dependencies = {each.name: each for each in contract.dependencies}
    read: dict[Name, list[Snapshot]] = {}
    for pin in (pin for outcome in outcomes for pin in outcome.pins):
        dependency = pin.origin.dependency if pin.origin else dependencies.get(pin.input)
        if dependency and dependency.has_rows:
            read.setdefault(_of_input(dependency), []).extend(pin.snapshots)
    inputs = [_input(name, list(dict.fromkeys(snapshots))) for name, snapshots in read.items()]
    return OperatorLineage(inputs=[*inputs], outputs=[_output(contract, [each for each in outcomes if each.version])])


def _input(name: Name, snapshots: Sequence[Snapshot]) -> InputDataset:
    versions = [(each.key, each.snapshot_id or each.version or each.fingerprint) for each in snapshots]
    facet = subset.InputSubsetInputDatasetFacet(_subset(versions))
    return InputDataset(*name, facets={"version": _version(versions)}, inputFacets={"subset": facet})


def _output(contract: Contract, built: Sequence[Outcome]) -> OutputDataset:
    """Only what went live has a version. The gates' results are given for rejected rows and shadows too."""
    gates = {each.name: each for each in contract.quality_gates.all}
    live = [each for each in built if each.status == "published"]
    facets: dict[str, Any] = {}
    written: dict[str, Any] = {}
    if built:
        assertions = [_assertion(check, gates.get(check.name), each) for each in built for check in each.checks]
        facets["dataQualityAssertions"] = DataQualityAssertionsDatasetFacet(assertions)
        facets["dataQualityMetrics"] = DataQualityMetricsDatasetFacet({}, sum(each.rows or 0 for each in built))
    if versions := [(each.partition, each.version or "") for each in live]:
        facets["version"] = _version(versions)
        written["subset"] = subset.OutputSubsetOutputDatasetFacet(_subset(versions))
        written["outputStatistics"] = OutputStatisticsOutputDatasetFacet(sum(each.rows or 0 for each in live))
    return OutputDataset(*_of_asset(contract.asset), facets=facets, outputFacets=written)


def _assertion(check: GateResult, gate: Gate | None, outcome: Outcome) -> Assertion:
    blocks = check.blocks if check.failed or gate is None else gate.on_failure == "block_publish"
    return Assertion(
        assertion=check.name,
        name=check.name,
        success=check.status == "PASS",
        status=_STATUSES[check.status],
        severity="error" if blocks else "warn",
        description=check.impact,
        expected=check.expected,
        actual=check.actual,
        params={"partition": outcome.partition, "dimension": check.dimension, "compared": check.compared},
    )


def _version(versions: Sequence[tuple[str, str]]) -> DatasetVersionDatasetFacet:
    """Partitions of several versions have a hash of them all."""
    distinct = {version for _, version in versions}
    return DatasetVersionDatasetFacet(distinct.pop() if len(distinct) == 1 else digest(versions))


def _subset(versions: Sequence[tuple[str, str]]) -> Any:
    return subset.PartitionSubsetCondition([subset.Partition({"version": each}, key) for key, each in versions])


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
    hook, found, table = sql_hook(conn_id), connection(conn_id), table_named(name)
    if (info := hook.get_openlineage_database_info(found)) is None:
        return f"{found.conn_type}://{found.host}", name
    parts = (table.catalog or info.database, table.db or hook.get_openlineage_default_schema(), table.name)
    return f"{info.scheme}://{info.authority}", ".".join(filter(None, parts))
