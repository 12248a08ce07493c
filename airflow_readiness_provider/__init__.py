"""Wait for proven inputs, gate each partition, and publish it atomically.

Names are imported on first use, because Airflow loads this module while it discovers providers.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_readiness_provider.api import check as check
    from airflow_readiness_provider.api import publish as publish
    from airflow_readiness_provider.api import read as read
    from airflow_readiness_provider.api import status as status
    from airflow_readiness_provider.dag import build_dag as build_dag
    from airflow_readiness_provider.errors import ReadinessError as ReadinessError
    from airflow_readiness_provider.gates.outside import Reported as Reported
    from airflow_readiness_provider.model.asset import Asset as Asset
    from airflow_readiness_provider.model.contract import Contract as Contract
    from airflow_readiness_provider.model.dependency import Dependency as Dependency
    from airflow_readiness_provider.model.formats import FileFormat as FileFormat
    from airflow_readiness_provider.model.gate import Gate as Gate
    from airflow_readiness_provider.model.gate import QualityGates as QualityGates
    from airflow_readiness_provider.model.partitions import Partitioning as Partitioning
    from airflow_readiness_provider.workflows.callbacks import Swap as Swap

__version__ = "0.1.0"

_HOMES = {
    "Asset": "model.asset",
    "Contract": "model.contract",
    "Dependency": "model.dependency",
    "FileFormat": "model.formats",
    "Gate": "model.gate",
    "Partitioning": "model.partitions",
    "QualityGates": "model.gate",
    "ReadinessError": "errors",
    "Reported": "gates.outside",
    "Swap": "workflows.callbacks",
    "build_dag": "dag",
    "check": "api",
    "publish": "api",
    "read": "api",
    "status": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
