import random

from airflow_readiness_provider import publish
from tests.support.gating import publish_rows, statuses
from tests.support.project import ORDERS, orders


def totals(contract, by_day):
    """Publish one row for each day of June 2025, and give each day's first check."""
    return [publish_rows(contract, f"2025-06-{day:02}", x=[x]).checks[0] for day, x in by_day]


def test_a_band_is_skipped_and_outside_the_score_until_it_has_three_partitions(project):
    contract = project.contract("within_band(sum(x), 'recent', 0.1)", "min(x) > 0")
    outcomes = [publish_rows(contract, f"2025-06-0{day}", x=[5]) for day in range(1, 5)]
    assert [each.checks[0].status for each in outcomes] == ["SKIPPED"] * 3 + ["PASS"]
    assert outcomes[0].score == 1


def test_a_band_around_a_negative_baseline_includes_its_ends(project):
    contract = project.contract("within_band(sum(x), 'recent', 0.1)")
    checks = totals(contract, [(1, -100), (2, -100), (3, -100), (4, -110), (4, -90), (4, -111)])
    assert [each.status for each in checks[3:]] == ["PASS", "PASS", "BLOCK"]
    assert checks[-1].band == (-110, -90)


def test_a_rejected_run_is_no_baseline(project):
    contract = project.contract("within_band(sum(x), 'recent', 0.02)")
    checks = totals(contract, [(1, 1000), (2, 1000), (3, 1000), (4, 100), (5, 100), (6, 100), (7, 1010)])
    assert [each.status for each in checks[3:]] == ["BLOCK"] * 3 + ["PASS"]


def test_the_baseline_is_the_median_of_the_four_latest_earlier_same_weekdays(project):
    contract = project.contract(soft=["within_band(sum(x), 'weekday', 0.5)"])
    publish_rows(contract, "2025-05-26", x=[9000])
    publish_rows(contract, "2025-07-07", x=[9000])
    checks = totals(contract, [(2, 10), (9, 20), (16, 30), (23, 45), (29, 9000), (30, 25)])
    assert checks[-1].expected == "within 50% of the usual 25"


def test_a_degraded_partition_is_no_baseline(project):
    late = ORDERS | {"on_late": "previous", "max_age": "1d"}
    contract = project.contract("within_band(row_count, 'recent', 0.1)", dependencies=[late])
    for day in (1, 2, 4):
        project.land(orders(3), f"2025-06-0{day}")
    outcomes = [publish(contract, f"2025-06-0{day}", past_deadline=True) for day in (1, 2, 3, 4)]
    assert outcomes[2].degraded
    assert "2 of the 3" in outcomes[3].checks[0].actual


def test_a_kind_of_day_is_compared_with_its_own_kind_only(project):
    calendar = {"promotion": [f"2025-06-{day:02}" for day in (2, 3, 4, 8)]}
    contract = project.contract("within_band(sum(x), 'recent', 0.1)", asset={"calendar": calendar})
    checks = totals(
        contract, [(1, 10), (2, 500), (3, 500), (4, 500), (5, 10), (6, 10), (7, 10), (8, 10), (8, 510), (9, 10)]
    )
    assert [each.status for each in checks] == ["SKIPPED"] * 6 + ["PASS", "BLOCK", "PASS", "PASS"]


def test_an_asset_without_a_grain_is_compared_with_its_earlier_versions(project):
    contract = project.contract("within_band(sum(x), 'recent', 0.1)", asset={"partitioning": "none"})
    assert [publish_rows(contract, "all", x=[x]).status for x in (10, 10, 10, 1, 10)][3:] == ["blocked", "published"]


def test_a_distribution_shift_is_found_from_the_ledger_alone(project):
    contract = project.contract(soft=["distribution_shift(price) < 0.1", "distribution_shift(kind) < 0.1"])
    draw = random.Random(7)

    def day(key, scale=1, kinds="aaabbc"):
        rows = range(2000)
        return publish_rows(
            contract, key, price=[draw.gauss(50, 10) * scale for _ in rows], kind=[draw.choice(kinds) * 9 for _ in rows]
        )

    assert [statuses(day(f"2025-06-0{number}")) for number in (1, 2, 3)] == [["SKIPPED"] * 2] * 3
    for file in project.root.glob("warehouse/daily/data/**/*.parquet"):
        file.unlink()
    assert statuses(day("2025-06-04")) == ["PASS", "PASS"]
    assert statuses(day("2025-06-04", scale=1.2)) == ["WARN", "PASS"]
    assert statuses(day("2025-06-04", kinds="aaabbz")) == ["PASS", "WARN"]
    assert not any("aaaaaaaaa" in file.read_text() for file in project.root.glob("warehouse/daily/ledger/*/*.json"))
