"""A range of shadows goes live whole, or not at all."""

import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.recovery import promote
from tests.support.project import ORDERS, cli, orders

DAYS = ["2025-09-11", "2025-09-12", "2025-09-13"]
RANGE = f"{DAYS[0]}..{DAYS[-1]}"


@pytest.fixture
def backfilled(project):
    """Each day has 3 live rows, and a shadow of 5."""
    contract = project.contract("duplicate_count(id) = 0", dependencies=[ORDERS])
    for count, shadow in ((3, False), (5, True)):
        for key in DAYS:
            project.land(orders(count), key, version=f"v{count}")
            publish(contract, key, shadow=shadow)
    return contract


def served(contract):
    return [read(contract, key).table.num_rows for key in DAYS]


def promoted(contract, *options, keys=RANGE):
    result = cli("promote", contract.file, "-p", keys, "--json", *options)
    return result.code, [each["status"] for each in result.lines]


def test_shadows_are_announced_compared_and_promoted_once(backfilled):
    found = status(backfilled, DAYS[0])
    assert found.backfill_in_progress and "backfill is in progress" in found.message
    assert [each["rows"]["added"] for each in cli("diff", backfilled.file, "-p", RANGE, "--json").lines] == [2] * 3
    assert (promoted(backfilled, "--dry-run"), served(backfilled)) == ((0, ["ready"] * 3), [3] * 3)
    assert (promoted(backfilled), served(backfilled)) == ((0, ["promoted"] * 3), [5] * 3)
    assert promoted(backfilled) == (0, ["unchanged"] * 3)
    assert not status(backfilled, DAYS[0]).backfill_in_progress


def test_a_shadow_whose_base_has_changed_stops_the_whole_range(project, backfilled):
    project.land(orders(4), DAYS[2], version="v4")
    publish(backfilled, DAYS[2])
    assert (promoted(backfilled), served(backfilled)) == ((1, ["ready", "ready", "refused"]), [3, 3, 4])
    publish(backfilled, DAYS[2], shadow=True)
    assert promoted(backfilled) == (0, ["promoted"] * 3)


def test_a_rejected_or_missing_day_stops_the_whole_range(project, backfilled):
    longer = f"2025-09-10..{DAYS[-1]}"
    assert promoted(backfilled, keys=longer) == (1, ["refused", "ready", "ready", "ready"])
    assert promoted(backfilled, "--allow-missing", "--dry-run", keys=longer)[0] == 0
    project.land(orders(2) * 2, DAYS[1], version="v6")
    assert publish(backfilled, DAYS[1], shadow=True).status == "blocked"
    assert (promoted(backfilled), served(backfilled)) == ((1, ["ready", "refused", "ready"]), [3] * 3)


def test_the_same_command_finishes_a_promotion_that_crashed(backfilled, monkeypatch):
    real = promote.make_live

    def dies_at_the_second(context, partition, *arguments, **options):
        if partition.key == DAYS[1]:
            raise SystemExit(9)
        return real(context, partition, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(promote, "make_live", dies_at_the_second)
        promoted(backfilled)
    assert served(backfilled) == [5, 3, 3]
    assert promoted(backfilled) == (0, ["unchanged", "promoted", "promoted"])
