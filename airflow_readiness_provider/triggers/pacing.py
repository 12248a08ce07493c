"""When waits wake: a few in each turn of the event loop, so that the triggerer's other work goes on between them."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

A_TURN = 16
"""How many waits of one lane wake in one turn."""
CROWD = 64
"""While a lane has this many batches under way, its waits sleep on, since they would only queue and take memory."""
_TICKS_A_SECOND = 20


class Pacer:
    """Wakes waits in order. A lane is what they would queue for, such as a connection."""

    def __init__(self) -> None:
        self._alarms: dict[tuple[int, Hashable], list[asyncio.Future[None]]] = {}
        self._due: dict[Hashable, deque[asyncio.Future[None]]] = {}
        self._busy: Counter[Hashable] = Counter()
        self._waking = False

    def alarm(self, seconds: float, lane: Hashable = None) -> asyncio.Future[None]:
        """A future to sleep on. Those of one tick share a timer."""
        loop, now = asyncio.get_running_loop(), time.time()
        future: asyncio.Future[None] = loop.create_future()
        if seconds <= 0:
            self.wake([future], lane)
            return future
        tick = math.ceil((now + seconds) * _TICKS_A_SECOND)
        if (tick, lane) not in self._alarms:
            self._alarms[tick, lane] = []
            loop.call_later(tick / _TICKS_A_SECOND - now, self._ring, tick, lane)
        self._alarms[tick, lane].append(future)
        return future

    def wake(self, futures: Iterable[asyncio.Future[None]], lane: Hashable = None) -> None:
        self._due.setdefault(lane, deque()).extend(futures)
        self._go_on()

    @contextmanager
    def busy(self, lane: Hashable) -> Iterator[None]:
        """Count a batch as under way."""
        self._busy[lane] += 1
        try:
            yield
        finally:
            self._busy[lane] -= 1
            self._go_on()

    def _ring(self, tick: int, lane: Hashable) -> None:
        self.wake(self._alarms.pop((tick, lane)), lane)

    def _go_on(self) -> None:
        if self._due and not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_soon(self._wake_some)

    def _wake_some(self) -> None:
        self._waking = False
        free = [lane for lane in self._due if self._busy[lane] < CROWD]
        for lane in free:
            due = self._due[lane]
            for _ in range(min(len(due), A_TURN)):
                # A wait that has ended has cancelled its future.
                if not (future := due.popleft()).done():
                    future.set_result(None)
            if not due:
                del self._due[lane]
        if free:
            self._go_on()
