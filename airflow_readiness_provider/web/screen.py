"""Takes out of an answer what its caller may not see: values of rows, and all about hidden upstream assets."""

from dataclasses import dataclass

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.assets.status import Status, resolve
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import InputError, ReadinessError
from airflow_readiness_provider.ledger.asset_state import AssetState, OpenAlert
from airflow_readiness_provider.ledger.details import from_format_1, separated
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.oncall.sight import Sight
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pins import Pin
from airflow_readiness_provider.readiness.verdicts import Reason

_NEEDS_LOGS = "Its words may quote a row, so they need the right to the DAG's task logs."
# Entries of these kinds have a reason that a person gave, or that names only the asset's own gates.
_OWN_REASONS = ("rejected", "promoted", "rolled_back", "adopted", "repaired", "collected")


@dataclass(frozen=True)
class Screen:
    """What one caller may see of one asset. Every text that the ledger or an error supplies passes through here.

    :param with_values: without it, the caller gets only what a ledger of today's format may hold
    :param hidden: the ids of the upstream assets that are hidden
    :param hidden_inputs: the names of the contract's inputs that are among those
    """

    contract: Contract
    sight: Sight
    with_values: bool
    hidden: frozenset[str]
    hidden_inputs: frozenset[str]

    @classmethod
    def of(cls, contract: Contract, sight: Sight, with_values: bool) -> "Screen":
        """Asks for every right that will be needed, so that no store's thread has to."""
        hidden, inputs = sight.hidden_upstream(contract), sight.hidden_inputs(contract)
        return cls(contract, sight, with_values, frozenset(hidden), frozenset(inputs))

    def text(self, text: str) -> str:
        return self.sight.screen(self.contract, text if self.with_values else without_quotes(text))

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
            return "not_ready", "It is not ready. You may not see the asset behind this input."
        if self.with_values:
            return reason.code, reason.describe(measured=True, remark=True)
        return reason.code, without_quotes(reason.describe(remark=True))

    def alert(self, alert: OpenAlert) -> OpenAlert:
        """An alert does not say which release raised it, and those of 0.1 can quote rows."""
        if alert.cause in ("blocked", "warning") and self.with_values:
            return alert
        return alert.model_copy(update={"reason": self.text(alert.reason) if self.with_values else _NEEDS_LOGS})

    def entry(self, context: AssetContext, entry: Entry, *, samples: bool = True) -> Entry:
        shown = with_details(context, entry) if self.with_values else _without_values(entry)
        reason, failure = shown.reason, shown.last_failure
        if reason and shown.kind not in _OWN_REASONS:
            reason = self.text(reason)
        if failure and failure.reason:
            # A later entry repeats the failure's reason, whichever release recorded it.
            repeated = reason if failure.entry == entry.number else None
            if self.with_values:
                repeated = failure.reason if failure.kind == "rejected" else self.text(failure.reason)
            failure = failure.model_copy(update={"reason": repeated})
        results = shown.results if samples else [each.model_copy(update={"samples": ()}) for each in shown.results]
        pins = tuple(map(self._pin, shown.pins))
        return shown.model_copy(
            update={"reason": reason, "last_failure": failure, "results": tuple(results), "pins": pins}
        )

    def _pin(self, pin: Pin) -> Pin:
        asset = pin.origin.dependency.published_asset if pin.origin else None
        if pin.input not in self.hidden_inputs and (asset is None or self.sight.may_see(asset.id)):
            return pin
        blank = {"version": None, "rows": None, "fingerprint": "", "location": ""}
        snapshots = tuple(each.model_copy(update=blank) for each in pin.snapshots)
        return pin.model_copy(update={"snapshots": snapshots, "origin": None})


def _without_values(entry: Entry) -> Entry:
    if entry.format > 1:
        return entry
    plain, _ = separated(*from_format_1(entry))
    is_by_package = entry.kind in ("rejected", "failed", "not_ready")
    reason = _NEEDS_LOGS if entry.reason and is_by_package else entry.reason
    return entry.model_copy(update={"reason": reason, "results": plain.results, "metrics": plain.metrics})
