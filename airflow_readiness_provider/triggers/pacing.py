"""When waits wake: a few in each turn of the event loop, so that the triggerer's other work goes on between them."""

import asyncio
import math
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

A_TURN = 16
"""How many waits of one lane wake in one turn."""
CROWD = 64
"""While a lane has this many batches under way, its waits sleep on, since they would only queue and take memory."""
_TICKS_A_SECOND = 20
_SWEEP_SECONDS = 1.0
_OPEN_LANE = ""

_Sleepers = dict[asyncio.Future[None], float]
"""What each wait sleeps on, and the time at which it wakes even in a crowded lane."""


class Pacer:
    """Wakes waits in order. A lane is what they would queue for, such as a connection."""

    def __init__(self) -> None:
        self._alarms: dict[tuple[int, str], _Sleepers] = {}
        self._due: dict[str, OrderedDict[asyncio.Future[None], float]] = {}
        self._busy: Counter[str] = Counter()
        self._waking = self._sweeping = False

    def alarm(self, seconds: float, lane: str, latest: float) -> asyncio.Future[None]:
        """A future to sleep on, until the time `latest` at most. Those of one tick share a timer."""
        loop, now = asyncio.get_running_loop(), time.time()
        future: asyncio.Future[None] = loop.create_future()
        moment = min(now + seconds, latest)
        if moment <= now:
            self._make_due({future: latest}, lane)
            return future
        tick = math.ceil(moment * _TICKS_A_SECOND)
        if (tick, lane) not in self._alarms:
            self._alarms[tick, lane] = {}
            loop.call_later(tick / _TICKS_A_SECOND - now, self._ring, tick, lane)
        self._alarms[tick, lane][future] = latest
        return future

    def wake(self, future: asyncio.Future[None]) -> None:
        self._make_due({future: 0}, _OPEN_LANE)

    @contextmanager
    def busy(self, lane: str) -> Iterator[None]:
        """Count a batch as under way."""
        self._busy[lane] += 1
        try:
            yield
        finally:
            self._busy[lane] -= 1
            self._go_on()

    def _ring(self, tick: int, lane: str) -> None:
        self._make_due(self._alarms.pop((tick, lane)), lane)

    def _make_due(self, sleepers: _Sleepers, lane: str) -> None:
        self._due.setdefault(lane, OrderedDict()).update(sleepers)
        self._go_on()

    def _go_on(self) -> None:
        if self._due and not self._waking:
            self._waking = True
            asyncio.get_running_loop().call_soon(self._wake_some)

    def _wake_some(self) -> None:
        self._waking = False
        free = [lane for lane in self._due if self._busy[lane] < CROWD]
        if len(free) < len(self._due) and not self._sweeping:
            self._sweeping = True
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)
        for lane in free:
            due = self._due[lane]
            for _ in range(min(len(due), A_TURN)):
                future, _ = due.popitem(last=False)
                # A wait that has ended has cancelled its future.
                if not future.done():
                    future.set_result(None)
            if not due:
                del self._due[lane]
        if free:
            self._go_on()

    def _sweep(self) -> None:
        """Take the waits whose time is up out of their lanes."""
        self._sweeping, now = False, time.time()
        overdue: _Sleepers = {}
        for due in self._due.values():
            for future in [future for future, latest in due.items() if latest <= now]:
                overdue[future] = due.pop(future)
        self._make_due(overdue, _OPEN_LANE)
