"""The tables that a table store hands to jobs: what is alike on every database.

Sealing renames the job's table, which then never changes. Each attempt to publish copies it into the table of
versions under a label of its own, and the ledger's entry says whose copy is the version. So no attempt, whether it
died or still runs, can add to another's rows or take any away.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import STAGE_AGAIN, ConflictError, InputError, UsageError
from airflow_readiness_provider.gates.built_in import added_key_type
from airflow_readiness_provider.ledger.logs import PartitionLog
from airflow_readiness_provider.ledger.ports import Ledger
from airflow_readiness_provider.models import digest
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.types import Columns, find, storable
from airflow_readiness_provider.sql.names import TableName
from airflow_readiness_provider.sql.store.versions import label_of, version_of
from airflow_readiness_provider.sql.store.warehouse import Relation, Warehouse

# With the hashes a name has 47 bytes, which leaves room for the endings that tools such as dbt give it.
_STEM = 22


class Labelled(Protocol):
    """The table of versions."""

    def labels(self, key: str) -> list[str]: ...

    def delete_label(self, key: str, label: str, part: str | None = None) -> None: ...


@dataclass(frozen=True)
class PlaceTables:
    """The names of one place. They need no quotes on any database."""

    open: TableName

    @classmethod
    def of(cls, target: TableName, key: str, version: str) -> "PlaceTables":
        return cls(replace(target, name=prefix_of(target, key) + digest(version)[:10]))

    @property
    def sealed(self) -> TableName:
        return self.beside("sealed")

    def beside(self, role: str) -> TableName:
        return replace(self.open, name=f"{self.open.name}_{role}")


def prefix_of(target: TableName, key: str) -> str:
    """How the names of a partition's places begin."""
    stem = re.sub("^[^a-z_]|[^a-z0-9_]", "_", target.name.lower())[:_STEM]
    return f"{stem}__job_{digest(target.name, key)[:8]}_"


class TablePlaces(ABC):
    """The base of a table store's `Places`."""

    def __init__(self, asset: AssetRef, name: TableName, ledger: Ledger, versions: Labelled) -> None:
        self.asset, self.name = asset, name
        self._ledger, self._versions = ledger, versions

    @abstractmethod
    def versions(self, key: str) -> list[str]:
        """The partition's versions that have a place."""

    @abstractmethod
    def drop(self, key: str, version: str) -> None:
        """Remove the place, if there is one, and the tables that a job has named after it."""

    @abstractmethod
    def next_attempt(self, key: str, version: str) -> int:
        """A number, from 1, that no other attempt to publish this version has."""

    def all_versions(self, key: str) -> list[str]:
        """The partition's versions that have a place, or rows in the table of versions."""
        return sorted({*self.versions(key), *map(version_of, self._versions.labels(key))})

    def delete_version(self, key: str, version: str) -> None:
        """Remove the version's place, and the rows of every attempt."""
        self.drop(key, version)
        for label in self._labels(key, version):
            self._versions.delete_label(key, label)

    def tables(self, key: str, version: str) -> PlaceTables:
        return PlaceTables.of(self.name, key, version)

    def release(self, partition: Partition, version: str) -> None:
        entry = PartitionLog(self._ledger, self.asset.id, partition.key).describing(version)
        if entry is None or entry.content is None:
            return
        self.drop(partition.key, version)
        for label in self._labels(partition.key, version):
            if label != label_of(entry):
                self._versions.delete_label(partition.key, label)

    def _labels(self, key: str, version: str) -> list[str]:
        return [label for label in self._versions.labels(key) if version_of(label) == version]

    def declared(self, existing: Columns) -> dict[str, str]:
        """The columns that a place has besides those of the target, with DuckDB's types."""
        asset = self.asset
        columns = {name: storable(kind) for name, kind in asset.declared_columns.items()}
        if columns and asset.partitioning.partitioned and not find(asset.partition_column, columns):
            columns[asset.partition_column] = added_key_type(asset)
        return {name: kind for name, kind in columns.items() if not find(name, existing)}


class SealsTables(TablePlaces):
    """The places of a store whose database runs the gates, and native SQL."""

    @abstractmethod
    def written(self, warehouse: Warehouse, table: TableName) -> Relation:
        """The rows of a table that a job has filled, in DuckDB's types from which they return unchanged."""

    @abstractmethod
    def built(self, warehouse: Warehouse, partition: Partition, sql: str, inputs: Mapping[str, str]) -> Relation:
        """The same for the rows that native SQL builds. `inputs` has a query for each input, by its name."""


def not_written(table: TableName) -> InputError:
    return InputError(
        f"There is no table {table.plain}: the job has not created it, or has dropped it and not finished. Let the job "
        "create it, or declare asset.columns so that it is there from the start."
    )


def already_sealed(partition: Partition, version: str) -> UsageError:
    return UsageError(f"Version {version} of {partition} is sealed, so its table takes no more rows. {STAGE_AGAIN}")


def gone(key: str, version: str) -> ConflictError:
    return ConflictError(
        f"The table that was staged for version {version} of {key} is gone: another try has published it, or it was "
        f"collected. Unless it is live: {STAGE_AGAIN}"
    )
