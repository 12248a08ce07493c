"""What follows every entry that makes a version live."""

from __future__ import annotations

import time

from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.model.ledger import Entry
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.workflows.context import AssetContext

_TRIES = 3


def expose(context: AssetContext, partition: Partition, entry: Entry) -> None:
    """Bring outside readers to the committed version."""
    for attempt in range(_TRIES):
        time.sleep(0.1 * attempt)
        try:
            return context.store.expose(partition.key)
        except StoreError as error:
            failure = error
    raise StoreError(
        f"Version {entry.version} of {partition} is committed, but readers without this package still see the one "
        f"before. {failure} The next publish of this partition mends that."
    )
