"""Help for tests. `run_contract` tries a contract on given rows; see docs/testing.md.

The suites are for the authors of back ends; see docs/back-ends.md. They alone need pytest, so names are imported on
first use.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_readiness_provider.testing.behaviour import StoreSuite as StoreSuite
    from airflow_readiness_provider.testing.contracts import run_contract as run_contract
    from airflow_readiness_provider.testing.faults import Call as Call
    from airflow_readiness_provider.testing.result import ContractResult as ContractResult
    from airflow_readiness_provider.testing.scenarios import FaultSuite as FaultSuite

if _pytest := sys.modules.get("pytest"):
    _pytest.register_assert_rewrite(*(f"{__name__}.{each}" for each in ("behaviour", "faults", "project", "scenarios")))

_HOMES = {
    "Call": "faults",
    "ContractResult": "result",
    "FaultSuite": "scenarios",
    "StoreSuite": "behaviour",
    "run_contract": "contracts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
