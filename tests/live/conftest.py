"""Airflow is slow to start and uses CPU while idle, so these tests share one `cluster`, which ends with them."""

import pytest

from tests.support.cluster import airflow_cluster
from tests.support.postgres import postgres_server


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    # On SQLite, Airflow refuses to start a backfill while another of its processes writes.
    with (
        postgres_server() as database,
        airflow_cluster(tmp_path_factory.mktemp("cluster"), {"DATABASE__SQL_ALCHEMY_CONN": database.url}) as started,
    ):
        yield started
