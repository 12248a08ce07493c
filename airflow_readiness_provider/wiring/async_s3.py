"""The async S3 client that all waits on one connection share."""

from __future__ import annotations

import asyncio
from typing import Any

from airflow_readiness_provider.wiring.aws import Aws

CONNECTIONS = 32


def prepare_client(conn_id: str | None) -> Any:
    """A client to enter with `async with`. This blocks, so it belongs on a thread."""
    from aiobotocore.config import AioConfig
    from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

    hook = Aws(conn_id).hook if conn_id else AwsBaseHook(aws_conn_id=None, client_type="s3")
    # The next round is the retry. What the connection sets itself wins.
    ours = AioConfig(
        max_pool_connections=CONNECTIONS, connect_timeout=10, read_timeout=30, retries={"total_max_attempts": 2}
    )

    def client() -> Any:
        return hook.get_client_type(region_name=hook.region_name, config=ours.merge(hook.config), deferrable=True)

    async def warm() -> None:
        async with client():
            pass

    # The first client of a process parses S3's model, which would stall the triggerer's loop. Later ones share it.
    asyncio.run(warm())
    return client()
