"""Loads this package once in the DAG processor, so that the process it forks for each file need not.

Airflow does the same for its own modules and providers, but only for names that begin with `airflow.`.
"""

from importlib import import_module
from pkgutil import resolve_name

from pluggy import HookimplMarker

from airflow_readiness_provider.compat.version import pre_imports_for_dags

_MODULES = ("dag", "operators", "operators.decorator", "sensors.external", "sensors.s3", "sensors.sql")
# Models build their validators, and sqlglot loads parts of itself, on first use. Nothing here is ever opened.
_FILES = {"name": "files", "path": "s3://b/{partition}", "marker": "_SUCCESS"}
_CONTRACT = {
    "asset": {"id": "a", "owner": "a", "partitioning": "day", "store": "s3://b/a", "sql": "select * from files"},
    "dependencies": [
        _FILES,
        {"name": "rows", "conn_id": "c", "table": "t", "partition_column": "dt", "condition": "row_count > 0"},
        {"name": "runs", "external_dag_id": "d", "external_schedule": "@daily"},
        {"name": "other", "asset": {"id": "b", "partitioning": "day", "store": {"conn_id": "c", "table": "t"}}},
    ],
    "quality_gates": {"hard": [{"name": "g", "expression": "violation_count(id > 0) = 0"}]},
}
_SAMPLES = {
    "contract.contract:Contract": _CONTRACT,
    "contract.dependency:Dependency": _FILES,
    "contract.store:StoreSettings": {"path": "a"},
    "partitioning.partitions:Partitioning": "day",
    "readiness.check:InputRequirements": {"partitioning": "day", "dependencies": [_FILES]},
}


@HookimplMarker("airflow")
def on_starting(component: object) -> None:
    """Airflow's listener hook for the start of a process."""
    if pre_imports_for_dags():
        preload()


def preload() -> None:
    """Import the modules that DAG files use, and build their models' validators."""
    for name in _MODULES:
        import_module(f"{__package__}.{name}")
    for model, sample in _SAMPLES.items():
        resolve_name(f"{__package__}.{model}").model_validate(sample)
