"""Pinned inputs: opening them as tables, and proving that they have not changed."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from airflow_readiness_provider.contract.dependency import Dependency
from airflow_readiness_provider.contract.windows import InputPartition, Window, window_for
from airflow_readiness_provider.errors import InputChangedError, SourceError, UsageError
from airflow_readiness_provider.partitioning.partitions import Partitioning
from airflow_readiness_provider.partitioning.runs import parse_run
from airflow_readiness_provider.readiness.check import InputRequirements
from airflow_readiness_provider.readiness.pins import Origin, Pin, Pins, Snapshot
from airflow_readiness_provider.readiness.ports import KeepsHistory, Sources
from airflow_readiness_provider.schema.rows import Clip, Input

log = logging.getLogger(__name__)
WholeInputs = dict[str, list[str | None]]


class OutOfReachError(SourceError):
    """The input has no rows, and this process has no way to inspect it."""


@dataclass(frozen=True)
class PinnedInput:
    """A pin with the window that it was taken from, which has moved back if the pin is a fallback.

    :param own_window: what the partition itself wanted
    """

    pin: Pin
    window: Window
    own_window: Window

    @property
    def kept(self) -> bool:
        """Whether what was built from it stays sound when it changes."""
        return self.window.dependency.on_change == "keep"

    @property
    def may_move(self) -> bool:
        """Whether it may also change while a version is built."""
        return self.kept and not self.window.dependency.changes_tear_reads

    @property
    def located(self) -> list[tuple[InputPartition, Snapshot]]:
        wanted = {each.key: each for each in self.window.wanted}
        return [(wanted[snapshot.key], snapshot) for snapshot in self.pin.snapshots if snapshot.key in wanted]

    @property
    def covers_window(self) -> bool:
        used, left_out = len(self.located), len(self.pin.missing) if self.pin.fallback == "partial" else 0
        whole = len(self.window.wanted) == used + left_out or self.window.dependency.is_runs
        return whole and used == len(self.pin.snapshots)

    def changes(self, sources: Sources, known: WholeInputs | None = None) -> Iterator[tuple[Snapshot, str | None]]:
        """Each snapshot whose fingerprint is now another, with that one: None if the partition is gone.

        :param known: remembers inputs without a grain, for a caller that asks about many partitions at once
        """
        located = self.located
        try:
            current = self._fingerprints(sources, {} if known is None else known)
        except OutOfReachError as error:
            log.info("Input '%s' is taken as it was pinned: %s", self.pin.input, error)
            return
        for (_, snapshot), fingerprint in zip(located, current, strict=True):
            if fingerprint != snapshot.fingerprint:
                yield snapshot, fingerprint

    def _fingerprints(self, sources: Sources, known: WholeInputs) -> list[str | None]:
        dependency, wanted = self.window.dependency, [each for each, _ in self.located]
        source = sources.source(dependency)
        if isinstance(source, KeepsHistory):
            return source.fingerprints_since(self.located)
        if self.window.partitioning.partitioned or dependency.is_runs or not wanted:
            return source.fingerprints(wanted)
        if dependency.identity not in known:
            known[dependency.identity] = source.fingerprints(wanted)
        return known[dependency.identity]


def pinned_inputs(needs: InputRequirements, pins: Pins) -> list[PinnedInput]:
    """The pins of the dependencies in `needs`, and those that name their own origin."""
    origins = {each.name: Origin(partitioning=needs.partitioning, dependency=each) for each in needs.dependencies}
    found = []
    for pin in pins.inputs:
        if origin := origins.get(pin.input, pin.origin):
            found.append(PinnedInput(pin, *_windows(origin, pin, pins.partition)))
    return found


def _windows(origin: Origin, pin: Pin, key: str) -> tuple[Window, Window]:
    """The window that the pin was taken from, and the partition's own."""
    dependency, output = origin.dependency, origin.partitioning
    if not dependency.is_runs:
        own = window_for(dependency, output.parse(key), output)
        if pin.fallback == "previous_partition":
            return window_for(dependency, output.shift(output.parse(key), pin.shift), output), own
        return own.shifted(pin.shift), own
    # A run's key is its logical date or its span, so no schedule is needed to find it again.
    try:
        named = [parse_run(each) for each in (*(each.key for each in pin.snapshots), *pin.missing)]
    except ValueError:
        raise UsageError(f"The pin of '{pin.input}' is not one of DAG runs. Clear the sensor.") from None
    runs = Window.of_runs(dependency, output, named)
    return runs, runs


def check_covered(needs: InputRequirements, pins: Pins) -> None:
    """Raise UsageError unless the pins cover every dependency."""
    covered = {each.pin.input for each in pinned_inputs(needs, pins) if each.covers_window}
    if lacking := [each.name for each in needs.dependencies if each.name not in covered]:
        raise UsageError(
            f"The pins for {pins.partition} do not cover input '{lacking[0]}'. Pass the output of this contract's "
            "sensor as inputs=, and clear that sensor if the contract has changed since it ran."
        )


def open_inputs(needs: InputRequirements, pins: Pins, sources: Sources) -> list[Input]:
    """The pinned inputs as tables. Raises UsageError unless the pins cover every dependency."""
    check_covered(needs, pins)
    pinned = pinned_inputs(needs, pins)
    tables = {each.name for each in needs.dependencies if each.has_rows}
    return [_open(each, sources, needs.partitioning.timezone) for each in pinned if each.pin.input in tables]


def inputs_still_pinned(
    partitioning: Partitioning, dependencies: Iterable[Dependency], pins: Pins, sources: Sources
) -> Iterator[Input]:
    """Those of the inputs that can still be read as a stored version pinned them."""
    for dependency in dependencies:
        alone = InputRequirements(partitioning=partitioning, dependencies=(dependency,))
        if not alone.dependencies[0].pins_its_rows:
            continue
        with suppress(InputChangedError, UsageError):
            yield from open_inputs(alone, pins, sources)


def _open(pinned: PinnedInput, sources: Sources, zone: str) -> Input:
    window, dependency = pinned.window, pinned.window.dependency
    clip = None
    is_selected = dependency.selects_by_time and window.partitioning.partitioned and not window.sticks_out
    if dependency.time_column and not is_selected:
        clip = Clip(dependency.time_column, *window.span, window.partitioning.timezone, zone)
    counts = [each.rows for each in pinned.pin.snapshots]
    proven = None if None in counts or pinned.may_move else sum(filter(None, counts))
    return Input(dependency.name, sources.source(dependency).rows(pinned.located), clip, dependency.reference, proven)


def verify_pins(needs: InputRequirements, pins: Pins, sources: Sources) -> None:
    """Raise InputChangedError, naming the input, unless every snapshot is still what its source holds."""
    for pinned in pinned_inputs(needs, pins):
        if pinned.may_move:
            continue
        for snapshot, _ in pinned.changes(sources):
            raise InputChangedError.of(snapshot.input, snapshot.key)


def proven_empty(needs: InputRequirements, pins: Pins) -> bool:
    """Whether there are partitioned inputs, and a producer vouched that each is whole and has no rows."""
    partitioned = [
        each.pin
        for each in pinned_inputs(needs, pins)
        if each.window.partitioning.partitioned
        and each.window.dependency.has_rows
        and not each.window.dependency.reference
    ]
    snapshots = [snapshot for pin in partitioned for snapshot in pin.snapshots]
    sound = not any(pin.degraded for pin in partitioned)
    return bool(snapshots) and sound and all(each.verified and each.rows == 0 for each in snapshots)
