"""Threads for many looks at few servers: each server gets few requests at once, and a look that hangs stops none."""

import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath

from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.partitioning import paths

# A disk answers so quickly that more threads would only fight for the interpreter.
_AT_ONCE = {"disk": 1, "server": 4}
_STALL_SECONDS = {"disk": 0.25, "server": 2.0}


class Lanes:
    """Work on the same places takes turns. Work that stalls gives up its turn, and runs on in the background."""

    def __init__(self) -> None:
        self._lanes: dict[Hashable, ThreadPoolExecutor] = {}
        self._is_closed = False

    def submit(
        self, purpose: str, places: Iterable[Address], work: Callable[[], None], idle: Callable[[], float]
    ) -> None:
        """`idle` gives the seconds since the work last moved on. The caller keeps other threads out meanwhile."""
        servers = frozenset(map(_server_of, places))
        kind = "disk" if all(each[0] == "disk" for each in servers) else "server"

        def take_turn() -> None:
            thread = threading.Thread(target=work, name="readiness-look", daemon=True)
            thread.start()
            thread.join(_STALL_SECONDS[kind])
            while thread.is_alive() and not self._is_closed and (left := _STALL_SECONDS[kind] - idle()) > 0:
                thread.join(left)

        if self._is_closed:
            return
        if (purpose, servers) not in self._lanes:
            self._lanes[purpose, servers] = ThreadPoolExecutor(_AT_ONCE[kind], "readiness-lane")
        self._lanes[purpose, servers].submit(take_turn)

    def close(self) -> None:
        self._is_closed = True
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)


def _server_of(address: Address) -> tuple[str, ...]:
    """A connection or, for a path, its first folders, which stand for its bucket or its mount."""
    if address.conn_id:
        return "server", address.conn_id
    path = address.path or ""
    return ("server", *path.split("/")[:3]) if paths.is_url(path) else ("disk", *PurePath(path).parts[:3])
