"""The table that dbt's tests read: the whole of it, as it will stand once the partition is live."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from airflow_readiness_provider import quoting
from airflow_readiness_provider.dbt.manifest import Node
from airflow_readiness_provider.dbt.table import BuiltTable
from airflow_readiness_provider.errors import AccessError, QueryError
from airflow_readiness_provider.schema.types import Columns, find
from airflow_readiness_provider.sql.names import TableName

Cause = Literal["own_rows", "other_partitions", "both_together"]


@dataclass(frozen=True)
class WholeTable:
    """A view under the model's name. Each field is a query: for the new rows, the `live` ones, and all `others`."""

    table: BuiltTable
    built: str
    live: str
    others: str

    def show(self, *queries: str) -> None:
        name, scratch = self.table.name, self.table.scratch
        scratch.database.execute(
            f"drop view if exists {name} cascade; create view {name} as {' union all '.join(queries)}; "
            f"grant select on {name} to {quoting.name(scratch.owner)}"
        )

    def cause_of_failure(self, test: Node, code: str) -> Cause:
        """Run a failed test's query on parts of the table. In any doubt, the partition's own rows are the cause."""
        try:
            whole = self._failures(code, self.built, self.others)
            # Without the other partitions, a row's parent may be missing.
            is_reference = (test.get("test_metadata") or {}).get("name", "").startswith("relationships")
            if not self._has_rows(whole) or (not is_reference and self._has_rows(self._failures(code, self.built))):
                return "own_rows"
            for without_ours in ([self.others], [self.live, self.others]):
                if self._has_rows(f"{whole} except all {self._failures(code, *without_ours)}"):
                    return "own_rows" if is_reference else "both_together"
        except (QueryError, AccessError):
            return "own_rows"
        return "other_partitions"

    def _failures(self, code: str, *queries: str) -> str:
        """A query for what the test finds in these rows, with dbt's role and the database's time zone."""
        self.show(*queries)
        found, scratch = replace(self.table.name, name=quoting.new_name()), self.table.scratch
        scratch.database.execute(
            f"set local role {quoting.name(scratch.owner)}; set local timezone to default; "
            f"create table {found} as select row(failure.*)::text from (\n{code}\n) as failure"
        )
        return f"table {found}"

    def _has_rows(self, query: str) -> bool:
        return bool(self.table.scratch.database.execute(f"select from ({query}) as found limit 1").count)


@contextmanager
def among_other_partitions(table: BuiltTable) -> Iterator[WholeTable | None]:
    """Within the block, the model's name shows the other partitions too. Gives None if there can be none."""
    database, kinds = table.scratch.database, table.columns(table.name)
    standing = table.columns(table.production)
    if not standing or not table.asset.partitioning.partitioned:
        yield None
        return
    built = replace(table.name, name=quoting.new_name())
    database.execute(f"alter table {table.name} rename to {quoting.name(built.name)}")
    try:
        tested = _tested(table, built, _items(kinds, standing, cast=False))
        tested.show(tested.built, tested.others)
    except QueryError:
        # A column has changed to a type that no union matches with the old one.
        tested = _tested(table, built, _items(kinds, standing, cast=True))
        tested.show(tested.built, tested.others)
    yield tested
    # The view must not outlast the tests, as it would keep the store from changing what it reads.
    database.execute(f"drop view {table.name} cascade; alter table {built} rename to {quoting.name(table.name.name)}")


def _tested(table: BuiltTable, built: TableName, items: str) -> WholeTable:
    rows, own = f"select {items} from {table.standing()}", table.holds(table.production)
    return WholeTable(table, f"select * from {built}", f"{rows} where {own}", f"{rows} where ({own}) is not true")


def _items(built: Columns, standing: Columns, *, cast: bool) -> str:
    items = []
    for name, kind in built.items():
        found = find(name, standing)
        value = quoting.name(found) if found else "null"
        if cast or not found:
            value = f"cast({value} as {kind})"
        items.append(f"{value} as {quoting.name(name)}")
    return ", ".join(items)
