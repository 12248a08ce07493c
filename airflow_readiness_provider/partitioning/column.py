"""Which rows belong to a partition, for every grain, zone and type of column.

Gates, sources, clipping, `adopt` and the stores all ask here. Conditions are trees with DuckDB's meaning, which compare
the bare column with constants, so that an engine can use its indexes and skip its own partitions.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from typing import ClassVar

from sqlglot import exp

from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.partitioning.clocks import Range, joined, offsets_near, readings_of, start_of, walls_of
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.schema.types import family, is_numeric

_DAY = timedelta(days=1)
_INSTANT = timedelta(microseconds=1)
_DIGITS = re.compile(r"(\d{4})(\d\d)(\d\d)?(\d\d)?(\d\d)?(\d\d)?", re.ASCII)


@dataclass(frozen=True)
class PartitionColumn(ABC):
    """A column that says which partition a row is in. Each subclass is one way to say it.

    To take or to replace a partition's rows, select those that it `holds`, and refuse if any row is `unclear`.
    """

    column: exp.Expr
    partitioning: Partitioning
    doubt: ClassVar[str] = ""
    """Why some rows are `unclear`. It follows the column's name in a sentence."""

    @staticmethod
    def of(column: exp.Expr, kind: str, partitioning: Partitioning) -> PartitionColumn:
        """The right subclass for a column of the DuckDB type `kind`."""
        if is_numeric(kind):
            return Numbers(column, partitioning)
        ways: dict[str, type[PartitionColumn]] = {"date": Dates, "timestamp": WallTimes, "timestamptz": Instants}
        return ways.get(family(kind), Keys)(column, partitioning)

    @abstractmethod
    def holds(self, *partitions: Partition) -> exp.Expr:
        """The condition for the values that a row of one of these partitions may have."""

    @abstractmethod
    def unclear(self, partition: Partition) -> exp.Expr | None:
        """The condition for values that may be the partition's, but are shared with another or not among `holds`.

        None if there can be no such value.
        """

    @property
    def separates(self) -> bool:
        """False if every value is shared by several partitions."""
        return True

    def key_text(self, key: str) -> str | None:
        """The one value that can stand for a partition in a catalog, as text. None if this type has none."""
        return key if self.partitioning.grain in ("day", "week") else None

    def partition_of(self, value: object) -> Partition | None:
        """The partition that holds a value of this column. None if there is none, or if the value is unclear."""
        return only_partition_at(value, self.partitioning)

    def _days(self, partition: Partition) -> list[date]:
        """The local dates that the partition touches."""
        first, after = self._day_range(partition)
        return [first.date() + step * _DAY for step in range((after - first).days)]

    def _day_range(self, partition: Partition) -> Range:
        zone = self.partitioning.zone
        first, last = sorted(each.astimezone(zone).date() for each in (partition.start, partition.end - _INSTANT))
        return _midnight(first), _midnight(last + _DAY)

    def _shared_days(self, partition: Partition) -> list[Range]:
        """The days of which the partition has only a part."""
        zone, shared = self.partitioning.zone, []
        for edge, inside in ((partition.start, partition.start), (partition.end, partition.end - _INSTANT)):
            if start_of(edge.astimezone(zone).date(), zone) != edge:
                day = _midnight(inside.astimezone(zone).date())
                shared.append((day, day + _DAY))
        return joined(shared)

    def _same_days(self, partition: Partition) -> list[Partition]:
        """The partition, and all others on its days."""
        first, after = (start_of(each.date(), self.partitioning.zone) for each in self._day_range(partition))
        return self.partitioning.overlapping(first, after)

    def _between(self, low: exp.Expr, high: exp.Expr) -> exp.Expr:
        return exp.and_(self.column >= low, self.column < high)


class Instants(PartitionColumn):
    """Times with a zone."""

    def holds(self, *partitions: Partition) -> exp.Expr:
        ranges = joined((each.start, each.end) for each in partitions)
        return any_of([self._between(*(_typed(edge, "timestamptz") for edge in each)) for each in ranges])

    def unclear(self, partition: Partition) -> None:
        return None


