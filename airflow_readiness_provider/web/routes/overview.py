"""The route of the overview."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from airflow_readiness_provider.errors import UsageError
from airflow_readiness_provider.oncall.overview import LIMIT, check_states, overview
from airflow_readiness_provider.oncall.report import Overview
from airflow_readiness_provider.oncall.watch import Watch
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.partitions import MAX_PARTITIONS
from airflow_readiness_provider.web.access import RightsDep
from airflow_readiness_provider.web.assets import open_in_server

router = APIRouter()
WATCH = Watch(open_in_server)


@router.get("/overview")
def get_overview(
    rights: RightsDep,
    owner: Annotated[list[str] | None, Query(description="Only these owners' assets.")] = None,
    state: Annotated[list[str] | None, Query(description="Only assets with one of these states or causes.")] = None,
    limit: Annotated[int, Query(ge=0, le=MAX_PARTITIONS, description="How many partitions an asset lists.")] = LIMIT,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for assets without a recent look.")] = 5,
) -> Overview:
    """What needs attention in each asset that the caller may see."""
    if not rights.to_any_dag():
        raise HTTPException(403, "You may not read any DAG. Ask an Airflow admin for access.")
    try:
        check_states(state or ())
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    rights.expect_many()
    sight = rights.sight()
    WATCH.keep_only(sight.catalog.contracts)
    seen = [contract for asset_id, contract in sight.catalog.contracts.items() if sight.may_see(asset_id)]
    conditions = WATCH.conditions(seen, wait)
    return overview(sight, conditions, utc_now(), owners=owner or (), states=state or (), limit=limit)
