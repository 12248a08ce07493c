"""Where the waits of one event loop meet. It lives as long as any of them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.model.dependency import Dependency
from airflow_readiness_provider.model.evidence import Evidence
from airflow_readiness_provider.model.windows import Wanted
from airflow_readiness_provider.triggers.probes import Probes

T = TypeVar("T")
RENEW_SECONDS = 600.0
"""Connections are read again, and old evidence is dropped, this often."""
FRESH_SECONDS = 10.0
"""A refusal is believed only from credentials that were read this recently."""
_HUBS: dict[asyncio.AbstractEventLoop, Hub] = {}


class Hub:
    def __init__(self) -> None:
        self.waits = 0
        self._probes = Probes()
        # More threads would compute no faster, and would take more turns from the loop.
        self._computing = ThreadPoolExecutor(1, "readiness-compute")
        self._closing: dict[asyncio.Task[None], Probes] = {}

    @property
    def probes(self) -> Probes:
        return self._younger_than(RENEW_SECONDS)

    async def look(self, dependency: Dependency, wanted: Sequence[Wanted], max_age: float) -> list[Evidence]:
        probes = self.probes
        try:
            return await probes.look(dependency, wanted, max_age)
        except AccessError:
            # The password may have been changed since the shared client was made.
            if (renewed := self._younger_than(FRESH_SECONDS)) is probes:
                raise
            return await renewed.look(dependency, wanted, max_age)

    async def in_thread(self, compute: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._computing, compute)

    async def close(self) -> None:
        self._computing.shutdown(wait=False)
        for probes in (self._probes, *self._closing.values()):
            await probes.close(patiently=False)

    def _younger_than(self, seconds: float) -> Probes:
        if time.monotonic() - self._probes.born > seconds:
            closing = asyncio.create_task(self._probes.close(patiently=True))
            self._closing[closing], self._probes = self._probes, Probes()
            closing.add_done_callback(self._closing.pop)
        return self._probes


@asynccontextmanager
async def joined_hub() -> AsyncIterator[Hub]:
    loop = asyncio.get_running_loop()
    hub = _HUBS[loop] = _HUBS.get(loop) or Hub()
    hub.waits += 1
    try:
        yield hub
    finally:
        hub.waits -= 1
        if not hub.waits:
            del _HUBS[loop]
            await hub.close()
