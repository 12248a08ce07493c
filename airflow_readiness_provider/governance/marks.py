"""Marks: a person's word on whether the gates that use history may learn from a partition."""

from collections.abc import Sequence
from datetime import UTC, datetime

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.governance.decisions import signed
from airflow_readiness_provider.ledger.asset_log import partition_named
from airflow_readiness_provider.ledger.asset_state import AssetState, Mark
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.past import rules_with_history

MAX_MARKS = 1000
"""An asset keeps the marks of so many partitions, the latest."""


def mark_incident(context: AssetContext, reason: str, partitions: Sequence[Partition]) -> list[Mark]:
    """Keep these partitions out of every baseline or, without a grain, the latest gated version."""
    if len(partitions) > MAX_MARKS:
        raise UsageError(f"That is more than the limit of {MAX_MARKS:,} marked partitions. Name a shorter range.")
    decision = signed(context, reason)
    entry = None if context.asset.partitioning.partitioned else _gated(context, partitions[0], "mark").number
    marks = [Mark(**decision, kind="incident", partition=each.key, entry=entry) for each in partitions]
    _record(context, marks)
    return marks


def accept_new_normal(context: AssetContext, reason: str, partition: Partition) -> tuple[Mark, Entry]:
    """Make the partition's latest gated version usual from there on. Gives the mark, and that version's entry."""
    decision, entry = signed(context, reason), _gated(context, partition, "accept")
    mark = Mark(**decision, kind="new_normal", partition=partition.key, entry=entry.number)
    _record(context, [mark], version=entry.version)
    return mark, entry


def unmark(context: AssetContext, reason: str, partitions: Sequence[Partition]) -> list[str]:
    """Remove these partitions' marks. Gives the keys of those that had one."""
    reason, marked = signed(context, reason)["reason"], [each.partition for each in context.asset_log.state().marks]
    keys = [each.key for each in partitions if each.key in marked]
    if not keys:
        raise UsageError(f"There is no such mark on {context.asset.id}. Marked: {format_keys(marked) or 'nothing'}.")

    def update(state: AssetState) -> AssetState:
        return state.replace(marks=tuple(each for each in state.marks if each.partition not in keys))

    context.record_decision("mark", update, reason=reason, partitions=keys, mark="unmarked")
    return keys


def _record(context: AssetContext, marks: Sequence[Mark], **details: str | None) -> None:
    keys = [each.partition for each in marks]

    def start(mark: Mark) -> datetime:
        partition = partition_named(context.asset, mark.partition)
        return partition.start if partition else datetime.min.replace(tzinfo=UTC)

    def update(state: AssetState) -> AssetState:
        # Without a grain, each version has its own mark.
        by_version = not context.asset.partitioning.partitioned
        latest = {(each.partition, by_version and each.entry): each for each in (*state.marks, *marks)}
        ordered = sorted(latest.values(), key=start)
        if too_old := [each.partition for each in ordered[:-MAX_MARKS] if each in marks]:
            raise UsageError(
                f"Only the latest {MAX_MARKS:,} marks are kept, and those are all later than {format_keys(too_old)}. "
                "Nothing was marked. Name later partitions, or remove some marks."
            )
        return state.replace(marks=tuple(ordered[-MAX_MARKS:]))

    context.record_decision("mark", update, reason=marks[0].reason, partitions=keys, mark=marks[0].kind, **details)


def _gated(context: AssetContext, partition: Partition, verb: str) -> Entry:
    if entry := latest_gated(context, partition):
        return entry
    raise UsageError(
        f"No version of {context.asset.id} {partition} has been gated, so there is nothing to {verb}. "
        "Publish it first; a blocked version will do."
    )


def latest_gated(context: AssetContext, partition: Partition) -> Entry | None:
    """The partition's latest entry with gates' results and content, whether its version went live or not."""
    return next((each for each in context.log(partition).backwards() if each.results and each.content), None)


def after_accepting(contract: Contract, entry: Entry) -> str:
    """What is left to do once the version that `entry` describes is the new normal."""
    if entry.kind != "rejected":
        return "Later partitions pass if they are like it."
    with_history = rules_with_history(contract)
    if others := [each.name for each in entry.results if each.blocks and each.name not in with_history]:
        return f"It also failed {format_keys(others)}, which no mark changes. Mend or waive that, and publish it again."
    return "It stays blocked until it is published again, and then passes if it is like this version."
