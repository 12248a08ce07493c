"""The actions that apply to some partitions as they are now."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pydantic import Field

from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.governance.decisions import waivable_gates
from airflow_readiness_provider.governance.marks import after_accepting, latest_gated
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.oncall.ports import ACTIVE, Dag, Runs
from airflow_readiness_provider.oncall.situation import ActionName, Situation
from airflow_readiness_provider.partitioning.partitions import ALL
from airflow_readiness_provider.recovery.promote import promote

_ROLLBACKS = 5
_ATTEMPTS_READ = 20
UNDONE_BY = {"hold": "release", "waive": "waiver", "mark_incident": "mark", "accept_new_normal": "mark"}
"""The actions that an event can undo without a trace in the state. Their `seen` also has the last event's number."""


class Swap(Record):
    """A partition's live version, and the one that would replace it."""

    partition: str
    before: str | None
    after: str


class Offer(Record):
    """One action. To take it, post its `action`, `partition` and `seen`, with a reason."""

    action: ActionName
    partition: str | None = Field(description="A key or a range. Null for the whole asset.")
    seen: str = Field(description="Stands for the versions and decisions as they are now.")
    effect: str
    refusal: str | None = Field(None, description="Why it cannot be taken now.")
    gate: str | None = None
    version: str | None = Field(
        None, description="The version that a waiver lets pass, or that becomes the new normal."
    )
    swaps: tuple[Swap, ...] = ()
    dag_id: str | None = None
    run_id: str | None = None


def offers(situation: Situation, runs: Runs) -> list[Offer]:
    """The actions that apply now. No input is inspected, so that one which hangs stops none of them."""
    kinds = (_acknowledge, _waive, _promote, _rollback, _release, _hold, _mark, _accept, _unmark)
    return [*(offer for kind in kinds for offer in kind(situation)), *_run(situation, runs)]


def _offer(
    situation: Situation, action: ActionName, effect: str, refusal: str | None = None, **choice: object
) -> Offer:
    seen = situation.token(action, choice)
    if action in UNDONE_BY:
        seen += f".{situation.last_event}"
    fields = {"action": action, "partition": situation.name, "seen": seen, "effect": effect, "refusal": refusal}
    return Offer.model_validate(fields | choice)


def _acknowledge(situation: Situation) -> Iterator[Offer]:
    if count := sum(each.acknowledged_by is None for each in situation.alerts):
        alerts = "The open alert is" if count == 1 else f"The {count:,} open alerts are"
        yield _offer(situation, "acknowledge", f"{alerts} marked as yours, which stops any escalation.")


def _waive(situation: Situation) -> Iterator[Offer]:
    context, head = situation.context, situation.only_head
    version = head.latest_kept("shadow", "rejected", since_live=True) if head else None
    entry = context.log(situation.partitions[0]).describing(version) if version else None
    if entry is None:
        return
    waived = {each.gate for each in situation.state.waivers_for(entry.partition, context.now(), version)}
    for result in entry.results:
        if (result.blocks or result.action == "waived") and result.name not in waived:
            effect = f"Version {version} may then be promoted although it failed {result.name}. No other version may."
            can_be_waived = result.source or result.name in waivable_gates(context)
            refusal = None if can_be_waived else f"{result.name} cannot be waived. Correct the rows, and run again."
            yield _offer(situation, "waive", effect, refusal, gate=result.name, version=version)


def _promote(situation: Situation) -> Iterator[Offer]:
    waiting = [
        partition
        for partition, head in zip(situation.partitions, situation.heads, strict=True)
        if head and head.latest_kept("shadow", "rejected", since_live=True)
    ]
    if not waiting:
        return
    effect = "Readers get the new rows at once."
    try:
        steps = [each for each in promote(situation.context, waiting, dry_run=True) if each.status != "unchanged"]
    except ReadinessError as error:
        # A table that does not take the version must not stop the other actions.
        yield _offer(situation, "promote", effect, without_quotes(str(error)))
        return
    swaps = [Swap(partition=each.partition, before=each.replaced, after=each.version) for each in steps if each.version]
    refusal = next((f"{each.partition}: {each.message}" for each in steps if each.status == "refused"), None)
    if swaps:
        yield _offer(situation, "promote", effect, refusal, swaps=swaps)


def _rollback(situation: Situation) -> Iterator[Offer]:
    head = situation.only_head
    if head is None or head.live is None:
        return
    log = situation.context.log(situation.partitions[0])
    usual = log.before(log.at(head, head.live.entry))
    replaced = [each for each in head.kept if each.role == "replaced"]
    for kept in sorted(replaced, key=lambda each: (each.version != usual, -each.entry))[:_ROLLBACKS]:
        swap = Swap(partition=head.partition, before=head.live.version, after=kept.version)
        yield _offer(situation, "rollback", "Readers get that version's rows again at once.", swaps=[swap])


