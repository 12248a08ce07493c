"""Keeps the surveys of many assets fresh, so that no store waits for another and the process is never kept busy."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.contract import Contract
from airflow_readiness_provider.contract.types import Address
from airflow_readiness_provider.errors import ReadinessError
from airflow_readiness_provider.messages import without_quotes
from airflow_readiness_provider.oncall.findings import Finding
from airflow_readiness_provider.oncall.lanes import Lanes
from airflow_readiness_provider.oncall.spans import Span
from airflow_readiness_provider.oncall.survey import CHECKING, DEPTH, EXPIRES_AFTER, Condition, Progress, Survey
from airflow_readiness_provider.recovery.impact import Opener

log = logging.getLogger(__name__)
PATIENCE_SECONDS = 30.0
"""A look that has not moved on for this long counts as one that hangs. If it ends after all, its result is used."""
REFRESH_WAIT_SECONDS = 0.5
"""How long a caller waits for a new look at an asset of which there is a whole earlier one."""
CPU_SHARE = 0.1
"""The share of a core that each kind of look may take over time, since Airflow's tasks need this process too."""
INSPECTED_IN_ALL = 2000
"""Unless a depth is given, the assets share this many inspections of live partitions."""
_FREE_SECONDS = 0.2
_LONGEST_REST_SECONDS = 300
_LEDGERS_FIRST_SECONDS = 5
_GIVE_UP_SECONDS = 300.0
"""A dead connection may never answer, so a look that hangs for this long is left behind, and a new one starts."""


@dataclass
class _Look:
    """One kind of look at one asset. Times are those of the monotonic clock.

    :param costs: the seconds of CPU of the last two looks. The lower counts, since a first look also reads the past.
    """

    patience: float
    asked_at: float | None = None
    moved_at: float | None = None
    ended_at: float = -math.inf
    costs: tuple[float, float] = (0.04, 0.04)
    error: str | None = None

    def is_due(self, assets: int) -> bool:
        rest = min((min(self.costs) * assets - _FREE_SECONDS) / CPU_SHARE, _LONGEST_REST_SECONDS)
        return self.asked_at is None and time.monotonic() >= self.ended_at + rest

    def move(self) -> None:
        self.moved_at = time.monotonic()

    def idle(self) -> float:
        moved_at = self.moved_at
        return 0 if moved_at is None else time.monotonic() - moved_at

    @property
    def hangs(self) -> bool:
        return self.idle() > self.patience

    @property
    def failure(self) -> str | None:
        if self.hangs:
            return f"There has been no answer for more than {self.patience:g} s."
        return None if self.has_expired else self.error

    @property
    def has_expired(self) -> bool:
        return time.monotonic() - self.ended_at > EXPIRES_AFTER.total_seconds()


@dataclass
class _Watched:
    """An asset's survey, its two looks, and what they last gave.

    :param left_behind: how many looks in a row have hung. Each still holds a thread, so the next gets twice the time.
    """

    survey: Survey
    ledger: _Look
    inputs: _Look
    condition: Condition | None = None
    left_behind: int = 0

    @property
    def is_stuck(self) -> bool:
        looks = (self.ledger, self.inputs)
        return any(each.hangs and each.idle() > _GIVE_UP_SECONDS * 2**self.left_behind for each in looks)

    def known(self) -> Condition:
        if failure := self.ledger.failure:
            return Condition((Span(Finding("unknown", "unreadable", "Cannot read its store.", failure)),))
        if self.condition is None or self.ledger.has_expired:
            return Condition((Span(CHECKING),))
        if failure := self.inputs.failure:
            unchecked = Span(Finding("unknown", "unchecked", "Cannot read its inputs, rows or past.", failure))
            spans = [each for each in self.condition.spans if each.finding is not CHECKING]
            return replace(self.condition, spans=(*spans, unchecked))
        return self.condition

    def awaited_until(self, began: float, wait: float) -> float:
        """A look that an earlier caller waited for in vain holds up no later one."""
        asked = [each for each in (self.ledger.asked_at, self.inputs.asked_at) if each is not None]
        if not asked:
            return 0
        return min(max(asked), began) + (min(wait, REFRESH_WAIT_SECONDS) if self.known().is_complete else wait)


