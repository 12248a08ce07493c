from datetime import UTC, datetime, timedelta

import pytest

from airflow_readiness_provider import publish, read, status
from tests.support.project import DAY, ORDERS, orders

PREVIOUS = ORDERS | {"on_late": "previous", "max_age": "2d"}
HOURLY = ORDERS | {"partitioning": "hour", "on_late": "partial", "min_share": 0.9}


def land_hours(project, hours):
    for hour in hours:
        project.land(orders(1, start=hour), f"{DAY}T{hour:02}")


def test_previous_takes_the_newest_earlier_partition_that_passes(project):
    contract = project.contract(dependencies=[PREVIOUS])
    project.land(orders(8), "2025-06-08")
    project.land(orders(9), "2025-06-09", state="LOADING")
    project.land(orders(11), "2025-06-11")
    assert publish(contract, "2025-06-10").status == "not_ready"

    outcome = publish(contract, "2025-06-10", past_deadline=True)
    assert (outcome.status, outcome.rows, outcome.degraded) == ("published", 8, True)
    assert "2025-06-08 stands in" in status(contract, "2025-06-10").message


def test_previous_goes_no_further_back_than_max_age(project):
    project.land(orders(7), "2025-06-07")
    outcome = publish(project.contract(dependencies=[PREVIOUS]), "2025-06-10", past_deadline=True)
    assert (outcome.status, outcome.unknown) == ("not_ready", False)
    assert "within max_age 2d" in outcome.message


def test_previous_moves_the_whole_window(project):
    contract = project.contract(dependencies=[PREVIOUS | {"lookback": "1d"}])
    for day in (7, 8, 10):
        project.land(orders(1, start=day), f"2025-06-{day:02}")
    publish(contract, "2025-06-10", past_deadline=True)
    assert read(contract, "2025-06-10").table["id"].to_pylist() == [7, 8]


@pytest.mark.parametrize(("ready", "result"), [(22, ("published", 22)), (21, ("not_ready", None))])
def test_partial_needs_its_share_of_the_window(project, ready, result):
    land_hours(project, range(ready))
    outcome = publish(project.contract(dependencies=[HOURLY]), DAY, past_deadline=True)
    assert (outcome.status, outcome.rows) == result


def test_one_unreadable_partition_rules_out_a_fallback(project):
    land_hours(project, range(23))
    project.write(f"landing/orders/dt={DAY}T03/_manifest.json", "{")
    outcome = publish(project.contract(dependencies=[HOURLY]), DAY, past_deadline=True)
    assert (outcome.status, outcome.unknown) == ("not_ready", True)


def test_the_late_partition_arriving_makes_the_output_stale_until_it_is_rebuilt(project):
    contract = project.contract(dependencies=[PREVIOUS])
    project.land(orders(2), "2025-09-12")
    publish(contract, DAY, past_deadline=True)
    assert not status(contract, DAY).stale
    project.land(orders(3))
    assert status(contract, DAY).stale
    publish(contract, DAY)
    assert (status(contract, DAY).state, status(contract, DAY).stale) == ("normal", False)


def test_a_degraded_version_replaces_a_sound_one_only_when_forced(project):
    contract = project.contract(dependencies=[PREVIOUS])
    project.land(orders(2), "2025-09-12")
    manifest = project.land(orders(3)) / "_manifest.json"
    publish(contract, DAY)
    manifest.unlink()
    assert publish(contract, DAY, past_deadline=True).status == "not_ready"
    assert (status(contract, DAY).state, status(contract, DAY).serving.rows) == ("normal", 3)
    assert publish(contract, DAY, past_deadline=True, force=True).rows == 2


def test_previous_partition_takes_a_whole_earlier_day_of_hours_also_a_short_one(project):
    """On 9 March New York's day has 23 hours, and the 10th lacks one."""
    hourly = ORDERS | {"partitioning": "hour", "on_late": "previous_partition", "max_age": "2d"}
    contract = project.contract(
        dependencies=[hourly], asset={"partitioning": {"grain": "day", "timezone": "America/New_York"}}
    )
    start = datetime(2025, 3, 9, 5, tzinfo=UTC)
    for hour in set(range(23 + 24 + 12)) - {30}:
        project.land(orders(1, start=hour), f"{start + timedelta(hours=hour):%Y-%m-%dT%H}")
    assert publish(contract, "2025-03-11", past_deadline=True).degraded
    assert sorted(read(contract, "2025-03-11").table["id"].to_pylist()) == list(range(23))
    assert "within max_age 2d" in publish(contract, "2025-03-12", past_deadline=True).message

    assert not status(contract, "2025-03-11").stale
    project.land(orders(1), "2025-03-12T03")
    assert status(contract, "2025-03-11").stale


def test_inputs_with_previous_partition_move_together_and_the_others_stay(project):
    moving = {"on_late": "previous_partition", "max_age": "3d"}
    inputs = [
        ORDERS | {"name": name, "path": f"{name}/{{partition}}"} | keys
        for name, keys in (("late", moving), ("items", moving), ("rates", {}))
    ]
    sql = "select late.id, items.id as item, rates.id as rate from late, items, rates"
    contract = project.contract(dependencies=inputs, asset={"sql": sql})
    for name, days in (("late", (11, 12)), ("items", (11, 13)), ("rates", (11, 13))):
        for day in days:
            project.land(orders(1, start=day), f"2025-09-{day}", f"{name}/2025-09-{day}")
    publish(contract, DAY, past_deadline=True)
    assert read(contract, DAY).table.select(["id", "item", "rate"]).to_pylist() == [{"id": 11, "item": 11, "rate": 13}]
    assert "items moved back with it" in status(contract, DAY).message
