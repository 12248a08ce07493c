"""`rollback`, `gc`, `diff` and `adopt` on every store."""

from datetime import timedelta

from airflow_readiness_provider import status
from tests.support.project import DAY, orders


def test_rollback_restores_the_rows_and_never_a_rejected_version(stored_asset):
    asset = stored_asset("row_count < 3")
    first, second, rejected = (asset.publish(orders(count, start=10 * count)) for count in (1, 2, 3))
    refused = asset.cli("rollback", "-p", DAY, "--to", rejected.version)
    assert (refused.code, "never live" in refused.err) == (1, True)
    done = asset.cli("rollback", "-p", DAY, "--json").json
    assert (done["status"], done["version"], done["replaced"]) == ("rolled_back", first.version, second.version)
    assert asset.ids() == [10]
    assert asset.cli("rollback", "-p", DAY, "--to", second.version).code == 0
    assert asset.ids() == [20, 21]


def test_gc_spares_a_staged_write_and_an_old_version_that_was_just_replaced(stored_asset, after_gates):
    asset, runs = stored_asset(), []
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


def test_diff_reports_schema_counts_and_rows_without_sensitive_values(stored_asset):
    asset = stored_asset("duplicate_count(id) = 0", "sum(amount) > 0", asset={"sensitive": ["email"]})

    def rows(*values, **more):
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


def test_adopt_takes_every_partition_in_and_seeds_the_baselines(stored_asset, project):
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
