"""Which partitions gates learn from, what marks make of that, and what the ledger keeps."""

import pyarrow.parquet as pq
import pytest

from airflow_readiness_provider import publish
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.assets.details import history
from airflow_readiness_provider.errors import ContractError
from tests.support.gating import publish_rows
from tests.support.learning import day, orders
from tests.support.project import cli

VOLUME = "within_band(row_count, 'auto')"


def sized(contract, key, rows):
    return publish_rows(contract, key, id=list(range(rows))).checks[0]


def mark(contract, key, kind):
    assert cli("mark", contract.file, "-p", key, "--as", kind, "--reason", "known").code == 0


def test_a_band_is_learned_from_seven_partitions(project):
    contract = project.contract(VOLUME)
    assert [sized(contract, day(n), 100).status for n in range(8)] == ["SKIPPED"] * 7 + ["PASS"]
    result = sized(contract, day(8), 50)
    assert (result.status, result.value, result.band) == ("BLOCK", 50, (90, 110))
    assert result.describe() == "g0 found 50, expected row_count between 90 and 110 (usually 100)"


@pytest.mark.parametrize("gate", [VOLUME, "anomaly_count() = 0", "within_band(row_count, 'recent', 0.2)"])
def test_a_blocked_change_can_be_accepted(project, gate):
    contract = project.contract(gate)
    for number in range(7):
        sized(contract, day(number), 100)
    assert sized(contract, day(7), 300).failed
    mark(contract, day(7), "new-normal")
    assert [sized(contract, day(number), 300).status for number in (7, 8, 9)] == ["PASS"] * 3
    assert sized(contract, day(10), 100).failed


@pytest.mark.parametrize("gate", [VOLUME, "within_band(row_count, 'recent', 0.2)"])
def test_a_long_incident_is_not_learned_once_it_is_marked(project, gate):
    contract = project.contract(soft=[gate])
    for number in range(13):
        sized(contract, day(number), 100 if number < 8 else 10)
    assert not sized(contract, day(13), 10).failed
    mark(contract, f"{day(8)}..{day(12)}", "incident")
    assert sized(contract, day(13), 10).failed


def test_new_normals_move_a_fixed_bands_history_in_turn(project):
    contract = project.contract("within_band(row_count, 'weekday', 0.2)")
    for number in (0, 1, 2, 7, 8, 9, 14, 15, 16):
        sized(contract, day(number), (100, 100, 40)[number % 7])
    for number, rows in ((21, 200), (22, 600)):
        assert sized(contract, day(number), rows).failed
        mark(contract, day(number), "new-normal")
    assert sized(contract, day(23), 240).expected == "within 20% of the usual 240"


def test_a_new_normal_outlasts_the_collection_of_its_blocked_version(project):
    contract = project.contract("anomaly_count(country, amount) = 0")

    def checked(number, **changed):
        return publish(contract, day(number), frame=orders(number, 200, **changed)).checks[0].status

    changed = {"country": "if(i % 5 = 0, 'BR', {})", "amount": "{} * 100"}
    assert [checked(number) for number in range(7)] + [checked(7, **changed)] == ["SKIPPED"] * 7 + ["BLOCK"]
    mark(contract, day(7), "new-normal")
    assert checked(7, **changed) == "PASS"
    assert cli("gc", contract.file, "--retention", "0s").code == 0
    assert [checked(8, **changed), checked(9, country=changed["country"])] == ["PASS", "BLOCK"]


@pytest.mark.parametrize("gate", [VOLUME, "within_band(row_count, 'recent', 0.2)"])
def test_without_a_grain_each_version_has_its_own_mark(project, gate):
    contract = project.contract(soft=[gate], asset={"partitioning": "none"})
    for rows in [100] * 7 + [300]:
        sized(contract, "all", rows)
    mark(contract, "all", "new-normal")
    for _ in range(5):
        assert sized(contract, "all", 20).failed
        mark(contract, "all", "incident")
    assert sized(contract, "all", 300).status == "PASS"


