"""The partitions of a table in any SQL database, by the type that its column has there."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta

import pyarrow as pa
from sqlglot import exp

from airflow_readiness_provider.errors import AccessError
from airflow_readiness_provider.partitioning.column import (
    Dates,
    Instants,
    Keys,
    Numbers,
    PartitionColumn,
    TextTimes,
    WallTimes,
    partitions_at,
)
from airflow_readiness_provider.partitioning.partitions import Partition, Partitioning
from airflow_readiness_provider.schema.rows import TableRows
from airflow_readiness_provider.sql.column_types import arrow_type
from airflow_readiness_provider.sql.database import Database
from airflow_readiness_provider.sql.reading import column_in, reading_table, rows_in, to_dialect

# Other databases convert a text to the type of the column that it meets, and each has its own names for types.
_TAKE_CASTS = ("postgres", "trino", "presto")
_TEXT = re.compile("char|text|string|clob|enum")
_MARGIN = timedelta(days=2)
_SOURCE_ADVICE = (
    "Read the table through a view in which that column is the partition's key, a DATE or a time with a zone. If it "
    "holds this partition alone, pass source={…, 'whole': True}."
)
SCAN_SECONDS = 3600
"""The limit for a query that may have to read all of a table that is to be published."""


class TablePartitions:
    """Selects partitions by one column. Methods raise AccessError if the column cannot do that.

    :param columns: the table's declared types
    :param times: the column is a `time_column`, so any text in it is a time and not a key
    """

    def __init__(
        self,
        database: Database,
        table: exp.Table,
        columns: Mapping[str, str],
        name: str,
        partitioning: Partitioning,
        seconds: float,
        *,
        times: bool = False,
    ) -> None:
        self._database, self._table, self._seconds = database, table, seconds
        self._partitioning, self._times = partitioning, times
        self._column = column_in(columns, name, exp.table_name(table))
        self._way = self._by_type(columns[self._column.name])

    def holds(self, *partitions: Partition) -> exp.Expr:
        """The condition for the rows of these partitions."""
        column = self._near(min(partitions), max(partitions))
        return self._portable(column.holds(*partitions)) if column else exp.condition("1 = 0")

    def check_clear(self, partition: Partition, advice: str) -> None:
        """Refuse a partition that `holds` would select in part, or with rows of its neighbours."""
        column = self._near(partition, partition)
        if column is None or (unclear := column.unclear(partition)) is None:
            return
        if self._any_value(self._portable(unclear)) is not None:
            raise AccessError(f"{self._named} {column.doubt}, so the rows of {partition} cannot be told. {advice}")

    def rows(self, partition: Partition) -> TableRows:
        """All rows of the partition, to publish them. Raises InputError if they cannot be told from the others."""
        with reading_table():
            self.check_clear(partition, _SOURCE_ADVICE)
            self._check_spelling(partition)
            return rows_in(self._database, exp.select("*").from_(self._table).where(self.holds(partition)))

    def partition_of(self, value: object) -> Partition | None:
        """The partition of a row that has this value, if it has exactly one."""
        return (self._way or self._by_value(value))(self._column, self._partitioning).partition_of(value)

    def _check_spelling(self, partition: Partition) -> None:
        """Refuse to call a partition empty because the column is written in a way that names no partition."""
        if self._way in (Dates, WallTimes, Instants) or self._any_value(self.holds(partition)) is not None:
            return
        value = self._any_value(self._column.is_(exp.null()).not_())
        is_known = any(partitions_at(value, each) for each in (self._partitioning, Partitioning(grain="day")))
        if value is not None and not is_known:
            raise AccessError(f"{self._named} holds values that are no key, date or time. {_SOURCE_ADVICE}")

    @property
    def _named(self) -> str:
        return f"The column '{self._column.name}' of {exp.table_name(self._table)}"

    def _by_type(self, declared: str) -> type[PartitionColumn] | None:
        """None for a type that is not declared, or that only its database knows, such as a domain."""
        kind = arrow_type(declared)
        if kind is None:
            return None
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            if self._database.dialect == "sqlite":
                return TextTimes
            if pa.types.is_date(kind):
                return Dates
            return Instants if kind.tz else WallTimes
        if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind):
            if self._times:
                raise AccessError(f"{self._named} is {declared}, not a date or time. Name another time_column.")
            return Numbers
        return self._by_value("") if _TEXT.search(declared) else None

    def _by_value(self, value: object) -> type[PartitionColumn]:
        if isinstance(value, datetime):
            return Instants if value.tzinfo else WallTimes
        if isinstance(value, date):
            return Dates
        if isinstance(value, str):
            return TextTimes if self._times else Keys
        return Numbers

    def _near(self, first: Partition, last: Partition) -> PartitionColumn | None:
        """The column. None if only its values could tell its type, and it has none near these partitions."""
        if self._way is None:
            low, high = f"{first.start - _MARGIN:%Y-%m-%d}", f"{last.end + _MARGIN:%Y-%m-%d}"
            value = self._any_value(exp.and_(self._column >= low, self._column < high))
            if value is None:
                return None
            self._way = self._by_value(value)
        return self._way(self._column, self._partitioning)

    def _any_value(self, condition: exp.Expr) -> object:
        query = exp.select(self._column).from_(self._table).where(condition).limit(1)
        rows = self._database.query(to_dialect(query, self._database.dialect), {}, self._seconds).rows
        return rows[0][0] if rows else None

    def _portable(self, condition: exp.Expr) -> exp.Expr:
        if self._database.dialect in _TAKE_CASTS:
            return condition
        bare: exp.Expr = condition.transform(lambda node: node.this if isinstance(node, exp.Cast) else node)
        return bare
