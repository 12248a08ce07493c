"""Keeps the surveys of many assets fresh, so that no store waits for another and the process is never kept busy."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.oncall.findings import Finding
from airflow_readiness_provider.oncall.spans import Span
from airflow_readiness_provider.oncall.survey import CHECKING, DEPTH, EXPIRES_AFTER, Condition, Survey
from airflow_readiness_provider.recovery.impact import Opener
from airflow_readiness_provider.retries import with_timeout

log = logging.getLogger(__name__)
PATIENCE_SECONDS = 30.0
"""A look that has taken this long counts as one that hangs. If it ends after all, its result is used."""
REFRESH_WAIT_SECONDS = 0.5
"""How long a caller waits for a new look at an asset of which there is a whole earlier one."""
CPU_SHARE = 0.1
"""The share of a core that each kind of look may take over time, since Airflow's tasks need this process too."""
_LONGEST_REST_SECONDS = 300
_AT_ONCE = 4
_TURN_SECONDS = 2.0


@dataclass
class _Look:
    """One kind of look at one asset. Times are those of the monotonic clock."""

    patience: float
    asked_at: float | None = None
    began_at: float | None = None
    ended_at: float = -float("inf")
    costs: tuple[float, float] = (0.0, 0.0)
    error: str | None = None

    def is_due(self, assets: int) -> bool:
        """The lower of the last two costs counts, since a first look also pays for imports and for the past."""
        rest = min(min(self.costs) * assets / CPU_SHARE, _LONGEST_REST_SECONDS)
        return self.asked_at is None and time.monotonic() >= self.ended_at + rest

    @property
    def hangs(self) -> bool:
        return self.began_at is not None and time.monotonic() - self.began_at > self.patience

    @property
    def failure(self) -> str | None:
        return f"There has been no answer for more than {self.patience:g} s." if self.hangs else self.error


@dataclass
class _Watched:
    """An asset's survey, its two looks, and what they last gave."""

    survey: Survey
    ledger: _Look
    inputs: _Look
    condition: Condition | None = None

    def known(self) -> Condition:
        if failure := self.ledger.failure:
            return Condition((Span(Finding("unknown", "unreadable", "Cannot read its store.", failure)),))
        if self.condition is None or time.monotonic() - self.ledger.ended_at > EXPIRES_AFTER.total_seconds():
            return Condition((Span(CHECKING),))
        if failure := self.inputs.failure:
            unchecked = Span(Finding("unknown", "unchecked", "Cannot read its inputs, rows or past.", failure))
            spans = [each for each in self.condition.spans if each.finding is not CHECKING]
            return replace(self.condition, spans=(*spans, unchecked))
        return self.condition

    def awaited_until(self, wait: float) -> float:
        """A look that an earlier caller waited for in vain holds up no later one."""
        asked = [each for each in (self.ledger.asked_at, self.inputs.asked_at) if each is not None]
        if not asked:
            return 0
        return max(asked) + (min(wait, REFRESH_WAIT_SECONDS) if self.known().is_complete else wait)