class WallTimes(PartitionColumn):
    """Times without a zone, which are read in the partitioning's."""

    doubt = "has no time zone, and holds times that the clock shows twice"

    def holds(self, *partitions: Partition) -> exp.Expr:
        spans = joined((each.start, each.end) for each in partitions)
        return self._within(joined(each for span in spans for each in walls_of(*span, self.partitioning.zone)[0]))

    def unclear(self, partition: Partition) -> exp.Expr | None:
        _, shared = walls_of(partition.start, partition.end, self.partitioning.zone)
        return self._within(shared) if shared else None

    def _within(self, ranges: Iterable[Range]) -> exp.Expr:
        return any_of([self._between(*(_typed(edge, "timestamp") for edge in each)) for each in ranges])


class TextTimes(WallTimes):
    """Dates and times as ISO text, as SQLite keeps them. An offset at the end must be the partitioning's."""

    doubt = "holds times as text, some with another zone's offset, with no time of day, or in an hour that comes twice"

    def unclear(self, partition: Partition) -> exp.Expr:
        first, after = self._day_range(partition)
        nearby = self._within([(first - _DAY, after + _DAY)])
        found: list[exp.Expr] = [exp.and_(nearby, self._has_other_offset(partition))]
        if shared := self._shared_days(partition):
            found.append(self.column.isin(*(str(day.date()) for day, _ in shared)))
        if repeated := super().unclear(partition):
            found.append(repeated)
        return any_of(found)

    def _has_other_offset(self, partition: Partition) -> exp.Expr:
        zone, endings = self.partitioning.zone, set()
        for offset in offsets_near(partition.start, zone) | offsets_near(partition.end, zone):
            iso = time(tzinfo=timezone(offset)).isoformat("hours")[2:]
            endings |= {iso, iso.replace(":", ""), iso.removesuffix(":00"), iso.replace("+00:00", "Z")}
        has_offset = exp.or_(*(self.column.like(f"{'_' * 10}%{sign}%") for sign in "+-Z"))
        return exp.and_(has_offset, *(exp.not_(self.column.like(f"%{each}")) for each in sorted(endings)))

    def _within(self, ranges: Iterable[Range]) -> exp.Expr:
        return any_of([self._range(low, high) for low, high in ranges])

    def _range(self, low: datetime, high: datetime) -> exp.Expr:
        after = high.date() if high.time() == time() else high.date() + _DAY
        days = self._between(_text(low.date()), _text(after))
        if low.time() == high.time() == time():
            return days
        # Without the marks in which formats differ, texts sort as their times do. A bound drops its last zeros,
        # so that it is not later than a shorter form of the same time.
        plain = self.column
        for mark, other in (("T", " "), (":", "")):
            plain = exp.func("replace", plain, _text(mark), _text(other))
        start, end = (_text(f"{each:%Y-%m-%d %H%M}".removesuffix("00").removesuffix(" 00")) for each in (low, high))
        return exp.and_(days, plain >= start, plain < end)


class Dates(PartitionColumn):
    """Days of the partitioning's calendar."""

    doubt = "holds dates, which cannot tell the parts of a day apart"

    def holds(self, *partitions: Partition) -> exp.Expr:
        return self._within(joined(map(self._day_range, partitions)))

    def unclear(self, partition: Partition) -> exp.Expr | None:
        shared = self._shared_days(partition)
        return self._within(shared) if shared else None

    @property
    def separates(self) -> bool:
        return self.partitioning.minutes is None

    def _within(self, ranges: Iterable[Range]) -> exp.Expr:
        return any_of([self._between(*(_typed(edge.date(), "date") for edge in each)) for each in ranges])


