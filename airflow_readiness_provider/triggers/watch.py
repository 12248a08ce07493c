"""One wait's rounds: when to poll, and which partitions."""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from airflow_readiness_provider.contract.windows import Window
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.check import InputRequirements, windows_of
from airflow_readiness_provider.readiness.evidence import Evidence
from airflow_readiness_provider.readiness.reports import InputReport, Report
from airflow_readiness_provider.triggers.probes import Hub

JITTER = 0.1
MAX_BACKOFF_SECONDS = 600
RECHECK_ROUNDS = 20
"""Partitions that have passed are inspected again this often, so that the log says if one is lost."""
_MANY = 200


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
    """One trigger's wait, with the evidence that it has gathered so far."""

    def __init__(self, hub: Hub, needs: InputRequirements, partitions: Sequence[Partition], interval: float) -> None:
        self._hub = hub
        self._needs = needs
        self._partitions = partitions
        self._interval = interval
        self._watched: list[_Watched] = []
        self._rounds = 0
        self._faults = 0

    async def next_round(self) -> list[Report]:
        """Pause, then poll. Reports that are ready rest on this round's evidence alone."""
        self._watched = self._watched or await self._lay_out()
        await asyncio.sleep(seconds_to_next_round(self._place, self._interval, self._faults, time.time()))
        self._rounds += 1
        passed = [each.positions(passed=True) for each in self._watched]
        await self._inspect([each.positions(passed=False) for each in self._watched], self._interval * (1 - JITTER))
        if self._rounds % RECHECK_ROUNDS == 0 or not any(each.positions(passed=False) for each in self._watched):
            await self._inspect(passed, 0)
        faulty = any(seen.fault for each in self._watched for seen in each.evidence.values())
        self._faults = self._faults + 1 if faulty else 0
        by_key: dict[str, list[InputReport]] = {each.key: [] for each in self._partitions}
        for each in self._watched:
            if each.report:
                by_key[each.partition.key].append(each.report)
        return [Report(key, tuple(inputs)) for key, inputs in by_key.items()]

    @property
    def _place(self) -> str:
        awaited = (each.window.wanted[at] for each in self._watched for at in each.positions(passed=False))
        return next((each.location for each in awaited), "")

    async def _lay_out(self) -> list[_Watched]:
        """On a thread, since a window can hold thousands of partitions, or need a timetable's ticks."""
        wiring = self._hub.probes.wiring

        def lay_out() -> list[_Watched]:
            pairs = ((p, window) for p in self._partitions for window in windows_of(self._needs, p, wiring))
            return [_Watched(partition, window) for partition, window in pairs if window.wanted]

        return await self._hub.in_thread(lay_out)

    async def _inspect(self, positions: Sequence[Sequence[int]], max_age: float) -> None:
        pairs = zip(self._watched, positions, strict=True)
        inspections = [asyncio.ensure_future(self._inspect_input(each, some, max_age)) for each, some in pairs if some]
        try:
            await asyncio.gather(*inspections)
        finally:
            for task in inspections:
                task.cancel()

    async def _inspect_input(self, watched: _Watched, positions: Sequence[int], max_age: float) -> None:
        window = watched.window
        found = await self._hub.inspect(window.dependency, [window.wanted[at] for at in positions], max_age)
        watched.evidence.update(zip(positions, found, strict=True))
        evidence = [watched.evidence[at] for at in range(len(window.wanted))]
        judge = partial(self._needs.report, watched.partition, window, evidence, utc_now())
        watched.report = await self._hub.in_thread(judge) if len(evidence) > _MANY else judge()
