"""The web application: the status API and the page. All data in it needs Airflow's login.

Each route's docstring is its description in the OpenAPI document.
"""

import pathlib
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Response
from fastapi.responses import FileResponse

from airflow_readiness_provider import __version__
from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.assets.staleness import Staleness
from airflow_readiness_provider.assets.status import Status, resolve, status
from airflow_readiness_provider.compat.api_server import get_user
from airflow_readiness_provider.compat.version import HAS_LOGIN_COOKIE
from airflow_readiness_provider.runtime.addresses import TITLE, served_at
from airflow_readiness_provider.web import views
from airflow_readiness_provider.web.access import RightsDep
from airflow_readiness_provider.web.assets import AssetDep
from airflow_readiness_provider.web.catalog import catalog

_FILES = {each.name: each for each in pathlib.Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
_PROBLEMS = {
    400: "A key or a range is malformed.",
    401: "The caller is not logged in to Airflow.",
    403: "The caller may not read a DAG that publishes the asset.",
    404: "No contract has this id.",
    503: "The asset's store or an input cannot be read.",
}
router = APIRouter(
    prefix="/assets",
    responses={code: {"model": views.Problem, "description": why} for code, why in _PROBLEMS.items()},
)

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
    seen = [loaded.contracts[each] for each in sorted(loaded.contracts) if rights.to_asset(each)]
    # No DAG is named like a file, so only those who may read every DAG see the broken ones.
    broken = [views.BrokenContract(file=f, error=error) for f, error in loaded.errors.items() if rights.to_asset(f)]
    page = [views.AssetSummary(**views.summary(each)) for each in seen[offset : offset + limit]]
    return views.Assets(assets=page, total=len(seen), broken=broken)


@router.get("/{asset_id}")
async def get_asset(asset: AssetDep) -> views.AssetDetail:
    """An asset, and how far its ledger reaches."""
    return await asset.read(views.detail)


@router.get("/{asset_id}/lineage")
def get_lineage(asset: AssetDep, rights: RightsDep) -> views.Lineage:
    """What the asset is built from, and who reads it."""
    own, inputs = asset.contract.asset, []
    for each in asset.contract.dependencies:
        hidden = each.published_asset and not rights.to_asset(each.published_asset.id)
        source = None if hidden else each.subject
        inputs.append(views.LineageInput(name=each.name, kind=each.kind, source=source))
    return views.Lineage(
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
) -> views.Statuses:
    """The status of each partition in a range."""

    def read(context: AssetContext) -> views.Statuses:
        page, state = views.page_of(context, first, last, limit), context.asset_log.state()
        found = page.each(context, lambda each: resolve(context, each, Staleness() if stale else None, state).status)
        return views.Statuses(partitions=found, earlier=page.earlier, later=page.later)

    return await asset.read(read)


@router.get("/{asset_id}/events")
async def list_quality_events(
    asset: AssetDep,
    first: First = None,
    last: Last = None,
    limit: Annotated[int, Query(ge=1, le=100, description="How many partitions.")] = 31,
) -> views.QualityEvents:
    """The gates' results for each version that was built in a range, rejected ones too, without samples."""

    def read(context: AssetContext) -> views.QualityEvents:
        page = views.page_of(context, first, last, limit)
        found = page.each(context, lambda partition: views.events(context, partition))
        return views.QualityEvents(events=list(chain(*found)), earlier=page.earlier, later=page.later)

    return await asset.read(read)


@router.get("/{asset_id}/partitions/{key}")
async def get_status(asset: AssetDep, key: Key) -> Status:
    """What is served for a partition, and how far to trust it. Ask this before you use the data."""
    return await asset.read(lambda context: status(context, context.partition(key)))


@router.get("/{asset_id}/partitions/{key}/inputs")
async def check_inputs(asset: AssetDep, key: Key) -> views.Readiness:
    """Whether the partition's inputs are proven complete now, and what is still awaited."""

    def read(context: AssetContext) -> views.Readiness:
        report = context.check_inputs(context.partition(key))
        return views.Readiness.model_validate(report.to_json())

    return await asset.read(read)


@router.get("/{asset_id}/partitions/{key}/versions")
async def list_versions(asset: AssetDep, key: Key) -> views.Versions:
    """The stored versions, with their inputs and results. Samples need the right to the DAG's task logs."""
    return await asset.read(lambda context: views.versions(context, context.partition(key), samples=asset.with_samples))


@router.get("/{asset_id}/partitions/{key}/history")
async def list_history(
    asset: AssetDep,
    key: Key,
    last: Annotated[int | None, Query(ge=1, description="The number of the latest entry to give.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> views.History:
    """The partition's ledger entries."""
    samples = asset.with_samples
    return await asset.read(lambda c: views.history(c, c.partition(key), last, limit, samples=samples))


def _guard(response: Response) -> None:
    response.headers.update(_HEADERS)


app = FastAPI(
    title=TITLE,
    version=__version__,
    description="Whether a partition can be trusted. Send a token from Airflow's /auth/token as a bearer token.",
    servers=[{"url": served_at().rstrip("/")}],
    openapi_url=None,
    dependencies=[Depends(_guard)],
)
_LOGIN = [Depends(get_user)]
# Without a cookie, a browser cannot log in for the page's own files, which hold no data.
_LOGIN_FOR_FILES = _LOGIN if HAS_LOGIN_COOKIE else []
app.include_router(router, prefix="/api/v1", dependencies=_LOGIN)


@app.get("/api/v1/openapi.json", include_in_schema=False, dependencies=_LOGIN)
def openapi() -> dict[str, Any]:
    return app.openapi()


@app.get("/", include_in_schema=False, dependencies=_LOGIN_FOR_FILES)
def page() -> FileResponse:
    return static("index.html")


@app.get("/static/{name}", include_in_schema=False, dependencies=_LOGIN_FOR_FILES)
def static(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "The page has no such file.")
    return FileResponse(_FILES[name], headers=_HEADERS)
