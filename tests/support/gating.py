"""Publishing a few rows to see what the gates say."""

import pyarrow as pa

from airflow_readiness_provider import publish
from tests.support.project import DAY


def publish_rows(contract, key=DAY, **columns):
    return publish(contract, key, frame=pa.table(columns))


def statuses(outcome):
    return [check.status for check in outcome.checks]


def by_name(outcome):
    return {check.name: check for check in outcome.checks}
