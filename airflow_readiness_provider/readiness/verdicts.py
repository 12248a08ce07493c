"""The one function that turns evidence into a verdict. The sensor, trigger, command line and API all call it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.readiness.evidence import (
    Absent,
    CompletionSignal,
    Condition,
    Data,
    Delivery,
    Evidence,
    Fault,
    Manifest,
    Marker,
    UpstreamRun,
)
from airflow_readiness_provider.readiness.pins import Snapshot

UNKNOWN_CODES = frozenset(
    {"manifest_unreadable", "data_unreadable", "no_version", "no_expected_rows", "unproven_empty"}
)
_RUN_REASONS = {
    "pending": ("missing", "has not reached an allowed state"),
    "failed": ("upstream_failed", "failed"),
    "skipped": ("upstream_skipped", "was skipped"),
}


class Verdict(StrEnum):
    """Whether an input is proven complete, could not be judged, or is not complete."""

    PASS = "PASS"
    UNKNOWN = "UNKNOWN"
    BLOCK = "BLOCK"

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        """BLOCK outranks UNKNOWN, which outranks PASS."""
        return max(verdicts, key=list(cls).index, default=cls.PASS)


@dataclass(frozen=True)
class Reason:
    """Why a partition is not proven complete.

    A `final` reason ends the wait. `message` enters the ledger, so it holds no value of a row. Words that may hold
    one go in `measured`, which is shown but never recorded. Nor is `remark`, which another asset's owner made.
    """

    code: str
    message: str
    final: bool = False
    measured: str = ""
    remark: str = ""

    def describe(self, *, measured: bool = False, remark: bool = False) -> str:
        text = (measured and self.measured) or self.message
        return f"{text} ({self.remark})" if remark and self.remark else text

    @property
    def verdict(self) -> Verdict:
        return Verdict.UNKNOWN if self.code in UNKNOWN_CODES else Verdict.BLOCK


@dataclass(frozen=True)
class Finding:
    """The verdict on one input partition. It has a snapshot exactly when it passes."""

    key: str
    reasons: tuple[Reason, ...]
    snapshot: Snapshot | None = None

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(reason.verdict for reason in self.reasons)


def judge(name: str, wanted: InputPartition, evidence: Evidence, not_before: datetime | None = None) -> Finding:
    """Every reason why this partition of input `name` is not proven complete, or else its snapshot."""
    signal, data = evidence.signal, evidence.data
    reasons = tuple(_reasons(wanted, evidence, not_before))
    if reasons:
        return Finding(wanted.key, reasons)
    manifest = signal if isinstance(signal, Manifest) else None
    chosen = evidence.chosen or ()
    snapshot = Snapshot(
        input=name,
        key=wanted.key,
        version=manifest.version if manifest else None,
        rows=data.rows if isinstance(data, Data) and isinstance(data.rows, int) else None,
        fingerprint=evidence.fingerprint or "",
        location=chosen[0] if len(chosen) == 1 else wanted.location,
        verified=manifest is not None,
        degraded=manifest is not None and manifest.degraded,
        snapshot_id=evidence.snapshot_id,
        weakness=signal.weakness if isinstance(signal, Marker) else None,
        files=chosen if len(chosen) > 1 else None,
    )
    return Finding(wanted.key, (), snapshot)


def _reasons(wanted: InputPartition, evidence: Evidence, not_before: datetime | None) -> Iterator[Reason]:
    signal, data = evidence.signal, evidence.data
    seen = data if isinstance(data, Data) else Data(rows=data)
    delivery = signal if isinstance(signal, Delivery) else evidence.delivery
    if isinstance(signal, Fault):
        yield Reason("manifest_unreadable", signal.message)
    elif delivery and signals_done(signal, wanted) and (unmet := list(against_delivery(delivery))):
        yield from unmet
    elif isinstance(signal, Absent):
        count = len(seen.files or ())
        present = f"{count:,} data file{'s are' if count > 1 else ' is'} there, but " if count else ""
        yield Reason("missing", f"{present}{signal.what} does not exist")
    elif isinstance(signal, UpstreamRun):
        if signal.outcome != "allowed":
            code, state = _RUN_REASONS[signal.outcome]
            yield Reason(code, f"{signal.what} {state}", signal.final)
    elif isinstance(signal, Condition):
        if not signal.held:
            yield Reason("condition_false", signal.detail, measured=signal.measured)
        elif seen.rows == 0:
            yield Reason("unproven_empty", "the proof holds, but there are no rows; only a control can prove that")
    else:
        if isinstance(signal, Manifest):
            yield from _against_manifest(wanted, signal, seen)
        elif isinstance(signal, Marker):
            yield from _against_marker(signal, seen)
        else:
            yield from _unvouched(seen, "files have arrived")
        if not_before and signal.written and signal.written < not_before:
            yield Reason(
                "too_old",
                f"it was published at {signal.written:%Y-%m-%d %H:%M %Z}; freshness needs "
                f"{not_before:%Y-%m-%d %H:%M %Z} or later",
            )
        elif not_before and signal.written is None:
            yield Reason("manifest_unreadable", "freshness is set, but the producer does not say when it published")
    if isinstance(seen.rows, Fault):
        yield Reason("data_unreadable", seen.rows.message)


def _against_manifest(wanted: InputPartition, manifest: Manifest, data: Data) -> Iterator[Reason]:
    if manifest.partition is None:
        yield Reason("manifest_unreadable", "the manifest has no 'partition'; the producer must write the key")
    elif manifest.partition not in wanted.keys:
        yield Reason("wrong_partition", f"the manifest is for {manifest.partition}, not {wanted.key}")
    if not manifest.complete:
        state = f"the manifest's state is {manifest.state or 'not given'}, not COMPLETE"
        yield Reason("incomplete", state, remark=manifest.remark)
    if not (manifest.complete and manifest.partition in wanted.keys):
        # Counts and versions of an unfinished or other load say nothing more about this one.
        return
    if not manifest.version:
        yield Reason("no_version", "the manifest has no 'version'; the producer must write one")
    elif others := [each for each in data.versions if each != manifest.version]:
        yield Reason("version_mismatch", f"the manifest says {manifest.version}, but the data is {format_keys(others)}")
    if manifest.files is not None and data.files is not None:
        sizes = {file.path: file.size for file in data.files}
        wrong = [
            f"{path} is absent" if path not in sizes else f"{path} has {sizes[path]:,} bytes, not {size:,}"
            for path, size in manifest.files
            if path not in sizes or (size is not None and size != sizes[path])
        ]
        if wrong:
            yield Reason("version_mismatch", f"the files differ from the manifest: {format_keys(wrong)}")
            return
    if manifest.rows is None:
        yield Reason("no_expected_rows", "the manifest has no 'rows'; the expected count must come from the producer")
    elif data.rows is None:
        yield Reason("data_unreadable", "the rows were not counted")
    elif isinstance(data.rows, int) and data.rows != manifest.rows:
        yield Reason("row_mismatch", f"the manifest declares {manifest.rows:,} rows, but {data.rows:,} were read")


def _against_marker(marker: Marker, data: Data) -> Iterator[Reason]:
    present = {file.path for file in data.files or ()}
    if marker.foreign:
        yield Reason(
            "missing",
            f"{marker.name} lists the files of a job that did not write this partition; write a marker or a manifest "
            "into the partition's own folder",
        )
    elif not marker.succeeded:
        yield Reason("incomplete", f"{marker.name} says that the job did not succeed")
    elif data.files is not None and (absent := [path for path in marker.some_files if path not in present]):
        yield Reason("version_mismatch", f"{marker.name} lists files that are absent: {format_keys(absent)}")
    elif newer := [file.path for file in data.files or () if file.modified > marker.written]:
        yield Reason("stale_marker", f"{format_keys(newer)} changed after {marker.name} was written")
    elif marker.uncommitted:
        yield Reason(
            "incomplete",
            f"a job has not committed {format_keys(marker.uncommitted)}; if it has died, write the partition again",
        )
    else:
        yield from _unvouched(data, f"{marker.name} exists")


def _unvouched(data: Data, sign: str) -> Iterator[Reason]:
    """Where no producer gives the count, there must be rows."""
    if data.rows is None:
        yield Reason("data_unreadable", "the rows were not counted")
    elif data.rows == 0:
        yield Reason("unproven_empty", f"{sign}, but there are no rows; only a manifest can prove that right")


def against_delivery(delivery: Delivery) -> Iterator[Reason]:
    """Why more may still arrive. No row is worth counting while there is such a reason."""
    if delivery.unfinished:
        yield Reason(
            "incomplete",
            f"{format_keys(delivery.unfinished)} is still being written; if its writer has died, remove it and "
            "deliver again",
        )
    elif not delivery.arrived:
        near = f"; {format_keys(delivery.unmatched)} does not match" if delivery.unmatched else ""
        yield Reason("missing", f"nothing has arrived at {delivery.where}{near}")
    if not delivery.arrived:
        return
    if delivery.expected:
        yield from _against_count(delivery, delivery.expected)
    if delivery.quiet_at:
        yield Reason("not_quiet", f"quiet_for is met at {delivery.quiet_at:%Y-%m-%d %H:%M:%S %Z}, if nothing arrives")
    if delivery.moved_on is False:
        yield Reason("not_moved_on", "no later partition has got data since this one ended, so more may still come")


def _against_count(delivery: Delivery, expected: int) -> Iterator[Reason]:
    count, names = len(delivery.arrived), format_keys(delivery.arrived)
    if count < expected:
        yield Reason("incomplete", f"{count:,} of {expected:,} files have arrived: {names}")
    elif count > expected and not delivery.newest_wins:
        yield Reason(
            "too_many_files",
            f"{count:,} files match, but file_count is {expected:,}: {names}; remove those that do not belong, or set "
            "'pick: newest' if a later delivery replaces an earlier one",
        )
    elif count % expected:
        yield Reason(
            "incomplete",
            f"{count:,} files make no whole deliveries of {expected:,}: {names}; wait for the rest, or remove the "
            "files that were replaced",
        )
    elif delivery.tied:
        yield Reason(
            "too_many_files",
            f"{format_keys(delivery.tied)} have the same time, so none is the newest; remove the one that was replaced",
        )


def signals_done(signal: CompletionSignal, wanted: InputPartition) -> bool:
    """Whether the completion signal makes it worthwhile to inspect the data."""
    if isinstance(signal, Manifest):
        return signal.complete and signal.partition in wanted.keys
    if isinstance(signal, Marker):
        return signal.succeeded and not signal.foreign
    return isinstance(signal, Delivery)
