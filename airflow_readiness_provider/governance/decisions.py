"""Waivers, holds and consumers' feedback."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.ledger.asset_state import AssetState, Decision, Feedback, Hold, Ruling, Waiver
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.partitioning.partitions import Partition

MAX_TEXT = 2000
MAX_KEYS = 1000
MAX_OPEN_FEEDBACK = 100
_RECENT = 10


def signed(context: AssetContext, reason: str, *other_texts: str | None) -> dict[str, Any]:
    """The fields of a `Decision`. Raises UsageError if the reason is empty, or a text is too long."""
    if not reason.strip():
        raise UsageError("The reason is empty. Say why, for those who read the ledger later.")
    if any(len(text or "") > MAX_TEXT for text in (reason, *other_texts)):
        raise UsageError(
            f"A text is longer than the limit of {MAX_TEXT:,} characters. Shorten it, and link to the rest."
        )
    return {"by": context.author.actor, "at": context.now(), "reason": reason.strip()}


def _keys(partitions: Sequence[Partition]) -> tuple[str, ...]:
    if len(partitions) > MAX_KEYS:
        raise UsageError(f"That is more than the limit of {MAX_KEYS:,} partitions. Name none, to mean the whole asset.")
    return tuple(each.key for each in partitions)


def waivable_gates(context: AssetContext) -> list[str]:
    """The names of the contract's gates, and of the built-in ones that may be waived.

    Rows of another partition would be served under the wrong key, which no waiver can allow.
    """
    return [*(each.name for each in context.contract.quality_gates.all), "asset.not_empty", "asset.columns"]


def waive(
    context: AssetContext,
    gate: str,
    reason: str,
    until: datetime,
    partitions: Sequence[Partition] = (),
    version: str | None = None,
) -> Waiver:
    """Waive a gate. This replaces a waiver of the same gate and partitions, so an end in the past revokes that one."""
    gates = waivable_gates(context)
    if gate not in gates:
        gates += _outside_gates(context, partitions)
    if gate not in gates:
        raise UsageError(f"{context.asset.id} has no gate '{gate}' to waive. {suggest(gate, gates)}")
    waiver = Waiver(**signed(context, reason), gate=gate, until=until, partitions=_keys(partitions), version=version)

    def update(state: AssetState) -> AssetState:
        others = (each for each in state.waivers if (each.gate, each.partitions) != (gate, waiver.partitions))
        return state.replace(waivers=tuple(each for each in (*others, waiver) if each.until > waiver.at))

    context.record_decision(
        "waiver",
        update,
        reason=waiver.reason,
        **waiver.model_dump(mode="json", include={"gate", "until", "partitions", "version"}, exclude_none=True),
    )
    return waiver


def _outside_gates(context: AssetContext, partitions: Sequence[Partition]) -> list[str]:
    """The gates that no contract lists, such as a dbt model's tests, as the ledger has lately recorded them."""
    names: set[str] = set()
    for partition in {*partitions, *context.recorded_partitions()[-_RECENT:]}:
        for entry in islice(context.log(partition).backwards(), _RECENT):
            names |= {each.name for each in entry.results if each.source}
    return sorted(names)


def hold(context: AssetContext, reason: str, partitions: Sequence[Partition] = ()) -> Hold:
    """Withdraw these partitions from readers or, without any, freeze the asset."""
    placed = Hold(**signed(context, reason), partitions=_keys(partitions))

    def update(state: AssetState) -> AssetState:
        return state.replace(holds=(*(each for each in state.holds if each.partitions != placed.partitions), placed))

    context.record_decision("hold", update, reason=placed.reason, partitions=list(placed.partitions))
    return placed


def release(context: AssetContext, reason: str, partitions: Sequence[Partition] = ()) -> None:
    """Give these partitions back to readers or, without any, end the asset's freeze."""
    keys, decision = _keys(partitions), signed(context, reason)

    def update(state: AssetState) -> AssetState:
        if not (any(map(state.withdrawal, keys)) if keys else state.freeze):
            held = ", ".join(key for each in state.holds for key in each.partitions or ["the whole asset, without -p"])
            raise UsageError(f"There is no such hold on {context.asset.id}. On hold: {held or 'nothing'}.")
        remaining = [(each, tuple(key for key in each.partitions if key not in keys)) for each in state.holds]
        kept = (
            each.model_copy(update={"partitions": rest})
            for each, rest in remaining
            if rest or (keys and not each.partitions)
        )
        return state.replace(holds=tuple(kept))

    context.record_decision("release", update, reason=decision["reason"], partitions=list(keys))


def give_feedback(
    context: AssetContext, doubt: str, partition: Partition | None, column: str | None, reference: str | None
) -> Feedback:
    """Record a consumer's doubt. No gate and no status follows from it."""
    about = {"partition": partition and partition.key, "column": column, "reference": reference}
    feedback = Feedback(**signed(context, doubt, column, reference) | about, id=uuid.uuid4().hex[:8])

    def update(state: AssetState) -> AssetState:
        if len(state.feedback) >= MAX_OPEN_FEEDBACK:
            raise UsageError(
                f"{MAX_OPEN_FEEDBACK} doubts, the limit, await a ruling. Ask {context.asset.owner} to rule."
            )
        return state.replace(feedback=(*state.feedback, feedback))

    context.record_event(
        "feedback", update, partition=feedback.partition, reason=doubt, feedback=feedback.model_dump(mode="json")
    )
    return feedback


def rule_on(context: AssetContext, feedback_id: str, ruling: Ruling, reason: str) -> Feedback:
    def find(state: AssetState) -> Feedback:
        if found := next((each for each in state.feedback if each.id == feedback_id), None):
            return found
        raise UsageError(
            f"No feedback '{feedback_id}' awaits a ruling. {suggest(feedback_id, (f.id for f in state.feedback))}"
        )

    def update(state: AssetState) -> AssetState:
        settled = find(state)
        return state.replace(feedback=tuple(each for each in state.feedback if each != settled))

    decision = {"ruling": ruling, "ruled": Decision(**signed(context, reason))}
    ruled = find(context.asset_log.state()).model_copy(update=decision)
    context.record_event(
        "ruling", update, partition=ruled.partition, reason=reason, feedback=ruled.model_dump(mode="json")
    )
    return ruled


def all_feedback(context: AssetContext) -> list[Feedback]:
    """All feedback ever given, oldest first, each with its ruling if it has one."""
    noted = [each.details["feedback"] for each in context.asset_log.backwards() if each.kind in ("feedback", "ruling")]
    return list({each.id: each for each in map(Feedback.model_validate, reversed(noted))}.values())
