"""Wall-clock readings as instants, in zones whose clocks skip and repeat."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise

Range = tuple[datetime, datetime]
"""From the first time up to, and not including, the second."""
# No offset is this large, and no zone changes its clock twice within so short a time.
_NEAR = timedelta(days=2)


def utc_now() -> datetime:
    return datetime.now(UTC)


def utc(instant: datetime) -> datetime:
    """The same instant as a plain UTC datetime, whose arithmetic no clock change disturbs."""
    moved = instant.astimezone(UTC)
    return datetime.combine(moved.date(), moved.time(), UTC).replace(fold=0)


def instants_of(wall: datetime, zone: tzinfo) -> list[datetime]:
    """When the clock shows `wall`: once, twice if it is set back, or the moment at which it jumps past."""
    early, late = sorted(wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if early == late:
        return [early]
    if early.astimezone(zone).replace(tzinfo=None) == wall:
        return [early, late]
    while (gap := int((late - early).total_seconds())) > 1:
        middle = early + timedelta(seconds=gap // 2)
        if middle.astimezone(zone).replace(tzinfo=None) < wall:
            early = middle
        else:
            late = middle
    return [late]


@lru_cache(maxsize=256)
def start_of(day: date, zone: tzinfo) -> datetime:
    return instants_of(datetime.combine(day, time()), zone)[0]


@lru_cache(maxsize=256)
def steps_around(day: date, minutes: int, zone: tzinfo) -> tuple[datetime, ...]:
    """The instants, from the day before to the day after, at which the clock shows a multiple of `minutes`."""
    first = datetime.combine(day - timedelta(days=1), time())
    walls = (first + timedelta(minutes=offset) for offset in range(0, 3 * 1440 + 1, minutes))
    return tuple(sorted({instant for wall in walls for instant in instants_of(wall, zone)}))


def readings_of(wall: datetime, zone: tzinfo) -> list[datetime]:
    """The instants that a time without a zone may mean. One that the clock skips is moved forward, as in SQL."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return [first, second] if first < second else [first]


def walls_of(start: datetime, end: datetime, zone: tzinfo) -> tuple[list[Range], list[Range]]:
    """The ranges of times without a zone that may mean an instant in [start, end), and those that may also not."""
    cuts = sorted({*_cuts_near(start, zone), *_cuts_near(end, zone)})
    possible, shared = [], []
    for low, high in pairwise(cuts):
        inside = [start <= each < end for each in readings_of(low, zone)]
        if any(inside):
            possible.append((low, high))
            if not all(inside):
                shared.append((low, high))
    return joined(possible), joined(shared)


def joined(ranges: Iterable[Range]) -> list[Range]:
    """The ranges in order, with those that touch made one."""
    found: list[Range] = []
    for low, high in sorted(ranges):
        if found and low <= found[-1][1]:
            found[-1] = found[-1][0], max(high, found[-1][1])
        else:
            found.append((low, high))
    return found


def offsets_near(instant: datetime, zone: tzinfo) -> set[timedelta]:
    """The zone's offsets from UTC within two days of `instant`."""
    return {_offset(instant + shift, zone) for shift in (-_NEAR, _NEAR)}


def _cuts_near(edge: datetime, zone: tzinfo) -> list[datetime]:
    """Every time on the clock at which its readings may pass from one side of `edge` to the other."""
    offsets, instants = offsets_near(edge, zone), [edge]
    if len(offsets) > 1:
        before, seconds = edge - _NEAR, range(2 * _NEAR.days * 86_400 + 1)
        first = _offset(before, zone)
        change = bisect_left(seconds, True, key=lambda each: _offset(before + timedelta(seconds=each), zone) != first)
        instants.append(before + timedelta(seconds=change))
    return [(instant + offset).replace(tzinfo=None) for instant in instants for offset in offsets]


def _offset(instant: datetime, zone: tzinfo) -> timedelta:
    return instant.astimezone(zone).utcoffset() or timedelta()
