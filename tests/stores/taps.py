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


def _store_calls():
    """The steps of a file store between which its table can fall behind. The taps above stop the calls inside them."""
    from airflow_readiness_provider.backends.folder.blobs import Folder
    from airflow_readiness_provider.backends.s3.blobs import S3Prefix
    from airflow_readiness_provider.files.ledger import FileLedger

    def broken():
        return StoreError("The store failed.")

    return [Call(FileLedger, "commit", broken), *(Call(each, "delete_folder", broken) for each in (Folder, S3Prefix))]


def delta_tap(patch, contract):
    from deltalake import DeltaTable

    def broken():
        return OSError("Generic S3 error")

    return [
        *_store_calls(),
        Call(DeltaTable, "__init__", broken, lambda *arguments: False),
        *(Call(DeltaTable, name, broken) for name in ("create", "create_write_transaction")),
    ]


def iceberg_tap(patch, contract):
    from pyiceberg.catalog.sql import SqlCatalog
    from pyiceberg.exceptions import CommitFailedException
    from pyiceberg.io.pyarrow import PyArrowFile

    def broken():
        return OSError("The connection was reset.")

    def refused():
        """So a catalog answers when its client repeats a commit whose reply was lost."""
        return CommitFailedException("Table has been updated by another process")

    return [
        *_store_calls(),
        Call(SqlCatalog, "load_table", broken, lambda *arguments: False),
        Call(SqlCatalog, "commit_table", refused),
        # No reader knows of a metadata file before the commit, so an error alone is tried at each.
        Call(PyArrowFile, "create", broken, lambda *arguments: False),
    ]


LAKE_TAPS = {"folder_delta": delta_tap, "folder_iceberg": iceberg_tap, "s3_delta": delta_tap, "s3_iceberg": iceberg_tap}
TAPS = {"mysql": mysql_tap, "folder": folder_tap, "s3": s3_tap, "postgres": postgres_tap}
