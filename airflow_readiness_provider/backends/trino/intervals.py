"""DuckDB's intervals on Trino, whose own hold either months or milliseconds, and take a day for 24 hours."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal

from airflow_readiness_provider.sql.dialect.time_rules import DAYS, MICROSECONDS, MONTHS

_DAY = 24 * MICROSECONDS["hour"]
_ZERO = "0"


@dataclass(frozen=True)
class Interval:
    """DuckDB's interval as three whole numbers, each in Trino's SQL.

    Trino's own intervals hold either months or milliseconds, and take a day for 24 hours.
    """

    months: str = _ZERO
    days: str = _ZERO
    microseconds: str = _ZERO

    @classmethod
    def parse(cls, text: str) -> Interval:
        """From DuckDB's text, such as `1 year 2 days -03:00:00.5`."""
        counts = {unit: int(count) for count, unit in re.findall(r"(-?\d+) (year|month|day)", text)}
        microseconds = 0
        if time := re.search(r"(-?)(\d+):(\d+):([\d.]+)", text):
            seconds = int(time[2]) * 3600 + int(time[3]) * 60 + Decimal(time[4])
            microseconds = int(seconds * 10**6) * (-1 if time[1] else 1)
        months = 12 * counts.get("year", 0) + counts.get("month", 0)
        return cls(str(months), str(counts.get("day", 0)), str(microseconds))

    @classmethod
    def of(cls, count: str, unit: str) -> Interval:
        if unit in MONTHS:
            return cls(months=f"({count} * {MONTHS[unit]})")
        if unit in DAYS:
            return cls(days=f"({count} * {DAYS[unit]})")
        return cls(microseconds=f"cast({count} * bigint '{MICROSECONDS[unit]}' as bigint)")

    @classmethod
    def elapsed(cls, microseconds: str) -> Interval:
        return cls(days=f"({microseconds} / {_DAY})", microseconds=f"({microseconds} % {_DAY})")

    def times(self, factor: str) -> Interval:
        parts = (self.months, self.days, self.microseconds)
        return Interval(*(each if each == _ZERO else f"(cast({each} as bigint) * {factor})" for each in parts))

    @property
    def length(self) -> str:
        """The microseconds by which DuckDB compares intervals. A month has 30 days."""
        return f"(({self.months} * 30 + {self.days}) * {_DAY} + {self.microseconds})"

    @property
    def seconds(self) -> str:
        """What epoch() gives, for which a year has 365 days and a quarter."""
        return f"({self.length} / 1e6 + {self.months} / 12 * 5.25e0 * 86400)"

    @property
    def native(self) -> str:
        """Trino's own interval, cut to milliseconds. Trino refuses one that has both months and days."""
        months = f"interval '1' month * {self.months}"
        rest = f"interval '0.001' second * (({self.days} * {_DAY} + {self.microseconds}) / 1000)"
        if self.months == _ZERO:
            return f"({rest})"
        if self.days == self.microseconds == _ZERO:
            return f"({months})"
        return f"({months} + {rest})"

    def part(self, unit: str) -> str | None:
        return {
            "year": f"({self.months} / 12)",
            "month": f"({self.months} % 12)",
            "day": self.days,
            "hour": f"({self.microseconds} / {MICROSECONDS['hour']})",
            "minute": f"({self.microseconds} / {MICROSECONDS['minute']} % 60)",
            "second": f"({self.microseconds} / {MICROSECONDS['second']} % 60)",
        }.get(unit)

    def after(self, time: str) -> str:
        """The time, moved by this interval."""
        if self.months != _ZERO:
            time = f"date_add('month', {self.months}, {time})"
        if self.days != _ZERO:
            time = f"date_add('day', {self.days}, {time})"
        if self.microseconds != _ZERO:
            failure = "fail('Trino cannot move a time by less than a millisecond')"
            whole = f"if({self.microseconds} % 1000 <> 0, {failure}, {self.microseconds} / 1000)"
            time = f"date_add('millisecond', {whole}, {time})"
        return time
