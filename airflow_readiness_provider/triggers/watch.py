"""One wait's rounds: when to poll, and which partitions."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from airflow_readiness_provider.contract.windows import Window
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.check import InputRequirements, windows_of
from airflow_readiness_provider.readiness.evidence import Evidence
from airflow_readiness_provider.readiness.ports import Sources
from airflow_readiness_provider.readiness.reports import InputReport, Report
from airflow_readiness_provider.triggers.hub import Hub
from airflow_readiness_provider.triggers.places import place_of

JITTER = 0.1
MAX_BACKOFF_SECONDS = 600
RECHECK_ROUNDS = 20
"""Partitions that have passed are inspected again this often, so that the log says if one is lost."""
_MANY = 200
_FEW = 50
"""So many input partitions are laid out on the loop, in about a millisecond."""


def seconds_to_next_round(place: str, interval: float, faults: int, now: float) -> float:
    """The pause before a poll. Waits on one place wake together, to share its probe, and places are spread out.

    Each round with a fault in a row doubles the pause.
    """
    chance = random.Random(place)
    period = max(interval, 0.01) * (1 + JITTER * chance.random())
    skipped = min(2 ** min(faults, 20), max(MAX_BACKOFF_SECONDS // period, 1)) - 1
    return float(period - (now + period * chance.random()) % period + skipped * period)


@dataclass
class _Watched:
    """One input of one output partition."""

    partition: Partition
    window: Window
    evidence: dict[int, Evidence] = field(default_factory=dict)
    report: InputReport | None = None

    def positions(self, *, passed: bool) -> list[int]:
        if self.report is None:
            return [] if passed else list(range(len(self.window.wanted)))
        return [index for index, each in enumerate(self.report.findings) if bool(each.reasons) != passed]


class Watch:
    """One trigger's wait, with the evidence that it has gathered so far.

    Every object that sleeping waits hold lengthens the garbage collector's full pass, which stops the event loop.
    So a small wait of which nothing has passed keeps only its arguments, and lays its windows out in each round.
    """

    def __init__(
        self, hub: Hub, needs: dict[str, Any], partitions: Sequence[str], interval: float, seconds: float
    ) -> None:
        self._hub = hub
        self._needs = needs
        self._partitions = partitions
        self._interval = interval
        self._ends = time.time() + seconds
        self._watched: Sequence[_Watched] = ()
        self._small = False
        self._lane = self._table = ""
        self._rounds = 0
        self._faults = 0

    async def next_round(self) -> list[Report]:
        """Pause, then poll. Reports that are ready rest on this round's evidence alone.

        Raises TimeoutError once the wait's `seconds` are over.
        """
        if not self._lane:
            async with self._in_time():
                await self._prepare()
        pause = seconds_to_next_round(self._table, self._interval, self._faults, time.time())
        await self._hub.pacer.alarm(pause, self._lane, self._ends)
        async with self._in_time():
            return await self._poll()

    def _in_time(self) -> asyncio.Timeout:
        if (left := self._ends - time.time()) <= 0:
            raise TimeoutError
        return asyncio.timeout(left)

    async def _prepare(self) -> None:
        needs = self._hub.requirements(self._needs)
        if _one_each(needs) and len(self._partitions) * len(needs.dependencies) <= _FEW:
            self._small = True
            self._lane, self._table = place_of(needs.dependencies[0])
            return
        # A window can hold thousands of partitions, or need a timetable's ticks.
        self._watched = await self._hub.in_thread(partial(self._lay_out, needs, self._hub.probes.wiring))
        size = sum(len(each.window.partitions) + abs(each.window.dependency.offset) for each in self._watched)
        self._small = size <= _FEW and not any(each.is_runs for each in needs.dependencies)
        self._settle()

    async def _poll(self) -> list[Report]:
        needs = self._hub.requirements(self._needs)
        if self._small and not self._watched:
            self._watched = self._lay_out(needs, self._hub.probes.wiring)
        self._rounds += 1
        passed = [each.positions(passed=True) for each in self._watched]
        pending = [each.positions(passed=False) for each in self._watched]
        await self._inspect(needs, pending, self._interval * (1 - JITTER))
        if self._rounds % RECHECK_ROUNDS == 0 or not any(each.positions(passed=False) for each in self._watched):
            await self._inspect(needs, passed, 0)
        faulty = any(seen.fault for each in self._watched for seen in each.evidence.values())
        self._faults = self._faults + 1 if faulty else 0
        by_key: dict[str, list[InputReport]] = {key: [] for key in self._partitions}
        for each in self._watched:
            if each.report:
                by_key.setdefault(each.partition.key, []).append(each.report)
        self._settle()
        return [Report(key, tuple(inputs)) for key, inputs in by_key.items()]

    def _settle(self) -> None:
        """Wake next with the first input that is awaited, and let go of what is quickly made again."""
        for each in self._watched:
            if each.positions(passed=False):
                self._lane, self._table = place_of(each.window.dependency)
                break
        if self._small and not any(each.positions(passed=True) for each in self._watched):
            self._watched = ()

    def _lay_out(self, needs: InputRequirements, sources: Sources) -> list[_Watched]:
        watched = []
        for key in self._partitions:
            partition = needs.partitioning.parse(key)
            watched += [_Watched(partition, each) for each in windows_of(needs, partition, sources) if each.wanted]
        return watched

    async def _inspect(self, needs: InputRequirements, positions: Sequence[Sequence[int]], max_age: float) -> None:
        chosen = [(each, some) for each, some in zip(self._watched, positions, strict=True) if some]
        if len(chosen) == 1:
            await self._inspect_input(needs, *chosen[0], max_age)
            return
        inspections = [asyncio.ensure_future(self._inspect_input(needs, *each, max_age)) for each in chosen]
        try:
            await asyncio.gather(*inspections)
        finally:
            for task in inspections:
                task.cancel()

    async def _inspect_input(
        self, needs: InputRequirements, watched: _Watched, positions: Sequence[int], max_age: float
    ) -> None:
        window = watched.window
        if place_of(window.dependency).table == self._table:
            # The other waits on this table are awake too, so no evidence need be kept for them.
            max_age = 0
        found = await self._hub.inspect(window.dependency, [window.wanted[at] for at in positions], max_age)
        watched.evidence.update(zip(positions, found, strict=True))
        evidence = [watched.evidence[at] for at in range(len(window.wanted))]
        judge = partial(needs.report, watched.partition, window, evidence, utc_now())
        watched.report = await self._hub.in_thread(judge) if len(evidence) > _MANY else judge()


def _one_each(needs: InputRequirements) -> bool:
    """Whether a partition needs just one partition of each input."""
    if needs.span or needs.logical_dates or not needs.dependencies:
        return False
    return not any(each.is_runs or each.lookback or each.offset or each.partitioning for each in needs.dependencies)
