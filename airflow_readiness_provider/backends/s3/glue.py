"""A Glue table whose partitions' locations follow the ledger, for Athena and Spark."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError
from sqlglot import exp

from airflow_readiness_provider.backends.s3.client import Aws
from airflow_readiness_provider.backends.s3.errors import aws_errors, code_of
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.errors import ContractError, StoreError
from airflow_readiness_provider.ledger.entries import Entry
from airflow_readiness_provider.partitioning.column import PartitionColumn
from airflow_readiness_provider.schema.rows import Content
from airflow_readiness_provider.schema.trees import TypeTree, type_tree
from airflow_readiness_provider.schema.types import family, holds, is_numeric

log = logging.getLogger(__name__)
MAX_RACES = 20
_MISMATCH = (
    "%s has the column '%s' as %s, and this partition as %s, which Athena does not list as readable there. Cast the "
    "column to one type in the contract's sql, and publish the partitions that differ again."
)
_LOST_RACE = ("AlreadyExistsException", "ConcurrentModificationException")
_PARQUET = {
    "InputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    "OutputFormat": "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"},
}
# What get_table returns and update_table takes back.
_TABLE_INPUT = (
    "Name",
    "Description",
    "Owner",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
)
_HIVE_TYPES = {
    "UTINYINT": "smallint",
    "USMALLINT": "int",
    "UINTEGER": "bigint",
    "UBIGINT": "decimal(20,0)",
    "TINYINT": "tinyint",
    "SMALLINT": "smallint",
    "INTEGER": "int",
    "BIGINT": "bigint",
    "FLOAT": "float",
    "DOUBLE": "double",
    "BOOLEAN": "boolean",
    "DATE": "date",
    **dict.fromkeys(("TIME", "TIME_NS", "TIME WITH TIME ZONE", "INTERVAL"), "bigint"),
    **dict.fromkeys(("BLOB", "UUID"), "binary"),
}
Table = dict[str, Any]


@dataclass(frozen=True)
class GlueCatalog:
    """The Glue table of a store. It is created if there is none, and gets the columns that a version brings."""

    asset: AssetRef
    database: str
    table: str
    url: str
    aws: Aws

    @property
    def lists_files(self) -> bool:
        return False

    @cached_property
    def _client(self) -> Any:
        return self.aws.client("glue")

    @property
    def _place(self) -> str:
        return f"The Glue table {self.database}.{self.table}"

    def follow(self, live: Callable[[], Entry | None]) -> None:
        """Glue's updates have no condition, so this goes on until a round finds nothing to change."""
        for _ in range(MAX_RACES):
            entry = live()
            if entry is None or entry.content is None:
                return
            with aws_errors(self._place):
                try:
                    if not self._step(entry, entry.content, live):
                        return
                except ClientError as error:
                    if code_of(error) not in _LOST_RACE:
                        raise
        raise StoreError(f"{self._place} was changed by others {MAX_RACES} times in a row. Run fewer writers at once.")

    def _step(self, entry: Entry, content: Content, live: Callable[[], Entry | None]) -> bool:
        """Whether another round is needed."""
        location = self._location(content)
        partitioned, database = self.asset.partitioning.partitioned, self.database
        table = self._find(self._client.get_table, "Table", Name=self.table)
        if table is None:
            self._client.create_table(DatabaseName=database, TableInput=self._new_table(content, location))
            return True
        self._check(table)
        stored = table["StorageDescriptor"]
        wanted = stored | {"Columns": self._columns(table, content)}
        if not partitioned:
            wanted |= _PARQUET | {"Location": location}
        if any(stored.get(name) != wanted.get(name) for name in ("Columns", "Location")):
            changed = {name: table[name] for name in _TABLE_INPUT if name in table} | {"StorageDescriptor": wanted}
            guard = {"VersionId": table["VersionId"]} if "VersionId" in table else {}
            self._client.update_table(DatabaseName=database, TableInput=changed, SkipArchive=True, **guard)
            return True
        return partitioned and self._move_partition(table, entry, content, lambda: live() != entry)

    def _move_partition(self, table: Table, entry: Entry, content: Content, overtaken: Callable[[], bool]) -> bool:
        values, location = [self._key_text(table, entry.partition)], self._location(content)
        found = self._find(self._client.get_partition, "Partition", TableName=self.table, PartitionValues=values)
        if found and found.get("StorageDescriptor", {}).get("Location") == location:
            return False
        # This narrows the moment in which a slow writer can move the partition back. The next round mends the rest.
        if overtaken():
            return True
        described = {"Columns": self._partition_columns(table, content), "Location": location, **_PARQUET}
        request = {"DatabaseName": self.database, "TableName": self.table}
        partition = {"Values": values, "StorageDescriptor": described}
        if found:
            self._client.update_partition(**request, PartitionValueList=values, PartitionInput=partition)
        else:
            self._client.create_partition(**request, PartitionInput=partition)
        return True

    def _location(self, content: Content) -> str:
        return f"{self.url}/{content.files[0].path.rpartition('/')[0]}/"

    def _key_text(self, table: Table, key: str) -> str:
        name, kind = table["PartitionKeys"][0]["Name"], table["PartitionKeys"][0].get("Type", "string")
        text = PartitionColumn.of(exp.column(name), kind, self.asset.partitioning).key_text(key)
        if text is None:
            raise ContractError(
                f"{self._place} has the partition key '{name}' of the type {kind}, which cannot hold {key}. Make it a "
                "string, or name a new table in store.glue."
            )
        return text

    def _find(self, get: Callable[..., Table], what: str, **request: object) -> Table | None:
        try:
            found: Table = get(DatabaseName=self.database, **request)[what]
        except ClientError as error:
            if code_of(error) != "EntityNotFoundException":
                raise
            return None
        return found

    @property
    def _keys(self) -> list[str]:
        return [self.asset.partition_column.lower()] if self.asset.partitioning.partitioned else []

    def _check(self, table: Table) -> None:
        keys = [each["Name"].lower() for each in table.get("PartitionKeys", ())]
        parameters = {name.lower(): value.lower() for name, value in table.get("Parameters", {}).items()}
        if keys != self._keys:
            problem = f"is partitioned by ({', '.join(keys)}), and the asset by ({', '.join(self._keys)})"
        elif parameters.get("projection.enabled") == "true":
            problem = "uses partition projection, so Athena would ignore its partitions' locations"
        elif parameters.get("table_type") in ("iceberg", "delta") or table.get("TableType") == "VIRTUAL_VIEW":
            problem = "is a view, or an Iceberg or Delta table"
        else:
            return
        raise ContractError(f"{self._place} {problem}. Name a new table in store.glue; it will be created.")

    def _columns(self, table: Table, content: Content) -> list[dict[str, str]]:
        """The table's columns, widened where Athena can still read the other partitions, then those that it lacks."""
        columns = {each["Name"].lower(): each for each in table["StorageDescriptor"].get("Columns", ())}
        for name, own in self._own_types(content).items():
            known = columns.setdefault(name, {"Name": name, "Type": own})
            # Without partitions, the version is all that the table holds.
            replaced = not self._keys and _both_numbers(known["Type"], own) and not _reads_as(own, known["Type"])
            if replaced or _reads_as(known["Type"], own):
                columns[name] = known | {"Type": own}
        return list(columns.values())

    def _partition_columns(self, table: Table, content: Content) -> list[dict[str, str]]:
        """The table's columns. One that Athena could misread has its real type, so that the mismatch is an error."""
        own_types, columns = self._own_types(content), []
        for column in table["StorageDescriptor"]["Columns"]:
            shown = column["Type"]
            own = own_types.get(column["Name"].lower(), shown)
            if _both_numbers(own, shown) and not _reads_as(own, shown):
                log.warning(_MISMATCH, self._place, column["Name"], shown, own)
                shown = own
            columns.append(column | {"Type": shown})
        return columns

    def _own_types(self, content: Content) -> dict[str, str]:
        found = {name.lower(): hive_type(kind) for name, kind in content.columns.items()}
        return {name: kind for name, kind in found.items() if name not in self._keys}

    def _new_table(self, content: Content, location: str) -> Table:
        key_type = "date" if self.asset.partitioning.grain in ("day", "week") else "string"
        # The partitions lie elsewhere. An engine that ignored them must not find all versions under the table's root.
        root = f"{self.url}/glue/" if self._keys else location
        columns = self._columns({"StorageDescriptor": {}}, content)
        return {
            "Name": self.table,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": {"EXTERNAL": "TRUE", "classification": "parquet"},
            "PartitionKeys": [{"Name": name, "Type": key_type} for name in self._keys],
            "StorageDescriptor": {"Columns": columns, "Location": root, **_PARQUET},
        }


def _both_numbers(first: str, second: str) -> bool:
    return is_numeric(first) and is_numeric(second)


def _reads_as(stored: str, shown: str) -> bool:
    """Athena reads an integer as a wider one, and a float as a double. Its manual lists no other pair of numbers."""
    if family(stored) != family(shown) or not is_numeric(stored):
        return False
    if family(stored) == "decimal":
        return type_tree(stored) == type_tree(shown)
    return holds(shown, stored)


def hive_type(kind: str) -> str:
    """A DuckDB type as Glue spells what Parquet holds for it."""
    return _hive(type_tree(kind))


def _hive(kind: TypeTree) -> str:
    if kind.name == "STRUCT":
        return f"struct<{','.join(f'{name}:{_hive(part)}' for name, part in kind.fields.items())}>"
    if kind.name == "LIST":
        return f"array<{_hive(kind.parts[0])}>"
    if kind.name == "MAP":
        return f"map<{','.join(map(_hive, kind.parts))}>"
    if kind.name == "DECIMAL":
        return str(kind).lower()
    return "timestamp" if kind.name.startswith("TIMESTAMP") else _HIVE_TYPES.get(kind.name, "string")
