"""The tasks that find and rebuild stale partitions, over several contracts."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, cast

from airflow_readiness_provider.compat.sdk import Context
from airflow_readiness_provider.compat.tasks import success_callbacks
from airflow_readiness_provider.contract.catalog import Catalog, Target, contracts_of
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import ReadinessError, SourceError
from airflow_readiness_provider.partitioning.durations import duration_of
from airflow_readiness_provider.publishing.asset_events import PendingEvents, mark_announced, pending_events
from airflow_readiness_provider.recovery.impact import Opener, impact, scope_of
from airflow_readiness_provider.recovery.recompute import recompute
from airflow_readiness_provider.recovery.sweep import sweep
from airflow_readiness_provider.runtime.arguments import Templated
from airflow_readiness_provider.runtime.assets import airflow_asset, asset_context, emit_asset_event, suppress_outlet
from airflow_readiness_provider.runtime.described import ContractTask
from airflow_readiness_provider.runtime.metrics import Metrics
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import no_futile_retries


class _CatalogOperator(ContractTask):
    """The base of the operators over several assets. Each is an outlet, and gets an event if it was swapped.

    Its swaps stay owed an event in the ledger until the task has succeeded, so a sweep makes up for one that dies.
    """

    def __init__(self, *, catalog: Catalog, parallel: int, on_alert: OnAlert, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.catalog = catalog
        self.parallel = max(1, parallel)
        self.on_alert = on_alert
        self.outlets = [*self.outlets, *(airflow_asset(each.asset) for each in catalog.upstream_first())]
        self.on_success_callback = [_mark_announced, *success_callbacks(self)]
        self.emitted: Mapping[str, PendingEvents] = {}

    def _held_contracts(self) -> list[Contract]:
        return list(self.catalog.contracts.values())

    @classmethod
    def _contracts_among(cls, arguments: Mapping[str, Any]) -> list[Contract]:
        given = arguments.get("contracts")
        listed = given if isinstance(given, list | tuple) else [given]
        return contracts_of([each for each in listed if isinstance(each, Contract | str | os.PathLike)])

    def _opener(self, context: Context) -> Opener:
        return lambda contract: replace(asset_context(contract, context, self.on_alert), emits_events=False)

    def _finish(self, context: Context, swaps: Mapping[str, PendingEvents], problems: Sequence[str]) -> None:
        """Emit the events. A failed task emits none, so problems fail it only when there is none to emit."""
        for problem in problems:
            self.log.error("%s", problem)
        if problems and not any(each.versions for each in swaps.values()):
            raise SourceError("; ".join(problems))
        for asset_id, contract in self.catalog.contracts.items():
            if asset_id in swaps and swaps[asset_id].versions:
                emit_asset_event(context, contract.asset, dict(swaps[asset_id].versions))
            else:
                suppress_outlet(context, contract.asset)
        self.emitted = swaps


def _mark_announced(context: Context) -> None:
    """Record that the events are out. Airflow calls this once it has stored the task's success and its events."""
    task = cast(_CatalogOperator, context["ti"].task)
    for asset_id, emitted in task.emitted.items():
        try:
            mark_announced(asset_context(task.catalog.contracts[asset_id], context), emitted)
        except ReadinessError as error:
            task.log.warning("The next sweep may emit the events of %s again: %s", asset_id, error)


class SweepOperator(_CatalogOperator):
    """An operator that finds stale and degraded partitions and missed SLAs, and alerts.

    It also sends, escalates and closes alerts, retries `on_publish` callbacks, and emits the asset events for swaps
    that were made outside Airflow.

    >>> sweep = SweepOperator(task_id="sweep", contracts="orders.yaml", heal=True)

    :param contracts: a folder, a contract, or a list of these
    :param lookback: how far back partitions are inspected
    :param heal: rebuild what is stale or overdue, where the contract's `sql` can
    :param parallel: how many partitions are rebuilt at once
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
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
        open_asset = self._opener(context)
        findings = list(sweep(self.catalog, open_asset, self.lookback, heal=self.heal, parallel=self.parallel))
        problems = [f"{each.asset_id}: {each.message}" for each in findings if each.finding == "error"]
        swaps = {}
        for asset_id, contract in self.catalog.contracts.items():
            try:
                swaps[asset_id] = pending_events(open_asset(contract), self.lookback)
            except ReadinessError as error:
                problems.append(f"{asset_id}: {error}")
        with Metrics() as metrics:
            for each in findings:
                self.log.info("%s %s: %s: %s", each.asset_id, each.partition or "", each.finding, each.message)
                metrics.count(f"sweep.{each.finding}", asset_id=each.asset_id)
        self._finish(context, swaps, list(dict.fromkeys(problems)))
        return [each.model_dump(mode="json") for each in findings]


class RecomputeOperator(_CatalogOperator):
    """An operator that rebuilds the stale partitions of these contracts and of those that they read, upstream first.

    >>> recompute = RecomputeOperator(task_id="recompute", contracts="orders.yaml", reason="prices restated")

    :param contracts: a folder, a contract, or a list of these
    :param partition: a key, a range `FIRST..LAST` or a list; default: all that are stale
    :param reason: why, for the ledger
    :param dry_run: list what would be rebuilt, and change nothing
    :param parallel: how many partitions are rebuilt at once
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    template_fields: Sequence[str] = ("partition", "reason")

    def __init__(
        self,
        *,
        contracts: Target | Sequence[Target],
        partition: Templated | Sequence[Templated] | None = None,
        reason: Templated | None = None,
        dry_run: bool = False,
        parallel: int = 1,
        on_alert: OnAlert = None,
        **kwargs: Any,
    ) -> None:
        chosen = contracts_of(contracts)
        super().__init__(catalog=Catalog.of(chosen), parallel=parallel, on_alert=on_alert, **kwargs)
        self.chosen = chosen
        self.partition: Any = partition
        self.reason = reason
        # Airflow's operators have a method of the argument's name.
        self.plan_only = dry_run

    def execute(self, context: Context) -> list[dict[str, Any]]:
        open_asset = self._opener(context)
        keys = [self.partition] if self.partition and isinstance(self.partition, str) else self.partition or ()
        with no_futile_retries():
            stale = impact(self.catalog, open_asset, scope_of(self.chosen, open_asset, keys))
        options: dict[str, Any] = {"parallel": self.parallel, "dry_run": self.plan_only, "reason": self.reason}
        done = list(recompute(self.catalog, open_asset, stale, **options))
        with Metrics() as metrics:
            for each in done:
                metrics.count(f"recompute.{each.status}", asset_id=each.asset_id)
        swaps: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        problems = []
        for each in done:
            line = f"{each.asset_id} {each.partition}: {each.status}: {each.message}"
            self.log.info("%s", line)
            if each.status == "published":
                swaps[each.asset_id][each.partition] = each.version
            elif each.status not in ("stale", "unchanged"):
                problems.append(line)
        self._finish(context, {asset_id: PendingEvents(each) for asset_id, each in swaps.items()}, problems)
        return [each.model_dump(mode="json") for each in done]
