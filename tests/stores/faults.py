"""Stops an operation at a chosen storage call.

A tap is a function that lists a kind of store's calls as `Call`s. It has to be importable, for the forked processes.
"""

import multiprocessing
import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_readiness_provider import retries
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.errors import ReadinessError, StoreError

MODES = ("error", "lost_reply", "outage", "kill")
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["tests.stores.faults", "tests.stores.scenarios", "tests.stores.warm"])


@dataclass
class Call:
    """`changes` takes the call's arguments. It gives None for a call that does not concern the store."""

    owner: object
    name: str
    error: Callable[[], Exception]
    changes: Callable[..., bool | None] = lambda *arguments: True


def folder_tap(patch, contract):
    from airflow_readiness_provider.backends.folder import blobs as folder
    from airflow_readiness_provider.files import workspace

    root = (contract.asset.store.ledger or contract.asset.store).path
    for module in (os, shutil):
        patch.setattr(folder, module.__name__, SimpleNamespace(**vars(module)))

    def broken():
        return OSError(5, "Input/output error")

    def inside(changes):
        return lambda path, *rest: changes if str(path).startswith(root) else None

    return [
        *(Call(folder.os, name, broken) for name in ("link", "replace")),
        *(Call(folder.os, name, broken, lambda *arguments: False) for name in ("fsync", "scandir")),
        *(Call(Path, name, broken, inside(True)) for name in ("write_text", "unlink", "mkdir")),
        Call(Path, "read_text", broken, inside(False)),
        Call(folder.shutil, "rmtree", broken),
        Call(workspace, "write_parquet", broken),
    ]


def s3_tap(patch, contract):
    from botocore.client import BaseClient
    from botocore.exceptions import ConnectionClosedError

    def changes(client, operation, request):
        return not operation.startswith(("Get", "Head", "List"))

    return [Call(BaseClient, "_make_api_call", lambda: ConnectionClosedError(endpoint_url="the test's"), changes)]


def postgres_tap(patch, contract):
    from airflow_readiness_provider.backends.postgres.database import Database

    def broken():
        return StoreError("The connection was lost.")

    def changes(database, sql, *rest):
        return ";" in sql or not sql.lstrip().lower().startswith(("select", "with", "set ", "show"))

    return [
        Call(Database, "execute", broken, changes),
        Call(Database, "copy_in", broken),
        Call(Database, "copy_out", broken, lambda *arguments: False),
    ]


TAPS = {"folder": folder_tap, "s3": s3_tap, "postgres": postgres_tap}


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
    meanwhile: Callable[[], None] | None = None
    fired: bool = False
    _calls: count = field(default_factory=lambda: count(1))

    def wrap(self, call):
        real = getattr(call.owner, call.name)

        def wrapped(*arguments, **options):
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
    def injected(self, tap, contract):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(retries, "sleep", lambda seconds: None)
            for call in tap(patch, contract):
                patch.setattr(call.owner, call.name, self.wrap(call))
            yield


def attempt(context, tap, operation, fault):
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


def _run(context, tap, operation, fault):
    with fault.injected(tap, context.contract):
        try:
            return operation(context)
        except ReadinessError:
            return None


def _run_to_be_killed(contract, environment, scratch, send, tap, operation, at):
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = scratch
    send.send(_run(open_asset(contract), tap, operation, Fault("kill", at)))
