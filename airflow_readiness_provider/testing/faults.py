"""Stops an operation at a chosen storage call."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import pytest

from airflow_readiness_provider import retries
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import ReadinessError

MODES = ("error", "lost_reply", "outage", "kill")


forks = multiprocessing.get_context("forkserver")


@dataclass
class Call:
    """A function through which a store reaches its storage, and the error that it raises when that fails.

    `changes` takes the call's arguments, and says whether it writes. None means that it does not concern the store.
    """

    owner: object
    name: str
    error: Callable[[], Exception]
    changes: Callable[..., bool | None] = lambda *arguments: True


Tap = Callable[[pytest.MonkeyPatch, Contract], list[Call]]
"""Lists a store's calls. It must be importable, since other processes use it too."""

Operation = Callable[[AssetContext], Any]


@dataclass
class Fault:
    """What happens at call number `at`.

    - `error`: it fails before it does anything
    - `lost_reply`: it takes effect, and then fails
    - `outage`: the same, and every later call fails
    - `kill`: the process gets SIGKILL just before it
    - `pause`: `meanwhile` runs just before it

    `error` and `pause` count all calls. The others count the calls that change something: a read whose reply is lost
    is a read that failed, and a kill before a read leaves what a kill before the next change leaves.
    """

    mode: str
    at: int
    meanwhile: Callable[[], None] = lambda: None
    fired: bool = False
    _calls: Iterator[int] = field(default_factory=lambda: count(1))

    def wrap(self, call: Call) -> Callable[..., Any]:
        real = getattr(call.owner, call.name)

        def wrapped(*arguments: Any, **options: Any) -> Any:
            changes = call.changes(*arguments)
            if changes is not None and self.fired and self.mode == "outage":
                raise call.error()
            counted = changes or (changes is not None and self.mode in ("error", "pause"))
            if not counted or next(self._calls) != self.at:
                return real(*arguments, **options)
            self.fired = True
            if self.mode == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.mode == "pause":
                self.meanwhile()
                return real(*arguments, **options)
            try:
                if self.mode != "error":
                    real(*arguments, **options)
            finally:
                raise call.error()

        return wrapped

    @contextmanager
    def injected(self, tap: Tap, contract: Contract) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(retries, "sleep", lambda seconds: None)
            for call in tap(patch, contract):
                patch.setattr(call.owner, call.name, self.wrap(call))
            yield


def attempt(context: AssetContext, tap: Tap, operation: Operation, fault: Fault) -> Any:
    """What `operation(context)` returns, or None if it was killed or raised one of this package's errors."""
    if fault.mode != "kill":
        return _run(context, tap, operation, fault)
    receive, send = forks.Pipe(duplex=False)
    with receive, tempfile.TemporaryDirectory() as scratch:
        place = (context.contract.file, dict(os.environ), scratch, send)
        child = forks.Process(target=_run_to_be_killed, args=(*place, tap, operation, fault.at))
        child.start()
        send.close()
        try:
            result = receive.recv()
        except EOFError:
            result = None
        child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    fault.fired = child.exitcode != 0
    return result


def _run(context: AssetContext, tap: Tap, operation: Operation, fault: Fault) -> Any:
    with fault.injected(tap, context.contract):
        try:
            return operation(context)
        except ReadinessError:
            return None


def _run_to_be_killed(
    contract: str, environment: dict[str, str], scratch: str, send: Any, tap: Tap, operation: Operation, at: int
) -> None:
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = scratch
    send.send(_run(open_asset(contract), tap, operation, Fault("kill", at)))
