import csv
import io
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.project import DAY, ORDERS, cli, orders


@pytest.fixture
def contract(project):
    asset = {"consumers": ["finance"]}
    return project.contract("row_count > 2", dependencies=[ORDERS], asset=asset, fallback={"max_age": "1d"}).file


def test_validate_exits_2_on_a_mistake(project, contract):
    assert cli("validate", contract, "--json").json["valid"]
    result = cli("validate", project.write("bad.yaml", "asset: {id: x}"), "--json")
    assert (result.code, result.out) == (2, "")
    assert "bad.yaml:1: asset.owner" in result.err


def test_check_gives_each_verdict_its_exit_code_and_a_range_the_highest(project, contract):
    project.land(orders(3), "2025-09-11")
    project.write("landing/orders/dt=2025-09-12/_manifest.json", "{")
    assert [cli("check", contract, "-p", f"2025-09-{day}").code for day in (11, 12, 13)] == [0, 3, 1]

    result = cli("check", contract, "-p", f"2025-09-11..{DAY}", "--json")
    assert (result.code, [line["verdict"] for line in result.lines]) == (3, ["PASS", "UNKNOWN", "BLOCK"])
    (finding,) = result.lines[2]["inputs"][0]["partitions"]
    assert (finding["key"], finding["verdict"], finding["reasons"][0]["code"]) == (DAY, "BLOCK", "missing")


@pytest.mark.parametrize("keys", [[], ["-p", "13.09.2025"], ["-p", f"{DAY}..2025-01-01"]])
def test_a_missing_or_malformed_key_is_bad_usage(contract, keys):
    result = cli("status", contract, *keys, "--json")
    assert (result.code, result.out) == (2, "")


def test_publish_reports_the_whole_outcome(project, contract):
    project.land(orders(3))
    result = cli("publish", contract, "-p", DAY, "--json")
    found = result.json
    expected = {
        "asset_id": "mart.daily",
        "partition": DAY,
        "status": "published",
        "rows": 3,
        "degraded": False,
        "owner": "data",
        "score": 1,
    }
    assert (result.code, {name: found[name] for name in expected}) == (0, expected)
    assert found["lineage"] == {"upstream_assets": ["orders"], "downstream_consumers": ["finance"]}
    assert (
        found["seconds"]["total"] >= found["seconds"]["stage"] > 0 and found["run_id"] and found["severity"] == "info"
    )
    check = {
        "name": "g0",
        "status": "PASS",
        "expected": "row_count > 2",
        "actual": "3",
        "value": 3,
        "compared": 3,
        "action": "none",
    }
    assert found["checks"][0].items() >= check.items()


def test_a_range_goes_on_past_blocked_late_and_broken_partitions(project, contract):
    project.land(orders(1), "2025-09-10")
    project.land([*orders(3), {"id": 9, "amount": "x"}], "2025-09-12")
    project.land(orders(3))
    result = cli("publish", contract, "-p", f"2025-09-10..{DAY}", "--json")
    assert (result.code, [line["status"] for line in result.lines]) == (
        2,
        ["blocked", "not_ready", "error", "published"],
    )


def test_status_read_and_history_follow_a_blocked_day(project, contract):
    project.land(orders(3), "2025-09-12")
    project.land(orders(1))
    good, bad = cli("publish", contract, "-p", f"2025-09-12..{DAY}", "--json").lines

    status = cli("status", contract, "-p", DAY, "--json")
    assert (status.code, status.json["state"], status.json["serving"]["version"]) == (0, "degraded", good["version"])
    assert cli("status", contract, "-p", "2025-09-14").code == cli("read", contract, "-p", DAY, "--strict").code == 1

    read = cli("read", contract, "-p", f"2025-09-12..{DAY}")
    assert [row["dt"] for row in csv.DictReader(io.StringIO(read.out))] == ["2025-09-12"] * 3
    assert read.err.startswith("degraded:")
    assert cli("read", contract, "-p", DAY, "--version", bad["version"]).out == f"id,amount,dt\n0,10,{DAY}\n"

    entries = cli("history", contract, "-p", DAY, "--json").json["entries"]
    assert [(each["kind"], each["version"]) for each in entries] == [
        ("staged", bad["version"]),
        ("rejected", bad["version"]),
    ]


def test_from_takes_one_file_for_one_key_and_needs_a_tie_for_a_range(project):
    contract, file = project.contract().file, project.write("latest.csv", orders(3))
    assert cli("publish", contract, "-p", DAY, "--from", file).code == 0
    result = cli("publish", contract, "-p", f"2025-09-12..{DAY}", "--from", file)
    assert result.code == 2 and "Nothing ties the source" in result.err
    assert cli("publish", contract, "-p", DAY, "--from", project.root / "gone.csv").code == 2


def test_a_shadow_is_gated_and_not_served(project, contract):
    project.land(orders(3))
    shadow = cli("publish", contract, "-p", DAY, "--shadow", "--json")
    status = cli("status", contract, "-p", DAY, "--json").json
    assert (shadow.code, shadow.json["status"]) == (0, "shadow")
    assert (status["serving"], status["shadow"]) == (None, shadow.json["version"])


def test_a_table_shows_users_text_as_text(project):
    contract = project.contract({"name": "[bold]x\x1b[2J", "expression": "row_count > 9"}).file
    out = cli("publish", contract, "-p", DAY, "--from", project.write("a.csv", orders(1))).out
    assert "[bold]x\\x1b[2J" in out


def test_a_range_shows_a_progress_bar_on_a_terminal_and_keeps_json_clean(contract):
    screen, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "airflow_readiness_provider.cli",
        "check",
        contract,
        "-p",
        "2025-09-01..2025-09-03",
        "--json",
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    drawn = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            drawn += chunk
    assert b"3/3" in drawn
    assert [line[:1] for line in done.stdout.splitlines()] == [b"{"] * 3


def test_work_on_local_files_never_loads_airflow(project, contract):
    project.land(orders(3))
    code = f"""
import sys
from airflow_readiness_provider.cli import load_app
for name in ("check", "publish", "status", "read", "history"):
    assert load_app()([name, {contract!r}, "-p", {DAY!r}], standalone_mode=False) == 0
assert "airflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_read_prints_utf_8_in_any_locale(project):
    path = project.contract().file
    assert cli("publish", path, "-p", DAY, "--from", project.write(f"{DAY}.csv", "id,name\n1,Zoë\n")).code == 0
    command = [sys.executable, "-m", "airflow_readiness_provider.cli", "read", path, "-p", DAY]
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "1,Zoë".encode() in subprocess.check_output(command, env=os.environ | plain)
