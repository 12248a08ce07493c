"""Has a pinned input changed, been withdrawn, or a missing one arrived, here or further upstream?"""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from airflow_readiness_provider.assets.context import AssetContext
from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.ledger.asset_log import AssetLog
from airflow_readiness_provider.ledger.asset_state import AssetState
from airflow_readiness_provider.ledger.entries import MAKES_LIVE, Entry
from airflow_readiness_provider.partitioning import paths
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.readiness.pinned import PinnedInput, WholeInputs
from airflow_readiness_provider.readiness.verdicts import judge

OWN_PAST = 400
"""How far a status follows an asset's own past, in partitions, while the ledger knows of no restatement."""
Version = tuple[AssetContext, Entry]


@dataclass(frozen=True)
class StaleInput:
    """An input of the asset `reader` that is no longer as pinned. `upstream` is set when a later asset inherits it."""

    reader: str
    dependency: Dependency
    what: str
    upstream: bool = False

    def describe(self, hidden: Collection[str] = ()) -> str:
        if not self.upstream:
            return self.what
        if self.reader in hidden:
            return "an input has changed further upstream"
        return f"{self.what} upstream, in {self.reader}"


@dataclass
class Staleness:
    """Tells why versions are stale. It remembers its answers, so that each upstream partition is inspected once.

    :param whole_past: follow an asset's own past to its start, and not only for `OWN_PAST` partitions
    :param hidden: the ids of upstream assets that no reason may speak of
    """

    whole_past: bool = False
    hidden: Collection[str] = ()
    _seen: dict[tuple[str, str | None], StaleInput | None] = field(default_factory=dict)
    _contexts: dict[str, AssetContext | None] = field(default_factory=dict)
    _whole_inputs: WholeInputs = field(default_factory=dict)
    _states: dict[str, AssetState] = field(default_factory=dict)

    def reason(self, context: AssetContext, entry: Entry) -> str | None:
        """Why this version is stale, or None. Raises SourceError or AccessError if an input cannot be inspected."""
        found = self.stale_input(context, entry)
        return found.describe(self.hidden) if found else None

    def out_of_sight(self, context: AssetContext, entry: Entry) -> str | None:
        """Why an input cannot be compared with its pin. One whose whole place is absent only seems cleaned up."""
        pinned = {pin.input for pin in entry.pins if pin.snapshots}
        for dependency in context.contract.dependencies:
            if dependency.name not in pinned or not dependency.restates(context.asset.partitioning):
                continue
            if (asset := dependency.published_asset) is not None:
                is_unknown = self._state_of(context, dependency).identity is None
                if is_unknown and not context.adapters.store(asset).ledger.logs():
                    return f"The store of input '{dependency.name}' is empty here. Check that it is mounted."
            elif (path := dependency.address.path) and not paths.is_url(path) and not os.path.exists(path):
                return f"Input '{dependency.name}' lies in {path}, which is not here. Check that it is mounted."
        return None

    def stale_input(self, context: AssetContext, entry: Entry) -> StaleInput | None:
        """The input, here or further upstream, that makes this version stale."""
        # A chain can be longer than Python's stack. Each version on `path` waits for the verdict on the next one.
        path: list[tuple[Entry, Iterator[Version]]] = []
        followed: Counter[str] = Counter()
        following: Version | None = (context, entry)
        try:
            while following or path:
                if following is None:
                    path.pop()
                elif found := self._enter(following, path, followed):
                    return self._mark_stale(found, path)
                following = next(path[-1][1], None) if path else None
        except BaseException:
            for each, _ in path:
                del self._seen[each.asset, each.version]
            raise
        return None

    def _enter(
        self, version: Version, path: list[tuple[Entry, Iterator[Version]]], followed: Counter[str]
    ) -> StaleInput | None:
        """The version's own reason. Without one, and if it is new, its upstream versions are next."""
        context, entry = version
        place = (entry.asset, entry.version)
        if place not in self._seen:
            pinned = context.pinned_inputs(entry)
            self._seen[place] = _reason_among(context, pinned, self._whole_inputs) or self._withdrawn(context, pinned)
            if self._seen[place] is None:
                followed[entry.asset] += 1
                path.append((entry, self._upstream(context, pinned, followed[entry.asset])))
        return self._seen[place]

    def _mark_stale(self, found: StaleInput, path: list[tuple[Entry, Iterator[Version]]]) -> StaleInput:
        if path:
            found = replace(found, upstream=True)
        for each, _ in path:
            self._seen[each.asset, each.version] = found
        return found

    def _upstream(self, context: AssetContext, inputs: list[PinnedInput], followed: int) -> Iterator[Version]:
        for pinned in inputs:
            dependency = pinned.window.dependency
            upstream = self._context_of(context, dependency)
            if pinned.kept or upstream is None or not upstream.contract.dependencies:
                continue
            if context.contract.is_own(dependency) and self._far_enough(context, dependency, followed):
                continue
            for wanted, _ in pinned.located:
                if live := upstream.log(wanted.partition).live():
                    yield upstream, live

    def _far_enough(self, context: AssetContext, own: Dependency, followed: int) -> bool:
        if self.whole_past or followed < OWN_PAST:
            return False
        state = self._state_of(context, own)
        withdrawn = any(each.partitions for each in state.holds)
        return not (state.restated or withdrawn or any(each.cause == "stale" for each in state.alerts))

    def _withdrawn(self, context: AssetContext, inputs: list[PinnedInput]) -> StaleInput | None:
        """The hold's author and reason are left out, since this asset's readers may have no right to them."""
        for pinned in inputs:
            state = self._state_of(context, pinned.window.dependency)
            for snapshot in pinned.pin.snapshots:
                if state.withdrawal(snapshot.key):
                    what = f"{snapshot.input} {snapshot.key} is on hold"
                    return StaleInput(context.asset.id, pinned.window.dependency, what)
        return None

    def _context_of(self, context: AssetContext, dependency: Dependency) -> AssetContext | None:
        if dependency.published_asset is None:
            return None
        if self._contexts.get(dependency.published_asset.id) is None:
            contract = context.contract.upstream(dependency)
            self._contexts[dependency.published_asset.id] = replace(context, contract=contract) if contract else None
        return self._contexts[dependency.published_asset.id]

    def _state_of(self, context: AssetContext, dependency: Dependency) -> AssetState:
        asset = dependency.published_asset
        if asset is None:
            return AssetState()
        if asset.id not in self._states:
            self._states[asset.id] = AssetLog(context.adapters.store(asset).ledger, asset).state()
        return self._states[asset.id]


