"""What every store promises of a publish, a rollback, `gc`, `diff`, `adopt` and recovery."""

import csv
import io
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pytest

from airflow_readiness_provider.api import publish, read, status
from airflow_readiness_provider.errors import ConflictError, InputChangedError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.ports import Guard
from airflow_readiness_provider.testing.project import (
    DAY,
    ORDERS,
    AfterGates,
    Fixtures,
    MakeAsset,
    Project,
    Result,
    orders,
)

NEXT_DAY = "2025-09-14"


def _printed(result: Result) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(result.out)))


class StoreSuite(Fixtures):
    """The behaviour of a store. Subclass it as `TestMyStore`, beside a fixture `backend` that gives a `Backend`."""

    def test_readers_never_see_a_version_that_fails_and_it_can_be_inspected(
        self, stored_asset: MakeAsset, after_gates: AfterGates
    ) -> None:
        asset, seen = stored_asset("duplicate_count(id) = 0"), []
        first = asset.publish(orders(2))
        after_gates(lambda: seen.append(asset.ids()))
        second = asset.publish(orders(1, start=7) * 2)
        assert (first.status, second.status) == ("published", "blocked")
        assert seen == [asset.ids()] == [[0, 1]]
        assert status(asset.contract, DAY).serving.version == first.version  # type: ignore[union-attr]
        assert [row["id"] for row in _printed(asset.cli("read", "-p", DAY, "--version", second.version))] == ["7", "7"]

    def test_a_file_that_appears_after_the_gates_is_not_published(
        self, stored_asset: MakeAsset, project: Project, after_gates: AfterGates
    ) -> None:
        asset, folder = stored_asset(), project.write(f"out/{DAY}/a.csv", orders(2)).parent
        after_gates(lambda: project.write(f"out/{DAY}/b.csv", orders(2, start=5)))
        assert publish(asset.contract, DAY, source=folder).rows == 2
        assert asset.ids() == [0, 1]

    def test_an_input_that_is_rewritten_before_the_commit_stops_the_publish(
        self, stored_asset: MakeAsset, project: Project, after_gates: AfterGates
    ) -> None:
        asset = stored_asset(dependencies=[ORDERS])
        project.land(orders(2))
        after_gates(lambda: project.land(orders(3), version="v2"))
        with pytest.raises(InputChangedError, match="'orders'"):
            publish(asset.contract, DAY)
        assert (asset.kinds(), asset.stored()) == (["staged", "failed"], set())
        assert publish(asset.contract, DAY).status == "published"
        assert asset.ids() == [0, 1, 2]

    def test_the_slower_of_two_writers_gets_a_conflict_but_not_on_another_partition(
        self, stored_asset: MakeAsset, after_gates: AfterGates
    ) -> None:
        asset, winners = stored_asset(), []
        after_gates(lambda: asset.publish(orders(1, start=9), NEXT_DAY))
        winners.append(asset.publish(orders(1)))
        after_gates(lambda: winners.append(asset.publish(orders(1, start=2))))
        with pytest.raises(ConflictError, match=f"started from {winners[0].version}"):
            asset.publish(orders(1, start=3))
        assert (asset.ids(), asset.ids(NEXT_DAY)) == ([2], [9])
        assert asset.stored() == {each.version for each in winners}

    def test_a_commit_whose_reply_is_lost_under_a_later_publish_succeeds(
        self, stored_asset: MakeAsset, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        asset, later = stored_asset(), []
        store = type(asset.open()[0].store)
        commit = store.commit

        def lose_the_reply(self: Any, entry: Entry, guard: Guard) -> None:
            commit(self, entry, guard)
            monkeypatch.setattr(store, "commit", commit)
            later.append(asset.publish(orders(1, start=5)))
            raise StoreError("The connection was reset.")

        monkeypatch.setattr(store, "commit", lose_the_reply)
        first = asset.publish(orders(1))
        assert first.status == "published"
        assert asset.ids() == [5]
        assert asset.stored() == {first.version, later[0].version}

    def test_an_allowed_empty_rerun_empties_its_partition_alone(self, stored_asset: MakeAsset) -> None:
        asset = stored_asset(asset={"allow_empty": True})
        asset.publish(orders(10))
        asset.publish(orders(1, start=20), NEXT_DAY)
        assert asset.publish(pa.Table.from_pylist(orders(1)).slice(0, 0)).status == "published"
        assert (asset.ids(), asset.ids(NEXT_DAY)) == ([], [20])

    def test_quarantined_rows_are_kept_apart_with_the_gate_that_they_failed(self, stored_asset: MakeAsset) -> None:
        gate = {"name": "small", "expression": "violation_count(amount < 13) = 0", "on_failure": "quarantine"}
        asset = stored_asset(gate | {"max_share": 0.3}, "row_count = 3")
        outcome = asset.publish(orders(4))
        assert (outcome.status, outcome.rows, outcome.quarantined) == ("published", 3, 1)
        assert asset.ids() == [0, 1, 2]
        aside = _printed(asset.cli("read", "-p", DAY, "--quarantined"))
        assert [(row["id"], row["_failed_gates"]) for row in aside] == [("3", "small")]

    def test_a_column_of_nothing_but_nulls_takes_its_declared_type(self, stored_asset: MakeAsset) -> None:
        asset = stored_asset(asset={"columns": {"id": "BIGINT", "Note": "VARCHAR", "paid": "DATE"}})
        outcome = asset.publish([{"id": 1, "note": None, "paid": None}])
        assert (outcome.status, [each.name for each in outcome.checks if each.failed]) == ("published", [])
        assert asset.publish([{"id": 2, "note": "late", "paid": date(2025, 9, 14)}], NEXT_DAY).status == "published"
        assert (asset.ids(), asset.ids(NEXT_DAY)) == ([1], [2])

    def test_plain_values_read_back_exactly_for_both_kinds_of_reader(self, stored_asset: MakeAsset) -> None:
        asset, moment = stored_asset(), datetime(2025, 9, 13, 23, 59, 59, 999_999)
        row = {"id": 2**63 - 1, "real": 0.1 + 0.2, "exact": Decimal("12345678901234567890.123456789"), "at": moment}
        row |= {"text": "'ä\\😀\" %s " * 100, "empty": "", "bytes": b"\0\xff"}
        rows = [dict.fromkeys(row) | {"id": 0}, row]
        asset.publish(rows)
        for found in (read(asset.contract, DAY).table.to_pylist(), asset.backend.outside(asset.contract, DAY)):
            assert [{name: each[name] for name in row} for each in sorted(found, key=lambda each: each["id"])] == rows

    def test_rollback_restores_the_rows_and_never_a_rejected_version(self, stored_asset: MakeAsset) -> None:
        asset = stored_asset("row_count < 3")
        first, second, rejected = (asset.publish(orders(count, start=10 * count)) for count in (1, 2, 3))
        refused = asset.cli("rollback", "-p", DAY, "--to", rejected.version)
        assert (refused.code, "never live" in refused.err) == (1, True)
        done = asset.cli("rollback", "-p", DAY, "--json").json
        assert (done["status"], done["version"], done["replaced"]) == ("rolled_back", first.version, second.version)
        assert asset.ids() == [10]
        assert asset.cli("rollback", "-p", DAY, "--to", second.version).code == 0
        assert asset.ids() == [20, 21]

    def test_gc_spares_a_staged_write_and_an_old_version_that_was_just_replaced(
        self, stored_asset: MakeAsset, after_gates: AfterGates
    ) -> None:
        asset = stored_asset()
        runs: list[Any] = []
        oldest = asset.publish(orders(1), shift=timedelta(days=-40))
        old = asset.publish(orders(2), shift=timedelta(days=-30))
        after_gates(lambda: runs.extend(asset.cli("gc", "--json", *more).json for more in (["--dry-run"], [])))
        new = asset.publish(orders(3))
        assert [[each["version"] for each in run["collected"]] for run in runs] == [[oldest.version]] * 2
        assert asset.cli("gc", "--json").json["collected"] == []
        assert asset.stored() == {old.version, new.version}
        assert asset.cli("gc", "--retention", "0s").code == 0
        assert (asset.stored(), asset.ids()) == ({new.version}, [0, 1, 2])
        assert "gc collected it" in asset.cli("rollback", "-p", DAY).err

    def test_diff_reports_schema_counts_and_rows_without_sensitive_values(self, stored_asset: MakeAsset) -> None:
        asset = stored_asset("duplicate_count(id) = 0", "sum(amount) > 0", asset={"sensitive": ["email"]})

        def rows(*values: tuple[Any, ...], **more: str) -> list[dict[str, Any]]:
            return [{"id": id, "amount": amount, "email": f"{name}@example.org", **more} for id, amount, name in values]

        asset.publish(rows((1, 1, "a"), (2, 2, "b"), (3, 3, "c"), (4, None, "d"), (None, 5, "e")))
        asset.publish(rows((2, 2, "b"), (3, 3, "x"), (4, 40, "d"), (None, 5, "e"), (6, 6, "f"), note="new"))
        result = asset.cli("diff", "-p", DAY, "--json")
        found = result.json
        assert (found["before"]["role"], found["after"]["role"], found["key"]) == ("replaced", "live", ["id"])
        assert found["columns"] == {"note": {"before": None, "after": "VARCHAR"}}
        assert found["metrics"]["g1"] == {"before": 11, "after": 56}
        assert found["rows"] == {"added": 1, "removed": 1, "changed": 2, "unchanged": 2}
        assert found["changed_columns"] == {"amount": 1, "email": 1}
        samples = {each["key"]["id"]: each for each in found["samples"]}
        assert {id: each["change"] for id, each in samples.items()} == {
            1: "removed",
            3: "changed",
            4: "changed",
            6: "added",
        }
        assert (samples[4]["before"], samples[4]["after"]) == ({"amount": None}, {"amount": 40})
        assert "example.org" not in result.out

    def test_adopt_takes_every_partition_in_and_seeds_the_baselines(
        self, stored_asset: MakeAsset, project: Project
    ) -> None:
        asset = stored_asset("within_band(row_count, 'recent', 0.2)", "duplicate_count(id) = 0")
        days = {"2025-09-10": orders(2), "2025-09-11": orders(2), "2025-09-12": orders(1) * 2}
        for day, rows in days.items():
            project.write(f"old/dt={day}/part.csv", rows)
        result = asset.cli("adopt", "--from", project.root / "old", "--json")
        assert [(each["partition"], each["status"]) for each in result.lines] == [(day, "adopted") for day in days]
        assert (asset.ids("2025-09-12"), status(asset.contract, "2025-09-12").state) == ([0, 0], "warning")
        assert asset.publish(orders(5)).checks[0].status == "BLOCK"
        again = asset.cli("adopt", "--from", project.root / "old", "--json")
        assert {each["status"] for each in again.lines} == {"skipped"}

    def test_a_restatement_is_rejected_replayed_waived_promoted_and_held(
        self, project: Project, stored_asset: MakeAsset
    ) -> None:
        asset = stored_asset("row_count < 4", dependencies=[ORDERS])
        project.land(orders(2))
        assert asset.cli("publish", "-p", DAY).code == 0
        project.land(orders(3), version="v2")
        assert asset.cli("recompute", "--json").json["status"] == "published"
        project.land(orders(5), version="v3")
        assert asset.cli("recompute", "--json").json["status"] == "blocked"

        looser = project.contract("row_count < 9", dependencies=[ORDERS], asset={"store": asset.backend.store("daily")})
        assert looser.asset.store == asset.contract.asset.store
        replayed = asset.cli("replay", "--json").json["versions"]
        assert [(each["role"], each["flipped"]) for each in replayed] == [
            *(("replaced", False), ("live", False), ("rejected", True))
        ]

        assert (asset.cli("promote", "-p", DAY).code, asset.ids()) == (1, [0, 1, 2])
        asset.cli("waive", "--gate", "g0", "--reason", "a sale", "--until", "1d")
        assert (asset.cli("promote", "-p", DAY).code, asset.ids()) == (0, [0, 1, 2, 3, 4])
        asset.cli("hold", "-p", DAY, "--reason", "disputed")
        assert status(asset.contract, DAY).state == "unavailable"
        actions = asset.cli("incident", "-p", DAY, "--json").json["actions"]
        assert [each["kind"] for each in actions] == ["published", "waiver", "promoted", "hold"]
