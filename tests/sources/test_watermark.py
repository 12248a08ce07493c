"""A replicated table that has only `updated_at`, on SQLite, PostgreSQL and MariaDB."""

import random
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from airflow_readiness_provider import check, publish, read, status
from airflow_readiness_provider.errors import AccessError, ContractError, InputChangedError, SourceError
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.sensors import SqlReadinessSensor
from airflow_readiness_provider.sql import watermark
from airflow_readiness_provider.sql.database import Database
from tests.support.feeds_of_tables import MODES, after_each_call
from tests.support.jobs import guide_blocks
from tests.support.project import DAY
from tests.support.waiting import needs_of, outcome, report_on

ALONE = {"name": "orders", "conn_id": "shop", "table": "orders", "watermark": "updated_at"}
CREATED = ALONE | {"time_column": "created_at"}
NOON, MIDNIGHT, LATER = f"{DAY} 12:00:00", "2025-09-14 00:00:00", "2025-09-20 08:00:00"
BEHIND = "BLOCK condition_false"
sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)


def create(shop, kind=None):
    times = "datetime" if shop.kind == "mariadb" else "timestamp"
    shop.run(f"create table orders (id integer, amount integer, created_at {times}, updated_at {kind or times})")


def add(shop, number, updated, created=NOON):
    shop.run(f"insert into orders values ({number}, 10, '{created}', {'null' if updated is None else repr(updated)})")


def ids(contract):
    return sorted(read(contract, DAY).table["id"].to_pylist())


def test_a_day_passes_once_any_row_is_as_late_as_its_end(shop):
    create(shop)
    look = partial(report_on, CREATED, wiring=Wiring())
    assert outcome(look()) == BEHIND
    for number, updated in enumerate([None, f"{DAY} 23:59:59", "9999-12-31 23:59:59", "2999-01-01 00:00:00"]):
        add(shop, number, updated)
        assert outcome(look()) == BEHIND
    add(shop, 9, MIDNIGHT, created="2025-09-01 00:00:00")
    (snapshot,) = look().inputs[0].snapshots
    assert (snapshot.rows, snapshot.verified) == (4, False)
    assert outcome(look(key="2025-09-12")) == "UNKNOWN unproven_empty"
    assert outcome(look(key="2025-09-14")) == BEHIND


def test_every_type_passes_exactly_the_partitions_that_it_proves_to_have_ended(shop, monkeypatch):
    """Around both clock changes, and beside a row in the future. A value proves the earliest instant it may mean."""
    kinds = {
        "sqlite": {"wall": "timestamp", "instant": "text", "date": "date"},
        "postgres": {"wall": "timestamp", "instant": "timestamptz", "date": "date"},
        "mariadb": {"wall": "datetime", "instant": "varchar(40)", "date": "date"},
    }[shop.kind]
    shop.run(f"create table orders (at date, {', '.join(f'{name}s {kind}' for name, kind in kinds.items())})")
    monkeypatch.setattr(watermark.WatermarkSource, "_check_no_row_is_lost", lambda self: None)
    chance, wiring, seen = random.Random(15), Wiring(), set()
    changes = {"America/New_York": (11, 2, 6), "Europe/Paris": (3, 30, 1), "Australia/Lord_Howe": (4, 5, 15)}
    for _ in range(12):
        name = chance.choice(list(changes))
        own = Partitioning(grain=chance.choice(["hour", "day"]), timezone=name)
        written = datetime(2025, *changes[name], tzinfo=UTC) + timedelta(minutes=15 * chance.randint(-14, 8))
        now = written + timedelta(hours=2)
        monkeypatch.setattr(watermark, "utc_now", lambda now=now: now)
        shop.run("delete from orders")
        for each in (written, now + timedelta(days=chance.choice([1.1, 900]))):
            wall = each.astimezone(own.zone).replace(tzinfo=None)
            shop.run(f"insert into orders values (null, '{wall}', '{each.isoformat()}', '{wall.date()}')")
        local = written.astimezone(own.zone)
        proven = {"wall": local.replace(fold=0), "instant": written, "date": local.replace(hour=0, minute=0, fold=0)}
        for column, instant in proven.items():
            needs = needs_of(ALONE | {"watermark": f"{column}s", "lookback": "1d"}, partitioning=own)
            (window,) = needs.windows(own.containing(now))
            source, passed = wiring.source(window.dependency), []
            source._once_passed(window.wanted, lambda wanted, passed=passed: passed.extend(wanted) or wanted)
            assert passed == [each for each in window.wanted if each.partition.end <= instant.astimezone(UTC)]
            seen.add(bool(passed))
    assert seen == {True, False}


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_infinity_proves_nothing_and_a_domain_is_judged_by_its_values(shop):
    create(shop, "timestamptz")
    add(shop, 1, "infinity")
    add(shop, 2, "-infinity")
    assert outcome(report_on(CREATED)) == BEHIND
    shop.run("create domain moment as timestamptz; alter table orders alter updated_at type moment")
    add(shop, 3, f"{DAY} 20:00:00-04")
    assert outcome(report_on(CREATED)) == "PASS"