def note_restatement(context: AssetContext, partition: Partition, entry: Entry) -> None:
    """After a swap in an asset that reads its own past: record whether later partitions read another version."""
    steps = {-each.offset for each in context.contract.dependencies if context.contract.is_own(each)}
    if not steps:
        return
    own = [each for each in context.pinned_inputs(entry) if context.contract.is_own(each.window.dependency)]
    has_readers = any(context.log(context.asset.partitioning.shift(partition, each)).live() for each in steps)
    caught_up = {
        each.key for pinned in own if not any(pinned.changes(context.adapters)) for each in pinned.pin.snapshots
    }

    def update(state: AssetState) -> AssetState | None:
        keys = set(state.restated) - caught_up
        if has_readers:
            keys.add(partition.key)
        return None if keys == set(state.restated) else state.replace(restated=tuple(sorted(keys)))

    context.record_event("restated", update, partition=partition.key)


def own_reason(context: AssetContext, entry: Entry) -> str | None:
    """Why building this version again would read something else, whatever is stale further upstream."""
    found = _reason_among(context, context.pinned_inputs(entry), {})
    return found.what if found else None


def _reason_among(context: AssetContext, inputs: list[PinnedInput], known: WholeInputs) -> StaleInput | None:
    for pinned in inputs:
        if what := _changed(context, pinned, known) or _arrived(context, pinned):
            return StaleInput(context.asset.id, pinned.window.dependency, what)
    return None


def would_undo_rollback(context: AssetContext, partition: Partition, live: Entry) -> bool:
    """Whether a build would now read what a version read that this one was rolled back from."""
    if live.kind != "rolled_back":
        return False
    sound = {(each.input, each.key, each.fingerprint) for pin in live.pins for each in pin.snapshots}
    for entry in context.log(partition).backwards():
        if entry.number <= (live.origin or 0):
            break
        if entry.kind in MAKES_LIVE and entry.version != live.version and _still_reads(context, entry, sound):
            return True
    return False


def _still_reads(context: AssetContext, undone: Entry, sound: set[tuple[str, str, str]]) -> bool:
    """Whether the snapshots in which the undone version differed from the sound one are all as they were."""
    pinned = context.pinned_inputs(undone)
    suspects = {
        each for pin in undone.pins for each in pin.snapshots if (each.input, each.key, each.fingerprint) not in sound
    }
    if not suspects:
        return not own_reason(context, undone)
    changed = {snapshot for each in pinned for snapshot, _ in each.changes(context.adapters)}
    return suspects.isdisjoint(changed) and not any(_arrived(context, each) for each in pinned)


def _changed(context: AssetContext, pinned: PinnedInput, known: WholeInputs) -> str | None:
    if pinned.kept:
        return None
    # An input that was cleaned up has not changed, and nothing could be rebuilt from it.
    changed = (each for each, fingerprint in pinned.changes(context.adapters, known) if fingerprint is not None)
    return next((f"{each.input} {each.key} has changed" for each in changed), None)


def _arrived(context: AssetContext, pinned: PinnedInput) -> str | None:
    pin = pinned.pin
    if not pin.missing:
        return None
    missing = [each for each in pinned.own_window.wanted if each.key in pin.missing]
    evidence = context.adapters.source(pinned.window.dependency).inspect(missing) if missing else []
    arrived = (each for each, seen in zip(missing, evidence, strict=True) if judge(pin.input, each, seen).snapshot)
    return next((f"{pin.input} {each.key} has arrived" for each in arrived), None)
