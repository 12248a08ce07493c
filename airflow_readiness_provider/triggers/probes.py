"""What all waits of one event loop share: clients, connections, threads and recent evidence."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_readiness_provider.backends.s3.client import CONNECTIONS, prepare_client
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, MissingConnectionError, ReadinessError, SourceError
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.signals import SignalSearch
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.evidence import Data, Evidence
from airflow_readiness_provider.readiness.ports import Polls
from airflow_readiness_provider.readiness.verdicts import signals_done
from airflow_readiness_provider.sources.files import is_s3

if TYPE_CHECKING:
    from airflow_readiness_provider.backends.s3.files import AsyncS3Files

T = TypeVar("T")
THREADS = 32
THREADS_A_CONNECTION = 4
_SMALL_SIGNAL = 20_000
RENEW_SECONDS = 600.0
"""Connections are read again, and old evidence is dropped, this often."""
FRESH_SECONDS = 10.0
"""A refusal is believed only from credentials that were read this recently."""
_HUBS: dict[asyncio.AbstractEventLoop, Hub] = {}


@dataclass(frozen=True, slots=True)
class _Probe:
    """One partition's place in a batch of inspections, and when that began."""

    began: float
    batch: asyncio.Task[list[Evidence]]
    index: int


class Probes:
    """Shared inspections and their clients. It reads each connection once, so `Hub` replaces it from time to time."""

    def __init__(self) -> None:
        self.born = time.monotonic()
        self.wiring = Wiring()
        self._recent: dict[tuple[str, InputPartition], _Probe] = {}
        self._alike: dict[str, Dependency] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self._clients: dict[str | None, asyncio.Task[AsyncS3Files]] = {}
        self._exits = AsyncExitStack()
        # The loop's own pool is small, and belongs to every other trigger too.
        self._threads = ThreadPoolExecutor(THREADS, "readiness-probe")
        self._turns: dict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(THREADS_A_CONNECTION))
        self._requests: dict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(CONNECTIONS))

    async def inspect(self, dependency: Dependency, wanted: Sequence[InputPartition], max_age: float) -> list[Evidence]:
        """Evidence from a probe that is under way or began within `max_age` seconds, or else from a new one."""
        identity, now = dependency.identity, time.monotonic()

        def serves(probe: _Probe | None) -> bool:
            return probe is not None and (not probe.batch.done() or now - probe.began < max_age)

        if new := [each for each in wanted if not serves(self._recent.get((identity, each)))]:
            batch = self._start(self._probe(self._alike.setdefault(identity, dependency), new))
            self._recent.update({(identity, each): _Probe(now, batch, index) for index, each in enumerate(new)})
        probes = [self._recent[identity, each] for each in wanted]
        # Unlike a plain await, this leaves a probe running for the others when one wait is cancelled.
        if pending := {probe.batch for probe in probes if not probe.batch.done()}:
            await asyncio.wait(pending)
        return [probe.batch.result()[probe.index] for probe in probes]

    async def in_thread(self, place: object, call: Callable[[], T]) -> T:
        """Run a blocking call. One slow `place` holds only a few of the threads."""
        async with self._turns[place]:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)

    async def close(self, *, patiently: bool) -> None:
        while self._running:
            if not patiently:
                for task in self._running:
                    task.cancel()
            await asyncio.wait(self._running)
        await self._exits.aclose()
        self._threads.shutdown(wait=False)

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """In a context of its own, since the triggerer routes log lines by that of the wait."""
        task = asyncio.create_task(work, context=contextvars.Context())
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            # Every wait that wanted the outcome may have ended, and asyncio would report an unread error.
            task.exception()

    async def _probe(self, dependency: Dependency, wanted: Sequence[InputPartition]) -> list[Evidence]:
        if not (isinstance(dependency, FilesSettings) and is_s3(dependency.path)):
            return await self._inspect_in_thread(dependency, wanted)
        return await asyncio.gather(*(self._start(self._probe_s3(dependency, each)) for each in wanted))

    async def _inspect_in_thread(self, dependency: Dependency, wanted: Sequence[InputPartition]) -> list[Evidence]:
        def inspect() -> list[Evidence]:
            try:
                source = self.wiring.source(dependency)
            except SourceError as error:
                return [Evidence.of_fault(error)] * len(wanted)
            return source.poll(wanted) if isinstance(source, Polls) else source.inspect(wanted)

        return await self.in_thread((dependency.kind, dependency.conn_id), inspect)

    async def _probe_s3(self, dependency: FilesSettings, wanted: InputPartition) -> Evidence:
        """Until the producer signals that it is done, only the signal is polled."""
        search = SignalSearch(dependency, wanted)
        try:
            files = await self._s3(dependency.conn_id)
            async with self._requests[dependency.conn_id]:
                await search.run(files)
        except SourceError as error:
            return Evidence.of_fault(error)
        except ReadinessError:
            raise
        except Exception as error:
            # aiohttp has errors of its own, and a connection's look-up or role can fail in many ways.
            return Evidence.of_fault(f"The look at {wanted.location} failed ({type(error).__name__})")
        large = search.found is not None and len(search.found.content) > _SMALL_SIGNAL
        signal = await self.in_thread("signals", search.signal) if large else search.signal()
        if not signals_done(signal, wanted):
            return Evidence(signal, Data(None))
        # Parsing listings and footers takes CPU that the loop cannot spare.
        return (await self._inspect_in_thread(dependency, [wanted]))[0]

    async def _s3(self, conn_id: str | None) -> AsyncS3Files:
        opening = self._clients.get(conn_id)
        if opening is None or (opening.done() and opening.exception()):
            opening = self._clients[conn_id] = self._start(self._open_s3(conn_id))
        return await asyncio.shield(opening)

    async def _open_s3(self, conn_id: str | None) -> AsyncS3Files:
        client = await self.in_thread("clients", lambda: prepare_client(conn_id))
        from airflow_readiness_provider.backends.s3.files import AsyncS3Files

        return AsyncS3Files(await self._exits.enter_async_context(client))


class Hub:
    """What the waits of one event loop share. It renews their `Probes`, and closes with the last wait."""

    def __init__(self) -> None:
        self.waits = 0
        self._probes = Probes()
        # More threads would compute no faster, and would take more turns from the loop.
        self._computing = ThreadPoolExecutor(1, "readiness-compute")
        self._closing: dict[asyncio.Task[None], Probes] = {}

    @property
    def probes(self) -> Probes:
        return self._younger_than(RENEW_SECONDS)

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
