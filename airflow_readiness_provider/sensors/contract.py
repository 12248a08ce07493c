"""The sensor for all inputs of a contract."""

from datetime import timedelta
from typing import Any

from airflow_readiness_provider.alerts import raise_alert
from airflow_readiness_provider.compat.sdk import Context
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.contract.notifications import Cause
from airflow_readiness_provider.errors import ContractError, ReadinessError
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.publishing.outcome import keep_previous
from airflow_readiness_provider.readiness.check import InputRequirements, NotReady
from airflow_readiness_provider.runtime.arguments import PartitionKeys, Templated
from airflow_readiness_provider.runtime.assets import asset_context
from airflow_readiness_provider.runtime.described import ContractTask
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.sensors.base import BaseReadinessSensor


class ReadinessSensor(BaseReadinessSensor, ContractTask):
    """A sensor that waits until every input of a contract is proven complete, and hands on their pins.

    >>> wait = ReadinessSensor(task_id="wait", contract="orders.yaml", deadline="8h")

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: a key, a range `FIRST..LAST` or a list; default: the run's partitions
    :param deadline: ends the wait this long after the partition's end, if `timeout` has not ended it
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param deferrable: wait in the triggerer; default: yes, unless `mode` is `reschedule` or Airflow is set not to
    :param kwargs: Airflow's own, such as `task_id`, `timeout`, `poke_interval`, `mode` and `soft_fail`
    """

    def __init__(
        self,
        *,
        contract: ContractLike,
        partition: PartitionKeys | None = None,
        deadline: Templated | timedelta | None = None,
        when_none_ended: WhenNoneEnded = "skip",
        on_alert: OnAlert = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(partition=partition, deadline=deadline, when_none_ended=when_none_ended)
        super().__init__(on_alert=on_alert, deferrable=deferrable, **kwargs)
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
