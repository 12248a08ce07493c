"""Many waits on MinIO in one event loop, as a triggerer runs them: ours beside the stock S3KeyTrigger.

    python -m benchmarks.waits
    python -m benchmarks.waits tables --waits 2000 --interval 10
    python -m benchmarks.waits sleep tables --runner

Each case runs in a process of its own, which has first imported Airflow's triggerer and the trigger's class. No marker
ever arrives. Start-up lasts until every wait has had its first answer, and the loop is then watched for some rounds.
"""

from __future__ import annotations

import argparse
import asyncio
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache

import psutil


@dataclass(frozen=True)
class Case:
    """`place` gives the table and the day of the wait with this number. `files` lie in each partition."""

    title: str
    side: str
    waits: int
    interval: float
    rounds: float
    place: Callable[[int], tuple[str, date]]
    files: int = 0


def own_table(number: int) -> tuple[str, date]:
    return f"t{number}", date(2025, 9, 13)


def own_day(number: int) -> tuple[str, date]:
    return "events", date(2023, 1, 1) + timedelta(days=number)


# The stock trigger would need 15 GB for 10,000 waits, and makes the same requests whatever the keys are.
CASES = {
    "sleep": Case("10,000 triggers that only sleep", "sleep", 10_000, 1, 1, own_table),
    "tables": Case("10,000 tables", "ours", 10_000, 30, 1.1, own_table),
    "backfill": Case("Backfill of 1,000 days", "ours", 1000, 10, 2.2, own_day),
    "unmarked": Case("The same, with 3 files in each day", "ours", 1000, 5, 2.2, own_day, files=3),
    "stock": Case("Backfill, stock trigger", "stock", 1000, 10, 2, own_day),
}


def stock_trigger(bucket: str, table: str, day: date, interval: float):
    from airflow.providers.amazon.aws.triggers.s3 import S3KeyTrigger

    return S3KeyTrigger(bucket, f"{table}/dt={day}/_SUCCESS", aws_conn_id="lake", poke_interval=interval)


def our_trigger(bucket: str, table: str, day: date, interval: float):
    from airflow_readiness_provider.triggers import ReadinessTrigger

    path = f"s3://{bucket}/{table}/dt={{partition}}"
    events = {"name": "events", "path": path, "marker": "_SUCCESS", "conn_id": "lake"}
    return ReadinessTrigger(
        needs={"partitioning": {"grain": "day"}, "dependencies": [events]},
        partitions=[day.isoformat()],
        ends_at=(datetime.now(UTC) + timedelta(hours=1)).isoformat(),
        poke_interval=interval,
    )


@cache
def sleeping_class() -> type:
    from airflow.triggers.base import BaseTrigger

    class SleepingTrigger(BaseTrigger):
        """The least that a trigger can hold."""

        def serialize(self):
            return "SleepingTrigger", {}

        async def run(self):
            self.log.info("Sleeping")
            await asyncio.sleep(3600)
            yield

    return SleepingTrigger


def sleeping_trigger(*arguments: object):
    return sleeping_class()()


class Looks:
    """Takes the place of the triggers' logs. Each kind writes a line when its first look has found nothing."""

    def __init__(self, looked: set[int], number: int) -> None:
        self._looked = looked
        self._number = number

    def info(self, *arguments: object) -> None:
        self._looked.add(self._number)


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


class Stalls:
    """How late a timer of 10 ms comes at worst, in all and apart from the garbage collector's passes."""

    def __init__(self) -> None:
        self.longest = self.own = self._collected = self._since = 0.0
        gc.callbacks.append(self._note)
        self._watching = asyncio.create_task(self._watch())

    def _note(self, phase: str, info: dict[str, int]) -> None:
        if phase == "stop":
            self._collected += time.monotonic() - self._since
        self._since = time.monotonic()

    async def _watch(self) -> None:
        while True:
            began, collected = time.monotonic(), self._collected
            await asyncio.sleep(0.01)
            stall = time.monotonic() - began - 0.01
            self.longest = max(self.longest, stall)
            self.own = max(self.own, stall - (self._collected - collected))


def full_collection() -> float:
    """In milliseconds, as the median of three."""
    times = []
    for _ in range(3):
        began = time.monotonic()
        gc.collect()
        times.append(time.monotonic() - began)
    return statistics.median(times) * 1000


