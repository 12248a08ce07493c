"""The layers are held by import-linter. These tests hold the rule for imports that stand inside functions."""

import ast
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

PACKAGE = "airflow_readiness_provider"
ROOT = Path(__file__).parents[1]
# Each is optional, or takes tens of milliseconds to load.
HEAVY = (
    *(
        "airflow.providers",
        "airflow.serialization",
        "airflow.settings",
        "airflow.timetables",
        "airflow.models",
        "airflow",
    ),
    *(
        "aiobotocore",
        "boto3",
        "botocore",
        "deltalake",
        "duckdb",
        "numpy",
        "openlineage",
        "psutil",
        "psycopg",
        "pyarrow.dataset",
        "pyarrow",
        "pyiceberg",
    ),
    *("rich", "sqlglot", "trino"),
)
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in (ROOT / PACKAGE).rglob("*.py")
}


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


@cache
def heavy_behind(name):
    """The heavy libraries that importing this module, or this name from one, loads."""
    if not name.startswith(PACKAGE):
        return {each for each in HEAVY if f"{name}.".startswith(f"{each}.")}
    module = name if name in TREES else name.rpartition(".")[0]
    return set().union(*map(heavy_behind, imported(at_top(TREES[module].body))))


def at_top(statements):
    """Those that run on import, whichever Airflow is installed."""
    for each in statements:
        if not isinstance(each, ast.If):
            yield each
        elif ast.unparse(each.test) != "TYPE_CHECKING":
            yield from at_top(each.body)


def needless_imports(module):
    functions = [each for each in ast.walk(TREES[module]) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
    inner = imported(node for function in functions for node in ast.walk(function))
    return [name for name in inner if heavy_behind(name) <= heavy_behind(module)]


def test_an_import_inside_a_function_keeps_a_heavy_library_unloaded():
    assert {module: found for module in TREES if (found := needless_imports(module))} == {}


def test_a_needless_one_is_noticed(monkeypatch):
    source = f"import duckdb\ndef f():\n import boto3, duckdb, json\n from {PACKAGE}.errors import StoreError"
    monkeypatch.setitem(TREES, f"{PACKAGE}.sample", ast.parse(source))
    assert needless_imports(f"{PACKAGE}.sample") == ["duckdb", "json", f"{PACKAGE}.errors.StoreError"]


@pytest.mark.parametrize(("module", "allowed"), [("cli", []), ("api", []), ("dag", ["airflow"])])
def test_the_entry_points_load_no_engine_and_no_driver(module, allowed):
    names = ("airflow", "boto3", "duckdb", "psycopg", "pyarrow", "trino")
    load = f"import sys, {PACKAGE}.{module} as module; getattr(module, 'load_app', str)()"
    code = f"{load}; print(*(each for each in {names} if each in sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == allowed


def test_a_sensor_for_files_loads_no_sql_parser():
    names = ("boto3", "duckdb", "pyarrow", "sqlglot")
    load = f"import sys; from {PACKAGE}.sensors import S3ReadinessSensor as S"
    code = f"{load}; S(task_id='a', path='s3://b/{{partition}}', marker='m'); print(*set({names}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_only_compat_knows_airflows_version_and_where_it_keeps_its_names():
    public = ("airflow.providers.", "airflow.plugins_manager.AirflowPlugin")
    for module, tree in TREES.items():
        if not module.startswith(f"{PACKAGE}.compat"):
            names = [name for name in imported(ast.walk(tree)) if name.startswith("airflow.") or "AIRFLOW" in name]
            assert [name for name in names if not name.startswith(public)] == [], module
