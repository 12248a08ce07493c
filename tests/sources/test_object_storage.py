"""Other file systems, through Airflow's object storage paths. fsspec's memory one stands for HDFS and GCS."""

import json
import sys
import uuid
from datetime import UTC, datetime

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from airflow_readiness_provider import publish
from airflow_readiness_provider.compat.sdk import has_fs
from airflow_readiness_provider.connections import connection
from airflow_readiness_provider.errors import AccessError, ContractError, SourceError
from tests.support.project import DAY
from tests.support.waiting import outcome, parquet, report_on


@pytest.fixture
def events():
    return {"name": "events", "path": f"memory://{uuid.uuid4().hex}/dt={{partition}}", "marker": "_SUCCESS"}


def put(events, name, content):
    fsspec.filesystem("memory").pipe_file(f"{events['path'].format(partition=DAY)}/{name}", content)


@pytest.mark.parametrize(("name", "content"), [("a.parquet", parquet(2)), ("a.csv", b"id\n1\n2\n")], ids=["pq", "csv"])
def test_a_partition_is_proven_and_read(project, events, name, content):
    assert outcome(report_on(events)) == "BLOCK missing"
    put(events, name, content)
    put(events, "_SUCCESS", b"")
    assert publish(project.contract(dependencies=[events]), DAY).rows == 2
    put(events, name, content)
    assert outcome(report_on(events)) == "BLOCK stale_marker"


def test_a_fault_is_unknown_and_a_refusal_is_an_error(events, monkeypatch):
    errors = [TimeoutError(), TimeoutError(), PermissionError()]

    def fail(*arguments, **options):
        raise errors.pop(0)

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "invalidate_cache", fail)
    assert outcome(report_on(events)) == "UNKNOWN manifest_unreadable data_unreadable"
    with pytest.raises(AccessError, match="denied"):
        report_on(events)


def test_an_unknown_scheme_names_the_fix(events):
    with pytest.raises(ContractError, match="Install the provider"):
        report_on(events | {"path": "nothing://x/{partition}"})


def test_a_fault_in_a_download_is_worth_a_retry(project, events, monkeypatch):
    def drop(*arguments, **options):
        raise ConnectionResetError

    put(events, "a.parquet", parquet(2))
    monkeypatch.setattr(MemoryFileSystem, "cat_file", drop)
    with pytest.raises(SourceError, match="ConnectionResetError"):
        publish(project.contract(), DAY, source={"path": events["path"]})


def test_a_change_of_an_objects_metadata_does_not_make_the_marker_stale(events, monkeypatch):
    find = MemoryFileSystem.find

    def as_gcsfs_gives_it(self, *arguments, **options):
        now = datetime.now(UTC)
        times = {"timeCreated": "2025-09-14T01:00:00.123Z", "updated": now.isoformat(), "mtime": now, "generation": "1"}
        return {name: info | times for name, info in find(self, *arguments, **options).items()}

    put(events, "a.parquet", parquet(2))
    put(events, "_SUCCESS", b"")
    monkeypatch.setattr(MemoryFileSystem, "find", as_gcsfs_gives_it)
    assert outcome(report_on(events)) == "PASS"


def test_a_changed_connection_is_read_again(events, monkeypatch):
    passwords = []

    def provider(conn_id, options):
        passwords.append(connection(conn_id).password)
        return MemoryFileSystem()

    monkeypatch.setattr(sys.modules[has_fs.__module__], "_register_filesystems", lambda: {"memory": provider})
    for password in ("old", "new"):
        monkeypatch.setenv("AIRFLOW_CONN_CLOUD", json.dumps({"conn_type": "generic", "password": password}))
        report_on(events | {"conn_id": "cloud"})
    assert passwords == ["old", "new"]
