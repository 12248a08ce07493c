"""The kit's behaviour suite, on every kind of store."""

import pytest

from airflow_readiness_provider.testing import StoreSuite
from airflow_readiness_provider.testing.project import Fixtures
from tests.support.backends import KINDS, LAKES
from tests.support.lake import on_s3
from tests.support.project import DAY, orders


@pytest.mark.parametrize("backend", [*KINDS, *LAKES[:2], "mysql"], indirect=True)
class TestBehaviour(StoreSuite):
    pass


@on_s3
class TestTablesOnS3(Fixtures):
    """The place makes no difference to a table but for its paths and keys, so these stand for the rest."""

    test_rollback = StoreSuite.test_rollback_restores_the_rows_and_never_a_rejected_version
    test_gc = StoreSuite.test_gc_spares_a_staged_write_and_an_old_version_that_was_just_replaced


@pytest.mark.parametrize("backend", ["postgres", "postgres_table", "iceberg", "mysql", *LAKES[:2]], indirect=True)
def test_a_range_with_a_version_that_the_table_would_refuse_is_not_promoted_in_part(stored_asset):
    asset, later = stored_asset(), "2025-09-14"
    for day, value in ((DAY, 2), (later, "text")):
        asset.publish([{"id": 1, "x": 1}], day)
        asset.publish([{"id": 2, "x": value}], day, shadow="always")
    result = asset.cli("promote", "-p", f"{DAY}..{later}", "--json")
    assert (result.code, f"because of {later}" in result.out + result.err, asset.ids()) == (2, True, [1])


@pytest.mark.parametrize("backend", ["folder"], indirect=True)
def test_a_quarantine_alone_flips_no_replay(stored_asset):
    gate = {"expression": "violation_count(amount < 13) = 0", "on_failure": "quarantine", "max_share": 0.3}
    asset = stored_asset(gate)
    asset.publish(orders(4))
    (version,) = asset.cli("replay", "--json").json["versions"]
    assert (version["flipped"], version["not_replayed"]) == (False, ["g0"])
