"""The Iceberg table that readers query. One guarded MERGE replaces a partition in it."""

import re
from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.backends.trino.types import to_duckdb, to_trino
from airflow_readiness_provider.backends.trino.warehouse import columns_in, ensure
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, InputError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.column import PartitionColumn, any_of
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.types import family, find
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.targets import Target, shown_columns
from airflow_readiness_provider.sql.store.versions import Versions, columns_of
from airflow_readiness_provider.sql.store.warehouse import NoTableError

PARTITION, ENTRY, VERSION, EMPTY = (f"_readiness_{each}" for each in ("partition", "entry", "version", "empty"))
_OWN = {ENTRY: "bigint", VERSION: "varchar", EMPTY: "boolean"}
# The old rows are matched in this many groups, so that the MERGE's join spreads over the workers.
_GROUPS = 1024

_ISOLATION = ("write.delete.isolation-level", "write.merge.isolation-level")


class LiveTable:
    """What readers query. Each row has the number of the entry that made it live; an empty version leaves one row."""

    def __init__(self, asset: AssetRef, table: TableName, trino: Trino, versions: Versions) -> None:
        self._asset, self._table, self._trino, self._versions = asset, table, trino, versions
        self._columns: Mapping[str, str] = {}

    def shown(self, key: str) -> int:
        """The number of the entry whose version readers see, or 0. A table that cannot be kept right is refused."""
        if ENTRY not in self._columns:
            self._read_columns()
        if ENTRY not in self._columns:
            return 0
        try:
            return int(self._trino.execute(self._highest(key)).rows[0][0])
        except NoTableError:
            self._columns = {}
            return 0

    def is_whole(self, entry: Entry) -> bool:
        """Whether the partition holds the rows of this entry and no others, or else those of a later one."""
        return not self._trino.execute(f"select {self._lacks(entry)}").rows[0][0]

    def check_publish(self, partition: Partition) -> None:
        """Raise ContractError if a table that was there before has rows of the partition that its key would miss."""
        if not self._columns:
            self._read_columns()
        column = self._key() if self._columns else None
        if column is None or column == PARTITION:
            return
        key = self._key_column(column)
        near = any_of([each for each in (key.holds(partition), key.unclear(partition)) if each])
        missed = f"({near.sql('trino')}) and not ({self._holds(partition.key)})"
        if self._trino.execute(f"select 1 from {self._table} where {missed} limit 1").rows:
            raise self._needs_key(f" It has rows within {partition} under other values.")

    def check_version(self, entry: Entry) -> None:
        if taken := next((each for each in (PARTITION, *_OWN) if find(each, columns_of(entry))), None):
            raise InputError(
                f"The store keeps the column '{taken}' for itself. Leave it out of the rows, or rename it."
            )
        self._read_columns()
        self._target().check_takes(self._versions, entry)
        self._check_key_is_kept(entry)

    def prepare(self, entry: Entry) -> None:
        """Make the table ready for the version, or refuse it. Nothing that readers see changes, but for new columns."""
        self.check_version(entry)
        wanted = {column: to_trino(kind) for column, kind in shown_columns(self._asset, entry).items()} | _OWN
        if not all(find(each, self._columns) for each in wanted):
            keyed = wanted if self._columns else wanted | {PARTITION: "varchar"}
            self._columns = ensure(self._trino, self._table, keyed, [PARTITION])
            # Another writer may just have made a column of another type.
            self._target().check_takes(self._versions, entry)

    def _check_key_is_kept(self, entry: Entry) -> None:
        """In a table that was there before, the MERGE writes the key over the rows' own partition column."""
        column = self._key() if self._columns else None
        if column is None or column == PARTITION or not entry.rows:
            return
        differs = f"{self._target().values(entry)[quoting.name(column)]} <> {self._key_value(column, entry.partition)}"
        if self._trino.execute(f"select 1 from {self._versions.of(entry).named()} where {differs} limit 1").rows:
            raise InputError(
                f"{self._table.plain} is partitioned by '{column}', so all rows of {entry.partition} must have its key "
                "there, and these have other values. Keep those in a column of another name."
            )

    def merge(self, entry: Entry) -> None:
        """Changes nothing if the partition `is_whole`. Raises StoreError if it is not so afterwards.

        That test reads the snapshot that the MERGE then commits against. If another MERGE comes between, Iceberg
        refuses this one, and its next try sees the later entry.
        """
        key = self._key()
        values = self._target().values(entry) if entry.rows else {EMPTY: "true"}
        values |= {ENTRY: str(entry.number), VERSION: quoting.literal(entry.version or "")}
        if key:
            values[quoting.name(key)] = self._key_value(key, entry.partition)
        names = [f"v{index}" for index in range(len(values))]
        added = f"select -1 - random({_GROUPS}), {', '.join(values.values())}"
        added += f" from {self._versions.of(entry).named()}" if entry.rows else ""
        group = f'crc32(to_utf8(live."$path")) % {_GROUPS}'
        # With the groups as constants, Trino would gather all the new rows on one node to unite the two.
        old = f"{self._table} as live where {self._holds(entry.partition)}"
        removed = f"select distinct {group}{', null' * len(values)} from {old}"
        self._trino.execute(
            f"merge into {self._table} as live using (select * from ({added} union all {removed}) as both_kinds"
            f"(old_group, {', '.join(names)}) where {self._lacks(entry)}) as change "
            f"on {self._holds(entry.partition, 'live.')} and change.old_group = {group} "
            "when matched then delete when not matched and change.old_group < 0 "
            f"then insert ({', '.join(values)}) values ({', '.join(f'change.{each}' for each in names)})"
        )
        if not self.is_whole(entry):
            raise StoreError(
                f"After the MERGE, {self._table.plain} does not hold exactly the {entry.rows:,} rows of version "
                f"{entry.version} for {entry.partition}. Stop other writers to that partition, or upgrade Trino."
            )

    def optimize(self, key: str) -> None:
        """Every MERGE leaves a delete file, which readers have to apply until the partition is rewritten."""
        if self.shown(key):
            self._trino.execute(f"alter table {self._table} execute optimize where {self._holds(key)}")

    def _read_columns(self) -> None:
        self._columns = {}
        columns = columns_in(self._trino, self._table)
        if columns:
            check_table(self._trino, self._table, self._key(columns))
        self._columns = columns

    def _target(self) -> Target:
        return Target(self._table, self._columns, to_duckdb)

    def _key(self, columns: Mapping[str, str] | None = None) -> str | None:
        """The column that holds the key: ours, or the partition column of a table that was there before."""
        columns, asset = columns or self._columns, self._asset
        if PARTITION in columns or not asset.partitioning.partitioned:
            return find(PARTITION, columns)
        own = find(asset.partition_column, columns)
        kind = family(to_duckdb(columns[own])) if own else None
        if kind in ("text", "integer") or (kind == "date" and asset.partitioning.grain == "day"):
            return own
        raise self._needs_key()

    def _needs_key(self, problem: str = "") -> ContractError:
        return ContractError(
            f"{self._table.plain} needs a column '{self._asset.partition_column}' with one value for each partition: "
            f"the key as text, or a date if the grain is a day.{problem} Name a new table, and take the old rows in "
            "with `readiness adopt`."
        )

    def _key_column(self, column: str) -> PartitionColumn:
        kind = to_duckdb(self._columns[column])
        return PartitionColumn.of(exp.column(column, quoted=True), kind, self._asset.partitioning)

    def _key_value(self, column: str, key: str) -> str:
        text = self._key_column(column).key_text(key)
        if text is None:
            raise self._needs_key(f" Its type {self._columns[column]} cannot hold {key}.")
        return f"cast({quoting.literal(text)} as {self._columns[column]})"

    def _holds(self, key: str, prefix: str = "") -> str:
        column = self._key()
        return f"{prefix}{quoting.name(column)} = {self._key_value(column, key)}" if column else "true"

    def _highest(self, key: str) -> str:
        return f"select coalesce(max({ENTRY}), 0) from {self._table} where {self._holds(key)}"

    def _lacks(self, entry: Entry) -> str:
        """The condition that the partition holds no later entry, and not exactly the rows of this one."""
        rows = max(entry.rows, 1)
        exact = f"count(*) = {rows} and count_if({ENTRY} = {entry.number}) = {rows}"
        later = f"coalesce(max({ENTRY}), 0) > {entry.number}"
        return f"(select not ({later} or ({exact})) from {self._table} where {self._holds(entry.partition)})"


