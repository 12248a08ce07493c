"""The tests that every store must pass, for the authors of back ends. It needs pytest; see docs/back-ends.md."""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{each}" for each in ("behaviour", "faults", "project", "scenarios")))

from airflow_readiness_provider.testing.behaviour import StoreSuite  # noqa: E402
from airflow_readiness_provider.testing.faults import Call  # noqa: E402
from airflow_readiness_provider.testing.scenarios import FaultSuite  # noqa: E402

__all__ = ["Call", "FaultSuite", "StoreSuite"]
