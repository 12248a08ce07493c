"""The storage calls of each kind of store, at which the fault suite stops an operation."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.testing.faults import Call, forks

forks.set_forkserver_preload(["tests.stores.taps", "tests.stores.warm"])


def folder_tap(patch, contract):
    from airflow_readiness_provider.backends.folder import blobs as folder
    from airflow_readiness_provider.files import workspace

    root = (contract.asset.store.ledger or contract.asset.store).path
    for module in (os, shutil):
        patch.setattr(folder, module.__name__, SimpleNamespace(**vars(module)))

    def broken():
        return OSError(5, "Input/output error")

    def inside(changes):
        return lambda path, *rest: changes if str(path).startswith(root) else None

    return [
        *(Call(folder.os, name, broken) for name in ("link", "replace")),
        *(Call(folder.os, name, broken, lambda *arguments: False) for name in ("fsync", "scandir")),
        *(Call(Path, name, broken, inside(True)) for name in ("write_text", "unlink", "mkdir")),
        Call(Path, "read_text", broken, inside(False)),
        Call(folder.shutil, "rmtree", broken),
        Call(workspace, "write_parquet", broken),
    ]


def s3_tap(patch, contract):
    from botocore.client import BaseClient
    from botocore.exceptions import ConnectionClosedError

    def changes(client, operation, request):
        return not operation.startswith(("Get", "Head", "List"))

    return [Call(BaseClient, "_make_api_call", lambda: ConnectionClosedError(endpoint_url="the test's"), changes)]


def postgres_tap(patch, contract):
    from airflow_readiness_provider.backends.postgres.database import Database

    def broken():
        return StoreError("The connection was lost.")

    def changes(database, sql, *rest):
        return ";" in sql or not sql.lstrip().lower().startswith(("select", "with", "set ", "show"))

    return [
        Call(Database, "execute", broken, changes),
        Call(Database, "copy_in", broken),
        Call(Database, "copy_out", broken, lambda *arguments: False),
    ]


def mysql_tap(patch, contract):
    from airflow_readiness_provider.backends.mysql.database import Database

    def broken():
        return StoreError("The connection was lost.")

    def changes(database, sql):
        return not sql.startswith(("select", "set ", "show", "begin", "do "))

    return [Call(Database, "execute", broken, changes)]


TAPS = {"mysql": mysql_tap, "folder": folder_tap, "s3": s3_tap, "postgres": postgres_tap}
