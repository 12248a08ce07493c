import pytest

from airflow_readiness_provider.operators import DbtPublishOperator
from tests.support.dbt import DbtProject
from tests.support.project import DAY


@pytest.fixture
def shop(tmp_path, database):
    return DbtProject.make(tmp_path / "shop", database)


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
