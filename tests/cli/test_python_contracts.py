"""A folder's contracts in Python files, which the command runs apart from itself."""

import subprocess

import pytest

from airflow_readiness_provider.cli.ignored import is_ignored
from airflow_readiness_provider.cli.python_contracts import contracts_in

HEAD = """from airflow_readiness_provider import Contract
def make(name, *inputs):
    asset = {"id": name, "owner": "data", "partitioning": "day", "store": f"/warehouse/{name}", "sql": "select 1"}
    return Contract(asset=asset, dependencies=inputs, quality_gates={"hard": [{"name": "g", "sql": "from staged"}]})
"""


def test_each_file_gives_its_contracts_or_its_own_error(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT", "2")
    project.contract()
    files = {
        "common": "raw = make('raw'); hidden = make('mart.daily')",
        "exits": "raise SystemExit(3)",
        "dies": "import os; os._exit(0)",
        "fails": "kept = make('half'); 1 / 0",
        "hangs": "import time; time.sleep(60)",
        "ignored": "1 / 0",
        "test_it": "1 / 0",
        "team/dag": "from airflow_readiness_provider import build_dag\nfrom common import raw\nprint('noise')\n"
        "build_dag(make('report', {'name': 'raw', 'contract': raw}))",
    }
    for name, text in files.items():
        project.write(f"{name}.py", HEAD + text)
    project.write(".airflowignore", "ignored.py")
    found = contracts_in(project.root)
    assert list(found.contracts) == ["mart.daily", "raw", "report"]
    report = found.contracts["report"]
    assert report.upstream(report.dependencies[0]) is found.contracts["raw"]
    assert found.contracts["mart.daily"].file
    causes = {"dies": "ended", "exits": "SystemExit", "fails": "ZeroDivisionError on line 5", "hangs": "than 2 s"}
    assert list(found.errors) == [f"{project.root}/{name}.py" for name in causes]
    for error, cause in zip(found.errors.values(), causes.values(), strict=True):
        assert cause in error


def test_a_dag_file_may_get_its_contracts_from_a_helper_module(project):
    files = {
        "lib/base.py": HEAD,
        "lib/__init__.py": "from .base import (\n    make,\n)",
        "team/owners.py": "NAME = 'relative'",
        "team/contracts.py": f"from .owners import NAME\n{HEAD}made = make(NAME)",
        "orders.py": "# An Airflow DAG\nimport os, lib as helpers\nmade = helpers.make('orders')",
        "script.py": "from lib import make\n1 / 0",
        "other.py": "# An Airflow DAG\nfrom team import owners\n1 / 0",
        ".airflowignore": "lib",
    }
    for name, text in files.items():
        project.write(name, text)
    found = contracts_in(project.root)
    assert (list(found.contracts), found.errors) == (["orders", "relative"], {})


def test_nothing_runs_if_no_file_builds_a_contract(project, monkeypatch):
    project.contract()
    project.write("dag.py", "from airflow_readiness_provider import Contract\nContract.load('daily.yaml')")
    monkeypatch.delattr(subprocess, "run")
    assert list(contracts_in(project.root).contracts) == ["mart.daily"]


@pytest.mark.parametrize(
    ("syntax", "lines", "ignored"),
    [
        ("glob", "old_*  # retired", True),
        ("glob", "old_*\n!old_dag.py", False),
        ("glob", "team/*.py", False),
        ("glob", "**/deep/*.py", True),
        ("glob", "old_dag.py/", False),
        ("regexp", "(\ndeep/old", True),
    ],
)
def test_airflowignore(project, monkeypatch, syntax, lines, ignored):
    monkeypatch.setenv("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", syntax)
    project.write(".airflowignore", lines)
    assert is_ignored(project.write("team/deep/old_dag.py", ""), project.root) == ignored
