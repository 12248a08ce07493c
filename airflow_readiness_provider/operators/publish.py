"""The task that stages, gates and publishes a run's partitions."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.compat.sdk import (
    AirflowFailException,
    AirflowSkipException,
    Context,
    XComArg,
)
from airflow_readiness_provider.compat.version import check_native_partitions
from airflow_readiness_provider.contract.contract import Contract, ContractLike
from airflow_readiness_provider.engine.scratch import abandon_scratch
from airflow_readiness_provider.errors import ContractError, ReadinessError, SourceError
from airflow_readiness_provider.ledger.ports import Cancels
from airflow_readiness_provider.models import validated
from airflow_readiness_provider.operators.stage import skip_unready
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.partitioning.runs import WhenNoneEnded
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.publishing.asset_events import queue_asset_event
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.publishing.publish import LateRows, Request, Shadow, publish
from airflow_readiness_provider.readiness.pins import Pins
from airflow_readiness_provider.runtime.arguments import (
    PartitionKeys,
    SensorOutputs,
    StageOutput,
    Templated,
    from_xcoms,
    pins_for,
    staged_keys,
    staged_version,
)
from airflow_readiness_provider.runtime.assets import airflow_asset, asset_context, emit_asset_event, suppress_outlet
from airflow_readiness_provider.runtime.described import ContractTask
from airflow_readiness_provider.runtime.jobs import check_job_ended, stages_of
from airflow_readiness_provider.runtime.links import PAGE_LINKS
from airflow_readiness_provider.runtime.metrics import Metrics
from airflow_readiness_provider.runtime.notify import OnAlert
from airflow_readiness_provider.runtime.tasks import check_choice, choose_partitions, no_futile_retries, run_of
from airflow_readiness_provider.schema.rows import Rows
from airflow_readiness_provider.sources.results import ResultsLike, outside_results
from airflow_readiness_provider.sources.rows import RowSource, SourceLike, source_rows

OnBlocked = Literal["fail", "skip"]


class PublishOperator(ContractTask):
    """An operator that publishes each partition whose gates pass, and emits one asset event that names them.

    >>> wait = ReadinessSensor(task_id="wait", contract="orders.yaml")
    >>> publish = PublishOperator(task_id="publish", contract="orders.yaml", inputs=wait.output)

    :param contract: a `Contract`, or the path of its YAML file
    :param inputs: the output of a sensor, or a list of outputs; default: the inputs are checked when the task runs
    :param source: files (a path, or `{path, format}`) or `{conn_id, table}`; default: the contract's `sql`
    :param staged: the output of a `StageOperator`, or a version, to publish what a job wrote; not with `source`
    :param partition: a key, a range or a list; default: the sensor's partitions, or else the run's
    :param results: other engines' results, as paths, `{path, conn_id}`, parsed results or callables
    :param when_none_ended: `skip` the task, or take the `latest` partition, when none ends in the run's interval
    :param on_blocked: `fail` without retries, or `skip`
    :param on_alert: notifiers or callbacks, which find the alert under `alert` in their context
    :param shadow: True always writes a shadow and False never; default: when a backfill would replace a live version
    :param force: let a degraded version replace a sound one
    :param native_partitions: also key the asset event, which then starts partitioned DAGs only
    :param kwargs: Airflow's own, such as `task_id`, `retries` and `trigger_rule`
    """

    template_fields: Sequence[str] = ("inputs", "source", "staged", "partition", "result_data")
    operator_extra_links = PAGE_LINKS
    builds_asset = True

    def __init__(
        self,
        *,
        contract: ContractLike,
        inputs: SensorOutputs = (),
        source: SourceLike | Templated | None = None,
        staged: StageOutput = (),
        partition: PartitionKeys | None = None,
        results: ResultsLike | XComArg | Sequence[ResultsLike | XComArg] = (),
        when_none_ended: WhenNoneEnded = "skip",
        on_blocked: OnBlocked = "fail",
        on_alert: OnAlert = None,
        shadow: bool | None = None,
        force: bool = False,
        native_partitions: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("when_none_ended", when_none_ended, WhenNoneEnded)
        check_choice("on_blocked", on_blocked, OnBlocked)
        self.contract = Contract.of(contract)
        self.inputs = inputs
        self.source = os.fspath(source) if isinstance(source, os.PathLike) else source
        self.staged = staged
        self.partition = partition
        # Airflow would call a callable in a template field, so the checks are kept apart.
        listed = results if isinstance(results, list | tuple) else [results]
        self.result_checks = [each for each in listed if callable(each)]
        self.result_data = [each for each in listed if not callable(each)]
        self.when_none_ended = when_none_ended
        self.on_blocked = on_blocked
        self.on_alert = on_alert
        self.shadow = shadow
        self.force = force
        check_native_partitions(self.task_id, native_partitions)
        self.native_partitions = native_partitions
        self._running: AssetContext | None = None
        self._outcomes: list[Outcome] = []
        if airflow_asset(self.contract.asset) not in self.outlets:
            self.outlets = [*self.outlets, airflow_asset(self.contract.asset)]
        self._check_rows()

    @property
    def takes_staged(self) -> bool:
        """Also once `staged` is None, as the output of a task that was skipped."""
        return self.staged not in ((), [])

    def _check_rows(self) -> None:
        if self.takes_staged:
            if self.source is not None:
                raise ContractError(f"{self.task_id} has both staged= and source=. Pass one of them.")
        elif self.source is None and self.contract.asset.sql is None:
            raise ContractError(
                f"{self.task_id} has no rows. Give the contract an asset.sql, pass source= or staged=, or use "
                "@task.publish."
            )

    def rows(self, context: Context, partition: Partition) -> Rows | LateRows | None:
        """The rows to publish. None stands for the contract's `sql`."""
        if self.source is None:
            self._check_rows()
            return None
        return source_rows(validated(RowSource, self.source, "source"), self.contract.asset, partition)

    def execute(self, context: Context) -> dict[str, Any]:
        asset = self._running = asset_context(self.contract, context, self.on_alert)
        with no_futile_retries():
            handed = from_xcoms(self.inputs)
            keys = self.partition
            if keys is None:
                keys = staged_keys(self.staged) or [pins.partition for pins in handed or ()] or None
            partitions = choose_partitions(context, asset.asset.partitioning, keys, self.when_none_ended)
            self.linked_partition = partitions[-1].key
            if handed is None or self.staged is None:
                skip_unready(asset, partitions)
            if self.takes_staged:
                check_job_ended(self, context)
            outcomes = self._outcomes = []
            try:
                outcomes.extend(self._publish(context, asset, p, pins_for(p, handed)) for p in partitions)
                return self._conclude(context, outcomes)
            except Exception:
                # A task that fails or skips emits no event, not even for the partitions that it made live.
                for each in (each for each in outcomes if each.status == "published"):
                    with suppress(ReadinessError):
                        queue_asset_event(asset, each.partition, each.version)
                raise

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        super().set_upstream(task_or_task_list, edge_modifier)
        self._watch_job()

    def update_relative(self, other: Any, upstream: bool = True, edge_modifier: Any = None) -> None:
        """Airflow calls this for `job >> publish`, by when the job's tasks usually have their other edges."""
        super().update_relative(other, upstream, edge_modifier)
        self._watch_job()

    def _watch_job(self) -> None:
        if self.upstream_task_ids and self.takes_staged:
            for stage in stages_of(self):
                stage.watch_downstream()

    def on_kill(self) -> None:
        if self._running and isinstance(self._running.store, Cancels):
            self._running.store.cancel()
        # Airflow lets the task run on after this, and then kills it outright.
        abandon_scratch()

    def get_openlineage_facets_on_complete(self, task_instance: object) -> Any:
        """The task's lineage. The listener also asks for that of a task that failed."""
        from airflow_readiness_provider.runtime.lineage import lineage_of

        return lineage_of(self.contract, self._outcomes)

    def _shadow_for(self, context: Context) -> Shadow:
        if self.shadow is None and run_of(context).kind == "backfill":
            return "if_live"
        return "always" if self.shadow else "never"

    def _publish(self, context: Context, asset: AssetContext, partition: Partition, pins: Pins | None) -> Outcome:
        backfill = run_of(context).kind == "backfill"
        staged = staged_version(self.staged, partition) if self.takes_staged else None
        reports = [*self.result_data, *self.result_checks]
        request = Request(
            rows=None if self.takes_staged else self.rows(context, partition),
            staged=staged,
            pins=pins,
            shadow=self._shadow_for(context),
            force=self.force,
            results=outside_results(reports, partition, asset.asset, Wiring(), staged=staged),
        )
        with Metrics(asset_id=asset.asset.id) as metrics:
            try:
                outcome = publish(asset, partition, request)
            except Exception:
                metrics.count("publish.error")
                raise
            metrics.outcome(outcome)
            if outcome.status == "published" and not backfill:
                metrics.lateness(asset.asset, partition)
        for check in outcome.checks:
            self.log.info("%s %s%s", check.status, check.describe(), "".join(f"\n  {row}" for row in check.samples))
        for note in outcome.notes:
            self.log.warning("%s", note)
        self.log.info(
            "%s: %s, version %s, %s rows: %s", partition, outcome.status, outcome.version, outcome.rows, outcome.message
        )
        return outcome

    def _conclude(self, context: Context, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """The XCom is the latest partition's outcome, with all of them under `outcomes`. Samples stay in the ledger."""
        listed = [each.model_dump(mode="json", exclude={"checks": {"__all__": {"samples"}}}) for each in outcomes]
        held = [each for each in outcomes if each.status in ("blocked", "not_ready")]
        if held:
            context["ti"].xcom_push("outcomes", listed)
            reason = "; ".join(f"{each.partition} is {each.status.replace('_', ' ')}: {each.message}" for each in held)
            if any(each.unknown for each in held):
                raise SourceError(reason)
            if self.on_blocked == "skip" or all(each.degraded and each.status == "not_ready" for each in held):
                raise AirflowSkipException(reason)
            raise AirflowFailException(reason)
        if live := [each for each in outcomes if each.status == "published"]:
            versions, degraded = {each.partition: each.version for each in live}, any(each.degraded for each in live)
            emit_asset_event(context, self.contract.asset, versions, native=self.native_partitions, degraded=degraded)
        else:
            suppress_outlet(context, self.contract.asset)
        return listed[-1] | {"outcomes": listed}
