"""Restatements: what is stale, rebuilding exactly that, and the sweep."""

import threading
import time

import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.recovery import recompute
from tests.support.project import DAY, ORDERS, cli, orders

DAYS = [f"2025-09-{day}" for day in range(10, 14)]


@pytest.fixture
def chain(project):
    """Orders feed `daily`, two days of which feed `rolling`, which feeds `report`. All are published."""
    daily = project.contract(dependencies=[ORDERS], asset={"consumers": ["finance"]})
    rolling = project.contract(
        "row_count = 1",
        name="rolling",
        dependencies=[{"name": "daily", "contract": "daily.yaml", "lookback": "1d"}],
        asset={"sql": "select count(*) as id from daily"},
    )
    upstream = [{"name": "rolling", "contract": "rolling.yaml"}]
    report = project.contract(name="report", dependencies=upstream, asset={"consumers": ["board"]})
    for key in DAYS:
        project.land(orders(3), key)
        publish(daily, key)
    for contract in (rolling, report):
        assert cli("publish", contract.file, "-p", f"{DAYS[1]}..{DAYS[-1]}").code == 0
    return daily, rolling, report


def listed(result, *fields):
    return [
        (each["asset_id"].removeprefix("mart."), each["partition"], *map(each.get, fields)) for each in result.lines
    ]


def versions(contracts):
    return {(each.asset.id, key): status(each, key).serving.version for each in contracts for key in DAYS[1:]}


def test_a_restatement_reaches_through_lookbacks_and_recompute_rebuilds_exactly_that(project, chain):
    assert cli("impact", project.root, "--json").lines == []
    before = versions(chain)
    project.land(orders(5), DAYS[1], version="v2")
    stale = [("daily", DAYS[1]), *((name, key) for name in ("rolling", "report") for key in DAYS[1:3])]

    assert listed(cli("impact", chain[0].file, "-p", DAYS[1], "--json")) == stale
    assert [each[2] for each in listed(cli("impact", project.root, "--json"), "consumers")] == [
        *(["finance"], [], [], ["board"], ["board"])
    ]
    assert (status(chain[2], DAYS[2]).stale, status(chain[2], DAYS[3]).stale) == (True, False)
    assert listed(cli("recompute", project.root, "--dry-run", "--json")) == stale
    assert versions(chain) == before

    done = cli("recompute", project.root, "--parallel", "2", "--reason", "refunds", "--json")
    assert (done.code, listed(done, "status")) == (0, [(*each, "published") for each in stale])
    changed = [place for place, version in versions(chain).items() if version != before[place]]
    assert changed == [(f"mart.{name}", key) for name, key in stale]
    assert read(chain[2], DAYS[2]).table["id"].to_pylist() == [8]
    assert cli("history", chain[2].file, "-p", DAYS[2], "--json").json["entries"][-1]["reason"] == "refunds"
    assert cli("impact", project.root, "--json").lines == []


def test_nothing_is_rebuilt_on_top_of_an_upstream_that_stays_stale(project, chain):
    project.land([{"id": None, "amount": 1}], DAY, version="v2")
    done = cli("recompute", chain[2].file, "--json")
    assert (done.code, [each["status"] for each in done.lines]) == (1, ["blocked", "waiting", "waiting"])


def test_recompute_keeps_to_its_limit(project, chain, monkeypatch):
    for key in DAYS:
        project.land(orders(4), key, version="v2")
    running, peaks, real = set(), [], recompute.publish

    def counted(*arguments):
        running.add(threading.get_ident())
        time.sleep(0.3)
        peaks.append(len(running))
        running.discard(threading.get_ident())
        return real(*arguments)

    monkeypatch.setattr(recompute, "publish", counted)
    assert cli("recompute", chain[0].file, "--parallel", "2").code == 0
    assert (len(peaks), max(peaks)) == (4, 2)


def test_a_cycle_is_an_error(project, chain):
    project.contract(dependencies=[{"name": "report", "contract": "report.yaml"}])
    result = cli("impact", project.root)
    assert result.code == 2
    assert "cycle" in result.err and "mart.rolling" in result.err


def test_a_broken_contract_in_the_folder_is_not_overlooked(project, chain):
    project.write("broken.yaml", "asset: {id: a}")
    result = cli("impact", project.root)
    assert (result.code, "broken.yaml" in result.err) == (2, True)


def test_the_sweep_finds_a_missed_sla_of_a_dag_that_never_started_and_heals_it(project, world):
    contract = project.contract(dependencies=[ORDERS], asset={"sla": "8h"})
    project.land(orders(3), "2025-09-12")
    world.publish(contract, "2025-09-12")
    assert world.sweep(contract) == []

    world.wait(hours=3)
    assert world.sweep(contract, heal=True) == world.sweep(contract) == [("mart.daily", DAY, "missed_sla")]
    assert [(each.cause, each.action) for each in world.alerts] == [("missed_sla", "backfill")]

    project.land(orders(3))
    assert world.sweep(contract, heal=True) == [("mart.daily", DAY, "healed")]
    assert world.told() == [("raised", "missed_sla"), ("closed", "missed_sla")]
    assert world.status(contract).sla.met is False


def test_the_sweep_does_not_build_the_same_rejected_rows_again(project, chain, world):
    project.land([{"id": None, "amount": 1}], DAY, version="v2")
    for _ in range(2):
        assert world.sweep(chain[0], heal=True) == [("mart.daily", DAY, "stale")]
    kinds = [each["kind"] for each in cli("history", chain[0].file, "-p", DAY, "--json").json["entries"]]
    assert kinds.count("rejected") == 1

    project.land(orders(6), DAY, version="v3")
    assert [each[2] for each in world.sweep(*chain, heal=True)] == ["healed"] * 3


def test_one_unreachable_store_does_not_stop_the_sweep(project, chain, world):
    lost = project.contract(name="lost", asset={"store": str(project.write("a_file", "") / "store")})
    project.land(orders(4), DAY, version="v2")
    assert sorted(world.sweep(lost, chain[0])) == [("mart.daily", DAY, "stale"), ("mart.lost", None, "error")]
