"""Many waits on MinIO in one event loop, as a triggerer runs them: ours beside the stock S3KeyTrigger.

    python -m benchmarks.waits --keys 20
    python -m benchmarks.waits --keys 1000

Each side runs in a process of its own, and no key ever arrives. Start-up lasts until every wait has had the answer to
its first look. Memory and CPU are counted from after the imports.
"""

from __future__ import annotations

import argparse
import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta

import psutil

DAY = "2025-09-13"


def stock_trigger(bucket: str, key: int, interval: float):
    from airflow.providers.amazon.aws.triggers.s3 import S3KeyTrigger

    return S3KeyTrigger(bucket, f"t{key}/dt={DAY}/_SUCCESS", aws_conn_id="lake", poke_interval=interval)


def our_trigger(bucket: str, key: int, interval: float):
    from airflow_readiness_provider.triggers import ReadinessTrigger

    events = {
        "name": "events",
        "path": f"s3://{bucket}/t{key}/dt={{partition}}",
        "marker": "_SUCCESS",
        "conn_id": "lake",
    }
    return ReadinessTrigger(
        needs={"partitioning": {"grain": "day"}, "dependencies": [events]},
        partitions=[DAY],
        ends_at=(datetime.now(UTC) + timedelta(hours=1)).isoformat(),
        poke_interval=interval,
    )


class Looks:
    """Takes the place of a trigger's log. Both kinds write a line when their first look has found nothing."""

    def __init__(self) -> None:
        self.looked = False

    def info(self, *arguments: object) -> None:
        self.looked = True


def count_requests() -> list[int]:
    """Counts every HTTP request of aiobotocore and botocore, retries included."""
    from aiobotocore.httpsession import AIOHTTPSession
    from botocore.httpsession import URLLib3Session

    count = [0]
    for kind in (AIOHTTPSession, URLLib3Session):

        def send(self, request, real=kind.send):
            count[0] += 1
            return real(self, request)

        kind.send = send
    return count


class Collector:
    """The seconds that Python's garbage collector has held the process."""

    def __init__(self) -> None:
        self.seconds = self._since = 0.0
        gc.callbacks.append(self._note)

    def _note(self, phase: str, info: dict[str, int]) -> None:
        if phase == "stop":
            self.seconds += time.monotonic() - self._since
        self._since = time.monotonic()


async def stalls(seconds: float) -> dict[str, float]:
    collector, longest, own, ends = Collector(), 0.0, 0.0, time.monotonic() + seconds
    while (now := time.monotonic()) < ends:
        collected = collector.seconds
        await asyncio.sleep(0.01)
        stall = time.monotonic() - now - 0.01
        longest, own = max(longest, stall), max(own, stall - (collector.seconds - collected))
    return {"longest stall once warm, ms": longest * 1000, "  without collections, ms": own * 1000}


async def measure(options: argparse.Namespace) -> dict[str, float]:

    make, process = {"stock": stock_trigger, "ours": our_trigger}[options.side], psutil.Process()
    requests, memory, cpu = count_requests(), process.memory_info().rss, time.process_time()
    logs, tasks = [], []
    for index in range(options.waits):
        trigger = make(options.bucket, index % options.keys, options.interval)
        trigger._log = Looks()
        logs.append(trigger._log)
        tasks.append(asyncio.create_task(anext(trigger.run())))
        await asyncio.sleep(0)
    while not all(each.looked for each in logs):
        if ended := next((each for each in tasks if each.done()), None):
            raise SystemExit(f"A wait ended: {ended.result()}")
        await asyncio.sleep(0.2)
    cpu, before, began = time.process_time() - cpu, requests[0], time.monotonic()
    stalled = await stalls(options.seconds)
    if any(each.done() for each in tasks):
        raise SystemExit("A wait ended.")
    found = {
        "memory, MB": (process.memory_info().rss - memory) / 1e6,
        "start-up CPU, s": cpu,
        "requests a round": (requests[0] - before) * options.interval / (time.monotonic() - began),
    }
    # A full collection may or may not fall into the time watched, so one is timed on its own.
    began = time.monotonic()
    gc.collect()
    return found | stalled | {"one full collection, ms": (time.monotonic() - began) * 1000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waits", type=int, default=1000)
    parser.add_argument("--keys", type=int, default=20)
    parser.add_argument("--interval", type=float, default=10, help="poke_interval")
    parser.add_argument("--seconds", type=float, default=30, help="how long to watch once warm")
    parser.add_argument("--sides", default="ours,stock")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--bucket", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        # Taking a thousand clients down is no part of the measurement.
        print(json.dumps(asyncio.new_event_loop().run_until_complete(measure(options))), flush=True)
        os._exit(0)

    from tests.support.minio import minio_server

    found = {}
    with minio_server() as minio, tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "AWS_"))}
        env |= {"AIRFLOW_HOME": home, "AIRFLOW_CONN_LAKE": minio.connection(), "AWS_EC2_METADATA_DISABLED": "true"}
        env["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "ERROR"
        for side in options.sides.split(","):
            command = [sys.executable, "-m", "benchmarks.waits", *sys.argv[1:], "--side", side]
            output = subprocess.check_output([*command, "--bucket", minio.new_bucket()], env=env, text=True)
            found[side] = json.loads(output.splitlines()[-1])
    print(f"{f'{options.waits:,} waits on {options.keys:,} keys':30}", *(f"{side:>10}" for side in found))
    for figure in next(iter(found.values())):
        print(f"{figure:30}", *(f"{each[figure]:10,.1f}" for each in found.values()))


if __name__ == "__main__":
    main()
