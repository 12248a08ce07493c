"""One asset's health, in two looks: a quick one at its ledger, and a slower one at its rows, inputs and past."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.ledger.asset_log import outermost, partition_named
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG, AssetState
from airflow_readiness_provider.ledger.ports import MarksLogs
from airflow_readiness_provider.oncall.findings import SOUND, Finding, Wait, find, wait_of
from airflow_readiness_provider.oncall.report import Attention
from airflow_readiness_provider.oncall.spans import Span, spans_of, standings
from airflow_readiness_provider.oncall.timeline import ended_since
from airflow_readiness_provider.partitioning.partitions import Partition

RECENT = 14
"""How many partitions the strip shows, and the first look reads."""
DEPTH = 31
"""How many of the latest live partitions have their rows and inputs inspected at least, and their warnings counted."""
EXPIRES_AFTER = timedelta(minutes=15)
"""An older look says nothing about the present."""
_WAITING = ("late", "missed_sla", "broken")
_SPANS_INSPECTED = 3
_VAIN_SECONDS = 5.0
"""Once rows or inputs that cannot be read have cost an inspection this much time, it asks them no more."""
Progress = Callable[[], None]

_UNREAD = Finding("unknown")
_UNINSPECTED = Finding("unknown", is_live=True)
CHECKING = Finding("unknown", "checking", "It is still being looked at.")
_NO_RECORD = Finding("unknown", "no_record", "Nothing is recorded. It has never run, or its store is not mounted here.")
_NONE_LIVE = Finding("unknown", "no_record", "A build has begun, but nothing has been published yet.")


@dataclass(frozen=True)
class Condition:
    """What is known of an asset, for any reader. A span without partitions is about the whole asset."""

    spans: tuple[Span, ...]
    as_of: datetime | None = None
    recent: tuple[Attention, ...] = ()
    inspected_from: str | None = None

    @property
    def is_complete(self) -> bool:
        return all(each.finding is not CHECKING for each in self.spans)


class _Read(NamedTuple):
    """The finding on a log, with the log's mark and the number of its latest entry at the time."""

    mark: Hashable
    number: int
    finding: Finding


@dataclass(frozen=True)
class _Listing:
    """The asset's logs at one time. `partitions` are all from the first that has a log on, oldest first."""

    at: datetime
    state: AssetState
    marks: Mapping[str, Hashable]
    partitions: list[Partition]


class _Inspected(NamedTuple):
    """The finding on a live partition. Its log may have grown from `before` to `after` entries between the looks."""

    before: int
    after: int
    finding: Finding

    def holds_for(self, known: _Read) -> bool:
        return self.before <= known.number <= self.after or self.finding.cause == "unreadable"


@dataclass(frozen=True)
class _Inspection:
    """What the rows and inputs showed, of live partitions and of overdue ones."""

    at: datetime
    live: dict[str, _Inspected] = field(default_factory=dict)
    waits: dict[str, Wait] = field(default_factory=dict)


