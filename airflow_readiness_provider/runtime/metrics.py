"""Metrics, through Airflow's own StatsD or OpenTelemetry client. One that cannot be sent changes no outcome."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING

from airflow_readiness_provider.compat import stats
from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pins import Pins

if TYPE_CHECKING:
    from airflow_readiness_provider.publishing.outcome import Outcome

log = logging.getLogger("airflow.task.readiness")


class Metrics:
    """The metrics that are noted in a `with` block, and sent at its end.

    :param tags: of them all. Plain StatsD has no tags, so there each is sent again with their values in its name.
    """

    def __init__(self, **tags: str) -> None:
        self._tags = tags
        self._noted: list[tuple[str, timedelta | None, dict[str, str]]] = []

    def __enter__(self) -> Metrics:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            for name, length, tags in self._noted:
                _send(f"readiness.{name}", length, self._tags | tags)
            if self._noted:
                stats.flush()
        except Exception as failure:
            log.warning("The metrics were not sent: %r", failure)

    def count(self, name: str, **tags: str) -> None:
        self._noted.append((name, None, tags))

    def time(self, name: str, length: timedelta) -> None:
        self._noted.append((name, length, {}))

    def fallbacks(self, all_pins: Iterable[Pins]) -> None:
        for pin in (pin for pins in all_pins for pin in pins.inputs if pin.fallback):
            self.count(f"fallback.{pin.fallback}", input=pin.input)

    def outcome(self, outcome: Outcome) -> None:
        self.count(f"publish.{outcome.status}")
        self.time("publish.duration", timedelta(seconds=outcome.seconds["total"]))
        for check in outcome.checks:
            if check.failed:
                self.count(f"gate.{check.status.lower()}", gate=check.name)

    def lateness(self, asset: Asset, partition: Partition) -> None:
        """How long after it was due a partition went live. Without an SLA, it is due when it ends."""
        if asset.partitioning.partitioned:
            due = asset.sla.after(partition.end, asset.partitioning.zone) if asset.sla else partition.end
            self.time("publish.lateness", max(utc_now() - due, timedelta(0)))


def _send(name: str, length: timedelta | None, tags: dict[str, str]) -> None:
    # Characters such as `|`, `,` and `:` would end a tag or a name on the wire.
    tags = {key: re.sub(r"[^A-Za-z0-9_.-]", "_", value)[:100] for key, value in tags.items()}
    names = [name]
    if stats.drops_tags():
        names.append(".".join([name, *(value.replace(".", "_") for value in tags.values())]))
    for each in names:
        if length is None:
            stats.client().incr(each, tags=tags)
        else:
            stats.client().timing(each, length, tags=tags)
