"""DuckDB's functions of dates and times, in SQL that PostgreSQL and Trino share."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.formats.libraries import ROUNDS_EXACTLY
from airflow_readiness_provider.schema.types import TIMES, family
from airflow_readiness_provider.sql.dialect.annotate import kind_of, type_of
from airflow_readiness_provider.sql.dialect.builder import constant_of
from airflow_readiness_provider.sql.dialect.number_rules import NumberRules

MICROSECONDS = {"microsecond": 1, "millisecond": 10**3, "second": 10**6, "minute": 60 * 10**6, "hour": 3600 * 10**6}
DAYS = {"day": 1, "week": 7}
MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120, "century": 1200, "millennium": 12000}
_UNITS = {
    "year": "y yr yrs years",
    "month": "mon mons months",
    "day": "d days dayofmonth",
    "week": "w weeks weekofyear",
    "quarter": "quarters",
    "decade": "dec decs decades",
    "century": "cent centuries",
    "millennium": "mil millennia millenniums",
    "hour": "h hr hrs hours",
    "minute": "m min mins minutes",
    "second": "s sec secs seconds",
    "millisecond": "ms msec msecs milliseconds",
    "microsecond": "us usec usecs microseconds",
    "dow": "dayofweek weekday",
    "isodow": "dayofweekiso",
    "doy": "dayofyear",
}
_UNIT_OF = {alias: unit for unit, aliases in _UNITS.items() for alias in aliases.split()}
_INTERVAL_PART = re.compile(r"(?:-?\d+ (?:year|month)s? ?)+|-?\d+ days?|-?[\d:.]+")
_FORMAT_CODE = re.compile(r"(%-?.)")


def unit_of(name: str) -> str:
    return _UNIT_OF.get(name.lower(), name.lower())


def format_pieces(layout: str) -> list[str]:
    """The codes in a format of strftime(), and the texts between them."""
    layout = _FORMAT_CODE.sub(lambda code: {"%F": "%Y-%m-%d", "%T": "%H:%M:%S"}.get(code[0], code[0]), layout)
    return list(filter(None, _FORMAT_CODE.split(layout)))


class TimeRules(NumberRules):
    """The rules of a translator for dates, times and intervals."""

    formats: ClassVar[Mapping[str, str]]
    """For each code of strftime(), the engine's text for the time `{0}`."""

    @abstractmethod
    def part(self, unit: str, value: exp.Expr) -> str:
        """A whole number, such as the year or the hour, of a time or an interval."""

    @abstractmethod
    def microseconds(self, value: str, kind: str) -> str:
        """Those since 1970. A time without a zone counts as UTC."""

    @abstractmethod
    def epoch(self, value: exp.Expr) -> str:
        """The seconds since 1970, or those of an interval, as a double."""

    @abstractmethod
    def days_between(self, start: str, end: str) -> str: ...

    def moment(self, node: exp.Expr) -> str:
        """A time, where a date stands for its midnight."""
        return self.cast(self.sql(node), "TIMESTAMP") if kind_of(node) == "date" else self.sql(node)

    def moves_back(self, node: exp.Expr, interval: exp.Expr) -> list[str]:
        """The constant intervals by which + or - moves an instant back, in DuckDB's order: hours, days, months."""
        text = constant_of(interval) or ""
        if kind_of(node) != "timestamptz" or (node.key == "sub") == ("-" in text):
            return []
        return _INTERVAL_PART.findall(text)[::-1]

    def count_of(self, interval: exp.Expr) -> str:
        """The n of INTERVAL (n) DAY. DuckDB cuts off its fraction, unless it counts seconds or milliseconds."""
        if unit_of(interval.text("unit")) in ("second", "millisecond"):
            return self.double(interval.this)
        return self.cast(self.truncated(self.double(interval.this)), "INTEGER")

    def extract(self, name: str, value: exp.Expr) -> str:
        unit = unit_of(name)
        if unit == "epoch":
            return self.epoch(value)
        return self.part(unit, value)

    def on_extract(self, node: exp.Expr) -> str:
        return self.extract(node.name, node.expression)

    def function_date_part(self, unit: exp.Expr, value: exp.Expr) -> str:
        return self.extract(self.required(unit, "A part of a date"), value)

    function_datepart = function_date_part

    def on_year(self, node: exp.Expr) -> str:
        return self.extract(node.key, node.this)

    on_quarter = on_month = on_week = on_weekofyear = on_day = on_hour = on_minute = on_second = on_year
    on_dayofmonth = on_dayofweek = on_dayofweekiso = on_dayofyear = on_year

    def function_isoyear(self, value: exp.Expr) -> str:
        return self.part("isoyear", value)

    def function_epoch_us(self, value: exp.Expr) -> str:
        return self.microseconds(self.moment(value), type_of(value))

    def milliseconds(self, value: exp.Expr) -> str:
        """Those since 1970, made whole as DuckDB does it."""
        exact = f"{self.function_epoch_us(value)} * 0.001"
        return f"round({exact})" if ROUNDS_EXACTLY else f"{self.trunc}({exact})"

    def on_datefromparts(self, node: exp.Expr) -> str:
        year, month, day = (self.text(node.args[key]) for key in ("year", "month", "day"))
        return self.cast(f"lpad({year}, 4, '0') || '-' || {month} || '-' || {day}", "DATE")

    def on_timetounix(self, node: exp.Expr) -> str:
        return self.epoch(node.this)

    def on_attimezone(self, node: exp.Expr) -> str:
        return self.function_timezone(node.args["zone"], node.this)

    @abstractmethod
    def function_timezone(self, zone: exp.Expr, value: exp.Expr) -> str:
        """An instant as the local time of a zone, or such a time as an instant."""

    def zone(self, name: exp.Expr) -> str:
        """The engines give an offset such as +02 opposite signs."""
        if re.search(r"^(UTC|GMT)?[+-]", constant_of(name) or ""):
            raise self.refusal("A time zone that is given as an offset", "Name it, such as Europe/Berlin.")
        return self.sql(name)

    def truncated_time(self, unit: str, value: str) -> str:
        if unit in ("century", "millennium"):
            raise self.refusal(f"date_trunc() to the {unit}")
        return f"date_trunc({quoting.literal(unit)}, {value})"

    def on_timestamptrunc(self, node: exp.Expr) -> str:
        time = self.truncated_time(unit_of(node.text("unit")), self.moment(node.this))
        # Before release 1.5, DuckDB gives a date for a unit of a day or more.
        return self.cast(time, "DATE") if kind_of(node) == "date" else time

    on_datetrunc = on_timestamptrunc

    def on_datediff(self, node: exp.Expr) -> str:
        """DuckDB counts the boundaries between the two times, but for weeks, which are seven days."""
        unit, ends = unit_of(node.text("unit")), (node.expression, node.this)
        kind = next((type_of(each) for each in ends if kind_of(each) == "timestamptz"), "TIMESTAMP")
        if unit in MICROSECONDS:
            times = [self.as_type(each, kind) for each in ends]
            if unit != "microsecond":
                times = [self.truncated_time(unit, each) for each in times]
            start, end = (self.microseconds(each, kind) for each in times)
            return f"(({end} - {start}) / {MICROSECONDS[unit]})"
        start, end = (self.as_type(each, "DATE") for each in ends)
        if unit in DAYS:
            return f"({self.days_between(start, end)} / {DAYS[unit]})"
        if unit not in ("month", "quarter", "year"):
            raise self.refusal(f"date_diff() in the unit '{unit}'")
        months = (
            f"cast(extract(year from {each}) * 12 + extract(month from {each}) - 1 as bigint)" for each in (start, end)
        )
        start, end = (f"{each} / {MONTHS[unit]}" for each in months)
        return f"({end} - {start})"

    def on_date(self, node: exp.Expr) -> str:
        return self.as_type(node.this, "DATE")

    def on_timetostr(self, node: exp.Expr) -> str:
        time, layout = node.this, node.args["format"]
        if kind_of(time) not in TIMES:
            time, layout = layout, time
        return self.formatted(self.moment(time), self.required(layout, "strftime() with a format"))

    def on_dayname(self, node: exp.Expr) -> str:
        return self.formatted(self.moment(node.this), "%A")

    def on_monthname(self, node: exp.Expr) -> str:
        return self.formatted(self.moment(node.this), "%B")

    def formatted(self, time: str, layout: str) -> str:
        pieces = []
        for piece in format_pieces(layout):
            if piece in self.formats:
                pieces.append(self.formats[piece].format(time))
            elif piece == "%%" or not piece.startswith("%"):
                pieces.append(quoting.literal(piece.replace("%%", "%")))
            else:
                raise self.refusal(f"The format code {piece}")
        return f"(case when {time} is not null then {' || '.join(pieces or [quoting.literal('')])} end)"

    def parsed(self, node: exp.Expr, layout: str) -> str:
        """The engine's own call for strptime()."""
        return self.plain(node)

    def on_strtotime(self, node: exp.Expr) -> str:
        """The engines read more loosely than DuckDB, so a time counts only if it is written as the text again."""
        text, layout = self.sql(node.this), self.required(node.args["format"], "strptime() with a format")
        if ("%I" in layout or "%-I" in layout) and "%p" not in layout:
            raise self.refusal("strptime() with %I and no %p", "Use %H, or add %p.")
        time = self.column(self.cast(self.parsed(node, layout), type_of(node)), type_of(node))
        if kind_of(node) == "timestamptz":
            return time
        again, given = (f"translate(lower({each}), '0 ', '')" for each in (self.formatted(time, layout), text))
        # The engines read the year 69 as 2069.
        doubt = f" or extract(year from {time}) = 2069" * ("%y" in layout)
        failure = self.failure("strptime() meets a text that does not fit its format", text, type_of(node))
        return f"(case when {again} <> {given}{doubt} then {failure} else {time} end)"

    def convert_time(self, value: str, found: str, wanted: str) -> str:
        """From a text, a date or a time to a date or a time."""
        if family(wanted) == "timestamp" and wanted not in ("TIMESTAMP", "TIMESTAMP_NS"):
            raise self.refusal(f"A cast to {wanted}", "Cast to TIMESTAMP, and use date_trunc().")
        if family(found) == "timestamp" and family(wanted) == "time":
            # Before 1970, Trino's own cast is a second early.
            value = f"split_part({self.cast(value, 'VARCHAR')}, ' ', 2)"
        if family(found) == "text":
            value = self.time_text(value, wanted)
        return self.column(self.cast(value, wanted), wanted)

    def time_text(self, value: str, wanted: str) -> str:
        """A text that the engine reads as DuckDB reads `value`, which it cuts to microseconds."""
        cut = self.replaced(value, r"(\.[0-9]{6})[0-9]+", r"\1")
        if family(wanted) not in TIMES:
            return cut
        known = self.matches(value, r"^\s*([0-9]{4}[-/][0-9]|-?infinity)")
        failure = self.failure("a text that is cast to a time does not start with its year", value, "VARCHAR")
        return f"(case when not {known} then {failure} else {cut} end)"
