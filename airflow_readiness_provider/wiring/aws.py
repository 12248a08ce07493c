"""AWS clients from an Airflow connection or, when none is named, from AWS's own chain."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Aws:
    conn_id: str | None

    @cached_property
    def hook(self) -> Any:
        """The amazon provider's hook, which would fall back to AWS's chain if the connection were missing."""
        from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

        from airflow_readiness_provider.wiring.connections import connection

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
