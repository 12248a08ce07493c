import pyarrow as pa

from airflow_readiness_provider import publish
from tests.support.gating import publish_rows
from tests.support.project import DAY, cli


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_flights_contract_catches_all_eight_kinds_without_touching_the_store(flights, tmp_path):
    publish(flights, "2013-02-07")
    before = files_of(tmp_path)
    result = cli(
        "drill",
        flights.file,
        "-p",
        "2013-02-07",
        "--json",
        *(f"--column={each}" for each in ("origin", "distance", "time_hour")),
    )
    report = result.json
    assert (result.code, [each["caught"] for each in report["faults"]]) == (0, [True] * 8)
    assert (report["precision"], report["recall"], report["f1"]) == (None, None, None)
    assert files_of(tmp_path) == before


def test_a_weak_contract_is_told_what_it_misses_and_how_it_scores(project):
    watching = {"name": "watching", "expression": "max(amount) < 1000", "on_failure": "observe"}
    contract = project.contract(
        "null_count(id) = 0", "duplicate_count(id) = 0", "min(amount) > 0", watching, soft=["row_count > 999"]
    )
    publish_rows(contract, id=list(range(200)), amount=[20] * 200)
    result = cli("drill", contract.file, "-p", DAY, "--json", "--expect", "g1", "--expect", "g2")
    report, faults = result.json, {each["fault"]: each for each in result.json["faults"]}

    assert (result.code, report["missed"]) == (1, ["lost_rows", "unit_change"])
    assert (faults["nulls"]["missed_columns"], faults["unknown_category"]["caught"]) == (["amount"], None)
    assert (report["never_tripped"], report["untestable"]) == (["g2"], ["s0"])
    assert (report["precision"], report["recall"], report["f1"]) == (1 / 3, 0.5, 0.4)


def test_a_drill_needs_a_live_partition_and_known_names(project):
    contract = project.contract()
    assert cli("drill", contract.file, "-p", DAY).code == 1
    publish_rows(contract, id=[1])
    assert "Did you mean 'nulls'" in cli("drill", contract.file, "-p", DAY, "--fault", "null").err


def test_audit_names_noisy_blind_and_ownerless_gates(project):
    owned = [{"expression": each, "owner": "risk"} for each in ("row_count > 9", "max(gone) > 0", "max(id) > 1")]
    contract = project.contract(soft=[*owned, "min(id) > 0"])
    assert cli("audit", contract.file, "--json").json["gates_share"] is None
    for day in (1, 2, 3):
        publish_rows(contract, f"2025-09-0{day}", id=[day])
    report = cli("audit", contract.file, "--json").json
    assert (report["runs"], report["always_fire"], report["never_compare"], report["no_owner"]) == (
        3,
        ["s0"],
        ["s1"],
        ["s3"],
    )
    assert 0 < report["gates_share"] < 1


def test_a_fault_that_would_change_nothing_is_not_tried(project):
    contract = project.contract("null_count(id) = 0")
    publish_rows(contract, id=[1, 2], free=[0.0, 0.0], empty=pa.array([None, None], pa.int64()))
    found = {
        each["fault"]: each["missed_columns"]
        for each in cli("drill", contract.file, "-p", DAY, "--json").json["faults"]
    }
    assert (found["nulls"], found["unit_change"]) == (["free"], ["id"])
