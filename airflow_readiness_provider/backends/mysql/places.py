"""The table that a job fills on MySQL, and its copy into the table of versions."""

import re

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.mysql.database import PATIENCE_SECONDS, TABLE_OPTIONS, Database, literal
from airflow_readiness_provider.backends.mysql.types import from_mysql, to_mysql
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import InputError
from airflow_readiness_provider.files.ports import Texts
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.types import find, storable
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.noted_places import NotedPlaces
from airflow_readiness_provider.sql.store.places import Labelled

_OURS = "_readiness_"


class MySqlPlaces(NotedPlaces):
    """The `Places` port on MySQL and MariaDB."""

    def __init__(self, asset: AssetRef, name: TableName, notes: Texts, versions: Labelled, database: Database) -> None:
        super().__init__(asset, name, notes, versions)
        self._database = database

    def create(self, table: TableName, partition: Partition) -> None:
        found = self._database.if_made(f"show columns from {self.name}")
        existing = {row[0]: row[1] for row in found if not row[0].startswith(_OURS)}
        computed = {row[0] for row in found if re.search("VIRTUAL|STORED", row[5])}
        declared = self.declared(existing)
        added = [f"{quoting.name(name)} {to_mysql(name, kind)}" for name, kind in declared.items()]
        if names := ", ".join(quoting.name(name) for name in existing if name not in computed):
            # This copies the types and the defaults, and no index.
            self._database.execute(f"create table {table} {TABLE_OPTIONS} select {names} from {self.name} limit 0")
            if added:
                self._database.execute(f"alter table {table} add ({', '.join(added)})")
        elif added:
            self._database.execute(f"create table {table} ({', '.join(added)}) {TABLE_OPTIONS}")
        if changes := self._adjustments(table, partition):
            self._database.execute(f"alter table {table} {', '.join(changes)}")

    def _adjustments(self, table: TableName, partition: Partition) -> list[str]:
        asset, columns = self.asset, self._database.columns(table)
        # The target shows a FLOAT as a double, which would take numbers that the declared type lacks.
        singles = (name for name in columns if storable(asset.declared_types.get(name.lower(), "TEXT")) == "FLOAT")
        changes = [f"modify {quoting.name(name)} float" for name in singles]
        key = find(asset.partition_column, columns)
        if key and columns[key] == "date" and asset.partitioning.grain in ("day", "week"):
            changes.append(f"alter {quoting.name(key)} set default {quoting.literal(partition.key)}")
        return changes

    def rows_in(self, table: TableName) -> int:
        return int(self._database.execute(f"select count(*) from {table}")[0][0])

    def rename(self, table: TableName, to: TableName) -> None:
        """This waits for the transactions that use the table, and those that queue behind it find none."""
        self._patiently(f"rename table {table} to {to}")

    def remove(self, table: TableName, kind: str) -> None:
        self._patiently(f"drop {kind} if exists {table}")

    def named_like(self, table: TableName) -> dict[str, str]:
        schema = literal(self._schema())
        found = self._database.execute(
            "select table_name, if(table_type = 'VIEW', 'view', 'table') from information_schema.tables "
            f"where table_schema = {schema} and table_name like '{table.name}%'"
        )
        return {name: kind for name, kind in found if name.startswith(table.name)}

    def spelled(self, table: TableName) -> str:
        return exp.table_(table.name, self._schema()).sql("mysql")

    def kinds(self, table: TableName) -> dict[str, str]:
        """DuckDB's types for the columns of a table that a job has filled. One that does not exist has none."""
        kinds, shown = {}, self._database.columns(self.name)
        for name, own in self._database.columns(table).items():
            kind = from_mysql(name, own, self.asset.declared_types.get(name.lower()))
            if own == "char(36)" and shown.get(name) == own:
                kind = "UUID"
            value = quoting.name(name)
            if kind == "BOOLEAN" and self._any(table, f"{value} not in (0, 1)"):
                kind = "BIGINT"
            if kind == "UUID" and self._any(table, f"length({value}) <> 36 or hex({value}) <> hex(lower({value}))"):
                raise InputError(f"Column '{name}' holds a UUID that is not in lower case with dashes. Write it so.")
            kinds[name] = kind
        return kinds

    def _any(self, table: TableName, condition: str) -> bool:
        return bool(self._database.if_made(f"select 1 from {table} where {condition} limit 1"))

    def _schema(self) -> str:
        return self.name.place[-1] if self.name.place else self._database.execute("select database()")[0][0] or ""

    def _patiently(self, sql: str) -> None:
        with self._database.another() as own:
            own.execute(f"set lock_wait_timeout = {PATIENCE_SECONDS}")
            own.execute(sql)
