"""The PostgreSQL view shows each value as it was published, and keeps what users have set on it."""

import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, read
from airflow_readiness_provider.backends.postgres.view import View
from airflow_readiness_provider.errors import InputError
from tests.support.postgres_stores import restore_0_1
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["postgres"], indirect=True)
NEXT_DAY, THIRD_DAY = "2025-09-14", "2025-09-15"
BIG = 1234567890123456789
NUMBERS = [7, 2**53, 2**53 + 1, BIG, 1.5, 1e300, Decimal("2.25"), Decimal("0.5"), Decimal(f"{BIG}.125"), None]
OTHERS = [
    "7",
    "x",
    True,
    date(2025, 1, 2),
    datetime(2025, 1, 2),
    datetime(2025, 1, 2, tzinfo=UTC),
    [BIG],
    [1],
    [0.5],
    [],
]


def one(value):
    return [{"id": 0, "x": value}]


def shown(database):
    return {str(day): value for day, value in database.run("select dt, x from daily")}


def same(first, second):
    """Python compares integers, decimals and floats exactly."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


@pytest.mark.parametrize(("seed", "values"), [(1, NUMBERS), (2, NUMBERS), (3, NUMBERS + OTHERS), (4, OTHERS)])
def test_every_partition_reads_as_it_was_published_whatever_follows(stored_asset, database, seed, values):
    asset, chance, live, published = stored_asset(), random.Random(seed), {}, {}
    for _ in range(12):
        key, value = chance.choice([DAY, NEXT_DAY, THIRD_DAY][: 2 + seed % 2]), chance.choice(values)
        if key in live and chance.random() < 0.3:
            result = asset.cli("rollback", "-p", key, "--reason", "test", "--json")
            if result.code == 0:
                live[key] = published[result.json["version"]]
        else:
            with suppress(InputError):
                published[asset.publish(one(value), key).version] = live[key] = value
        found = shown(database)
        assert found.keys() == live.keys()
        assert all(same(found[each], live[each]) for each in live), (found, live)
    assert len(published) >= 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (BIG, 1.5),
        (1.5, BIG),
        (7, "x"),
        ("x", 7),
        (Decimal("19.99"), 1.5),
        (date(2025, 1, 2), datetime(2025, 1, 2, 3, tzinfo=UTC)),
    ],
)
def test_a_type_that_would_change_a_value_is_refused(stored_asset, database, first, second):
    asset = stored_asset()
    asset.publish(one(first))
    with pytest.raises(InputError, match=r"Column 'x' is .* in the view public.daily .* Cast it"):
        asset.publish(one(second), NEXT_DAY)
    assert (shown(database), asset.stored(NEXT_DAY)) == ({DAY: first}, set())
    asset.publish(one(second))
    assert shown(database) == {DAY: second}


def test_after_a_widening_no_big_integer_comes_back_by_rollback_or_promotion(stored_asset, database):
    asset = stored_asset()
    asset.publish(one(BIG))
    shadow = asset.publish(one(BIG), THIRD_DAY, shadow="always").version
    asset.publish(one(7))
    asset.publish(one(1.5), NEXT_DAY)
    for command in (("rollback", "-p", DAY), ("promote", "-p", THIRD_DAY, "--version", shadow)):
        result = asset.cli(*command, "--reason", "test")
        assert (result.code, "Column 'x'" in result.err) == (2, True)
    asset.publish(one(8), THIRD_DAY)
    assert shown(database) == {DAY: 7, NEXT_DAY: 1.5, THIRD_DAY: 8}


def test_a_widening_between_the_check_and_the_commit_rounds_nothing(stored_asset, database, monkeypatch):
    asset, swap, rivals = stored_asset(), View.swap, [1.5]
    asset.publish(one(7))

    def overtaken(*arguments):
        if rivals:
            asset.publish(one(rivals.pop()), THIRD_DAY)
        return swap(*arguments)

    monkeypatch.setattr(View, "swap", overtaken)
    with pytest.raises(InputError, match="Column 'x'"):
        asset.publish(one(BIG), NEXT_DAY)
    assert shown(database) == {DAY: 7, THIRD_DAY: 1.5}


def test_a_column_that_changed_its_type_can_be_filtered_beside_the_old_rows(stored_asset, database):
    asset = stored_asset()
    asset.publish(one("n/a"))
    asset.publish(one(7))
    assert database.run("select x from daily where x > 5") == [(7,)]
    assert asset.cli("rollback", "-p", DAY, "--reason", "test").code == 0
    assert shown(database) == {DAY: "n/a"}


def test_empty_lists_fit_beside_lists_of_any_type(stored_asset, database):
    asset, empty = stored_asset(), pa.table({"id": [0], "x": pa.array([[]], pa.list_(pa.int64()))})
    for rows, key in [(empty, DAY), (one(["a"]), NEXT_DAY), (empty, THIRD_DAY)]:
        asset.publish(rows, key)
    with pytest.raises(InputError, match="Column 'x'"):
        asset.publish(one([1]))
    assert shown(database) == {DAY: [], NEXT_DAY: ["a"], THIRD_DAY: []}


def test_the_key_may_come_as_a_date_or_as_text(stored_asset, database):
    asset = stored_asset()
    asset.publish(one(1))
    asset.publish([{"id": 0, "x": 2, "dt": NEXT_DAY}], NEXT_DAY)
    assert database.run("select dt from daily order by x") == [(date(2025, 9, 13),), (date(2025, 9, 14),)]


def test_a_view_that_0_1_turned_into_text_stays_so_and_takes_both_types(stored_asset, database):
    restore_0_1(database)
    database.run(
        """alter table daily__versions add amount__varchar text; drop view daily;
        insert into daily__columns (name, stored, shown) values ('amount', 'VARCHAR', 'VARCHAR')"""
    )
    asset = stored_asset()
    asset.publish([{"id": 5, "amount": "n/a"}], NEXT_DAY)
    asset.publish([{"id": 6, "amount": 3}], THIRD_DAY)
    assert database.run("select amount from daily where id > 1 order by id") == [("12",), ("n/a",), ("3",)]


@pytest.mark.parametrize("row", [{"id": 5, "note": "x"}, {"id": 5, "amount": 0.5}], ids=["added", "widened"])
def test_a_change_of_columns_keeps_what_was_set_on_the_view(stored_asset, database, row):
    asset, role = stored_asset(), f"owner_{database.database}"
    asset.publish(orders(1))
    database.run(
        f"""create role {role}; alter view daily owner to {role};
        alter view daily set (security_invoker = true, security_barrier = true);
        comment on view daily is 'It''s ours'; comment on column daily.amount is 'In cents';
        grant select (id) on daily to public; grant select on daily to pg_monitor with grant option;
        create rule ignored as on delete to daily do instead nothing"""
    )
    settings = """select reloptions, relowner, array(select unnest(relacl)::text order by 1), obj_description(oid),
        col_description(oid, 2), (select attacl from pg_attribute where attrelid = c.oid and attnum = 1),
        (select count(*) from pg_rewrite where ev_class = c.oid) from pg_class as c where relname = 'daily'"""
    before = database.run(settings)
    asset.publish([row], NEXT_DAY)
    assert (database.run(settings), asset.ids(NEXT_DAY)) == (before, [5])


def test_a_lookback_over_differing_types_is_exact_or_refused(stored_asset, database):
    database.run("create table daily (id bigint, x numeric, dt date)")
    source = stored_asset(asset={"store": {"conn_id": "warehouse", "table": "daily", "mode": "table"}})
    days = [str(date(2025, 9, 13) + timedelta(each)) for each in range(4)]
    for key, value in zip(
        days, [pa.array([None], pa.int32()), pa.array([7]), pa.array([1.5]), pa.array([BIG])], strict=True
    ):
        source.publish(pa.table({"id": [0], "x": value}), key)
    window = {"name": "daily", "contract": "daily.yaml", "lookback": "2d"}
    after = stored_asset(name="after", dependencies=[window], asset={"sql": "select id, x from daily"})
    publish(after.contract, days[2])
    assert sorted(read(after.contract, days[2]).table["x"].to_pylist(), key=str) == [1.5, 7, None]
    with pytest.raises(InputError, match=r"Column 'x' .* no one type holds"):
        publish(after.contract, days[3])
