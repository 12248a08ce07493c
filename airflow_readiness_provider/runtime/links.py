"""The buttons on a task's page in Airflow's UI."""

from typing import Any

from airflow_readiness_provider.compat.sdk import BaseOperator, BaseOperatorLink
from airflow_readiness_provider.compat.ui import runs_url
from airflow_readiness_provider.compat.version import HAS_API_SERVER
from airflow_readiness_provider.contract.asset import Asset
from airflow_readiness_provider.runtime.addresses import TITLE, page_url


class ReadinessLink(BaseOperatorLink):
    """A link to the task's asset on the page or, for a sensor without a contract, to the asset that it feeds."""

    name = TITLE

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        tasks = (operator, *operator.get_flat_relatives(upstream=False))
        assets = (getattr(getattr(each, "contract", None), "asset", None) for each in tasks)
        asset = next((each.id for each in assets if isinstance(each, Asset)), None)
        return page_url(asset=asset, partition=asset and getattr(operator, "linked_partition", None))


class UpstreamDagLink(BaseOperatorLink):
    """A link to the runs of the DAG that a sensor waits for."""

    name = "Upstream DAG"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return runs_url(str(getattr(operator, "external_dag_id", "")))


PAGE_LINKS = (ReadinessLink(),) if HAS_API_SERVER else ()
