"""The overview: it agrees with each partition's status, and calls nothing healthy that it has not seen."""

import gc
import random
import shutil
import threading
import weakref
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.backends.folder import blobs
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.errors import ReadinessError, SourceError
from airflow_readiness_provider.files.ledger import FileLedger
from airflow_readiness_provider.files.source import FileSource
from airflow_readiness_provider.oncall.findings import Culprit, Finding
from airflow_readiness_provider.oncall.overview import overview as overview_of
from airflow_readiness_provider.oncall.sight import Sight
from airflow_readiness_provider.oncall.spans import Span
from airflow_readiness_provider.oncall.survey import Condition, Survey
from airflow_readiness_provider.oncall.timeline import ended_since
from airflow_readiness_provider.oncall.watch import Watch
from airflow_readiness_provider.partitioning.partitions import Partitioning
from tests.support.project import cli, orders
from tests.support.shop_team import day, land, lay_out, on_asset, on_feed


def overview(project, *options):
    return {
        each["asset_id"].removeprefix("mart."): each for each in cli("overview", project.root, "--json", *options).lines
    }


def attention(asset):
    return [(each["partition"], each["state"], each["cause"]) for each in asset["partitions"]]


def look(survey):
    survey.read_ledger(open_asset(survey.contract))
    survey.inspect(open_asset(survey.contract))
    return survey.condition()


def test_each_kind_of_trouble_is_told_apart_and_traced_to_its_cause(project):
    lay_out(project)
    found = overview(project)
    assert {name: (each["state"], *each["counts"]) for name, each in found.items()} == {
        "closing": ("unavailable", "missed_sla"),
        "stock": ("unavailable", "held"),
        "board": ("unavailable", "missed_sla"),
        "margins": ("unavailable", "missed_sla"),
        "prices": ("unavailable", "missed_sla"),
        "revenue": ("unavailable", "late"),
        "orders": ("degraded", "blocked"),
        "forecast": ("unknown", "no_record"),
        "payroll": ("warning", "shadow"),
        "sessions": ("warning", "stale"),
        "customers": ("normal",),
    }
    assert [*list(found)[:2], *list(found)[-3:]] == ["closing", "stock", "payroll", "sessions", "customers"]
    cause = {name: each["problems"][0]["explained_by"] for name, each in found.items() if each["problems"]}
    assert cause["board"] == cause["revenue"] == "asset:mart.orders"
    assert cause["prices"] == cause["margins"] != cause["sessions"]
    assert found["orders"]["downstream_assets"] == ["mart.revenue", "mart.board"]
    assert found["orders"]["consumers"] == ["finance_dashboard", "board_pack"]

    assert list(overview(project, "--owner", "pricing")) == ["margins", "prices"]
    assert list(overview(project, "--state", "stale", "--state", "degraded")) == ["orders", "sessions"]
    assert "Did you mean 'stale'" in cli("overview", project.root, "--state", "stalee").err
    assert "Did you mean 'pricing'" in cli("overview", project.root, "--owner", "prising").err
    assert overview(project, "--owner", "finance")["board"] == found["board"] | {"as_of": ANY}
    codes = [cli("overview", project.root / name).code for name in ("customers.yaml", "stock.yaml", "forecast.yaml")]
    assert codes == [0, 1, 3]
    assert "mart.orders explains mart.board, mart.revenue" in cli("overview", project.root).out


def test_partitions_stand_worst_and_oldest_first_from_the_first_recorded_on(project):
    on_feed(project, "daily", "orders", (60, 57), fallback={"max_age": "1d"}, asset={"sla": "1d"})
    found = overview(project)["daily"]
    missed = [(day(ago), "unavailable", "missed_sla") for ago in (58, *range(55, 1, -1))]
    assert attention(found) == [*missed, (day(59), "degraded", "missed_sla"), (day(56), "degraded", "missed_sla")]
    assert (found["total"], found["recent"][-1]["state"]) == (57, "pending")
    limited = overview(project, "--limit", 2)["daily"]
    assert (attention(limited), limited["total"]) == (missed[:2], 57)


