"""Temporary folders. They hold copies of rows, so they must not outlive the process that made them."""

import fcntl
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

# Only a folder that its process has locked gets this prefix, so one whose lock is free has been abandoned.
_LOCKED = "readiness-scratch-"
# Each open folder with what stops its user, and the id of its process: a forked child must leave its parent's alone.
_open: dict[Path, tuple[Callable[[], None], int]] = {}


@contextmanager
def scratch_folder(stop: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """A new folder that is removed when the block ends, or when SIGTERM ends the process.

    What a process leaves when it is killed outright is removed by the next one that asks for a folder.

    :param stop: interrupts the work that uses the folder. It is called from a signal handler.
    """
    _remove_abandoned()
    _catch_sigterm()
    folder = Path(tempfile.mkdtemp(prefix="readiness-"))
    lock = os.open(folder, os.O_RDONLY)
    # Some network file systems cannot lock a folder.
    with suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX)
        folder = folder.rename(folder.with_name(_LOCKED + folder.name.removeprefix("readiness-")))
    _open[folder] = stop, os.getpid()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)
        del _open[folder]
        if not _open:
            _release_sigterm()


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_LOCKED}*"):
        with suppress(OSError), ExitStack() as stack:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(lock).st_uid == os.getuid():
                shutil.rmtree(folder)


def abandon_scratch() -> None:
    """Stop the work in this process's folders and remove them, for a process that is about to be ended."""
    for folder, (stop, owner) in list(_open.items()):
        if owner == os.getpid():
            with suppress(Exception):
                stop()
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class _OnSigterm:
    """A SIGTERM handler that stands before the host's. If that one returns, the work goes on."""

    host: Any

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if callable(self.host):
            try:
                self.host(number, frame)
            except BaseException:
                # DuckDB would let the error pass only once its other threads have done their work.
                abandon_scratch()
                raise
            return
        abandon_scratch()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        # The first process of a container is not ended by a signal that it does not handle.
        os._exit(128 + number)


def _catch_sigterm() -> None:
    host = signal.getsignal(signal.SIGTERM)
    ends_work = host == signal.SIG_DFL or (callable(host) and not isinstance(host, _OnSigterm))
    if ends_work and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _OnSigterm(host))


def _release_sigterm() -> None:
    own = signal.getsignal(signal.SIGTERM)
    if isinstance(own, _OnSigterm) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, own.host)
