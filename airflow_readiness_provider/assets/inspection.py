"""What the ledger cannot say of a version: whether its rows are whole, and its inputs still as pinned."""

import logging
from dataclasses import dataclass

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.errors import AccessError, LostRowsError, ReadinessError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import without_quotes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inspection:
    """What a look at a version's rows and inputs found. `unchecked` says why the look was not whole."""

    lost: bool = False
    stale: bool | None = None
    why_stale: str | None = None
    unchecked: str | None = None


def inspect_version(context: AssetContext, entry: Entry, staleness: Staleness | None, count_rows: bool) -> Inspection:
    """A reader needs no access to the rows or the inputs to learn what is served, so no fault in them is an error."""
    if staleness is None:
        return Inspection()
    unchecked = None
    try:
        if count_rows:
            context.store.check_whole(entry)
    except LostRowsError as error:
        log.warning("%s", error)
        return Inspection(lost=True, stale=False)
    except (StoreError, AccessError) as error:
        unchecked = f"Cannot tell whether its rows are whole. {without_quotes(str(error))}"
        log.warning("%s %s: %s", entry.asset, entry.partition, unchecked)
    try:
        reason = staleness.reason(context, entry)
        hindrance = None if reason else staleness.out_of_sight(context, entry)
    except ReadinessError as error:
        log.warning("Cannot tell whether %s %s is stale: %s", entry.asset, entry.partition, error)
        reason, hindrance = None, without_quotes(str(error))
    if hindrance:
        return Inspection(unchecked=f"Cannot tell whether it is stale. {hindrance}")
    return Inspection(stale=reason is not None, why_stale=reason, unchecked=unchecked)
