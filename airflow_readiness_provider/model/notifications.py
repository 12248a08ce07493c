"""Where a contract's alerts go."""

from __future__ import annotations

from pydantic import Field

from airflow_readiness_provider.model.alerts import Severity
from airflow_readiness_provider.model.base import Spec


class Notifications(Spec):
    severity: Severity = Field("critical", description="Of a blocked or missing partition.")
    channels: tuple[str, ...] = Field((), description="Names that [readiness] channels maps to Airflow notifiers.")
