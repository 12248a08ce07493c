"""What `run_contract` found, and how a failed test shows it."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from airflow_readiness_provider.gates.results import GateResult
from airflow_readiness_provider.publishing.outcome import Outcome


@dataclass(frozen=True, repr=False)
class ContractResult:
    """The result of `run_contract`. As text, it is a report of every gate.

    :param outcome: what a publish task would return
    :param staged: the rows that the gates judged, without the quarantined ones, even if they were blocked
    :param quarantined: the rows that were set aside, each with the names of its gates in `_failed_gates`
    """

    outcome: Outcome
    staged: pa.Table
    quarantined: list[dict[str, Any]]

    @property
    def status(self) -> str:
        """`published` or `blocked`."""
        return self.outcome.status

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows that would go live: none, if they were blocked."""
        return list(self.staged.to_pylist()) if self.status == "published" else []

    @property
    def gates(self) -> dict[str, GateResult]:
        """Each gate's result, by name."""
        return {each.name: each for each in self.outcome.checks}

    def assert_published(self) -> None:
        """Raise AssertionError, with the report, unless the rows would go live."""
        __tracebackhide__ = True
        if self.status != "published":
            raise AssertionError(f"Expected a publish, but {self}")

    def assert_blocked(self, gate: str, *others: str) -> None:
        """Raise AssertionError, with the report, unless exactly these gates block the rows."""
        __tracebackhide__ = True
        if {gate, *others} != {each.name for each in self.outcome.checks if each.blocks}:
            raise AssertionError(f"Expected a block by {', '.join((gate, *others))} alone, but {self}")

    def __repr__(self) -> str:
        outcome = self.outcome
        counts = f"rows: {outcome.rows:,}, quarantined: {outcome.quarantined:,}"
        lines = [f"{outcome.asset_id} {outcome.partition} is {self.status} ({counts})"]
        for each in outcome.checks:
            lines.append(f"  {each.status:<8}{each.describe()}")
            lines += [f"{'':12}{sample}" for sample in each.samples]
        return "\n".join(lines)
