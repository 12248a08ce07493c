"""Inspections for many waits at once: each is made once, and those of one table in one batch."""

from __future__ import annotations

import asyncio
import contextvars
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from airflow_readiness_provider.backends.s3.client import prepare_client
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import MissingConnectionError, ReadinessError, SourceError
from airflow_readiness_provider.files.deliveries import literal_start, undelivered
from airflow_readiness_provider.files.settings import FilesSettings
from airflow_readiness_provider.files.signals import SignalSearch
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.readiness.evidence import Data, Evidence
from airflow_readiness_provider.readiness.ports import Polls
from airflow_readiness_provider.readiness.verdicts import signals_done
from airflow_readiness_provider.triggers.pacing import Pacer
from airflow_readiness_provider.triggers.places import is_on_s3, place_of

if TYPE_CHECKING:
    from airflow_readiness_provider.backends.s3.neighbours import Answers, Neighbours

T = TypeVar("T")
THREADS = 32
THREADS_A_CONNECTION = 4
_SMALL_SIGNAL = 20_000
_QUIET_TURNS = 2
"""A batch begins when no wait has joined it for this many turns of the loop."""
_SIGNALS_A_TURN = 50
_Found = SignalSearch | Evidence | None
"""A search for the signal. Without one, the evidence that nothing has arrived, or None if something has."""


@dataclass(slots=True)
class _Ask:
    """A wait that sleeps until its probes have ended."""

    done: asyncio.Future[None]
    open: int


@dataclass(slots=True)
class _Probe:
    """One inspection of one partition. If it is `kept`, its outcome also serves waits that come later."""

    dependency: Dependency
    key: tuple[str, InputPartition]
    began: float
    kept: bool = False
    asks: list[_Ask] = field(default_factory=list)
    outcome: Evidence | Exception | None = None

    @property
    def wanted(self) -> InputPartition:
        return self.key[1]


