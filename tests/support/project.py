"""A folder with contracts and landed files, as a user would have it."""

import os

import pytest

from airflow_readiness_provider import Contract
from airflow_readiness_provider.testing.project import DAY as DAY
from airflow_readiness_provider.testing.project import ORDERS as ORDERS
from airflow_readiness_provider.testing.project import Project as Project
from airflow_readiness_provider.testing.project import cli as cli
from airflow_readiness_provider.testing.project import gates as gates
from airflow_readiness_provider.testing.project import orders as orders
from demo.landing import lay_out


def set_time(path, instant):
    os.utime(path, (instant.timestamp(), instant.timestamp()))


@pytest.fixture
def flights(tmp_path):
    """The example contract with the demo's data landed, and its airports published."""
    from airflow_readiness_provider import publish

    path = lay_out(tmp_path / "flights")
    publish(path.with_name("airports.yaml"))
    return Contract.load(path)