@pytest.mark.parametrize("seed", range(3))
def test_a_survey_that_is_kept_agrees_with_every_status_after_any_change(project, monkeypatch, seed):
    """Its marks are trusted at once here, so that a log which is not read again would show."""
    monkeypatch.setattr(blobs, "_SETTLED_NANOSECONDS", -(10**9))
    monkeypatch.setattr("airflow_readiness_provider.oncall.survey.RECENT", 2)
    chance = random.Random(seed)
    fallback = chance.choice([{"strategy": "none"}, {}, {"max_age": "2d"}])
    soft = [{"expression": "row_count <> 2", "on_failure": "publish_with_warning"}]
    contract = on_feed(
        project, "daily", "orders", [7], "row_count < 4", soft=soft, fallback=fallback, asset={"sla": "1d"}
    )
    survey = Survey(contract)
    for step in range(25):
        key = day(chance.randint(1, 7))
        if chance.random() < 0.6:
            land(project, "orders", key, orders(chance.randint(1, 4)), version=f"v{step}")
        command = chance.choice(["publish"] * 4 + ["shadow", "promote", "rollback", "hold", "release"])
        if command in ("publish", "shadow"):
            publish(contract, key, shadow=command == "shadow")
        else:
            cli(command, contract.file, "-p", key, "--reason", "why")
        spans = look(survey).spans
        found = {
            p.key: (state, span.finding.cause)
            for span in spans
            for p, state in zip(span.partitions, span.states, strict=True)
        }
        statuses = [status(contract, day(ago)) for ago in range(1, 8)]
        assert found == {each.partition: (each.state, each.cause) for each in statuses if each.cause}, step


def test_a_kept_survey_notices_a_change_in_an_old_partition_on_every_store(stored_asset, monkeypatch):
    monkeypatch.setattr("airflow_readiness_provider.oncall.survey.RECENT", 1)
    asset = stored_asset("row_count < 3")
    for ago in (2, 1):
        asset.publish(orders(2), day(ago))
    survey = Survey(asset.contract, depth=1)
    assert look(survey).spans == ()
    asset.publish(orders(3), day(2))
    assert [(each.partitions[0].key, each.finding.cause) for each in look(survey).spans] == [(day(2), "blocked")]


def test_a_look_leaves_no_store_and_its_connection_to_the_collector(stored_asset):
    asset = stored_asset()
    asset.publish(orders(2), day(1))
    survey, context = Survey(asset.contract), open_asset(asset.contract)
    gc.disable()
    try:
        survey.read_ledger(context)
        survey.inspect(context)
        store = weakref.ref(context.store)
        del context
        assert store() is None
    finally:
        gc.enable()


def test_the_first_partition_may_lie_in_an_hour_that_comes_twice(project):
    partitioning = {"grain": "30m", "timezone": "Europe/Berlin"}
    contract = project.contract(asset={"partitioning": partitioning, "sla": "1h"})
    keys = ["2025-10-26T0200+0200", "2025-10-26T0200+0100"]
    for key in keys:
        publish(contract, key, frame=pa.table({"id": [1]}))
    assert [each.key for each in open_asset(contract).recorded_ends()] == keys
    assert look(Survey(contract)).spans[0].partitions[0].key == "2025-10-26T0230+0200"


def test_logs_that_have_not_changed_are_not_read_again(project, monkeypatch):
    monkeypatch.setattr(blobs, "_SETTLED_NANOSECONDS", -(10**9))
    survey = Survey(on_feed(project, "daily", "orders", (3, 2, 1)))
    look(survey)
    read, head = [], FileLedger.head
    monkeypatch.setattr(FileLedger, "head", lambda ledger, log: read.append(log) or head(ledger, log))
    survey.read_ledger(open_asset(survey.contract))
    assert read == ["_asset"] and survey.condition().spans == ()


@pytest.mark.parametrize(
    ("gone", "asset", "expected"),
    [
        ("landing", "daily", "unchecked"),
        ("warehouse/daily", "daily", "no_record"),
        ("warehouse/daily", "report", "unchecked"),
        ("warehouse/daily/data", "daily", "lost"),
        ("warehouse/daily/ledger/_asset", "daily", "unreadable"),
        (f"warehouse/daily/ledger/{day(1)}", "daily", "unreadable"),
    ],
    ids=["inputs", "store", "upstream store", "rows", "asset's log", "partition's log"],
)
def test_what_is_gone_is_never_healthy(project, gone, asset, expected):
    on_feed(project, "daily", "orders", (2, 1))
    on_asset(project, "report", "daily", (2, 1))
    assert overview(project)[asset]["state"] == "normal"
    shutil.rmtree(project.root / gone)
    found = overview(project)[asset]
    assert (found["state"], list(found["counts"])) == ("unavailable" if expected == "lost" else "unknown", [expected])


def test_inputs_that_were_cleaned_up_are_no_trouble(project):
    on_feed(project, "daily", "orders", (2, 1))
    for ago in (2, 1):
        shutil.rmtree(project.root / f"landing/orders/dt={day(ago)}")
    assert overview(project)["daily"]["state"] == "normal"


