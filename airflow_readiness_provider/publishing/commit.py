"""The life of a version: announced in the ledger, then committed or given up, and then shown to outside readers."""

import logging
import uuid
from contextlib import suppress

from airflow_readiness_provider import errors
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import redacting, store_details
from airflow_readiness_provider.ledger.details import VersionDetails, from_format_1
from airflow_readiness_provider.ledger.entries import Change, Entry, Kind
from airflow_readiness_provider.ledger.ports import ChecksPublish, Guard, unguarded
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.callbacks import after_swap
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.retries import retry

_BAD_ROWS = "The rows could not be read or stored. Its page and `readiness incident` give the whole error, until gc."
_REFUSALS = (errors.UsageError, errors.AccessError, errors.FrozenError, errors.InputChangedError, errors.SourceError)

log = logging.getLogger(__name__)


def begin(context: AssetContext, partition: Partition, pins: Pins, *, by_job: bool = False) -> tuple[str, Entry]:
    """Start a version. Gives its id, and its `staged` entry, which keeps gc away from its rows."""
    if isinstance(context.store, ChecksPublish):
        context.store.check_publish(partition)
    version = f"{context.now():%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:8]}"
    return version, context.record(partition, Change(kind="staged", version=version, pins=pins.inputs, by_job=by_job))


def commit(
    context: AssetContext, partition: Partition, change: Change, details: VersionDetails, guard: Guard = unguarded
) -> Entry:
    """Record a built version. If that fails its rows stay, as they may be live, until the ledger proves otherwise."""
    version = change.version or ""
    try:
        with redacting(context.contract):
            return context.record(partition, store_details(context, partition, change, details), guard)
    except (*_REFUSALS, errors.ConflictError) as error:
        if change.by_job:
            record_failure(context, partition, version, error)
        elif isinstance(error, _REFUSALS):
            with suppress(errors.ReadinessError):
                _withdraw(context, partition, version, error)
        else:
            abandon_version(context, partition, version, error)
        raise


def finish_swap(context: AssetContext, partition: Partition, entry: Entry) -> None:
    """Bring outside readers to the committed version. Every swap ends here."""
    try:
        retry(lambda: context.store.sync_readers(partition.key), errors.StoreError, tries=3, pause=0.1)
    except (errors.StoreError, errors.AccessError, errors.UsageError) as error:
        raise type(error)(
            f"Version {entry.version} of {partition} is committed, but readers without this package may still see the "
            f"one before. {error} The next publish or gc of this partition mends that."
        ) from None
    after_swap(context, partition, entry)


def catch_up_readers(context: AssetContext, partition: Partition) -> None:
    """Sync the readers that an earlier run left behind. A live version that cannot be synced must stay replaceable."""
    context.check_store()
    try:
        context.store.sync_readers(partition.key)
    except errors.FormatError:
        raise
    except errors.StoreError as error:
        log.warning("Readers of %s without this package may be behind the ledger: %s", partition, error)


def make_live(
    context: AssetContext, partition: Partition, stored: Entry, kind: Kind, *, base: str | None, reason: str | None
) -> Entry:
    """Swap in the kept version that `stored` describes, with its pins, results and metrics.

    Raises ConflictError unless `base` is still live and the version's role allows `kind`.
    """
    context.store.check_whole(stored)
    described = {name: getattr(stored, name) for name in Change.model_fields}
    change = Change(**described | {"kind": kind, "base": base, "origin": stored.number, "reason": reason})
    if stored.format == 1:
        change = store_details(context, partition, *from_format_1(change))
    with redacting(context.contract):
        entry = context.record(partition, change)
    finish_swap(context, partition, entry)
    return entry


def abandon_version(context: AssetContext, partition: Partition, version: str, error: Exception) -> None:
    """Give up a version of which no commit is under way. Its rows go first, since the disk may be full."""
    with suppress(errors.ReadinessError):
        context.store.delete(partition.key, version)
    with suppress(errors.ReadinessError):
        context.record(partition, _failure(context, partition, version, error))


def _withdraw(context: AssetContext, partition: Partition, version: str, error: Exception) -> None:
    """A refusal can follow a try whose reply was lost. Once `failed` is recorded, that try can no longer land."""
    if _fail_if_staged(context, partition, version, error, by_job=False):
        context.store.delete(partition.key, version)


def record_failure(context: AssetContext, partition: Partition, version: str, error: Exception) -> None:
    """Record that the publish of a job's version failed. Its rows stay for the next try, until gc collects them."""
    with suppress(errors.ReadinessError):
        _fail_if_staged(context, partition, version, error, by_job=True)


def _fail_if_staged(context: AssetContext, partition: Partition, version: str, error: Exception, by_job: bool) -> bool:
    def decide(head: Entry | None) -> Change | None:
        kept = head.find_kept(version) if head else None
        if kept is None or kept.role != "staged":
            return None
        return _failure(context, partition, version, error).model_copy(update={"by_job": by_job})

    return context.log(partition).append_decided(decide, context.author, context.now()) is not None


def _failure(context: AssetContext, partition: Partition, version: str, error: Exception) -> Change:
    change = Change(kind="failed", version=version, reason=reason_of(error), retryable=is_retryable(error))
    whole = message_of(error)
    return store_details(context, partition, change, VersionDetails(reason=whole if whole != change.reason else None))


def is_retryable(error: Exception) -> bool:
    """Whether the cause lay in neither the rows nor the contract, so that the same run can work when tried again."""
    return isinstance(error, errors.StoreError | errors.SourceError | errors.InputChangedError | errors.ConflictError)


def message_of(error: Exception) -> str:
    """What notifiers may hear of an error. One from a user's own function could hold anything, so only its type."""
    return str(error) if isinstance(error, errors.ReadinessError) else f"The build raised {type(error).__name__}."


def reason_of(error: Exception) -> str:
    """What the ledger may say of an error. One about rows can quote them anywhere in its text."""
    return _BAD_ROWS if isinstance(error, errors.InputError) else without_quotes(message_of(error))
