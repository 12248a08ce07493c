"""A real MariaDB, and one face for it, PostgreSQL and SQLite as the connection `shop`."""

import json
import os
import sqlite3
import subprocess
import uuid
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import pytest

from tests.support.processes import free_port, program, running, server_folder


@dataclass(frozen=True)
class MariaDb:
    port: int
    database: str = "mysql"
    user: str = "readiness"
    password: str = "readiness-secret"

    def run(self, sql, as_dicts=False):
        import pymysql

        login = {"user": self.user, "password": self.password, "database": self.database}
        with pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as connection:
            cursor = connection.cursor(pymysql.cursors.DictCursor if as_dicts else None)
            cursor.execute(sql)
            return list(cursor.fetchall())

    def connection(self, **changes):
        """The value for an AIRFLOW_CONN_… variable."""
        place = {"conn_type": "mysql", "host": "127.0.0.1", "port": self.port, "schema": self.database}
        login = {"login": self.user, "password": self.password, "extra": {"client": "mysql-connector-python"}}
        return json.dumps(place | login | changes)

    def new_database(self):
        name = f"d{uuid.uuid4().hex[:12]}"
        self.run(f"create database {name}")
        return replace(self, database=name)

    def is_ready(self):
        import pymysql

        try:
            return self.run("select 1")
        except pymysql.OperationalError:
            return False


@contextmanager
def mariadb_server():
    install, daemon = (
        program(name, "/usr/sbin", package="Debian's mariadb-server") for name in ("mariadb-install-db", "mariadbd")
    )
    server = MariaDb(free_port())
    with server_folder("mariadb") as folder:
        # A server that starts deletes the temporary tables of any other in the same folder.
        shared = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=8M"]
        shared += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([install, *shared, "--skip-test-db"], check=True, capture_output=True)
        with open(f"{folder}/init.sql", "w") as file:
            file.write(f"grant all on *.* to '{server.user}'@'127.0.0.1' identified by '{server.password}';\n")
        place = ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket"]
        options = [
            f"--init-file={folder}/init.sql",
            "--skip-name-resolve",
            "--innodb-use-native-aio=0",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        with running([daemon, *shared, *place, *options], f"{folder}/log", ready=server.is_ready) as process:
            yield server
            with open(f"{folder}/log") as log:
                assert process.poll() is None, f"MariaDB ended with {process.returncode}:\n{log.read()[-6000:]}"


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as server:
        yield server


@dataclass(frozen=True)
class Shop:
    kind: str
    run: Callable
    connection: Callable


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def shop(request, tmp_path, monkeypatch):
    """A new database of each kind."""
    if request.param == "sqlite":

        def run(sql):
            with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
                return connection.execute(sql).fetchall()

        found = Shop("sqlite", run, lambda: json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "shop.db")}))
    else:
        database = request.getfixturevalue(request.param).new_database()
        found = Shop(request.param, database.run, database.connection)
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", found.connection())
    return found
