"""Keeps values of rows out of the ledger, and sensitive values out of every message."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import AccessError, ReadinessError, StoreError
from airflow_readiness_provider.gates.sensitive import Names, sensitive_columns, without_hidden
from airflow_readiness_provider.ledger.details import KEPT_APART, VersionDetails, separated
from airflow_readiness_provider.ledger.entries import Change, Entry
from airflow_readiness_provider.messages import mentions, without_quotes
from airflow_readiness_provider.partitioning.partitions import Partition

log = logging.getLogger(__name__)


def store_details(context: AssetContext, partition: Partition, change: Change, details: VersionDetails) -> Change:
    """Store what may be a value of a row with the version, and give the change that the ledger may hold."""
    change, details = separated(change, details)
    if details == VersionDetails():
        return change
    name = uuid.uuid4().hex[:12]
    try:
        context.store.details.write(partition.key, change.version or "", name, details.model_dump_json())
    except (StoreError, AccessError) as error:
        log.warning("The samples and measured values of version %s are not kept: %s", change.version, error)
        return change
    return change.model_copy(update={"details": name})


def details_of(context: AssetContext, entry: Entry) -> VersionDetails:
    """The values of rows that are stored with a version. Empty once `gc` has collected it."""
    if entry.details is None:
        return VersionDetails()
    text = context.store.details.read(entry.partition, entry.version or "", entry.details)
    try:
        return VersionDetails.model_validate_json(text or "{}")
    except ValidationError:
        log.warning("The details of version %s are damaged, and are passed over.", entry.version)
        return VersionDetails()


def with_details(context: AssetContext, entry: Entry, hidden: Names | None = None) -> Entry:
    """The entry with its samples, measured values and error text. `hidden` defaults to the sensitive columns."""
    names = sensitive_columns(context.contract) if hidden is None else hidden
    try:
        details = details_of(context, entry)
    except AccessError:
        details = VersionDetails()
    whole = details.restored(entry)
    return _redacted(whole, entry, names) if names else whole


def _redacted(whole: Entry, plain: Entry, names: Names) -> Entry:
    """The entry without sensitive values. A column may have been marked as sensitive since the version was built."""
    results, reason = [], whole.reason
    for result, recorded in zip(whole.results, plain.results, strict=True):
        samples = tuple(without_hidden(row, names) for row in result.samples)
        subject = recorded.expected if recorded.actual == KEPT_APART else recorded.actual
        if result.actual != recorded.actual and mentions(subject, names):
            result, reason = recorded, plain.reason
        results.append(result.model_copy(update={"samples": samples}))
    metrics = {term: value for term, value in whole.metrics.items() if not mentions(term, names)} | plain.metrics
    return whole.model_copy(
        update={"reason": reason and without_quotes(reason), "results": tuple(results), "metrics": metrics}
    )


def history(context: AssetContext, partition: Partition) -> list[Entry]:
    """The partition's entries, oldest first, each with the details that are still kept."""
    names = sensitive_columns(context.contract)
    return [with_details(context, each, names) for each in context.log(partition).entries()]


@contextmanager
def redacting(contract: Contract) -> Iterator[None]:
    """Takes an engine's words about values out of any error, if the asset has values that must not be shown."""
    try:
        yield
    except ReadinessError as error:
        if sensitive_columns(contract) or not contract.quality_gates.samples:
            error.args = (without_quotes(str(error)),)
        raise
