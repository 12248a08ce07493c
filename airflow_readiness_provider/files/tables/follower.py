"""Brings a table to the ledger, whatever its format.

Each round loads the table, then reads the ledger, and commits only if the table has not changed since. So the table
never leads the ledger, and a slow writer cannot move it back.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, DamagedLedgerError, InputError, StoreError
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.tables.columns import MisfitError, naming_column, plain
from airflow_readiness_provider.files.tables.errors import LostRaceError
from airflow_readiness_provider.files.tables.footers import Footers
from airflow_readiness_provider.files.tables.ports import KEY_COLUMN, PartitionValue, Snapshot, TableFile, TableFormat
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.retries import retry
from airflow_readiness_provider.schema.rows import Content
from airflow_readiness_provider.schema.types import family, find

log = logging.getLogger(__name__)
MAX_RACES = 100


@dataclass(frozen=True)
class _Plan:
    """The table as it has to be for one version. `changed` has the columns that are new or wider."""

    changed: pa.Schema
    partitioned_by: list[str]
    files: list[TableFile]


class Follower:
    """The Delta or Iceberg table of one store."""

    def __init__(self, asset: AssetRef, blobs: Blobs, table: TableFormat) -> None:
        self._asset, self._blobs, self.table = asset, blobs, table
        self._last_read: tuple[Content, Footers] | None = None
        self._last_loaded: Snapshot | None = None

    def last_columns(self) -> dict[str, pa.DataType]:
        """The table's columns when it was last loaded, as every publish does before it stages."""
        return _columns_of(self._last_loaded)

    def load(self) -> Snapshot | None:
        """The table, if there is one. Raises ContractError if it cannot follow this asset."""
        snapshot = self._last_loaded = self.table.load()
        if snapshot is None:
            return None
        found = [name.lower() for name in snapshot.partitioned_by]
        allowed: list[list[str]] = [[]]
        if self._asset.partitioning.partitioned:
            allowed = [[self._asset.partition_column.lower()], [KEY_COLUMN]]
        if found not in allowed:
            raise ContractError(
                f"The asset is partitioned by ({', '.join(allowed[0])}), and {self.table} by ({', '.join(found)}). "
                "Undo the change, or remove the table and run `readiness gc`, which makes it anew."
            )
        return snapshot

    def check_version(self, entry: Entry) -> None:
        """Raises InputError unless the table could show this version exactly."""
        try:
            self._plan(self.load(), entry)
        except InputError as error:
            if not any(file.tag for file in entry.stored_content(False).files):
                raise
            raise InputError(
                f"{error} A job's files are listed as they lie, so change the job and stage again."
            ) from None

    def follow(self, live: Callable[[], Entry | None], may_create: Callable[[], bool]) -> bool:
        """Bring one partition to the version that `live` describes. Returns whether this made the table."""
        created = False

        def advance() -> None:
            nonlocal created
            for _ in range(MAX_RACES):
                snapshot, entry = self.load(), live()
                if entry is None or self._shows(snapshot, entry):
                    return
                if snapshot is None and not may_create():
                    return
                plan = self._plan(snapshot, entry)
                if snapshot is None:
                    self.table.create(plan.changed, plan.partitioned_by)
                    created = True
                elif plan.changed.names:
                    snapshot.extend(plan.changed)
                else:
                    snapshot.replace(entry.partition, _value_in(snapshot, entry.partition), entry.number, plan.files)
                    if live() == entry:
                        return
            raise StoreError(f"{MAX_RACES} commits did not bring {self.table} to the ledger. Run fewer at once.")

        try:
            retry(advance, LostRaceError, tries=MAX_RACES, pause=0.02, longest=1)
        except InputError as error:
            # As a fault of the store, it does not stand in the way of the publish that replaces this version.
            raise StoreError(
                f"The table's readers lack the live version, which `readiness status` does not show. {error} Then "
                "publish the partition again."
            ) from None
        return created

    def _shows(self, snapshot: Snapshot | None, entry: Entry) -> bool:
        """Whether the table has the version's rows, in its own files or in those that a compaction made of them."""
        if snapshot is None:
            return not entry.rows
        key, shown = entry.partition, snapshot.shown(entry.partition)
        if shown > entry.number:
            raise DamagedLedgerError.of(key, shown, f"{self.table} shows it")
        if shown < entry.number:
            return False
        listed = snapshot.files(_value_in(snapshot, key))
        own = {file.path for file in entry.stored_content(False).files}
        has_other_version = any(each.name and each.name.startswith("data/") and each.name not in own for each in listed)
        counts = [each.rows for each in listed if each.rows is not None]
        if not has_other_version and len(counts) == len(listed) and sum(counts) == entry.rows:
            return True
        log.warning("Someone else changed %s in %s. It is put back to version %s.", key, self.table, entry.version)
        return False

    def _plan(self, snapshot: Snapshot | None, entry: Entry) -> _Plan:
        content = entry.stored_content(False)
        if not content.rows:
            # The types of a version without rows may be mere guesses.
            return _Plan(pa.schema([]), [], [])
        footers, rules = self._footers(content), self.table.rules
        for file in footers.files:
            if found := self.table.bad_in_names.search(file.name):
                raise InputError(
                    f"Some readers of {self.table} could not open {file.name!r}, since its name has {found[0]!r}. "
                    "Rename it, with letters of ASCII, digits and -_.= alone."
                )
        known = _columns_of(snapshot)
        merged = dict(known)
        partitioned_by = snapshot.partitioned_by if snapshot else self._partition_by(content)
        if content.key_column and partitioned_by == [KEY_COLUMN]:
            with naming_column(content.key_column, self.table):
                raise MisfitError("the files lack it, and earlier ones had it. Have the job write it into its files.")
        for field in footers.fields:
            if field.name == content.key_column and field.name in known:
                # No file has it, so readers get it in the table's own type.
                continue
            with naming_column(field.name, self.table):
                rules.check_field(field)
                if field.name.lower() == KEY_COLUMN:
                    raise MisfitError("the table keeps that name for the partition's key. Rename it.")
                rules.merge_into(merged, field)
        for name in partitioned_by:
            merged.setdefault(name, pa.string())
            self._check_partition(name, entry.partition, footers)
        changed = pa.schema((name, kind) for name, kind in merged.items() if name not in known or known[name] != kind)
        return _Plan(changed, partitioned_by, footers.files)

    def _footers(self, content: Content) -> Footers:
        """The check before a commit and the sync after it share one reading."""
        last = self._last_read
        if last is None or last[0] != content:
            last = self._last_read = content, Footers(self._blobs, content, self._asset.partition_column, self.table)
        return last[1]

    def _partition_by(self, content: Content) -> list[str]:
        """The asset's own partition column, if it has one value in each partition."""
        partitioning = self._asset.partitioning
        if not partitioning.partitioned:
            return []
        name = find(self._asset.partition_column, content.columns)
        if name is None:
            return [KEY_COLUMN]
        kind = family(content.columns[name])
        if content.key_column or kind == "text" or (kind == "date" and partitioning.grain == "day"):
            return [name]
        return [KEY_COLUMN]

    def _check_partition(self, name: str, key: str, footers: Footers) -> None:
        """Readers take the column by which the table is partitioned from the table, and all others from the files."""
        with naming_column(name, self.table):
            if name != KEY_COLUMN and not footers.has_only(key):
                raise MisfitError(f"the table would show {key} in rows that hold something else. Correct those rows.")


def _columns_of(snapshot: Snapshot | None) -> dict[str, pa.DataType]:
    return {each.name: plain(each.type) for each in snapshot.schema} if snapshot else {}


def _value_in(snapshot: Snapshot, key: str) -> PartitionValue:
    if not snapshot.partitioned_by:
        return None
    if pa.types.is_date(snapshot.schema.field(snapshot.partitioned_by[0]).type):
        return date.fromisoformat(key)
    return key
