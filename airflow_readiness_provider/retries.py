"""Calls that may fail or hang: trying them again after a pause, and bounding their time."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from time import sleep
from typing import TypeVar

import tenacity

T = TypeVar("T")


def retry(
    call: Callable[[], T],
    on: type[Exception],
    *,
    pause: float,
    longest: float = 10,
    tries: int = 0,
    seconds: float = 0,
) -> T:
    """Call again after each error of the type `on`. Once `tries` or `seconds` are used up, the last one is raised.

    Each pause is random, up to a limit that starts at `pause` seconds and doubles until it is `longest`.
    """
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on),
        stop=tenacity.stop_after_attempt(tries) if tries else tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_random_exponential(pause, longest, min=pause / 2),
        sleep=sleep,
        reraise=True,
    )(call)


def with_timeout(call: Callable[[], T], seconds: float) -> T:
    """Raises TimeoutError, and leaves the call behind on a thread that does not keep the process alive."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="readiness-call", daemon=True).start()
    return result.result(seconds)
