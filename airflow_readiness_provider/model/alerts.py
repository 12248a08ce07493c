"""What is told to people when a partition is late, degraded or blocked."""

from __future__ import annotations

from typing import Literal

from airflow_readiness_provider.model.base import Record

Severity = Literal["info", "warning", "critical"]
Cause = Literal["late", "broken", "degraded", "blocked", "warning", "failed"]


class Alert(Record):
    """`subject` is the asset's id, or `dag_id.task_id` for a sensor without a contract."""

    subject: str
    partition: str
    cause: Cause
    severity: Severity
    reason: str
    owner: str | None = None
    serving: str | None = None
    consumers: tuple[str, ...] = ()
    log_url: str | None = None
    next_command: str | None = None

    @property
    def title(self) -> str:
        return f"[{self.severity}] {self.subject} {self.partition}: {self.cause}"

    @property
    def message(self) -> str:
        facts = {
            "Reason": self.reason,
            "Owner": self.owner,
            "Readers get": self.serving,
            "Affected": ", ".join(self.consumers),
            "Log": self.log_url,
            "Next": self.next_command,
        }
        return "\n".join([self.title, *(f"{label}: {fact}" for label, fact in facts.items() if fact)])

    def __str__(self) -> str:
        return self.message
