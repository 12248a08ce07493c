"""Waivers, holds, feedback, rule versions, replay and the incident report."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_readiness_provider import Contract, check, publish, read, status
from airflow_readiness_provider.errors import FrozenError
from airflow_readiness_provider.governance.decisions import waive
from airflow_readiness_provider.partitioning.durations import parse_end
from airflow_readiness_provider.recovery.promote import promote
from tests.support.project import DAY, ORDERS, cli, orders


def test_a_month_end_waiver_expires(project, world):
    contract = project.contract("row_count < 5", "null_count(id) = 0", dependencies=[ORDERS])
    days = {key: contract.asset.partitioning.parse(key) for key in ("2025-09-28", "2025-09-29", "2025-09-30")}
    for key in days:
        project.land(orders(9), key)
    world.now = datetime(2025, 9, 30, 6, tzinfo=UTC)

    def promoted(key):
        return [each.status for each in promote(world.open(contract), [days[key]])]

    assert (world.publish(contract, "2025-09-28").status, promoted("2025-09-28")) == ("blocked", ["refused"])
    waive(world.open(contract), "g0", "month-end volume", parse_end("2025-09-30", world.now, UTC))
    assert promoted("2025-09-28") == ["promoted"]
    outcome = world.publish(contract, "2025-09-29")
    assert (outcome.status, outcome.checks[0].status, outcome.checks[0].action) == ("published", "BLOCK", "waived")
    found = world.status(contract, "2025-09-29")
    assert (found.state, [each.gate for each in found.waivers]) == ("warning", ["g0"])
    assert "month-end volume" in found.message
    assert world.publish(contract, "2025-09-30", shadow="always").status == "shadow"

    world.wait(hours=18)
    assert promoted("2025-09-30") == ["refused"]
    assert (world.publish(contract, "2025-09-30").status, promoted("2025-09-30")) == ("blocked", ["refused"])
    assert world.status(contract, "2025-09-30").waivers == ()


def test_a_waiver_covers_only_its_gate_and_partitions_and_can_be_revoked(project):
    contract = project.contract("row_count < 5", "null_count(id) = 0", dependencies=[ORDERS])
    waiver = ["waive", contract.file, "--gate", "g0", "--reason", "sale", "-p", f"2025-09-12..{DAY}", "--until"]
    assert cli(*waiver, "2d").code == 0
    project.land(orders(9), "2025-09-11")
    project.land([*orders(9), {"id": None, "amount": 1}], "2025-09-12")
    project.land(orders(9))
    outcomes = cli("publish", contract.file, "-p", f"2025-09-11..{DAY}", "--json").lines
    assert [each["status"] for each in outcomes] == ["blocked", "blocked", "published"]
    assert "has passed" in cli(*waiver, "2020-01-01").err
    assert publish(contract, DAY).status == "blocked"


@pytest.mark.parametrize(
    ("gate", "reason", "until", "told"),
    [
        ("g00", "x", "1d", "Did you mean 'g0'"),
        ("asset.partition_column", "x", "1d", "no gate"),
        ("g0", " ", "1d", "reason is empty"),
        ("g0", "x" * 3000, "1d", "limit of 2,000"),
        ("g0", "x", "30/09/2025", "Write 2025-09-30"),
    ],
    ids=["typo", "partition column", "no reason", "long reason", "no end"],
)
def test_a_bad_waiver_is_refused_and_not_recorded(project, gate, reason, until, told):
    contract = project.contract()
    result = cli("waive", contract.file, "--gate", gate, "--reason", reason, "--until", until)
    assert (result.code, told in result.err, (project.root / "warehouse").exists()) == (2, True, False)


@pytest.fixture
def pair(project):
    daily = project.contract(dependencies=[ORDERS], fallback={"max_age": "2d"}, asset={"consumers": ["finance"]})
    for key, count in (("2025-09-12", 2), (DAY, 3)):
        project.land(orders(count), key)
        publish(daily, key)
    reads = [{"name": "daily", "contract": "daily.yaml"}]
    return daily, project.contract(name="report", dependencies=reads, asset={"consumers": ["board"]})


def test_a_withdrawn_partition_is_not_served_and_downstream_waits(pair):
    daily, report = pair
    cli("hold", daily.file, "-p", DAY, "--reason", "disputed refunds")
    served = read(daily, DAY)
    assert (served.status.state, served.table.num_rows) == ("degraded", 2)
    assert "disputed refunds" in served.status.message and "disputed refunds" in check(report, DAY).describe()
    assert (check(report, DAY).verdict, check(report, "2025-09-12").verdict) == ("BLOCK", "PASS")

    assert cli("release", daily.file, "--reason", "wrong hold").code == 2
    assert cli("release", daily.file, "-p", DAY, "--reason", "settled").code == 0
    assert (status(daily, DAY).state, check(report, DAY).verdict) == ("normal", "PASS")


def test_a_frozen_asset_is_served_and_takes_only_shadows_and_rollbacks(pair):
    daily, report = pair
    publish(daily, DAY)
    cli("hold", daily.file, "--reason", "audit")
    assert (status(daily, DAY).state, status(daily, DAY).hold.reason) == ("warning", "audit")
    assert check(report, DAY).verdict == "BLOCK"
    with pytest.raises(FrozenError, match="audit"):
        publish(daily, DAY)
    assert cli("rollback", daily.file, "-p", DAY).code == 0
    assert publish(daily, DAY, shadow=True).status == "shadow"
    assert cli("promote", daily.file, "-p", DAY).code == 1
    cli("release", daily.file, "--reason", "done")
    assert cli("promote", daily.file, "-p", DAY).code == 0


def test_feedback_and_its_ruling_are_recorded_and_change_no_outcome(pair):
    daily, _ = pair
    doubt = ["--column", "amount", "--reason", "too low", "--reference", "trace 81"]
    given = cli("feedback", daily.file, "-p", DAY, *doubt, "--json").json
    assert cli("feedback", daily.file, "--id", given["id"], "--ruling", "confirmed", "--reason", "cents").code == 0
    found = cli("feedback", daily.file, "--json").json
    assert (found["column"], found["reference"], found["ruling"]) == ("amount", "trace 81", "confirmed")
    assert (found["reason"], found["ruled"]["reason"]) == ("too low", "cents")
    assert cli("feedback", daily.file, "--id", given["id"], "--ruling", "dismissed", "--reason", "x").code == 2
    assert (status(daily, DAY).state, publish(daily, DAY).status) == ("normal", "published")


def test_a_loosened_threshold_is_replayed_over_the_flights(flights):
    path, days = Path(flights.file), "2013-02-11..2013-02-13"
    cli("publish", path, "-p", days, "--past-deadline")
    revision = "quality_gates:\n  revision: {reason: gusts are real, approver: head of data}\n"
    path.write_text(path.read_text().replace("<= 200", "<= 2000").replace("quality_gates:\n", revision))
    stored = {each: each.stat().st_mtime_ns for each in path.with_name("warehouse").rglob("*")}

    found = cli("replay", path, "--json").lines
    assert [each["partition"] for each in found if each["flipped"]] == ["2013-02-12"]
    (version,) = found[1]["versions"]
    assert (version["role"], version["before"], version["after"]) == ("rejected", "blocked", "passed")
    assert [(each["name"], each["after"]) for each in version["changes"]] == [("plausible_wind", "PASS")]
    assert version["not_replayed"] == []
    assert {each: each.stat().st_mtime_ns for each in path.with_name("warehouse").rglob("*")} == stored

    assert publish(path, "2013-02-12").status == "published"
    first, second = cli("rules", path, "--json").lines
    assert (first["version"], second["version"]) == (flights.rule_version, Contract.load(path).rule_version)
    assert (first["replaced_at"], second["revision"]["approver"]) == (second["first_used"], "head of data")
    (change,) = second["changes"]
    assert "<= 200)" in change and "<= 2000)" in change


def test_replay_tries_a_quarantine_without_moving_rows_and_names_gates_it_cannot_run(project):
    reconciled = "row_count + quarantined_count = orders.row_count"
    project.land(orders(10))
    publish(project.contract("max(amount) < 19", reconciled, dependencies=[ORDERS]), DAY)
    sifting = {"expression": "violation_count(amount < 19) = 0", "on_failure": "quarantine", "max_share": 0.2}
    contract = project.contract("max(amount) < 19", reconciled, sifting, dependencies=[ORDERS])
    (version,) = cli("replay", contract.file, "--json").json["versions"]
    assert (version["before"], version["after"], version["not_replayed"]) == ("blocked", "warning", [])

    project.land(orders(11), version="v2")
    assert cli("replay", contract.file, "--json").json["versions"][0]["not_replayed"] == ["g1"]


def test_rules_outside_their_effective_dates_are_pointed_out(project):
    contract = project.contract(dependencies=[ORDERS], settings={"revision": {"effective_until": "2025-01-31"}})
    project.land(orders(3))
    assert "outside its effective dates" in publish(contract, DAY).notes[0]


def test_an_incident_report_tells_the_whole_story_and_keeps_text_as_text(project, pair):
    daily, _ = pair
    project.land([{"id": None, "amount": 1}], version="v2")
    rejected = publish(daily, DAY).version
    cli("ack", daily.file, "--reason", "a | b <script>\n# [x](y)")
    cli("waive", daily.file, "--gate", "g0", "--reason", "known gap", "--until", "1d")
    cli("promote", daily.file, "-p", DAY, "--reason", "needed for the close")

    report = cli("incident", daily.file, "-p", DAY, "--json").json
    assert [each["kind"] for each in report["actions"]] == ["ack", "waiver", "promoted"]
    assert [each["kind"] for each in report["alerts"]] == ["alert", "ack", "alert_closed"]
    assert [each["inputs"][0]["snapshots"][0]["version"] for each in report["versions"]] == ["v1", "v2"]
    assert (report["consumers"], report["downstream_assets"]) == (["finance", "board"], ["mart.report"])
    assert [each["version"] for each in report["rules"]] == [daily.rule_version]

    text = cli("incident", daily.file, "-p", DAY).out
    assert all(fact in text for fact in (rejected, "known gap", "needed for the close", "| g0 | BLOCK |"))
    assert r"a \| b \<script\> # \[x\](y)" in text
