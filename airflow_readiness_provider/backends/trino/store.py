"""A store in Iceberg: `NAME` for readers, `NAME__versions` behind it, and the ledger in files.

After each commit, one guarded MERGE replaces the partition in `NAME`.
"""

import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta

from sqlglot import exp

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.backends.trino.types import to_duckdb, to_trino
from airflow_readiness_provider.backends.trino.warehouse import SCRATCH, IcebergWarehouse, columns_in, ensure
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import RECOVER, ContractError, InputError, StoreError
from airflow_readiness_provider.files.ledger import FileDetails, FileLedger, pointer_to
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard
from airflow_readiness_provider.partitioning.column import PartitionColumn, any_of
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.types import family, find
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.store import VersionStore
from airflow_readiness_provider.sql.store.targets import Target, shown_columns
from airflow_readiness_provider.sql.store.versions import Versions, columns_of, rows_in
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

SCRATCH_SECONDS = 2 * 86_400

PARTITION, ENTRY, VERSION, EMPTY = (f"_readiness_{each}" for each in ("partition", "entry", "version", "empty"))
_OWN = {ENTRY: "bigint", VERSION: "varchar", EMPTY: "boolean"}
# The old rows are matched in this many groups, so that the MERGE's join spreads over the workers.
_GROUPS = 1024

_ISOLATION = ("write.delete.isolation-level", "write.merge.isolation-level")


