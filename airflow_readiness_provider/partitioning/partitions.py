"""Partitions: half-open spans of instants, each with a key, that tile time in a zone."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator, model_validator

from airflow_readiness_provider.errors import PartitionError
from airflow_readiness_provider.messages import suggest
from airflow_readiness_provider.models import Spec, mistake
from airflow_readiness_provider.partitioning.clocks import start_of, steps_around, utc
from airflow_readiness_provider.partitioning.durations import Duration

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MAX_PARTITIONS = 100_000
_FULL_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED_GRAINS = ("hour", "day", "week", "month", "none")
_KEY = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d)(?:T(\d\d)(\d\d)?([+-]\d{4})?)?)?", re.ASCII)
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True, order=True)
class Partition:
    """The instants from `start` up to, and not including, `end`. Both are in UTC."""

    start: datetime
    end: datetime
    key: str

    def __str__(self) -> str:
        return self.key


ALL = Partition(datetime(1900, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC), "all")


class Partitioning(Spec):
    """How time is cut into partitions.

    >>> trading_days = Partitioning(grain="day", timezone="America/New_York", days="weekdays")
    """

    grain: str = Field(description="hour, day, week, month, none, or a number of minutes or hours such as 15m or 6h.")
    timezone: str = Field("UTC", description="An IANA zone such as America/New_York.")
    days: tuple[str, ...] | None = Field(None, description="The weekdays that have partitions, or 'weekdays'.")

    if TYPE_CHECKING:

        def __init__(self, *, grain: str, timezone: str = "UTC", days: Sequence[str] | None = None) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _accept_grain_alone(cls, data: Any) -> Any:
        return {"grain": data} if isinstance(data, str) else data

    @field_validator("grain")
    @classmethod
    def _check_grain(cls, given: str) -> str:
        grain = given.strip().lower()
        if grain in _NAMED_GRAINS:
            return grain
        if not grain[:1].isdigit():
            raise ValueError(f"'{grain}' is no grain. {suggest(grain, (*_NAMED_GRAINS, '15m', '6h'))}")
        length = Duration.parse(given)
        if length.days or not 0 < length.seconds < 86_400 or length.seconds % 60 or 86_400 % length.seconds:
            raise ValueError(f"'{grain}' does not divide a day. Use whole minutes or hours that do, such as 15m or 6h.")
        return "hour" if length.seconds == 3600 else str(length)

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        if name == "UTC" or name.upper() in ("UTC", "ETC/UTC"):
            return "UTC"
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            hint = suggest(name, available_timezones())
            hint = hint if hint.startswith("Did") else "Use an IANA name such as America/New_York."
            raise ValueError(f"'{name}' is no time zone. {hint}") from None

    @field_validator("days", mode="before")
    @classmethod
    def _check_days(cls, days: Any) -> tuple[str, ...]:
        given = [str(day).strip().lower() for day in (days if isinstance(days, list | tuple) else str(days).split(","))]
        if given == ["weekdays"]:
            return WEEKDAYS[:5]
        if not given or any(day not in WEEKDAYS + _FULL_WEEKDAYS for day in given):
            raise ValueError(f"write 'weekdays', or a list taken from {', '.join(WEEKDAYS)}.")
        return tuple(day for day in WEEKDAYS if day in {name[:3] for name in given})

    @model_validator(mode="after")
    def _check_days_fit_grain(self) -> Partitioning:
        if self.days and self.grain in ("week", "month", "none"):
            raise mistake(f"'days' needs a grain of a day or less, not '{self.grain}'. Remove it.", "days")
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def partitioned(self) -> bool:
        return self.grain != "none"

    @property
    def minutes(self) -> int | None:
        """The nominal length of a grain shorter than a day."""
        if self.grain == "hour":
            return 60
        return None if self.grain in _NAMED_GRAINS else Duration.parse(self.grain).seconds // 60

    @property
    def every_day(self) -> Self:
        """The same grain and zone without `days`, under which a recorded key may no longer exist."""
        return self.model_copy(update={"days": None})

    def local_date(self, partition: Partition) -> date:
        return partition.start.astimezone(self.zone).date()

    def exists(self, partition: Partition) -> bool:
        return self.days is None or WEEKDAYS[self.local_date(partition).weekday()] in self.days

    def containing(self, instant: datetime) -> Partition:
        """The span that holds `instant`, whether or not `days` allows it."""
        if not self.partitioned:
            return ALL
        instant = utc(instant)
        day = instant.astimezone(self.zone).date()
        minutes = self.minutes
        edges = steps_around(day, minutes, self.zone) if minutes else self._calendar_edges(day)
        index = bisect_right(edges, instant)
        return Partition(edges[index - 1], edges[index], self._key_of(edges[index - 1]))

    def _calendar_edges(self, day: date) -> tuple[datetime, ...]:
        # A third edge serves zones whose clock is set back across midnight, or that skip a date.
        if self.grain == "month":
            months = (day.year * 12 + day.month - 1 + step for step in range(3))
            days = [date(month // 12, month % 12 + 1, 1) for month in months]
        elif self.grain == "week":
            days = [day + timedelta(days=7 * step - day.weekday()) for step in range(3)]
        else:
            days = [day + timedelta(days=step) for step in range(3)]
        return tuple(start_of(each, self.zone) for each in days)

    def _key_of(self, start: datetime) -> str:
        local, minutes = start.astimezone(self.zone), self.minutes
        if minutes is None:
            return f"{local:%Y-%m}" if self.grain == "month" else f"{local:%Y-%m-%d}"
        clock = f"{local:%H%M}" if minutes % 60 else f"{local:%H}"
        return f"{local:%Y-%m-%d}T{clock}" + ("" if self.timezone == "UTC" else f"{local:%z}"[:5])

    def parse(self, key: str) -> Partition:
        """The partition with exactly this key."""
        found = next((each for each in self._near(key) if each.key == key), None)
        if found is None:
            example = next(self._near(key), None) or self.containing(datetime(2025, 6, 2, 12, tzinfo=UTC))
            raise PartitionError(
                f"{key!r:.80} is not a key of grain '{self.grain}' in {self.timezone}. Write it like '{example.key}'."
            )
        if not self.exists(found):
            raise PartitionError(f"There is no partition '{key}': only {', '.join(self.days or ())} have one.")
        return found

    def _near(self, key: str) -> Iterator[Partition]:
        match = _KEY.fullmatch(key)
        if not self.partitioned:
            yield ALL
        elif match and 1900 < int(match[1]) < 9000:
            year, month, day, hour, minute, offset = match.groups()
            try:
                named = datetime.fromisoformat(
                    f"{year}-{month}-{day or '01'}T{hour or '00'}:{minute or '00'}{offset or ''}"
                )
            except ValueError:
                return
            first = self.containing(named if offset else named.replace(tzinfo=self.zone))
            yield first
            # A partition starts after the time in its key when the clock jumps past that time.
            yield self.containing(first.end)

    def parse_range(self, text: str) -> list[Partition]:
        """The partitions of `KEY` or of `FIRST..LAST`, both ends included. The ends may be days without one."""
        if ".." not in text:
            return [self.parse(text.strip())]
        first, last = (self.every_day.parse(key.strip()) for key in text.split("..", 1))
        if first > last:
            raise PartitionError(f"The range '{text}' runs backwards. Write {last}..{first}.")
        if not (found := self.overlapping(first.start, last.end)):
            raise PartitionError(f"The range '{text}' holds no partition: only {', '.join(self.days or ())} have one.")
        return found

    def shift(self, partition: Partition, steps: int) -> Partition:
        """The partition that is `steps` existing partitions later, or earlier if negative."""
        remaining = abs(steps)
        while remaining:
            partition = self.containing(partition.end if steps > 0 else partition.start - _INSTANT)
            remaining -= self.exists(partition)
        return partition

    def overlapping(self, start: datetime, end: datetime) -> list[Partition]:
        """Every partition that shares an instant with [start, end)."""
        too_many = PartitionError(f"The span holds more than {MAX_PARTITIONS:,} partitions. Ask for a shorter one.")
        if self._fewest_in(utc(end) - utc(start)) > MAX_PARTITIONS:
            raise too_many
        found: list[Partition] = []
        while start < end:
            partition = self.containing(start)
            if self.exists(partition):
                found.append(partition)
            if len(found) > MAX_PARTITIONS:
                raise too_many
            start = partition.end
        return found

    def _fewest_in(self, span: timedelta) -> float:
        """A lower bound on the partitions in a span, found without walking through them."""
        if not self.partitioned:
            return 0
        if self.minutes:
            length = timedelta(minutes=self.minutes)
        else:
            length = timedelta(days={"day": 1, "week": 7, "month": 31}[self.grain])
        # Clock changes can take a little off the span, and a part of a week may hold none of the days.
        if self.days is None:
            return (span - timedelta(days=1)) / length
        return (span - timedelta(days=8)) / length * len(set(self.days)) / 7

    def ending_in(self, start: datetime, end: datetime) -> list[Partition]:
        """The partitions whose end lies in (start, end]."""
        return [each for each in self.overlapping(start, end) if each.end <= end]

    def last_ended(self, instant: datetime) -> Partition:
        return self.shift(self.containing(instant), -1)


PartitioningLike = Partitioning | Mapping[str, object] | str
"""A partitioning, its keys, or its grain alone."""
