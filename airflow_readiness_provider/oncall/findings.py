"""What is wrong with one partition, in words that hold no value of a row."""

from dataclasses import dataclass, replace

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.assets.status import Resolved, resolve
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.errors import DamagedLedgerError, ReadinessError
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.ledger.asset_state import AssetState
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.oncall.report import Health, ProblemCause
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.check import InputRequirements, check_window
from airflow_readiness_provider.readiness.verdicts import Verdict


@dataclass(frozen=True)
class Culprit:
    """The input of the asset `reader` that explains a finding, with the key of its latest partition at fault."""

    reader: str
    dependency: Dependency
    key: str | None = None


@dataclass(frozen=True)
class Finding:
    """A partition's state and cause, whatever is on hold and whatever may be served in its place.

    :param detail: more words, which may speak of other assets
    :param topic: equal for neighbours that share their problem, such as the names of the gates that failed
    :param is_live: whether the partition has a live version
    """

    state: Health
    cause: ProblemCause | None = None
    message: str = ""
    detail: str | None = None
    topic: str = ""
    is_live: bool = False
    culprit: Culprit | None = None


SOUND = Finding("normal", is_live=True)
UNTRIED = Finding("unavailable", "missed_sla", "Overdue, and no run has built it.")
_NO_HOLDS = AssetState()
_MESSAGES = {
    "late": "Its inputs were not ready at the last attempt.",
    "broken": "The last attempt met a fault that may pass.",
    "failed": "The build failed.",
    "lost": "Its rows are lost or damaged.",
    "shadow": "A new version passed its gates, and waits to be promoted.",
}


def find(context: AssetContext, partition: Partition, staleness: Staleness | None = None) -> tuple[int, Finding]:
    """The number of the partition's latest entry, and the finding. With `staleness`, rows and inputs count too."""
    try:
        resolved = resolve(context, partition, staleness, _NO_HOLDS)
        finding = _finding(context, partition, resolved, staleness)
    except DamagedLedgerError as error:
        return 0, Finding("unknown", "unreadable", "Cannot read its record.", str(error))
    return resolved.head.number if resolved.head else 0, finding


def _finding(context: AssetContext, partition: Partition, resolved: Resolved, staleness: Staleness | None) -> Finding:
    status, head = resolved.status, resolved.head
    if head is None or (head.live is None and status.cause in (None, "missed_sla")):
        return UNTRIED
    live = resolved.entry if head.live else None
    state: Health = status.state.value if live else "unavailable"
    found = Finding(state, status.cause, _MESSAGES.get(status.cause or "", ""), is_live=head.live is not None)
    if live and status.unchecked and status.cause in (None, "warning"):
        return replace(found, state="unknown", cause="unchecked", message="It is published.", detail=status.unchecked)
    if status.cause is None:
        return SOUND
    if status.cause == "blocked":
        return _blocked(context, partition, head, found)
    if status.cause in ("failed", "broken") and head.last_failure:
        attempt = context.log(partition).at(head, head.last_failure.entry)
        return replace(found, detail=attempt.reason if attempt.format > 1 else None)
    if live and staleness and status.cause == "stale" and (stale := staleness.stale_input(context, live)):
        culprit = Culprit(stale.reader, stale.dependency)
        detail = f"{stale.describe()}."
        return replace(found, message="Out of date:", detail=detail, topic=stale.dependency.name, culprit=culprit)
    if live and status.cause == "degraded":
        return _degraded(context, live, found)
    if live and status.cause == "warning":
        gates = format_keys([_name_of(each) for each in live.results if each.warns])
        return replace(found, message=f"Published with a warning from {gates}.", topic=gates)
    return found


def _name_of(result: GateResult) -> str:
    return f"{result.name} (waived)" if result.waiver else result.name


def _blocked(context: AssetContext, partition: Partition, head: Entry, found: Finding) -> Finding:
    if head.last_failure is None or head.last_failure.kind != "rejected":
        return replace(found, message="It was rolled back, and its inputs are still those of the undone version.")
    results = context.log(partition).at(head, head.last_failure.entry).results
    gates = format_keys([each.name for each in results if each.blocks])
    stays = " The earlier version stays live." if head.live else ""
    return replace(found, message=f"Blocked by the gate{'s' * (', ' in gates)} {gates}.{stays}", topic=gates)


def _degraded(context: AssetContext, live: Entry, found: Finding) -> Finding:
    pin = next(each for each in live.pins if each.missing or (each.degraded and each.fallback is None))
    keys = pin.missing or [each.key for each in pin.snapshots if each.degraded]
    dependency = next((each for each in context.contract.dependencies if each.name == pin.input), None)
    culprit = Culprit(context.asset.id, dependency, keys[-1]) if dependency else None
    return replace(found, message=f"Incomplete: {live.inputs.describe_loss()}.", topic=pin.input, culprit=culprit)


@dataclass(frozen=True)
class Wait:
    """What an overdue partition lacks now. `unseen` names the inputs on which no verdict could be had here."""

    lacking: tuple[Culprit, ...] = ()
    unseen: tuple[str, ...] = ()

    @property
    def is_over(self) -> bool:
        return not (self.lacking or self.unseen)

    def describe(self) -> str:
        if self.lacking:
            return f"It waits for {format_keys([each.dependency.name for each in self.lacking])}."
        if self.unseen:
            return f"Cannot tell whether {format_keys(self.unseen)} is ready."
        return "Its inputs are ready now."


def wait_of(context: AssetContext, partition: Partition) -> Wait:
    """Inspect a partition's inputs. Another DAG's runs can be seen only by a task."""
    needs = InputRequirements.of(context.contract)
    lacking, unseen = [], []
    for window in needs.windows(partition):
        if window.dependency.is_runs:
            unseen.append(window.dependency.name)
            continue
        try:
            report = check_window(needs, partition, window, context.adapters, context.now())
        except ReadinessError:
            unseen.append(window.dependency.name)
            continue
        if report.verdict is Verdict.BLOCK:
            lacking.append(Culprit(context.asset.id, window.dependency, report.missing[-1]))
        elif report.verdict is Verdict.UNKNOWN:
            unseen.append(window.dependency.name)
    return Wait(tuple(lacking), tuple(unseen))
