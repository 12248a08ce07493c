"""Delivers alerts to Airflow notifiers. A notifier that fails changes no outcome."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import conf

from airflow_readiness_provider.model.alerts import Alert

log = logging.getLogger("airflow.task.readiness")
Notifier = Callable[..., object]
OnAlert = Notifier | Sequence[Notifier] | None


@dataclass(frozen=True)
class Notify:
    """Each notifier is called as a task callback is, with the alert under `alert` in the context."""

    context: Mapping[str, Any]
    on_alert: OnAlert = None
    channels: Sequence[str] = ()

    def __call__(self, alert: Alert) -> None:
        log.warning("%s", alert.message)
        for notifier in (*_listed(self.on_alert), *self._of_channels()):
            try:
                # A notifier renders its templates in place, so each alert needs its own copy.
                (copy.copy(notifier) if hasattr(notifier, "template_fields") else notifier)(
                    {**self.context, "alert": alert}
                )
            except Exception:
                log.exception("The notifier %r failed.", notifier)

    def _of_channels(self) -> Iterator[Notifier]:
        for channel in self.channels:
            try:
                yield from _listed(resolve_name(conf.get("readiness", "channels") or "")[channel])
            except Exception as error:
                log.error(
                    "The channel '%s' has no notifier (%r). Add it to the dict that [readiness] channels names.",
                    channel,
                    error,
                )


def _listed(notifiers: OnAlert) -> Sequence[Notifier]:
    return [notifiers] if callable(notifiers) else notifiers or []