def test_a_freeze_a_later_failure_and_an_asset_without_a_grain(project):
    frozen = on_feed(project, "frozen", "orders", (2, 1))
    cli("hold", frozen.file, "--reason", "audit")
    failing = on_feed(project, "failing", "amounts", [1], asset={"sql": "select id, amount::int as a from amounts"})
    land(project, "amounts", day(1), [{"id": 1, "amount": "ten"}], version="v2")
    with suppress(ReadinessError):
        publish(failing, day(1))
    land(project, "amounts", day(1), version="v1")
    whole = project.contract("row_count > 1", name="whole", asset={"partitioning": "none"})
    publish(whole, frame=pa.table({"id": [1]}))
    found = overview(project)
    assert (found["frozen"]["state"], found["frozen"]["counts"]) == ("warning", {"frozen": 1})
    assert {each["state"] for each in found["frozen"]["recent"]} == {status(frozen, day(1)).state}
    assert found["failing"]["state"] == "warning"
    assert attention(found["whole"]) == [("all", "unavailable", "blocked")]
    assert status(whole).message.startswith("The data failed")


def test_an_asset_that_serves_nothing_yet_is_not_normal(project):
    staged = project.contract(name="staged", asset={"partitioning": "none"})
    cli("stage", staged.file)
    shadowed = project.contract(name="shadowed", asset={"partitioning": "none"})
    publish(shadowed, frame=pa.table({"id": [1]}), shadow=True)
    assert {name: (each["state"], *each["counts"]) for name, each in overview(project).items()} == {
        "staged": ("unknown", "no_record"),
        "shadowed": ("warning", "shadow"),
    }


def test_holds_count_before_the_first_partition_and_after_the_last(project):
    contract = on_feed(project, "daily", "orders", [1])
    cli("hold", contract.file, "-p", day(9), "-p", day(1), "-p", day(0), "-p", day(-5), "--reason", "audit")
    spans = [(each["first"], each["last"]) for each in overview(project)["daily"]["problems"]]
    assert spans == [(day(-5), day(-5)), (day(1), day(0)), (day(9), day(9))]


def test_a_fallback_whose_rows_are_lost_serves_nothing(project):
    contract = on_feed(project, "daily", "orders", (3, 2), fallback={"max_age": "2d"})
    shutil.rmtree(project.root / f"warehouse/daily/data/{day(2)}")
    assert overview(project)["daily"]["recent"][-1]["state"] == status(contract, day(1)).state == "unavailable"


def test_a_span_says_when_only_its_end_still_waits(project):
    on_feed(project, "daily", "orders", [3])
    land(project, "orders", day(2))
    [problem] = overview(project)["daily"]["problems"]
    assert problem["message"].endswith(f"It waits for orders. The inputs of {day(2)} are ready now.")


def test_assets_that_read_each_other_do_not_explain_each_other(project):
    for name, dependency in [("x", None), ("y", {"contract": "x.yaml"}), ("x", {"contract": "y.yaml", "offset": -1})]:
        contract = project.contract(name=name, dependencies=[{"name": "other"} | dependency] if dependency else [])
        if name == "y" or dependency:
            publish(contract, day(2))
    found = overview(project)
    assert {each["explained_by"] for each in found["y"]["problems"]} == {None}


def test_a_hidden_dag_is_named_as_no_cause(project):
    contract = project.contract(dependencies=[{"name": "load", "external_dag_id": "payroll"}], asset={"sql": None})
    finding = Finding("degraded", "degraded", culprit=Culprit(contract.asset.id, contract.dependencies[0]))
    conditions = {contract.asset.id: Condition((Span(finding),))}

    def sources(may_see_dag):
        sight = Sight(Catalog.of([contract]), may_see_dag=lambda dag_id: may_see_dag)
        return [each.source for each in overview_of(sight, conditions, datetime.now(UTC)).causes]

    assert (sources(True), sources(False)) == (["payroll"], [])


def test_a_publish_between_the_two_looks_leaves_nothing_to_check(project):
    survey = Survey(on_feed(project, "daily", "orders", [1]))
    survey.read_ledger(open_asset(survey.contract))
    publish(survey.contract, day(1))
    survey.inspect(open_asset(survey.contract))
    assert survey.condition().spans == ()


