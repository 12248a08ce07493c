"""Waits in one event loop, without an Airflow to run them."""

import asyncio
from datetime import UTC, datetime, timedelta

from airflow_readiness_provider.triggers import ReadinessTrigger
from airflow_readiness_provider.triggers.hub import joined_hub
from airflow_readiness_provider.triggers.watch import Watch
from tests.support.project import DAY
from tests.support.waiting import needs_of, outcome


def stored(*inputs, partitioning="day"):
    return needs_of(*inputs, partitioning=partitioning).model_dump(mode="json", exclude_defaults=True)


def trigger(*inputs, seconds=100):
    ends_at = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
    return ReadinessTrigger(needs=stored(*inputs), partitions=[DAY], ends_at=ends_at, poke_interval=0.2)


async def event_of(waiting):
    return (await anext(waiting.run())).payload


def watch_of(shared, fields, interval=0.0, key=DAY, seconds=100):
    return Watch(shared, stored(fields), [key], interval, seconds)


async def inspect(watching):
    (report,) = await watching.next_round()
    return outcome(report)


def in_hub(test):
    async def run():
        async with joined_hub() as shared:
            await test(shared)

    asyncio.run(run())
