"""A store in Iceberg: `NAME` for readers, `NAME__versions` behind it, and the ledger in files.

After each commit, one guarded MERGE replaces the partition in `NAME`.
"""

import re
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta

from airflow_readiness_provider import quoting
from airflow_readiness_provider.backends.trino.live import PARTITION, LiveTable
from airflow_readiness_provider.backends.trino.places import IcebergPlaces
from airflow_readiness_provider.backends.trino.session import Trino
from airflow_readiness_provider.backends.trino.warehouse import SCRATCH, IcebergWarehouse, columns_in
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import RECOVER, ContractError, InputError, StoreError
from airflow_readiness_provider.files.ledger import FileDetails, FileLedger, pointer_to
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.ledger.asset_state import ASSET_LOG
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Guard
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.store import VersionStore
from airflow_readiness_provider.sql.store.warehouse import NoTableError, reraise_as

SCRATCH_SECONDS = 2 * 86_400


class IcebergStore(VersionStore):
    """One asset's store in Iceberg. `blobs` holds the ledger, the details, and a pointer that witnesses each commit."""

    def __init__(self, asset: AssetRef, table: str, trino: Trino, blobs: Blobs) -> None:
        name = TableName.parse(table.lower())
        super().__init__(asset, name, IcebergWarehouse(trino), lambda: IcebergWarehouse(trino.another()))
        self.ledger = FileLedger(blobs)
        self.details = FileDetails(blobs)
        self.places = IcebergPlaces(asset, name, blobs, self._versions, trino)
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

    def check_version(self, entry: Entry) -> None:
        with reraise_as(InputError, f"{self._name.plain} does not take version {entry.version}"):
            self._live.check_version(entry)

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