def check_table(trino: Trino, table: TableName, key_column: str | None) -> None:
    """Raise ContractError with the reason. `key_column` holds the partition's key, if the asset has partitions."""
    try:
        properties = trino.execute(f"select key, value from {replace(table, name=table.name + '$properties')}").rows
    except NoTableError:
        properties = None
    definition = str(trino.execute(f"show create table {table}").rows[0][0]) if properties is not None else ""
    settings = definition.rpartition("\nWITH (")[2]
    version = re.search(r"^\s*format_version = (\d+)", settings, re.M)
    if version is None:
        raise ContractError(
            f"{table.plain} is no Iceberg table. Name a table in a catalog of Trino's Iceberg connector."
        )
    if int(version[1]) < 2:
        raise ContractError(
            f"{table.plain} has Iceberg format 1, in which rows cannot be replaced. Run: ALTER TABLE {table} SET "
            "PROPERTIES format_version = 2"
        )
    for setting, level in properties or ():
        if setting in _ISOLATION and level.lower() != "serializable":
            raise ContractError(
                f"{table.plain} has {setting} = {level}, under which two publishes of a partition could both add their "
                "rows. Set it to serializable."
            )
    listed = re.search(r"^\s*partitioning = ARRAY\[(.*)]", settings, re.M)
    fields = [each.strip('"').lower() for each in re.findall(r"'((?:[^']|'')*)'", listed[1] if listed else "")]
    if key_column and key_column not in fields:
        raise ContractError(
            f"{table.plain} is partitioned by {', '.join(fields) or 'nothing'}, and not by '{key_column}' itself, so "
            "Iceberg could not tell which publishes conflict. Partition it by that column, or name a new table and "
            "take the old rows in with `readiness adopt`."
        )