def test_a_column_that_holds_no_times_is_refused_without_its_values(shop):
    create(shop, "varchar(30)")
    with pytest.raises(AccessError, match=r"The watermark 'amount' of orders is int.*view"):
        report_on(CREATED | {"watermark": "amount"})
    for fields in ({"watermark": "update_at"}, {"time_column": "update_at"}):
        with pytest.raises(AccessError, match="Did you mean 'updated_at'"):
            report_on(CREATED | fields)
    for text in ("14/09/2025", "1757808000", "20250914", "2025-13-45"):
        shop.run("delete from orders")
        add(shop, 1, text)
        with pytest.raises(AccessError, match="holds values that are no date or time") as caught:
            report_on(CREATED)
        assert text not in str(caught.value)


def test_only_a_change_of_the_partitions_own_rows_makes_it_stale(shop, project):
    create(shop)
    add(shop, 1, NOON)
    add(shop, 2, LATER)
    contract = project.contract(dependencies=[CREATED])
    assert publish(contract, DAY).rows == 2
    add(shop, 3, "2025-09-21 00:00:00", created=LATER)
    assert not status(contract, DAY).stale
    # This update raises no maximum, and keeps the count.
    shop.run(f"update orders set updated_at = '{MIDNIGHT}' where id = 1")
    assert status(contract, DAY).stale
    publish(contract, DAY)
    add(shop, 4, NOON)
    assert status(contract, DAY).stale


def test_a_time_column_of_text_selects_the_rows_of_a_publish(shop, project):
    shop.run("create table orders (id integer, amount integer, created_at varchar(30), updated_at varchar(30))")
    for number, created in enumerate(["2025-09-12 23:59:59", f"{DAY} 00:00:00", f"{DAY}T23:59:59", MIDNIGHT]):
        add(shop, number, LATER, created)
    contract = project.contract(dependencies=[CREATED])
    publish(contract, DAY)
    assert ids(contract) == [1, 2]


def test_alone_the_watermark_selects_the_rows_and_loses_none(shop, project):
    create(shop)
    for number, updated in enumerate([NOON, NOON, MIDNIGHT]):
        add(shop, number, updated)
    restated = project.contract(dependencies=[ALONE])
    kept = project.contract(name="kept", dependencies=[ALONE | {"on_change": "keep"}])
    assert [publish(each, DAY).rows for each in (restated, kept)] == [2, 2]
    shop.run(f"update orders set updated_at = '{LATER}' where id = 0")
    assert [bool(status(each, DAY).stale) for each in (restated, kept)] == [True, False]
    publish(restated, DAY)
    assert (ids(restated), ids(kept)) == ([1], [0, 1])

    add(shop, 5, None)
    with pytest.raises(AccessError, match=r"is NULL in some.*'time_column: updated_at'"):
        report_on(ALONE)
    assert outcome(report_on(ALONE | {"time_column": "updated_at"})) == "PASS"


def test_alone_the_watermark_refuses_what_stands_in_for_null(shop):
    create(shop, "timestamp null")
    add(shop, 1, NOON)
    add(shop, 2, LATER)
    for value in {"sqlite": ["", 1757764800], "postgres": ["-infinity"], "mariadb": ["0000-00-00"]}[shop.kind]:
        assert outcome(report_on(ALONE)) == "PASS"
        add(shop, 3, value)
        with pytest.raises(AccessError, match="or no real time"):
            report_on(ALONE)
        shop.run("delete from orders where id = 3")


