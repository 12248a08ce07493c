"""How long a version that is not live stays stored."""

from __future__ import annotations

from datetime import datetime

from airflow_readiness_provider.model.base import Spec
from airflow_readiness_provider.model.durations import Duration
from airflow_readiness_provider.model.ledger import Entry, Kept


class Retention(Spec):
    """Each time counts from when the version took its role, so for a replaced one from when it was last served."""

    retention: Duration = Duration(days=7)
    abandoned_after: Duration = Duration(days=1)
    shadows: bool = False

    def expired(self, head: Entry | None, now: datetime) -> list[Kept]:
        return [each for each in (head.kept if head else ()) if self._is_over(each, now)]

    def _is_over(self, kept: Kept, now: datetime) -> bool:
        if kept.role == "failed":
            return True
        if kept.role == "shadow" and not self.shadows:
            return False
        return (self.abandoned_after if kept.role == "staged" else self.retention).after(kept.since) <= now
