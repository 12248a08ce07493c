"""AWS clients from an Airflow connection or, when none is named, from AWS's own chain."""

import asyncio
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

CONNECTIONS = 32


@dataclass(frozen=True)
class Aws:
    """The credentials and clients of one connection, for inputs, stores and Glue alike."""

    conn_id: str | None

    @cached_property
    def hook(self) -> Any:
        """The amazon provider's hook, which would fall back to AWS's chain if the connection were missing."""
        from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

        from airflow_readiness_provider.connections import connection

        connection(self.conn_id or "")
        return AwsBaseHook(aws_conn_id=self.conn_id, client_type="s3")

    @cached_property
    def session(self) -> Any:
        if self.conn_id:
            return self.hook.get_session()
        import boto3

        return boto3.Session()

    def client(self, service: str) -> Any:
        if not self.conn_id:
            return self.session.client(service)
        endpoint = self.hook.conn_config.get_service_endpoint_url(service)
        return self.session.client(service, endpoint_url=endpoint, config=self.hook.config, verify=self.hook.verify)

    @cached_property
    def s3(self) -> Any:
        return self.client("s3")

    def arrow_filesystem(self) -> Any:
        """Its paths are `bucket/key`. It holds the credentials of this moment, so make one for each reading."""
        from pyarrow.fs import S3FileSystem

        endpoint, found = self.s3.meta.endpoint_url, self.session.get_credentials()
        keys = found.get_frozen_credentials() if found else None
        login = (
            {"access_key": keys.access_key, "secret_key": keys.secret_key, "session_token": keys.token} if keys else {}
        )
        authority = self.hook.verify if self.conn_id else os.environ.get("AWS_CA_BUNDLE")
        return S3FileSystem(
            tls_ca_file_path=authority if isinstance(authority, str) else None,
            region=self.s3.meta.region_name,
            endpoint_override=None if endpoint.endswith(".amazonaws.com") else endpoint,
            anonymous=keys is None,
            **login,
        )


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
