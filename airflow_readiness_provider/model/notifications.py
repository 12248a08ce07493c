"""Where a contract's alerts go."""

from __future__ import annotations

from pydantic import Field, model_validator

from airflow_readiness_provider.model.alerts import Cause, Severity
from airflow_readiness_provider.model.base import Spec, mistake
from airflow_readiness_provider.model.durations import Duration

# With these, readers still get data for the partition.
_MILD: tuple[Cause, ...] = ("degraded", "warning", "stale", "callback")


class Notifications(Spec):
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
