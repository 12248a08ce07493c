"""Evidence on partitions of a Delta or an Iceberg table, and their rows at the pinned version."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider.compat.settings import setting
from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, InputChangedError, InputError, SourceError
from airflow_readiness_provider.files.deliveries import quiet_at
from airflow_readiness_provider.files.lakes.history import Step, steps_back
from airflow_readiness_provider.files.lakes.later import LaterRows
from airflow_readiness_provider.files.lakes.partitions import Holding, Partitions
from airflow_readiness_provider.files.lakes.ports import LakeTable, NoTableError, UnfitError, Version
from airflow_readiness_provider.files.lakes.selection import Selection
from airflow_readiness_provider.files.lakes.settings import LakeInputSettings, Layout
from airflow_readiness_provider.files.tables.errors import GoneError
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.clocks import utc_now
from airflow_readiness_provider.readiness.evidence import Absent, Data, Delivery, Evidence, Manifest
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.readiness.verdicts import against_delivery
from airflow_readiness_provider.schema.rows import TableRows

T = TypeVar("T")
Pinned = Sequence[tuple[InputPartition, Snapshot]]
CHECKSUM_MEGABYTES = 256


@dataclass(frozen=True)
class _Fingerprint:
    """What a pin keeps of a partition, so that it can be compared when the pinned version is gone.

    :param state: the digest of its files
    :param columns: the number of the table's columns, and their digest
    :param ids: the same of their names and ids
    :param checksum: that of its rows, if they were read
    """

    state: str
    columns: str = ""
    ids: str = ""
    checksum: str = ""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Fingerprint":
        return cls(*snapshot.fingerprint.split(".")[:4])

    def __str__(self) -> str:
        return ".".join(filter(None, (self.state, self.columns, self.ids, self.checksum)))


@dataclass
class _Look:
    """The newest version, with what is known of some partitions in it and in earlier versions."""

    table: LakeTable
    partitions_in: Callable[[Version], Partitions]
    now: Partitions
    holdings: dict[InputPartition, Holding] = field(default_factory=dict)
    wanted: Sequence[InputPartition] = ()
    _earlier: dict[int, dict[InputPartition, Holding]] = field(default_factory=dict)
    _past_ids: dict[str, Mapping[str, str]] = field(default_factory=dict)

    @cached_property
    def later(self) -> LaterRows:
        return LaterRows(self.table, self.now, self.partitions_in)

    def turn_to(self, wanted: Sequence[InputPartition]) -> None:
        if new := [each for each in wanted if each not in self.holdings]:
            self.now.selection.check_whole([each.partition for each in new], self.now.have_rows)
            self.holdings |= zip(new, self.now.holdings([each.partition for each in new]), strict=True)
        self.wanted, self._earlier = wanted, {self.now.version.id: self.holdings}

    def holding_at(self, version: int | None, wanted: InputPartition) -> Holding | None:
        """None if the version is gone, or its columns were others. A version is opened once for all partitions."""
        if version is None:
            return None
        if version not in self._earlier:
            found = {}
            with suppress(GoneError, UnfitError):
                partitions = self.partitions_in(self.table.at(version))
                found = dict(
                    zip(self.wanted, partitions.holdings([each.partition for each in self.wanted]), strict=True)
                )
            self._earlier[version] = found
        return self._earlier[version].get(wanted)

    def has_replaced_column(self, version: int, pinned: _Fingerprint) -> bool:
        """Whether a name that was pinned is now another column's. That changes values, and no file."""
        now = self.now.version.column_ids
        first = list(now.items())[: int(pinned.ids.partition("-")[0])]
        if _describe_ids(dict(first)) == pinned.ids:
            return False
        if pinned.ids not in self._past_ids:
            self._past_ids |= {_describe_ids(each): each for each in self.table.past_column_ids(version)}
        return any(now.get(name, id) != id for name, id in self._past_ids.get(pinned.ids, {}).items())

    def steps_back(self, wanted: InputPartition) -> Iterator[Step]:
        def state(version: int) -> str | None:
            holding = self.holding_at(version, wanted)
            return holding.state if holding else None

        return steps_back(self.now.version.lineage, state, lambda version: self.table.commit(version).compacts)


