"""Hands a user's own job an empty place for one version, and finds that version again for its publish."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import (
    STAGE_AGAIN,
    ConflictError,
    ContractError,
    InputError,
    LostRowsError,
    UsageError,
)
from airflow_readiness_provider.ledger.entries import Change, Entry
from airflow_readiness_provider.ledger.ports import Places, TakesJobs
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing import commit
from airflow_readiness_provider.readiness.pins import Pins


class Staged(Record):
    """An empty place for one version of a partition: a `location` for files, or a `table`.

    `inputs` has, by name, the locations of the pinned inputs. After a fallback they are those of an earlier partition.
    """

    asset_id: str
    partition: str
    status: Literal["staged"] = "staged"
    version: str
    location: str | None = None
    table: str | None = None
    start: datetime | None = None
    end: datetime | None = None
    degraded: bool = False
    inputs: dict[str, tuple[str, ...]]


def places_of(context: AssetContext) -> Places:
    if not isinstance(context.store, TakesJobs):
        raise ContractError(
            f"A store of the type '{context.asset.store.kind}' has no place for a job. Let the job write elsewhere, "
            "and publish with source=."
        )
    return context.store.places


def open_place(context: AssetContext, partition: Partition, pins: Pins) -> Staged:
    """Record the pins and the live version, and make the place."""
    places = places_of(context)
    version, _ = commit.begin(context, partition, pins, by_job=True)
    try:
        place = places.open(partition, version)
    except Exception as error:
        commit.abandon_version(context, partition, version, error)
        raise
    has_bounds = context.asset.partitioning.partitioned
    return Staged(
        asset_id=context.asset.id,
        partition=partition.key,
        version=version,
        location=place.location,
        table=place.table,
        start=partition.start if has_bounds else None,
        end=partition.end if has_bounds else None,
        degraded=pins.degraded,
        inputs={pin.input: tuple(place for each in pin.snapshots for place in each.locations) for pin in pins.inputs},
    )


def check_open(context: AssetContext, partition: Partition, version: str) -> None:
    """Raise ConflictError unless a job may still write to the version's place."""
    entry = context.log(partition).describing(version)
    if entry is None or entry.kind != "staged" or entry.origin or places_of(context).is_sealed(partition, version):
        raise ConflictError(
            f"Version {version} of {partition} is sealed or gone, so no job may write to it. {STAGE_AGAIN}"
        )


def find_version(context: AssetContext, partition: Partition, version: str) -> Entry:
    """The entry that describes a job's version now. Raises unless it is live, a shadow, or can be gated."""
    log = context.log(partition)
    head = log.head()
    entry = log.describing(version)
    if head is None or entry is None:
        raise UsageError(
            f"{context.asset.id} has no version {version} of {partition}. It was staged for another asset or "
            f"partition, or gc has collected it. {STAGE_AGAIN}"
        )
    if not entry.by_job:
        raise UsageError(
            f"Version {version} of {partition} was not staged for a job. Pass the version that stage gave."
        )
    kept = head.find_kept(version)
    if kept and kept.role not in ("staged", "rejected", "shadow"):
        raise ConflictError(
            f"Version {version} of {partition} is {kept.role}, so it cannot be published. {STAGE_AGAIN}"
        )
    return entry


@contextmanager
def check_unchanged(staged: Entry) -> Iterator[None]:
    """Sealed rows that have changed are no fault of the store, which another try could outlast."""
    try:
        yield
    except LostRowsError as error:
        if not staged.by_job or (staged.version or "") not in str(error):
            raise
        lost = str(error).removesuffix(" Publish it again.")
        raise InputError(f"{lost} Check that the job had ended before the publish began. {STAGE_AGAIN}") from None


def reopen(context: AssetContext, partition: Partition, rejected: Entry) -> Entry:
    """Stage a rejected version once more, with the pins and the base that it had, so that it can be gated again."""
    change = Change(
        kind="staged",
        version=rejected.version,
        base=rejected.base,
        origin=rejected.number,
        pins=rejected.pins,
        by_job=True,
    )
    return context.record(partition, change)