async def measure(case: Case, bucket: str, in_runner: bool) -> dict[str, float]:
    from airflow.jobs.triggerer_job_runner import TriggerRunner

    runner, idle, process = TriggerRunner(), full_collection(), psutil.Process()
    make = {"stock": stock_trigger, "ours": our_trigger, "sleep": sleeping_trigger}[case.side]
    make(bucket, *case.place(0), case.interval)
    requests = [0] if case.side == "sleep" else count_requests()
    stalls, memory, cpu = Stalls(), process.memory_info().rss, time.process_time()
    looked, tasks, ended = set(), [], []
    for number in range(case.waits):
        trigger = make(bucket, *case.place(number), case.interval)
        trigger._log = Looks(looked, number)
        if in_runner:
            runner.triggers[number] = {"name": f"ID {number}", "events": 0}
            tasks.append(asyncio.create_task(runner.run_trigger(number, trigger)))
        else:
            tasks.append(asyncio.create_task(anext(trigger.run())))
        await asyncio.sleep(0)
    while len(looked) < case.waits and not ended:
        await asyncio.sleep(0.2)
        ended = [each for each in tasks if each.done()]
    found = {"Start-up CPU, s": time.process_time() - cpu}
    cpu, before, began = time.process_time(), requests[0], time.monotonic()
    await asyncio.sleep(case.interval * case.rounds)
    if ended := [each for each in tasks if each.done()]:
        raise SystemExit(f"A wait ended: {ended[0].result()}")
    rounds = (time.monotonic() - began) / case.interval
    found |= {
        "CPU a round, s": (time.process_time() - cpu) / rounds,
        "Requests a round": (requests[0] - before) / rounds,
        "Memory, MB": (process.memory_info().rss - memory) / 1e6,
        "Longest stall, ms": stalls.longest * 1000,
        "The same without garbage collection, ms": stalls.own * 1000,
    }
    # A full collection may or may not fall into the time watched, so it is also timed on its own.
    full = full_collection()
    return found | {
        "One full collection, ms": full,
        "The same before any wait, ms": idle,
        "Worst pause beyond that, ms": max(full, found["Longest stall, ms"]) - idle,
    }


def fill(minio, case: Case) -> str:
    """A new bucket with the case's files."""
    bucket = minio.new_bucket()
    for table, day in map(case.place, range(case.waits)):
        for number in range(case.files):
            minio.client.put_object(Bucket=bucket, Key=f"{table}/dt={day}/part-{number}.parquet", Body=b"")
    return bucket


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--waits", type=int)
    parser.add_argument("--interval", type=float, help="poke_interval")
    parser.add_argument("--runner", action="store_true", help="run each trigger through Airflow's own TriggerRunner")
    parser.add_argument("--bucket", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    changes = {name: value for name in ("waits", "interval") if (value := getattr(options, name))}
    cases = {name: replace(CASES[name], **changes) for name in options.cases or CASES}
    if options.bucket:
        # Taking a thousand clients down is no part of the measurement.
        (case,) = cases.values()
        found = asyncio.new_event_loop().run_until_complete(measure(case, options.bucket, options.runner))
        print(json.dumps(found), flush=True)
        os._exit(0)

    from tests.support.minio import minio_server

    columns = {}
    with minio_server() as minio, tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "AWS_"))}
        env |= {"AIRFLOW_HOME": home, "AIRFLOW_CONN_LAKE": minio.connection(), "AWS_EC2_METADATA_DISABLED": "true"}
        env["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "ERROR"
        for name, case in cases.items():
            flags = [f"--{flag}={value}" for flag, value in (changes | {"bucket": fill(minio, case)}).items()]
            if options.runner:
                flags.append("--runner")
            output = subprocess.check_output(
                [sys.executable, "-m", "benchmarks.waits", name, *flags], env=env, text=True
            )
            title = f"{name}, {case.waits:,} waits" if options.waits else case.title
            columns[title] = {"`poke_interval`, s": case.interval} | json.loads(output.splitlines()[-1])
    print("| |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for figure in next(iter(columns.values())):
        digits = 1 if "CPU" in figure else 0
        print(f"| {figure} |", " | ".join(f"{each[figure]:,.{digits}f}" for each in columns.values()), "|")


if __name__ == "__main__":
    main()
