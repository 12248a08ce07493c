"""The kit's fixtures `project`, `stored_asset` and `after_gates`, for all tests."""

from airflow_readiness_provider.testing.project import Fixtures


def pytest_configure(config):
    config.pluginmanager.register(Fixtures())