@sqlite
def test_a_future_text_of_another_form_does_not_hide_today(shop, monkeypatch):
    create(shop, "text")
    monkeypatch.setattr(watermark, "utc_now", lambda: datetime(2025, 9, 14, 1, tzinfo=UTC))
    for number, updated in enumerate(["9999-12-31", "2025-09-14T02:00:00Z"]):
        add(shop, number, updated)
    assert outcome(report_on(CREATED)) == BEHIND
    add(shop, 2, "2025-09-14T00:05:00Z")
    assert outcome(report_on(CREATED)) == "PASS"


@pytest.mark.parametrize("shop", ["mariadb"], indirect=True)
def test_a_timestamp_that_the_session_shows_in_another_zone_is_refused(shop, request):
    request.addfinalizer(partial(shop.run, "set global time_zone = default"))
    shop.run("set global time_zone = '-04:00'")
    create(shop, "timestamp null")
    add(shop, 1, LATER, created=LATER)
    add(shop, 2, NOON)
    assert outcome(report_on(CREATED, partitioning={"grain": "day", "timezone": "America/New_York"})) == "PASS"
    for fields in (CREATED, ALONE | {"watermark": "created_at", "time_column": "updated_at"}):
        with pytest.raises(AccessError, match=r"'updated_at' of orders is a TIMESTAMP.*another zone than UTC"):
            report_on(fields)
    assert outcome(report_on(ALONE | {"watermark": "created_at"})) == "PASS"


def test_a_partition_that_loses_all_rows_is_stale_unless_those_before_it_are_gone_too(shop, project):
    create(shop)
    for number, created in enumerate(["1970-01-02 00:00:00", "2025-09-01 00:00:00", NOON, LATER]):
        add(shop, number, LATER, created=created)
    contract = project.contract(dependencies=[CREATED])
    publish(contract, DAY)
    shop.run("delete from orders where id = 2")
    assert status(contract, DAY).stale
    (control,) = guide_blocks("replica.md", "sql")
    assert outcome(report_on(CREATED | {"control": control})) == "PASS"
    shop.run("delete from orders where id = 1")
    assert status(contract, DAY).stale is False


@sqlite
def test_a_kept_copy_that_is_being_loaded_again_is_not_published(shop, project, monkeypatch):
    create(shop)
    add(shop, 1, f"{DAY} 17:43:21")
    add(shop, 2, MIDNIGHT)
    contract = project.contract(dependencies=[CREATED | {"on_change": "keep"}], asset={"sensitive": ["updated_at"]})
    after_each_call(
        monkeypatch, watermark.WatermarkSource, "inspect", lambda: shop.run("delete from orders where id = 2")
    )
    with pytest.raises(SourceError, match="is not now: the watermark") as caught:
        publish(contract, DAY)
    assert "17:43:21" not in str(caught.value)


@sqlite
def test_a_late_row_stops_a_publish_and_a_later_day_does_not(shop, project, after_gates):
    create(shop)
    add(shop, 1, MIDNIGHT)
    contract = project.contract(dependencies=[CREATED])
    after_gates(lambda: add(shop, 2, NOON))
    with pytest.raises(InputChangedError):
        publish(contract, DAY)
    after_gates(lambda: add(shop, 3, LATER, created=LATER))
    assert publish(contract, DAY).rows == 2


def test_all_proofs_must_hold(shop):
    create(shop)
    shop.run("create table loads (dt date, state varchar(9), version varchar(9), row_count integer)")
    shop.run(f"insert into loads values ('{DAY}', 'COMPLETE', 'v1', 1)")
    control = "select dt as partition_key, state, version, row_count from loads where dt = :partition"
    proofs = [CREATED | {"control": control}, CREATED | {"condition": "row_count > 1"}]
    add(shop, 1, NOON)
    assert [outcome(report_on(each)) for each in proofs] == [BEHIND, BEHIND]
    add(shop, 2, LATER, created=LATER)
    assert [outcome(report_on(each)) for each in proofs] == ["PASS", "BLOCK condition_false"]
    assert report_on(proofs[0]).inputs[0].snapshots[0].verified
    add(shop, 3, NOON)
    assert [outcome(report_on(each)) for each in proofs] == ["BLOCK row_mismatch", "PASS"]
    shop.run("delete from orders where id != 2")
    shop.run("update loads set row_count = 0")
    assert outcome(report_on(proofs[0])) == "PASS"