def test_an_input_that_fails_slowly_is_not_asked_for_every_partition(project, monkeypatch):
    survey, calls = Survey(on_feed(project, "daily", "orders", (6, 5, 4, 3))), []

    def fails(*arguments):
        calls.append(1)
        raise SourceError("It timed out.")

    monkeypatch.setattr("airflow_readiness_provider.oncall.survey._VAIN_SECONDS", 0)
    monkeypatch.setattr(FileSource, "fingerprints", fails)
    monkeypatch.setattr(FileSource, "inspect", fails)
    spans = [(each.finding.cause, len(each.partitions)) for each in look(survey).spans]
    assert (spans, len(calls)) == ([("unchecked", 4), ("missed_sla", 2)], 2)


def test_a_look_that_never_ends_is_left_behind(project, monkeypatch):
    contract = on_feed(project, "daily", "orders", [1])
    over, calls, real = threading.Event(), [], FileLedger.marks

    def hangs_once(ledger):
        calls.append(1)
        if len(calls) == 1:
            over.wait(60)
        return real(ledger)

    def causes(after):
        monkeypatch.setattr("airflow_readiness_provider.oncall.watch._GIVE_UP_SECONDS", after)
        return [each.finding.cause for each in watching.whole_conditions([contract])["mart.daily"].spans]

    monkeypatch.setattr(FileLedger, "marks", hangs_once)
    with closing(Watch(open_asset, patience=1)) as watching:
        try:
            assert [causes(300), causes(300), causes(0.5)] == [["unreadable"], ["unreadable"], []]
        finally:
            over.set()


def test_a_broken_contract_is_named_and_hides_no_other(project):
    on_feed(project, "daily", "orders", [1])
    project.write("broken.yaml", "asset: {id: a}")
    result = cli("overview", project.root, "--json")
    assert (result.code, result.json["state"]) == (3, "normal") and "broken.yaml" in result.err


@pytest.mark.parametrize(("hanging", "method"), [(FileLedger, "marks"), (FileSource, "fingerprints")])
def test_stores_and_inputs_that_hang_hold_up_no_other_asset(project, monkeypatch, hanging, method):
    names = [*(f"hanging_{index}" for index in range(6)), "sound"]
    contracts = [on_feed(project, name, name, [1]) for name in names]
    over, calls, real = threading.Event(), [], getattr(hanging, method)

    def hangs(self, *arguments):
        if "/hanging_" in str(self.blobs.root if method == "marks" else arguments[0][0].location):
            calls.append(1)
            over.wait(60)
        return real(self, *arguments)

    def causes():
        found = watching.whole_conditions(contracts)
        return [[span.finding.cause for span in found[f"mart.{name}"].spans] for name in names]

    monkeypatch.setattr(hanging, method, hangs)
    with closing(Watch(open_asset, patience=1)) as watching:
        try:
            assert causes() == causes() == [["unreadable" if method == "marks" else "unchecked"]] * 6 + [[]]
            assert len(calls) == 6
        finally:
            over.set()


def test_an_old_look_at_the_inputs_is_not_shown_as_the_present(project):
    survey = Survey(on_feed(project, "daily", "orders", (1, 0)))
    assert look(survey).is_complete
    later = replace(open_asset(survey.contract), now=lambda: datetime.now(UTC) + timedelta(minutes=16))
    survey.read_ledger(later)
    assert not survey.condition().is_complete and survey.condition().recent[0].state == "unknown"


@pytest.mark.parametrize("grain", ["15m", "hour", "6h", "day", "week", "month"])
def test_the_timeline_has_every_partition_once(grain):
    chance = random.Random(grain)
    for zone in ("UTC", "America/New_York", "Australia/Lord_Howe"):
        days = "weekdays" if grain in ("6h", "day") else None
        partitioning = Partitioning(grain=grain, timezone=zone, days=days)
        now = datetime(2025, 11, 5, tzinfo=UTC) + timedelta(minutes=chance.randrange(10_000))
        first = partitioning.shift(partitioning.containing(now), -chance.randint(1, 900))
        assert ended_since(partitioning, first, now) == partitioning.ending_in(first.start, now)


def test_few_assets_are_inspected_further_back_than_their_warnings_count(project, monkeypatch):
    for module in ("survey", "watch"):
        monkeypatch.setattr(f"airflow_readiness_provider.oncall.{module}.DEPTH", 1)
    soft = [{"expression": "row_count > 9", "on_failure": "publish_with_warning"}]
    on_feed(project, "daily", "orders", (3, 2, 1), soft=soft)
    land(project, "orders", day(3), orders(2), version="v2")
    assert attention(overview(project)["daily"]) == [(day(3), "warning", "stale"), (day(1), "warning", "warning")]
    shallow = overview(project, "--depth", 2)["daily"]
    assert (shallow["counts"], shallow["inspected_from"]) == ({"warning": 1}, day(2))
