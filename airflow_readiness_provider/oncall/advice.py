"""What mends a partition, in words and as the action to take."""

from collections.abc import Callable

from pydantic import Field

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness, own_reason
from airflow_readiness_provider.assets.status import Status, resolve
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.oncall.findings import wait_of
from airflow_readiness_provider.oncall.offers import Offer, offers
from airflow_readiness_provider.oncall.ports import Runs
from airflow_readiness_provider.oncall.situation import ActionName, Situation
from airflow_readiness_provider.recovery.impact import builds_itself

_FROZEN = "The asset is frozen, so no new version can go live. Release it first."
_OF_ALERTS = {
    "callback": "A callback failed after the swap. Mend what it calls, and the next sweep tries again.",
    "sweep": "The sweep cannot inspect it. Mend what its log names, and the next sweep tries again.",
}
_UNUSUAL_AND_BLOCKED = (
    "It is unlike earlier partitions. If the data is wrong, have the input corrected, and run it again. If it is right "
    "and a one-off, mark it as an incident, waive the gate and promote this version. If the change will last, accept "
    "it as the new normal, and run it again."
)
_UNUSUAL_AND_LIVE = (
    "It is published, and unlike earlier partitions. If that is a one-off, mark it as an incident, so that no gate "
    "learns from it, and hold it or roll it back if the data is wrong. If the change will last, accept it as the new "
    "normal."
)
_WITHOUT_RECORD = (
    "Cannot tell: this asset's store holds no record at all. If it has been published before, the store is not mounted "
    "on the API server. If not, start its first run."
)


class Advice(Record):
    """What to do next."""

    text: str | None = Field(description="Null if nothing needs doing.")
    action: ActionName | None = Field(None, description="Null if no action helps yet, or a person has to choose.")


def advise(situation: Situation, runs: Runs, may_see: Callable[[str], bool] = lambda asset_id: True) -> Advice:
    """What mends a partition, or the last of a range. It names only the assets that the caller `may_see`."""
    context, partition = situation.context, situation.partitions[-1]
    status = resolve(context, partition, Staleness(), situation.state).status
    offered = offers(situation, runs)
    possible = {each.action for each in offered if each.refusal is None}
    if status.cause == "held":
        return Advice(text="It stays withdrawn until it is released. Mend it first, if it is wrong.", action="release")
    if status.cause in (None, "warning") and (text := _of_published(situation, status)):
        return Advice(text=text)
    if situation.state.freeze:
        return Advice(text=_FROZEN, action="release")
    if status.cause is None:
        return Advice(text=None)
    if "promote" in possible:
        return Advice(text="Review how the new version differs, and promote it.", action="promote")
    if busy := situation.active_run(runs):
        if any(each.is_paused and each.dag_id == busy.dag_id for each in runs.dags()):
            return Advice(text=f"The run that {busy.by} asked for waits until {busy.dag_id} is unpaused. Unpause it.")
        return Advice(text=f"Wait for the run that {busy.by} asked for.")
    if not any(situation.heads) and not context.recorded_ends():
        return Advice(text=_WITHOUT_RECORD)
    advice = _of_failure(situation, status, offered, may_see)
    if not runs.dags() and status.cause != "shadow":
        return Advice(text=f"{advice.text} No DAG that you may see builds this asset, so none can be run from here.")
    if advice.action != "start_run":
        return advice
    return _of_run(context, advice.text or "", offered, runs)


def _of_run(context: AssetContext, text: str, offered: list[Offer], runs: Runs) -> Advice:
    # A job of the user's own may go by the run's dates, which a cleared run keeps.
    order = ("start_run", "clear_run") if builds_itself(context.contract) else ("clear_run", "start_run")
    choices = [each for action in order for each in offered if each.action == action]
    chosen = next((each for each in choices if each.refusal is None), None)
    if chosen is None:
        return Advice(text=f"{text} {choices[0].refusal}")
    if any(each.is_paused and each.dag_id == chosen.dag_id for each in runs.dags()):
        text += f" Also unpause {chosen.dag_id}, or the run will wait."
    return Advice(text=text, action=chosen.action)


