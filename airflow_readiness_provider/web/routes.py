"""The status API. Each docstring here is a route's description in the OpenAPI document."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.assets.status import Status, resolve, status
from airflow_readiness_provider.readiness.check import InputRequirements, check
from airflow_readiness_provider.web import schemas, views
from airflow_readiness_provider.web.access import RightsDep
from airflow_readiness_provider.web.assets import AssetDep, catalog
from airflow_readiness_provider.web.paging import page_of

_PROBLEMS = {
    400: "A key or a range is malformed.",
    401: "The caller is not logged in to Airflow.",
    403: "The caller may not read a DAG that publishes the asset.",
    404: "No contract has this id.",
    503: "The asset's store or an input cannot be read.",
}
router = APIRouter(
    prefix="/assets",
    responses={code: {"model": schemas.Problem, "description": why} for code, why in _PROBLEMS.items()},
)

Key = Annotated[str, Path(max_length=40, description="A partition's key.")]
First = Annotated[str | None, Query(max_length=40, description="The page runs forwards from this key.")]
Last = Annotated[str | None, Query(max_length=40, description="The latest key. Default: the present partition.")]


@router.get("")
def list_assets(
    rights: RightsDep, limit: Annotated[int, Query(ge=1, le=500)] = 100, offset: Annotated[int, Query(ge=0)] = 0
) -> schemas.Assets:
    """The assets that the caller may see, by id. No store is opened."""
    if not rights.to_any_dag():
        raise HTTPException(403, "You may not read any DAG. Ask an Airflow admin for access.")
    loaded = catalog()
    seen = [loaded.contracts[each] for each in sorted(loaded.contracts) if rights.to_asset(each)]
    # No DAG is named like a file, so only those who may read every DAG see the broken ones.
    broken = [schemas.BrokenContract(file=f, error=error) for f, error in loaded.errors.items() if rights.to_asset(f)]
    page = [schemas.AssetSummary(**views.summary(each)) for each in seen[offset : offset + limit]]
    return schemas.Assets(assets=page, total=len(seen), broken=broken)


@router.get("/{asset_id}")
async def get_asset(asset: AssetDep) -> schemas.AssetDetail:
    """An asset, and how far its ledger reaches."""
    return await asset.read(views.detail)


@router.get("/{asset_id}/lineage")
def get_lineage(asset: AssetDep, rights: RightsDep) -> schemas.Lineage:
    """What the asset is built from, and who reads it."""
    own, inputs = asset.contract.asset, []
    for each in asset.contract.dependencies:
        hidden = each.published_asset and not rights.to_asset(each.published_asset.id)
        source = None if hidden else each.subject
        inputs.append(schemas.LineageInput(name=each.name, kind=each.kind, source=source))
    return schemas.Lineage(
        inputs=inputs,
        upstream_assets=[each.source for each in inputs if each.kind == "published" and each.source],
        downstream_assets=list(filter(rights.to_asset, catalog().downstream(own.id))),
        consumers=own.consumers,
        dags=rights.dags(own.id),
    )


@router.get("/{asset_id}/partitions")
async def list_statuses(
    asset: AssetDep,
    first: First = None,
    last: Last = None,
    limit: Annotated[int, Query(ge=1, le=400)] = 31,
    stale: Annotated[
        bool, Query(description="Look at the inputs. With false, it is quicker and `stale` is null.")
    ] = True,
) -> schemas.Statuses:
    """The status of each partition in a range."""

    def read(context: AssetContext) -> schemas.Statuses:
        page, state = page_of(context, first, last, limit), context.asset_log.state()
        found = page.each(context, lambda each: resolve(context, each, Staleness() if stale else None, state).status)
        return schemas.Statuses(partitions=found, **page.neighbours)

    return await asset.read(read)


@router.get("/{asset_id}/events")
async def list_quality_events(
    asset: AssetDep,
    first: First = None,
    last: Last = None,
    limit: Annotated[int, Query(ge=1, le=100, description="How many partitions.")] = 31,
) -> schemas.QualityEvents:
    """The gates' results for each version that was built in a range, rejected ones too, without samples."""

    def read(context: AssetContext) -> schemas.QualityEvents:
        page = page_of(context, first, last, limit)
        found = page.each(context, lambda partition: views.events(context, partition))
        return schemas.QualityEvents(events=[event for each in found for event in each], **page.neighbours)

    return await asset.read(read)


@router.get("/{asset_id}/partitions/{key}")
async def get_status(asset: AssetDep, key: Key) -> Status:
    """What is served for a partition, and how far to trust it. Ask this before you use the data."""
    return await asset.read(lambda context: status(context, context.partition(key)))


@router.get("/{asset_id}/partitions/{key}/inputs")
async def check_inputs(asset: AssetDep, key: Key) -> schemas.Readiness:
    """Whether the partition's inputs are proven complete now, and what is still awaited."""

    def read(context: AssetContext) -> schemas.Readiness:
        report = check(InputRequirements.of(context.contract), context.partition(key), context.adapters, context.now())
        return schemas.Readiness.model_validate(report.to_json())

    return await asset.read(read)


@router.get("/{asset_id}/partitions/{key}/versions")
async def list_versions(asset: AssetDep, key: Key) -> schemas.Versions:
    """The stored versions, with their inputs and results. Samples need the right to the DAG's task logs."""
    return await asset.read(lambda context: views.versions(context, context.partition(key), samples=asset.with_samples))


@router.get("/{asset_id}/partitions/{key}/history")
async def list_history(
    asset: AssetDep,
    key: Key,
    last: Annotated[int | None, Query(ge=1, description="The number of the latest entry to give.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> schemas.History:
    """The partition's ledger entries."""
    samples = asset.with_samples
    return await asset.read(lambda c: views.history(c, c.partition(key), last, limit, samples=samples))