def _release(situation: Situation) -> Iterator[Offer]:
    if any(map(situation.state.withdrawal, situation.keys)):
        yield _offer(situation, "release", "Readers get it again, and downstream sensors go on.")
    if situation.state.freeze:
        whole = replace(situation, partitions=[], heads=[])
        yield _offer(whole, "release", "New versions of this asset may go live again, and downstream sensors go on.")


def _hold(situation: Situation) -> Iterator[Offer]:
    if not situation.partitions and not situation.state.freeze:
        yield _offer(situation, "hold", "No new version goes live, and downstream sensors wait, until it is released.")
    served = (each for each in situation.heads if each and each.live)
    if not all(situation.state.withdrawal(each.partition) for each in served):
        effect = "It is withdrawn, and downstream sensors wait. Those who query the store directly still get its rows."
        yield _offer(situation, "hold", effect)


def _mark(situation: Situation) -> Iterator[Offer]:
    incidents = [each for each in situation.marks if each.kind == "incident"]
    if not situation.context.asset.partitioning.partitioned:
        entry = latest_gated(situation.context, ALL)
        if entry is None:
            return
        incidents = [each for each in incidents if each.entry == entry.number]
    if any(situation.heads) and len(incidents) < len(situation.partitions) and situation.gates_with_history:
        effect = "No gate learns from it or compares with it. Readers see no change, so hold it too if it is wrong."
        yield _offer(situation, "mark_incident", effect)


def _accept(situation: Situation) -> Iterator[Offer]:
    if situation.only_head is None or not situation.gates_with_history:
        return
    entry = latest_gated(situation.context, situation.partitions[0])
    if entry is None or any((each.kind, each.entry) == ("new_normal", entry.number) for each in situation.marks):
        return
    effect = f"What moved in version {entry.version} is usual from this partition on. "
    effect += after_accepting(situation.context.contract, entry)
    yield _offer(situation, "accept_new_normal", effect, version=entry.version)


def _unmark(situation: Situation) -> Iterator[Offer]:
    if situation.marks:
        yield _offer(situation, "unmark", "The gates treat it like any other partition again.")


def _run(situation: Situation, runs: Runs) -> Iterator[Offer]:
    if not situation.partitions:
        return
    dags = {each.dag_id: each for each in runs.dags()}
    busy = situation.active_run(runs)
    refusal = f"The run that {busy.by} asked for has not ended yet." if busy else None
    if situation.state.freeze:
        refusal = "The asset is frozen, so nothing that a run builds could go live. Release it first."
    offer = partial(_run_offer, situation, refusal)
    for dag in sorted(dags.values(), key=lambda each: each.is_paused):
        yield offer("start_run", dag, f"A new run of {dag.dag_id} builds {situation.name}, and publishes what passes.")
    last = _last_run(situation, dags)
    if last and last.dag_id and (state := runs.state(last.dag_id, last.run_id)):
        effect = f"Every task of the run {last.run_id} runs again, with its own dates and for all its partitions."
        if state in ACTIVE:
            offer = partial(_run_offer, situation, refusal or "That run has not ended yet.")
        yield offer("clear_run", dags[last.dag_id], effect, last.run_id)


def _run_offer(
    situation: Situation, refusal: str | None, action: ActionName, dag: Dag, effect: str, run_id: str | None = None
) -> Offer:
    if dag.own_partition and not run_id:
        refusal = (
            f"A task of {dag.dag_id} has partition={dag.own_partition!r}, so a new run would not build this one. "
            "Clear its run, or trigger the DAG in Airflow with the date or the params that it needs."
        )
    if not (dag.may_clear if run_id else dag.may_start):
        refusal = f"You may not {'clear' if run_id else 'start'} runs of {dag.dag_id}. Ask an Airflow admin."
    if dag.is_paused:
        effect += " The DAG is paused, so the run waits until someone unpauses it."
    return _offer(situation, action, effect, refusal, dag_id=dag.dag_id, run_id=run_id)


def _last_run(situation: Situation, dags: dict[str, Dag]) -> Author | None:
    """The latest run of one of the asset's own DAGs that worked on the only partition."""
    head = situation.only_head
    if head is None:
        return None
    entries = situation.context.log(situation.partitions[0]).between(head.number, head.number - _ATTEMPTS_READ)
    return next((each.author for each in entries if each.author.dag_id in dags), None)
