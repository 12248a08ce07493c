"""The channel over which a task or a trigger of Airflow 3 asks its supervisor for connections and states."""

import asyncio
import sys
import threading
from typing import Any

from airflow_readiness_provider.compat.version import AIRFLOW

_THREAD_PREFIX = "readiness"
"""How the name of each thread that this package starts in a triggerer begins."""
_REPLACING = threading.Lock()


def task_runner() -> Any:
    """Airflow's module that holds the channel, or None in a process that has no supervisor."""
    runner = sys.modules.get("airflow.sdk.execution_time.task_runner")
    return runner if getattr(runner, "SUPERVISOR_COMMS", None) else None


def in_triggerer() -> bool:
    """Whether the channel is a triggerer's, which never answers a message that only tasks may send."""
    channel = getattr(task_runner(), "SUPERVISOR_COMMS", None)
    if isinstance(channel, _SharedChannel):
        channel = channel._channel
    return type(channel).__name__ == "TriggerCommsDecoder"


class _SharedChannel:
    """The channel, made safe for this package's threads. Any hook may use it, if only to have a secret masked."""

    def __init__(self, channel: Any, loop: asyncio.AbstractEventLoop | None) -> None:
        self._channel = channel
        self._loop = loop
        self._turn = threading.RLock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def send(self, msg: object) -> Any:
        if self._loop is None:
            with self._turn:
                return self._channel.send(msg)
        if threading.current_thread().name.startswith(_THREAD_PREFIX):
            return asyncio.run_coroutine_threadsafe(self._channel.asend(msg), self._loop).result()
        return self._channel.send(msg)


def share_with_threads(loop: asyncio.AbstractEventLoop | None = None) -> None:
    """Make the channel safe for threads. Before Airflow 3.2.2 they get each other's answers, which can end a triggerer.

    :param loop: the triggerer's, which a trigger passes before it starts any thread
    """
    runner = task_runner()
    if runner is None or AIRFLOW >= (3, 2, 2):
        return
    with _REPLACING:
        channel = runner.SUPERVISOR_COMMS
        # `dag.test()` has a channel of another class, which it replaces for each task.
        if type(channel).__name__ == ("TriggerCommsDecoder" if loop else "CommsDecoder"):
            runner.SUPERVISOR_COMMS = _SharedChannel(channel, loop)
