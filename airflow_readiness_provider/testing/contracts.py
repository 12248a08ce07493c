"""`run_contract`: a real publish of given rows, into a folder that is thrown away."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.backends.folder import FolderSettings
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.gates import Gate
from airflow_readiness_provider.contract.variables import standing_in
from airflow_readiness_provider.engine.scratch import scratch_folder
from airflow_readiness_provider.errors import InputError, UsageError
from airflow_readiness_provider.expressions.parse import parse_rule
from airflow_readiness_provider.expressions.terms import STAGED
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.ledger.ports import Store
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.readiness.ports import Source
from airflow_readiness_provider.schema.formats import FileFormat
from airflow_readiness_provider.schema.rows import BuiltRows, FrameRows, Rows
from airflow_readiness_provider.sources.published import PublishedSource
from airflow_readiness_provider.sources.results import ResultsLike, outside_results
from airflow_readiness_provider.testing.given import GivenSource, RowsLike, local_files
from airflow_readiness_provider.testing.result import ContractResult

Inputs = Mapping[str, RowsLike]
Build = Callable[..., object]


def run_contract(
    contract: ContractLike,
    partition: str | date = "all",
    *,
    inputs: Inputs | None = None,
    rows: RowsLike | Build | None = None,
    history: Mapping[str, RowsLike | Inputs] | Mapping[date, RowsLike | Inputs] | None = None,
    results: ResultsLike | Sequence[ResultsLike] = (),
) -> ContractResult:
    """Build and gate one partition from given rows, with no connection, no store and no environment variables.

    >>> run_contract("orders.yaml", "2025-09-13", inputs={"orders": [{"id": 1}]}).status
    'published'

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: its key; `all` is that of an asset without a grain
    :param inputs: by name, the rows of each input's whole window: a list of dicts, a frame, or a local file's path
    :param rows: in place of the contract's `sql`: such rows, or a function as for `@task.publish`
    :param history: by key, earlier partitions: the rows that were published, or a dict of the inputs that built them
    :param results: other engines' results, as paths, parsed results or callables
    """
    with standing_in(), scratch_folder() as folder:
        local = _made_local(Contract.of(contract), str(folder))
        partitioning = local.asset.partitioning
        wanted = partitioning.parse(str(partition))
        earlier = {partitioning.parse(str(key)): given for key, given in (history or {}).items()}
        for each in sorted(earlier):
            if partitioning.partitioned and each >= wanted:
                raise UsageError(f"history has {each}, which is not before {wanted}. Give earlier partitions only.")
            _publish_earlier(local, each, earlier[each], rows if callable(rows) else None)
        return _run(local, wanted, inputs or {}, rows, results)


def _made_local(contract: Contract, folder: str) -> Contract:
    """The contract with its store in `folder`, and without callbacks."""
    asset = contract.asset.model_copy(
        update={"store": FolderSettings.model_validate({"path": folder}), "on_publish": ()}
    )
    return contract.model_copy(update={"asset": asset})


@dataclass(frozen=True)
class _Adapters:
    """Opens nothing but the throw-away store, which also serves the asset's own earlier partitions."""

    asset: AssetRef
    given: Mapping[str, Source]

    def store(self, asset: AssetRef) -> Store:
        return Wiring().store(self.asset)

    def source(self, dependency: Dependency) -> Source:
        return self.given.get(dependency.name) or PublishedSource(self.asset, self.store(self.asset))


def _run(
    contract: Contract,
    partition: Partition,
    inputs: Inputs,
    rows: RowsLike | Build | None,
    results: ResultsLike | Sequence[ResultsLike] = (),
) -> ContractResult:
    _check_names(contract, inputs)
    asset, tables = contract.asset, tuple(each for each in contract.dependencies if each.has_rows)
    given = {each.name: _source(contract, each, inputs[each.name]) for each in tables if each.name in inputs}
    author = Author(actor="test", run_id="run_contract")
    context = AssetContext(contract.model_copy(update={"dependencies": tables}), _Adapters(asset, given), author)
    request = Request(_rows(contract, partition, rows), results=outside_results(results, partition, asset, Wiring()))
    outcome = publish(context, partition, request)
    entry = context.log(partition).describing(outcome.version) if outcome.version else None
    if entry is None:
        raise UsageError(
            f"{asset.id} reads its own earlier partitions: {outcome.message}. Give them in history=, or in inputs=."
        )
    aside = context.store.read(entry, quarantined=True).read_all().to_pylist() if outcome.quarantined else []
    return ContractResult(outcome, context.store.read(entry).read_all(), aside)


