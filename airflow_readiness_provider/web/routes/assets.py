"""The routes that read an asset."""

from itertools import chain
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.status import Status
from airflow_readiness_provider.oncall.report import BrokenContract
from airflow_readiness_provider.web import views
from airflow_readiness_provider.web.access import RightsDep
from airflow_readiness_provider.web.assets import AssetDep
from airflow_readiness_provider.web.catalog import catalog
from airflow_readiness_provider.web.paging import page_around, page_of

router = APIRouter(prefix="/assets")

Key = Annotated[str, Path(max_length=40, description="A partition's key.")]
First = Annotated[str | None, Query(max_length=40, description="The page runs forwards from this key.")]
Last = Annotated[str | None, Query(max_length=40, description="The latest key. Default: the present partition.")]


@router.get("")
def list_assets(
    rights: RightsDep, limit: Annotated[int, Query(ge=1, le=500)] = 100, offset: Annotated[int, Query(ge=0)] = 0
) -> views.Assets:
    """The assets that the caller may see, by id. No store is opened."""
    if not rights.to_any_dag():
        raise HTTPException(403, "You may not read any DAG. Ask an Airflow admin for access.")
    loaded = catalog()
    rights.expect_many()
    seen = [loaded.contracts[each] for each in sorted(loaded.contracts) if rights.to_asset(each)]
    # No DAG is named like a file, so only those who may read every DAG see the broken ones.
    broken = [BrokenContract(file=f, error=error) for f, error in loaded.errors.items() if rights.to_asset(f)]
    page = [views.AssetSummary(**views.summary(each)) for each in seen[offset : offset + limit]]
    return views.Assets(assets=page, total=len(seen), broken=broken)


@router.get("/{asset_id}")
async def get_asset(asset: AssetDep) -> views.AssetDetail:
    """An asset, and how far its ledger reaches."""
    return await asset.run(views.detail)


@router.get("/{asset_id}/lineage")
def get_lineage(asset: AssetDep, rights: RightsDep) -> views.Lineage:
    """What the asset is built from, and who reads it."""
    own, sight, inputs = asset.contract.asset, asset.screen.sight, []
    for each in asset.contract.dependencies:
        source = None if each.name in asset.screen.hidden_inputs else each.subject
        inputs.append(views.LineageInput(name=each.name, kind=each.kind, source=source))
    return views.Lineage(
        inputs=inputs,
        upstream_assets=[each.source for each in inputs if each.kind == "published" and each.source],
        downstream_assets=list(filter(sight.may_see, sight.catalog.downstream(own.id))),
        consumers=own.consumers,
        dags=rights.dags(own.id),
    )


@router.get("/{asset_id}/partitions")
async def list_statuses(
    asset: AssetDep,
    first: First = None,
    last: Last = None,
    around: Annotated[str | None, Query(max_length=40, description="In place of both: the page with this key.")] = None,
    limit: Annotated[int, Query(ge=1, le=400)] = 31,
    stale: Annotated[
        bool, Query(description="Look at the inputs. With false, it is quicker and `stale` is null.")
    ] = True,
) -> views.Statuses:
    """The status of each partition in a range."""

    def read(context: AssetContext) -> views.Statuses:
        page = page_around(context, around, limit) if around else page_of(context, first, last, limit)
        state = context.opening_state()
        staleness = asset.screen.staleness if stale else lambda: None
        found = page.each(context, lambda each: asset.screen.status(context, each, staleness(), state))
        return views.Statuses(partitions=found, earlier=page.earlier, later=page.later)

    return await asset.run(read, "inputs" if stale else "ledger")


@router.get("/{asset_id}/events")
async def list_quality_events(
    asset: AssetDep,
    first: First = None,
    last: Last = None,
    limit: Annotated[int, Query(ge=1, le=100, description="How many partitions.")] = 31,
) -> views.QualityEvents:
    """The gates' results for each version that was built in a range, rejected ones too, without samples."""

    def read(context: AssetContext) -> views.QualityEvents:
        page = page_of(context, first, last, limit)
        found = page.each(context, lambda partition: views.events(context, partition, asset.screen))
        keys = {each.key for each in page.partitions}
        marks = [each for each in context.opening_state().marks if each.partition in keys]
        return views.QualityEvents(events=list(chain(*found)), marks=marks, earlier=page.earlier, later=page.later)

    return await asset.run(read)


@router.get("/{asset_id}/partitions/{key}")
async def get_status(asset: AssetDep, key: Key) -> Status:
    """What is served for a partition, and how far to trust it. Ask this before you use the data."""
    return await asset.run(lambda c: asset.screen.status(c, c.partition(key), asset.screen.staleness()), "inputs")


@router.get("/{asset_id}/partitions/{key}/inputs")
async def check_inputs(asset: AssetDep, key: Key) -> views.Readiness:
    """Whether the partition's inputs are proven complete now, and what is still awaited."""
    return await asset.run(lambda context: views.readiness(context, context.partition(key), asset.screen), "inputs")


@router.get("/{asset_id}/partitions/{key}/versions")
async def list_versions(asset: AssetDep, key: Key) -> views.Versions:
    """The stored versions, with their inputs and results. Values of rows need the right to the DAG's task logs."""
    return await asset.run(lambda context: views.versions(context, context.partition(key), asset.screen))


@router.get("/{asset_id}/partitions/{key}/history")
async def list_history(
    asset: AssetDep,
    key: Key,
    last: Annotated[int | None, Query(ge=1, description="The number of the latest entry to give.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> views.History:
    """The partition's ledger entries."""
    return await asset.run(lambda c: views.history(c, c.partition(key), last, limit, asset.screen))
