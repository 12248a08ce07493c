from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.status import status as status_in
from airflow_readiness_provider.errors import UnavailableError
from tests.support.gating import publish_rows
from tests.support.project import DAY, ORDERS, orders


def status_at(contract, hour):
    context = replace(open_asset(contract), now=lambda: datetime(2025, 9, 14, hour, tzinfo=UTC))
    return status_in(context, contract.asset.partitioning.parse(DAY))


def test_a_partition_is_pending_until_it_is_due_and_then_falls_back(project):
    contract = project.contract(asset={"sla": "8h"}, fallback={"max_age": "2d"})
    publish_rows(contract, "2025-09-11", id=[1])
    before, after = status_at(contract, 7), status_at(contract, 8)
    assert (before.state, before.serving, before.sla.met) == ("pending", None, None)
    assert (after.state, after.serving.partition, after.sla.met) == ("degraded", "2025-09-11", False)
    assert status(contract, "2025-09-14").state == "unavailable"


def test_a_blocked_attempt_ends_pending_early(project):
    contract = project.contract(asset={"sla": "8h"})
    publish_rows(contract, "2025-09-12", id=[1])
    publish_rows(contract, id=[1, None])
    assert status_at(contract, 1).state == "unavailable"
    with pytest.raises(UnavailableError, match="failed its quality checks"):
        read(contract, DAY)


def test_a_reader_gets_the_stand_in_with_its_label_or_refuses_it(project):
    contract = project.contract(fallback={"strategy": "keep_previous_partition"})
    publish_rows(contract, "2025-09-12", id=[7])
    served = read(contract, DAY)
    assert (served.status.state, served.table["id"].to_pylist()) == ("degraded", [7])
    with pytest.raises(UnavailableError, match="formal reports"):
        read(contract, DAY, allow_degraded=False)


def test_a_rejected_rerun_is_a_warning_until_a_good_one(project):
    contract = project.contract()
    first = publish_rows(contract, id=[1])
    publish_rows(contract, id=[2, None])
    assert (status(contract, DAY).state, status(contract, DAY).serving.version) == ("warning", first.version)
    publish_rows(contract, id=[3])
    assert (status(contract, DAY).state, read(contract, DAY).table["id"].to_pylist()) == ("normal", [3])


def test_a_soft_failure_tells_the_reader_its_impact(project):
    contract = project.contract(soft=[{"expression": "row_count > 5", "impact": "Revenue may be understated."}])
    publish_rows(contract, id=[1])
    assert status(contract, DAY).state == "warning"
    assert "Revenue may be understated." in status(contract, DAY).message


def test_published_output_is_evidence_and_passes_on_degradation_and_staleness(project):
    upstream = project.contract(name="up", dependencies=[ORDERS | {"on_late": "previous", "max_age": "1d"}])
    downstream = project.contract(name="down", dependencies=[{"name": "up", "contract": "up.yaml"}])
    assert check(downstream, DAY).verdict == "BLOCK"

    project.land(orders(2), "2025-09-12")
    publish(upstream, DAY, past_deadline=True)
    assert publish(downstream, DAY).degraded

    project.land(orders(3))
    assert "has arrived upstream, in mart.up" in status(downstream, DAY).message
    publish(upstream, DAY)
    assert status(downstream, DAY).stale
    assert (publish(downstream, DAY).rows, status(downstream, DAY).state) == (3, "normal")


def test_an_input_that_was_cleaned_up_is_not_stale_and_an_unreadable_one_is_unknown(project):
    contract = project.contract(dependencies=[ORDERS])
    manifest = project.land(orders(2)) / "_manifest.json"
    publish(contract, DAY)
    manifest.write_text("{")
    assert (status(contract, DAY).state, status(contract, DAY).stale) == ("normal", None)
    manifest.unlink()
    assert status(contract, DAY).stale is False