def _of_published(situation: Situation, status: Status) -> str | None:
    if alert := next((each for each in situation.alerts if each.cause in _OF_ALERTS), None):
        return _OF_ALERTS[alert.cause]
    if status.unchecked:
        return "Give the API server access to what it could not read. Until then, nothing here says that it is sound."
    if status.cause != "warning":
        return None
    live = situation.context.log(situation.partitions[-1]).live(situation.heads[-1])
    if live and _unusual(situation, live) and not status.mark:
        return _UNUSUAL_AND_LIVE
    if live and _is_accepted(situation, status, live):
        return "It is accepted as the new normal. Its warning stays until it is built again."
    return "It is published. Tell the gate's owner, and hold it or roll it back if the data is wrong."


def _unusual(situation: Situation, entry: Entry) -> set[str]:
    """The gates that compared the version with earlier partitions, and found it unlike them."""
    failed = {each.name for each in entry.results if each.status in ("WARN", "BLOCK")}
    return failed & situation.gates_with_history


def _is_accepted(situation: Situation, status: Status, entry: Entry) -> bool:
    """Whether the version is the new normal, and that answers every gate that held it back."""
    if status.mark is None or (status.mark.kind, status.mark.entry) != ("new_normal", entry.number):
        return False
    objecting = {each.name for each in entry.results if each.blocks} or {
        each.name for each in entry.results if each.warns
    }
    return objecting <= _unusual(situation, entry)


def _of_failure(situation: Situation, status: Status, offered: list[Offer], may_see: Callable[[str], bool]) -> Advice:
    context, partition = situation.context, situation.partitions[-1]
    log = context.log(partition)
    head = log.head()
    if status.cause == "shadow":
        refusal = next((each.refusal for each in offered if each.action == "promote"), "")
        return Advice(text=f"The new version cannot be promoted. {refusal}")
    if status.cause == "failed":
        return Advice(text="Correct what the error names, in the input or the contract. Then run it again.")
    if status.cause == "blocked":
        attempt = log.at(head, head.last_failure.entry) if head and head.last_failure else None
        if attempt is None:
            return Advice(text="A run would build the undone version again. Have the input corrected first.")
        if _is_accepted(situation, status, attempt):
            return Advice(text="It is accepted as the new normal. Build it again.", action="start_run")
        if status.unchecked or not own_reason(context, attempt):
            return Advice(text=_of_blocked(situation, status, attempt, offered))
    wait = wait_of(context, partition)
    if wait.lacking:
        return Advice(text=_of_lacking([each.dependency for each in wait.lacking], may_see))
    # Only a task can see another DAG's runs, so that is no sign of a fault.
    if unread := [each.name for each in context.contract.dependencies if each.name in wait.unseen and not each.is_runs]:
        return Advice(
            text=f"The API server cannot inspect {format_keys(unread)}. Unless it only lacks access, a run would fail "
            "too: mend what the inputs' verdict names, then run it again."
        )
    live = log.live(head)
    if live and status.cause in ("stale", "degraded") and not own_reason(context, live):
        return Advice(text="Its own inputs are as they were. Mend the asset upstream first, then this one.")
    changed = status.cause in ("blocked", "stale", "degraded")
    ready = "Its inputs have changed since it was built." if changed else wait.describe()
    return Advice(text=f"{ready if context.contract.dependencies else ''} Build it now.".strip(), action="start_run")


def _of_blocked(situation: Situation, status: Status, attempt: Entry, offered: list[Offer]) -> str:
    if refusal := next((each.refusal for each in offered if each.action == "waive" and each.refusal), None):
        return refusal
    is_incident = status.mark is not None and status.mark.kind == "incident"
    if not is_incident and {each.name for each in attempt.results if each.blocks} <= _unusual(situation, attempt):
        return _UNUSUAL_AND_BLOCKED
    return (
        "If the data is wrong, have the input corrected, and run it again. If it is right, waive the gate and promote "
        "this version."
    )


def _of_lacking(inputs: list[Dependency], may_see: Callable[[str], bool]) -> str:
    names, asset = format_keys([each.name for each in inputs]), inputs[0].published_asset
    if len(inputs) > 1:
        what = "are not ready. Have them mended or delivered"
    elif asset:
        what = f"is not ready. Mend {asset.id if may_see(asset.id) else 'that asset'}"
    else:
        what = "is not ready. Ask its producer"
    return f"A run would not help yet, since {names} {what} first, then run it again."
