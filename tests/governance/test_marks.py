"""`readiness mark`: one mark a partition, shown wherever decisions are. tests/gates has what gates make of marks."""

import pytest

from airflow_readiness_provider import publish, status
from airflow_readiness_provider.api import open_asset
from airflow_readiness_provider.governance import marks
from tests.support.project import DAY, ORDERS, cli, orders


@pytest.fixture
def contract(project):
    return project.contract("row_count < 50", "within_band(row_count, 'recent', 0.2)", dependencies=[ORDERS])


def mark(contract, keys, kind, *more, reason="the till was down"):
    return cli("mark", contract.file, "-p", keys, "--as", kind, "--reason", reason, *more)


def marked(contract):
    return [(each.partition[-2:], each.kind) for each in open_asset(contract).asset_log.state().marks]


def build(project, contract, key, rows):
    project.land(orders(rows), key, version=f"v{rows}")
    return publish(contract, key)


def test_a_later_mark_replaces_an_earlier_one_and_all_stay_in_the_report(project, contract):
    version = build(project, contract, DAY, 5).version
    assert [each["kind"] for each in mark(contract, "2025-09-12..2025-09-14", "incident", "--json").lines] == 3 * [
        "incident"
    ]
    accepted = mark(contract, DAY, "new-normal", "--json", reason="a new shop").json
    assert (accepted["entry"], accepted["version"], accepted["next_command"]) == (2, version, None)
    assert marked(contract) == [("12", "incident"), ("13", "new_normal"), ("14", "incident")]

    assert (status(contract, DAY).state, status(contract, DAY).mark.reason) == ("normal", "a new shop")
    assert cli("history", contract.file, "-p", DAY, "--json").json["mark"]["kind"] == "new_normal"
    for command in ("status", "history"):
        assert f"{DAY} was marked as the new normal" in cli(command, contract.file, "-p", DAY).out

    removed = mark(contract, "2025-09-13..2025-09-20", "unmarked", "--json", reason="a mistake").lines
    assert [each["partition"] for each in removed] == [DAY, "2025-09-14"]
    assert marked(contract) == [("12", "incident")]
    report = cli("incident", contract.file, "-p", DAY, "--json").json
    assert [(each["detail"], each["version"]) for each in report["actions"]] == [
        ("incident: the till was down", None),
        ("new normal: a new shop", version),
        ("unmarked: a mistake", None),
    ]


def test_a_blocked_version_can_be_the_new_normal_and_the_output_says_what_is_left(project, contract):
    for day in (10, 11, 12):
        build(project, contract, f"2025-09-{day}", 5)
    assert build(project, contract, DAY, 60).status == "blocked"
    assert "It also failed g0, which no mark changes" in mark(contract, DAY, "new-normal").out
    blocked = build(project, contract, DAY, 20)
    result = mark(contract, DAY, "new-normal")
    assert f"version {blocked.version} is the new normal" in result.out
    assert "until it is published again" in result.out
    assert f"readiness publish {contract.file} -p {DAY}" in result.out
    assert status(contract, DAY).mark.entry == 4


def test_only_the_latest_partitions_keep_their_marks(contract, monkeypatch):
    monkeypatch.setattr(marks, "MAX_MARKS", 3)
    for keys in ("2025-09-15", "2025-09-11..2025-09-12", "2025-09-13"):
        mark(contract, keys, "incident")
    assert "all later than 2025-09-01" in mark(contract, "2025-09-01", "incident").err
    assert "limit of 3" in mark(contract, "2025-10-01..2025-10-04", "incident").err
    assert [key for key, _ in marked(contract)] == ["12", "13", "15"]


@pytest.mark.parametrize(
    ("keys", "kind", "reason", "message"),
    [
        (DAY, "new-normal", "why", "nothing to accept"),
        (f"{DAY}..2025-09-14", "new-normal", "why", "begins at one partition"),
        (DAY, "unmarked", "why", "There is no such mark"),
        (DAY, "incident", " ", "The reason is empty"),
        (DAY, "odd", "why", "new-normal"),
    ],
)
def test_bad_input_records_nothing(contract, keys, kind, reason, message):
    result = mark(contract, keys, kind, reason=reason)
    assert (result.code, open_asset(contract).asset_log.head()) == (2, None)
    assert message in result.err


def test_a_mark_that_no_gate_reads_is_pointed_out(project):
    assert "no gate of this contract uses history" in mark(project.contract(), DAY, "incident").out
