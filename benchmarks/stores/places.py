"""Each kind of store, on a server that the benchmark starts on loopback."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

KINDS = ("folder", "s3", "postgres")


@contextmanager
def place(kind):
    """A project folder, and a backend as the tests have it."""
    # These settings keep Airflow's and AWS's clients away from everything but the servers below.
    import_module("tests.conftest")
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "ERROR"
    from tests.support.backends import folder, postgres, s3
    from tests.support.minio import minio_server
    from tests.support.postgres import postgres_server
    from tests.support.project import Project

    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="readiness-benchmark-")))
        if kind == "s3":
            server = stack.enter_context(minio_server())
            os.environ["AIRFLOW_CONN_LAKE"] = server.connection()
            backend = s3.S3Backend(replace(server), server.new_bucket())
        elif kind == "postgres":
            database = stack.enter_context(postgres_server(durable=True)).new_database()
            os.environ["AIRFLOW_CONN_WAREHOUSE"] = database.connection()
            backend = postgres.PostgresBackend(database)
        else:
            backend = folder.FolderBackend(root / "stores")
        yield Project(root), backend
