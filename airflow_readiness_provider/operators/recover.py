"""The tasks that find and rebuild stale partitions, over several contracts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.sdk import BaseOperator, Context

from airflow_readiness_provider.errors import ReadinessError, SourceError
from airflow_readiness_provider.model.durations import duration_of
from airflow_readiness_provider.runtime.events import airflow_asset, announce, withhold
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import asset_context, no_futile_retries
from airflow_readiness_provider.workflows.announce import take_unannounced
from airflow_readiness_provider.workflows.catalog import Catalog
from airflow_readiness_provider.workflows.impact import impact
from airflow_readiness_provider.workflows.recompute import recompute
from airflow_readiness_provider.workflows.scopes import Target, contracts_of, scope_of
from airflow_readiness_provider.workflows.sweep import sweep

Swaps = Mapping[str, dict[str, str | None]]


class _CatalogOperator(BaseOperator):
    """Has each asset as an outlet, and emits the events of those that it swapped."""

    def __init__(self, *, catalog: Catalog, parallel: int, on_alert: OnAlert, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.catalog = catalog
        self.parallel = max(1, parallel)
        self.on_alert = on_alert
        self.outlets = [*self.outlets, *(airflow_asset(each.asset) for each in catalog.upstream_first())]

    def _finish(self, context: Context, swaps: Swaps, problems: Sequence[str]) -> None:
        """A failed task emits no event, so problems fail it only when there is none to emit."""
        for problem in problems:
            self.log.error("%s", problem)
        if problems and not any(swaps.values()):
            raise SourceError("; ".join(problems))
        for asset_id, contract in self.catalog.contracts.items():
            if versions := swaps.get(asset_id):
                announce(context, contract.asset, versions)
            else:
                withhold(context, contract.asset)


class SweepOperator(_CatalogOperator):
    """Finds stale and degraded partitions and missed SLAs, and alerts.

    It also sends, escalates and closes alerts, retries `on_publish` callbacks, and emits the asset events for swaps
    that were made outside Airflow.

    :param contracts: a folder, a contract, or a list of these
    :param lookback: how far back partitions are looked at
    :param heal: rebuild what is stale or overdue, where the contract's `sql` can
    :param parallel: how many partitions are rebuilt at once
    """

    def __init__(
        self,
        *,
        contracts: Target | Sequence[Target],
        lookback: str | timedelta = "7d",
        heal: bool = False,
        parallel: int = 1,
        on_alert: OnAlert = None,
        **kwargs: Any,
    ) -> None:
        catalog = Catalog({each.asset.id: each for each in contracts_of(contracts)})
        super().__init__(catalog=catalog, parallel=parallel, on_alert=on_alert, **kwargs)
        self.lookback = duration_of(lookback, "lookback")
        self.heal = heal

    def execute(self, context: Context) -> list[dict[str, Any]]:
        open_asset = partial(asset_context, context=context, on_alert=self.on_alert)
        findings = list(sweep(self.catalog, open_asset, self.lookback, heal=self.heal, parallel=self.parallel))
        problems = [f"{each.asset_id}: {each.message}" for each in findings if each.finding == "error"]
        swaps: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        for asset_id, contract in self.catalog.contracts.items():
            try:
                swaps[asset_id] = take_unannounced(open_asset(contract), self.lookback)
            except ReadinessError as error:
                problems.append(f"{asset_id}: {error}")
        for each in findings:
            self.log.info("%s %s: %s: %s", each.asset_id, each.partition or "", each.finding, each.message)
            if each.finding == "healed" and each.partition:
                swaps[each.asset_id][each.partition] = each.version
        self._finish(context, swaps, list(dict.fromkeys(problems)))
        return [each.model_dump(mode="json") for each in findings]


class RecomputeOperator(_CatalogOperator):
    """Rebuilds the stale partitions of these contracts and of those that they read, upstream first.

    :param contracts: a folder, a contract, or a list of these
    :param partition: a key, a range `FIRST..LAST` or a list; default: all that are stale
    :param parallel: how many partitions are rebuilt at once
    """

    template_fields: Sequence[str] = ("partition", "reason")

    def __init__(
        self,
        *,
        contracts: Target | Sequence[Target],
        partition: str | Sequence[str] | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        parallel: int = 1,
        on_alert: OnAlert = None,
        **kwargs: Any,
    ) -> None:
        chosen = contracts_of(contracts)
        super().__init__(catalog=Catalog.of(chosen), parallel=parallel, on_alert=on_alert, **kwargs)
        self.chosen = chosen
        self.partition = partition
        self.reason = reason
        # Airflow's operators have a method of the argument's name.
        self.plan_only = dry_run

    def execute(self, context: Context) -> list[dict[str, Any]]:
        open_asset = partial(asset_context, context=context, on_alert=self.on_alert)
        keys = [self.partition] if self.partition and isinstance(self.partition, str) else self.partition or ()
        with no_futile_retries():
            stale = impact(self.catalog, open_asset, scope_of(self.chosen, open_asset, keys))
        options: dict[str, Any] = {"parallel": self.parallel, "dry_run": self.plan_only, "reason": self.reason}
        done = list(recompute(self.catalog, open_asset, stale, **options))
        swaps: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        problems = []
        for each in done:
            line = f"{each.asset_id} {each.partition}: {each.status}: {each.message}"
            self.log.info("%s", line)
            if each.status == "published":
                swaps[each.asset_id][each.partition] = each.version
            elif each.status not in ("stale", "unchanged"):
                problems.append(line)
        self._finish(context, swaps, problems)
        return [each.model_dump(mode="json") for each in done]