def test_a_day_of_the_calendar_learns_from_its_own_kind_alone(project):
    sales = [day(number) for number in range(7, 16)]
    contract = project.contract(VOLUME, asset={"calendar": {"sale": sales}})
    found = [sized(contract, day(n), 900 if day(n) in sales else 100).status for n in range(15)]
    assert found == ["SKIPPED"] * 14 + ["PASS"]
    assert [sized(contract, day(15), 100).status, sized(contract, day(16), 900).status] == ["BLOCK", "BLOCK"]


@pytest.mark.parametrize(
    ("grain", "keys"),
    [
        ("day", [f"2025-{month:02}-01" for month in range(1, 10)]),
        ("month", [f"2025-{month:02}" for month in range(1, 10)]),
        ("hour", [f"2025-01-01T{hour:02}" for hour in range(9)]),
        ("none", ["all"] * 9),
    ],
)
def test_every_grain_learns_and_accepts(project, grain, keys):
    contract = project.contract(VOLUME, asset={"partitioning": grain})
    assert [sized(contract, key, 100).status for key in keys[:8]] == ["SKIPPED"] * 7 + ["PASS"]
    assert sized(contract, keys[8], 300).failed
    mark(contract, keys[8], "new-normal")
    assert sized(contract, keys[8], 300).status == "PASS"


def test_a_gate_added_later_is_replayed_over_adopted_history_and_learns_from_its_rows(project):
    for number in range(10):
        path = project.write(f"old/dt={day(number)}/part.parquet", b"")
        pq.write_table(orders(number, 300, country="if(i % 10 = 0, null, {})" if number == 8 else "{}"), path)
    assert cli("adopt", project.contract().file, "--from", project.root / "old/dt={partition}").code == 0

    contract = project.contract("anomaly_count(country, amount) = 0", "within_band(sum(amount), 'auto')")
    replayed = cli("replay", contract.file, "--json").lines
    assert [each["partition"] for each in replayed if each["flipped"]] == [day(8)]
    assert "10% of `country` is NULL" in " ".join(cli("replay", contract.file, "-p", day(8)).out.split())
    outcome = publish(contract, day(10), frame=orders(10, 300, amount="{} * 100"))
    assert [each.status for each in outcome.checks] == ["BLOCK", "BLOCK"]


def test_values_of_rows_stay_with_the_version_and_hide_once_their_column_is_sensitive(project):
    gates = ("anomaly_count(country, amount) = 0", "within_band(max(amount), 'auto')")
    contract = project.contract(*gates)
    for number in range(7):
        publish(contract, day(number), frame=orders(number, 300))
    odd = orders(7, 300, country="if(i % 10 = 0, 'Atlantis', {})", amount="if(i = 0, 987654, {})")
    assert publish(contract, day(7), frame=odd).status == "blocked"

    def shown(loaded):
        context = open_asset(loaded)
        partition = context.partition(day(7))
        return [each.model_dump_json() for each in (context.log(partition).head(), history(context, partition)[-1])]

    in_ledger, with_details = shown(contract)
    hidden = shown(project.contract(*gates, asset={"sensitive": ["country", "amount"]}))[1]
    assert "10% of `country` is a value never seen before" in in_ledger
    assert all(each in with_details for each in ("Atlantis", "987,654", "JP"))
    assert not any(each in in_ledger + hidden for each in ("Atlantis", "987,654", "987654", "JP"))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("anomaly_count() >= 0", "cannot fail"),
        ("anomaly_count() + row_count = 0", "stands alone"),
        ("within_band(anomaly_count(), 'auto')", "stands alone"),
        ("anomaly_count(a + 1) = 0", "column"),
        ("within_band(row_count, 'auto', 0.2)", "learns its own width"),
    ],
)
def test_a_misuse_is_refused_at_load(project, expression, words):
    with pytest.raises(ContractError, match=words):
        project.contract(expression)