class Watch:
    """Looks at assets when it is asked, and answers from the latest looks. Nothing runs while nobody asks."""

    def __init__(self, open_asset: Opener, depth: int = DEPTH, patience: float = PATIENCE_SECONDS) -> None:
        self._open_asset, self._depth, self._patience = open_asset, depth, patience
        self._watched: dict[str, _Watched] = {}
        self._changed = threading.Condition()
        self._lanes: dict[Hashable, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(_AT_ONCE, "readiness-overview")
        )

    def conditions(self, contracts: Sequence[Contract], wait: float) -> dict[str, Condition]:
        """Each asset's condition, by id. An asset that is not done after `wait` seconds is `checking`."""
        deadline = time.monotonic() + wait
        with self._changed:
            watched = self._refresh(contracts)
            for each in watched:
                while (left := min(each.awaited_until(wait), deadline) - time.monotonic()) > 0:
                    self._changed.wait(left)
            return {each.survey.contract.asset.id: each.known() for each in watched}

    def whole_conditions(self, contracts: Sequence[Contract]) -> dict[str, Condition]:
        """Each asset's condition, once its looks have ended, failed or outlasted their patience."""
        with self._changed:
            watched = self._refresh(contracts)
            for each in watched:
                while any(look.asked_at is not None and not look.hangs for look in (each.ledger, each.inputs)):
                    self._changed.wait(0.1)
            return {each.survey.contract.asset.id: each.known() for each in watched}

    def look_again(self, asset_ids: Iterable[str]) -> None:
        """End the rest of assets that are known to have changed."""
        with self._changed:
            for each in filter(None, map(self._watched.get, asset_ids)):
                each.ledger.costs = each.inputs.costs = (0.0, 0.0)

    def keep_only(self, asset_ids: Iterable[str]) -> None:
        with self._changed:
            for gone in self._watched.keys() - set(asset_ids):
                del self._watched[gone]

    def close(self) -> None:
        with self._changed:
            for lane in self._lanes.values():
                lane.shutdown(wait=False, cancel_futures=True)

    def _refresh(self, contracts: Sequence[Contract]) -> list[_Watched]:
        watched = [self._watching(each) for each in contracts]
        for each in watched:
            if each.ledger.is_due(len(self._watched)):
                self._ask(each.ledger, [each.survey.contract.asset.store.ledger_address], partial(self._read, each))
        return watched

    def _watching(self, contract: Contract) -> _Watched:
        known = self._watched.get(contract.asset.id)
        if known is None or (known.survey.contract is not contract and known.survey.contract != contract):
            known = _Watched(Survey(contract, self._depth), _Look(self._patience), _Look(self._patience))
            self._watched[contract.asset.id] = known
        return known

    def _ask(self, look: _Look, places: Iterable[Address], work: Callable[[], None], *, slow: bool = False) -> None:
        """Looks at one server take turns, so it gets few connections. One that hangs gives up its turn, and runs on."""

        def take_turn() -> None:
            with suppress(TimeoutError):
                with_timeout(work, _TURN_SECONDS)

        look.asked_at = time.monotonic()
        self._lanes[slow, frozenset(map(_server_of, places))].submit(take_turn)

    def _read(self, watched: _Watched) -> None:
        contract = watched.survey.contract
        error = self._run(watched, watched.ledger, watched.survey.read_ledger)
        with self._changed:
            self._finish(watched.ledger, error)
            lacks_inputs = watched.condition and not watched.condition.is_complete and watched.inputs.asked_at is None
            if error is None and (lacks_inputs or watched.inputs.is_due(len(self._watched))):
                places = [contract.asset.store.address]
                for each in contract.dependencies:
                    places.append(each.published_asset.store.address if each.published_asset else each.address)
                    places.append(Address(conn_id=each.conn_id))
                # After `close`, no lane takes more work.
                with suppress(RuntimeError):
                    self._ask(watched.inputs, places, partial(self._inspect, watched), slow=True)

    def _inspect(self, watched: _Watched) -> None:
        error = self._run(watched, watched.inputs, watched.survey.inspect)
        with self._changed:
            self._finish(watched.inputs, error)

    def _run(self, watched: _Watched, look: _Look, step: Callable[[AssetContext], None]) -> str | None:
        """Take one look. Gives its error, if it has one."""
        look.began_at, started = time.monotonic(), time.thread_time()
        contract = watched.survey.contract
        try:
            step(self._open_asset(contract))
            with self._changed:
                watched.condition = watched.survey.condition()
        except ReadinessError as error:
            return without_quotes(str(error))
        except Exception as error:
            log.exception("The look at %s failed.", contract.asset.id)
            return f"The look raised {type(error).__name__}. This process's log has the rest."
        finally:
            look.costs = (look.costs[1], time.thread_time() - started)
        return None

    def _finish(self, look: _Look, error: str | None) -> None:
        look.error, look.ended_at = error, time.monotonic()
        look.asked_at = look.began_at = None
        self._changed.notify_all()


def _server_of(address: Address) -> Hashable:
    """A connection or, for a path, its first folders, which stand for its bucket or its mount."""
    return address.conn_id or PurePath(address.path or "").parts[:3]
