"""What the asset's own log holds: waivers, holds, open alerts, and all else that belongs to no single version."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, model_validator
from pydantic_core import to_jsonable_python

from airflow_readiness_provider.contract.notifications import Cause
from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.ledger.entries import Logged
from airflow_readiness_provider.models import Record

Ruling = Literal["confirmed", "dismissed"]
MarkKind = Literal["incident", "new_normal"]

ASSET_LOG = "_asset"

EventKind = Literal[
    "identity", "table", "input_types", "rules", "restated", "repaired",
    "waiver", "hold", "release", "feedback", "ruling", "run", "run_refused", "mark",
    "alert", "alert_sent", "alert_undelivered", "alert_escalated", "alert_closed", "ack",
    "swap", "announced", "recomputed", "callbacks_owed", "callbacks_done", "callback_failed",
]  # fmt: skip
"""The events that this release writes. Readers pass over any other."""


class Decision(Record):
    """Who decided something, when and why."""

    by: str
    at: datetime
    reason: str


class Waiver(Decision):
    """A decision that lets a gate's failure pass until a time. Without `partitions`, for all of them.

    With `version`, it lets that version pass and no other.
    """

    gate: str
    until: datetime
    partitions: tuple[str, ...] = ()
    version: str | None = None

    def covers(self, key: str, version: str | None = None) -> bool:
        if version and self.version not in (None, version):
            return False
        return not self.partitions or key in self.partitions


class Hold(Decision):
    """A decision that withdraws `partitions` from readers or, without any, freezes the whole asset."""

    partitions: tuple[str, ...] = ()

    def describe(self) -> str:
        return f"{'withdrawn' if self.partitions else 'frozen'} by {self.by}: {self.reason}"


class RequestedRun(Decision):
    """A decision to start or clear a DAG run for the partitions from `first` to `last`."""

    first: str
    last: str
    dag_id: str
    run_id: str


class Mark(Decision):
    """A decision on what the baselines make of a partition.

    An `incident` stays out of them. With `new_normal`, what moved in the version that the partition's entry numbered
    `entry` describes is usual from that partition on. Without a grain, an incident has an `entry` too.
    """

    kind: MarkKind
    partition: str
    entry: int | None = None


class Feedback(Decision):
    """A consumer's doubt, which is `reason`. `reference` leads to their question or trace."""

    id: str
    partition: str | None = None
    column: str | None = None
    reference: str | None = None
    ruling: Ruling | None = None
    ruled: Decision | None = None


def apply_waivers(results: Iterable[GateResult], waivers: Iterable[Waiver]) -> tuple[GateResult, ...]:
    """The results with waived gates changed from blocking to a warning. A waived gate keeps its status."""
    by_gate = {waiver.gate: waiver for waiver in waivers}

    def waived(result: GateResult, waiver: Waiver) -> GateResult:
        note = f"waived by {waiver.by} until {waiver.until:%Y-%m-%d %H:%M %Z}: {waiver.reason}"
        return result.model_copy(update={"action": "waived", "waiver": note})

    return tuple(waived(each, by_gate[each.name]) if each.blocks and each.name in by_gate else each for each in results)


class Identity(Record):
    """What the store's partition keys mean."""

    grain: str
    timezone: str


class Rules(Record):
    """The rules in use. `digest` also covers their reason, approver and dates."""

    version: str
    digest: str


class OwedCallback(Record):
    """An `on_publish` callback that has not yet succeeded for the partition's live version."""

    partition: str
    name: str
    since: datetime
    error: str | None = None


class OpenAlert(Record):
    """An alert whose cause has not passed. `gates` are those that failed; others failing is another cause."""

    id: str
    partition: str
    cause: Cause
    gates: tuple[str, ...] = ()
    reason: str
    raised_at: datetime
    log_url: str | None = None
    sent_at: datetime | None = None
    acknowledged_by: str | None = None
    escalated: bool = False


class Silence(Record):
    """A time until which alerts of one cause are recorded for any partition, and not sent."""

    cause: Cause
    gates: tuple[str, ...] = ()
    until: datetime

    def covers(self, alert: OpenAlert, now: datetime) -> bool:
        return now < self.until and (self.cause, self.gates) == (alert.cause, alert.gates)


