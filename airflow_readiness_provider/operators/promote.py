"""The task that ends a backfill."""

from collections.abc import Sequence
from typing import Any

from airflow_readiness_provider.compat.sdk import AirflowFailException, Context
from airflow_readiness_provider.compat.version import check_native_partitions
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.recovery.promote import promote
from airflow_readiness_provider.runtime.arguments import PartitionKeys, Templated
from airflow_readiness_provider.runtime.assets import airflow_asset, asset_context, emit_asset_event, suppress_outlet
from airflow_readiness_provider.runtime.described import ContractTask
from airflow_readiness_provider.runtime.links import PAGE_LINKS
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import choose_partitions, no_futile_retries


class PromoteOperator(ContractTask):
    """An operator that makes a range's shadows live, once all have passed their checks, and emits one asset event.

    >>> promote = PromoteOperator(task_id="promote", contract="orders.yaml", partition="2025-09-01..2025-09-30")

    :param contract: a `Contract`, or the path of its YAML file
    :param partition: a key, a range `FIRST..LAST` or a list; default: the run's partitions
    :param reason: why, for the ledger
    :param allow_missing: pass over partitions that have no shadow
    :param force: let a degraded version replace a sound one
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param native_partitions: also key the asset event, which then starts partitioned DAGs only
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    template_fields: Sequence[str] = ("partition", "reason")
    operator_extra_links = PAGE_LINKS

    def __init__(
        self,
        *,
        contract: ContractLike,
        partition: PartitionKeys | None = None,
        reason: Templated | None = None,
        allow_missing: bool = False,
        force: bool = False,
        on_alert: OnAlert = None,
        native_partitions: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.contract = Contract.of(contract)
        self.partition = partition
        self.reason: Any = reason
        self.allow_missing = allow_missing
        self.force = force
        self.on_alert = on_alert
        check_native_partitions(self.task_id, native_partitions)
        self.native_partitions = native_partitions
        self.outlets = [*self.outlets, airflow_asset(self.contract.asset)]

    def execute(self, context: Context) -> list[dict[str, Any]]:
        asset = asset_context(self.contract, context, self.on_alert)
        with no_futile_retries():
            partitions = choose_partitions(context, asset.asset.partitioning, self.partition, "skip")
            self.linked_partition = partitions[-1].key
            steps = list(
                promote(asset, partitions, reason=self.reason, allow_missing=self.allow_missing, force=self.force)
            )
        if refused := [f"{each.partition}: {each.message}" for each in steps if each.status == "refused"]:
            raise AirflowFailException(f"Nothing was promoted. {' '.join(refused)}")
        # An earlier try of this task may have swapped some partitions, and failed before its event.
        live = filter(None, (asset.log(each).live() for each in partitions))
        ours = {e.partition: e.version for e in live if e.kind == "promoted" and e.author.run_id == asset.author.run_id}
        if ours:
            emit_asset_event(context, asset.asset, ours, native=self.native_partitions)
        else:
            suppress_outlet(context, asset.asset)
        return [each.model_dump(mode="json") for each in steps]
