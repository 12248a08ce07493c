"""The asset that a route names, and reading its store without holding up the others or Airflow's API."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal, TypeVar

from fastapi import Depends, HTTPException, Path

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.errors import (
    ConflictError,
    PartitionError,
    ReadinessError,
    UnavailableError,
    UsageError,
)
from airflow_readiness_provider.ledger.entries import Author
from airflow_readiness_provider.plugins import Wiring
from airflow_readiness_provider.web.access import Rights, RightsDep
from airflow_readiness_provider.web.screen import Screen

T = TypeVar("T")
PATIENCE_SECONDS = 30.0
CLIENT_SECONDS = 300
"""How long a client such as S3's is used, before its connection is looked up again."""

Work = Literal["ledger", "inputs", "rows", "action"]
_THREADS: dict[tuple[str, Work], ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(3, "readiness-api"))


def open_in_server(contract: Contract, login: str = "airflow") -> AssetContext:
    """An asset, opened in a user's name. DAG authors' callbacks never run in the API server."""
    author = Author(actor=login, run_id=f"page__{uuid.uuid4().hex[:12]}")
    return AssetContext(contract, Wiring(_clients(time.monotonic() // CLIENT_SECONDS)), author, runs_callbacks=False)


@lru_cache(maxsize=1)
def _clients(period: float) -> Wiring:
    return Wiring()


@dataclass(frozen=True)
class Permitted:
    """An asset that the caller may see."""

    contract: Contract
    rights: Rights
    screen: Screen

    async def run(self, work: Callable[[AssetContext], T], kind: Work = "ledger") -> T:
        """On the asset's own threads for this kind of work, so that a store or an input that hangs uses only those."""
        asset_id, login = self.contract.asset.id, self.rights.login
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                running = _THREADS[asset_id, kind].submit(lambda: work(open_in_server(self.contract, login)))
                return await asyncio.wrap_future(running)
        except TimeoutError:
            advice = {
                "action": "The action may still take effect; look again.",
                "inputs": "Check its store and inputs.",
            }
            problem = f"{asset_id} gave no answer in {PATIENCE_SECONDS:g} s. {advice.get(kind, 'Check its store.')}"
            raise HTTPException(503, problem) from None
        except ReadinessError as error:
            raise HTTPException(_code_of(error, kind), self.screen.error(error)) from None


def _code_of(error: ReadinessError, kind: Work) -> int:
    if isinstance(error, ConflictError | UnavailableError):
        return 409
    is_mistake = isinstance(error, PartitionError) or (kind in ("action", "rows") and type(error) is UsageError)
    return 400 if is_mistake else 503


def _permitted(asset_id: Annotated[str, Path(max_length=200)], rights: RightsDep) -> Permitted:
    # The right comes first, so that a caller without it does not learn which assets exist.
    if not rights.to_asset(asset_id):
        raise HTTPException(403, "You may not read a DAG that publishes this asset. Ask an Airflow admin for access.")
    sight = rights.sight()
    if (contract := sight.catalog.contracts.get(asset_id)) is None:
        raise HTTPException(404, "No contract loads with this id. The overview names the broken ones.")
    return Permitted(contract, rights, Screen.of(contract, sight, rights.to_values(asset_id)))


AssetDep = Annotated[Permitted, Depends(_permitted)]