class LakeSource:
    """One table input. What is learned by reading is kept for as long as the partition's files are the same."""

    def __init__(self, dependency: LakeInputSettings, open_table: Callable[[Layout], LakeTable]) -> None:
        self._dependency, self._open_table = dependency, open_table
        self._look: _Look | None = None
        self._learned: dict[Hashable, tuple[str, Any]] = {}
        self._lock = threading.Lock()

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        """As `inspect`, but with no checksum."""
        return self._evidence(wanted, pinning=False)

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return self._evidence(wanted, pinning=self._dependency.on_change != "keep")

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        found = self.inspect(wanted)
        if fault := next(filter(None, (each.fault for each in found)), None):
            raise SourceError(f"Cannot look at input '{self._dependency.name}': {fault.message}")
        return [each.fingerprint for each in found]

    def fingerprints_since(self, pinned: Pinned) -> list[str | None]:
        with self._looking([each for each, _ in pinned]) as look:
            if look is None:
                return [None] * len(pinned)
            return [self._fingerprint_since(look, wanted, snapshot) for wanted, snapshot in pinned]

    def rows(self, pinned: Pinned) -> TableRows:
        """If the pinned version is gone, the newest stands in for it, provided that it has the same rows."""
        with self._looking([each for each, _ in pinned]) as look:
            if look is None or not pinned:
                raise InputChangedError(f"Input '{self._dependency.name}' has no rows any more. Clear the sensor.")
            source = self._as_pinned(look, pinned)
            if source is None:
                source = look.now
                self._check_stand_in(look, pinned)
        count, _, _ = _Fingerprint.of(pinned[0][1]).columns.partition("-")
        columns = pa.schema(list(source.columns)[: int(count)])
        fetch = partial(source.read, [each.partition for each, _ in pinned], columns)
        return TableRows("", exp.select("*").from_(exp.table_(self._dependency.name)), fetch)

    @contextmanager
    def _looking(self, wanted: Sequence[InputPartition]) -> Iterator[_Look | None]:
        """One look serves all partitions. It is None while the table has no commit with rows."""
        with self._lock:
            layout, table, version = self._find_table()
            if version is None or not wanted:
                yield None
                return
            if (
                self._look is None
                or self._look.now.version is not version
                or self._look.wanted[0].partitioning != wanted[0].partitioning
            ):

                def partitions_in(each: Version) -> Partitions:
                    return Partitions(each, Selection(self._dependency, layout, wanted[0].partitioning, each))

                self._look = _Look(table, partitions_in, partitions_in(version), wanted=wanted)
            self._look.turn_to(wanted)
            yield self._look

    def _find_table(self) -> tuple[Layout, LakeTable, Version | None]:
        absent = []
        for layout in self._dependency.layouts:
            table = self._open_table(layout)
            try:
                return layout, table, table.latest()
            except NoTableError as error:
                absent.append(error)
        raise absent[0]

    def _evidence(self, wanted: Sequence[InputPartition], *, pinning: bool) -> list[Evidence]:
        try:
            with self._looking(wanted) as look:
                if look is None:
                    return [_absent(self._dependency, each) for each in wanted]
                # From the newest, whose proof by `next_partition` serves the others.
                found = [self._inspect(look, each) for each in reversed(wanted)][::-1]
                if pinning and all(each.snapshot_id for each in found):
                    return self._with_checksums(look, found)
                return found
        except SourceError as error:
            return [Evidence.of_fault(error)] * len(wanted)

    def _inspect(self, look: _Look, wanted: InputPartition) -> Evidence:
        """Only the evidence on a partition that is proven has a `snapshot_id`."""
        dependency, version = self._dependency, look.now.version.id
        if look.holdings[wanted].rows == 0:
            self._check_possible(look, wanted)
            return _absent(dependency, wanted)
        written = None
        if dependency.freshness or dependency.quiet_for:
            written = self._once(look, wanted, "time", partial(_last_change, look, wanted))
        delivery = None
        if dependency.quiet_for or dependency.next_partition:
            delivery = self._delivery(look, wanted, written)
            if any(against_delivery(delivery)):
                return Evidence(delivery, Data(None))
        if not (rows := self._count(look, wanted)):
            return _absent(dependency, wanted)
        ids = _describe_ids(look.now.version.column_ids)
        return Evidence(
            delivery or Manifest(wanted.key, "COMPLETE", str(version), rows, written=written),
            Data(rows),
            str(_Fingerprint(look.holdings[wanted].state, _describe(look.now.columns), ids)),
            snapshot_id=str(version),
            chosen=(f"{wanted.location}@{version}",),
        )

    def _check_possible(self, look: _Look, wanted: InputPartition) -> None:
        check = partial(look.now.selection.check_possible, wanted.partition, look.now.version)
        self._once(look, wanted, "possible", check)

    def _delivery(self, look: _Look, wanted: InputPartition, written: datetime | None) -> Delivery:
        now, moved_on = utc_now(), None
        quiet = written and quiet_at(self._dependency.quiet_for, wanted, written)
        if self._dependency.next_partition:
            moved_on = look.later.moved_on(wanted, now)
        arrived = (f"version {look.now.version.id}",)
        return Delivery(
            wanted.location, arrived, written, quiet_at=quiet if quiet and quiet > now else None, moved_on=moved_on
        )

    def _count(self, look: _Look, wanted: InputPartition) -> int:
        if (rows := look.holdings[wanted].rows) is not None:
            return rows
        return self._once(look, wanted, "rows", partial(look.now.count, wanted.partition))

    def _with_checksums(self, look: _Look, found: list[Evidence]) -> list[Evidence]:
        """As far as the limit goes, from the newest partition, which is the likeliest to be compacted yet."""
        left = _checksum_limit()
        for index, wanted in reversed(list(enumerate(look.wanted))):
            if (size := look.holdings[wanted].size) <= left and (checksum := self._checksum(look, wanted)):
                found[index] = replace(found[index], fingerprint=f"{found[index].fingerprint}.{checksum}")
                left -= size
        return found

    def _checksum(self, look: _Look, wanted: InputPartition) -> str:
        """Empty if the rows have a type that the engine lacks. A sensor's own job may well read them."""
        from airflow_readiness_provider.files.lakes.checksum import checksum_of

        def compute() -> str:
            try:
                return checksum_of(self._dependency.name, look.now.read([wanted.partition], look.now.columns))
            except InputError:
                return ""

        return self._once(look, wanted, f"checksum {_describe_ids(look.now.version.column_ids)}", compute)

    def _once(self, look: _Look, wanted: InputPartition, what: str, compute: Callable[[], T]) -> T:
        state, key = look.holdings[wanted].state, (wanted, what)
        if key not in self._learned or self._learned[key][0] != state:
            self._learned[key] = state, compute()
        return cast(T, self._learned[key][1])

    def _fingerprint_since(self, look: _Look, wanted: InputPartition, snapshot: Snapshot) -> str | None:
        holding, pinned, version = look.holdings[wanted], _Fingerprint.of(snapshot), int(snapshot.snapshot_id or 0)
        if holding.state == pinned.state:
            return holding.state if look.has_replaced_column(version, pinned) else snapshot.fingerprint
        rows = self._count(look, wanted)
        if not rows and wanted.partitioning.partitioned:
            # Old partitions are cleaned up. A whole table that is emptied has changed.
            self._check_possible(look, wanted)
            return None
        if rows != snapshot.rows:
            return holding.state
        if _has_kept_rows(look, wanted, version, pinned.state) and not look.has_replaced_column(version, pinned):
            return snapshot.fingerprint
        if pinned.checksum and self._checksum(look, wanted) == pinned.checksum:
            return snapshot.fingerprint
        return holding.state

    def _as_pinned(self, look: _Look, pinned: Pinned) -> Partitions | None:
        """None if the version is gone. One of a table that was made anew has the same number, and other files."""
        version, states = int(pinned[0][1].snapshot_id or 0), [_Fingerprint.of(each).state for _, each in pinned]
        partitions = [each.partition for each, _ in pinned]
        with suppress(GoneError):
            found = look.partitions_in(look.table.at(version))
            if [each.state for each in found.holdings(partitions)] != states:
                return None
            # A clean-up spares only the files that the newest version has.
            pairs = zip(look.wanted, states, strict=True)
            if replaced := [each.partition for each, state in pairs if look.holdings[each].state != state]:
                found.open_files(replaced)
            return found
        return None

    def _check_stand_in(self, look: _Look, pinned: Pinned) -> None:
        for wanted, snapshot in pinned:
            columns = _Fingerprint.of(snapshot).columns
            first = list(look.now.columns)[: int(columns.partition("-")[0])]
            if self._fingerprint_since(look, wanted, snapshot) != snapshot.fingerprint:
                change = f"the data of {snapshot.key} has changed since, or cannot be proven the same"
            elif _describe(pa.schema(first)) != columns:
                change = "its columns have changed since"
            else:
                continue
            raise InputChangedError(
                f"Input '{snapshot.input}' was pinned at version {snapshot.snapshot_id} of {look.table}. That "
                f"version is gone, as after a VACUUM or an expiry of snapshots, and {change}. Clear the sensor to "
                "pin the present version."
            )