class IcebergStore(VersionStore):
    """One asset's store in Iceberg. `blobs` holds the ledger, the details, and a pointer that witnesses each commit."""

    def __init__(self, asset: AssetRef, table: str, trino: Trino, blobs: Blobs) -> None:
        name = TableName.parse(table.lower())
        super().__init__(asset, name, IcebergWarehouse(trino), lambda: IcebergWarehouse(trino.another()))
        self.ledger = FileLedger(blobs)
        self.details = FileDetails(blobs)
        self._blobs = blobs
        self._trino, self._live = trino, LiveTable(asset, name, trino, self._versions)
        self._ledger_path = asset.store.ledger_address.path
        self._prepared: str | None = None
        self._swept = False

    def _has_versions(self) -> bool:
        try:
            return bool(self._trino.execute(f"select 1 from {self._versions.table} limit 1").rows)
        except NoTableError:
            return False

    def _prepare(self, entry: Entry) -> None:
        with reraise_as(InputError, f"{self._name.plain} does not take version {entry.version}"):
            self._live.prepare(entry)
        self._prepared = entry.id

    def check_publish(self, partition: Partition) -> None:
        with reraise_as(StoreError, f"Cannot read {self._name.plain}"):
            self._live.check_publish(partition)
            # The second look at the ledger rules out a first publish that began in between.
            if not self.ledger.head(ASSET_LOG) and self._has_versions() and not self.ledger.head(ASSET_LOG):
                raise ContractError(
                    f"{self._name.plain} was published with another ledger than the one at {self._ledger_path}, "
                    f"which is empty. Name that ledger, or give this asset a table of its own."
                )

    def shown(self, key: str) -> int:
        with reraise_as(StoreError, f"Cannot read {self._name.plain}"):
            return self._live.shown(key)

    def commit(self, entry: Entry, guard: Guard) -> bool:
        """The MERGE follows the commit, so whatever would refuse it has to be found out before."""
        self._prepare(entry)
        return self.ledger.commit(entry, guard)

    def sync_readers(self, key: str) -> None:
        with reraise_as(StoreError, f"Cannot bring {self._name.plain} up to date"):
            shown = self._live.shown(key)
            log = PartitionLog(self.ledger, self._asset.id, key)
            head = log.head()
            if shown > (head.number if head else 0):
                raise ContractError(
                    f"{self._name.plain} holds entry {shown} of {key}, which the ledger at {self._ledger_path} "
                    f"does not know. Name the ledger that this table was published with. {RECOVER}"
                )
            self._blobs.point(key, lambda: pointer_to(log.live()))
            live = log.live(head)
            if live is None or (shown == live.number and self._live.is_whole(live)):
                return
            if live.id != self._prepared:
                self._prepare(live)
            self._versions.check_whole([live])
            self._live.merge(live)

    def compact(self, key: str) -> None:
        with reraise_as(StoreError, f"Cannot tidy {self._name.plain}"):
            self._live.optimize(key)
            if not self._swept:
                self._sweep()
                self._swept = True

    def expire_snapshots(self, older_than: timedelta) -> None:
        age = quoting.literal(f"{older_than.total_seconds():.0f}s")
        with (
            reraise_as(StoreError, f"Cannot expire the snapshots of {self._name.plain}"),
            closing(self._trino.another()) as own,
        ):
            catalog = self._name.place[0] if self._name.place[1:] else own.execute("select current_catalog").rows[0][0]
            own.execute(f"set session {quoting.name(catalog)}.expire_snapshots_min_retention = {age}")
            for table, key in ((self._name, PARTITION), (self._versions.table, "_partition")):
                columns = columns_in(own, table)
                if key in columns:
                    # The latest commit's manifest has the lowest and highest values of the files that it deleted.
                    own.execute(f"delete from {table} where {key} = ''")
                if columns:
                    own.execute(f"alter table {table} execute expire_snapshots(retention_threshold => {age})")

    def _sweep(self) -> None:
        """Deleted rows keep their files for as long as a snapshot names them: 7 days, by Trino's default."""
        with suppress(NoTableError):
            for procedure in ("expire_snapshots", "remove_orphan_files"):
                self._trino.execute(f"alter table {self._versions.table} execute {procedure}")
        place = " from " + ".".join(map(quoting.name, self._name.place)) if self._name.place else ""
        prefix = self._name.name + SCRATCH
        for (table,) in self._trino.execute(f"show tables{place} like {quoting.literal(prefix + '%')}").rows:
            made = re.fullmatch(rf"{re.escape(prefix)}(\d+)_[0-9a-f]{{8}}", table)
            if made and int(made[1]) < time.time() - SCRATCH_SECONDS:
                self._trino.execute(f"drop table if exists {replace(self._name, name=table)}")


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

    def prepare(self, entry: Entry) -> None:
        """Make the table ready for the version, or refuse it. Nothing that readers see changes, but for new columns."""
        if taken := next((each for each in (PARTITION, *_OWN) if find(each, columns_of(entry))), None):
            raise InputError(
                f"The store keeps the column '{taken}' for itself. Leave it out of the rows, or rename it."
            )
        self._read_columns()
        self._target().check_takes(self._versions, entry)
        self._check_key_is_kept(entry)
        wanted = {column: to_trino(kind) for column, kind in shown_columns(self._asset, entry).items()} | _OWN
        if not all(find(each, self._columns) for each in wanted):
            keyed = wanted if self._columns else wanted | {PARTITION: "varchar"}
            self._columns = ensure(self._trino, self._table, keyed, [PARTITION])
            # Another writer may just have made a column of another type.
            self._target().check_takes(self._versions, entry)

    def _check_key_is_kept(self, entry: Entry) -> None:
        """In a table that was there before, the MERGE writes the key over the rows' own partition column."""
        column = self._key() if self._columns else None
        if column is None or column == PARTITION or not rows_in(entry):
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
        values = self._target().values(entry) if rows_in(entry) else {EMPTY: "true"}
        values |= {ENTRY: str(entry.number), VERSION: quoting.literal(entry.version or "")}
        if key:
            values[quoting.name(key)] = self._key_value(key, entry.partition)
        names = [f"v{index}" for index in range(len(values))]
        added = f"select -1 - random({_GROUPS}), {', '.join(values.values())}"
        added += f" from {self._versions.of(entry).named()}" if rows_in(entry) else ""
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
                f"After the MERGE, {self._table.plain} does not hold exactly the {rows_in(entry):,} rows of version "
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
        rows = max(rows_in(entry), 1)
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
