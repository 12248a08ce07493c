"""Finding server programs, and running them on loopback for the length of a test session."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

SERVERS = Path(os.environ.get("READINESS_SERVERS", Path.home() / ".cache" / "readiness-servers"))


def program(name, *folders, package):
    """The program's path. Without it the test skips, or fails in CI."""
    found = shutil.which(name, path=os.pathsep.join(map(str, [*folders, SERVERS / "bin", os.environ["PATH"]])))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{name} is not installed: run `make servers`, or get {package}."
        )
    return found


def server_folder(name):
    """A temporary folder for a server's data. Tests keep it in memory, and benchmarks on the disk."""
    return tempfile.TemporaryDirectory(prefix=f"readiness-{name}-", dir=os.environ.get("READINESS_SERVER_DATA"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, what, seconds=120):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(0.25)
    return found


def start(command, log, **options):
    with Path(log).open("ab") as output:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)


def stop(process, how=signal.SIGKILL):
    """End a process that `start` made, and its children."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    if how != signal.SIGKILL:
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
    for member in (process, *family):
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@contextmanager
def running(command, log, *, ready, seconds=120, stop_with=signal.SIGKILL, **options):
    process = start(command, log, **options)
    try:
        until(
            lambda: process.poll() is not None or ready(),
            lambda: f"{command[0]}:\n{Path(log).read_text()[-2000:]}",
            seconds,
        )
        assert process.poll() is None, f"{command[0]} ended:\n{Path(log).read_text()[-2000:]}"
        yield process
    finally:
        stop(process, stop_with)
