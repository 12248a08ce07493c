"""Alerts as a contract routes them: their causes, what they say, and where they go."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, model_validator

from airflow_readiness_provider.models import Record, Spec, mistake
from airflow_readiness_provider.partitioning.durations import Duration

Severity = Literal["info", "warning", "critical"]
Cause = Literal[
    "late", "broken", "degraded", "blocked", "warning", "failed", "stale", "missed_sla", "callback", "lost", "sweep"
]
Action = Literal["retry", "backfill", "recompute", "repair"]
ACTIONS: dict[Cause, Action] = {
    "late": "retry",
    "broken": "retry",
    "callback": "retry",
    "lost": "retry",
    "sweep": "retry",
    "missed_sla": "backfill",
    "degraded": "recompute",
    "stale": "recompute",
    "blocked": "repair",
    "failed": "repair",
}
_ADVICE: dict[Action, str] = {
    "retry": "retry: run the same task again once the cause has passed",
    "backfill": "backfill: no run has tried this partition, so start one",
    "recompute": "recompute: rebuild it from the inputs as they now are",
    "repair": "repair: the same input would fail again, so correct it or the contract, or waive the gate",
}


class Alert(Record):
    """What notifiers get. `subject` is the asset's id, or `dag_id.task_id` for a sensor without a contract."""

    subject: str
    partition: str
    cause: Cause
    severity: Severity
    reason: str
    id: str | None = None
    stage: Literal["raised", "escalated", "closed"] = "raised"
    channels: tuple[str, ...] = ()
    owner: str | None = None
    serving: str | None = None
    consumers: tuple[str, ...] = ()
    log_url: str | None = None
    next_command: str | None = None
    page_url: str | None = None

    @property
    def action(self) -> Action | None:
        return None if self.stage == "closed" else ACTIONS.get(self.cause)

    @property
    def title(self) -> str:
        label = self.severity if self.stage == "raised" else self.stage
        return f"[{label}] {self.subject} {self.partition}: {self.cause.replace('_', ' ')}"

    @property
    def message(self) -> str:
        """The body that goes under `title`. It names the partition, so that it can also stand alone."""
        facts = {
            "Partition": f"{self.partition} of {self.subject}",
            "Alert": None if self.stage == "raised" else self.stage,
            "Reason": self.reason,
            "Owner": self.owner,
            "Readers get": self.serving,
            "Affected": ", ".join(self.consumers),
            "Page": self.page_url,
            "Log": self.log_url,
            "Calls for": self.action and _ADVICE[self.action],
            "Next": self.next_command,
        }
        return "\n".join(f"{label}: {fact}" for label, fact in facts.items() if fact)

    def __str__(self) -> str:
        return f"{self.title}\n{self.message}"


# With these, readers still get data for the partition.
_MILD: tuple[Cause, ...] = ("degraded", "warning", "stale", "callback")


class Notifications(Spec):
    """Where a contract's alerts go, and when they escalate."""

    severity: Severity = Field("critical", description="Of a blocked or missing partition.")
    channels: tuple[str, ...] = Field((), description="Names that [readiness] channels maps to Airflow notifiers.")
    routes: dict[Severity, tuple[str, ...]] = Field(default_factory=dict, description="Other channels, by severity.")
    escalate_after: Duration | None = Field(None, description="How long an alert of `severity` may go unacknowledged.")
    escalate_to: tuple[str, ...] = Field((), description="The channels that are told then.")

    @model_validator(mode="after")
    def _check_escalation(self) -> Notifications:
        if (self.escalate_after is None) == bool(self.escalate_to):
            raise mistake("'escalate_after' and 'escalate_to' go together. Give both or neither.")
        return self

    def severity_of(self, cause: Cause) -> Severity:
        return "warning" if cause in _MILD and self.severity == "critical" else self.severity

    def channels_of(self, cause: Cause) -> tuple[str, ...]:
        return self.routes.get(self.severity_of(cause), self.channels)
