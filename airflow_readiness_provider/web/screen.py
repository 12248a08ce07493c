"""Takes out of an answer what its caller may not see: values of rows, and all about hidden assets and DAGs."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.assets.status import Status, resolve
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import InputError, ReadinessError
from airflow_readiness_provider.gates.sensitive import sensitive_columns
from airflow_readiness_provider.ledger.asset_state import AssetState, OpenAlert
from airflow_readiness_provider.ledger.details import RULE_OF_FORMAT_1, from_format_1, separated
from airflow_readiness_provider.ledger.entries import Author, Entry
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.oncall.sight import Sight
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pins import Pin
from airflow_readiness_provider.readiness.verdicts import Reason, Verdict

_NEEDS_LOGS = "Its words may quote a row, so they need the right to the DAG's task logs."
_MAY_BE_SENSITIVE = "Release 0.1 may have quoted a sensitive column here, so its words are left out."
_DAG_IN_URL = re.compile(r"(?:/dags/|[?&]dag_id=)([^/?&]+)")
# Entries of these kinds have a reason that a person gave, or that names only the asset's own gates.
_OWN_REASONS = ("rejected", "promoted", "rolled_back", "adopted", "repaired", "collected")


@dataclass(frozen=True)
class Screen:
    """What one caller may see of one asset. Every text that the ledger or an error supplies passes through here.

    :param with_values: without it, the caller gets only what a ledger of today's format may hold
    :param is_sensitive: whether the asset has sensitive columns, whose values no caller gets
    :param hidden: the ids of the upstream assets that are hidden
    :param hidden_inputs: the names of the contract's inputs that are among those, or the runs of hidden DAGs
    """

    contract: Contract
    sight: Sight
    with_values: bool
    is_sensitive: bool
    hidden: frozenset[str]
    hidden_inputs: frozenset[str]

    @classmethod
    def of(cls, contract: Contract, sight: Sight, with_values: bool) -> "Screen":
        """Asks for the rights to all that is upstream, so that no store's thread has to."""
        hidden, inputs = sight.hidden_upstream(contract), sight.hidden_inputs(contract)
        return cls(
            contract, sight, with_values, bool(sensitive_columns(contract)), frozenset(hidden), frozenset(inputs)
        )

    @property
    def with_quotes(self) -> bool:
        """Whether the caller gets words that may quote any column."""
        return self.with_values and not self.is_sensitive

    def text(self, text: str) -> str:
        return self.sight.screen(self.contract, text if self.with_quotes else without_quotes(text))

    def error(self, error: ReadinessError) -> str:
        if isinstance(error, InputError) and not self.with_values:
            return f"The rows cannot be read. {_NEEDS_LOGS}"
        return self.text(str(error))

    def staleness(self) -> Staleness:
        return Staleness(hidden=self.hidden)

    def status(
        self, context: AssetContext, partition: Partition, staleness: Staleness | None, state: AssetState | None = None
    ) -> Status:
        found = resolve(context, partition, staleness, state).status
        return found.model_copy(update={"unchecked": self.text(found.unchecked)}) if found.unchecked else found

    def reason(self, name: str, reason: Reason) -> tuple[str, str]:
        """The code and the message of why an input is not ready."""
        if name in self.hidden_inputs:
            told = "It is not ready." if reason.verdict is Verdict.BLOCK else "Cannot tell whether it is ready."
            return "not_ready", f"{told} You may not see the asset or DAG behind this input."
        message = reason.describe(measured=self.with_values, remark=True)
        return reason.code, message if self.with_quotes else without_quotes(message)

    def alerts(self, context: AssetContext, partition: Partition) -> list[OpenAlert]:
        """The open ones. An alert does not say which release raised it, and those of 0.1 can quote rows."""
        alerts = [each for each in context.asset_log.state().alerts if each.partition == partition.key]
        withheld = None if self.with_values else _NEEDS_LOGS
        if alerts and self.with_values and self.is_sensitive and _was_begun_by_0_1(context, partition):
            withheld = _MAY_BE_SENSITIVE
        return [self._alert(each, withheld) for each in alerts]

    def _alert(self, alert: OpenAlert, withheld: str | None) -> OpenAlert:
        reason = alert.reason if alert.cause in ("blocked", "warning") else self.text(alert.reason)
        dag = _DAG_IN_URL.search(alert.log_url or "")
        log_url = None if dag and not self.sight.may_see_dag(unquote(dag[1])) else alert.log_url
        return alert.model_copy(update={"reason": withheld or reason, "log_url": log_url})

    def entry(self, context: AssetContext, entry: Entry, *, samples: bool = True) -> Entry:
        shown = self._with_values(context, entry) if self.with_values else _without_values(entry, _NEEDS_LOGS)
        reason, failure = shown.reason, shown.last_failure
        if reason and shown.kind not in _OWN_REASONS:
            reason = self.text(reason)
        if failure and failure.reason:
            # A later entry repeats the failure's reason, whichever release recorded it.
            repeated = reason if failure.entry == entry.number else None
            if self.with_quotes:
                repeated = failure.reason if failure.kind == "rejected" else self.text(failure.reason)
            failure = failure.model_copy(update={"reason": repeated})
        results = shown.results if samples else [each.model_copy(update={"samples": ()}) for each in shown.results]
        pins = tuple(map(self._pin, shown.pins))
        screened = {"reason": reason, "last_failure": failure, "results": tuple(results), "pins": pins}
        return shown.model_copy(update=screened | {"author": self._author(entry.author)})

    def _with_values(self, context: AssetContext, entry: Entry) -> Entry:
        """Release 0.1 kept sensitive columns out of samples, but not out of measured values and errors."""
        whole = with_details(context, entry)
        is_old = entry.format == 1 or any(each.expected == RULE_OF_FORMAT_1 for each in entry.results)
        if not (self.is_sensitive and is_old):
            return whole
        plain = _without_values(entry, _MAY_BE_SENSITIVE)
        pairs = zip(plain.results, whole.results, strict=True)
        results = tuple(result.model_copy(update={"samples": sampled.samples}) for result, sampled in pairs)
        return plain.model_copy(update={"results": results})

    def _author(self, author: Author) -> Author:
        if author.dag_id is None or self.sight.may_see_dag(author.dag_id):
            return author
        return Author(actor=author.actor, run_id="a run of a DAG that you may not see")

    def _pin(self, pin: Pin) -> Pin:
        if pin.input not in self.hidden_inputs and not (pin.origin and self.sight.hides(pin.origin.dependency)):
            return pin
        blank = {"version": None, "rows": None, "fingerprint": "", "location": "", "weakness": None}
        snapshots = tuple(each.model_copy(update=blank) for each in pin.snapshots)
        return pin.model_copy(update={"snapshots": snapshots, "origin": None})


def _was_begun_by_0_1(context: AssetContext, partition: Partition) -> bool:
    log = context.log(partition)
    return log.head() is not None and all(each.format == 1 for each in log.between(1, 1))


def _without_values(entry: Entry, withheld: str) -> Entry:
    if entry.format > 1:
        return entry
    plain, _ = separated(*from_format_1(entry))
    is_by_package = entry.kind in ("rejected", "failed", "not_ready")
    reason = withheld if entry.reason and is_by_package else entry.reason
    return entry.model_copy(update={"reason": reason, "results": plain.results, "metrics": plain.metrics})
