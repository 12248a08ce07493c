"""What mends a partition, in words and as the action to take."""

from pydantic import Field

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness, own_reason
from airflow_readiness_provider.assets.status import Status, resolve
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.oncall.findings import wait_of
from airflow_readiness_provider.oncall.offers import Offer, offers
from airflow_readiness_provider.oncall.ports import ACTIVE, Runs
from airflow_readiness_provider.oncall.situation import ActionName, Situation
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.recovery.impact import builds_itself

_WITHOUT_RECORD = (
    "Cannot tell: this asset's store holds no record at all. If it has been published before, the store is not mounted "
    "on the API server. If not, start its first run."
)


class Advice(Record):
    """What to do next."""

    text: str | None = Field(description="Null if nothing needs doing.")
    action: ActionName | None = Field(None, description="Null if no action helps yet, or a person has to choose.")


def advise(situation: Situation, runs: Runs) -> Advice:
    """The advice for a range is that for its last partition."""
    context, partition = situation.context, situation.partitions[-1]
    status = resolve(context, partition, Staleness(), situation.state).status
    offered = offers(situation, runs)
    possible = {each.action for each in offered if each.refusal is None}
    if status.cause == "held":
        return Advice(text="It stays withdrawn until it is released. Mend it first, if it is wrong.", action="release")
    if status.cause in (None, "warning"):
        return Advice(text=_of_published(status))
    if situation.state.freeze:
        return Advice(text="The asset is frozen, so no new version can go live. Release it first.", action="release")
    if "promote" in possible:
        return Advice(text="Review how the new version differs, and promote it.", action="promote")
    if busy := next((each for each in situation.runs if runs.state(each.dag_id, each.run_id) in ACTIVE), None):
        return Advice(text=f"Wait for the run that {busy.by} asked for.")
    if not any(situation.heads) and not context.recorded_ends():
        return Advice(text=_WITHOUT_RECORD)
    advice = _of_failure(context, partition, status, offered)
    if advice.action != "start_run":
        return advice
    if not runs.dags():
        return Advice(text=f"{advice.text} No DAG that you may see builds this asset, so none can be run from here.")
    # A job of the user's own may go by the run's dates, which a cleared run keeps.
    clear = "clear_run" in possible and not builds_itself(context.contract)
    return Advice(text=advice.text, action="clear_run" if clear else "start_run")


def _of_published(status: Status) -> str | None:
    if status.unchecked:
        return "Give the API server access to what it could not read. Until then, nothing here says that it is sound."
    if status.cause == "warning":
        return "It is published. Tell the gate's owner, and hold it or roll it back if the data is wrong."
    return None


def _of_failure(context: AssetContext, partition: Partition, status: Status, offered: list[Offer]) -> Advice:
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
        if status.unchecked or not own_reason(context, attempt):
            return Advice(
                text="If the data is wrong, have the input corrected, and run it again. If it is right, waive the gate "
                "and promote this version."
            )
    wait = wait_of(context, partition)
    if wait.lacking:
        names = format_keys([each.dependency.name for each in wait.lacking])
        mend = "Mend that asset" if wait.lacking[0].dependency.published_asset else "Ask its producer"
        return Advice(text=f"A run would not help yet, since {names} is not ready. {mend} first, then run it again.")
    live = log.live(head)
    if live and status.cause in ("stale", "degraded") and not own_reason(context, live):
        return Advice(text="Its own inputs are as they were. Rebuild the asset upstream first, then this one.")
    changed = status.cause in ("blocked", "stale", "degraded")
    ready = "Its inputs have changed since it was built." if changed else wait.describe()
    return Advice(text=f"{ready if context.contract.dependencies else ''} Build it now.".strip(), action="start_run")
