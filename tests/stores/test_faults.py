"""The kit's fault suite, on each store whose calls can be tapped."""

import pytest

from airflow_readiness_provider.testing import FaultSuite
from airflow_readiness_provider.testing.scenarios import GATE, sweep
from tests.stores.taps import LAKE_TAPS, TAPS


@pytest.mark.parametrize("backend", [*TAPS, "folder_delta", "folder_iceberg"], indirect=True)
class TestFaults(FaultSuite):
    @pytest.fixture
    def tap(self, backend):
        return (TAPS | LAKE_TAPS)[backend.kind]


@pytest.mark.parametrize("backend", ["s3_delta", "s3_iceberg"], indirect=True)
def test_a_table_on_s3_survives_a_lost_reply_to_any_write(stored_asset, backend):
    assert sweep(stored_asset(GATE), LAKE_TAPS[backend.kind], "publish", "lost_reply") >= 2
