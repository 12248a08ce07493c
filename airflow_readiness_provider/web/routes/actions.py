"""The routes that offer actions and take them, with the `diff` that comes before a swap."""

import threading
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import BaseModel, Field

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.errors import StoreError
from airflow_readiness_provider.governance.diff import Difference, diff
from airflow_readiness_provider.ledger.asset_state import RequestedRun
from airflow_readiness_provider.oncall.actions import ActionRequest, Done, act
from airflow_readiness_provider.oncall.advice import Advice, advise
from airflow_readiness_provider.oncall.offers import Offer, offers
from airflow_readiness_provider.oncall.situation import Situation
from airflow_readiness_provider.web.assets import PATIENCE_SECONDS, AssetDep
from airflow_readiness_provider.web.origin import check_own_site
from airflow_readiness_provider.web.routes.assets import Key
from airflow_readiness_provider.web.routes.overview import WATCH
from airflow_readiness_provider.web.runs import RunsDep
from airflow_readiness_provider.web.views import Problem

router = APIRouter(prefix="/assets/{asset_id}")
# A comparison may take as much memory as a publish.
_COMPARISONS = threading.Semaphore(2)

Version = Annotated[str | None, Query(max_length=60)]


class Run(RequestedRun):
    """A run that someone asked for."""

    state: str | None = Field(description="Airflow's. Null if the run is gone.")


class Offers(BaseModel):
    """What can be done now."""

    offers: list[Offer]
    refusal: str | None = Field(description="Why the caller may take none of them.")
    runs: list[Run] = Field(description="The latest that were asked for, latest first.")


@router.get("/actions")
async def list_actions(
    asset: AssetDep,
    runs: RunsDep,
    partition: Annotated[
        str | None, Query(max_length=100, description="KEY or FIRST..LAST. Default: the asset.")
    ] = None,
) -> Offers:
    """The actions that apply now."""

    def read(context: AssetContext) -> Offers:
        situation, readable = Situation.read(context, partition), {each.dag_id for each in runs.dags()}
        asked = [each for each in reversed(situation.runs) if each.dag_id in readable][:3]
        return Offers(
            offers=offers(situation, runs),
            refusal=asset.rights.why_not_act(context.asset.id),
            runs=[Run(**dict(each), state=runs.state(each.dag_id, each.run_id)) for each in asked],
        )

    return await asset.run(read)


def _check_may_act(asset: AssetDep) -> None:
    if refusal := asset.rights.why_not_act(asset.contract.asset.id):
        raise HTTPException(403, refusal)


@router.post(
    "/actions",
    dependencies=[Depends(check_own_site), Depends(_check_may_act)],
    responses={409: {"model": Problem, "description": "It is not as the caller saw it, or the action is refused."}},
)
async def take_action(asset: AssetDep, runs: RunsDep, request: ActionRequest) -> Done:
    """Take an action that was offered. It is recorded under the caller's login, and a repeat does nothing."""

    def work(context: AssetContext) -> Done:
        try:
            return act(context, request, runs)
        finally:
            sight = asset.screen.sight
            WATCH.look_again([context.asset.id, *sight.catalog.downstream(context.asset.id)])

    return await asset.run(work, "action")


@router.get("/advice")
async def get_advice(
    asset: AssetDep, runs: RunsDep, partition: Annotated[str, Query(max_length=100, description="KEY or FIRST..LAST.")]
) -> Advice:
    """What mends a partition or a range, judged by its inputs as they are now."""
    may_see = asset.screen.sight.may_see
    return await asset.run(lambda context: advise(Situation.read(context, partition), runs, may_see), "inputs")


@router.get("/partitions/{key}/diff")
async def get_diff(asset: AssetDep, key: Key, before: Version = None, after: Version = None) -> Difference:
    """How two versions differ, as `readiness diff` says. Samples and gates' values need the right to task logs."""

    def read(context: AssetContext) -> Difference:
        if not _COMPARISONS.acquire(timeout=PATIENCE_SECONDS):
            raise StoreError("Two other comparisons are still running. Ask again later.")
        try:
            found = diff(context, context.partition(key), before, after)
        finally:
            _COMPARISONS.release()
        # Without an upstream contract, the columns that are sensitive through it cannot be told.
        published = [each for each in context.contract.dependencies if each.published_asset]
        may_show = asset.screen.with_values and all(map(context.contract.upstream, published))
        return found if may_show else found.model_copy(update={"samples": (), "metrics": {}})

    return await asset.run(read, "rows")
