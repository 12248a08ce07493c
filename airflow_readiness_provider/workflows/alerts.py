"""Raising an alert: it goes to the ledger and to the notifiers, and never changes an outcome."""

from __future__ import annotations

import logging
import shlex

from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.model.alerts import Alert, Cause, Severity
from airflow_readiness_provider.model.contract import Contract
from airflow_readiness_provider.model.partitions import Partition
from airflow_readiness_provider.workflows.context import AssetContext
from airflow_readiness_provider.workflows.status import resolve

log = logging.getLogger(__name__)
_NEXT: dict[Cause, str] = {"late": "check", "broken": "check", "degraded": "check", "warning": "status"}


def severity_of(contract: Contract, cause: Cause) -> Severity:
    declared = contract.notifications.severity
    return "warning" if cause in ("degraded", "warning") and declared == "critical" else declared


def raise_alert(context: AssetContext, partition: Partition, cause: Cause, reason: str) -> None:
    asset, contract = context.asset, context.contract
    alert = Alert(
        subject=asset.id,
        partition=partition.key,
        cause=cause,
        severity=severity_of(contract, cause),
        reason=reason,
        owner=asset.owner,
        consumers=asset.consumers,
        log_url=context.author.log_url,
        next_command=shlex.join(
            ["readiness", _NEXT.get(cause, "history"), contract.file or "CONTRACT", "-p", partition.key]
        ),
    )
    try:
        status = resolve(context, partition).status
        serving = f"{status.serving.partition}, version {status.serving.version}" if status.serving else "nothing"
        alert = alert.model_copy(update={"serving": f"{serving} ({status.state})"})
        details = alert.model_dump(mode="json")
        context.asset_log.append(
            "alert",
            lambda state: state,
            context.author,
            context.now(),
            partition=partition.key,
            reason=reason,
            details=details,
        )
    except ReadinessError as error:
        log.warning("The alert is not in the ledger: %s", error)
    context.notify(alert)
