"""Imported once by the fork server, so that each process forked from it starts in milliseconds."""

import os
import tempfile
from contextlib import suppress

import boto3
import pyarrow as pa

import airflow_readiness_provider.backends.s3.blobs
from airflow_readiness_provider import Contract, ReadinessError, publish
from airflow_readiness_provider.connections import sql_hook
from tests.support.minio import remember_aws_descriptions

with suppress(ImportError):
    import airflow.providers.amazon.aws.hooks.base_aws
    import airflow.providers.postgres.hooks.postgres  # noqa: F401

    import airflow_readiness_provider.backends.mysql.store
    import airflow_readiness_provider.backends.postgres.store

with suppress(ImportError):
    import pyiceberg.catalog.sql
    import pyiceberg.io.pyarrow  # noqa: F401

    import airflow_readiness_provider.files.tables.delta
    import airflow_readiness_provider.files.tables.follower
    import airflow_readiness_provider.files.tables.iceberg  # noqa: F401

remember_aws_descriptions()
boto3.Session("unused", "unused", region_name="us-east-1").client("s3", endpoint_url="http://127.0.0.1:9")

# The first look-up of a connection and its hook reads the settings of every installed provider.
os.environ["AIRFLOW_CONN_WARM"] = "postgres://127.0.0.1:9/unused"
with suppress(ReadinessError):
    sql_hook("warm")
os.environ["AIRFLOW_CONN_WARM_MYSQL"] = "mysql://127.0.0.1:9/unused"
with suppress(ReadinessError, ImportError):
    import mysql.connector  # noqa: F401

    sql_hook("warm_mysql")
del os.environ["AIRFLOW_CONN_WARM"], os.environ["AIRFLOW_CONN_WARM_MYSQL"]

with tempfile.TemporaryDirectory() as folder:
    asset = {"id": "warm", "owner": "data", "partitioning": "none", "store": folder}
    gates = {"hard": [{"name": "ids", "expression": "null_count(id) = 0"}]}
    publish(Contract(asset=asset, quality_gates=gates), frame=pa.table({"id": [1]}))
