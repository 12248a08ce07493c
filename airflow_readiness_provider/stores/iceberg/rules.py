"""What a live table must be like for the guarded MERGE to hold."""

from __future__ import annotations

import re
from dataclasses import replace

from airflow_readiness_provider.errors import ContractError
from airflow_readiness_provider.stores.iceberg.trino import Trino
from airflow_readiness_provider.stores.tables.names import TableName
from airflow_readiness_provider.stores.tables.warehouse import NoTableError

_ISOLATION = ("write.delete.isolation-level", "write.merge.isolation-level")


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
    for name, level in properties or ():
        if name in _ISOLATION and level.lower() != "serializable":
            raise ContractError(
                f"{table.plain} has {name} = {level}, under which two publishes of a partition could both add their "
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
