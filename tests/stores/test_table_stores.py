"""What the two stores that keep tables do alike, beyond the behaviour of every store."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from airflow_readiness_provider import publish, read
from tests.support.project import DAY, orders

pytestmark = pytest.mark.parametrize("backend", ["postgres", "iceberg"], indirect=True)


def test_first_publishes_of_several_partitions_at_once_all_succeed(stored_asset):
    asset, days = stored_asset(), {f"2025-09-1{each}": each for each in range(3)}

    def first(key):
        return asset.publish([{"id": days[key], f"own_{days[key]}": 1}], key).status

    with ThreadPoolExecutor(len(days)) as pool:
        assert list(pool.map(first, days)) == ["published"] * len(days)
    for key, id in days.items():
        (row,) = asset.backend.outside(asset.contract, key)
        assert (row["id"], row[f"own_{id}"]) == (id, 1)


def test_versions_that_differ_are_joined_by_name_and_clipped_in_the_database(stored_asset):
    def at(day, hour):
        return datetime(2025, 9, day, hour, tzinfo=UTC)

    events = stored_asset(name="events")
    events.publish([{"id": 1, "seen": at(13, 3)}, {"id": 2, "seen": at(13, 4)}], DAY)
    events.publish([{"Note": "b", "seen": at(14, hour), "ID": hour} for hour in (3, 4)], "2025-09-14")
    names = stored_asset(name="names", asset={"partitioning": {"grain": "none"}})
    names.publish([{"id": 2, "name": "two"}], "all")
    inputs = [
        {"name": "events", "contract": "events.yaml", "time_column": "seen"},
        {"name": "names", "contract": "names.yaml"},
    ]
    settings = {
        "partitioning": {"grain": "day", "timezone": "America/New_York"},
        "sql": "select * exclude (dt, seen), hour(seen) as hour from events left join names using (id)",
    }
    asset = stored_asset(dependencies=inputs, asset=settings)
    assert publish(asset.contract, DAY).status == "published"
    assert read(asset.contract, DAY).table.drop_columns("dt").sort_by("id").to_pylist() == [
        {"id": 2, "Note": None, "name": "two", "hour": 0},
        {"id": 3, "Note": "b", "name": None, "hour": 23},
    ]


def test_an_hour_with_an_offset_and_declared_types(stored_asset):
    settings = {
        "partitioning": {"grain": "hour", "timezone": "America/New_York"},
        "columns": {"id": "BIGINT", "amount": "DOUBLE"},
    }
    asset, keys = stored_asset(asset=settings), ("2025-11-02T01-0400", "2025-11-02T01-0500")
    asset.publish(orders(1), keys[0])
    asset.publish([{"id": 1, "amount": 0.5}], keys[1])
    assert [asset.backend.outside(asset.contract, key) for key in keys] == [
        [{"id": 0, "amount": 10.0, "dt": keys[0]}],
        [{"id": 1, "amount": 0.5, "dt": keys[1]}],
    ]
