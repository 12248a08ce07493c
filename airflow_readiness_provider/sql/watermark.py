"""The proof for a table that has only a column such as `updated_at`: its maximum has reached the partition's end."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider.contract.windows import InputPartition
from airflow_readiness_provider.errors import AccessError, SourceError
from airflow_readiness_provider.partitioning.clocks import instants_of, utc_now
from airflow_readiness_provider.readiness.evidence import Condition, Data, Evidence, Fault
from airflow_readiness_provider.readiness.pins import Snapshot
from airflow_readiness_provider.schema.rows import TableRows
from airflow_readiness_provider.sql.column_types import arrow_type, declared_types
from airflow_readiness_provider.sql.database import Database
from airflow_readiness_provider.sql.names import table_named
from airflow_readiness_provider.sql.reading import NAIVE_DIALECTS, column_in, to_dialect
from airflow_readiness_provider.sql.settings import TableSettings
from airflow_readiness_provider.sql.source import SqlSource

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?", re.ASCII)
_ADVICE = "Name a column of dates, times or ISO texts, or read the table through a view that converts it."
_SOON = timedelta(days=2)
# Not all earlier partitions, since a stray row dated 1970 outlives every clean-up.
_NEIGHBOURS = 31


class WatermarkSource:
    """A table's source, which is asked only about the partitions that the watermark has passed.

    The watermark is read first, so the rows are at least as recent as it. It is no part of a fingerprint.
    """

    def __init__(self, dependency: TableSettings, database: Database, source: SqlSource) -> None:
        self._dependency, self._database, self._source = dependency, database, source
        self._table = table_named(dependency.table)

    def inspect(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return self._once_passed(wanted, self._source.inspect)

    def poll(self, wanted: Sequence[InputPartition]) -> list[Evidence]:
        return self._once_passed(wanted, self._source.poll)

    def fingerprints(self, wanted: Sequence[InputPartition]) -> list[str | None]:
        """A partition without rows has none if it was cleaned up. A control query speaks for an empty one itself."""
        found = self._source.fingerprints(wanted)
        for index, each in enumerate(wanted):
            if found[index] is None and not self._dependency.control and self._has_rows_before(each):
                found[index] = "emptied"
        return found

    def rows(self, pinned: Sequence[tuple[InputPartition, Snapshot]]) -> TableRows:
        if self._dependency.on_change == "keep":
            wanted = [each for each, _ in pinned]
            return self._source.present_rows(wanted, self.poll(wanted))
        return self._source.rows(pinned)

    def _has_rows_before(self, wanted: InputPartition) -> bool:
        """A clean-up takes the oldest partitions first."""
        earlier = [wanted]
        for _ in range(_NEIGHBOURS):
            earlier.insert(0, replace(wanted, partition=wanted.partitioning.shift(earlier[0].partition, -1)))
        return bool(self._ask(self._source.selecting(earlier[:-1]).select("1", append=False).limit(1)))

    def _once_passed(
        self, wanted: Sequence[InputPartition], inspect: Callable[[Sequence[InputPartition]], list[Evidence]]
    ) -> list[Evidence]:
        try:
            self._check_session_zone(wanted)
            reached = {zone: self._reached(zone) for zone in {each.zone for each in wanted}}
            passed = [each for each in wanted if (mark := reached[each.zone]) and mark >= each.partition.end]
            if passed:
                self._check_no_row_is_lost()
        except SourceError as error:
            return [Evidence(Condition(True, "not measured"), Fault(str(error)))] * len(wanted)
        found = dict(zip(passed, inspect(passed), strict=True)) if passed else {}
        return [found.get(each) or self._behind(each, reached[each.zone]) for each in wanted]

    def _behind(self, wanted: InputPartition, reached: datetime | None) -> Evidence:
        end = wanted.partition.end.astimezone(wanted.zone).isoformat(" ")
        detail = f"the watermark {self._column.name} of {self._table.sql()} has not reached {end}"
        if reached is None:
            return Evidence(Condition(False, f"{detail}; NULL and times in the future do not count"), Data(None))
        measured = f"{detail}; it stands at {reached.astimezone(wanted.zone).isoformat(' ')}"
        return Evidence(Condition(False, detail, measured), Data(None))

    def _reached(self, zone: tzinfo) -> datetime | None:
        """The latest time in the column that is not in the future, since one such would pass every partition."""
        condition: exp.Expr = exp.condition("1 = 1")
        if self._database.dialect == "postgres" and not self._kind.startswith(("text", "character")):
            # The driver refuses infinity, and every year that Python lacks.
            condition = self._column.between("0001-01-02", "9999-12-30")
        latest, now = self._maximum(condition), utc_now()
        if isinstance(latest, str) and self._instant(latest, zone) > now + _SOON:
            # The next bound must have the form of the real values, which one such as 9999-12-31 may lack.
            latest = self._maximum(self._column < str((now + _SOON).date()))
        if latest is not None and self._instant(latest, zone) > now:
            latest = self._maximum(self._column <= self._written_like(latest, now, zone))
        # Texts of several forms do not sort as their times do, so this one may lie in the future too.
        if latest is None or self._instant(latest, zone) > now:
            return None
        return self._instant(latest, zone)

    def _instant(self, value: object, zone: tzinfo) -> datetime:
        """The earliest that the value may mean: a date is its day's start, and an hour that comes twice the first."""
        found = self._as_time(value)
        if not 1900 < found.year < 9000:
            return datetime(min(max(found.year, 1900), 9000), 1, 1, tzinfo=UTC)
        return found.astimezone(UTC) if found.tzinfo else instants_of(found, zone)[0]

    def _as_time(self, value: object) -> datetime:
        if isinstance(value, datetime):
            return value
        if isinstance(value, date):
            return datetime.combine(value, time())
        if isinstance(value, str) and _ISO_TIME.fullmatch(value.rstrip()):
            with suppress(ValueError):
                return datetime.fromisoformat(value.rstrip())
        raise AccessError(f"{self._named} holds values that are no date or time. {_ADVICE}")

    def _written_like(self, value: object, instant: datetime, zone: tzinfo) -> exp.Expr:
        """A literal for the instant that compares well with the column, of which `value` is one value."""
        local = instant.astimezone(self._as_time(value).tzinfo or zone)
        if isinstance(value, str):
            return exp.Literal.string(local.isoformat(value[10:11] or " ")[:19])
        if not isinstance(value, datetime):
            text, kind = str(local.date()), "date"
        elif value.tzinfo:
            text, kind = local.isoformat(" ", "seconds"), "timestamptz"
        else:
            text, kind = local.isoformat(" ")[:19], "timestamp"
        literal = exp.Literal.string(text)
        return exp.cast(literal, kind) if self._database.dialect in ("trino", "presto") else literal

    def _check_session_zone(self, wanted: Sequence[InputPartition]) -> None:
        """MySQL's TIMESTAMP is an instant, but is shown and compared on the session's clock."""
        if self._database.dialect != "mysql" or not wanted:
            return
        selecting = column_in(self._columns, self._dependency.selecting_column or "", self._table.sql())
        names = [each.name for each in (self._column, selecting) if self._columns[each.name].startswith("timestamp")]
        if not names:
            return
        zone, edges = wanted[0].zone, (wanted[0].partition.start, wanted[-1].partition.end)
        sql = "select " + ", ".join(f"from_unixtime({each.timestamp():.0f})" for each in edges)
        (shown,) = self._database.query(sql, {}, self._dependency.query_seconds).rows
        for edge, clock in zip(edges, shown, strict=True):
            # NULL is a time that no TIMESTAMP can hold.
            if clock not in (None, edge.astimezone(zone).replace(tzinfo=None)):
                raise AccessError(
                    f"The column '{names[0]}' of {self._table.sql()} is a TIMESTAMP, which '{self._database.conn_id}' "
                    f"shows in another zone than {zone}, so the wrong hours would pass. Give the input a "
                    "'partitioning' in the session's zone and a 'time_column', or read the table through a view that "
                    f"converts the column to a DATETIME in {zone}."
                )

    def _check_no_row_is_lost(self) -> None:
        if self._dependency.partition_column or self._dependency.time_column:
            return
        lost: exp.Expr = self._column.is_(exp.null())
        if self._database.dialect in ("postgres", *NAIVE_DIALECTS):
            # What stands in for NULL: an empty text, 0000-00-00, -infinity, 1900-01-01 and, in SQLite, any number.
            lost = exp.or_(lost, self._column < "1901-01-01")
        if self._ask(exp.select("1").where(lost).limit(1)):
            raise AccessError(
                f"{self._named} also selects the partitions' rows, and is NULL in some or no real time, so no "
                "partition would hold them. Give a 'partition_column' or another 'time_column', or fill it in through "
                f"a view. To leave those rows out, add 'time_column: {self._column.name}'."
            )

    def _maximum(self, condition: exp.Expr) -> object:
        return self._ask(exp.select(exp.Max(this=self._column.copy())).where(condition))[0][0]

    def _ask(self, query: exp.Select) -> list[tuple[object, ...]]:
        sql = to_dialect(query.from_(self._table), self._database.dialect)
        return self._database.query(sql, {}, self._dependency.query_seconds).rows

    @cached_property
    def _columns(self) -> dict[str, str]:
        return declared_types(self._database, self._table, self._dependency.query_seconds)

    @cached_property
    def _column(self) -> exp.Column:
        """A mistake in another column's name is told now too, and not only once the watermark has passed."""
        for name in filter(None, (self._dependency.selecting_column, self._dependency.version_column)):
            column_in(self._columns, name, self._table.sql())
        column = column_in(self._columns, self._dependency.watermark or "", self._table.sql())
        declared = self._columns[column.name]
        # A type that only its database knows, such as a domain, counts as text, and is judged by its values.
        kind = arrow_type(declared) or pa.string()
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_string(kind)):
            raise AccessError(f"The watermark '{column.name}' of {self._table.sql()} is {declared}. {_ADVICE}")
        return column

    @property
    def _kind(self) -> str:
        return self._columns[self._column.name]

    @property
    def _named(self) -> str:
        return f"The watermark '{self._column.name}' of {self._table.sql()}"
