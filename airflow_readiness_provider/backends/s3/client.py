"""AWS clients from an Airflow connection or, when none is named, from AWS's own chain."""

import asyncio
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from airflow_readiness_provider.errors import AccessError, SourceError
from airflow_readiness_provider.files.tables.ports import S3Access
from airflow_readiness_provider.plugins import lasting_client

CONNECTIONS = 32
_AMAZON = re.compile(r"https://s3(\.[\w-]+)?\.amazonaws\.com")
_EXTRA_ARGS = ("ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled", "ACL", "ExpectedBucketOwner")


@dataclass(frozen=True)
class Aws:
    """The configuration of one connection. Every client is made from it, for inputs, stores, triggers and Glue."""

    conn_id: str | None

    @staticmethod
    def of(conn_id: str | None) -> "Aws":
        return lasting_client(("aws", conn_id), lambda: Aws(conn_id))

    @cached_property
    def _hook(self) -> Any:
        """The amazon provider's hook. Its own look-up would take a missing connection for AWS's chain."""
        from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
        from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper

        from airflow_readiness_provider.connections import connection

        hook = AwsBaseHook(aws_conn_id=self.conn_id, client_type="s3")
        hook.conn_config = AwsConnectionWrapper(conn=connection(self.conn_id or ""))
        return hook

    @cached_property
    def _session(self) -> Any:
        import boto3

        session = self._hook.get_session() if self.conn_id else boto3.Session()
        self._add_s3_arguments(session.events)
        return session

    def client(self, service: str) -> Any:
        from botocore.config import Config

        return self._session.client(service, **self._options(service, Config(max_pool_connections=CONNECTIONS)))

    @cached_property
    def s3(self) -> Any:
        return self.client("s3")

    def s3_access(self) -> S3Access:
        """The keys, region and endpoint as they are now, so that a library's own client need look for none."""
        from botocore.exceptions import NoCredentialsError

        from airflow_readiness_provider.backends.s3.errors import aws_errors

        with aws_errors("S3"):
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            keys, client = credentials.get_frozen_credentials(), self.s3.meta
        return S3Access(
            key=keys.access_key,
            secret=keys.secret_key,
            token=keys.token,
            region=client.region_name.replace("aws-global", "us-east-1"),
            endpoint=None if _AMAZON.fullmatch(client.endpoint_url) else client.endpoint_url,
            arguments=self._s3_arguments(),
        )

    def async_s3(self) -> Any:
        """A client to enter with `async with`. This blocks, so it belongs on a thread."""
        from aiobotocore.config import AioConfig
        from aiobotocore.session import get_session

        session = self._hook.get_session(deferrable=True) if self.conn_id else get_session()
        self._add_s3_arguments(session)
        # The next round is the retry.
        defaults = AioConfig(
            max_pool_connections=CONNECTIONS, connect_timeout=10, read_timeout=30, retries={"total_max_attempts": 2}
        )

        async def warm() -> None:
            async with session.create_client("s3", **self._options("s3", defaults)):
                pass

        # A session's first client parses S3's model, which would stall the triggerer's loop.
        asyncio.run(warm())
        return session.create_client("s3", **self._options("s3", defaults))

    def _options(self, service: str, defaults: Any) -> dict[str, Any]:
        """The arguments of a client. What the connection sets wins over the `defaults`."""
        if not self.conn_id:
            return {"config": defaults}
        return {
            "endpoint_url": self._hook.conn_config.get_service_endpoint_url(service),
            "config": defaults.merge(self._hook.config),
            "verify": self._hook.verify,
        }

    def _add_s3_arguments(self, events: Any) -> None:
        events.register("before-parameter-build.s3", partial(_add_accepted, self._s3_arguments()))

    def _s3_arguments(self) -> dict[str, Any]:
        """The connection's `service_config.s3` takes two options under the names that `S3Hook` has for them."""
        options = self._hook.service_config if self.conn_id else {}
        arguments, pays = options.get("extra_args", {}), options.get("requester_pays", False)
        if not isinstance(pays, bool) or not isinstance(arguments, dict) or arguments.keys() - _EXTRA_ARGS:
            raise AccessError(
                f"The connection '{self.conn_id}' has a mistake in service_config.s3. Give requester_pays as true or "
                f"false, and extra_args as an object with any of {', '.join(_EXTRA_ARGS)}."
            )
        if pays:
            return arguments | {"RequestPayer": "requester"}
        return arguments


def _add_accepted(arguments: dict[str, Any], params: dict[str, Any], model: Any, **_: Any) -> None:
    """Add to a request those of the arguments that its operation takes."""
    for name, value in arguments.items():
        if name in model.input_shape.members:
            params.setdefault(name, value)


def prepare_client(conn_id: str | None) -> Any:
    """The triggerer's S3 client, to enter with `async with`. This blocks, so it belongs on a thread."""
    from airflow_readiness_provider.backends.s3.errors import aws_errors

    with aws_errors("S3", SourceError):
        return Aws(conn_id).async_s3()
