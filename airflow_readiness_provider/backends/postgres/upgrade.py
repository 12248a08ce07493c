"""Rewrites the partitioned table of versions that release 0.1 made as one plain table, while readers go on."""

import time
from collections.abc import Sequence
from contextlib import closing

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.postgres import carried, changes
from airflow_readiness_provider.backends.postgres.changes import GIVE_WAY, change, columns_in, exclusively, exists, oid
from airflow_readiness_provider.backends.postgres.database import BusyError, Database
from airflow_readiness_provider.backends.postgres.ledger import Logs
from airflow_readiness_provider.backends.postgres.warehouse import OWN_COLUMNS, PostgresWarehouse, indexing
from airflow_readiness_provider.errors import StoreError, UsageError
from airflow_readiness_provider.sql.names import TableName, stored_name

# So many child tables are copied or dropped in one transaction, which locks each.
BATCH = 100


class Upgrade:
    """One upgrade, for which writers wait. If it is stopped, the old table stays in use, and it can be run again."""

    def __init__(self, name: TableName, database: Database, partition_column: str) -> None:
        self._name, self._database, self._partition_column = name, database, partition_column
        self._table = name.beside("versions")
        self._new, self._old = self._table.beside("new"), self._table.beside("old")

    def run(self) -> int:
        """Returns the number of child tables that were merged."""
        self._drop_old()
        if not self._children(self._table):
            return 0
        self._check_nothing_is_built_on_it()
        with closing(self._database.another()) as holder, holder.transaction():
            holder.execute(
                f"set local idle_in_transaction_session_timeout = 0; lock table only {self._table} in exclusive mode"
            )
            children = self._children(self._table)
            if not children:
                return 0
            self._copy(children)
            self._wait_for_older_snapshots(holder)
            self._switch(holder)
        self._drop_old()
        return len(children)

    def _children(self, table: TableName) -> list[str]:
        found = self._database.execute(
            "select inhrelid::regclass::text from pg_inherits join pg_class on oid = inhparent "
            f"where inhparent = {oid(table)} and relkind = 'p' order by 1"
        )
        return [name for (name,) in found.rows]

    def _check_nothing_is_built_on_it(self) -> None:
        found = self._database.execute(
            "select distinct pg_describe_object(classid, objid, 0) from pg_depend where refclassid = "
            f"'pg_class'::regclass and refobjid in (select {oid(self._table)} union select inhrelid from pg_inherits "
            f"where inhparent = {oid(self._table)}) and classid not in ('pg_class'::regclass, 'pg_type'::regclass, "
            "'pg_statistic_ext'::regclass) and not exists (select from pg_constraint where oid = objid and contype = "
            f"'n') and not exists (select from pg_rewrite where oid = objid and ev_class = {oid(self._name)}) "
            f"union select 'row-level security' from pg_class where oid = {oid(self._table)} and relrowsecurity"
        )
        if found.rows:
            raise UsageError(
                f"{self._table.plain} has to be replaced, and would lose: {', '.join(each for (each,) in found.rows)}. "
                "Drop that, upgrade, and create it again."
            )

    def _copy(self, children: Sequence[str]) -> None:
        database, new = self._database, self._new
        held = columns_in(database, self._table)
        columns = self._in_use(held, children)
        database.execute(f"drop table if exists {new}")
        with database.transaction():
            PostgresWarehouse(database).prepare(new, "", {}, dated=held["_partition"] == "date")
            additions = [f"alter table {new} add column {quoting.name(name)} {held[name]}" for name in columns]
            access = carried.access(database, self._table, new, [*OWN_COLUMNS, *columns])
            database.execute("; ".join([*additions, *access]))
        names = ", ".join(map(quoting.name, [*OWN_COLUMNS, *columns]))
        for batch in _batches(children):
            database.execute("; ".join(f"insert into {new} ({names}) select {names} from {each}" for each in batch))
        database.execute("; ".join([indexing(new), *self._other_indexes(columns), f"analyze {new}"]))

    def _in_use(self, held: dict[str, str], children: Sequence[str]) -> list[str]:
        """The columns to keep: all but the empty ones that only collected versions had."""
        named = {stored_name(*each) for each in Logs(self._name, self._database).stored_columns()}
        named |= changes.columns_read(self._database, self._name, self._table)
        unused = [name for name in held if name not in named and name not in OWN_COLUMNS]
        for batch in _batches(children):
            if not unused:
                break
            rows = " union all ".join(f"select {', '.join(map(quoting.name, unused))} from {each}" for each in batch)
            counts = ", ".join(f"count({quoting.name(name)})" for name in unused)
            found = self._database.execute(f"select {counts} from ({rows}) as each").rows[0]
            unused = [name for name, count in zip(unused, found, strict=True) if not count]
        return [name for name in held if name not in unused and name not in OWN_COLUMNS]

    def _other_indexes(self, columns: Sequence[str]) -> list[str]:
        """Those that users have made, and one for each stored partition column that the view reads."""
        found = self._database.execute(
            "select substring(pg_get_indexdef(indexrelid) from ' USING .*') from pg_index "
            f"where indrelid = {oid(self._table)}"
        )
        own = [how for (how,) in found.rows if how != " USING btree (_version)"]
        read = changes.columns_read(self._database, self._name, self._table)
        prefix = stored_name(self._partition_column, "DATE").removesuffix("date")
        own += [f" ({quoting.name(name)})" for name in columns if name in read and name.startswith(prefix)]
        return [f"create index on {self._new}{how}" for how in own]

    def _wait_for_older_snapshots(self, holder: Database) -> None:
        """To a transaction that began before the copy ended, the new table would lack rows."""
        pid = holder.execute("select pg_backend_pid()").rows[0][0]
        running = (
            "select virtualxid from pg_locks join pg_stat_activity using (pid) where locktype = 'virtualxid' and "
            "granted and datname = current_database() and usesysid is not null and backend_xmin is not null "
            f"and pid not in (pg_backend_pid(), {pid}) and not {pid} = any(pg_blocking_pids(pid))"
        )
        deadline = time.monotonic() + changes.PATIENCE_SECONDS
        older = set(self._database.execute(running).rows)
        while older:
            self._pause(deadline)
            older &= set(self._database.execute(running).rows)

    def _switch(self, holder: Database) -> None:
        deadline = time.monotonic() + changes.PATIENCE_SECONDS
        holder.execute(f"{GIVE_WAY}; savepoint before")
        while True:
            try:
                holder.execute(exclusively(self._name))
                holder.execute("; ".join(self._switching(holder)))
                return
            except BusyError:
                holder.execute("rollback to before")
            self._pause(deadline)

    def _switching(self, database: Database) -> list[str]:
        steps = [
            f"alter table {self._table} rename to {quoting.name(self._old.name)}",
            f"alter table {self._new} rename to {quoting.name(self._table.name)}",
            *carried.comments(database, "table", self._table, columns_in(database, self._new)),
        ]
        view = database.execute(
            f"select pg_get_viewdef(oid) from pg_class where oid = {oid(self._name)} and relkind = 'v'"
        )
        # The same text now names the new table.
        for (query,) in view.rows:
            steps.append(f"create or replace view {self._name}{carried.options(database, self._name)} as {query}")
        return steps

    def _drop_old(self) -> None:
        if not exists(self._database, self._old):
            return
        for batch in [*_batches(self._children(self._old)), [str(self._old)]]:
            self._drop(batch)

    def _drop(self, tables: Sequence[str]) -> None:
        change(self._database, self._old, lambda own: own.execute(f"drop table if exists {', '.join(tables)}"))

    def _pause(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise StoreError(
                f"{self._table.plain} is as it was: other transactions have run for over {changes.PATIENCE_SECONDS} s. "
                "Find them in pg_stat_activity, and upgrade again once they have ended."
            )
        time.sleep(0.2)


def _batches(tables: Sequence[str]) -> list[Sequence[str]]:
    return [tables[start : start + BATCH] for start in range(0, len(tables), BATCH)]
