import os
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from airflow_readiness_provider.operators import DbtPublishOperator
from tests.support.dbt import DbtProject, dbt_program
from tests.support.processes import start, stop, until
from tests.support.project import DAY


@pytest.fixture(scope="session")
def warm_dbt():
    """A program that does what dbt's does, and starts at once. The live test calls dbt's own."""
    python, script = Path(dbt_program()).resolve().with_name("python"), Path(__file__).with_name("warm_dbt.py")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        address, program, log = folder / "socket", folder / "dbt", folder / "log"
        unused = "{type: postgres, host: 127.0.0.1, port: 9, user: u, password: p, dbname: d, schema: s}"
        (folder / "profiles.yml").write_text(f"warm: {{target: t, outputs: {{t: {unused}}}}}")
        (folder / "dbt_project.yml").write_text("{name: warm, profile: warm}")
        caller = shlex.join(map(str, [python, "-IS", script, "call", address]))
        program.write_text(f'#!/bin/sh\nexec {caller} "$@"\n')
        program.chmod(0o755)
        quiet = os.environ | {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
        server = start([python, "-I", script, "serve", address], log, cwd=folder, env=quiet)
        try:
            until(lambda: address.exists() or server.poll() is not None, "dbt to load")
            assert server.poll() is None, log.read_text()
            yield str(program)
        finally:
            stop(server)


@pytest.fixture
def shop(tmp_path, database, warm_dbt):
    return replace(DbtProject.make(tmp_path / "shop", database), executable=warm_dbt)


@pytest.fixture
def contract_for(project):
    def contract_for(table="analytics.orders", *gates, **asset):
        store = {"conn_id": "warehouse", "table": table, "mode": "table"}
        return project.contract(*gates, asset={"store": store, **asset})

    return contract_for


@pytest.fixture
def run_dbt(airflow, shop):
    """Run the operator as a task named `orders`."""

    def run_dbt(contract, partition=DAY, backfill=False, **arguments):
        arguments = shop.arguments | {"model": "orders"} | arguments
        with airflow.dag() as dag:
            DbtPublishOperator(task_id="orders", contract=contract, partition=partition, **arguments)
        return airflow.run(dag, backfill=backfill)

    return run_dbt
