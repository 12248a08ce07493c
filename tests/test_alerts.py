"""An alert's life, and the callbacks that follow a swap."""

from datetime import timedelta

import pytest

from airflow_readiness_provider import Contract, publish
from airflow_readiness_provider.alerts import acknowledge
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.files.workspace import FileWorkspace
from airflow_readiness_provider.publishing import publish as publishing
from airflow_readiness_provider.recovery.rollback import rollback
from tests.support.project import DAY, ORDERS, cli, orders

ROUTED = {"channels": ["pager"], "routes": {"warning": ["chat"]}, "escalate_after": "30m", "escalate_to": ["lead"]}


@pytest.fixture
def paged(project):
    return project.contract(
        "row_count > 2", "max(amount) < 100", soft=["row_count < 9"], dependencies=[ORDERS], notifications=ROUTED
    )


def test_an_unacknowledged_alert_escalates_once_and_closes_on_recovery(project, paged, world):
    project.land(orders(1))
    world.publish(paged)
    world.publish(paged)
    assert world.told() == [("raised", "blocked", "pager")]

    world.wait(minutes=29)
    assert world.sweep(paged) == []
    world.wait(minutes=2)
    assert world.sweep(paged) == [("mart.daily", DAY, "escalated")]
    world.wait(hours=5)
    assert world.sweep(paged) == []
    assert world.told() == [("escalated", "blocked", "lead")]

    project.land(orders(3), version="v2")
    world.publish(paged)
    assert world.told() == [("closed", "blocked", "pager", "lead")]
    assert cli("alerts", paged.file, "--json").lines == []


def test_an_acknowledged_alert_does_not_escalate_and_the_ledger_says_who_took_it(project, paged, world):
    project.land(orders(1))
    world.publish(paged)
    taken = cli("ack", paged.file, "-p", DAY, "--reason", "looking", "--json").json
    world.wait(hours=1)
    assert world.sweep(paged) == []
    entry = world.open(paged).asset_log.head()
    assert (entry.kind, entry.reason, entry.author.actor) == ("ack", "looking", taken["acknowledged_by"])
    assert cli("ack", paged.file, "--id", "nothing").code == 2


def test_a_silence_covers_the_same_cause_on_other_days_until_it_ends(project, paged, world):
    for key in (DAY, "2025-09-12"):
        project.land(orders(1), key)
    project.land([{"id": each, "amount": 500} for each in range(3)], "2025-09-11")
    world.publish(paged)
    acknowledge(world.open(paged), [], None, None, world.now + timedelta(minutes=20))
    world.told()

    world.publish(paged, "2025-09-12")
    world.publish(paged, "2025-09-11")
    assert [each.partition for each in world.alerts] == ["2025-09-11"]
    world.wait(minutes=21)
    world.sweep(paged)
    assert [each.partition for each in world.alerts] == ["2025-09-11", "2025-09-12"]


def test_a_warning_takes_its_own_route_and_never_escalates(project, paged, world):
    project.land(orders(9))
    world.publish(paged)
    world.wait(hours=1)
    world.sweep(paged)
    assert world.told() == [("raised", "warning", "chat")]


def test_the_sweep_sends_what_a_broken_notifier_or_the_command_line_could_not(project, paged, world):
    project.land(orders(1))
    project.land(orders(1), "2025-09-12")
    world.pager_works = False
    assert world.publish(paged).status == "blocked"
    assert cli("publish", paged.file, "-p", "2025-09-12").code == 1

    world.pager_works = True
    world.sweep(paged)
    world.sweep(paged)
    assert [each.partition for each in world.alerts] == [DAY, "2025-09-12"]


def test_a_failure_says_whether_to_retry_backfill_recompute_or_repair(project, world, monkeypatch):
    contract = project.contract("row_count > 2", dependencies=[ORDERS], asset={"sla": "1h"})
    assert world.status(contract).action == "backfill"
    assert world.publish(contract).action == world.status(contract).action == "retry"

    project.land(orders(3))
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(FileWorkspace, "stage", lambda *_: (_ for _ in ()).throw(StoreError("The disk is full.")))
        world.publish(contract)
    assert world.alerts[-1].action == world.status(contract).action == "retry"

    project.land(orders(1))
    assert world.publish(contract).action == world.status(contract).action == "repair"
    project.land(orders(3), version="v2")
    assert world.publish(contract).action is None
    project.land(orders(4), version="v3")
    assert world.status(contract).action == "recompute"
    assert "readiness recompute" in world.status(contract).next_command


def with_callbacks(contract, *callbacks):
    return Contract(**dict(contract) | {"asset": contract.asset.model_copy(update={"on_publish": callbacks})})


def test_a_failed_callback_is_recorded_undoes_nothing_and_is_retried_alone(project, paged, world):
    exports, refreshes, cache_is_up = [], [], []

    def refresh(swap):
        refreshes.append(swap.version)
        if not cache_is_up:
            raise ConnectionError("redis://user:secret@cache")

    contract = with_callbacks(paged, refresh, exports.append)
    project.land(orders(3))
    version = world.publish(contract).version
    assert world.status(contract).serving.version == version
    assert world.sweep(contract) == [("mart.daily", DAY, "callback_owed")]
    assert "secret" not in "".join(each.model_dump_json() for each in world.open(contract).asset_log.entries())

    cache_is_up.append(True)
    assert world.sweep(contract) == world.sweep(contract) == []
    assert (refreshes, [(each.partition, each.rows) for each in exports]) == ([version] * 3, [(DAY, 3)])
    assert world.told() == [("raised", "callback", "chat"), ("closed", "callback", "chat")]


def test_callbacks_follow_every_kind_of_swap_and_survive_a_crash(project, paged, world, monkeypatch):
    swaps = []
    contract = with_callbacks(paged, swaps.append)
    project.land(orders(3))
    publish(contract, DAY)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing.commit, "finish_swap", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        world.publish(contract)
    world.wait(hours=1)
    world.sweep(contract)
    rollback(world.open(contract), contract.asset.partitioning.parse(DAY))
    assert [each.kind for each in swaps] == ["published", "published", "rolled_back"]
    assert swaps[0].version == swaps[2].version != swaps[1].version


def test_a_callback_is_named_by_its_import_path(project, monkeypatch):
    project.write("team_caches.py", "seen = []\nrefresh = seen.append\n")
    monkeypatch.syspath_prepend(project.root)
    contract = project.contract(dependencies=[ORDERS], asset={"on_publish": "team_caches:refresh"})
    project.land(orders(3))
    assert cli("publish", contract.file, "-p", DAY).code == 0
    assert [each.partition for each in __import__("team_caches").seen] == [DAY]
