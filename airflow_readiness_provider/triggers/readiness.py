"""Watches a wait's inputs in the triggerer, and wakes the task when they are ready or the wait ends."""

import asyncio
import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any

from airflow_readiness_provider.compat.sdk import BaseTrigger, TriggerEvent, conf
from airflow_readiness_provider.compat.supervisor import share_with_threads
from airflow_readiness_provider.errors import MissingConnectionError, ReadinessError
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.readiness.pinned import OutOfReachError
from airflow_readiness_provider.readiness.reports import Report, describe_pending
from airflow_readiness_provider.triggers.hub import joined_hub
from airflow_readiness_provider.triggers.watch import Watch

CONNECTION_PATIENCE_SECONDS = 600
"""How long a connection may be missing before the task is woken, since the triggerer alone may lack it."""


def seconds_to_leave() -> int:
    """How long the worker that paused a task can take to leave. Airflow fails a task queued again before then."""
    return conf.getint("workers", "min_heartbeat_interval", fallback=0) + 1


class ReadinessTrigger(BaseTrigger):
    """The trigger that a sensor defers to. It polls the inputs, and wakes the task when the wait is over.

    Its arguments are stored with the waiting task and outlive an upgrade, so later releases must accept them.

    >>> needs = {"partitioning": "day", "dependencies": [{"name": "a", "path": "/in/{partition}", "marker": "_OK"}]}
    >>> trigger = ReadinessTrigger(needs=needs, partitions=["2025-09-13"], ends_at="2025-09-14T12:00Z", poke_interval=9)

    :param needs: the `partitioning` and the `dependencies`, as JSON
    :param partitions: the keys of the partitions whose inputs are awaited
    :param ends_at: an ISO 8601 instant, so that a restart of the triggerer does not restart the clock
    :param poke_interval: the seconds between polls
    :param awaited: what the task last logged as lacking
    """

    def __init__(
        self, *, needs: dict[str, Any], partitions: list[str], ends_at: str, poke_interval: float, awaited: str = ""
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.needs = needs
        self.partitions = partitions
        self.ends_at = ends_at
        self.poke_interval = poke_interval
        self.awaited = awaited

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("needs", "partitions", "ends_at", "poke_interval", "awaited")
        return "airflow_readiness_provider.triggers.ReadinessTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        share_with_threads(asyncio.get_running_loop())
        began = time.monotonic()
        event: dict[str, Any] = {"ready": False}
        try:
            async with joined_hub():
                event["ready"] = await self._until_decided()
        except TimeoutError:
            pass
        except ReadinessError as error:
            event["error"] = str(error)
        await asyncio.sleep(began + seconds_to_leave() - time.monotonic())
        yield TriggerEvent({**event, "awaited": self.awaited})

    async def _until_decided(self) -> bool:
        """Whether the inputs are ready. They are not if an upstream state ends the wait, or the task must look."""
        seconds = (datetime.fromisoformat(self.ends_at) - utc_now()).total_seconds()
        watch = Watch(joined_hub(), self.needs, self.partitions, self.poke_interval, seconds)
        last_reached = time.monotonic()
        while True:
            try:
                if (ready := self._decide(await watch.next_round())) is not None:
                    return ready
                last_reached = time.monotonic()
            except OutOfReachError:
                # The `dag.test()` of Airflow 3.0 runs a trigger with no way to ask about other DAGs.
                return False
            except MissingConnectionError as error:
                # The task found each connection, so a missing one may only be down.
                if self.awaited != str(error):
                    self.awaited = str(error)
                    self.log.warning("In the triggerer: %s", error)
                if time.monotonic() - last_reached >= CONNECTION_PATIENCE_SECONDS:
                    return False

    def _decide(self, reports: list[Report]) -> bool | None:
        """Whether the inputs are ready, or None while the wait goes on."""
        if self.awaited != (awaited := describe_pending(reports)):
            self.awaited = awaited
            self.log.info("Still waiting: %s" if awaited else "All inputs are ready.%s", awaited)
        if not awaited or any(report.final for report in reports):
            return not awaited
        return None
