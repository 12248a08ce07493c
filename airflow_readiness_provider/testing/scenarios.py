"""Operations to interrupt, and what must hold of a partition whatever became of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa
import pytest

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.ledger.entries import MAKES_LIVE
from airflow_readiness_provider.partitioning.durations import Duration
from airflow_readiness_provider.publishing.outcome import Outcome
from airflow_readiness_provider.publishing.publish import Request, publish
from airflow_readiness_provider.recovery.gc import Retention, gc
from airflow_readiness_provider.recovery.rollback import rollback
from airflow_readiness_provider.schema.rows import FrameRows
from airflow_readiness_provider.testing.faults import MODES, Fault, Operation, Tap, attempt
from airflow_readiness_provider.testing.project import DAY, Fixtures, MakeAsset, Published

GATE = "violation_count(id >= 0) = 0"
EVERYTHING = Retention(retention=Duration(), abandoned_after=Duration(), shadows=True)


def ids_of(batch: int) -> list[int]:
    """A negative batch fails the gate."""
    return [10 * batch + offset for offset in range(3)]


def publish_batch(context: AssetContext, *, key: str, batch: int, shadow: Any = "never") -> Outcome:
    request = Request(FrameRows(pa.table({"id": ids_of(batch)})), reason=str(batch), shadow=shadow)
    return publish(context, context.partition(key), request)


def roll_back(context: AssetContext, *, key: str, version: str | None = None) -> object:
    return rollback(context, context.partition(key), version)


def collect(context: AssetContext, *, key: str, retention: Retention = EVERYTHING) -> object:
    return gc(context, context.partition(key), retention)


@dataclass
class Witness:
    """Watches one partition. `served` has the version of each entry that made one live, after None for the start."""

    asset: Published
    context: AssetContext
    key: str = DAY
    served: list[str | None] = field(default_factory=lambda: [None])
    ids: dict[str | None, list[int]] = field(default_factory=lambda: {None: []})
    read_up_to: int = 0
    checked_up_to: int = 0
    outside_at: int = 0

    @property
    def log(self) -> Any:
        return self.context.log(self.context.partition(self.key))

    def check(self, *results: Any) -> list[int]:
        """`results` are those of the operations since the last check, with None for each that did not finish."""
        head = self.log.head()
        for number in range(self.read_up_to + 1, (head.number if head else 0) + 1):
            self._follow(self.log.at(head, number))
        for result in results:
            if getattr(result, "status", None) in ("published", "rolled_back"):
                assert result.version in self.served[self.checked_up_to + 1 :], "an acknowledged commit is lost"
                self.outside_at = max(self.outside_at, self.served.index(result.version, self.checked_up_to + 1))
        self.checked_up_to = len(self.served) - 1
        assert (head.live.version if head and head.live else None) == self.served[-1]
        restorable = [each for each in head.kept if each.role == "replaced"][-1:] if head else []
        for each in [head.live, *restorable] if head and head.live else []:
            rows = self.context.store.read(self.log.at(head, each.entry)).read_all()
            assert sorted(rows["id"].to_pylist()) == self.ids[each.version]
        outside = sorted(row["id"] for row in self.asset.backend.outside(self.asset.contract, self.key))
        allowed = [self.ids[each] for each in self.served[self.outside_at :]]
        assert outside in allowed, "outside readers see a torn, failed or outdated version"
        self.outside_at += allowed.index(outside)
        return outside

    def _follow(self, entry: Any) -> None:
        self.read_up_to = entry.number
        if entry.kind == "published":
            assert int(entry.reason) >= 0, "a version that fails its gate is live"
            self.ids[entry.version] = ids_of(int(entry.reason))
        if entry.kind in MAKES_LIVE:
            assert entry.base == self.served[-1], "a commit replaced a version that it had not seen"
            self.served.append(entry.version)

    def check_settled(self, result: object) -> None:
        assert self.check(result) == self.ids[self.served[-1]]

    def check_nothing_is_left_behind(self) -> None:
        self.check_settled(collect(self.context, key=self.key))
        assert self.context.store.versions(self.key) == list(filter(None, self.served[-1:]))


def first_publish(witness: Witness, batches: Iterator[int]) -> Iterator[tuple[Witness, Operation]]:
    """A new partition each time."""
    for day in count():
        fresh = Witness(witness.asset, witness.context, str(date(2020, 1, 1) + timedelta(day)))
        yield fresh, partial(publish_batch, key=fresh.key, batch=next(batches))


def republish(witness: Witness, batches: Iterator[int]) -> Iterator[tuple[Witness, Operation]]:
    publish_batch(witness.context, key=DAY, batch=next(batches))
    while True:
        yield witness, partial(publish_batch, key=DAY, batch=next(batches))


def rolling_back(witness: Witness, batches: Iterator[int]) -> Iterator[tuple[Witness, Operation]]:
    versions = [publish_batch(witness.context, key=DAY, batch=next(batches)).version for _ in range(2)]
    for turn in count():
        yield witness, partial(roll_back, key=DAY, version=versions[turn % 2])


def collecting(witness: Witness, batches: Iterator[int]) -> Iterator[tuple[Witness, Operation]]:
    publish_batch(witness.context, key=DAY, batch=next(batches))
    while True:
        publish_batch(witness.context, key=DAY, batch=next(batches))
        yield witness, partial(collect, key=DAY)


SCENARIOS = {"first_publish": first_publish, "publish": republish, "rollback": rolling_back, "gc": collecting}


def sweep(asset: Published, tap: Tap, scenario: str, mode: str) -> int:
    """Stop the scenario's operation at each call in turn, and run it again. Returns the number of faults."""
    context, _ = asset.open()
    cases = SCENARIOS[scenario](Witness(asset, context), count(1))
    for at, (witness, operation) in enumerate(cases, 1):
        fault = Fault(mode, at)
        result = attempt(context, tap, operation, fault)
        witness.check(result)
        if not fault.fired:
            assert result is not None
            witness.check_nothing_is_left_behind()
            return at - 1
        # An operation that rode the fault out has nothing to recover from.
        if result is None:
            witness.check_settled(operation(context))
        # A fault can leave the hint of the asset's log behind, and each turn would then have one more call to stop.
        context.record_event("identity", lambda state: state)
        if scenario in ("gc", "first_publish"):
            witness.check_nothing_is_left_behind()
    raise AssertionError("A scenario never runs out of cases.")


CASES = [(scenario, mode) for scenario in ("publish", "rollback", "gc") for mode in MODES] + [("first_publish", "kill")]


class FaultSuite(Fixtures):
    """Stops a publish, a rollback and a gc at every storage call in turn. It needs the fixtures `backend` and `tap`."""

    @pytest.mark.parametrize(("scenario", "mode"), CASES)
    def test_readers_see_one_whole_version_and_the_next_run_recovers(
        self, stored_asset: MakeAsset, tap: Tap, scenario: str, mode: str
    ) -> None:
        assert sweep(stored_asset(GATE), tap, scenario, mode) >= 1
