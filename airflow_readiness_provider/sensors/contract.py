"""The sensor for all inputs of a contract."""

import os
from typing import Any

from airflow.sdk import Context

from airflow_readiness_provider.alerts import raise_alert
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.notifications import Cause
from airflow_readiness_provider.errors import ContractError, ReadinessError
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing.publish import keep_previous
from airflow_readiness_provider.readiness.check import InputRequirements, NotReady
from airflow_readiness_provider.runtime.tasks import asset_context
from airflow_readiness_provider.sensors.base import BaseReadinessSensor


class ReadinessSensor(BaseReadinessSensor):
    """Waits until every input of the contract is proven complete, and hands on their pins."""

    def __init__(self, *, contract: Contract | str | os.PathLike[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.contract = Contract.of(contract)
        if not self.contract.dependencies:
            raise ContractError(
                f"{self.contract.asset.id} has no dependencies to wait for. Add some, or drop this sensor."
            )

    def needs(self, context: Context) -> InputRequirements:
        return InputRequirements.of(self.contract)

    def alert(self, context: Context, partition: Partition, cause: Cause, reason: str) -> None:
        asset = asset_context(self.contract, context, self.on_alert)
        if cause != "degraded":
            try:
                keep_previous(asset, partition, NotReady(reason, cause == "broken"), alert=False)
            except ReadinessError as error:
                self.log.warning("The ledger does not say that the inputs were not ready: %s", error)
        raise_alert(asset, partition, cause, reason)
