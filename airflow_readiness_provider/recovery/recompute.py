"""Rebuild exactly the stale partitions, upstream first."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Literal

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness, own_reason, would_undo_rollback
from airflow_readiness_provider.contract.catalog import Catalog
from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.models import Record
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.recovery.impact import Affected, Opener

Result = Literal[
    "stale", "published", "unchanged", "blocked", "not_ready", "waiting", "clear_run", "rolled_back", "error"
]


class Recomputed(Record):
    """What `recompute` did. `stale` is for a dry run, and `waiting` for an upstream partition that is not rebuilt."""

    asset_id: str
    partition: str
    status: Result
    message: str
    version: str | None = None
    run_to_clear: Author | None = None


def recompute(
    catalog: Catalog,
    open_asset: Opener,
    stale: Sequence[Affected],
    *,
    parallel: int = 1,
    dry_run: bool = False,
    reason: str | None = None,
) -> Iterator[Recomputed]:
    """Rebuild `stale` partitions: `parallel` of one asset at once, but one alone if the asset reads its own past."""

    def one(affected: Affected) -> Recomputed:
        result = partial(Recomputed, asset_id=affected.asset_id, partition=affected.partition)
        if affected.stale is None:
            return result(status="error", message=affected.reason)
        context = open_asset(catalog.contracts[affected.asset_id])
        try:
            return _rebuild(context, affected, result, dry_run, reason)
        except ReadinessError as error:
            return result(status="error", message=str(error))

    for asset_id, group in groupby(stale, lambda each: each.asset_id):
        contract = catalog.contracts[asset_id]
        if parallel == 1 or any(map(contract.is_own, contract.dependencies)):
            yield from map(one, group)
        else:
            with ThreadPoolExecutor(parallel) as pool:
                yield from pool.map(one, group)


def _rebuild(
    context: AssetContext, affected: Affected, result: partial[Recomputed], dry_run: bool, reason: str | None
) -> Recomputed:
    partition = context.partition(affected.partition)
    live = context.log(partition).live()
    if live and would_undo_rollback(context, partition, live):
        message = f"{live.author.actor} rolled back what these inputs gave. Correct them, or run `readiness publish`."
        return result(status="rolled_back", message=message)
    if run := affected.built_by:
        how = f"clear run {run.run_id} of DAG {run.dag_id}, with its sensor" if run.dag_id else "publish it again"
        message = f"{affected.reason}. An outside task builds it: {how}."
        return result(status="clear_run", message=message, run_to_clear=run)
    if dry_run:
        return result(status="stale", message=affected.reason)
    if live and not own_reason(context, live):
        # Building it now would give the same rows again.
        upstream = Staleness().reason(context, live)
        return result(status="waiting" if upstream else "unchanged", message=upstream or "it is no longer stale")
    outcome = publish(context, partition, Request(past_deadline=True, reason=reason or f"recompute: {affected.reason}"))
    status: Result = "error" if outcome.unknown else "published" if outcome.status == "shadow" else outcome.status
    return result(status=status, message=outcome.message, version=outcome.version)
