"""The Python entry points, for notebooks, services and scripts. On local files they do not load Airflow."""

import getpass
import os
import uuid
from datetime import date
from typing import Any

from airflow_readiness_provider.assets import status as statuses
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.status import Served, Status
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.publishing.publish import Outcome, Request
from airflow_readiness_provider.readiness import check as readiness
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.reports import Report
from airflow_readiness_provider.schema.rows import FrameRows, Rows
from airflow_readiness_provider.sources.results import outside_results
from airflow_readiness_provider.sources.rows import RowSource, source_rows

ContractLike = Contract | str | os.PathLike[str]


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
    """The verdict on each input that the partition needs."""

    context, wanted = _open(contract, partition)
    return readiness.check(InputRequirements.of(context.contract), wanted, context.adapters, context.now())


def publish(
    contract: ContractLike,
    partition: str | date = "all",
    *,
    frame: object = None,
    source: Any = None,
    results: Any = (),
    past_deadline: bool = False,
    shadow: bool = False,
    force: bool = False,
) -> Outcome:
    """Check the inputs, then stage, gate and publish `frame`, `source`, or else the result of the contract's `sql`."""

    context, wanted = _open(contract, partition)
    rows: Rows | None = None if frame is None else FrameRows(frame)
    if source is not None:
        if rows:
            raise TypeError("Pass either frame= or source=.")
        rows = source_rows(validated(RowSource, source, "source"), context.asset, wanted)
    outside = outside_results(results, wanted, context.asset, Wiring())
    request = Request(
        rows, past_deadline=past_deadline, shadow="always" if shadow else "never", force=force, results=outside
    )
    return publishing.publish(context, wanted, request)


def status(contract: ContractLike, partition: str | date = "all") -> Status:
    """What is served for the partition, and how far to trust it."""

    return statuses.status(*_open(contract, partition))


def read(contract: ContractLike, partition: str | date = "all", *, allow_degraded: bool = True) -> Served:
    """The rows that are served, with their status. Raises UnavailableError if there are none."""

    return statuses.read(*_open(contract, partition), allow_degraded=allow_degraded)
