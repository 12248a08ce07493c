"""What every store promises of a publish."""

import csv
import io
from datetime import date

import pyarrow as pa
import pytest

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.errors import ConflictError, InputChangedError, StoreError
from tests.support.project import DAY, ORDERS, orders

NEXT_DAY = "2025-09-14"


def printed(result):
    return list(csv.DictReader(io.StringIO(result.out)))


def test_readers_never_see_a_version_that_fails_and_it_can_be_inspected(stored_asset, after_gates):
    asset, seen = stored_asset("duplicate_count(id) = 0"), []
    first = asset.publish(orders(2))
    after_gates(lambda: seen.append(asset.ids()))
    second = asset.publish(orders(1, start=7) * 2)
    assert (first.status, second.status) == ("published", "blocked")
    assert seen == [asset.ids()] == [[0, 1]]
    assert status(asset.contract, DAY).serving.version == first.version
    assert [row["id"] for row in printed(asset.cli("read", "-p", DAY, "--version", second.version))] == ["7", "7"]


def test_a_file_that_appears_after_the_gates_is_not_published(stored_asset, project, after_gates):
    asset, folder = stored_asset(), project.write(f"out/{DAY}/a.csv", orders(2)).parent
    after_gates(lambda: project.write(f"out/{DAY}/b.csv", orders(2, start=5)))
    assert publish(asset.contract, DAY, source=folder).rows == 2
    assert asset.ids() == [0, 1]


def test_an_input_that_is_rewritten_before_the_commit_stops_the_publish(stored_asset, project, after_gates):
    asset = stored_asset(dependencies=[ORDERS])
    project.land(orders(2))
    after_gates(lambda: project.land(orders(3), version="v2"))
    with pytest.raises(InputChangedError, match="'orders'"):
        publish(asset.contract, DAY)
    assert (asset.kinds(), asset.stored()) == (["staged", "failed"], set())
    assert publish(asset.contract, DAY).status == "published"
    assert asset.ids() == [0, 1, 2]


def test_the_slower_of_two_writers_gets_a_conflict_but_not_on_another_partition(stored_asset, after_gates):
    asset, winners = stored_asset(), []
    after_gates(lambda: asset.publish(orders(1, start=9), NEXT_DAY))
    winners.append(asset.publish(orders(1)))
    after_gates(lambda: winners.append(asset.publish(orders(1, start=2))))
    with pytest.raises(ConflictError, match=f"started from {winners[0].version}"):
        asset.publish(orders(1, start=3))
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([2], [9])
    assert asset.stored() == {each.version for each in winners}


def test_a_commit_whose_reply_is_lost_under_a_later_publish_succeeds(stored_asset, monkeypatch):
    asset, later = stored_asset(), []
    store = type(asset.open()[0].store)
    commit = store.commit

    def lose_the_reply(self, entry, guard):
        commit(self, entry, guard)
        monkeypatch.setattr(store, "commit", commit)
        later.append(asset.publish(orders(1, start=5)))
        raise StoreError("The connection was reset.")

    monkeypatch.setattr(store, "commit", lose_the_reply)
    first = asset.publish(orders(1))
    assert first.status == "published"
    assert asset.ids() == [5]
    assert asset.stored() == {first.version, later[0].version}


def test_an_allowed_empty_rerun_empties_its_partition_alone(stored_asset):
    asset = stored_asset(asset={"allow_empty": True})
    asset.publish(orders(10))
    asset.publish(orders(1, start=20), NEXT_DAY)
    assert asset.publish(pa.Table.from_pylist(orders(1)).slice(0, 0)).status == "published"
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([], [20])


def test_quarantined_rows_are_kept_apart_with_the_gate_that_they_failed(stored_asset):
    gate = {"name": "small", "expression": "violation_count(amount < 13) = 0", "on_failure": "quarantine"}
    asset = stored_asset(gate | {"max_share": 0.3}, "row_count = 3")
    outcome = asset.publish(orders(4))
    assert (outcome.status, outcome.rows, outcome.quarantined) == ("published", 3, 1)
    assert asset.ids() == [0, 1, 2]
    aside = printed(asset.cli("read", "-p", DAY, "--quarantined"))
    assert [(row["id"], row["_failed_gates"]) for row in aside] == [("3", "small")]


def test_a_column_of_nothing_but_nulls_takes_its_declared_type(stored_asset):
    asset = stored_asset(asset={"columns": {"id": "BIGINT", "Note": "VARCHAR", "paid": "DATE"}})
    outcome = asset.publish([{"id": 1, "note": None, "paid": None}])
    assert (outcome.status, [each.name for each in outcome.checks if each.failed]) == ("published", [])
    assert asset.publish([{"id": 2, "note": "late", "paid": date(2025, 9, 14)}], NEXT_DAY).status == "published"
    assert (asset.ids(), asset.ids(NEXT_DAY)) == ([1], [2])
