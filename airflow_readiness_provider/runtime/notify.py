"""Delivers alerts to Airflow notifiers. A notifier that fails changes no outcome."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from airflow_readiness_provider.compat.sdk import conf
from airflow_readiness_provider.compat.version import HAS_API_SERVER
from airflow_readiness_provider.contract.notifications import Alert
from airflow_readiness_provider.runtime.addresses import page_url

log = logging.getLogger("airflow.task.readiness")
Notifier = Callable[..., object]
OnAlert = Notifier | Sequence[Notifier] | None


@dataclass(frozen=True)
class Notify:
    """Sends alerts. Each notifier is called as a task callback is, with the alert under `alert` in the context."""

    context: Mapping[str, Any]
    on_alert: OnAlert = None

    def __call__(self, alert: Alert) -> bool:
        """Send one alert; False if there were notifiers and all failed. Only channels hear that it is closed."""
        # Only a contract's alerts have an id, and only its asset is on the page.
        if HAS_API_SERVER and alert.id and "://" in (url := page_url(asset=alert.subject, partition=alert.partition)):
            alert = alert.model_copy(update={"page_url": url})
        log.warning("%s", alert)
        direct = () if alert.stage == "closed" else _listed(self.on_alert)
        notifiers = [*direct, *(each for channel in alert.channels for each in _of_channel(channel))]
        delivered = [self._tell(each, alert) for each in notifiers]
        return any(delivered) or not (direct or alert.channels)

    def _tell(self, notifier: Notifier, alert: Alert) -> bool:
        # A notifier renders its templates in place, so each alert needs its own copy.
        own = copy.copy(notifier) if hasattr(notifier, "template_fields") else notifier
        try:
            own(dict(self.context.items(), alert=alert))
        except Exception:
            log.exception("The notifier %r failed.", notifier)
            return False
        return True


def _of_channel(channel: str) -> Sequence[Notifier]:
    try:
        return _listed(resolve_name(conf.get("readiness", "channels") or "")[channel])
    except Exception as error:
        log.error(
            "The channel '%s' has no notifier (%r). Add it to the dict that [readiness] channels names.", channel, error
        )
        return []


def _listed(notifiers: OnAlert) -> Sequence[Notifier]:
    return [notifiers] if callable(notifiers) else notifiers or []
