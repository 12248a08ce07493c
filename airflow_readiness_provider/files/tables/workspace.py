"""Gives the files that the worker writes itself the types that the table can show, with every value unchanged."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from airflow_readiness_provider import quoting
from airflow_readiness_provider.contract.asset import AssetRef
from airflow_readiness_provider.engine.session import Session, reading
from airflow_readiness_provider.files.ports import Blobs
from airflow_readiness_provider.files.tables.follower import Follower
from airflow_readiness_provider.files.workspace import FileWorkspace
from airflow_readiness_provider.formats.conversions import exactly
from airflow_readiness_provider.partitioning.partitions import Partition
from airflow_readiness_provider.schema.rows import Content
from airflow_readiness_provider.schema.trees import NO_TYPE, TIMESTAMPTZ, TypeTree, type_tree
from airflow_readiness_provider.schema.types import family, is_numeric

_UNSIGNED = ("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT")
_IN_MICROSECONDS = {"TIMESTAMP_NS": "TIMESTAMP", "TIMESTAMPTZ_NS": TIMESTAMPTZ, "TIME_NS": "TIME"}


class LakeWorkspace(FileWorkspace):
    """It converts before the gates run, and only what the table would refuse. `follower` is asked only to write."""

    def __init__(
        self, asset: AssetRef, partition: Partition, blobs: Blobs, session: Session, follower: Callable[[], Follower]
    ) -> None:
        super().__init__(asset, partition, blobs, session, in_place=True)
        self._follower = follower

    def _stage(self, query: str, part: str) -> Content:
        with reading("the rows to publish"):
            columns = self.session.describe(query)
        known = self._table_types()
        items = [self._item(name, type_tree(kind), known.get(name)) for name, kind in columns.items()]
        return super()._stage(f"select {', '.join(items)} from ({query})", part)

    def _table_types(self) -> dict[str, TypeTree]:
        schema = pa.schema(self._follower().last_columns())
        if not schema.names:
            return {}
        empty = self.session.connection.from_arrow(schema.empty_table())
        return {name: type_tree(str(kind)) for name, kind in zip(schema.names, empty.types, strict=True)}

    def _item(self, name: str, found: TypeTree, known: TypeTree | None) -> str:
        table, wanted = self._follower().table, known
        if declared := self.asset.declared_types.get(name.lower()):
            wanted = type_tree(declared)
        target = _fitting(found, known, wanted, table.rules.widens)
        is_key = name.lower() == self.asset.partition_column.lower()
        if is_key and found.name == "DATE" and known == wanted == TypeTree("VARCHAR"):
            target = TypeTree("VARCHAR")
        message = f"Column '{name}' does not fit {table}: it is {found}, with a value that {target} would change. "
        if found.has(*_IN_MICROSECONDS):
            message += "Cast it to microseconds, since the format has no nanoseconds."
        elif wanted is None:
            message += "Cast it to DECIMAL(20,0)."
        else:
            message += (
                "Correct that value, give the column a new name, or declare a wider type in asset.columns and make "
                "the table anew from shadows."
            )
        return f"{exactly(quoting.name(name), found, target, message)} as {quoting.name(name)}"


def _fitting(found: TypeTree, known: TypeTree | None, wanted: TypeTree | None, widens: bool) -> TypeTree:
    """The type in which to write `found`. The table has `known`, and `wanted` is the declared type, or else that."""
    if found.parts:
        parts = zip(found.parts, _parts_for(found, known), _parts_for(found, wanted), strict=True)
        return replace(found, parts=tuple(_fitting(*each, widens) for each in parts))
    if found.name == NO_TYPE:
        return wanted or found
    if found.name in _IN_MICROSECONDS:
        return TypeTree(_IN_MICROSECONDS[found.name])
    if found.name in _UNSIGNED:
        return wanted if wanted and is_numeric(str(wanted)) else TypeTree("BIGINT")
    if known is None or wanted is None or not (is_numeric(str(found)) and is_numeric(str(wanted))):
        return found
    own = family(str(found))
    if widens and own == family(str(known)) and found.sizes[1:] == known.sizes[1:]:
        return found
    return wanted if own in ("integer", family(str(wanted))) else found


def _parts_for(found: TypeTree, other: TypeTree | None) -> list[TypeTree | None]:
    """For each part of `found`, the one in its place in `other`."""
    if other is None or other.name != found.name:
        return [None] * len(found.parts)
    if found.labels:
        return [other.fields.get(name) for name in found.fields]
    return list(other.parts)
