"""What each gate found."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from pydantic import Field, JsonValue

from airflow_readiness_provider.models import Record


class GateStatus(StrEnum):
    """How a gate came out. UNKNOWN could not be measured, and SKIPPED rightly had nothing to compare."""

    PASS = "PASS"
    WARN = "WARN"
    BLOCK = "BLOCK"
    UNKNOWN = "UNKNOWN"
    SKIPPED = "SKIPPED"


class GateResult(Record):
    """What one gate found. `value` is the measured side, and `compared` the number of rows behind it.

    `action` is what this result did to the publish: `none`, `waived`, or the gate's `on_failure`. `rule` is set
    when what was expected or found may be a value of a row, and says what was expected without one. `summary` is set
    when only the words of `actual` may hold one, and says the same without.
    """

    name: str
    dimension: str | None = None
    status: GateStatus
    expected: str
    actual: str
    value: JsonValue = None
    compared: int | None = None
    action: str = "none"
    band: tuple[float, float] | None = None
    owner: str | None = None
    impact: str | None = None
    source: str | None = None
    waiver: str | None = None
    samples: tuple[dict[str, JsonValue], ...] = ()
    rule: str | None = Field(None, exclude=True)
    summary: str | None = Field(None, exclude=True)

    @property
    def failed(self) -> bool:
        return self.status not in (GateStatus.PASS, GateStatus.SKIPPED)

    @property
    def blocks(self) -> bool:
        return self.action == "block_publish"

    @property
    def warns(self) -> bool:
        return self.action in ("publish_with_warning", "quarantine", "waived")

    def describe(self) -> str:
        if self.expected.startswith("anomaly_count("):
            return f"{self.name}: {self.actual}"
        return f"{self.name} found {self.actual}, expected {self.expected}"


def describe_all(results: Iterable[GateResult]) -> str | None:
    return "; ".join(each.describe() for each in results) or None


def score(results: Sequence[GateResult]) -> float | None:
    """The share of gates that passed, among those that were not skipped."""
    counted = [result for result in results if result.status is not GateStatus.SKIPPED]
    return sum(not result.failed for result in counted) / len(counted) if counted else None
