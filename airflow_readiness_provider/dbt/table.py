"""The model's table in the scratch schema: what it starts with, and how it is cut to one partition."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres.changes import columns_in
from airflow_readiness_provider.backends.postgres.types import to_duckdb
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.dbt.scratch import Scratch
from airflow_readiness_provider.errors import ContractError, QueryError
from airflow_readiness_provider.partitioning.column import Dates, Instants, PartitionColumn, WallTimes
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.quoting import literal
from airflow_readiness_provider.schema.types import find
from airflow_readiness_provider.sql.names import TableName


@dataclass(frozen=True)
class BuiltTable:
    """The table `name`, which stands in for `production`. The session's time zone is the asset's."""

    scratch: Scratch
    name: TableName
    production: TableName
    asset: AssetRef
    partition: Partition

    def exists(self) -> bool:
        return bool(self._columns(self.name))

    def count(self) -> int:
        return self._count(self.name, "true")

    def count_live(self) -> int:
        """How many rows production has for the partition."""
        if not self._columns(self.production):
            return 0
        return self._count(self.production, self._holds(self.production))

    def count_later(self) -> int:
        return self._count(self.name, self._beyond(self.name, earlier=False))

    def start_empty(self) -> None:
        if self._columns(self.production):
            self.scratch.create_table(self.name, f"select * from {self.production} where false")

    def start_with_past(self) -> int:
        """Copy and count the rows that come before the partition, or all rows of an asset without partitions.

        Without any, dbt finds no table and builds as on its first run: `max()` of no rows would select nothing.
        """
        if not self._columns(self.production):
            return 0
        past = self._beyond(self.production, earlier=True) if self.asset.partitioning.partitioned else "true"
        count = self.scratch.create_table(self.name, f"select * from {self.production} where {past}")
        if not count:
            self.scratch.database.execute(f"drop table {self.name}")
        return count

    def changed_past(self, since: datetime) -> list[str]:
        """The earlier partitions whose rows are not production's, apart from times that were stamped after `since`."""
        key, built, live = self._key(self.name), self._columns(self.name), self._columns(self.production)
        group = key.column.sql("postgres")
        if isinstance(key, Instants | WallTimes):
            group = f"date_trunc('minute', {group})"
        stamped = self._stamped_since(since)
        shared = [f"cast({quoting.name(n)} as {kind})" for n, kind in built.items() if n in live and n not in stamped]
        digest = f"hashtextextended(row({', '.join(shared)})::text, 0)::numeric"
        sides = (
            f"select {group} as value, {sign}{digest} as digest from {table} where {self._beyond(table, earlier=True)}"
            for table, sign in ((self.name, ""), (self.production, "-"))
        )
        found = self.scratch.database.execute(
            f"select value from ({' union all '.join(sides)}) as sides group by 1 having sum(digest) <> 0"
        )
        return sorted({str(key.partition_of(value) or "another") for (value,) in found.rows})

    def set_partition_aside(self) -> TableName:
        """Copy the partition's rows to a table beside this one. Rows of no clear partition go along, to fail a gate."""
        key, aside = self._key(self.name), replace(self.name, name=quoting.new_name())
        doubtful = [key.column.is_(exp.null()), key.unclear(self.partition)]
        kept = exp.or_(key.holds(self.partition), *filter(None, doubtful)).sql("postgres")
        self.scratch.create_table(aside, f"select * from {self.name} where {kept}")
        return aside

    def delete_later(self) -> None:
        self.scratch.database.execute(f"delete from {self.name} where {self._beyond(self.name, earlier=False)}")

    def replace_with(self, other: TableName) -> None:
        self.scratch.database.execute(
            f"drop table {self.name} cascade; alter table {other} rename to {quoting.name(self.name.name)}"
        )

    def count_others(self) -> int:
        """How many rows are not the partition's."""
        return self._count(self.name, f"({self._holds(self.name)}) is not true")

    def count_strays(self, event_time: str, start: datetime, end: datetime) -> int:
        """How many rows have an event time between these bounds, read as dbt reads them, and another partition."""
        within = f"{event_time} >= '{start}' and {event_time} < '{end}'"
        return self._count(self.name, f"{within} and not ({self._holds(self.name)})")

    def count_live_elsewhere(self, unique_key: list[str]) -> int:
        """How many rows have a key that production holds in another partition."""
        if not self._columns(self.production):
            return 0
        parts = ", ".join(unique_key)
        elsewhere = f"select {parts} from {self.production} where ({self._holds(self.production)}) is not true"
        # As a table of its own, it cannot take a column that production lacks from the outer query.
        query = f"with other as ({elsewhere}) select count(*) from {self.name} where ({parts}) in (table other)"
        try:
            return int(self.scratch.database.execute(query).rows[0][0])
        except QueryError as error:
            raise ContractError(
                f"The model's unique_key cannot be looked up in {self.production.plain}: {error}. Add its columns."
            ) from None

    def _stamped_since(self, since: datetime) -> set[str]:
        """The columns that hold a time of this run, as one does that is filled by `now()`, with or without a zone."""
        stamped = set()
        utc = since.astimezone(UTC).replace(tzinfo=None)
        for name, kind in self._columns(self.name).items():
            if kind.startswith("timestamp") and name.lower() != self.asset.partition_column.lower():
                column = quoting.name(name)
                now = "clock_timestamp()" if "without" not in kind else "clock_timestamp() at time zone 'UTC'"
                if self._count(self.name, f"{column} between '{utc}+00' and {now}"):
                    stamped.add(name)
        return stamped

    def _holds(self, table: TableName) -> str:
        if not self.asset.partitioning.partitioned:
            return "true"
        return self._key(table).holds(self.partition).sql("postgres")

    def _beyond(self, table: TableName, *, earlier: bool) -> str:
        """The condition for the rows of all earlier partitions, or of all later ones."""
        key = self._key(table)
        column = key.column.sql("postgres")
        if isinstance(key, Instants | WallTimes | Dates):
            if earlier:
                return f"{column} < timestamptz '{self.partition.start}'"
            return f"{column} >= timestamptz '{self.partition.end}'"
        # Keys and numbers come in forms that do not sort as their partitions do.
        values = []
        for (value,) in self.scratch.database.execute(f"select distinct {column} from {table}").rows:
            other = key.partition_of(value)
            if other and other != self.partition and (other < self.partition) == earlier:
                values.append(literal(str(value)))
        return f"{column} in ({', '.join(values)})" if values else "false"

    def _key(self, table: TableName) -> PartitionColumn:
        columns = self._columns(table)
        name = find(self.asset.partition_column, columns)
        if name is None:
            raise ContractError(
                f"The model's table {table.name} has no column '{self.asset.partition_column}', so a partition's rows "
                "cannot be told from the others. Set asset.partition_column to the column that holds its date or time."
            )
        return PartitionColumn.of(exp.column(name, quoted=True), to_duckdb(columns[name]), self.asset.partitioning)

    def _columns(self, table: TableName) -> dict[str, str]:
        return columns_in(self.scratch.database, table)

    def _count(self, table: TableName, condition: str) -> int:
        return int(self.scratch.database.execute(f"select count(*) from {table} where {condition}").rows[0][0])
