"""Rollbacks, holds, changed columns and long histories, as status, `impact`, `recompute` and the sweep see them."""

import inspect
import random
import shutil
import sys
from datetime import date, timedelta

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets import staleness
from airflow_readiness_provider.ledger.asset_state import OpenAlert
from tests.support.gating import by_name, publish_rows
from tests.support.project import DAY, ORDERS, cli, orders


def test_nothing_rebuilds_a_rolled_back_version_until_its_input_is_corrected(project, world):
    rates = {"name": "rates", "path": "landing/rates/dt={partition}", "manifest": "_manifest.json"}
    contract = project.contract(dependencies=[ORDERS, rates])
    project.land(orders(1), folder=f"landing/rates/dt={DAY}")
    for count in (2, 3):
        project.land(orders(count), version=f"v{count}")
        publish(contract, DAY)
    cli("rollback", contract.file, "-p", DAY, "--reason", "v3 is in cents")
    found = status(contract, DAY)
    assert f"{open_asset(contract).author.actor} rolled it back to this version: v3 is in cents" in found.message
    assert (found.action, found.next_command.split()[1]) == ("repair", "incident")
    project.land(orders(2), folder=f"landing/rates/dt={DAY}", version="v2")
    assert cli("recompute", contract.file, "--json").json["status"] == "rolled_back"
    assert world.sweep(contract, heal=True) == [("mart.daily", DAY, "stale")]
    assert read(contract, DAY).table.num_rows == 2
    project.land(orders(4), version="v4")
    assert world.sweep(contract, heal=True) == [("mart.daily", DAY, "healed")]


def test_what_was_built_from_a_held_partition_warns_and_is_listed(project):
    daily = project.contract(dependencies=[ORDERS])
    middle = project.contract(name="middle", dependencies=[{"name": "daily", "contract": "daily.yaml"}])
    last = project.contract(name="last", dependencies=[{"name": "middle", "contract": "middle.yaml"}])
    project.land(orders(2))
    for each in (daily, middle, last):
        publish(each, DAY)
    cli("hold", daily.file, "-p", DAY, "--reason", "a private matter")
    for found in (status(middle, DAY), status(last, DAY)):
        assert (found.state, "on hold" in found.message, "private" in found.message) == ("warning", True, False)
    assert [each["asset_id"] for each in cli("impact", daily.file, "--json").lines] == ["mart.middle", "mart.last"]
    assert {each["status"] for each in cli("recompute", last.file, "--json").lines} == {"waiting"}
    cli("release", daily.file, "-p", DAY, "--reason", "it was right")
    assert status(last, DAY).state == "normal"


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"id": [1]}, "amount is missing"),
        ({"id": [1], "amount": ["5"]}, "amount is VARCHAR, not BIGINT"),
        ({"id": [1], "AMOUNT": pa.array([5], pa.int32()), "new": [1]}, None),
        ({"id": [1], "amount": pa.array([None], pa.string())}, None),
    ],
)
@pytest.mark.parametrize("key", ["2025-09-11", DAY])
def test_a_column_that_vanishes_or_changes_its_kind_warns(project, key, columns, warning):
    contract = project.contract()
    publish_rows(contract, "2025-09-11", id=[1], amount=[5])
    check = by_name(publish_rows(contract, key, **columns)).get("asset.same_columns")
    assert (check and check.actual, status(contract, key).state) == (warning, "warning" if warning else "normal")


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        (None, 5, False),
        ([], ["a"], False),
        (["a"], [], False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"a": 1, "b": 2}, {"a": 1}, True),
        ([{"a": 1}], [{"a": "x"}], True),
    ],
)
def test_only_a_change_that_harms_readers_warns(project, first, second, warns):
    contract = project.contract()
    publish_rows(contract, id=[1], x=[first])
    assert ("asset.same_columns" in by_name(publish_rows(contract, id=[1], x=[second]))) == warns


def test_a_sweep_that_cannot_look_at_an_input_alerts_once_until_it_can(project, world):
    contract = project.contract(dependencies=[ORDERS])
    folder = project.land(orders(2))
    world.publish(contract)
    whole = (folder / "_manifest.json").read_text()
    (folder / "_manifest.json").write_text("{")
    assert world.sweep(contract) == world.sweep(contract) == [("mart.daily", DAY, "error")]
    assert world.told() == [("raised", "sweep")]
    (folder / "_manifest.json").write_text(whole)
    assert (world.sweep(contract), world.told()) == ([], [("closed", "sweep")])
    shutil.rmtree(project.root / "warehouse/daily/data")
    assert (world.sweep(contract), world.told()) == ([("mart.daily", DAY, "error")], [("raised", "sweep")])


@pytest.fixture
def running_total(project):
    own = {"name": "before", "contract": "daily.yaml", "offset": -1}
    project.contract()
    contract = project.contract(dependencies=[own], asset={"sql": "select id + 1 as id from before"})

    def publish_days(count):
        days = [str(date(2024, 1, 1) + timedelta(each)) for each in range(count)]
        publish_rows(contract, days[0], id=[0])
        assert cli("publish", contract.file, "-p", f"{days[1]}..{days[-1]}").code == 0
        return days

    return contract, publish_days


def test_a_restatement_is_seen_through_a_chain_longer_than_pythons_stack_and_the_horizon(running_total, monkeypatch):
    contract, publish_days = running_total
    days = publish_days(50)
    monkeypatch.setattr(staleness, "OWN_PAST", 20)
    looked, changed = [], staleness._changed
    monkeypatch.setattr(staleness, "_changed", lambda *given: looked.append(1) or changed(*given))
    assert (status(contract, days[-1]).stale, len(looked)) == (False, staleness.OWN_PAST)
    assert read(contract, days[-1]).table["id"].to_pylist() == [len(days) - 1]
    publish_rows(contract, days[0], id=[7])
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 2 * len(days))
    try:
        assert status(contract, days[-1]).stale is True
    finally:
        sys.setrecursionlimit(limit)


def test_a_recompute_leaves_no_restatement_behind(running_total):
    contract, publish_days = running_total
    days = publish_days(4)
    publish_rows(contract, days[0], id=[7])
    assert open_asset(contract).asset_log.state().restated == (days[0],)
    assert cli("recompute", contract.file).code == 0
    assert (open_asset(contract).asset_log.state().restated, status(contract, days[-1]).stale) == ((), False)


def test_the_assets_state_is_read_back_exactly_from_few_entries_that_stay_small(project):
    contract, draw = project.contract(), random.Random(1)
    context, expected = open_asset(contract), []
    for step in range(400):
        alert = OpenAlert(id=str(step), partition=DAY, cause="late", reason="x" * 100, raised_at=context.now())
        place, choice = draw.randrange(len(expected) or 1), draw.random()
        if choice < 0.7 or not expected:
            expected.append(alert)
        elif choice < 0.85:
            del expected[place]
        elif choice < 0.995:
            expected[place] = alert
        else:
            draw.shuffle(expected)
        context.record_event("alert", lambda state, step=step: state.replace(alerts=tuple(expected), announced=step))
        if step % 20 == 19:
            state = open_asset(contract).asset_log.state()
            assert (list(state.alerts), state.announced) == (expected, step)
    size = sum(each.stat().st_size for each in (project.root / "warehouse/daily/ledger/_asset").iterdir())
    assert size < 400 * len(state.model_dump_json()) / 15
    assert len(context.asset_log._chain) <= 11
