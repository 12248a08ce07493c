"""Lengths of time such as `90m`, `8h` or `2d`."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, Self

from pydantic_core import core_schema

from airflow_readiness_provider.errors import ContractError

_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
_DAYS = {"d": 1, "day": 1, "w": 7, "week": 7}
_PART = re.compile(r"(\d{1,9})\s*([a-z]+)\s*")
MAX_DAYS = 36_500


class AmbiguousDurationError(ValueError):
    """A text could mean either of two durations."""


@dataclass(frozen=True)
class Duration:
    """A length of time. Days and weeks follow the calendar across clock changes; smaller units are elapsed time."""

    days: int = 0
    seconds: int = 0

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, timedelta) and value >= timedelta(0):
            return cls(value.days, value.seconds)
        text = str(value).strip().lower()
        parts = [(int(count), unit.removesuffix("s") if len(unit) > 2 else unit) for count, unit in _PART.findall(text)]
        if not parts or _PART.sub("", text) or any(unit not in _SECONDS | _DAYS for _, unit in parts):
            raise ValueError(
                f"{value!r} is not a duration. Write a whole number and a unit, such as 90m, 8h, 2d or 1w."
            )
        # Beside hours or seconds, an M can only be minutes.
        beside_clock = any(unit in _SECONDS and unit != "m" for _, unit in parts)
        if re.search(r"\d\s*M(?![A-Za-z])", str(value)) and not beside_clock:
            raise AmbiguousDurationError(
                f"{value!r} is ambiguous, since M could be months or minutes. Write minutes as in 6m, and months in "
                "days, as in 180d."
            )
        days = sum(count * _DAYS.get(unit, 0) for count, unit in parts)
        seconds = sum(count * _SECONDS.get(unit, 0) for count, unit in parts)
        if days + seconds / 86_400 > MAX_DAYS:
            raise ValueError(f"{value!r} is longer than the limit of {MAX_DAYS} days.")
        return cls(days, seconds)

    def after(self, instant: datetime, zone: tzinfo = UTC) -> datetime:
        return self._move(instant, zone, 1)

    def before(self, instant: datetime, zone: tzinfo = UTC) -> datetime:
        return self._move(instant, zone, -1)

    def _move(self, instant: datetime, zone: tzinfo, sign: int) -> datetime:
        if self.days:
            instant = instant.astimezone(zone) + timedelta(days=sign * self.days)
        return instant.astimezone(UTC) + timedelta(seconds=sign * self.seconds)

    def __str__(self) -> str:
        hours, rest = divmod(self.seconds, 3600)
        parts = zip((self.days, hours, *divmod(rest, 60)), "dhms", strict=True)
        return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            cls.parse,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.to_string_ser_schema(when_used="unless-none"),
        )


def duration_of(value: object, argument: str) -> Duration:
    """A task's or a command's argument as a duration."""
    try:
        return Duration.parse(value)
    except ValueError as error:
        raise ContractError(f"{argument}: {error}") from None


def parse_end(text: str, now: datetime, zone: tzinfo) -> datetime:
    """When something ends: at a time, with the end of a date, or a duration from now."""
    text = text.strip()
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.combine(date.fromisoformat(text) + timedelta(days=1), time(), zone).astimezone(UTC)
        if re.match(r"\d{4}-\d\d-\d\d", text):
            named = datetime.fromisoformat(text)
            return (named if named.tzinfo else named.replace(tzinfo=zone)).astimezone(UTC)
        return Duration.parse(text).after(now, zone)
    except AmbiguousDurationError:
        raise
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r:.60} is no end. Write 2025-09-30, 2025-09-30T18:00 or a duration such as 3d."
        ) from None
