"""Runs a guide's DAG while a table is being filled."""

import runpy

import pytest

from airflow_readiness_provider import Contract
from tests.support.jobs import guide_blocks

MODES = ("poke", "reschedule", "deferred")


@pytest.fixture
def no_worker_to_leave(monkeypatch):
    """An inline run has no worker for which a paused task must wait."""
    for module in ("sensors.base", "triggers.readiness"):
        monkeypatch.setattr(f"airflow_readiness_provider.{module}.seconds_to_leave", lambda: 0)


@pytest.fixture
def guide(project, monkeypatch, no_worker_to_leave):
    """Gives a guide's contract and DAG. The sensor waits in `mode`, and briefly."""

    def load(page, name, mode):
        monkeypatch.chdir(project.root)
        contract = Contract.load(project.write(name, *guide_blocks(page, "yaml")))
        (code,) = guide_blocks(page, "python")
        how = {"poke": "deferrable=False", "reschedule": "mode='reschedule'", "deferred": "deferrable=True"}[mode]
        assert code.count("timeout=6 * 3600") == 1
        code = code.replace("timeout=6 * 3600", f"timeout=120, poke_interval=0.05, {how}")
        return contract, runpy.run_path(project.write("guide.py", code))["dag"]

    return load


def after_each_call(monkeypatch, owner, method, *actions):
    """Run the next action whenever the method has returned, in a task or a trigger. Gives those that are left."""
    left, call = list(actions), getattr(owner, method)

    def call_and_act(*arguments, **options):
        found = call(*arguments, **options)
        if left:
            left.pop(0)()
        return found

    monkeypatch.setattr(owner, method, call_and_act)
    return left


@pytest.fixture
def asked(monkeypatch):
    """Every query for evidence, but for those about a table's columns."""
    from airflow_readiness_provider.sql.database import Database

    queries = []

    def record(method):
        def recording(self, sql, *arguments, **options):
            if not any(each in sql for each in ("1 = 0", "pg_attribute", "show columns", "pragma_table_info")):
                queries.append(sql.lower())
            return method(self, sql, *arguments, **options)

        return recording

    monkeypatch.setattr(Database, "query", record(Database.query))
    monkeypatch.setattr(Database, "scan", record(Database.scan))
    return queries