def _check_names(contract: Contract, inputs: Inputs) -> None:
    names = [each.name for each in contract.dependencies if each.has_rows]
    for name in inputs:
        if name in names:
            continue
        if any(each.name == name for each in contract.dependencies):
            raise UsageError(f"Input '{name}' has no rows, and is taken as ready. Remove it from inputs=.")
        raise UsageError(f"{contract.asset.id} has no input '{name}'. {suggest(name, names)}")
    for each in contract.dependencies:
        if each.has_rows and each.name not in inputs and not contract.is_own(each):
            raise UsageError(f"No rows are given for input '{each.name}'. Add it to inputs=, as [] if it is empty.")


def _source(contract: Contract, dependency: Dependency, rows: RowsLike) -> GivenSource:
    options = getattr(dependency, "format", None)
    if not isinstance(options, FileFormat):
        upstream = contract.upstream(dependency)
        options = FileFormat(types=upstream.asset.declared_types if upstream else dependency.declared_types)
    zone = contract.asset.partitioning.timezone
    return GivenSource.of(dependency.name, rows, options, zone, dependency.time_column)


def _rows(contract: Contract, partition: Partition, rows: RowsLike | Build | None) -> Rows | None:
    asset = contract.asset
    if callable(rows):
        return BuiltRows(lambda tables: _call(rows, {**tables, "inputs": tables, "partition": partition}))
    if rows is None and asset.sql is None:
        raise UsageError(f"{asset.id} has no sql. Pass rows=, with the rows or the function that builds them.")
    if rows is None:
        return None
    if isinstance(rows, str | os.PathLike):
        return local_files(rows, FileFormat())
    if isinstance(rows, Sequence | Mapping):
        options = FileFormat(types=asset.declared_types)
        return GivenSource.of("rows", rows, options, asset.partitioning.timezone, None).given
    return FrameRows(rows)


def _call(build: Build, known: Mapping[str, Any]) -> object:
    """Fill the function's parameters by name. One that `@task.publish` has wrapped is called itself."""
    function = getattr(build, "function", build)
    parameters = inspect.signature(function).parameters
    for name, each in parameters.items():
        if (
            name not in known
            and each.default is each.empty
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ):
            raise UsageError(
                f"Nothing fills the parameter '{name}' of the function. {suggest(name, known)} "
                "Bind any other with functools.partial."
            )
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return function(**{name: each for name, each in known.items() if takes_all or name in parameters})


def _publish_earlier(contract: Contract, partition: Partition, given: RowsLike | Inputs, build: Build | None) -> None:
    try:
        if isinstance(given, Mapping):
            result = _run(_observing(contract, with_inputs=True), partition, given, build)
        else:
            result = _run(_observing(contract, with_inputs=False), partition, {}, given)
    except UsageError as error:
        raise type(error)(f"history {partition}: {error}") from None
    if result.status != "published":
        raise InputError(f"history {partition} could not have been published. Correct its rows.\n{result}")


def _observing(contract: Contract, *, with_inputs: bool) -> Contract:
    """The contract for an earlier partition. Its gates leave their measurements, and block nothing."""
    gates = [each for each in contract.quality_gates.all if each.expression]
    if not with_inputs:
        gates = [each for each in gates if not _reads_inputs(contract, each)]
    observing = tuple(
        each if with_inputs and each.on_failure == "quarantine" else each.model_copy(update={"on_failure": "observe"})
        for each in gates
    )
    changes = {"quality_gates": contract.quality_gates.model_copy(update={"hard": observing, "soft": ()})}
    if with_inputs:
        return contract.model_copy(update=changes)
    asset = contract.asset.model_copy(update={"sql": None})
    return contract.model_copy(update={**changes, "asset": asset, "dependencies": ()})


def _reads_inputs(contract: Contract, gate: Gate) -> bool:
    terms = parse_rule(gate.expression or "", contract.scope).terms
    return any(term.table != STAGED or term.other not in (None, STAGED) for term in terms)