def _absent(dependency: LakeInputSettings, wanted: InputPartition) -> Evidence:
    rows = f"rows for {wanted.location.rpartition('#')[2]}" if wanted.partitioning.partitioned else "rows"
    return Evidence(Absent(f"a commit to {dependency.subject} with {rows}"), Data(None))


def _describe(columns: pa.Schema) -> str:
    return f"{len(columns)}-{digest([(each.name, each.type) for each in columns])[:8]}"


def _describe_ids(ids: Mapping[str, str]) -> str:
    return f"{len(ids)}-{digest(list(ids.items()))[:8]}"


def _has_kept_rows(look: _Look, wanted: InputPartition, version: int, state: str) -> bool:
    """For a partition with as many rows as were pinned: whether the history proves that they are the same."""
    for step in look.steps_back(wanted):
        before = look.holding_at(step.parent, wanted)
        if step.compacts and before and before.state == state:
            return True
    # A new file's bounds may take in the partition, although it has only rows of others.
    pinned = look.holding_at(version, wanted)
    return pinned is not None and pinned.state == state and look.holdings[wanted].includes(pinned)


def _last_change(look: _Look, wanted: InputPartition) -> datetime:
    """The time of the last commit to the partition that was no compaction, or of the oldest that is left."""
    *_, last = look.steps_back(wanted)
    return look.table.commit(last.version).time


def _checksum_limit() -> int:
    given = setting("readiness", "checksum_megabytes") or str(CHECKSUM_MEGABYTES)
    if not given.isdecimal():
        raise AccessError(f"[readiness] checksum_megabytes is '{given:.40}'. Give a whole number, or 0 for none.")
    return int(given) * 2**20