class Probes:
    """Shared inspections and their clients. It reads each connection once, so `Hub` replaces it from time to time."""

    def __init__(self, pacer: Pacer | None = None) -> None:
        self.born = time.monotonic()
        self.wiring = Wiring()
        self._pacer = pacer or Pacer()
        self._recent: dict[tuple[str, InputPartition], _Probe] = {}
        # For each batch that has not begun, the new probes of each wait that has joined it.
        self._gathering: dict[Hashable, list[list[_Probe]]] = {}
        self._alike: dict[str, Dependency] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self._clients: dict[str | None, asyncio.Task[Neighbours]] = {}
        self._exits = AsyncExitStack()
        # The loop's own pool is small, and belongs to every other trigger too.
        self._threads = ThreadPoolExecutor(THREADS, "readiness-probe")
        self._turns: dict[object, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(THREADS_A_CONNECTION))

    async def inspect(self, dependency: Dependency, wanted: Sequence[InputPartition], max_age: float) -> list[Evidence]:
        """Evidence from a probe that is under way or began within `max_age` seconds, or else from a new one."""
        identity, now = dependency.identity, time.monotonic()
        ask = _Ask(asyncio.get_running_loop().create_future(), 0)
        probes, new = [], []
        for each in wanted:
            key = (identity, each)
            probe = self._recent.get(key)
            if probe is None or (probe.outcome is not None and now - probe.began >= max_age):
                probe = self._recent[key] = _Probe(dependency, key, now, kept=probe is not None)
                new.append(probe)
            if max_age:
                probe.kept = True
            if probe.outcome is None:
                probe.asks.append(ask)
                ask.open += 1
            probes.append(probe)
        if ask.open:
            self._join_batch(dependency, wanted[0], new)
            await ask.done
        for probe in probes:
            if isinstance(probe.outcome, Exception):
                raise probe.outcome
        return [cast(Evidence, probe.outcome) for probe in probes]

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

    def _join_batch(self, dependency: Dependency, sample: InputPartition, new: list[_Probe]) -> None:
        place = place_of(dependency)
        name = (place, sample.partitioning)
        if name in self._gathering:
            self._gathering[name].append(new)
        elif new:
            self._gathering[name] = [new]
            self._start(self._run_batch(name, place.lane))

    async def _run_batch(self, name: Hashable, lane: str) -> None:
        with self._pacer.busy(lane):
            joined, count = self._gathering[name], 0
            while count < len(joined):
                count = len(joined)
                for _ in range(_QUIET_TURNS):
                    await asyncio.sleep(0)
            groups = [group for group in self._gathering.pop(name) if group]
            if is_on_s3(groups[0][0].dependency):
                await self._poll_s3([probe for group in groups for probe in group])
            else:
                await self._inspect_in_thread(groups)

    def _finish(self, probe: _Probe, outcome: Evidence | Exception) -> None:
        probe.outcome = outcome
        if not probe.kept:
            del self._recent[probe.key]
        for ask in probe.asks:
            ask.open -= 1
            if not ask.open:
                self._pacer.wake(ask.done)
        probe.asks.clear()

    async def _inspect_in_thread(self, groups: list[list[_Probe]]) -> None:
        """One call of the source for the probes of all these waits, oldest partition first."""
        first = groups[0][0]
        dependency = self._alike.setdefault(first.key[0], first.dependency)
        probes = sorted((probe for group in groups for probe in group), key=lambda probe: probe.wanted.partition.start)
        wanted = [probe.wanted for probe in probes]

        def inspect() -> list[tuple[_Probe, Evidence | Exception]]:
            try:
                source = self.wiring.source(dependency)
            except SourceError as error:
                return [(probe, Evidence.of_fault(error)) for probe in probes]
            found = source.poll(wanted) if isinstance(source, Polls) else source.inspect(wanted)
            return list(zip(probes, found, strict=True))

        try:
            outcomes = await self.in_thread((dependency.kind, dependency.conn_id), inspect)
        except Exception as error:
            if len(groups) > 1 and not isinstance(error, MissingConnectionError):
                # It may concern one partition, and must not end the waits for the others.
                await asyncio.gather(*(self._inspect_in_thread([group]) for group in groups))
                return
            outcomes = [(probe, error) for probe in probes]
        for probe, outcome in outcomes:
            self._finish(probe, outcome)

    async def _poll_s3(self, probes: list[_Probe]) -> None:
        """Until the producer signals that it is done, only the signal is polled. Without one, any first file."""
        found: Sequence[_Found | Exception]
        try:
            neighbours = await self._s3(probes[0].dependency.conn_id)
            found = await neighbours.run([partial(_search, probe) for probe in probes])
        except Exception as error:
            found = [error] * len(probes)
        for count, (probe, search) in enumerate(zip(probes, found, strict=True), 1):
            try:
                outcome = await self._outcome_of(probe, search)
            except Exception as error:
                outcome = error
            if outcome is None:
                # Parsing listings and footers takes CPU that the loop cannot spare.
                self._start(self._inspect_in_thread([[probe]]))
            else:
                self._finish(probe, outcome)
            if count % _SIGNALS_A_TURN == 0:
                await asyncio.sleep(0)

    async def _outcome_of(self, probe: _Probe, search: _Found | Exception) -> Evidence | Exception | None:
        """None if the partition is worth a whole inspection."""
        if isinstance(search, SourceError):
            return Evidence.of_fault(search)
        if isinstance(search, ReadinessError):
            return search
        if isinstance(search, Exception):
            # aiohttp has errors of its own, and a connection's look-up or role can fail in many ways.
            return Evidence.of_fault(f"The look at {probe.wanted.location} failed ({type(search).__name__})")
        if not isinstance(search, SignalSearch):
            return search
        large = search.found is not None and len(search.found.content) > _SMALL_SIGNAL
        signal = await self.in_thread("signals", search.signal) if large else search.signal()
        if signals_done(signal, probe.wanted):
            return None
        return Evidence(signal, Data(None))

    async def _s3(self, conn_id: str | None) -> Neighbours:
        opening = self._clients.get(conn_id)
        if opening is None or (opening.done() and opening.exception()):
            opening = self._clients[conn_id] = self._start(self._open_s3(conn_id))
        return await asyncio.shield(opening)

    async def _open_s3(self, conn_id: str | None) -> Neighbours:
        def prepare() -> tuple[Any, type[Neighbours]]:
            from airflow_readiness_provider.backends.s3.neighbours import Neighbours

            return prepare_client(conn_id), Neighbours

        client, neighbours = await self.in_thread("clients", prepare)
        return neighbours(await self._exits.enter_async_context(client))


async def _search(probe: _Probe, files: Answers) -> _Found:
    dependency = cast(FilesSettings, probe.dependency)
    if not dependency.has_signal:
        if await files.has_keys(literal_start(dependency, probe.wanted)):
            return None
        return undelivered(dependency, probe.wanted)
    search = SignalSearch(dependency, probe.wanted)
    await search.run(files)
    return search
