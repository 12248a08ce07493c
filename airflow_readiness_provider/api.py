"""The Python entry points, for notebooks, services and scripts. On local files they do not load Airflow."""

import getpass
import uuid
from collections.abc import Sequence
from datetime import date

from airflow_readiness_provider.assets import status as statuses
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.status import Served, Status
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.errors import UnavailableError
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.publishing.publish import Request
from airflow_readiness_provider.publishing.stage import Staged
from airflow_readiness_provider.readiness.reports import Report
from airflow_readiness_provider.schema.rows import FrameRows, Rows
from airflow_readiness_provider.sources.results import ResultsLike, outside_results
from airflow_readiness_provider.sources.rows import Frame, RowSource, SourceLike, source_rows


def open_asset(contract: ContractLike) -> AssetContext:
    """A contract with its adapters, acting as the user of this process."""
    try:
        actor = getpass.getuser()
    except (KeyError, OSError):
        actor = "unknown"
    return AssetContext(Contract.of(contract), Wiring(), Author(actor=actor, run_id=f"direct__{uuid.uuid4().hex[:12]}"))


def _open(contract: ContractLike, partition: str | date) -> tuple[AssetContext, Partition]:
    context = open_asset(contract)
    return context, context.partition(str(partition))


def check(contract: ContractLike, partition: str | date = "all") -> Report:
    """Inspect the inputs that a partition needs, and give the verdict on each.

    >>> check("orders.yaml", "2025-09-13").ready
    True

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: its key; `all` is that of an asset without a grain
    """
    context, wanted = _open(contract, partition)
    return context.check_inputs(wanted)


def stage(contract: ContractLike, partition: str | date = "all", *, past_deadline: bool = False) -> Staged:
    """Pin the inputs, and make an empty place for a job of your own. Raises UnavailableError if they are not ready.

    >>> place = stage("orders.yaml", "2025-09-13")
    >>> place.location.endswith(f"{place.version}/job")
    True

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: its key; `all` is that of an asset without a grain
    :param past_deadline: apply `on_late` to the inputs that are not ready
    """
    context, wanted = _open(contract, partition)
    staged = publishing.stage(context, wanted, Request(past_deadline=past_deadline))
    if isinstance(staged, Outcome):
        raise UnavailableError(f"Nothing is staged for {wanted}, since its inputs are not ready. {staged.message}")
    return staged


def publish(
    contract: ContractLike,
    partition: str | date = "all",
    *,
    frame: Frame | None = None,
    source: SourceLike | None = None,
    staged: str | Staged | None = None,
    results: ResultsLike | Sequence[ResultsLike] = (),
    past_deadline: bool = False,
    shadow: bool = False,
    force: bool = False,
) -> Outcome:
    """Check the inputs, then stage, gate and commit one partition. A blocked or late one is an outcome, not an error.

    >>> publish("orders.yaml", "2025-09-13").status
    'published'

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: its key; `all` is that of an asset without a grain
    :param frame: the rows, as an Arrow table, a pandas or Polars frame or a DuckDB relation; not with `source`
    :param source: files (a path, or `{path, format}`) or `{conn_id, table}`; default: the contract's `sql`
    :param staged: what `stage` gave, or its version, once a job has written the rows; not with `frame` or `source`
    :param results: other engines' results, as paths, `{path, conn_id}`, parsed results or callables
    :param past_deadline: apply `on_late` to the inputs that are not ready
    :param shadow: store and gate the version, but make nothing live
    :param force: let a degraded version replace a sound one
    """
    context, wanted = _open(contract, partition)
    if sum(each is not None for each in (frame, source, staged)) > 1:
        raise TypeError("Pass either frame= or source=, or else staged=.")
    rows: Rows | None = None if frame is None else FrameRows(frame)
    if source is not None:
        rows = source_rows(validated(RowSource, source, "source"), context.asset, wanted)
    version = staged.version if isinstance(staged, Staged) else staged
    outside = outside_results(results, wanted, context.asset, Wiring(), staged=version)
    request = Request(
        rows,
        past_deadline=past_deadline,
        shadow="always" if shadow else "never",
        force=force,
        results=outside,
        staged=version,
    )
    return publishing.publish(context, wanted, request)


def status(contract: ContractLike, partition: str | date = "all") -> Status:
    """Say what is served for a partition, and how far to trust it.

    >>> status("orders.yaml", "2025-09-12").serving.rows
    3

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: its key; `all` is that of an asset without a grain
    """
    return statuses.status(*_open(contract, partition))


def read(contract: ContractLike, partition: str | date = "all", *, allow_degraded: bool = True) -> Served:
    """Read the rows that are served for a partition, with their status. Raises UnavailableError if there are none.

    >>> read("orders.yaml", "2025-09-12").table.num_rows
    3

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: its key; `all` is that of an asset without a grain
    :param allow_degraded: with False, degraded data raises UnavailableError too
    """
    return statuses.read(*_open(contract, partition), allow_degraded=allow_degraded)
