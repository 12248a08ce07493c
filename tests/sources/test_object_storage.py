"""Other file systems, through Airflow's object storage paths. fsspec's memory one stands for HDFS and GCS."""

import uuid

import fsspec
import pytest

from airflow_readiness_provider import publish
from airflow_readiness_provider.errors import AccessError, ContractError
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
