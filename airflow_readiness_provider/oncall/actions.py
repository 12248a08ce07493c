"""Taking an action that was offered. It applies to what the person saw, or not at all."""

import uuid
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from pydantic import Field

from airflow_readiness_provider.alerts import acknowledge
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import ConflictError, ReadinessError, UsageError
from airflow_readiness_provider.governance.decisions import MAX_TEXT, hold, release, signed, waive
from airflow_readiness_provider.governance.marks import accept_new_normal, after_accepting, mark_incident, unmark
from airflow_readiness_provider.ledger.asset_state import AssetState, RequestedRun
from airflow_readiness_provider.models import Record, Spec
from airflow_readiness_provider.oncall.offers import UNDONE_BY, Offer, offers
from airflow_readiness_provider.oncall.ports import Runs
from airflow_readiness_provider.oncall.situation import ActionName, Situation
from airflow_readiness_provider.partitioning.durations import parse_end
from airflow_readiness_provider.recovery.promote import promote
from airflow_readiness_provider.recovery.rollback import rollback

_RUNS_KEPT = 20
_EVENTS_READ = 1000
_CHANGED = "This has changed since you saw it, or the action was already taken. Nothing was done. Look again."


class ActionRequest(Spec):
    """An offer that is taken."""

    action: ActionName
    partition: str | None = Field(None, max_length=100)
    seen: str = Field(max_length=100, description="The offer's.")
    reason: str = Field(max_length=MAX_TEXT, description="Why, for the ledger.")
    until: str | None = Field(
        None, max_length=60, description="A time or a duration. A waiver's default is 1d. It silences an alert's cause."
    )


class Done(Record):
    """What an action did."""

    action: ActionName
    by: str
    message: str
    dag_id: str | None = None
    run_id: str | None = None


def act(context: AssetContext, request: ActionRequest, runs: Runs) -> Done:
    """Take an offer. Raises ConflictError if what was `seen` is no longer so, and UsageError if it is malformed."""
    reason, until = signed(context, request.reason)["reason"], _until(context, request)
    situation = Situation.read(context, request.partition)
    token, _, last_seen = request.seen.partition(".")
    offered = (
        each for each in offers(situation, runs) if (each.action, each.partition) == (request.action, situation.name)
    )
    offer = next((each for each in offered if each.seen.partition(".")[0] == token), None)
    if offer is None or _was_undone(situation, offer.action, last_seen):
        raise ConflictError(_CHANGED)
    if offer.refusal:
        raise ConflictError(offer.refusal)

    def is_as_seen(state: AssetState) -> None:
        if Situation.read(context, request.partition, state).token(offer.action) != situation.token(offer.action):
            raise ConflictError(_CHANGED)

    deciding = replace(context, precondition=is_as_seen)
    done = Done(action=offer.action, by=context.author.actor, message="")
    if offer.dag_id:
        run_id = _run(deciding, situation, offer, reason, runs)
        message = f"The run {run_id} is {'cleared' if offer.run_id else 'queued'}."
        return done.model_copy(update={"message": message, "dag_id": offer.dag_id, "run_id": run_id})
    message = _swap(context, offer, reason) if offer.swaps else _decide(deciding, situation, offer, reason, until)
    return done.model_copy(update={"message": message})


def _was_undone(situation: Situation, action: ActionName, last_seen: str) -> bool:
    """Whether the state is only back to what was seen, as after a hold and its release."""
    if action not in UNDONE_BY:
        return False
    if not last_seen.isdecimal() or not 0 <= situation.last_event - int(last_seen) <= _EVENTS_READ:
        return True
    since = situation.context.asset_log.between(situation.last_event, int(last_seen) + 1)
    undoing = [each for each in since if each.kind == UNDONE_BY[action]]
    if not situation.partitions:
        return any(not each.details.get("partitions") for each in undoing)
    return any(each.concerns(key) for each in undoing for key in situation.keys)


