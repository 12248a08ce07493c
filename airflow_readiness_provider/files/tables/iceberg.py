"""An Iceberg table in one of PyIceberg's catalogs, with its metadata in the store's folder `iceberg`."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Any, cast

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog
from pyiceberg.conversions import to_bytes
from pyiceberg.expressions import EqualTo
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import FileScanTask, Table, TableProperties, Transaction
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import PrimitiveType
from pyiceberg.utils.datetime import date_to_days

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.files.tables.catalogs import NamedCatalog
from airflow_readiness_provider.files.tables.columns import LIKELY_WALL_TIME, TypeRules
from airflow_readiness_provider.files.tables.errors import LostRaceError, library_errors
from airflow_readiness_provider.files.tables.ports import (
    OWNER,
    Access,
    ListedFile,
    PartitionValue,
    TableFile,
)
from airflow_readiness_provider.retries import retry

MAX_SPENT_MANIFESTS = 10
_RACES = (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError)
_PROPERTIES = {
    "format-version": "2",
    # With this, other engines refuse to expire snapshots or to purge, which would delete the files of kept versions.
    "gc.enabled": "false",
    TableProperties.METADATA_DELETE_AFTER_COMMIT_ENABLED: "true",
}


class Iceberg:
    """The table `name` in the catalog that PyIceberg's configuration calls `catalog`, for the store at `path`."""

    rules = TypeRules(
        more_types=(pa.time64("us"), pa.uuid()),
        widens=True,
        small_integers=False,
        any_name=True,
        by_field_id=True,
        any_zone=False,
        # Trino reads INT96 only into a column without a zone.
        int96=LIKELY_WALL_TIME,
    )
    # PyIceberg takes a file's path for a URL, and decodes nothing in it.
    bad_in_names = re.compile(r"[\x00-\x1f\x7f#?]")

    def __init__(self, owner: str, path: str, catalog: str, name: str, access: Access) -> None:
        self._owner, self._name, self._catalog = owner, name, NamedCatalog(catalog, access)
        self.root = path if "://" in path else f"file://{path}"
        self._location = f"{self.root}/iceberg"

    def __str__(self) -> str:
        return f"the Iceberg table {self._name}"

    def errors(self) -> AbstractContextManager[None]:
        return library_errors(self, self._catalog.secrets, _RACES)

    def load(self) -> "_Snapshot | None":
        with self.errors():
            try:
                table = self._catalog.open().load_table(self._name)
            except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
                return None
        if table.properties.get(OWNER) != self._owner or table.location() != self._location:
            raise ContractError(
                f"The catalog already has a table {self._name}, which was not made for {self._owner} in {self.root}, "
                "so nothing is written to it. Name a new table in store.iceberg."
            )
        has_rules = any(field.required for field in table.schema().fields)
        if has_rules or any(each.transform != IdentityTransform() for each in table.spec().fields):
            raise ContractError(
                f"Someone gave {self} a required column or other partitions, which files that are listed as they are "
                "cannot honour. Undo that, or drop it without a purge and run `readiness gc`, which makes it anew."
            )
        return _Snapshot(self, table)

    def create(self, schema: pa.Schema, partitioned_by: list[str]) -> None:
        with self.errors():
            catalog = self._catalog.open()
            if not catalog.namespace_exists(Catalog.namespace_from(self._name)):
                self._create_namespace(catalog)
            properties = _PROPERTIES | {OWNER: self._owner}
            transaction = catalog.create_table_transaction(self._name, schema, self._location, properties=properties)
            for name in partitioned_by:
                transaction.update_spec().add_identity(name).commit()
            _commit(transaction)

    def _create_namespace(self, catalog: Catalog) -> None:
        """A SQL catalog tells the slower of two writers so with its driver's error."""
        namespace = Catalog.namespace_from(self._name)
        try:
            catalog.create_namespace(namespace)
        except Exception:
            if not catalog.namespace_exists(namespace):
                raise

    def expire_snapshots(self, older_than: timedelta) -> None:
        """Give up old snapshots, and delete the manifests that only they name. No data file is deleted."""
        retry(lambda: self._expire(datetime.now(UTC) - older_than), LostRaceError, tries=10, pause=0.1)

    def _expire(self, before: datetime) -> None:
        if (snapshot := self.load()) is None:
            return
        table = snapshot.table
        earlier, tips = table.snapshots(), {ref.snapshot_id for ref in table.refs().values()}
        old = [each for each in earlier if each.timestamp_ms < before.timestamp() * 1000]
        old = [each for each in old if each.snapshot_id not in tips]
        if not old:
            return
        with self.errors():
            table.maintenance.expire_snapshots().by_ids([each.snapshot_id for each in old]).commit()
            needed = {manifest.manifest_path for each in table.snapshots() for manifest in each.manifests(table.io)}
            named = {manifest.manifest_path for each in old for manifest in each.manifests(table.io)}
            for path in (*(named - needed), *(each.manifest_list for each in old)):
                table.io.delete(path)