class Survey:
    """Keeps an asset's findings between looks, and reads a log again only once it has changed.

    The two looks may run at the same time, so that inputs which hang do not hide what the ledger says. Each
    calls `progress` after every partition.
    """

    def __init__(self, contract: Contract, depth: int = DEPTH) -> None:
        self.contract, self.depth = contract, depth
        self._read: dict[str, _Read] = {}
        self._listing: _Listing | None = None
        self._inspection: _Inspection | None = None

    def read_ledger(self, context: AssetContext, progress: Progress = lambda: None) -> None:
        now, ledger = context.now(), context.store.ledger
        state = context.opening_state()
        marks = dict(ledger.marks()) if isinstance(ledger, MarksLogs) else dict.fromkeys(ledger.logs())
        marks.pop(ASSET_LOG, None)
        listing = _Listing(now, state, marks, self._partitions(marks, state, now))
        logged = [each for each in listing.partitions if each.key in marks]
        alerted = {each.partition for each in state.alerts}
        for partition in logged[:-RECENT]:
            known = self._read.get(partition.key)
            if known.mark != marks[partition.key] if known else (self._inspection or partition.key in alerted):
                self._update(context, partition, listing, progress)
        for partition in logged[-RECENT:]:
            self._update(context, partition, listing, progress)
        self._listing = listing

    def inspect(self, context: AssetContext, progress: Progress = lambda: None) -> None:
        """The slower look, which follows `read_ledger`."""
        listing, inspection = self._listing, _Inspection(context.now())
        assert listing is not None
        logged = [each for each in listing.partitions if each.key in listing.marks]
        for partition in logged[:-RECENT]:
            self._update(context, partition, listing, progress)
        # Rows that are lost stay in view when their partition is no longer among the latest, and so do stale ones.
        earlier = self._inspection.live if self._inspection else {}
        suspects = {key for key, each in earlier.items() if each.finding.cause in ("stale", "lost")}
        suspects |= {each.partition for each in listing.state.alerts if each.cause in ("stale", "sweep", "degraded")}
        suspects |= set(self._latest_live(listing))
        live = [each for each in logged if each.key in suspects and self._read[each.key].finding.is_live]
        inspection.live.update(self._inspect_live(context, live, progress))
        if self.contract.dependencies:
            spans = spans_of(self.contract, listing.partitions, self._standings(listing, inspection), listing.state)
            inspection.waits.update(_inspect_waits(context, spans, progress))
        self._inspection = inspection

    def condition(self) -> Condition:
        """What the latest looks have found."""
        listing, inspection = self._listing, self._inspection
        assert listing is not None
        whole = []
        if freeze := listing.state.freeze:
            whole.append(Finding("warning", "frozen", f"Frozen by {freeze.by}: {freeze.reason}"))
        if not listing.partitions:
            return Condition(tuple(map(Span, [_NO_RECORD, *whole])), listing.at)
        if inspection is None or listing.at - inspection.at > EXPIRES_AFTER:
            inspection = _Inspection(listing.at)
        findings = self._standings(listing, inspection)
        if inspection is not self._inspection or any(each is _UNINSPECTED or each is _UNREAD for each in findings):
            whole.append(CHECKING)
        spans = spans_of(self.contract, listing.partitions, findings, listing.state)
        if not spans and all(each.state == "pending" for each in findings):
            whole.append(_NONE_LIVE)
        recent = zip(listing.partitions[-RECENT:], findings[-RECENT:], strict=True)
        return Condition(
            spans=(*(_with_wait(each, inspection) for each in spans), *map(Span, whole)),
            as_of=min(listing.at, inspection.at),
            recent=tuple(_attention(each, found, listing.state) for each, found in recent),
            inspected_from=next(iter(self._latest_live(listing)), None),
        )

    def _partitions(self, marks: Mapping[str, Hashable], state: AssetState, now: datetime) -> list[Partition]:
        asset = self.contract.asset
        first = outermost(asset, marks)
        if first is None:
            return []
        ended = ended_since(asset.partitioning, first, now)
        keys = marks.keys() | {key for hold in state.holds for key in hold.partitions}
        # These have not ended yet, or lie before the timeline.
        others = (partition_named(asset, key) for key in keys - {each.key for each in ended})
        extra = [each for each in others if each and asset.partitioning.exists(each)]
        return sorted([*ended, *extra]) if extra else ended

    def _update(self, context: AssetContext, partition: Partition, listing: _Listing, progress: Progress) -> None:
        known, mark = self._read.get(partition.key), listing.marks[partition.key]
        if known is None or mark is None or known.mark != mark:
            self._read[partition.key] = _Read(mark, *find(context, partition))
            progress()

    def _inspect_live(
        self, context: AssetContext, partitions: list[Partition], progress: Progress
    ) -> dict[str, _Inspected]:
        found, staleness, in_vain = {}, Staleness(), 0.0
        unchecked = None
        for partition in partitions:
            known, began = self._read[partition.key], time.monotonic()
            if unchecked and in_vain > _VAIN_SECONDS:
                if known.finding.cause in (None, "warning"):
                    found[partition.key] = _Inspected(known.number, known.number, unchecked)
                continue
            number, finding = find(context, partition, staleness)
            found[partition.key] = _Inspected(min(known.number, number), number, finding)
            if finding.cause == "unchecked":
                unchecked = finding
                in_vain += time.monotonic() - began
            progress()
        return found

    def _latest_live(self, listing: _Listing) -> list[str]:
        keys = []
        for partition in reversed(listing.partitions):
            known = self._read.get(partition.key)
            if known and known.finding.is_live and partition.key in listing.marks:
                keys.append(partition.key)
            if len(keys) == self.depth:
                break
        return keys[::-1]

    def _standings(self, listing: _Listing, inspection: _Inspection) -> list[Finding]:
        in_order, found = self._latest_live(listing), {}
        latest, recent = set(in_order), set(in_order[-DEPTH:])
        for key in listing.marks:
            known, inspected = self._read.get(key), inspection.live.get(key)
            if known is None:
                found[key] = _UNREAD
            elif inspected and inspected.holds_for(known):
                found[key] = inspected.finding
            elif key in latest and known.finding is SOUND:
                found[key] = _UNINSPECTED
            else:
                found[key] = known.finding
            # A soft failure may never be fixed, so it needs attention only while it is recent.
            if found[key].cause == "warning" and key not in recent:
                found[key] = SOUND
        return list(standings(self.contract, listing.partitions, found, listing.state, listing.at))


def _attention(partition: Partition, finding: Finding, state: AssetState) -> Attention:
    """As in a status, a freeze is no partition's cause, but it puts a warning on each that is live."""
    health = "warning" if state.freeze and finding.state == "normal" else finding.state
    return Attention(partition=partition.key, state=health, cause=finding.cause)


def _inspect_waits(context: AssetContext, spans: list[Span], progress: Progress) -> dict[str, Wait]:
    """What both ends of the latest overdue spans wait for."""
    waiting = [each for each in spans if each.finding.cause in _WAITING and not each.finding.is_live]
    ends = {end for each in waiting[-_SPANS_INSPECTED:] for end in (each.partitions[0], each.partitions[-1])}
    waits, in_vain = {}, 0.0
    for partition in sorted(ends, reverse=True):
        began = time.monotonic()
        waits[partition.key] = wait = wait_of(context, partition)
        progress()
        if wait.unseen:
            in_vain += time.monotonic() - began
        if in_vain > _VAIN_SECONDS:
            break
    return waits


def _with_wait(span: Span, inspection: _Inspection) -> Span:
    """An input explains a span only if both of its ends lack that input."""
    first, last = (inspection.waits.get(each.key) for each in (span.partitions[0], span.partitions[-1]))
    if last is None or span.finding.cause not in _WAITING:
        return span
    always = {each.dependency.name for each in first.lacking} if first else set()
    culprits = [each for each in last.lacking if each.dependency.name in always]
    # Another asset comes first, since its own problem can be mended here.
    culprit = min(culprits, key=lambda each: each.dependency.published_asset is None, default=None)
    message = f"{span.finding.message} {last.describe()}"
    if first and first.is_over and not last.is_over:
        message += f" The inputs of {span.partitions[0].key} are ready now."
    span.finding = replace(span.finding, message=message, culprit=culprit)
    return span
