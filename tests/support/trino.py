"""A real Trino whose Iceberg catalog is in PostgreSQL and whose data is on MinIO, and a new schema for each test."""

import json
import os
import shutil
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pytest

from demo.stack import CATALOG_TABLES
from tests.support.processes import SERVERS, free_port, program, running, until

HOME = SERVERS / "opt" / "trino-server"


@dataclass(frozen=True)
class Trino:
    """`catalog` holds PyIceberg's settings for the same catalog."""

    port: int
    catalog: dict
    schema: str = "default"

    def run(self, sql):
        from trino.dbapi import connect

        with connect(host="127.0.0.1", port=self.port, user="test", catalog="lake", schema=self.schema) as connection:
            return [tuple(row) for row in connection.cursor().execute(sql).fetchall()]

    def connection(self, **changes):
        """The value for an AIRFLOW_CONN_… variable."""
        place = {"conn_type": "trino", "host": "127.0.0.1", "port": self.port, "schema": self.schema}
        return json.dumps(place | {"login": "readiness", "extra": {"catalog": "lake"}} | changes)

    def new_schema(self):
        name = f"s{uuid.uuid4().hex[:12]}"
        self.run(f"create schema {name}")
        return replace(self, schema=name)

    @contextmanager
    def pyiceberg(self):
        """The catalog as a program without Trino sees it."""
        from pyiceberg.catalog.sql import SqlCatalog

        with SqlCatalog("lake", **self.catalog) as catalog:
            yield catalog

    def has_nodes(self, count):
        from trino.exceptions import Error, HttpError

        try:
            return self.run("select count(*) from system.runtime.nodes where state = 'active'") == [(count,)]
        except (Error, HttpError):
            return False


@contextmanager
def trino_server(postgres, minio, workers=0, heap="1500M", quick_start=True):
    """Without `workers`, the coordinator does the work. `quick_start` gives up the JVM's optimising compiler."""
    launcher = program("launcher.py", HOME / "bin", package="conda-forge's trino-server")
    database, bucket = postgres.new_database(), minio.new_bucket()
    catalog = {"uri": database.url.replace("postgresql:", "postgresql+psycopg:"), "warehouse": f"s3://{bucket}/lake"}
    catalog |= {"s3.endpoint": minio.endpoint, "s3.region": "us-east-1"}
    server = Trino(free_port(), catalog | {"s3.access-key-id": minio.user, "s3.secret-access-key": minio.password})
    database.run(CATALOG_TABLES)
    lake = {"CATALOG_URL": f"jdbc:postgresql://127.0.0.1:{database.port}/{database.database}"}
    lake |= {"LAKE_ENDPOINT": minio.endpoint, "LAKE_FOLDER": catalog["warehouse"]}
    lake |= {"LAKE_USER": minio.user, "LAKE_PASSWORD": minio.password}
    java = [f"-Xmx{heap}", "-Djdk.attach.allowAttachSelf=true", "-XX:+UseSerialGC"]
    if quick_start:
        java += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256M", "-XX:+UseTransparentHugePages"]
        java += [f"-Xms{heap}", "-XX:MetaspaceSize=512M"]
    with tempfile.TemporaryDirectory(prefix="readiness-trino-") as root, ExitStack() as nodes:
        for index in range(workers + 1):
            config = {"coordinator": str(not index).lower(), "discovery.uri": f"http://127.0.0.1:{server.port}"}
            config["http-server.http.port"] = free_port() if index else server.port
            config |= {} if index else {"node-scheduler.include-coordinator": str(not workers).lower()}
            folder = _lay_out(Path(root, f"node{index}"), config, java)
            nodes.enter_context(
                running(
                    [sys.executable, launcher, "run", "--etc-dir", folder / "etc", "--data-dir", folder / "data"],
                    folder / "log",
                    ready=partial(_started, folder),
                    seconds=300,
                    env=_java_environment() | lake,
                )
            )
        until(lambda: server.has_nodes(workers + 1), "Trino's nodes to find each other")
        yield server


def _lay_out(folder, config, java):
    (folder / "etc" / "catalog").mkdir(parents=True)
    (folder / "plugin").mkdir()
    # Loading the other plugins would take most of the time to start.
    for plugin in ("iceberg", "delta-lake"):
        (folder / "plugin" / plugin).symlink_to(HOME / "plugin" / plugin)
    node = {"node.environment": "test", "node.id": folder.name, "plugin.dir": folder / "plugin"}
    node |= {"node.bind-ip": "127.0.0.1", "node.internal-address": "127.0.0.1"}
    for name, values in {"node": node, "config": config}.items():
        (folder / "etc" / f"{name}.properties").write_text("".join(f"{k}={v}\n" for k, v in values.items()))
    shutil.copy(Path(__file__).parents[2] / "docker" / "lake.properties", folder / "etc" / "catalog")
    (folder / "etc" / "catalog" / "delta.properties").write_text(_delta_catalog(folder))
    (folder / "etc" / "jvm.config").write_text("\n".join(java) + "\n")
    return folder


def _delta_catalog(folder):
    """The catalog `delta` reads Delta tables on the same MinIO, once a test has registered them."""
    lake = (folder / "etc" / "catalog" / "lake.properties").read_text().splitlines()
    own = ["connector.name=delta_lake", "hive.metastore=file", "hive.metastore.catalog.dir=${ENV:LAKE_FOLDER}-delta"]
    own += ["delta.register-table-procedure.enabled=true"]
    return "\n".join([*own, *(line for line in lake if line.startswith(("fs.", "s3.")))]) + "\n"


def _started(folder):
    return "SERVER STARTED" in (folder / "log").read_text(errors="replace")


def _java_environment():
    home = SERVERS / "lib" / "jvm"
    own = {"JAVA_HOME": str(home), "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    return os.environ | own | {"AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture(scope="session")
def trino(postgres, minio):
    with trino_server(postgres, minio) as server:
        yield server


@pytest.fixture
def lakehouse(trino, monkeypatch):
    """A new schema. The Airflow connection `lakehouse` reaches it."""
    created = trino.new_schema()
    monkeypatch.setenv("AIRFLOW_CONN_LAKEHOUSE", created.connection())
    return created