class Watch:
    """Looks at assets when it is asked, and answers from the latest looks. Nothing starts while nobody asks."""

    def __init__(self, open_asset: Opener, depth: int | None = None, patience: float = PATIENCE_SECONDS) -> None:
        self._open_asset, self._depth, self._patience = open_asset, depth, patience
        self._watched: dict[str, _Watched] = {}
        self._changed = threading.Condition()
        self._lanes = Lanes()
        self._queued_ledgers = 0
        self._ledgers_first_until = 0.0

    def conditions(self, contracts: Sequence[Contract], wait: float) -> dict[str, Condition]:
        """Each asset's condition, by id. An asset that is not done after `wait` seconds is `checking`."""
        began = time.monotonic()
        with self._changed:
            watched = self._refresh(contracts)
            for each in watched:
                while (left := each.awaited_until(began, wait) - time.monotonic()) > 0:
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
            self._lanes.close()

    def _refresh(self, contracts: Sequence[Contract]) -> list[_Watched]:
        watched = [self._watching(each) for each in contracts]
        if not self._queued_ledgers:
            self._ledgers_first_until = time.monotonic() + _LEDGERS_FIRST_SECONDS
        for each in watched:
            each.survey.depth = self._depth or max(DEPTH, INSPECTED_IN_ALL // len(self._watched))
            if each.ledger.is_due(len(self._watched)):
                self._queued_ledgers += 1
                each.ledger.asked_at = time.monotonic()
                place = each.survey.contract.asset.store.ledger_address
                self._lanes.submit("ledger", [place], partial(self._read, each), each.ledger.idle)
        return watched

    def _watching(self, contract: Contract) -> _Watched:
        known = self._watched.get(contract.asset.id)
        if known is None or (known.survey.contract is not contract and known.survey.contract != contract):
            return self._start_over(contract, left_behind=0)
        if known.is_stuck:
            return self._start_over(contract, known.left_behind + 1)
        # An equal contract may lead to upstream contracts that have changed.
        known.survey.contract = contract
        return known

    def _start_over(self, contract: Contract, left_behind: int) -> _Watched:
        ledger, inputs = _Look(self._patience), _Look(self._patience)
        watched = _Watched(Survey(contract), ledger, inputs, left_behind=left_behind)
        self._watched[contract.asset.id] = watched
        return watched

    def _read(self, watched: _Watched) -> None:
        with self._changed:
            self._queued_ledgers -= 1
        error = self._run(watched, watched.ledger, watched.survey.read_ledger)
        with self._changed:
            self._finish(watched.ledger, error)
            condition, inputs = watched.condition, watched.inputs
            if error or condition is None or inputs.asked_at is not None:
                return
            if inputs.is_due(len(self._watched)) or not (condition.is_complete or inputs.failure):
                inputs.asked_at = time.monotonic()
                # What explains an asset in trouble does not wait behind all the sound ones.
                purpose = "trouble" if any(each.partitions for each in condition.spans) else "inputs"
                places = _places_read_by(watched.survey.contract)
                self._lanes.submit(purpose, places, partial(self._inspect, watched), inputs.idle)

    def _inspect(self, watched: _Watched) -> None:
        while self._queued_ledgers and time.monotonic() < self._ledgers_first_until:
            time.sleep(0.02)
        error = self._run(watched, watched.inputs, watched.survey.inspect)
        with self._changed:
            self._finish(watched.inputs, error)
            watched.left_behind = 0

    def _run(self, watched: _Watched, look: _Look, step: Callable[[AssetContext, Progress], None]) -> str | None:
        """Take one look. Gives its error, if it has one."""
        contract, started = watched.survey.contract, time.thread_time()
        look.move()
        try:
            step(self._open_asset(contract), look.move)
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
        look.asked_at = look.moved_at = None
        self._changed.notify_all()


def _places_read_by(contract: Contract) -> list[Address]:
    places = [contract.asset.store.address]
    for each in contract.dependencies:
        published = each.published_asset
        places.append(published.store.address if published else replace(each.address, conn_id=each.conn_id))
    return places
