"""How a publish ends: its outcome, and what follows from it."""

import logging
import time
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, computed_field, model_serializer

from airflow_readiness_provider.alerts import raise_alert
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.details import with_details
from airflow_readiness_provider.contract.notifications import ACTIONS, Action, Cause, Severity
from airflow_readiness_provider.errors import AccessError, StoreError
from airflow_readiness_provider.gates.results import GateResult, describe_all, score
from airflow_readiness_provider.gates.run import GateReport
from airflow_readiness_provider.ledger.entries import MAKES_LIVE, Change, Entry
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.publishing import commit
from airflow_readiness_provider.publishing.build import BuildResult, remember_types
from airflow_readiness_provider.publishing.stage import places_of
from airflow_readiness_provider.readiness.check import NotReady
from airflow_readiness_provider.readiness.pins import Pin

log = logging.getLogger(__name__)


class Lineage(Record):
    """What a published asset is built from, and who reads it. Native SQL reads `unpinned_tables` as they are."""

    upstream_assets: tuple[str, ...]
    unpinned_tables: tuple[str, ...] = ()
    downstream_consumers: tuple[str, ...]

    @model_serializer(mode="wrap")
    def _as_in_release_0_1(self, handler: SerializerFunctionWrapHandler) -> Any:
        """Without native SQL there is no such key."""
        return {key: value for key, value in handler(self).items() if value or key != "unpinned_tables"}


class Outcome(Record):
    """The result of one publish. `unknown` tells a failed look-up of the inputs from late ones."""

    asset_id: str
    run_id: str
    partition: str
    status: Literal["published", "blocked", "shadow", "not_ready"]
    message: str
    version: str | None = None
    rows: int | None = None
    quarantined: int = 0
    degraded: bool = False
    unknown: bool = False
    severity: Severity
    owner: str
    score: float | None = None
    seconds: dict[str, float] = Field(default_factory=lambda: {"stage": 0.0, "gates": 0.0, "total": 0.0})
    checks: tuple[GateResult, ...] = ()
    notes: tuple[str, ...] = ()
    lineage: Lineage
    pins: tuple[Pin, ...] = Field((), exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def action(self) -> Action | None:
        """What the outcome calls for."""
        held: dict[str, Cause] = {"blocked": "blocked", "not_ready": "late"}
        return ACTIONS[held.get(self.status, "degraded")] if self.status in held or self.degraded else None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def keep_previous(context: AssetContext, partition: Partition, why: NotReady, *, alert: bool = True) -> Outcome:
    """Record that the inputs were not ready, so that status falls back and history says why."""
    head, reason = context.log(partition).head(), without_quotes(why.reason)
    if not (head and head.kind == "not_ready" and head.reason == reason):
        context.record(partition, Change(kind="not_ready", reason=reason))
    cause: Cause = "broken" if why.broken else "late"
    if alert:
        raise_alert(context, partition, cause, why.reason)
    return _outcome(context, partition, cause, status="not_ready", message=reason, unknown=why.broken)


def keep_after_skip(context: AssetContext, partition: Partition) -> Outcome:
    """Keep the previous version, after a sensor that gave up and left no pins. That sensor has raised the alert."""
    report = context.check_inputs(partition)
    reason = "the sensor gave up before its inputs were ready" if report.ready else report.describe(remarks=False)
    return keep_previous(context, partition, NotReady(reason, broken=False), alert=False)


def conclude(
    context: AssetContext, partition: Partition, entry: Entry, built: BuildResult, started: float, *, own_pins: bool
) -> Outcome:
    """Do what follows a recorded version: move the readers, alert, and tidy up."""
    rejected = entry.kind == "rejected"

    def words(results: Sequence[GateResult]) -> str:
        if rejected:
            return describe_all(each for each in results if each.blocks) or ""
        warnings = describe_all(each for each in results if each.warns)
        return "; ".join(filter(None, [entry.inputs.describe_loss(), warnings]))

    message, warned = words(built.report.results), any(each.warns for each in entry.results)
    cause: Cause | None = "degraded" if entry.degraded else "warning" if warned else None
    if rejected:
        cause = "blocked"
        raise_alert(context, partition, cause, words(entry.results), message)
    elif entry.kind in MAKES_LIVE:
        commit.finish_swap(context, partition, entry)
        # A sensor has already raised the alert for its own fallback.
        if cause and (warned or own_pins):
            raise_alert(context, partition, cause, words(entry.results), message)
        try:
            remember_types(context, partition, built.types)
        except (StoreError, AccessError) as error:
            log.warning("The inputs' column types are not recorded: %s", error)
    if entry.by_job and not rejected:
        try:
            places_of(context).release(partition, entry.version or "")
        except (StoreError, AccessError) as error:
            log.warning("What the job wrote stays until gc collects version %s: %s", entry.version, error)
    seconds = built.seconds | {"total": time.perf_counter() - started}
    return _outcome(
        context,
        partition,
        cause,
        status={"rejected": "blocked", "shadow": "shadow"}.get(entry.kind, "published"),
        message=message or "no gate failed",
        version=entry.version,
        rows=built.report.content.rows,
        quarantined=built.report.content.quarantined,
        degraded=entry.degraded,
        score=score(built.report.results),
        seconds={name: round(each, 4) for name, each in seconds.items()},
        checks=built.report.results,
        notes=(*built.notes, *_notes_on_files(entry)),
        pins=entry.pins,
    )


def repeat_outcome(context: AssetContext, partition: Partition, entry: Entry) -> Outcome:
    """The outcome of a job's version that is already live or a shadow, with the steps that a dead try left undone."""
    whole = with_details(context, entry)
    assert whole.content is not None
    context.store.check_whole(entry)
    report = GateReport(whole.results, {}, {}, whole.content)
    state = "a shadow, which `readiness promote` makes live" if entry.kind == "shadow" else "live"
    built = BuildResult(report, {"stage": 0.0, "gates": 0.0}, {}, (f"This version was already {state}.",))
    return conclude(context, partition, entry, built, time.perf_counter(), own_pins=False)


def _notes_on_files(entry: Entry) -> list[str]:
    content = entry.content
    if not (entry.by_job and content and content.rows and content.files) or content.quarantined or content.files[0].tag:
        return []
    return [
        "The job's files were converted into one. They are served where they lie if all are Parquet with the same "
        "columns and types, and no name=value folder but the partition's own stands for a column."
    ]


def _outcome(context: AssetContext, partition: Partition, cause: Cause | None, **facts: Any) -> Outcome:
    asset, contract = context.asset, context.contract
    upstream = tuple(each.published_asset.id if each.published_asset else each.name for each in contract.dependencies)
    return Outcome(
        asset_id=asset.id,
        run_id=context.author.run_id,
        partition=partition.key,
        severity=contract.notifications.severity_of(cause) if cause else "info",
        owner=asset.owner,
        lineage=Lineage(
            upstream_assets=upstream, unpinned_tables=contract.unpinned_tables, downstream_consumers=asset.consumers
        ),
        **facts,
    )
