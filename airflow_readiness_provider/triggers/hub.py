"""What all waits of one event loop share: clients, connections, threads, timers and recent evidence."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Self, TypeVar

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, MissingConnectionError
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.evidence import Evidence
from airflow_readiness_provider.triggers.pacing import Pacer
from airflow_readiness_provider.triggers.probes import Probes

T = TypeVar("T")
RENEW_SECONDS = 600.0
"""Connections are read again, and old evidence is dropped, this often."""
FRESH_SECONDS = 10.0
"""A refusal is believed only from credentials that were read this recently."""
_HUBS: dict[asyncio.AbstractEventLoop, Hub] = {}


class Hub:
    """What the waits of one event loop share. Each enters it, it renews their `Probes`, and it closes with the last."""

    def __init__(self) -> None:
        self.waits = 0
        self.pacer = Pacer()
        self._probes = Probes(self.pacer)
        # More threads would compute no faster, and would take more turns from the loop.
        self._computing = ThreadPoolExecutor(1, "readiness-compute")
        self._closing: dict[asyncio.Task[None], Probes] = {}
        # What outlives a few turns of the loop grows old, and so brings the next full garbage collection nearer.
        self._validated = lru_cache(16)(lambda text: InputRequirements.model_validate(json.loads(text)))

    async def __aenter__(self) -> Self:
        self.waits += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self.waits -= 1
        if self.waits:
            return
        del _HUBS[asyncio.get_running_loop()]
        self._computing.shutdown(wait=False)
        for probes in (self._probes, *self._closing.values()):
            await probes.close(patiently=False)

    @property
    def probes(self) -> Probes:
        return self._younger_than(RENEW_SECONDS)

    def requirements(self, stored: dict[str, Any]) -> InputRequirements:
        """A trigger's `needs` as a model. The waits of a backfill share one."""
        return self._validated(json.dumps(stored))

    async def inspect(self, dependency: Dependency, wanted: Sequence[InputPartition], max_age: float) -> list[Evidence]:
        probes = self.probes
        try:
            return await probes.inspect(dependency, wanted, max_age)
        except MissingConnectionError:
            raise
        except AccessError:
            # The password may have been changed since the shared client was made.
            if (renewed := self._younger_than(FRESH_SECONDS)) is probes:
                raise
            return await renewed.inspect(dependency, wanted, max_age)

    async def in_thread(self, compute: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._computing, compute)

    def _younger_than(self, seconds: float) -> Probes:
        if time.monotonic() - self._probes.born > seconds:
            closing = asyncio.create_task(self._probes.close(patiently=True))
            self._closing[closing], self._probes = self._probes, Probes(self.pacer)
            closing.add_done_callback(self._closing.pop)
        return self._probes


def joined_hub() -> Hub:
    """The hub of this event loop, to enter at once with `async with`."""
    loop = asyncio.get_running_loop()
    if loop not in _HUBS:
        _HUBS[loop] = Hub()
    return _HUBS[loop]
