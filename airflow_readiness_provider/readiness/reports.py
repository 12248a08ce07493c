"""The result of a readiness check, for one input and for all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from airflow_readiness_provider.contract.windows import Window
from airflow_readiness_provider.messages import format_keys
from airflow_readiness_provider.readiness.pins import Pin, Pins, Snapshot
from airflow_readiness_provider.readiness.verdicts import Finding, Reason, Verdict


@dataclass(frozen=True)
class InputReport:
    """The findings on each partition in one input's window."""

    window: Window
    findings: tuple[Finding, ...]

    @property
    def name(self) -> str:
        return self.window.dependency.name

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(finding.verdict for finding in self.findings)

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        return tuple(finding.snapshot for finding in self.findings if finding.snapshot)

    @property
    def pending(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.reasons]

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(finding.key for finding in self.pending)

    def describe(self, *, remarks: bool = True) -> str:
        """What is still awaited, with the reasons of the first few partitions."""
        pending = self.pending
        details = [
            f"{finding.key} ({'; '.join(f'{each.code}: {each.describe(remark=remarks)}' for each in finding.reasons)})"
            for finding in pending
        ]
        total = len(self.findings)
        count = f" has {total - len(pending)} of {total}, and" if total > 1 else ""
        return f"{self.name}{count} lacks {format_keys(details)}"


@dataclass(frozen=True)
class Report:
    """The findings on all inputs of one output partition."""

    partition: str
    inputs: tuple[InputReport, ...]

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(each.verdict for each in self.inputs)

    @property
    def ready(self) -> bool:
        return self.verdict is Verdict.PASS

    @property
    def broken(self) -> bool:
        """Whether any wanted partition is UNKNOWN, which rules out a skip and a fallback."""
        return any(finding.verdict is Verdict.UNKNOWN for each in self.inputs for finding in each.findings)

    @property
    def final(self) -> set[str]:
        """The codes of the reasons that end the wait."""
        findings = (finding for each in self.inputs for finding in each.findings)
        return {reason.code for finding in findings for reason in finding.reasons if reason.final}

    @property
    def pins(self) -> Pins:
        """The snapshots that passed. They are the whole input only when the report is `ready`."""
        inputs = tuple(Pin(input=each.name, snapshots=each.snapshots) for each in self.inputs)
        return Pins(partition=self.partition, inputs=inputs)

    def describe(self, *, remarks: bool = True) -> str:
        """What is still awaited. A ledger or a task's log gets it without the `remarks` on other assets' holds."""
        awaited = (each.describe(remarks=remarks) for each in self.inputs if each.pending)
        return "; ".join(awaited) or "all inputs are ready"

    def to_json(self) -> dict[str, Any]:
        inputs = [
            {"name": each.name, "verdict": each.verdict, "partitions": [_finding_json(f) for f in each.findings]}
            for each in self.inputs
        ]
        return {"partition": self.partition, "verdict": self.verdict, "inputs": inputs}


def in_full(reason: Reason) -> str:
    """The reason with what was measured, which may be a value of a row and so is never recorded."""
    return reason.describe(measured=True, remark=True)


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "key": finding.key,
        "verdict": finding.verdict,
        "reasons": [{"code": reason.code, "message": in_full(reason)} for reason in finding.reasons],
        "snapshot": finding.snapshot and finding.snapshot.model_dump(mode="json"),
    }


def describe_pending(reports: Sequence[Report]) -> str:
    """What a wait for several output partitions still lacks."""
    pending = [report for report in reports if not report.ready]
    return format_keys([f"for {report.partition}, {report.describe(remarks=False)}" for report in pending])
