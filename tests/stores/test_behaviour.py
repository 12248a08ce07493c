"""The kit's behaviour suite, on every kind of store."""

import pytest

from airflow_readiness_provider.testing import StoreSuite
from tests.support.backends import KINDS


@pytest.mark.parametrize("backend", [*KINDS, "mysql"], indirect=True)
class TestBehaviour(StoreSuite):
    pass
