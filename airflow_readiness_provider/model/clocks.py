"""Wall-clock readings as instants, in zones whose clocks skip and repeat."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache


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


def start_of(day: date, zone: tzinfo) -> datetime:
    return instants_of(datetime.combine(day, time()), zone)[0]


@lru_cache(maxsize=256)
def steps_around(day: date, minutes: int, zone: tzinfo) -> tuple[datetime, ...]:
    """The instants, from the day before to the day after, at which the clock shows a multiple of `minutes`."""
    first = datetime.combine(day - timedelta(days=1), time())
    walls = (first + timedelta(minutes=offset) for offset in range(0, 3 * 1440 + 1, minutes))
    return tuple(sorted({instant for wall in walls for instant in instants_of(wall, zone)}))