def _until(context: AssetContext, request: ActionRequest) -> datetime | None:
    if request.until and request.action not in ("waive", "acknowledge"):
        raise UsageError(f"'until' has no meaning for {request.action}. Leave it out.")
    text = request.until or ("1d" if request.action == "waive" else None)
    if text is None:
        return None
    try:
        end = parse_end(text, context.now(), context.asset.partitioning.zone)
    except ValueError as error:
        raise UsageError(f"until: {error}") from None
    if end <= context.now():
        raise UsageError(f"until: {text} has passed. Give a later time, or a duration such as 1d.")
    return end


def _decide(context: AssetContext, situation: Situation, offer: Offer, reason: str, until: datetime | None) -> str:
    subject = situation.name if situation.name not in (None, "all") else context.asset.id
    if offer.action == "acknowledge":
        acknowledge(context, situation.keys, None, reason, until)
        return f"You have taken the alerts of {subject}."
    if offer.action == "waive":
        assert offer.gate and until
        waive(context, offer.gate, reason, until, situation.partitions, offer.version)
        return f"{offer.gate} is waived for version {offer.version}. Nothing is live until it is promoted."
    if offer.action == "hold":
        hold(context, reason, situation.partitions)
        return f"{subject} is {'withdrawn' if situation.partitions else 'frozen'}."
    if offer.action == "mark_incident":
        mark_incident(context, reason, situation.partitions)
        return f"{subject} is marked as an incident."
    if offer.action == "accept_new_normal":
        _, entry = accept_new_normal(context, reason, situation.partitions[0])
        return f"Version {entry.version} is the new normal. {after_accepting(context.contract, entry)}"
    if offer.action == "unmark":
        unmark(context, reason, situation.partitions)
        return f"{subject} is no longer marked."
    release(context, reason, situation.partitions)
    return f"{subject} is released."


def _swap(context: AssetContext, offer: Offer, reason: str) -> str:
    """Promote or roll back. Each commit names the version that it replaces, so the ledger refuses a late one."""
    for count, swap in enumerate(offer.swaps):
        partition = context.partition(swap.partition)
        try:
            if offer.action == "rollback":
                status: str = rollback(context, partition, swap.after, reason, replacing=swap.before).status
            else:
                (promoted,) = promote(context, [partition], version=swap.after, reason=reason)
                status = promoted.status
            if status not in ("rolled_back", "promoted"):
                raise ConflictError(_CHANGED)
        except ReadinessError as error:
            if not count:
                raise
            raise ConflictError(f"{count} of {len(offer.swaps)} were promoted. Of {partition}: {error}") from None
    if len(offer.swaps) > 1:
        return f"{len(offer.swaps)} new versions are live."
    return f"Version {offer.swaps[0].after} is live."


def _run(context: AssetContext, situation: Situation, offer: Offer, reason: str, runs: Runs) -> str:
    """Start or clear a run. It is recorded first, so that of two requests only one reaches the scheduler."""
    assert offer.dag_id and situation.name
    run_id = offer.run_id or f"readiness__{situation.keys[0]}__{uuid.uuid4().hex[:8]}"
    asked = RequestedRun(
        **signed(context, reason), first=situation.keys[0], last=situation.keys[-1], dag_id=offer.dag_id, run_id=run_id
    )
    event = {"partitions": situation.keys, "dag_id": offer.dag_id, "run_id": run_id}
    context.record_decision(
        "run", lambda state: state.replace(runs=(*state.runs, asked)[-_RUNS_KEPT:]), reason=reason, **event
    )
    try:
        if offer.run_id:
            runs.clear(offer.dag_id, run_id)
        else:
            runs.start(offer.dag_id, run_id, situation.name, f"{asked.by}: {reason}")
    except ReadinessError as error:

        def without_request(state: AssetState) -> AssetState:
            return state.replace(runs=tuple(each for each in state.runs if each != asked))

        with suppress(ReadinessError):
            context.record_event("run_refused", without_request, partition=None, reason=str(error), **event)
        raise
    return run_id
