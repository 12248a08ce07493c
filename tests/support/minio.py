"""A real MinIO, and a new bucket for each test."""

import base64
import json
import os
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.request import urlopen

import pytest

from tests.support.processes import free_port, program, running, server_folder


@dataclass
class Minio:
    endpoint: str
    user: str = "readiness"
    password: str = "readiness-secret"

    @cached_property
    def client(self):
        import boto3

        keys = {"aws_access_key_id": self.user, "aws_secret_access_key": self.password}
        return boto3.client("s3", endpoint_url=self.endpoint, region_name="us-east-1", **keys)

    def connection(self, **changes):
        """The value for an AIRFLOW_CONN_… variable."""
        extra = {"endpoint_url": self.endpoint, "region_name": "us-east-1"}
        return json.dumps({"conn_type": "aws", "login": self.user, "password": self.password, "extra": extra} | changes)

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def is_ready(self):
        try:
            with urlopen(f"{self.endpoint}/minio/health/cluster", timeout=2):
                return True
        except OSError:
            return False


def remember_aws_descriptions():
    """Each AWS session parses the services' descriptions anew, which takes longer than a small publish."""
    from botocore.loaders import JSONFileLoader

    load, loaded = JSONFileLoader.load_file, {}

    def load_once(loader, path):
        if path not in loaded:
            loaded[path] = load(loader, path)
        return loaded[path]

    JSONFileLoader.load_file = load_once


@contextmanager
def minio_server():
    binary, port = program("minio", package="conda-forge's minio-server"), free_port()
    server = Minio(f"http://127.0.0.1:{port}")
    settings = {"MINIO_ROOT_USER": server.user, "MINIO_ROOT_PASSWORD": server.password}
    settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    # One key for SSE-KMS, named lake.
    settings["MINIO_KMS_SECRET_KEY"] = f"lake:{base64.b64encode(bytes(32)).decode()}"
    with server_folder("minio") as folder:
        command = [binary, "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"]
        with running(command, f"{folder}/log", ready=server.is_ready, env=os.environ | settings):
            yield server


@pytest.fixture(scope="session")
def minio():
    remember_aws_descriptions()
    with minio_server() as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """A new bucket's name. The Airflow connection `lake` reaches it."""
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", minio.connection())
    return minio.new_bucket()