@dataclass(frozen=True)
class _Snapshot:
    iceberg: Iceberg
    table: Table

    @cached_property
    def schema(self) -> pa.Schema:
        return self.table.schema().as_arrow()

    @cached_property
    def partitioned_by(self) -> list[str]:
        return [self.table.schema().find_field(each.source_id).name for each in self.table.spec().fields]

    def shown(self, key: str) -> int:
        return int(self.table.properties.get(_property(key), 0))

    def files(self, value: PartitionValue) -> list[ListedFile]:
        root, listed = f"{self.iceberg.root}/", []
        for task in self._tasks(value):
            path = task.file.file_path
            name = path.removeprefix(root) if path.startswith(root) else None
            listed.append(ListedFile(name, None if task.delete_files else task.file.record_count))
        return listed

    def _tasks(self, value: PartitionValue) -> list[FileScanTask]:
        scan = self.table.scan()
        if value is not None:
            scan = scan.filter(EqualTo(self.partitioned_by[0], str(value)))  # type: ignore[call-arg]
        with self.iceberg.errors():
            return list(scan.plan_files())

    def extend(self, columns: pa.Schema) -> None:
        with self.iceberg.errors():
            transaction = self.table.transaction()
            transaction.update_schema().union_by_name(columns).commit()
            _commit(transaction)

    def replace(self, key: str, value: PartitionValue, number: int, files: Sequence[TableFile]) -> None:
        """One snapshot both drops and adds, so that not even time travel finds the partition empty."""
        old = self._tasks(value)
        with self.iceberg.errors():
            transaction = self.table.transaction()
            update = transaction.update_snapshot({"readiness.partition": key, "readiness.entry": str(number)})
            with update.overwrite() if old else update.fast_append() as snapshot:
                for task in old:
                    snapshot.delete_data_file(task.file)
                for file in files:
                    snapshot.append_data_file(self._data_file(file, value))
            if old and self._spent_manifests() >= MAX_SPENT_MANIFESTS:
                # An overwrite carries them along for ever, and an append, even of nothing, leaves them out.
                transaction.update_snapshot().fast_append().commit()
            transaction.set_properties({_property(key): str(number)})
            _commit(transaction)

    def _spent_manifests(self) -> int:
        """How many manifests tell only of files that were dropped."""
        current = self.table.current_snapshot()
        manifests = current.manifests(self.table.io) if current else []
        return sum(not (each.has_added_files() or each.has_existing_files()) for each in manifests)

    def _data_file(self, file: TableFile, value: PartitionValue) -> DataFile:
        """`add_files` would take the partition from statistics, which a file need not have."""
        metrics: dict[str, Any] = {}
        if file.bounds:
            column = self.table.schema().find_field(file.bounds.column)
            kind = cast(PrimitiveType, column.field_type)
            metrics = {
                "value_counts": {column.field_id: file.rows},
                "null_value_counts": {column.field_id: 0},
                "lower_bounds": {column.field_id: to_bytes(kind, file.bounds.low)},
                "upper_bounds": {column.field_id: to_bytes(kind, file.bounds.high)},
            }
        stored = date_to_days(value) if isinstance(value, date) else value
        return DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=f"{self.iceberg.root}/{file.name}",
            file_format=FileFormat.PARQUET,
            partition=Record() if value is None else Record(stored),
            record_count=file.rows,
            file_size_in_bytes=file.size,
            **metrics,
        )


def _commit(transaction: Transaction) -> None:
    """Commit once, with the mapping by which readers find the columns of files that have no field ids."""
    mapping = transaction.table_metadata.schema().name_mapping.model_dump_json()
    if transaction.table_metadata.properties.get(TableProperties.DEFAULT_NAME_MAPPING) != mapping:
        transaction.set_properties({TableProperties.DEFAULT_NAME_MAPPING: mapping})
    # From 0.12, PyIceberg would otherwise try again on a table that has changed, as far as its isolation level allows.
    # And if it does not, it deletes the manifests of a refused commit, though that may be a repeat of one that landed.
    getattr(transaction, "_snapshot_producers", []).clear()
    transaction.commit_transaction()


def _property(key: str) -> str:
    return f"readiness.entry.{key}"
