"""`readiness init`: what it writes publishes the sample, and stops a broken delivery."""

import json
import shlex
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

from airflow_readiness_provider import Contract, publish
from tests.support.project import DAY, cli

ROWS = [
    {
        "order_id": index,
        "status": ("new", "it's paid")[index % 2],
        "amount": f"{index}.50",
        "coupon": "" if index < 4 else f"c{index}",
        "email": f"{index % 2}@example.org",
        "placed_at": f"{DAY} 10:{index:02}:00",
    }
    for index in range(40)
]


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("airflow_readiness_provider.files.source.SETTLE_SECONDS", 0)


def follow(*arguments):
    """Run init and the commands that it prints. Gives its report and the publish's."""
    result = cli("init", *arguments, "--json")
    assert result.code == 0, result.err
    *steps, last = result.json["next_commands"]
    for step in steps:
        subprocess.run(step, shell=True, check=True)
    published = cli(*shlex.split(last)[1:], "--json").json
    assert published["status"] == "published", published
    assert [each for each in published["checks"] if each["status"] not in ("PASS", "SKIPPED")] == []
    return result.json, published


def test_the_suggested_gates_pass_the_sample_and_each_catches_its_fault(project):
    project.write(f"landing/orders/dt={DAY}/part-0.csv", ROWS)
    drafted, published = follow(f"landing/orders/dt={DAY}/part-0.csv")
    assert (published["partition"], published["rows"]) == (DAY, 40)
    assert "example.org" not in Path("orders.yaml").read_text()
    assert Contract.load("orders.yaml").asset.hidden_columns == {"email"}

    broken = [row | {"order_id": 1, "status": "lost", "amount": "-1.50", "coupon": ""} for row in ROWS]
    project.land([*broken, ROWS[9] | {"order_id": "", "email": ""}], "2025-09-14", marker=True)
    outcome = publish("orders.yaml", "2025-09-14")
    assert outcome.status == "blocked"
    *set_by_hand, volume, anomalies = drafted["gates"]
    assert {each.name for each in outcome.checks if each.failed} == {each["name"] for each in set_by_hand}
    assert len(set_by_hand) == 7
    assert [(each["expression"], each["hard"]) for each in (volume, anomalies)] == [
        ("within_band(row_count, 'auto')", False),
        ("anomaly_count() = 0", False),
    ]
    assert "- column: status\n      accepted_values: [it's paid, new]\n" in Path("orders.yaml").read_text()


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("exports/orders_20250913.csv", DAY),
        ("orders/year=2025/month=09/day=13/a.csv", DAY),
        ("a {b} c/orders/dt=2025-09-13/hr=10/a.csv", f"{DAY}T10"),
    ],
)
def test_the_layout_comes_from_the_path(project, path, key):
    drafted, published = follow(project.write(path, ROWS), "--into", "dags")
    assert (drafted["contract"], published["partition"], published["rows"]) == ("dags/orders.yaml", key, 40)


def test_a_folder_with_a_manifest_is_held_to_it(project):
    follow(project.land(ROWS), "--timezone", "Europe/Berlin")
    assert Contract.load("orders.yaml").dependencies[0].manifest == "_manifest.json"


def test_odd_names_and_types_stay_text(project):
    names = ["select", "group", "row_count", "partition_start", "a: b #c", "q\"'", "two\nlines", "no", "2024", "größe"]
    columns = {name: [1, 2] for name in ["a b", "a_b", *names]} | {
        "dt": ["x", "y"],
        "tags": [[1], []],
        "at": [{"a": 1}, None],
    }
    pyarrow.parquet.write_table(pa.table(columns | {"nan": [1.0, float("nan")]}), "Order.parquet")
    drafted, _ = follow("Order.parquet", "--owner", "a: b")
    assert list(Contract.load(drafted["contract"]).asset.columns) == [*columns, "nan"]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_a_column_that_is_empty_in_the_sample_may_fill_later(project, ending):
    for day, note in ((DAY, None), ("2025-09-14", "late")):
        row = {"id": 1, "note": note}
        file = project.write(f"landing/orders/dt={day}/a.{ending}", json.dumps(row) if ending == "jsonl" else [row])
        if ending == "parquet":
            pyarrow.parquet.write_table(pa.Table.from_pylist([row]), file)
    drafted, _ = follow(f"landing/orders/dt={DAY}")
    assert "note: VARCHAR  # empty in the sample" in Path(drafted["contract"]).read_text()
    outcome = publish(drafted["contract"], "2025-09-14")
    assert (outcome.status, [each.name for each in outcome.checks if each.failed]) == ("published", [])


def test_reading_options_and_the_sample_s_own_day_are_kept(project):
    project.write("x.csv", f"id;dt;price\n1;{DAY};1,5\n2;{DAY};-\n")
    drafted, published = follow("x.csv", "--name", "prices", "--format", "decimal=,", "--format", "null_values=-")
    assert (published["asset_id"], published["partition"]) == ("prices", DAY)
    assert drafted["columns"]["price"] != "VARCHAR"


@pytest.mark.parametrize("existing", ["orders.yaml", "orders_dag.py"])
def test_no_file_is_overwritten(project, existing):
    project.write(existing, "mine")
    result = cli("init", project.write("orders.csv", ROWS))
    assert (result.code, Path(existing).read_text()) == (2, "mine")
    assert f"{existing}: File exists" in result.err
    assert {each.name for each in project.root.iterdir()} == {existing, "orders.csv"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.csv"], "There is no file"),
        (["empty.csv"], "no rows"),
        (["book.xlsx"], "does not end in"),
        (["orders.csv", "--name", "../up"], "cannot name a table"),
        (["orders.csv", "--grain", "none"], "partitioned assets"),
        (["orders.csv", "--timezone", "Berlin"], "no time zone"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(project, arguments, message):
    for name, content in {"empty.csv": [], "book.xlsx": "PK", "orders.csv": ROWS}.items():
        project.write(name, content)
    result = cli("init", *arguments)
    assert (result.code, list(project.root.glob("*.yaml"))) == (2, [])
    assert message in result.err