class Numbers(PartitionColumn):
    """The digits of the key, as in 2025091305, or under a week or a month those of any of its days."""

    doubt = "holds numbers that are not the digits of one partition's key alone"

    def holds(self, *partitions: Partition) -> exp.Expr:
        return self.column.isin(*sorted({number for each in partitions for number in self._numbers(each)}))

    def unclear(self, partition: Partition) -> exp.Expr:
        days = [int(f"{day:%Y%m%d}") for day in self._days(partition)]
        # A day, and then its hours, minutes and seconds.
        scales = (1, 100, 10_000, 1_000_000)
        on_its_days = any_of([self._between(*map(exp.convert, (days[0] * n, (days[-1] + 1) * n))) for n in scales])
        others = {number for each in self._same_days(partition) if each != partition for number in self._numbers(each)}
        return exp.and_(on_its_days, exp.not_(self.column.isin(*sorted(others ^ self._numbers(partition)))))

    def key_text(self, key: str) -> str | None:
        has_offset = self.partitioning.minutes and self.partitioning.timezone != "UTC"
        return None if has_offset else _digits(key)

    def partition_of(self, value: object) -> Partition | None:
        found = super().partition_of(value)
        return found if found and value in self._numbers(found) else None

    def _numbers(self, partition: Partition) -> set[int]:
        key = partition.key
        numbers = {int(_digits(re.sub(r"(?<=T)(\d+)[+-]\d+", r"\1", key)))}
        if self.partitioning.minutes is None:
            numbers |= {int(f"{day:%Y%m%d}") for day in self._days(partition)}
        elif "+" not in key:
            # Published rows may have the digits of an offset west of Greenwich as well.
            numbers.add(int(_digits(key)))
        return numbers


class Keys(PartitionColumn):
    """The key itself, as text."""

    doubt = "holds dates or times as text that is not a partition's key"

    def holds(self, *partitions: Partition) -> exp.Expr:
        return self._as_text.isin(*(each.key for each in partitions))

    def unclear(self, partition: Partition) -> exp.Expr:
        text, (first, after) = self._as_text, self._day_range(partition)
        dashed = exp.and_(text >= f"{first:%Y-%m-%d}", text < f"{after:%Y-%m-%d}")
        digits = exp.and_(text >= f"{first:%Y%m%d}", text < f"{after:%Y%m%d}")
        # Some collations pass over a dash, so that the two ranges mix.
        has_dashes = text.like("____-__-__%")
        on_its_days = exp.or_(exp.and_(dashed, has_dashes), exp.and_(digits, exp.not_(text.like("____-%"))))
        return exp.and_(on_its_days, exp.not_(self.holds(*self._same_days(partition))))

    def key_text(self, key: str) -> str:
        return key

    def partition_of(self, value: object) -> Partition | None:
        found = super().partition_of(value)
        return found if found and found.key == value else None

    @property
    def _as_text(self) -> exp.Expr:
        return exp.cast(self.column, "text")


def partitions_at(value: object, partitioning: Partitioning) -> list[Partition]:
    """Every partition in which a row may lie whose partition column has this value, in whichever format."""
    with suppress(PartitionError):
        return [partitioning.parse(str(value))]
    if not isinstance(value, date):
        value = _parsed(str(value))
    if not isinstance(value, date) or not 1900 < value.year < 9000:
        return []
    zone = partitioning.zone
    if not isinstance(value, datetime):
        return partitioning.overlapping(start_of(value, zone), start_of(value + _DAY, zone))
    instants = [value] if value.tzinfo else readings_of(value, zone)
    return sorted(filter(partitioning.exists, set(map(partitioning.containing, instants))))


def only_partition_at(value: object, partitioning: Partitioning) -> Partition | None:
    found = partitions_at(value, partitioning)
    return found[0] if len(found) == 1 else None


def any_of(conditions: Sequence[exp.Expr]) -> exp.Expr:
    """The conditions joined by OR, as a balanced tree: a chain of a month's hours is deeper than a parser's stack."""
    half = len(conditions) // 2
    return exp.or_(any_of(conditions[:half]), any_of(conditions[half:])) if half else conditions[0]


def _parsed(text: str) -> date | None:
    with suppress(ValueError):
        if digits := _DIGITS.fullmatch(text):
            year, month, day, hour, minute, second = (int(each or 0) for each in digits.groups())
            found = datetime(year, month, day if digits[3] else 1, hour, minute, second)
            return found if digits[4] else found.date()
        return date.fromisoformat(text) if len(text) == len("2025-09-13") else datetime.fromisoformat(text)
    return None


def _digits(key: str) -> str:
    return key.replace("-", "").replace("T", "")


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())


def _text(value: object) -> exp.Expr:
    return exp.Literal.string(str(value))


def _typed(value: date, kind: str) -> exp.Expr:
    return exp.cast(_text(value), kind)