class AssetState(Record):
    """What is in force or open for an asset. Nothing else is kept, so that it does not grow with the asset's age.

    `input_types` holds the column types that each text input had, so that they stay the same. Swaps that were made
    outside Airflow have their asset event up to the entry numbered `announced`. In an asset that reads its own past,
    `restated` holds the partitions that were swapped after a later one had been built. `table` is the setting of
    the last Delta or Iceberg table that a writer named. `runs` are the latest few that people asked for.
    """

    identity: Identity | None = None
    table: str | None = None
    input_types: dict[str, dict[str, str]] = Field(default_factory=dict)
    rules: Rules | None = None
    waivers: tuple[Waiver, ...] = ()
    holds: tuple[Hold, ...] = ()
    alerts: tuple[OpenAlert, ...] = ()
    silences: tuple[Silence, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    callbacks: tuple[OwedCallback, ...] = ()
    announced: int = 0
    restated: tuple[str, ...] = ()
    runs: tuple[RequestedRun, ...] = ()
    marks: tuple[Mark, ...] = ()

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def known_types(self) -> dict[str, dict[str, str]]:
        """A copy of `input_types`, for a workspace to add to."""
        return {name: dict(columns) for name, columns in self.input_types.items()}

    def waivers_for(self, key: str, now: datetime, version: str | None = None) -> tuple[Waiver, ...]:
        """Those in force for one version of the partition or, without `version`, for any."""
        return tuple(each for each in self.waivers if now < each.until and each.covers(key, version))

    @property
    def freeze(self) -> Hold | None:
        return next((each for each in self.holds if not each.partitions), None)

    def withdrawal(self, key: str) -> Hold | None:
        return next((each for each in self.holds if key in each.partitions), None)

    def hold_on(self, key: str) -> Hold | None:
        return self.withdrawal(key) or self.freeze


class ListChange(Record):
    """How a list changed: the places of the items that left, and the new items with their places in the result."""

    removed: tuple[int, ...]
    added: tuple[tuple[int, JsonValue], ...]


class StateChange(Record):
    """How a state differs from that of entry `base`."""

    base: int
    lists: dict[str, ListChange]
    values: dict[str, JsonValue]

    @classmethod
    def between(cls, old: AssetState, new: AssetState, base: int) -> Self:
        lists, values = {}, {}
        for name, now in new:
            before = getattr(old, name)
            if before == now:
                continue
            if isinstance(now, tuple) and (change := _list_change(before, now)):
                lists[name] = change
            else:
                values[name] = to_jsonable_python(now)
        return cls(base=base, lists=lists, values=values)

    def applied_to(self, old: AssetState) -> AssetState:
        fields: dict[str, Any] = dict(old) | self.values
        for name, change in self.lists.items():
            removed = set(change.removed)
            items = [item for place, item in enumerate(fields.get(name, ())) if place not in removed]
            for place, item in change.added:
                items.insert(place, item)
            fields[name] = items
        return AssetState.model_validate(fields)


def _list_change(old: tuple[Any, ...], new: tuple[Any, ...]) -> ListChange | None:
    """None if the items that stay have changed their order."""
    staying = set(old) & set(new)
    if [each for each in old if each in staying] != [each for each in new if each in staying]:
        return None
    return ListChange(
        removed=tuple(place for place, item in enumerate(old) if item not in staying),
        added=tuple((place, to_jsonable_python(item)) for place, item in enumerate(new) if item not in staying),
    )


class AssetEntry(Logged):
    """One event, with the asset's `state` after it or, where that is large, only its `change`.

    An entry that concerns several partitions lists them under `partitions` in its `details`.
    """

    kind: str
    partition: str | None = None
    reason: str | None = None
    details: dict[str, JsonValue] = Field(default_factory=dict)
    state: AssetState | None = None
    change: StateChange | None = None

    @model_validator(mode="after")
    def _check_state(self) -> Self:
        if self.state is None and (self.change is None or self.change.base >= self.number):
            raise ValueError("it holds no state")
        return self

    def concerns(self, key: str) -> bool:
        listed = self.details.get("partitions")
        return key in listed if isinstance(listed, list) and listed else self.partition in (None, key)