@sqlite
def test_one_query_serves_a_window_and_the_rest_waits_for_it(shop, asked, monkeypatch):
    create(shop)
    add(shop, 1, f"{DAY} 00:30:00", created=f"{DAY} 00:30:00")
    hours = CREATED | {"partitioning": "hour", "condition": "row_count > 0"}
    assert len(report_on(hours).inputs[0].pending) == 24
    assert ["max(" in each for each in asked] == [True]
    add(shop, 2, f"{DAY} 01:00:00", created=LATER)
    assert len(report_on(hours).inputs[0].pending) == 23
    assert (sum("max(" in each for each in asked), sum("count(" in each for each in asked)) == (2, 1)

    def fail(*arguments):
        raise SourceError("timed out")

    monkeypatch.setattr(Database, "query", fail)
    assert outcome(report_on(CREATED)) == "UNKNOWN data_unreadable"


@sqlite
@pytest.mark.parametrize(("sensitive", "shown"), [("Updated_At", False), ("id", True)])
def test_the_maximum_is_shown_unless_it_is_sensitive_and_is_never_recorded(shop, project, sensitive, shown):
    create(shop)
    add(shop, 1, f"{DAY} 17:43:21")
    contract = project.contract(dependencies=[CREATED], asset={"sensitive": [sensitive]})
    assert ("17:43:21" in str(check(contract, DAY).to_json())) == shown
    assert publish(contract, DAY).status == "not_ready"
    recorded = "".join(each.read_text() for each in (project.root / "warehouse").rglob("*.json"))
    assert ("has not reached" in recorded, "17:43:21" in recorded) == (True, False)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"partitioning": "none"}, "no end for a 'watermark'"),
        ({"freshness": "1h"}, "need a 'control'"),
        ({"condition": "max(updated_at) >= partition_end"}, "can never hold"),
        ({"condition": "row_count > 0", "control": "select 1"}, "either a 'control' query or"),
        ({"watermark": None}, "give a proof.*'grain: none'"),
        ({"watermark": None, "partitioning": "none", "time_column": "at"}, "give a proof.*no partition_column"),
    ],
)
def test_mistakes_are_refused_when_the_contract_is_loaded(project, fields, said):
    with pytest.raises(ContractError, match=said):
        project.contract(dependencies=[ALONE | fields])


@sqlite
@pytest.mark.parametrize("mode", MODES)
def test_the_guide_waits_for_a_copy_that_is_late_comes_in_pieces_and_twice(shop, airflow, guide, monkeypatch, mode):
    create(shop)
    contract, dag = guide("replica.md", "daily_orders.yaml", mode)

    def rest():
        shop.run("delete from orders")
        for number, updated in enumerate([NOON, MIDNIGHT]):
            add(shop, number, updated)

    left = after_each_call(monkeypatch, watermark.WatermarkSource, "_once_passed", partial(add, shop, 0, NOON), rest)
    run = airflow.run(dag)
    assert (run.states, left, ids(contract)) == ({"wait": "success", "publish": "success"}, [], [0, 1])
    rest()
    assert not status(contract, DAY).stale
    add(shop, 2, NOON)
    assert status(contract, DAY).stale


@sqlite
def test_the_sensor_takes_a_watermark_and_a_dimension(shop, airflow, meanwhile, no_worker_to_leave):
    create(shop)
    add(shop, 1, NOON)
    meanwhile.append(lambda: add(shop, 2, MIDNIGHT))
    with airflow.dag() as dag:
        table = {"conn_id": "shop", "table": "orders", "poke_interval": 0.05, "timeout": 120}
        day = SqlReadinessSensor(task_id="day", watermark="updated_at", **table)
        day >> SqlReadinessSensor(task_id="whole", input_partitioning="none", on_change="restate", **table)
    run = airflow.run(dag)
    found = [run.xcom(each)["snapshots"][0] for each in ("day", "whole")]
    assert [(each["key"], each["rows"], each["verified"]) for each in found] == [(DAY, 1, False), ("all", 2, False)]
