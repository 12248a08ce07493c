"""A publish, a rollback and a gc are stopped at every storage call in turn."""

import pytest

from tests.stores.faults import MODES, TAPS
from tests.stores.scenarios import GATE, sweep

CASES = [(scenario, mode) for scenario in ("publish", "rollback", "gc") for mode in MODES] + [("first_publish", "kill")]


@pytest.mark.parametrize("backend", list(TAPS), indirect=True)
@pytest.mark.parametrize(("scenario", "mode"), CASES)
def test_readers_see_one_whole_version_and_the_next_run_recovers(stored_asset, scenario, mode):
    asset = stored_asset(GATE)
    assert sweep(asset, TAPS[asset.contract.asset.store.kind], scenario, mode) >= 1
