"""A real PostgreSQL, and a new database for each test."""

import json
import os
import shutil
import signal
import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from glob import glob

import psycopg
import pytest

from tests.support.processes import free_port, program, running, server_folder


@dataclass(frozen=True)
class Postgres:
    port: int
    database: str = "postgres"
    user: str = "readiness"
    password: str = "readiness-secret"

    @property
    def url(self):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{self.database}"

    def connect(self, autocommit=True):
        return psycopg.connect(self.url, autocommit=autocommit)

    def run(self, sql, parameters=None):
        with self.connect() as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else None

    def connection(self, **changes):
        """The value for an AIRFLOW_CONN_… variable."""
        place = {"conn_type": "postgres", "host": "127.0.0.1", "port": self.port, "schema": self.database}
        return json.dumps(place | {"login": self.user, "password": self.password} | changes)

    def new_database(self):
        name = f"d{uuid.uuid4().hex[:12]}"
        self.run(f"create database {name}")
        return replace(self, database=name)

    def is_ready(self):
        try:
            return self.run("select 1")
        except psycopg.OperationalError:
            return False


@contextmanager
def postgres_server(durable=False):
    folders = sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True)
    initdb, postgres = (program(name, *folders, package="Debian's postgresql") for name in ("initdb", "postgres"))
    server = Postgres(free_port())
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with server_folder("postgres") as folder:
        if user:
            shutil.chown(folder, user)
        with open(f"{folder}/password", "w") as file:
            file.write(server.password)
        login = ["-U", server.user, "--pwfile", f"{folder}/password", "-A", "md5"]
        create = [initdb, "-D", f"{folder}/data", *login, "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, user=user, cwd=folder)
        options = ["-h", "127.0.0.1", "-p", str(server.port), "-k", folder]
        if not durable:
            # Autovacuum would visit the database of every earlier test once a minute.
            options += ["-F", "-c", "autovacuum=off", "-c", "full_page_writes=off"]
        command = [postgres, "-D", f"{folder}/data", *options]
        with running(command, f"{folder}/log", ready=server.is_ready, stop_with=signal.SIGQUIT, user=user, cwd=folder):
            yield server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def database(postgres, monkeypatch):
    """A new database. The Airflow connection `warehouse` reaches it."""
    created = postgres.new_database()
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", created.connection())
    return created
