"""The kit's fault suite, on each store whose calls can be tapped."""

import pytest

from airflow_readiness_provider.testing import FaultSuite
from tests.stores.taps import TAPS


@pytest.mark.parametrize("backend", list(TAPS), indirect=True)
class TestFaults(FaultSuite):
    @pytest.fixture
    def tap(self, backend):
        return TAPS[backend.kind]
