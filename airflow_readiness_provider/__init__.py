"""Wait for proven inputs, gate each partition, and publish it atomically.

Names are imported on first use, because Airflow loads this module while it discovers providers.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_readiness_provider.compat.process import keep_airflow_importable

if TYPE_CHECKING:
    from airflow_readiness_provider.api import check as check
    from airflow_readiness_provider.api import publish as publish
    from airflow_readiness_provider.api import read as read
    from airflow_readiness_provider.api import stage as stage
    from airflow_readiness_provider.api import status as status
    from airflow_readiness_provider.contract.asset import Asset as Asset
    from airflow_readiness_provider.contract.asset import Swap as Swap
    from airflow_readiness_provider.contract.contract import Contract as Contract
    from airflow_readiness_provider.contract.dependency import Dependency as Dependency
    from airflow_readiness_provider.contract.gates import Gate as Gate
    from airflow_readiness_provider.contract.gates import QualityGates as QualityGates
    from airflow_readiness_provider.dag import build_dag as build_dag
    from airflow_readiness_provider.dag import gated_job as gated_job
    from airflow_readiness_provider.errors import ReadinessError as ReadinessError
    from airflow_readiness_provider.gates.outside import Reported as Reported
    from airflow_readiness_provider.partitioning.partitions import Partitioning as Partitioning
    from airflow_readiness_provider.schema.formats import FileFormat as FileFormat

__version__ = "0.2.0"

_HOMES = {
    "Asset": "contract.asset",
    "Contract": "contract.contract",
    "Dependency": "contract.dependency",
    "FileFormat": "schema.formats",
    "Gate": "contract.gates",
    "Partitioning": "partitioning.partitions",
    "QualityGates": "contract.gates",
    "ReadinessError": "errors",
    "Reported": "gates.outside",
    "Swap": "contract.asset",
    "build_dag": "dag",
    "check": "api",
    "gated_job": "dag",
    "publish": "api",
    "read": "api",
    "stage": "api",
    "status": "api",
}
__all__ = list(_HOMES)

keep_airflow_importable()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
