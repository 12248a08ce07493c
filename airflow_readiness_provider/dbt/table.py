"""The model's table in the scratch schema: what it starts with, and how it is cut to one partition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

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
from airflow_readiness_provider.sql.store.warehouse import VersionRows

Past = Literal["copied", "rebuilt", "added"]
"""A table's earlier rows: a copy that dbt changed, all from some partition on, or only those that dbt would add."""


@dataclass(frozen=True)
class BuiltTable:
    """The table `name`, which stands in for `production`. The session's time zone is the asset's.

    In a backfill, `shadow_rows` take the place of production's rows in the partitions that are `shadowed`.
    """

    scratch: Scratch
    name: TableName
    production: TableName
    asset: AssetRef
    partition: Partition
    shadowed: Sequence[Partition] = ()
    shadow_rows: VersionRows | None = None

    def exists(self) -> bool:
        return bool(self.columns(self.name))

    def count(self) -> int:
        return self._count(self.name, "true")

    def count_live(self) -> int:
        """How many rows production has for the partition."""
        if not self.columns(self.production):
            return 0
        return self._count(self.production, self.holds(self.production))

    def count_later(self) -> int:
        return self._count(self.name, self._beyond(self.name, earlier=False))

    @property
    def held(self) -> TableName:
        """The partition's live rows, while they are kept from the model's query. Those that dbt merges leave it."""
        return replace(self.name, name="readiness_live_rows")

    def standing(self) -> str:
        """For a FROM clause: production as it will be once the shadows are promoted."""
        if not self.shadowed:
            return str(self.production)
        replaced = self._key(self.production).holds(*self.shadowed).sql("postgres")
        query = f"select * from {self.production} where ({replaced}) is not true"
        if self.shadow_rows:
            relation = self.shadow_rows.relation
            items = (
                f"cast({quoting.name(found) if (found := find(name, relation.columns)) else 'null'} as {kind})"
                for name, kind in self.columns(self.production).items()
            )
            query += f" union all select {', '.join(items)} from ({relation.as_written()}) as shadows"
        return f"({query}) as standing"

    def start(self, *, with_past: bool) -> int:
        """Make the table with production's columns, and count the rows in it.

        :param with_past: copy the earlier partitions, or all rows of an asset without partitions
        """
        past = "false"
        if with_past:
            past = self._beyond(self.production, earlier=True) if self.asset.partitioning.partitioned else "true"
        return self.scratch.create_table(self.name, f"select * from {self.standing()} where {past}")

    def hold_live_rows(self, unique_key: list[str]) -> dict[str, str]:
        """Fill `held`. Gives the statements by which our macros show its rows to the pre-hooks, and to dbt's merge."""
        own = self.holds(self.production)
        if not self.scratch.create_table(self.held, f"select * from {self.production} where {own}"):
            return {}
        names = ", ".join(map(quoting.name, self.columns(self.held)))

        def move(source: TableName, target: TableName, condition: str) -> str:
            moved = f"delete from {source} where {condition} returning {names}"
            return f"with moved as ({moved}) insert into {target} ({names}) table moved"

        steps = {"before_hooks": move(self.held, self.name, "true"), "after_hooks": move(self.name, self.held, own)}
        if unique_key:
            # No new row replaces one whose key is NULL, so a rerun would double it.
            steps["before_merge"] = move(self.held, self.name, f"({', '.join(unique_key)}) is not null")
        return steps

    def count_lost(self, since: datetime) -> int:
        """How many of the rows that dbt did not merge it has not built again either."""
        if not self.columns(self.held) or not self._count(self.held, "true"):
            return 0
        row = self._row(self._stamped_since(since).__contains__)
        return self._count(f"(select {row} from {self.held} except all select {row} from {self.name}) as lost", "true")

    def is_as_live(self) -> bool:
        """Whether each row is one that production has for the partition."""
        row = self._row(lambda name: False)
        live = f"select {row} from {self.production} where {self.holds(self.production)}"
        return not self._count(f"(select {row} from {self.name} except all {live}) as changed", "true")

    def changed_past(self, since: datetime, past: Past, ignored: Callable[[str], bool]) -> list[Partition]:
        """The earlier partitions whose rows are not production's, apart from times that were stamped after `since`."""
        key, stamped = self._key(self.name), self._stamped_since(since)
        group = f"cast({key.column.sql('postgres')} as {self.columns(self.name)[key.column.name]})"
        if isinstance(key, Instants | WallTimes):
            group = f"date_trunc('minute', {group})"
        digest = f"hashtextextended({self._row(lambda name: name in stamped or ignored(name))}, 0)"
        sides = " union all ".join(
            f"select {group} as value, {digest} as digest, {sign} as sign "
            f"from {rows} where {self._beyond(table, earlier=True)}"
            for table, rows, sign in ((self.name, self.name, 1), (self.production, self.standing(), -1))
        )
        by_row = f"select value, sum(sign) as surplus, max(sign) as sign from ({sides}) as sides group by value, digest"
        found = self.scratch.database.execute(
            f"select value, max(sign) > 0, max(surplus) > 0, min(surplus) < 0 from ({by_row}) as compared group by 1"
        )
        rows = [(partition, *flags) for value, *flags in found.rows if (partition := key.partition_of(value))]
        built = {partition for partition, is_built, _, _ in rows if is_built}
        gained = {partition for partition, _, has_more, _ in rows if has_more}
        lost = {partition for partition, _, _, has_fewer in rows if has_fewer}
        if past == "copied":
            gained |= lost
        elif past == "rebuilt" and built:
            first = min(built)
            gained |= {each for each in lost if not each < first}
        return sorted(gained)

    def count_moved_from(self, partitions: Sequence[Partition]) -> int:
        """How many of the partition's rows are, apart from their dates and times, rows that those have just lost."""
        kinds, key = self.columns(self.name), self._key(self.name)
        row = self._row(lambda name: name == key.column.name or kinds[name].startswith(("date", "timestamp")))
        live, built = (self._key(each).holds(*partitions).sql("postgres") for each in (self.production, self.name))
        before = f"select {row} from {self.standing()} where {live}"
        gone = f"{before} except all select {row} from {self.name} where {built}"
        own = f"select {row} from {self.name} where {self.holds(self.name)}"
        return self._count(f"(({gone}) intersect all {own}) as moved", "true")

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
        return self._count(self.name, f"({self.holds(self.name)}) is not true")

    def count_strays(self, event_time: str, start: datetime, end: datetime) -> int:
        """How many rows have an event time between these bounds, read as dbt reads them, and another partition."""
        within = f"{event_time} >= '{start}' and {event_time} < '{end}'"
        return self._count(self.name, f"{within} and not ({self.holds(self.name)})")

    def count_live_elsewhere(self, unique_key: list[str]) -> int:
        """How many rows have a key that production holds in another partition."""
        if not self.columns(self.production):
            return 0
        parts = ", ".join(unique_key)
        elsewhere = f"select {parts} from {self.standing()} where ({self.holds(self.production)}) is not true"
        # As a table of its own, it cannot take a column that production lacks from the outer query.
        query = f"with other as ({elsewhere}) select count(*) from {self.name} where ({parts}) in (table other)"
        try:
            return int(self.scratch.database.execute(query).rows[0][0])
        except QueryError as error:
            raise ContractError(
                f"The model's unique_key cannot be looked up in {self.production.plain}: {error}. Add its columns."
            ) from None

    def count_doubled(self, unique_key: list[str]) -> int:
        """How many keys stand once in the live partition, and more than once now."""
        parts = ", ".join(unique_key)
        once = f"select {parts} from {self.production} where {self.holds(self.production)} group by {parts}"
        twice = f"select {parts} from {self.name} group by {parts} having count(*) > 1"
        return self._count(f"({once} having count(*) = 1 intersect {twice}) as doubled", "true")

    def _row(self, ignored: Callable[[str], bool]) -> str:
        """A row as text, by the columns that the model shares with production."""
        built, live = self.columns(self.name), self.columns(self.production)
        shared = [f"cast({quoting.name(n)} as {kind})" for n, kind in built.items() if n in live and not ignored(n)]
        return f"row({', '.join(shared)})::text"

    def _stamped_since(self, since: datetime) -> set[str]:
        """The columns that hold a time of this run, as one does that is filled by `now()`, with or without a zone."""
        stamped = set()
        utc = since.astimezone(UTC).replace(tzinfo=None)
        for name, kind in self.columns(self.name).items():
            if kind.startswith("timestamp") and name.lower() != self.asset.partition_column.lower():
                column = quoting.name(name)
                now = "clock_timestamp()" if "without" not in kind else "clock_timestamp() at time zone 'UTC'"
                if self._count(self.name, f"{column} between '{utc}+00' and {now}"):
                    stamped.add(name)
        return stamped

    def holds(self, table: TableName) -> str:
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
        values, rows = [], self.standing() if table == self.production else table
        for (value,) in self.scratch.database.execute(f"select distinct {column} from {rows}").rows:
            other = key.partition_of(value)
            if other and other != self.partition and (other < self.partition) == earlier:
                values.append(literal(str(value)))
        return f"{column} in ({', '.join(values)})" if values else "false"

    def _key(self, table: TableName) -> PartitionColumn:
        columns = self.columns(table)
        name = find(self.asset.partition_column, columns)
        if name is None:
            raise ContractError(
                f"The model's table {table.name} has no column '{self.asset.partition_column}', so a partition's rows "
                "cannot be told from the others. Set asset.partition_column to the column that holds its date or time."
            )
        return PartitionColumn.of(exp.column(name, quoted=True), to_duckdb(columns[name]), self.asset.partitioning)

    def columns(self, table: TableName) -> dict[str, str]:
        return columns_in(self.scratch.database, table)

    def _count(self, table: TableName | str, condition: str) -> int:
        return int(self.scratch.database.execute(f"select count(*) from {table} where {condition}").rows[0][0])
